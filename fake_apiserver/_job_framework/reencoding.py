"""A side effect of mutating webhooks: they write a job back with its quantities in canonical form.

That comes before validation, so `cpu: 0.5`, which a CRD's schema refuses, gets in as `500m`.
"""

import contextlib
from collections.abc import Callable

from fake_apiserver._machinery import quantities
from fake_apiserver._machinery.objects import Object

_MAPS_OF_QUANTITIES = ("requests", "limits", "overhead")
_QUANTITIES = ("sizeLimit", "divisor")


def mutator(lacks_a_default: Callable[[Object], bool]) -> Callable[[Object], None]:
    """A webhook that finds nothing to fill in a spec sends no patch, and so respells nothing."""

    def mutate(job: Object) -> None:
        with contextlib.suppress(AttributeError, LookupError, TypeError):  # Validation comes later.
            if lacks_a_default(job["spec"]):
                respell_fractions(job["spec"])

    return mutate


def respell_fractions(value: object, field: str = "") -> None:
    if isinstance(value, list):
        for each in value:
            respell_fractions(each)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if isinstance(inner, float) and (field in _MAPS_OF_QUANTITIES or key in _QUANTITIES):
                value[key] = quantities.canonical(str(inner))
            respell_fractions(inner, key)

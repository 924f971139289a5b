"""What a cluster must have before the operator can run on it. Does not import kopf."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import gangs, schemas
from fake_apiserver._operator.training import definitions, kinds, validation

# Is given an object and its stored state, and raises `ApiError` to refuse it.
Admission: TypeAlias = Callable[[Object, Object | None], None]


def crds(built_in: schemas.BuiltIn, gang_scheduler: str | None) -> Sequence[Object]:
    found = [definitions.definition(kind, built_in) for kind in kinds.KINDS]
    if gang_scheduler:
        found.append(gangs.definition(gangs.SCHEDULERS[gang_scheduler]))
    return found


def admissions() -> Mapping[str, Admission]:
    """Returns the stand-ins for upstream's webhooks, by the name of the CRD."""
    return {
        kind.resource.name: functools.partial(validation.admit, kind)
        for kind in kinds.KINDS
        if kind.has_webhook
    }

"""The strategy of Leases."""

from collections.abc import Sequence

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._machinery.objects import Object


class Leases(base.BuiltIn):
    columns = tables.columns("Holder", "Age")

    def default(self, obj: Object) -> None:
        # These are behind a feature gate that is off.
        obj["spec"] = base.without(obj["spec"], "strategy", "preferredHolder")

    def check(self, obj: Object) -> checks.Errors:
        yield from checks.positive(obj["spec"], "spec", "leaseDurationSeconds")
        yield from checks.not_negative(obj["spec"], "spec", "leaseTransitions")

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return base.name_of(obj), obj["spec"].get("holderIdentity", ""), tables.age(obj, now)

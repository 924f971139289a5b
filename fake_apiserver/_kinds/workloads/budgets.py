"""The strategy of PodDisruptionBudgets."""

from collections.abc import Sequence
from typing import ClassVar

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.objects import Object

_BOUNDS = ("minAvailable", "maxUnavailable")
_POLICY = "unhealthyPodEvictionPolicy"


class DisruptionBudgets(base.WithStatus):
    unmodelled = "disruption budgets: no eviction will be refused"
    columns = tables.columns(
        "Min Available", "Max Unavailable", *tables.integers("Allowed Disruptions"), "Age"
    )
    first_status: ClassVar[Object] = dict.fromkeys(
        ("disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"), 0
    )

    def name_problems(self, name: str, *, prefix: bool) -> Sequence[str]:
        return names.path_segment(name, prefix=prefix)

    def check(self, obj: Object) -> checks.Errors:
        spec = obj["spec"]
        if all(key in spec for key in _BOUNDS):
            keys = ("minAvailable", "selector", "maxUnavailable", _POLICY)
            shown = checks.go_struct(spec, **dict.fromkeys(keys))
            yield fields.invalid(
                "spec", shown, "minAvailable and maxUnavailable cannot be both set"
            )
        for key in _BOUNDS:
            yield from checks.count_or_percent(f"spec.{key}", spec.get(key))
        yield from checks.label_selector("spec.selector", spec.get("selector"))
        policies = ("AlwaysAllow", "IfHealthyBudget")
        yield from checks.one_of(f"spec.{_POLICY}", spec.get(_POLICY), policies)

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return (
            base.name_of(obj),
            *(str(obj["spec"].get(key, "N/A")) for key in _BOUNDS),
            obj["status"].get("disruptionsAllowed", 0),
            tables.age(obj, now),
        )

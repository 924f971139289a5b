"""The strategies of the classes that a pod can name: of priority, and of runtime."""

from collections.abc import Sequence

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._kinds.pods import resources, scheduling, validation
from fake_apiserver._machinery import fields, names, string_maps
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Column, Write

SYSTEM_PRIORITIES = {
    "system-cluster-critical": 2_000_000_000,
    "system-node-critical": 2_000_001_000,
}

_PRIORITY_CLASSES = "priorityclasses.scheduling.k8s.io"
_HIGHEST_USER_PRIORITY = 1_000_000_000


class PriorityClasses(base.BuiltIn):
    columns = tables.columns(
        *tables.integers("Value"),
        Column("Global-Default", type="boolean"),
        "Age",
        "PreemptionPolicy",
    )

    def default(self, obj: Object) -> None:
        obj.setdefault("preemptionPolicy", "PreemptLowerPriority")

    def check(self, obj: Object) -> checks.Errors:
        name = base.name_of(obj)
        if name.startswith("system-") and name not in SYSTEM_PRIORITIES:
            yield fields.forbidden(
                "metadata.name",
                "priority class names with 'system-' prefix are reserved for system use only. "
                f"error: {name} is not a known system priority class",
            )
        elif obj["value"] > _HIGHEST_USER_PRIORITY and name not in SYSTEM_PRIORITIES:
            detail = f"maximum allowed value of a user defined priority is {_HIGHEST_USER_PRIORITY}"
            yield fields.forbidden("value", detail)
        policy = obj["preemptionPolicy"]
        yield from checks.required_one_of(
            "preemptionPolicy", policy, validation.PREEMPTION_POLICIES
        )

    def check_update(self, obj: Object, old: Object) -> checks.Errors:
        if obj["value"] != old["value"]:
            yield fields.forbidden("value", "may not be changed in an update.")
        yield from checks.unchanged(obj, old, "", "preemptionPolicy")

    def approve(self, obj: Object, write: Write) -> None:
        for other in write.cluster.list(_PRIORITY_CLASSES) if obj.get("globalDefault") else ():
            if other.get("globalDefault") and base.name_of(other) != base.name_of(obj):
                why = f"PriorityClass {base.name_of(other)} is already marked as default."
                raise base.refusal(_PRIORITY_CLASSES, obj, f"{why} Only one default can exist")

    def why_undeletable(self, name: str) -> str | None:
        if name in SYSTEM_PRIORITIES:
            return "this is a system priority class and cannot be deleted"
        return None

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return (
            base.name_of(obj),
            obj["value"],
            obj.get("globalDefault", False),
            tables.age(obj, now),
            obj["preemptionPolicy"],
        )


class RuntimeClasses(base.BuiltIn):
    columns = tables.columns("Handler", "Age")

    def check(self, obj: Object) -> checks.Errors:
        yield from checks.named("handler", obj["handler"], names.dns_label)
        overhead = obj.get("overhead", {}).get("podFixed", {})
        yield from resources.check_amounts("overhead", {"limits": overhead})
        placement = obj.get("scheduling", {})
        yield from string_maps.check_labels(
            "scheduling.nodeSelector", placement.get("nodeSelector")
        )
        yield from scheduling.check_tolerations("scheduling.tolerations", placement)

    def check_update(self, obj: Object, old: Object) -> checks.Errors:
        yield from self.check(obj)
        yield from checks.unchanged(obj, old, "", "handler")

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return base.name_of(obj), obj["handler"], tables.age(obj, now)

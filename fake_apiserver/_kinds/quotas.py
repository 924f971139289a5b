"""The strategy of ResourceQuotas. `quota_admission` enforces them."""

from collections.abc import Sequence

from fake_apiserver._kinds import base, checks, resource_names, tables
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.objects import Object

_POD_COMPUTE = frozenset(
    prefix + name for prefix in ("", "limits.", "requests.") for name in ("cpu", "memory")
)
# The standard resources that each scope can limit.
_SCOPES = {
    "BestEffort": frozenset({"pods"}),
    "VolumeAttributesClass": frozenset({"persistentvolumeclaims", "requests.storage"}),
    **dict.fromkeys(
        (
            "NotBestEffort",
            "Terminating",
            "NotTerminating",
            "PriorityClass",
            "CrossNamespacePodAffinity",
        ),
        _POD_COMPUTE | {"pods"},
    ),
}
_EXPRESSIONS = "spec.scopeSelector.matchExpressions"


class Quotas(base.WithStatus):
    columns = tables.columns("Request", "Limit", "Age")

    def default(self, obj: Object) -> None:
        resource_names.round_up(obj["spec"], "hard")

    def check(self, obj: Object) -> checks.Errors:
        spec = obj["spec"]
        hard, scopes = spec.get("hard", {}), spec.get("scopes", ())
        for name, amount in hard.items():
            path = f"spec.hard[{name}]"
            yield from resource_names.check(path, name)
            if "/" not in name and not resource_names.is_standard_for_quota(name):
                yield fields.invalid(path, name, "must be a standard resource for quota")
            yield from resource_names.check_amount(path, name, amount)
        for scope in scopes:
            if scope not in _SCOPES:
                yield fields.invalid("spec.scopes", scopes, "unsupported scope")
            for name in filter(resource_names.is_standard_for_quota, hard):
                if name not in _SCOPES.get(scope, hard):
                    yield fields.invalid(
                        "spec.scopes", scopes, "unsupported scope applied to resource"
                    )
        for scope in ("BestEffort", "Terminating"):
            if scope in scopes and f"Not{scope}" in scopes:
                yield fields.invalid("spec.scopes", scopes, "conflicting scopes")
        for expression in spec.get("scopeSelector", {}).get("matchExpressions", ()):
            yield from _scope_expression(expression)

    def check_update(self, obj: Object, old: Object) -> checks.Errors:
        yield from self.check(obj)
        if set(obj["spec"].get("scopes", ())) != set(old["spec"].get("scopes", ())):
            yield fields.immutable("spec.scopes", obj["spec"].get("scopes"))

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        used = obj["status"].get("used", {})
        entries = [
            f"{name}: {used.get(name, '0')}/{amount}"
            for name, amount in sorted(obj["status"].get("hard", {}).items())
        ]
        return (
            base.name_of(obj),
            ", ".join(entry for entry in entries if not entry.startswith("limits.")),
            ", ".join(entry for entry in entries if entry.startswith("limits.")),
            tables.age(obj, now),
        )


def _scope_expression(expression: Object) -> checks.Errors:
    scope, operator = expression["scopeName"], expression["operator"]
    if scope not in _SCOPES:
        yield fields.invalid(f"{_EXPRESSIONS}.scopeName", scope, "unsupported scope")
    elif scope not in ("PriorityClass", "VolumeAttributesClass") and operator != "Exists":
        detail = (
            "must be 'Exists' when scope is any of ResourceQuotaScopeTerminating, "
            "ResourceQuotaScopeNotTerminating, ResourceQuotaScopeBestEffort, "
            "ResourceQuotaScopeNotBestEffort or ResourceQuotaScopeCrossNamespacePodAffinity"
        )
        yield fields.invalid(f"{_EXPRESSIONS}.operator", operator, detail)
    if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
        yield fields.invalid(f"{_EXPRESSIONS}.operator", operator, "not a valid selector operator")
    elif operator in ("In", "NotIn") and "values" not in expression:
        detail = "must be at least one value when `operator` is 'In' or 'NotIn' for scope selector"
        yield fields.required(f"{_EXPRESSIONS}.values", detail)
    elif operator in ("Exists", "DoesNotExist") and "values" in expression:
        detail = "must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector"
        yield fields.invalid(f"{_EXPRESSIONS}.values", expression["values"], detail)

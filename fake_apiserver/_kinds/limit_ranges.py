"""The strategy of LimitRanges. `pods.limits` applies them."""

from fake_apiserver._kinds import base, checks, resource_names
from fake_apiserver._machinery import fields, names, quantities
from fake_apiserver._machinery.objects import Object

_AMOUNTS = ("max", "min", "default", "defaultRequest", "maxLimitRequestRatio")
_TITLES = {"min": "min", "max": "max", "default": "default", "defaultRequest": "default request"}
# The smaller, the larger, where the error goes, and whose amount it shows.
_ORDERINGS = (
    ("min", "max", "min", "min"),
    ("min", "defaultRequest", "defaultRequest", "defaultRequest"),
    ("defaultRequest", "max", "defaultRequest", "defaultRequest"),
    ("defaultRequest", "default", "defaultRequest", "defaultRequest"),
    ("min", "default", "default", "min"),
    ("default", "max", "default", "max"),
)


class LimitRanges(base.BuiltIn):
    def default(self, obj: Object) -> None:
        for item in obj["spec"]["limits"] or ():
            resource_names.round_up(item, *_AMOUNTS)
            if item["type"] == "Container":
                limits = item.get("max", {}) | item.get("default", {})
                requests = item.get("min", {}) | limits | item.get("defaultRequest", {})
                base.put(item, "default", limits or None)
                base.put(item, "defaultRequest", requests or None)

    def check(self, obj: Object) -> checks.Errors:
        seen: set[str] = set()
        for item, path in checks.each(obj["spec"], "limits", "spec"):
            kind = item["type"]
            if problems := checks.named(f"{path}.type", kind, names.qualified_name):
                yield from problems
            elif "/" not in kind and kind not in ("Pod", "Container", "PersistentVolumeClaim"):
                detail = "must be a standard limit type or fully qualified"
                yield fields.invalid(f"{path}.type", kind, detail)
            if checks.is_repeat(kind, seen):
                yield fields.duplicate(f"{path}.type", kind)
            yield from _resources(path, item)
            yield from _orderings(path, item)


def _resources(path: str, item: Object) -> checks.Errors:
    is_compute = item["type"] in ("Pod", "Container")
    check_name = resource_names.check_for_container if is_compute else resource_names.check
    for key in filter(item.get, _AMOUNTS):
        if item["type"] == "Pod" and key.startswith("default"):
            yield fields.forbidden(f"{path}.{key}", "may not be specified when `type` is 'Pod'")
            continue
        for name in item[key]:
            yield from check_name(f"{path}.{key}[{name}]", name)
    bounded = {*item.get("min", ()), *item.get("max", ())}
    if item["type"] == "PersistentVolumeClaim" and "storage" not in bounded:
        detail = "either minimum or maximum storage value is required, but neither was provided"
        yield fields.required(f"{path}.limits", detail)


def _orderings(path: str, item: Object) -> checks.Errors:
    for low, high, blamed, shown in _ORDERINGS:
        for name, small in item.get(low, {}).items():
            large = item.get(high, {}).get(name, small)
            if quantities.parse(small) > quantities.parse(large):
                title = "default limit" if (low, high) == _ORDERINGS[3][:2] else _TITLES[high]
                detail = f"{_TITLES[low]} value {small} is greater than {title} value {large}"
                yield fields.invalid(f"{path}.{blamed}[{name}]", item[shown][name], detail)
    for name, ratio in item.get("maxLimitRequestRatio", {}).items():
        if quantities.parse(ratio) < 1:
            detail = f"ratio {ratio} is less than 1"
            yield fields.invalid(f"{path}.maxLimitRequestRatio[{name}]", ratio, detail)
        least, most = (quantities.parse(item.get(key, {}).get(name, "0")) for key in ("min", "max"))
        if least and most and quantities.parse(ratio) > most / least:
            detail = f"ratio {ratio} is greater than max/min = {float(most / least):f}"
            yield fields.invalid(f"{path}.maxLimitRequestRatio[{name}]", ratio, detail)

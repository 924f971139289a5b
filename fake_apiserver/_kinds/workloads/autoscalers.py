"""The strategies of HorizontalPodAutoscalers, which are stored as autoscaling/v2."""

from collections.abc import Sequence
from typing import ClassVar

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.objects import Object

_SOURCES = {
    "ContainerResource": "containerResource",
    "External": "external",
    "Object": "object",
    "Pods": "pods",
    "Resource": "resource",
}
_DEFAULT_CPU_PERCENT = 80
_LONGEST_WINDOW = 3600
_LONGEST_PERIOD = 1800
_CPU_TARGET = "targetCPUUtilizationPercentage"


class Autoscalers(base.WithStatus):
    unmodelled = "the autoscaler: nothing will be scaled"
    columns = tables.columns("Reference", "Targets", "MinPods", "MaxPods", "Replicas", "Age")
    first_status: ClassVar[Object] = {"desiredReplicas": 0, "currentMetrics": None}

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        base.fill(spec, minReplicas=1, metrics=[_cpu_metric(_DEFAULT_CPU_PERCENT)])
        if "behavior" in spec:
            doubling = _policy("Percent", 100)
            base.fill(
                spec["behavior"].setdefault("scaleUp", {}),
                stabilizationWindowSeconds=0,
                selectPolicy="Max",
                policies=[_policy("Pods", 4), doubling],
            )
            scale_down = spec["behavior"].setdefault("scaleDown", {})
            base.fill(scale_down, selectPolicy="Max", policies=[dict(doubling)])

    def check(self, obj: Object) -> checks.Errors:
        spec = obj["spec"]
        yield from checks.positive(
            spec, "spec", "minReplicas", "must be greater than or equal to 1"
        )
        yield from checks.positive(spec, "spec", "maxReplicas")
        if spec["maxReplicas"] < spec["minReplicas"]:
            detail = "must be greater than or equal to `minReplicas`"
            yield fields.invalid("spec.maxReplicas", spec["maxReplicas"], detail)
        yield from checks.present(spec["scaleTargetRef"], "spec.scaleTargetRef", "kind", "name")
        version = spec["scaleTargetRef"].get("apiVersion", "")
        if "/" not in version and spec["scaleTargetRef"]["kind"] != "ReplicationController":
            detail = "apiVersion must specify API group"
            yield fields.invalid("spec.scaleTargetRef.apiVersion", version, detail)
        for metric, at in checks.each(spec, "metrics", "spec"):
            yield from _metric(at, metric)
        if not spec["minReplicas"] and not any(
            metric["type"] in ("Object", "External") for metric in spec["metrics"]
        ):
            detail = "must specify at least one Object or External metric to support scaling to"
            yield fields.forbidden("spec.metrics", f"{detail} zero replicas")
        for key in ("scaleUp", "scaleDown") if "behavior" in spec else ():
            yield from _scaling_rules(f"spec.behavior.{key}", spec["behavior"][key])

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        spec, target = obj["spec"], obj["spec"]["scaleTargetRef"]
        targets = [_spell_target(metric) for metric in spec["metrics"]]
        more = f" + {len(targets) - 2} more..." if len(targets) > 2 else ""
        return (
            base.name_of(obj),
            f"{target['kind']}/{target['name']}",
            ", ".join(targets[:2]) + more,
            str(spec["minReplicas"]),
            spec["maxReplicas"],
            obj["status"].get("currentReplicas", 0),
            tables.age(obj, now),
        )


class AutoscalersV1(Autoscalers):
    """Version 1 knows one metric, the use of CPU."""

    first_status: ClassVar[Object] = {"currentReplicas": 0, "desiredReplicas": 0}

    def default(self, obj: Object) -> None:
        obj["spec"].setdefault("minReplicas", 1)

    def check(self, obj: Object) -> checks.Errors:
        return super().check(self.to_stored(obj))

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return super().cells(self.to_stored(obj), now)

    def to_stored(self, obj: Object) -> Object:
        spec = base.without(obj["spec"], _CPU_TARGET)
        spec["metrics"] = [_cpu_metric(obj["spec"].get(_CPU_TARGET, _DEFAULT_CPU_PERCENT))]
        status = base.without(obj.get("status", {}), "currentCPUUtilizationPercentage")
        status = Autoscalers.first_status | {key: value for key, value in status.items() if value}
        return obj | {"spec": spec, "status": status}

    def from_stored(self, obj: Object) -> Object:
        spec = base.without(obj["spec"], "metrics", "behavior")
        for metric in obj["spec"]["metrics"]:
            percent = metric.get("resource", {}).get("target", {}).get("averageUtilization")
            if percent and metric == _cpu_metric(percent):
                spec[_CPU_TARGET] = percent
        status = self.first_status | base.without(obj["status"], "currentMetrics", "conditions")
        return obj | {"spec": spec, "status": status}


def _cpu_metric(percent: int) -> Object:
    target = {"type": "Utilization", "averageUtilization": percent}
    return {"type": "Resource", "resource": {"name": "cpu", "target": target}}


def _policy(unit: str, value: int) -> Object:
    return {"type": unit, "value": value, "periodSeconds": 15}


def _metric(path: str, metric: Object) -> checks.Errors:
    if not metric["type"]:
        yield fields.required(f"{path}.type", "must specify a metric source type")
    yield from checks.one_of(f"{path}.type", metric["type"], _SOURCES)
    if (key := _SOURCES.get(metric["type"])) is None:
        return
    if key not in metric:
        yield fields.required(
            f"{path}.{key}", "must populate information for the given metric source"
        )
        return
    source, path = metric[key], f"{path}.{key}"
    if source.get("name") == "":
        yield fields.required(f"{path}.name", "must specify a resource name")
    if "metric" in source and not source["metric"]["name"]:
        yield fields.required(f"{path}.metric.name", "must specify a metric name")
    target, path = source["target"], f"{path}.target"
    if not target["type"]:
        yield fields.required(f"{path}.type", "must specify a metric target type")
    if target["type"] not in ("Utilization", "Value", "AverageValue"):
        detail = "must be either Utilization, Value, or AverageValue"
        yield fields.invalid(f"{path}.type", target["type"], detail)
    yield from checks.positive(target, path, "averageUtilization")
    if key == "resource" and target.keys().isdisjoint(("averageUtilization", "averageValue")):
        detail = "must set either a target raw value or a target utilization"
        yield fields.required(f"{path}.averageUtilization", detail)
    if key == "pods" and "averageValue" not in target:
        yield fields.required(f"{path}.averageValue", "must specify a positive target averageValue")


def _scaling_rules(path: str, rules: Object) -> checks.Errors:
    key = "stabilizationWindowSeconds"
    if not 0 <= (window := rules.get(key, 0)) <= _LONGEST_WINDOW:
        bound = "greater than or equal to zero" if window < 0 else _at_most(_LONGEST_WINDOW)
        yield fields.invalid(f"{path}.{key}", window, f"must be {bound}")
    yield from checks.one_of(
        f"{path}.selectPolicy", rules["selectPolicy"], ("Disabled", "Max", "Min")
    )
    for policy, at in checks.each(rules, "policies", path):
        yield from checks.one_of(f"{at}.type", policy["type"], ("Percent", "Pods"))
        for key in ("value", "periodSeconds"):
            yield from checks.positive(policy, at, key, "must be greater than zero")
        if (period := policy["periodSeconds"]) > _LONGEST_PERIOD:
            yield fields.invalid(
                f"{at}.periodSeconds", period, f"must be {_at_most(_LONGEST_PERIOD)}"
            )


def _at_most(limit: int) -> str:
    return f"less than or equal to {limit}"


def _spell_target(metric: Object) -> str:
    source = metric[_SOURCES[metric["type"]]]
    target = source["target"]
    amount = (
        target.get("averageValue") or target.get("value") or f"{target.get('averageUtilization')}%"
    )
    if "name" in source:
        return f"{source['name']}: <unknown>/{amount}"
    is_averaged = "averageValue" in target and metric["type"] != "Pods"
    return f"<unknown>/{amount}{' (avg)' * is_averaged}"

"""What objects use up of a ResourceQuota."""

from collections.abc import Iterator, Mapping

from fake_apiserver._accounting import pod_phases, pod_resources
from fake_apiserver._machinery.objects import Object

_COUNTED_BY_PLAIN_NAME = frozenset(
    {
        "configmaps",
        "persistentvolumeclaims",
        "replicationcontrollers",
        "resourcequotas",
        "secrets",
        "services",
    }
)
_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_BY_STORAGE_CLASS = ".storageclass.storage.k8s.io/"


def resource_counted_by(name: str) -> str | None:
    """Returns the resource, such as "pods", whose objects use up one entry of a quota."""
    if name.startswith("count/"):
        return name.removeprefix("count/")
    if name in _COUNTED_BY_PLAIN_NAME:
        return name
    if name.startswith("services."):
        return "services"
    if name == "requests.storage" or _BY_STORAGE_CLASS in name:
        return "persistentvolumeclaims"
    is_compute = name.removeprefix("limits.") in _COMPUTE
    return "pods" if is_compute or name.startswith(("pods", "requests.", "hugepages-")) else None


def of(resource: str, obj: Object) -> dict[str, str]:
    """Returns an object's usage, by the names that quotas use."""
    usage = {f"count/{resource}": "1"}
    if resource in _COUNTED_BY_PLAIN_NAME:
        usage[resource] = "1"
    if resource == "pods" and not pod_phases.is_terminal(obj):
        usage.update(_of_pod(obj["spec"]))
    elif resource == "services":
        usage.update(_of_service(obj["spec"]))
    elif resource == "persistentvolumeclaims":
        usage.update(_of_claim(obj["spec"]))
    return usage


def is_in_scope(quota: Object, resource: str, obj: Object) -> bool:
    spec = quota["spec"]
    scopes = [{"scopeName": name, "operator": "Exists"} for name in spec.get("scopes", ())]
    scopes += spec.get("scopeSelector", {}).get("matchExpressions", ())
    if resource == "persistentvolumeclaims":
        return all(_claim_is_in(scope, obj["spec"]) for scope in scopes)
    return all(resource == "pods" and _pod_is_in(scope, obj["spec"]) for scope in scopes)


def spell(amounts: Mapping[str, str]) -> str:
    return ",".join(f"{name}={amount}" for name, amount in sorted(amounts.items()))


def _of_pod(spec: Object) -> Iterator[tuple[str, str]]:
    yield "pods", "1"
    for name, amount in pod_resources.requests(spec).items():
        yield f"requests.{name}", amount
        if "/" not in name:
            yield name, amount
    for name, amount in pod_resources.limits(spec).items():
        if name in _COMPUTE:
            yield f"limits.{name}", amount


def _of_service(spec: Object) -> Iterator[tuple[str, str]]:
    yield "services.nodeports", str(sum("nodePort" in port for port in spec.get("ports", ())))
    yield "services.loadbalancers", str(int(spec["type"] == "LoadBalancer"))


def _of_claim(spec: Object) -> Iterator[tuple[str, str]]:
    size = spec["resources"]["requests"]["storage"]
    yield "requests.storage", size
    if storage_class := spec.get("storageClassName"):
        yield f"{storage_class}{_BY_STORAGE_CLASS}requests.storage", size
        yield f"{storage_class}{_BY_STORAGE_CLASS}persistentvolumeclaims", "1"


def _pod_is_in(scope: Object, spec: Object) -> bool:
    name: str = scope["scopeName"]
    match name:
        case "Terminating" | "NotTerminating":
            return ("activeDeadlineSeconds" in spec) == (name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return (pod_resources.qos_class(spec) == "BestEffort") == (name == "BestEffort")
        case "PriorityClass":
            return _selects(scope, spec.get("priorityClassName"))
        case "CrossNamespacePodAffinity":
            terms = _pod_affinity_terms(spec.get("affinity", {}))
            return any("namespaces" in term or "namespaceSelector" in term for term in terms)
    return False


def _claim_is_in(scope: Object, spec: Object) -> bool:
    is_of_claims = scope["scopeName"] == "VolumeAttributesClass"
    return is_of_claims and _selects(scope, spec.get("volumeAttributesClassName"))


def _selects(scope: Object, class_name: str | None) -> bool:
    is_hit = class_name in scope["values"] if "values" in scope else bool(class_name)
    return is_hit == (scope["operator"] in ("In", "Exists"))


def _pod_affinity_terms(affinity: Object) -> Iterator[Object]:
    for side in ("podAffinity", "podAntiAffinity"):
        rules = affinity.get(side, {})
        yield from rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        for weighted in rules.get("preferredDuringSchedulingIgnoredDuringExecution", ()):
            yield weighted["podAffinityTerm"]

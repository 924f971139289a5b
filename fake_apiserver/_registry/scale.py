"""The scale subresource: a view of the replica count of its parent."""

from typing import Any

from fake_apiserver._machinery import errors, fields, objects, selectors
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Resource

API_VERSION, KIND = "autoscaling/v1", "Scale"

_SHARED_METADATA = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")


def of(resource: Resource, parent: Object, *, must_have_replicas: bool = False) -> Object:
    paths = resource.scale
    assert paths is not None
    wanted = _read(parent, paths.spec_replicas)
    if wanted is None and must_have_replicas:
        path = fields.quote("." + ".".join(paths.spec_replicas))
        raise errors.internal(f"the spec replicas field {path} does not exist")
    status = {"replicas": _read(parent, paths.status_replicas) or 0}
    if selector := paths.selector and _read(parent, paths.selector):
        status["selector"] = _spell(resource, selector)
    meta = parent["metadata"]
    return {
        "kind": KIND,
        "apiVersion": API_VERSION,
        "metadata": {key: meta[key] for key in _SHARED_METADATA if key in meta},
        "spec": {"replicas": wanted} if wanted else {},
        "status": status,
    }


def applied_to(resource: Resource, parent: Object, scale: Object) -> Object:
    """Returns a copy of the parent with the Scale's replica count and resourceVersion."""
    assert resource.scale is not None
    replicas = scale["spec"].get("replicas", 0)
    if replicas < 0 and not resource.custom:
        problem = fields.invalid("spec.replicas", replicas, "must be greater than or equal to 0")
        raise errors.invalid("Scale.autoscaling", parent["metadata"]["name"], [problem])
    changed = holder = objects.clone(parent)
    *folders, leaf = resource.scale.spec_replicas
    for key in folders:
        if not isinstance(holder.get(key), dict):
            holder[key] = {}
        holder = holder[key]
    holder[leaf] = replicas
    if version := scale["metadata"].get("resourceVersion"):
        changed["metadata"]["resourceVersion"] = version
    return changed


def _read(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _spell(resource: Resource, selector: Any) -> str:
    if resource.custom:
        return str(selector)
    return selectors.to_text(selector if resource.group else {"matchLabels": selector})

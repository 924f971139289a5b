"""Finds the other objects that an object names and cannot do without."""

import base64
import dataclasses
from collections.abc import Iterator

from fake_apiserver._existing import blanks
from fake_apiserver._job_kinds import table
from fake_apiserver._job_kinds.ray import model as ray
from fake_apiserver._job_kinds.trainjob import runtimes
from fake_apiserver._job_kinds.volcano import model as volcano
from fake_apiserver._machinery.objects import Object
from fake_apiserver._scheduling.kueue import api as kueue

_QUEUED = frozenset(each.name for each in table.queued_resources())
_KEYED = {
    "configMap": ("configmaps", blanks.PLACEHOLDER),
    "secret": ("secrets", base64.b64encode(blanks.PLACEHOLDER.encode()).decode()),
}


@dataclasses.dataclass(frozen=True)
class Reference:
    """A name that an object gives, in its own namespace if the resource has namespaces.

    Attributes:
        needs: The fields that a blank must have for it.
    """

    resource: str
    name: str | None
    needs: Object = dataclasses.field(default_factory=dict)


def of(resource: str, obj: Object) -> list[Reference]:
    """`obj` need not have been validated. What is malformed names nothing, and is refused later."""
    try:
        found = list(_of_pod(obj["spec"]) if resource == "pods" else _of_other(resource, obj))
    except (LookupError, TypeError, AttributeError):
        return []
    return [each for each in found if each.name and isinstance(each.name, str)]


def anywhere_in(resource: str, obj: Object) -> list[Reference]:
    """Returns also what the pods will name that are yet to be made from its templates."""
    return [*of(resource, obj), *(each for pod in _pods_in(obj) for each in of("pods", pod))]


def _pods_in(value: object) -> Iterator[Object]:
    if isinstance(value, dict) and "containers" in value:
        yield {"spec": value}
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _pods_in(inner)


def _of_pod(spec: Object) -> Iterator[Reference]:
    yield Reference("serviceaccounts", spec.get("serviceAccountName"))
    yield Reference(blanks.PRIORITY_CLASSES, spec.get("priorityClassName"))
    yield Reference(blanks.RUNTIME_CLASSES, spec.get("runtimeClassName"))
    for secret in spec.get("imagePullSecrets", ()):
        yield Reference("secrets", secret.get("name"))
    for claim in spec.get("resourceClaims", ()):
        yield Reference(blanks.DEVICE_CLAIMS, claim.get("resourceClaimName"))
        yield Reference(blanks.DEVICE_CLAIM_TEMPLATES, claim.get("resourceClaimTemplateName"))
    for volume in spec.get("volumes", ()):
        yield Reference(blanks.CLAIMS, volume.get("persistentVolumeClaim", {}).get("claimName"))
        template = volume.get("ephemeral", {}).get("volumeClaimTemplate", {})
        yield Reference(blanks.STORAGE_CLASSES, template.get("spec", {}).get("storageClassName"))
        for source in volume.get("projected", {}).get("sources") or [volume]:
            yield from _keyed(source, "")
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        for source in container.get("envFrom", ()):
            yield from _keyed(source, "Ref")
        for variable in container.get("env", ()):
            yield from _keyed(variable.get("valueFrom", {}), "KeyRef")


def _keyed(holder: Object, suffix: str) -> Iterator[Reference]:
    """Reads such fields as `secret`, `secretRef` and `secretKeyRef`, by their `suffix`."""
    for field, (resource, value) in _KEYED.items():
        if (source := holder.get(field + suffix)) and not source.get("optional"):
            keys = [each["key"] for each in (source, *source.get("items", ())) if each.get("key")]
            needs = {"data": dict.fromkeys(keys, value)} if keys else {}
            yield Reference(resource, source.get("name") or source.get("secretName"), needs)


def _of_other(resource: str, obj: Object) -> Iterator[Reference]:
    spec, labels = obj.get("spec") or {}, obj["metadata"].get("labels") or {}
    if resource in _QUEUED and kueue.QUEUE_LABEL in labels:
        yield Reference(kueue.LOCAL_QUEUES.name, labels[kueue.QUEUE_LABEL])
        yield Reference(kueue.PRIORITY_CLASSES.name, labels.get(kueue.PRIORITY_LABEL))
    if resource == runtimes.TRAIN_JOBS.name and (runtime := runtimes.resource_of(obj)):
        name = spec["runtimeRef"]["name"]
        yield Reference(runtime.name, name, {"spec": blanks.runtime_for(spec, name)})
    elif resource == ray.RAY_JOBS.name:
        yield Reference(
            ray.RAY_CLUSTERS.name, spec.get("clusterSelector", {}).get(ray.CLUSTER_LABEL)
        )
    elif resource == volcano.JOBS.name:
        yield Reference(volcano.QUEUES.name, spec.get("queue"))
    elif resource == kueue.LOCAL_QUEUES.name:
        yield Reference(kueue.CLUSTER_QUEUES.name, spec.get("clusterQueue"))
    elif resource == kueue.CLUSTER_QUEUES.name:
        for group in spec.get("resourceGroups", ()):
            yield from (Reference(kueue.FLAVORS.name, each["name"]) for each in group["flavors"])
    elif resource == kueue.FLAVORS.name:
        yield Reference(kueue.TOPOLOGIES.name, spec.get("topologyName"))
    elif resource == blanks.CLAIMS and not spec.get("volumeName"):
        is_waiting = obj["status"]["phase"] == "Pending"
        yield Reference(blanks.STORAGE_CLASSES, is_waiting and spec.get("storageClassName"))

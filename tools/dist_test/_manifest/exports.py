"""Makes the output of `kubectl get -o yaml` fit to be created again."""

import copy
from collections.abc import Container
from typing import Any

from dist_test._api import objects

_SERVER_METADATA = (
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
)
_SERVER_ANNOTATIONS = (
    "batch.kubernetes.io/job-tracking",
    "kubectl.kubernetes.io/last-applied-configuration",
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.kubernetes.io/selected-node",
)
_UID_LABELS = ("batch.kubernetes.io/controller-uid", "controller-uid")
_GENERATED_LABELS = (*_UID_LABELS, "batch.kubernetes.io/job-name", "job-name")


def is_made_by_another(obj: dict[str, Any], uids: Container[str]) -> bool:
    """Tells whether its owner was exported too, as by `kubectl get all`, and will make it again."""
    owners = objects.items(obj, "metadata", "ownerReferences")
    return any(str(owner.get("uid")) in uids for owner in owners)


def as_new(obj: dict[str, Any]) -> dict[str, Any]:
    """Returns `obj` without what a server gave it, and what ties it to its former life."""
    if not any(obj["metadata"].get(key) for key in ("uid", "resourceVersion", "creationTimestamp")):
        return {key: value for key, value in obj.items() if key != "status"}
    obj = copy.deepcopy(obj)
    metadata = obj["metadata"]
    obj.pop("status", None)
    # A copy that kept its owner would be collected with it; no one would lift its finalizers.
    _drop(metadata, *_SERVER_METADATA, "ownerReferences", "finalizers")
    was_bound = "pv.kubernetes.io/bound-by-controller" in objects.mapping(metadata, "annotations")
    _drop(objects.mapping(metadata, "annotations"), *_SERVER_ANNOTATIONS)
    spec = objects.mapping(obj, "spec")
    selected_by = objects.mapping(spec, "selector", "matchLabels").keys()
    if not selected_by.isdisjoint(_UID_LABELS) and not spec.get("manualSelector"):
        _drop(spec, "selector")  # The server generated it, and the labels to match.
        _drop(objects.mapping(metadata, "labels"), *_GENERATED_LABELS)
        _drop(objects.mapping(spec, "template", "metadata", "labels"), *_GENERATED_LABELS)
    match obj["apiVersion"], obj["kind"]:
        case "v1", "Service" if spec.get("clusterIP") != "None":
            _drop(spec, "clusterIP", "clusterIPs", "healthCheckNodePort")
            for port in objects.items(spec, "ports"):
                _drop(port, "nodePort")
        case "v1", "Pod":
            _drop(spec, "nodeName", "priority", "ephemeralContainers")
        case "v1", "PersistentVolumeClaim" if was_bound:
            _drop(spec, "volumeName")
    return obj


def _drop(fields: dict[str, Any], *keys: str) -> None:
    for key in keys:
        fields.pop(key, None)

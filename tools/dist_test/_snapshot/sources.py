"""The kinds of object that a snapshot holds, and how much it keeps of each."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

from dist_test._api import objects, resources
from dist_test._api.resources import Resource
from dist_test._jobs import differences
from dist_test._results import credentials
from dist_test._values import Object

UNBOUND = "simulate.dist-test.dev/unbound"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
# Any other kind stays in force for as long as a finalizer holds it.
_CLOSED_ONCE_DELETED = ("PersistentVolumeClaim", "ClusterQueue")
_ZONE = re.compile(r"(topology|failure-domain\.beta)\.kubernetes\.io/(zone|region)")
_OF_STORAGE = ("accessModes", "storageClassName", "volumeMode")

# Any other annotation may hold anything, as kubectl's copy of the last applied manifest does.
_HARMLESS_ANNOTATION = re.compile(
    r"storageclass\.(beta\.)?kubernetes\.io/is-default-class"
    r"|(\w+\.)*(jobset\.sigs\.k8s\.io|kueue\.x-k8s\.io|scheduling\.k8s\.io|volcano\.sh)/.*"
)
# The fields of a pod that hold free text, and so may hold a token. None bears on placement.
_FREE_TEXT = frozenset(
    {
        *("command", "args", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe"),
        *("volumeAttributes", "options"),
    }
)
_KUEUE, _TRAINER = "kueue.x-k8s.io/v1beta2", "trainer.kubeflow.org/v1alpha1"
_ADMISSION, _DEVICES = "admissionregistration.k8s.io/v1", "resource.k8s.io/v1"


@dataclasses.dataclass(frozen=True)
class Source:
    """A resource to list.

    Attributes:
        keep: Returns what is kept of an object, if anything. With none, only names are asked for.
    """

    resource: Resource
    keep: Callable[[Object], Any] | None = None

    @property
    def name(self) -> str:
        return f"{self.resource.plural}.{self.resource.group}".rstrip(".")


def _whole(obj: Object) -> Object:
    """Leaves out the status, and the metadata that a server or a client has added."""
    annotations = objects.mapping(obj, "metadata", "annotations")
    harmless = _harmless(annotations)
    if annotations.keys() - {*harmless, _LAST_APPLIED}:
        harmless[differences.ANNOTATIONS_OMITTED] = "true"
    metadata: Object = {
        "name": objects.name(obj),
        "namespace": objects.namespace(obj),
        "labels": objects.labels(obj),
        "annotations": harmless,
    }
    if objects.is_terminating(obj) and obj["kind"] in _CLOSED_ONCE_DELETED:
        metadata["deletionTimestamp"] = obj["metadata"]["deletionTimestamp"]
        harmless[objects.STAND_IN] = "partial"  # It gives way to a manifest's, as it will go.
    kept = obj | {"metadata": {key: value for key, value in metadata.items() if value}}
    kept.pop("status", None)
    if "description" in kept:
        kept["description"] = credentials.Redactor().read(kept["description"])
    return kept


def _only(*fields: str) -> Callable[[Object], Object]:
    """Keeps those fields of an object or of its spec, and marks it as a part of the real one."""

    def keep(obj: Object) -> Object:
        whole = _whole(obj)
        whole["metadata"].setdefault("annotations", {})[objects.STAND_IN] = "partial"
        if "spec" in whole and "spec" not in fields:
            whole["spec"] = {key: value for key, value in whole["spec"].items() if key in fields}
        wanted = ("apiVersion", "kind", "metadata", "spec", *fields)
        return {key: value for key, value in whole.items() if key in wanted}

    return keep


def _namespace(namespace: Object) -> Object:
    kept = _whole(namespace)
    if objects.is_terminating(namespace):
        kept["status"] = {"phase": "Terminating"}
    return kept


def _quota(quota: Object) -> Object:
    return _whole(quota) | {"status": {"used": objects.mapping(quota, "status", "used")}}


def _volcano_queue(queue: Object) -> Object:
    state = objects.text(queue, "status", "state")
    return _whole(queue) | ({"status": {"state": state}} if state else {})


def _topology(topology: Object) -> Object | None:
    """The embedded cluster does not serve the alpha version, and then asks for no Topology."""
    return None if "alpha" in topology["apiVersion"] else _whole(topology)


def _claim(claim: Object) -> Object:
    kept = _only(*_OF_STORAGE, "resources", "selector", "volumeName")(claim)
    return kept | {"status": {"phase": objects.text(claim, "status", "phase")}}


def _storage_class(storage_class: Object) -> Object:
    kept = _only("provisioner", "volumeBindingMode", "allowedTopologies")(storage_class)
    # Of several default classes, the newest counts.
    created = objects.text(storage_class, "metadata", "creationTimestamp")
    kept["metadata"]["creationTimestamp"] = created
    return kept


def _volume(volume: Object) -> Object | None:
    """Keeps one that is free, ties its claim's pods to some nodes, or was made by hand.

    The last is the only volume for its claim, should a manifest define that again.
    """
    kept = _only(*_OF_STORAGE, "capacity", "nodeAffinity")(volume)
    phase = objects.text(volume, "status", "phase")
    is_leaving = objects.is_terminating(volume) and phase != "Bound"
    if is_leaving or phase in ("Released", "Failed"):
        return None
    is_provisioned = _PROVISIONED_BY in objects.mapping(volume, "metadata", "annotations")
    is_tied = "nodeAffinity" in kept["spec"] or any(map(_ZONE.fullmatch, objects.labels(volume)))
    if phase == "Bound" and is_provisioned and not is_tied:
        return None
    if claim := objects.mapping(volume, "spec", "claimRef"):
        kept["spec"]["claimRef"] = {key: claim.get(key) for key in ("namespace", "name")}
    # The driver's name tells a disk from a shared file system.
    driver = objects.text(volume, "spec", "csi", "driver") or "simulate.dist-test.dev"
    kept["spec"]["csi"] = {"driver": driver, "volumeHandle": objects.name(volume)}
    return kept


def _metering_driver(driver: Object) -> str | None:
    return objects.name(driver) if objects.field(driver, "spec", "storageCapacity") else None


def _capacity(capacity: Object) -> Object | None:
    """One without a topology is of use to no node."""
    fields = ("storageClassName", "nodeTopology", "capacity", "maximumVolumeSize")
    kept = {key: capacity[key] for key in fields if key in capacity}
    return kept if "nodeTopology" in kept else None


def _runtime(runtime: Object) -> Object:
    kept = _only("spec")(runtime)
    return kept | {"spec": credentials.Redactor().hide(_without_free_text(kept.get("spec", {})))}


def _without_free_text(value: Any, field: str = "") -> Any:
    if isinstance(value, list):
        return [_without_free_text(each, field) for each in value]
    if not isinstance(value, dict) or field in ("labels", "matchLabels", "nodeSelector"):
        return value
    if field == "annotations":
        return _harmless(value)
    if field == "env" and "value" in value:
        return value | {"value": credentials.REDACTED}
    return {k: _without_free_text(v, k) for k, v in value.items() if k not in _FREE_TEXT}


def _harmless(annotations: Object) -> Object:
    known = {key: text for key, text in annotations.items() if _HARMLESS_ANNOTATION.fullmatch(key)}
    # Some take any key, as the parameters that Kueue hands to a provisioner do.
    redacted = credentials.Redactor().read(known)
    return {key: text for key, text in known.items() if text == redacted[key]}


def _source(
    api_version: str, kind: str, keep: Callable[[Object], Any] | None = None, *, namespaced: bool
) -> Source:
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    return Source(Resource(api_version, kind, plural, namespaced), keep)


NAMESPACES = Source(resources.NAMESPACES, _namespace)
QUOTAS = _source("v1", "ResourceQuota", _quota, namespaced=True)
CLAIMS = _source("v1", "PersistentVolumeClaim", _claim, namespaced=True)
VOLUMES = _source("v1", "PersistentVolume", _volume, namespaced=False)
STORAGE_CLASSES = _source("storage.k8s.io/v1", "StorageClass", _storage_class, namespaced=False)
DRIVERS = _source("storage.k8s.io/v1", "CSIDriver", _metering_driver, namespaced=False)
CAPACITIES = Source(
    Resource("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities"), _capacity
)
VOLCANO_QUEUES = _source("scheduling.volcano.sh/v1beta1", "Queue", _volcano_queue, namespaced=False)
OBJECTS = (
    QUOTAS,
    _source("v1", "LimitRange", _whole, namespaced=True),
    _source("scheduling.k8s.io/v1", "PriorityClass", _whole, namespaced=False),
    _source("node.k8s.io/v1", "RuntimeClass", _whole, namespaced=False),
    STORAGE_CLASSES,
    VOLUMES,
    CLAIMS,
    Source(Resource(_KUEUE, "Topology", "topologies", namespaced=False), _topology),
    _source(_KUEUE, "ResourceFlavor", _whole, namespaced=False),
    _source(_KUEUE, "ClusterQueue", _whole, namespaced=False),
    _source(_KUEUE, "Cohort", _whole, namespaced=False),
    _source(_KUEUE, "LocalQueue", _whole, namespaced=True),
    _source(_KUEUE, "WorkloadPriorityClass", _whole, namespaced=False),
    VOLCANO_QUEUES,
    _source(_TRAINER, "ClusterTrainingRuntime", _runtime, namespaced=False),
    _source(_TRAINER, "TrainingRuntime", _runtime, namespaced=True),
    _source("v1", "ServiceAccount", namespaced=True),
    _source("v1", "ConfigMap", namespaced=True),
    _source("v1", "Secret", namespaced=True),
    _source(_DEVICES, "ResourceClaim", namespaced=True),
    _source(_DEVICES, "ResourceClaimTemplate", namespaced=True),
)
POLICIES = tuple(
    _source(_ADMISSION, kind, namespaced=False)
    for kind in (
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
        "ValidatingAdmissionPolicyBinding",
    )
)

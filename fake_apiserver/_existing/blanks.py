"""Makes blanks: the objects that stand in where only a name is known.

A blank is the least restrictive valid object of its kind, so that it never holds a job back.
"""

from collections.abc import Mapping

from fake_apiserver._job_kinds.ray import model as ray
from fake_apiserver._job_kinds.trainjob import runtimes
from fake_apiserver._job_kinds.volcano import model as volcano
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import stand_ins, strategy
from fake_apiserver._registry.registry import Registry
from fake_apiserver._scheduling.kueue import api as kueue

CLAIMS = "persistentvolumeclaims"
PRIORITY_CLASSES = "priorityclasses.scheduling.k8s.io"
RUNTIME_CLASSES = "runtimeclasses.node.k8s.io"
STORAGE_CLASSES = "storageclasses.storage.k8s.io"
DEVICE_CLAIMS = "resourceclaims.resource.k8s.io"
DEVICE_CLAIM_TEMPLATES = "resourceclaimtemplates.resource.k8s.io"
# The value of each key, and the name of whatever a blank must name.
PLACEHOLDER = "stand-in"

_MODES = {"accessModes": ["ReadWriteMany"]}
_SIZE = {"storage": "1"}
_HEAD = {"spec": {"containers": [{"name": "ray-head", "image": PLACEHOLDER}]}}
_FRAMEWORKS = ("torch", "jax", "xgboost")


def runtime_for(train_job_spec: Object, name: str) -> Object:
    """Returns the spec of a training runtime that has every part which the job counts on."""
    containers: dict[str, dict[str, list[str]]] = {"node": {"containers": ["node"]}}
    for source in train_job_spec.get("initializer") or ():
        containers[f"{source}-initializer"] = {"containers": [f"{source}-initializer"]}
    for patch in train_job_spec.get("runtimePatches") or ():
        for entry in runtimes.members_of({"spec": patch.get("trainingRuntimeSpec", {})}):
            own = containers.setdefault(entry["name"], {})
            patched = runtimes.pod_of({"template": {}} | entry).get("spec", {})
            for field in ("initContainers", "containers"):
                own.setdefault(field, []).extend(each["name"] for each in patched.get(field, ()))
    policy: Object = {each: {} for each in _FRAMEWORKS if name.startswith(f"{each}-")}
    members = [_member(member, by_field) for member, by_field in containers.items()]
    return {"mlPolicy": policy | {"numNodes": 1}, "template": {"spec": {"replicatedJobs": members}}}


def _member(name: str, containers: Mapping[str, list[str]]) -> Object:
    wanted = {**containers, "containers": containers["containers"] or [name]}
    pod: Object = {
        field: [{"name": each, "image": PLACEHOLDER} for each in dict.fromkeys(names)]
        for field, names in wanted.items()
        if names
    }
    if name.endswith("-initializer"):
        pod["volumes"] = [{"name": "initializer", "emptyDir": {}}]
        pod["containers"][0]["volumeMounts"] = [{"name": "initializer", "mountPath": "/workspace"}]
    step = next((step for step, main in runtimes.STEP_CONTAINERS.items() if main == name), None)
    labels = {runtimes.STEP_LABEL: step} if step else {}
    job = {"metadata": {"labels": labels}, "spec": {"template": {"spec": pod}}}
    return {"name": name, "template": job}


CONTENTS: Mapping[str, Object] = {
    "configmaps": {},
    "secrets": {},
    "serviceaccounts": {},
    CLAIMS: {
        "spec": _MODES | {"resources": {"requests": _SIZE}},
        "status": {"phase": "Bound", "capacity": _SIZE} | _MODES,
    },
    PRIORITY_CLASSES: {"value": 0},
    RUNTIME_CLASSES: {"handler": PLACEHOLDER},
    STORAGE_CLASSES: {"provisioner": PLACEHOLDER, "volumeBindingMode": "WaitForFirstConsumer"},
    DEVICE_CLAIMS: {"spec": {}},
    DEVICE_CLAIM_TEMPLATES: {"spec": {"spec": {}}},
    kueue.LOCAL_QUEUES.name: {"spec": {"clusterQueue": PLACEHOLDER}},
    kueue.CLUSTER_QUEUES.name: {"spec": {"namespaceSelector": {}}},
    kueue.FLAVORS.name: {"spec": {}},
    kueue.TOPOLOGIES.name: {"spec": {}},
    kueue.PRIORITY_CLASSES.name: {"value": 0},
    volcano.QUEUES.name: {"spec": {"weight": 1}, "status": {"state": "Open"}},
    ray.RAY_CLUSTERS.name: {"spec": {"headGroupSpec": {"template": _HEAD}}},
    runtimes.RUNTIMES.name: {"spec": runtime_for({}, "")},
    runtimes.CLUSTER_RUNTIMES.name: {"spec": runtime_for({}, "")},
}


def make(registry: Registry, resource: str, namespace: str, name: str, mark: str) -> Object:
    """Stores a blank, bypassing quotas. Raises ValueError if the name is invalid for its kind."""
    served = registry.resources.require(resource)
    metadata = {"name": name, "annotations": {stand_ins.ANNOTATION: mark}}
    metadata |= {"namespace": namespace} if served.namespaced else {}
    head = {"kind": served.kind, "apiVersion": served.api_version, "metadata": metadata}
    blank = served.codec.canonical(head | objects.clone(CONTENTS[resource]))
    served.strategy.default(blank)
    write = strategy.Write(None, "", registry.clock.now(), False, registry)
    if problems := [
        *served.strategy.name_problems(name, prefix=False),
        *(served.strategy.validate(blank, write) if resource == PRIORITY_CLASSES else ()),
    ]:
        raise ValueError(f"no {served.kind} can have that name: {problems[0]}")
    if resource == kueue.LOCAL_QUEUES.name:
        make(registry, kueue.CLUSTER_QUEUES.name, "", PLACEHOLDER, mark)
    return registry.get(resource, *objects.key_of(blank)) or registry.overwrite(resource, blank)


def fill(registry: Registry, resource: str, blank: Object, fields: Object) -> Object:
    """Adds what a job needs to find in a blank."""
    merged = blank | {key: blank.get(key, {}) | value for key, value in fields.items()}
    if merged == blank:
        return blank
    served = registry.resources.require(resource)
    filled = served.codec.canonical(merged)
    served.strategy.default(filled)
    return registry.overwrite(resource, filled)

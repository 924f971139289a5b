"""Looks up a TrainJob's runtime and its parts, and defines the built-in runtimes."""

from collections.abc import Iterator

from fake_apiserver._job_framework import resources
from fake_apiserver._machinery.objects import Object

_API_VERSION = "trainer.kubeflow.org/v1alpha1"
TRAIN_JOBS = resources.ApiResource(_API_VERSION, "TrainJob", "trainjobs")
RUNTIMES = resources.ApiResource(_API_VERSION, "TrainingRuntime", "trainingruntimes")
CLUSTER_RUNTIMES = resources.ApiResource(
    _API_VERSION, "ClusterTrainingRuntime", "clustertrainingruntimes", namespaced=False
)

STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
# The container that does the work of each step.
STEP_CONTAINERS = {
    "trainer": "node",
    "dataset-initializer": "dataset-initializer",
    "model-initializer": "model-initializer",
}

_IMAGES = {"torch": "pytorch/pytorch", "jax": "python:3.11", "xgboost": "python:3.11"}


def resource_of(train_job: Object) -> resources.ApiResource | None:
    reference = train_job["spec"]["runtimeRef"]
    for resource in (CLUSTER_RUNTIMES, RUNTIMES):
        if (reference["apiGroup"], reference["kind"]) == (resource.group, resource.kind):
            return resource
    return None


def find(train_job: Object, lookup: resources.Lookup) -> Object | None:
    resource = resource_of(train_job)
    if resource is None:
        return None
    namespace = train_job["metadata"]["namespace"] if resource.namespaced else ""
    found = lookup(resource, namespace, train_job["spec"]["runtimeRef"]["name"])
    return found and {"spec": {}} | found  # The schema does not require a spec.


def members_of(runtime: Object) -> list[Object]:
    """Returns the entries of replicatedJobs."""
    template = runtime.get("spec", {}).get("template", {})
    members: list[Object] = template.get("spec", {}).get("replicatedJobs", [])
    return members


def step_of(member: Object) -> str | None:
    step: str | None = member["template"].get("metadata", {}).get("labels", {}).get(STEP_LABEL)
    return step


def pod_of(member: Object) -> Object:
    pod: Object = member["template"].get("spec", {}).get("template", {})
    return pod


def container_of(member: Object, name: str) -> Object | None:
    spec = pod_of(member).get("spec", {})
    containers: list[Object] = [*spec.get("containers", ()), *spec.get("initContainers", ())]
    return next((container for container in containers if container["name"] == name), None)


def built_in() -> Iterator[Object]:
    """Yields the ClusterTrainingRuntimes that SDKs and examples expect to find, as stored."""
    for framework, image in _IMAGES.items():
        pod = {"spec": {"containers": [{"name": "node", "image": image}]}}
        job = {"metadata": {"labels": {STEP_LABEL: "trainer"}}, "spec": {"template": pod}}
        member = {"name": "node", "template": job, "groupName": "default", "replicas": 1}
        yield {
            "apiVersion": CLUSTER_RUNTIMES.api_version,
            "kind": CLUSTER_RUNTIMES.kind,
            "metadata": {
                "name": f"{framework}-distributed",
                "labels": {"trainer.kubeflow.org/framework": framework},
            },
            "spec": {
                "mlPolicy": {"numNodes": 1, framework: {}},
                "template": {"spec": {"replicatedJobs": [member]}},
            },
        }

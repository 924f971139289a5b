"""Reads from a pod's labels and owner which part it plays in which job."""

import dataclasses

from fake_apiserver._machinery import component, objects
from fake_apiserver._machinery.objects import Object

_KUBEFLOW = "training.kubeflow.org/"
_JOBSET = "jobset.sigs.k8s.io/"
_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_MAIN_CONTAINERS = ("tensorflow", "pytorch", "mxnet", "xgboost", "paddle", "jax", "mpi", "node")
_INJECTED_INIT_CONTAINERS = ("init-pytorch", "kubectl-delivery")


@dataclasses.dataclass(frozen=True, slots=True)
class Replica:
    """One place in a job, which outlives the pods that fill it.

    Attributes:
        jobs: The names that its job goes by, such as a JobSet's and that of the Job within it.
        job_uid: Of the outermost job; empty for a bare pod.
        seat: Tells it from the other replicas of that job, where they can be told apart.
        kubeflow_kind: The kind of its job, if that is one of kubeflow.org/v1.
    """

    jobs: tuple[str, ...]
    job_uid: str
    seat: str
    role: str | None
    index: int | None
    main_container: str
    kubeflow_kind: str | None = None

    @property
    def serves_others(self) -> bool:
        """Tells whether its main container has no end of its own."""
        return self.role == "ps" or (self.kubeflow_kind, self.role) == ("MPIJob", "worker")

    def is_injected(self, init_container: str) -> bool:
        """Tells whether the operator, and not the user, put this init container in the pod."""
        return self.kubeflow_kind is not None and init_container in _INJECTED_INIT_CONTAINERS


def of(pod: Object) -> Replica:
    metadata = pod["metadata"]
    labels = metadata.get("labels") or {}
    owner = objects.controller_of(pod) or {}
    index = _number((metadata.get("annotations") or {}).get(_COMPLETION_INDEX))
    main_container = _main_container(pod)
    if _KUBEFLOW + "job-name" in labels:
        role = labels.get(_KUBEFLOW + "replica-type", "").lower()
        is_kubeflow = owner.get("apiVersion") == "kubeflow.org/v1"
        return Replica(
            jobs=(labels[_KUBEFLOW + "job-name"],),
            job_uid=owner.get("uid", ""),
            seat=metadata["name"],
            role=role,
            index=_number(labels.get(_KUBEFLOW + "replica-index", "0")),
            main_container=main_container,
            kubeflow_kind=owner["kind"] if is_kubeflow else None,
        )
    name = owner.get("name", metadata["name"])
    if _JOBSET + "jobset-name" in labels:
        return Replica(
            jobs=(labels[_JOBSET + "jobset-name"], name),
            job_uid=labels.get(_JOBSET + "jobset-uid", ""),
            seat=f"{name}/{index}",
            role=labels.get(_JOBSET + "replicatedjob-name"),
            index=index,
            main_container=main_container,
        )
    role = labels.get("job", "").lower() or None
    return Replica(
        jobs=(name, labels["name-prefix"]) if "name-prefix" in labels else (name,),
        job_uid=owner.get("uid", ""),
        seat=f"{metadata['namespace']}/{name}/{index}",
        role=role,
        index=_number(labels.get(f"tf-{role}")) if index is None else index,
        main_container=main_container,
    )


def first_index_of(job: Object) -> int:
    """Returns how many replicas of its role a JobSet has in the Jobs before this one."""
    position = _number((job["metadata"].get("labels") or {}).get(_JOBSET + "job-index")) or 0
    size: int = job["spec"].get("completions") or job["spec"].get("parallelism", 1)
    return position * size


def kubeflow_job_of(api: component.Api, pod: Object) -> Object | None:
    """Returns the kubeflow.org/v1 job that controls the pod, if that still exists."""
    owner = objects.controller_of(pod) or {}
    if owner.get("apiVersion") != "kubeflow.org/v1":
        return None
    resource = f"{owner['kind'].lower()}s.kubeflow.org"
    job = api.get(resource, pod["metadata"]["namespace"], owner["name"])
    return job if job is not None and job["metadata"]["uid"] == owner["uid"] else None


def _main_container(pod: Object) -> str:
    names: list[str] = [container["name"] for container in pod["spec"]["containers"]]
    chosen = (pod["metadata"].get("annotations") or {}).get(_DEFAULT_CONTAINER)
    return next((name for name in (chosen, *_MAIN_CONTAINERS) if name in names), names[0])


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None

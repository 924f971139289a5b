"""An MPIJob with its defaults, and what can be wrong with one."""

from collections.abc import Iterator

from fake_apiserver._job_framework import resources
from fake_apiserver._job_framework.replicas import MOST_REPLICAS
from fake_apiserver._job_kinds.kubeflow import model as kubeflow
from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.objects import Object

MPI_JOBS = resources.ApiResource("kubeflow.org/v2beta1", "MPIJob", "mpijobs")
THIS_OPERATOR = "kubeflow.org/mpi-operator"
# Each role's count and restart policy, by default.
_DEFAULTS = {"Launcher": (1, "OnFailure"), "Worker": (0, "Never")}


def is_v2beta1(job: Object) -> bool:
    """`v1` and `v2beta1` share one CRD. Only `v2beta1` defaults `mpiImplementation`."""
    return "mpiImplementation" in job.get("spec", ())


class MPIJob:
    def __init__(self, obj: Object) -> None:
        self.obj = obj
        self.name: str = obj["metadata"]["name"]
        self.namespace: str = obj["metadata"]["namespace"]
        self.spec: Object = obj["spec"]
        self.run_policy: Object = self.spec.get("runPolicy", {})
        self.is_suspended: bool = self.run_policy.get("suspend", False)
        self.launcher_is_worker: bool = self.spec.get("runLauncherAsWorker", False)
        self.launcher_name = f"{self.name}-launcher"
        self.roles: dict[str, Object] = {
            name: {"replicas": count, "restartPolicy": policy, "template": {}} | given
            for name, (count, policy) in _DEFAULTS.items()
            if (given := self.spec["mpiReplicaSpecs"].get(name)) is not None
        }
        self.worker_count: int = self.roles.get("Worker", {}).get("replicas", 0)

    def worker_name(self, index: int) -> str:
        return f"{self.name}-worker-{index}"

    @property
    def worker_names(self) -> list[str]:
        return [self.worker_name(index) for index in range(self.worker_count)]

    @property
    def selector(self) -> dict[str, str]:
        job_name = f"{kubeflow.LABEL_PREFIX}/job-name"
        return {resources.OPERATOR_LABEL: "mpi-operator", job_name: self.name}


def problems(job: MPIJob) -> Iterator[fields.FieldError]:
    host = job.worker_name(max(job.worker_count - 1, 0))
    for fault in names.dns_1035_label(host):
        detail = f'its pods would have the invalid DNS label "{host}": {fault}'
        yield fields.invalid("metadata.name", job.name, detail)
    if "Launcher" not in job.roles:
        yield fields.required("spec.mpiReplicaSpecs[Launcher]", "must have Launcher replica spec")
    for name, role in job.roles.items():
        path, count = f"spec.mpiReplicaSpecs[{name}]", role["replicas"]
        if name == "Launcher" and count != 1:
            yield fields.invalid(f"{path}.replicas", count, "must be 1")
        elif not 1 <= count <= MOST_REPLICAS:
            yield fields.invalid(f"{path}.replicas", count, f"must be 1 to {MOST_REPLICAS}")
        if (policy := role["restartPolicy"]) not in ("Never", "OnFailure"):
            yield fields.not_supported(f"{path}.restartPolicy", policy, ("Never", "OnFailure"))
        if not role["template"].get("spec", {}).get("containers"):
            detail = "must define at least one container"
            yield fields.required(f"{path}.template.spec.containers", detail)
    choices = {
        "cleanPodPolicy": ("All", "None", "Running"),
        "managedBy": (THIS_OPERATOR, "kueue.x-k8s.io/multikueue"),
    }
    for key, value in job.run_policy.items():
        if key in choices and value not in choices[key]:
            yield fields.not_supported(f"spec.runPolicy.{key}", value, choices[key])
        elif isinstance(value, int) and value < 0:
            detail = "must be greater than or equal to 0"
            yield fields.invalid(f"spec.runPolicy.{key}", value, detail)

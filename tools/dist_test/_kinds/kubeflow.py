"""The kinds of Kubeflow's training operator."""

import dataclasses
import re
from collections.abc import Sequence

from dist_test._api import objects, resources
from dist_test._kinds import kind
from dist_test._values import Object

_SERVICE_NAME = re.compile(r"[a-z]([-a-z0-9]*[a-z0-9])?")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingJob(kind.Kind):
    """Attributes:
    deciders: The first of these roles that a job has decides its outcome.
    """

    specs_field: str
    deciders: Sequence[str]
    has_services: bool = True

    reports_running = True

    def outcome(self, job: Object) -> kind.Outcome | None:
        return super().outcome(job) or _outcome_before_conditions(job)

    def roles(self, job: Object) -> list[kind.Role]:
        specs = objects.mapping(job, "spec", self.specs_field) or {
            objects.text(spec, "tfReplicaType") or "master": spec
            for spec in objects.items(job, "spec", "replicaSpecs")
        }
        return [
            kind.Role(
                name.lower(),
                objects.number(spec, "replicas", default=self._default_replicas(name)),
                objects.mapping(spec, "template"),
            )
            for name, spec in specs.items()
        ]

    def deciding_role(self, job: Object) -> str | None:
        present = {role.name for role in self.roles(job) if role.replicas}
        return next((name for name in self.deciders if name in present), None)

    def is_suspended(self, job: Object) -> bool:
        return objects.field(job, "spec", "runPolicy", "suspend") is True

    def pod_selector(self, job: Object) -> str:
        if self.resource.api_version != "kubeflow.org/v1":
            return ""
        return kind.selector_of({"training.kubeflow.org/job-name": objects.name(job)})

    def identify(self, pod: Object, owner: Object) -> kind.Identity:
        role, index = kind.role_and_index(pod)
        role = role or objects.text(objects.labels(pod), "training.kubeflow.org/job-role")
        if role == "launcher":
            return kind.Identity(role, role, 0)
        return kind.numbered(role, index, objects.name(pod))

    def longest_name(self, job: Object) -> int:
        return kind.LONGEST_LABEL - len(self._longest_suffix(job))

    def name_problem(self, job: Object) -> str | None:
        name = objects.name(job)
        longest = self.longest_name(job) if self.has_services else kind.LONGEST_LABEL
        if self.has_services and not _SERVICE_NAME.fullmatch(name):
            return (
                "Services are named after it, so it must start with a letter and hold only "
                "lower-case letters, digits and '-'"
            )
        if len(name) > longest:
            return (
                f"it has {len(name)} characters and may have {longest}, as names that the operator "
                f"derives, such as NAME{self._longest_suffix(job)}, are limited to 63"
            )
        return super().name_problem(job)

    def _longest_suffix(self, job: Object) -> str:
        suffixes = [f"-{role.name}-{max(role.replicas - 1, 0)}" for role in self.roles(job)]
        return max(suffixes, key=len, default="")

    def _default_replicas(self, role: str) -> int:
        return 0 if (self.resource.kind, role.lower()) == ("MPIJob", "worker") else 1


def _outcome_before_conditions(job: Object) -> kind.Outcome | None:
    """The first TFJobs reported a `state` and a `phase`."""
    status = objects.mapping(job, "status")
    words = {objects.text(status, key).lower() for key in ("state", "phase")}
    if words & {"failed", "succeeded"}:
        return kind.Outcome("failed" not in words, message=objects.text(status, "reason"))
    if "done" in words:
        return kind.Outcome(False, message="its phase is Done, but its state is not Succeeded")
    return None


def _row(
    name: str, specs_field: str, container: str, deciders: str, *, has_services: bool = True
) -> TrainingJob:
    return TrainingJob(
        resources.Resource("kubeflow.org/v1", name, f"{name.lower()}s"),
        specs_field=specs_field,
        container=container,
        deciders=deciders.split(),
        has_services=has_services,
        controller="the Kubeflow training operator",
    )


_TF_JOB = _row("TFJob", "tfReplicaSpecs", "tensorflow", "chief master worker")
_MPI_JOB = _row("MPIJob", "mpiReplicaSpecs", "mpi", "launcher", has_services=False)

KINDS = (
    _TF_JOB,
    _row("PyTorchJob", "pytorchReplicaSpecs", "pytorch", "master worker"),
    _row("MXJob", "mxReplicaSpecs", "mxnet", "scheduler worker"),
    _row("XGBoostJob", "xgbReplicaSpecs", "xgboost", "master"),
    _row("PaddleJob", "paddleReplicaSpecs", "paddle", "master worker"),
    _row("JAXJob", "jaxReplicaSpecs", "jax", "worker"),
    _MPI_JOB,
    dataclasses.replace(
        _MPI_JOB,
        resource=resources.Resource("kubeflow.org/v2beta1", "MPIJob", "mpijobs"),
        through=(resources.JOBS,),
        controller="the Kubeflow MPI operator",
    ),
    dataclasses.replace(
        _TF_JOB, resource=resources.Resource("tensorflow.org/v1alpha1", "TfJob", "tfjobs")
    ),
)

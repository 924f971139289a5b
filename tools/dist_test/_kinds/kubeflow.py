"""The kinds of Kubeflow's training operator and of its MPI operator."""

import dataclasses
import math
import re
from collections.abc import Sequence

from dist_test._api import objects
from dist_test._kinds import built_in, kind
from dist_test._values import Object

_SERVICE_NAME = re.compile(r"[a-z]([-a-z0-9]*[a-z0-9])?")


class TrainingJob(kind.JobKind):
    """A job whose replicas each get a pod and a Service named JOB-ROLE-INDEX."""

    reports_running = True

    def tolerated_failures(self, job: Object) -> float:
        spec = objects.mapping(job, "spec")
        if spec.get("enableDynamicWorker"):
            return math.inf
        if (policy := spec.get("elasticPolicy")) is None:
            return 0
        # The operator defaults minReplicas to maxReplicas, and that to the number of workers.
        workers = sum(role.replicas for role in self.roles(job) if role.name == "worker")
        most = objects.number(policy, "maxReplicas", default=workers)
        return max(self.total_pods(job) - objects.number(policy, "minReplicas", default=most), 0)

    def awaits(self, job: Object, role: str) -> bool:
        """A TFJob that its first worker leads ends with that worker's main container."""
        return super().awaits(job, role) and (self.container, role) != ("tensorflow", "worker")

    def identify(self, pod: Object, owner: Object) -> kind.Identity:
        return kind.numbered(*built_in.role_and_index(pod), objects.name(pod))

    def longest_name(self, job: Object) -> int:
        return kind.LONGEST_LABEL - len(self._longest_suffix(job))

    def name_problem(self, job: Object) -> str | None:
        if not _SERVICE_NAME.fullmatch(objects.name(job)):
            return (
                "Services are named after it, so it must start with a letter and hold only "
                "lower-case letters, digits and '-'"
            )
        return self._length_problem(job, self.longest_name(job))

    def _length_problem(self, job: Object, longest: int) -> str | None:
        if (length := len(objects.name(job))) <= longest:
            return None
        return (
            f"it has {length} characters and may have {longest}, as names that the operator "
            f"derives, such as NAME{self._longest_suffix(job)}, are limited to 63"
        )

    def _longest_suffix(self, job: Object) -> str:
        suffixes = [f"-{role.name}-{max(role.replicas - 1, 0)}" for role in self.roles(job)]
        return max(suffixes, key=len, default="")


class MPIJob(TrainingJob):
    """Its one launcher has no index, it has no workers by default, and it has no Services."""

    def is_refusal(self, event: Object) -> bool:
        """The operator reports a refused pod with the reason of a failed job, so read the text."""
        return " pod created failed: " in objects.text(event, "message") or (
            super().is_refusal(event) and not objects.text(event, "message").startswith("Created ")
        )

    def roles(self, job: Object) -> list[kind.Role]:
        is_counted = objects.field(job, "spec", "mpiReplicaSpecs", "Worker", "replicas") is not None
        return [
            role if is_counted or role.name != "worker" else dataclasses.replace(role, replicas=0)
            for role in super().roles(job)
        ]

    def trainer_count(self, job: Object) -> int:
        return super().trainer_count(job) + bool(objects.field(job, "spec", "runLauncherAsWorker"))

    def identify(self, pod: Object, owner: Object) -> kind.Identity:
        role = built_in.role_and_index(pod)[0] or objects.text(
            objects.labels(pod), "training.kubeflow.org/job-role"
        )
        if role == "launcher":
            return kind.Identity(role, role, 0)
        # Under runLauncherAsWorker, the label counts the launcher too.
        return kind.numbered(
            role, kind.as_index(objects.name(pod).rpartition("-")[2]), objects.name(pod)
        )

    def name_problem(self, job: Object) -> str | None:
        too_long = self._length_problem(job, kind.LONGEST_LABEL)
        return too_long or kind.JobKind.name_problem(self, job)


def _row(
    name: str,
    specs: str,
    container: str,
    *,
    leaders: Sequence[str],
    servers: Sequence[str] = (),
    trainers: Sequence[str] = ("chief", "master", "worker"),
    shape: type[TrainingJob] = TrainingJob,
) -> TrainingJob:
    return shape(
        "kubeflow.org/v1",
        name,
        plural=f"{name.lower()}s",
        controller="the Kubeflow training operator",
        policy_field="spec.runPolicy",
        roles_field=f"spec.{specs}ReplicaSpecs",
        leaders=leaders,
        servers=servers,
        trainers=trainers,
        name_label="training.kubeflow.org/job-name",
        container=container,
        succeeded_events=f"{name}Succeeded",
        failed_events=f"{name}Failed",
    )


# In v2beta1 the launcher is a Job. A cluster that serves both versions shows a job in either.
_MPI_JOB = dataclasses.replace(
    _row("MPIJob", "mpi", "mpi", leaders=["launcher"], servers=["worker"], shape=MPIJob),
    through=(built_in.JOB.resource,),
)

KINDS = (
    _row("TFJob", "tf", "tensorflow", leaders=["chief", "master", "worker"], servers=["ps"]),
    _row("PyTorchJob", "pytorch", "pytorch", leaders=["master", "worker"]),
    _row("MXJob", "mx", "mxnet", leaders=["scheduler", "worker"], servers=["server"]),
    _row("XGBoostJob", "xgb", "xgboost", leaders=["master"]),
    # A PaddleJob's master is its parameter server.
    _row("PaddleJob", "paddle", "paddle", leaders=["master", "worker"], trainers=["worker"]),
    _row("JAXJob", "jax", "jax", leaders=["worker"]),
    _MPI_JOB,
    dataclasses.replace(
        _MPI_JOB,
        api_version="kubeflow.org/v2beta1",
        controller="the Kubeflow MPI operator",
    ),
)

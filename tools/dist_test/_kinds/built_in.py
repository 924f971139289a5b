"""The workloads that come with Kubernetes."""

from collections.abc import Sequence

from dist_test._api import containers, objects
from dist_test._kinds import kind
from dist_test._values import Object

# These pods may be anyone's, so the labels of Kubeflow, old and new, and of TensorFlow all count.
_ROLE_LABELS = ("training.kubeflow.org/replica-type", "replica-type", "job_type", "job")
_INDEX_LABELS = ("training.kubeflow.org/replica-index", "replica-index", "task_index")
_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
# Marks the pods of one TensorFlow benchmark.
_GROUP_LABEL = "name-prefix"
_LONGEST_NAME = 253


class Workload(kind.JobKind):
    """An object with one pod template, whose role is named after it."""

    def role_names(self, job: Object) -> list[str]:
        return [objects.name(job) or objects.text(job, "metadata", "generateName")]

    def scale(self, job: Object, role: str, count: int) -> None:
        objects.mapping(job, "spec")["replicas"] = count


class BatchJob(Workload):
    def roles(self, job: Object) -> list[kind.Role]:
        return [kind.Role("", pods_at_once(job), objects.mapping(job, "spec", "template"))]

    def scale(self, job: Object, role: str, count: int) -> None:
        objects.mapping(job, "spec").update(parallelism=count, completions=count)

    def awaits(self, job: Object, role: str) -> bool:
        return True

    def total_pods(self, job: Object) -> int:
        return pods_in_all(job)

    def selector_for(self, job: Object) -> str:
        if objects.field(job, "spec", "manualSelector"):
            return kind.selector_of(objects.mapping(job, "spec", "selector", "matchLabels"))
        return super().selector_for(job)

    def identify(self, pod: Object, owner: Object) -> kind.Identity:
        role, index = role_and_index(pod)
        name = objects.name(pod) if index is None else f"{objects.name(owner)}-{index}"
        return kind.Identity(name, role, index)

    def longest_name(self, job: Object) -> int:
        return kind.LONGEST_LABEL - len(f"-{pods_in_all(job)}")


class BarePods(kind.JobKind):
    """Pods that stand alone. Several of them can make one job."""

    is_judged_by_pods = True

    def terminal_state(self, job: Object) -> kind.TerminalState | None:
        return None

    def roles(self, job: Object) -> list[kind.Role]:
        return [kind.Role(role_and_index(job)[0], 1, job)]

    def leader(self, roles: Sequence[kind.Role]) -> str | None:
        """Parameter servers among bare pods serve for ever, as they do in a TFJob."""
        return "worker" if {role.name for role in roles} >= {"ps", "worker"} else None

    def identify(self, pod: Object, owner: Object) -> kind.Identity:
        return kind.Identity(objects.name(pod), *role_and_index(pod))

    def group_name(self, jobs: Sequence[Object]) -> str:
        templates = [role.template for job in jobs for role in self.roles(job)]
        names = {objects.text(objects.labels(each), _GROUP_LABEL) for each in templates}
        return names.pop() if len(names) == 1 else ""

    def ends_at_first_exit(self, pod: Object) -> bool:
        return containers.always_restart(pod) or _GROUP_LABEL in objects.labels(pod)

    def serves(self, job: Object) -> bool:
        return all(containers.always_restart(role.template) for role in self.roles(job))

    def longest_name(self, job: Object) -> int:
        return _LONGEST_NAME


class ReplicationController(BarePods, Workload):
    def roles(self, job: Object) -> list[kind.Role]:
        template = objects.mapping(job, "spec", "template")
        replicas = objects.number(job, "spec", "replicas", default=1)
        return [kind.Role(role_and_index(template)[0], replicas, template)]

    def selector_for(self, job: Object) -> str:
        labels = objects.labels(objects.mapping(job, "spec", "template"))
        return kind.selector_of(objects.mapping(job, "spec", "selector") or labels)


def role_and_index(pod: Object) -> tuple[str, int | None]:
    marks = kind.labels_and_annotations(pod)
    role = next((str(marks[key]).lower() for key in _ROLE_LABELS if key in marks), "")
    keys = (*_INDEX_LABELS, _COMPLETION_INDEX, f"tf-{role}")
    indexes = (kind.as_index(marks.get(key)) for key in keys)
    return role, next((index for index in indexes if index is not None), None)


def pods_at_once(job: Object) -> int:
    return min(objects.number(job, "spec", "parallelism", default=1), pods_in_all(job))


def pods_in_all(job: Object) -> int:
    parallelism = objects.number(job, "spec", "parallelism", default=1)
    return objects.number(job, "spec", "completions", default=parallelism)


JOB = BatchJob(
    "batch/v1",
    "Job",
    plural="jobs",
    controller="",
    name_label="job-name",
    succeeded_events="Completed",
    failed_events=(
        "BackoffLimitExceeded",
        "DeadlineExceeded",
        "PodFailurePolicy",
        "FailedIndexes",
        "MaxFailedIndexesExceeded",
    ),
)
POD = BarePods("v1", "Pod", plural="pods", aliases="po", controller="")
KINDS = (
    JOB,
    ReplicationController(
        "v1", "ReplicationController", plural="replicationcontrollers", aliases="rc", controller=""
    ),
    POD,
)
# These are never the job, but they may use its companions, and overrides can scale the first two.
LONG_RUNNING = (
    Workload("apps/v1", "Deployment"),
    Workload("apps/v1", "StatefulSet"),
    kind.JobKind("apps/v1", "DaemonSet"),
    kind.JobKind("batch/v1", "CronJob"),
)

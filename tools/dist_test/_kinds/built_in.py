"""The workloads that come with Kubernetes."""

from dist_test._api import objects, resources
from dist_test._kinds import kind
from dist_test._values import Object

# Marks the pods of one TensorFlow benchmark, which are judged by their first exits.
GROUP_LABEL = "name-prefix"

_LONGEST_NAME = 253


class BatchJob(kind.Kind):
    def roles(self, job: Object) -> list[kind.Role]:
        return [kind.Role("", pods_at_once(job), objects.mapping(job, "spec", "template"))]

    def total_pods(self, job: Object) -> int:
        return pods_in_all(job)

    def pod_selector(self, job: Object) -> str:
        if objects.field(job, "spec", "manualSelector"):
            return kind.selector_of(objects.mapping(job, "spec", "selector", "matchLabels"))
        return kind.selector_of({"job-name": objects.name(job)})

    def identify(self, pod: Object, owner: Object) -> kind.Identity:
        role, index = kind.role_and_index(pod)
        name = objects.name(pod) if index is None else f"{objects.name(owner)}-{index}"
        return kind.Identity(name, role, index)

    def longest_name(self, job: Object) -> int:
        return kind.LONGEST_LABEL - len(f"-{pods_in_all(job)}")


class Pods(kind.Kind):
    """Pods that stand alone."""

    is_judged_by_pods = True

    def outcome(self, job: Object) -> kind.Outcome | None:
        return None

    def roles(self, job: Object) -> list[kind.Role]:
        return [kind.Role(kind.role_and_index(job)[0], 1, job)]

    def longest_name(self, job: Object) -> int:
        return _LONGEST_NAME


class ReplicationController(Pods):
    def roles(self, job: Object) -> list[kind.Role]:
        template = objects.mapping(job, "spec", "template")
        replicas = objects.number(job, "spec", "replicas", default=1)
        return [kind.Role(kind.role_and_index(template)[0], replicas, template)]

    def pod_selector(self, job: Object) -> str:
        labels = objects.labels(objects.mapping(job, "spec", "template"))
        return kind.selector_of(objects.mapping(job, "spec", "selector") or labels)


def pods_at_once(job: Object) -> int:
    return min(objects.number(job, "spec", "parallelism", default=1), pods_in_all(job))


def pods_in_all(job: Object) -> int:
    parallelism = objects.number(job, "spec", "parallelism", default=1)
    return objects.number(job, "spec", "completions", default=parallelism)


JOB = BatchJob(resources.JOBS)
POD = Pods(resources.PODS, aliases=("po",))
REPLICATION_CONTROLLER = ReplicationController(
    resources.Resource("v1", "ReplicationController", "replicationcontrollers"), aliases=("rc",)
)

"""A Volcano Job, with the defaults that upstream's webhook would fill in."""

import dataclasses
from collections.abc import Sequence

from fake_apiserver._job_framework import resources
from fake_apiserver._machinery.objects import Object

JOBS = resources.ApiResource("batch.volcano.sh/v1alpha1", "Job", "jobs")
QUEUES = resources.ApiResource("scheduling.volcano.sh/v1beta1", "Queue", "queues", namespaced=False)
PREFIX = "volcano.sh"
TASK_LABEL = f"{PREFIX}/task-spec"
INDEX_LABEL = f"{PREFIX}/task-index"
VERSION = f"{PREFIX}/job-version"

_MAX_RETRY = 3
_IMPLIED_PLUGINS = {"mpi": ("svc", "ssh")} | dict.fromkeys(
    ("pytorch", "ray", "tensorflow"), ("svc",)
)


@dataclasses.dataclass(frozen=True)
class Task:
    """The pods of one template. `policies` has its own before the job's, as the first one wins."""

    name: str
    replicas: int
    min_available: int
    max_retry: int
    policies: Sequence[Object]
    spec: Object


class Job:
    def __init__(self, obj: Object) -> None:
        self.obj = obj
        self.name: str = obj["metadata"]["name"]
        self.spec: Object = obj.get("spec", {})
        self.tasks = {task.name: task for task in self.listed_tasks()}
        self.size = sum(task.replicas for task in self.tasks.values())
        self.min_of_tasks = sum(task.min_available for task in self.tasks.values())
        self.min_available: int = self.spec.get("minAvailable") or self.min_of_tasks
        self.max_retry: int = self.spec.get("maxRetry") or _MAX_RETRY
        self.queue: str = self.spec.get("queue") or "default"
        self.plugins: dict[str, list[str]] = dict(self.spec.get("plugins", {}))
        for name in list(self.plugins):
            self.plugins = {each: [] for each in _IMPLIED_PLUGINS.get(name, ())} | self.plugins

    def listed_tasks(self) -> list[Task]:
        return [
            Task(
                name=spec.get("name") or f"default{position}",
                replicas=spec.get("replicas", 0),
                min_available=spec.get("minAvailable", spec.get("replicas", 0)),
                max_retry=spec.get("maxRetry") or _MAX_RETRY,
                policies=[*spec.get("policies", ()), *self.spec.get("policies", ())],
                spec=spec,
            )
            for position, spec in enumerate(self.spec.get("tasks", ()))
        ]

    @property
    def group_name(self) -> str:
        return f"{self.name}-{self.obj['metadata']['uid']}"

    def pod_name(self, task: Task, index: int) -> str:
        return f"{self.name}-{task.name}-{index}"

    def pod_names(self, task: Task) -> list[str]:
        return [self.pod_name(task, index) for index in range(task.replicas)]


def lacks_a_default(spec: Object) -> bool:
    """Tells whether upstream's webhook has a default for a task, and so rewrites them all."""
    for task in spec["tasks"]:
        pod = task["template"]["spec"]
        is_complete = task.get("name") and task.get("maxRetry") and "minAvailable" in task
        if not is_complete or (pod.get("hostNetwork") and not pod.get("dnsPolicy")):
            return True
    return False


def events_of(policy: Object) -> list[str]:
    return [*policy.get("events", ()), *filter(None, [policy.get("event")])]


def policy_for(task: Task, event: str, exit_code: int | None = None) -> Object | None:
    for policy in task.policies:
        is_named = not {event, "*"}.isdisjoint(events_of(policy))
        # Every pod is pending at first, so that is an event only with a timeout.
        if is_named and (event != "PodPending" or "timeout" in policy):
            return policy
        if exit_code and policy.get("exitCode") == exit_code:
            return policy
    return None

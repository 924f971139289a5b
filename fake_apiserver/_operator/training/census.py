"""What has become of the pods of each role."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from fake_apiserver._machinery import objects, pod_phases
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import plans
from fake_apiserver._operator.training import kinds
from fake_apiserver._operator.training.model import Job, Role

_FIRST_RETRYABLE_CODE = 128


@dataclasses.dataclass
class Census:
    role: Role
    pending: list[Object] = dataclasses.field(default_factory=list)
    active: list[Object] = dataclasses.field(default_factory=list)
    succeeded: list[Object] = dataclasses.field(default_factory=list)
    failed: list[Object] = dataclasses.field(default_factory=list)
    # Still running, but being deleted. Upstream counts these as failed.
    dying: list[Object] = dataclasses.field(default_factory=list)

    @property
    def lost(self) -> int:
        return len(self.failed) + len(self.dying)

    def replica_status(self, job: Job) -> Object:
        counts = {"active": len(self.active), "succeeded": len(self.succeeded), "failed": self.lost}
        entry: Object = {name: count for name, count in counts.items() if count}
        if job.kind.has_scale:
            entry["selector"] = ",".join(f"{k}={v}" for k, v in job.labels(self.role).items())
        return entry


def take(job: Job, pods: Mapping[str, Object]) -> Sequence[Census]:
    """Sorts the pods that the spec asks for. Those beyond it count for nothing."""
    censuses = []
    for role in job.roles.values():
        census = Census(role)
        by_phase = {
            "Running": census.active,
            "Succeeded": census.succeeded,
            "Failed": census.failed,
        }
        for pod in filter(None, map(pods.get, job.pod_names(role))):
            phase = pod_phases.of(pod)
            if phase == "Running" and objects.is_deleting(pod) and job.kind is not kinds.MPI:
                census.dying.append(pod)
            else:
                by_phase.get(phase, census.pending).append(pod)
        censuses.append(census)
    return censuses


def container_statuses(pod: Object) -> list[Object]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def exit_code(job: Job, pod: Object) -> int | None:
    """Returns how the kind's own container has ended, if it has."""
    name = pod["spec"]["containers"][0]["name"] if job.kind is kinds.MPI else job.kind.container
    for container in pod.get("status", {}).get("containerStatuses", ()):
        if container["name"] == name and "terminated" in container.get("state", ()):
            return int(container["state"]["terminated"]["exitCode"])
    return None


def is_retryable(job: Job, pod: Object) -> bool:
    """Tells whether ExitCode replaces a failed pod: after a signal, or with no code at all."""
    code = exit_code(job, pod)
    return code is None or code >= _FIRST_RETRYABLE_CODE


def observations(job: Job, censuses: Sequence[Census]) -> Iterator[plans.Event]:
    """Yields the Events by which a job passes on the news of its pods."""
    for census in censuses:
        for pod in census.pending + census.active:
            yield from _troubles(pod)
        if job.kind is kinds.MPI:
            continue
        for pod in census.failed + census.succeeded:
            if (code := exit_code(job, pod)) is not None:
                name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
                message = f"Pod: {job.namespace}.{name} exited with code {code}"
                yield plans.Event("ExitedWithCode", message, once_per=uid)


def _troubles(pod: Object) -> Iterator[plans.Event]:
    def warning(source: Object, what: str) -> plans.Event:
        message = f"Error pod {pod['metadata']['name']} {what} message: {source.get('message', '')}"
        return plans.Event(source.get("reason", ""), message, warning=True, once_per=message)

    containers = container_statuses(pod)
    for container in containers:
        state = container.get("state", {})
        if code := state.get("terminated", {}).get("exitCode"):
            what = f"container {container['name']} exitCode: {code} terminated"
            yield warning(state["terminated"], what)
        if state.get("waiting", {}).get("message"):
            yield warning(state["waiting"], f"container {container['name']} waiting")
    if not containers:
        for condition in pod.get("status", {}).get("conditions", ()):
            if condition["status"] != "True" and condition.get("reason"):
                yield warning(condition, "condition")

"""Finds the policies that a Volcano Job's pods set off.

Upstream acts on each change of a pod. A decision here is a pure function of the current state, so
it infers the same events from the pods and from the status that it last wrote.
"""

import dataclasses
from collections.abc import Iterator, Sequence

from _dist_test_formats import durations
from fake_apiserver._accounting import pod_phases
from fake_apiserver._job_kinds.volcano import model
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object


@dataclasses.dataclass(frozen=True)
class Trigger:
    """An action, when it is due, and the pods that it restarts, if not all."""

    action: str
    due: float
    targets: Sequence[Object]


def triggers(task: model.Task, pods: Sequence[Object], status: Object) -> Iterator[Trigger]:
    """`pods` are the task's live ones of this run. `status` is still that of the pass before."""
    for event, pod, since in _events(task, pods, status):
        code = _end_of(pod).get("exitCode") if event == "PodFailed" else None
        if (policy := model.policy_for(task, event, code)) is None:
            continue
        # An eviction is seen twice: as a missing pod, and then as its pending replacement. A policy
        # without a timeout acts on the first. One with a timeout acts if the second lasts.
        if event != "PodEvicted" or bool(pod) == ("timeout" in policy):
            due = objects.parse_time(since) + durations.parse(policy.get("timeout", 0))
            action = policy.get("action", "")
            yield Trigger(action, due, _targets(action, task, pods, pod))


def _events(
    task: model.Task, pods: Sequence[Object], status: Object
) -> Iterator[tuple[str, Object, str]]:
    """Yields each event with its pod, which is empty for a whole task, and its time."""
    state = status["state"]
    counted = sum(status.get("taskStatusCount", {}).get(task.name, {}).get("phase", {}).values())
    if len(pods) < min(counted, task.replicas):
        yield "PodEvicted", {}, state["lastTransitionTime"]
    has_run = [each["status"] for each in status["conditions"][-2:]].count("Running")
    for pod in pods:
        created = pod["metadata"]["creationTimestamp"]
        if pod_phases.of(pod) == "Failed":
            yield "PodFailed", pod, _end_of(pod).get("finishedAt", created)
        elif pod_phases.of(pod) == "Pending":
            yield "PodPending", pod, created
            if has_run:
                yield "PodEvicted", pod, created
    if pods and [pod_phases.of(pod) for pod in pods] == ["Succeeded"] * task.replicas:
        ends = (_end_of(pod).get("finishedAt", state["lastTransitionTime"]) for pod in pods)
        yield "TaskCompleted", {}, max(ends)
    restarts = sum(
        container["restartCount"]
        for pod in pods
        if pod_phases.of(pod) in ("Pending", "Running")
        for field in ("initContainerStatuses", "containerStatuses")
        for container in pod.get("status", {}).get(field, ())
    )
    if 0 < task.max_retry <= restarts:
        yield "TaskFailed", {}, state["lastTransitionTime"]


def _targets(
    action: str, task: model.Task, pods: Sequence[Object], pod: Object
) -> Sequence[Object]:
    size = task.spec.get("partitionPolicy", {}).get("partitionSize")
    if action == "RestartPod":
        return [pod] if pod else []
    if action == "RestartPartition" and size and pod:
        return [other for other in pods if _index(other) // size == _index(pod) // size]
    return pods


def _index(pod: Object) -> int:
    return int(pod["metadata"]["labels"][model.INDEX_LABEL])


def _end_of(pod: Object) -> Object:
    """Only the first container's end counts."""
    first, *_ = pod.get("status", {}).get("containerStatuses") or [{}]
    end: Object = first.get("state", {}).get("terminated", {})
    return end

"""Tells from the cluster's record of changes what became of each job that a launcher made."""

import dataclasses
import http
from collections.abc import Iterable, Sequence
from typing import Any

from dist_test._api import objects
from dist_test._explore import launches
from dist_test._kinds import catalog, kind
from dist_test._results import text
from dist_test._values import Object

# Seconds for which the cluster is to run on after the launcher. A controller needs a moment to
# see what the launcher has seen in a pod, and the garbage collector to follow a deletion.
AFTERMATH = 10
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"

_SUCCESS_LAG = 2
# A launcher may hang its jobs on one of these. They have no controller that would make a job.
_INERT = ("ConfigMap", "Secret", "Service", "PersistentVolumeClaim", "Pod")


@dataclasses.dataclass
class _PodState:
    pod: launches.Pod
    container: str
    stopped_at: float | None = None
    outcome: launches.Outcome | None = None


@dataclasses.dataclass
class _JobState:
    job: launches.LaunchedJob
    kind: kind.JobKind
    pods: dict[str, _PodState] = dataclasses.field(default_factory=dict)
    # The resource and name of each object that shows its progress.
    parts: set[tuple[str, str]] = dataclasses.field(default_factory=set)

    def update(self, **fields: Any) -> None:
        self.job = dataclasses.replace(self.job, **fields)


def unmatched(fake: Any) -> tuple[str, ...]:
    """Returns a sentence for each part of an embedded cluster's scenario that has yet to strike."""
    return tuple(text.unmatched(fake.why_rules_are_unmatched, fake.unmatched_faults))


def read(
    changes: Iterable[Any], requests: Sequence[Any], ended_at: float, **fields: Any
) -> launches.Launch:
    """Returns a launch with those further fields.

    Args:
        changes: The embedded cluster's `ObjectChange`s, up to the end of the aftermath.
        requests: Its `ApiRequest`s.
        ended_at: When the launcher ended, by the cluster's clock.
    """
    began = requests[0].time if requests else ended_at
    reader = _Reader()
    for change in changes:
        reader.note(change, change.time - began)
    asked = tuple(
        launches.Request(
            verb=each.verb,
            resource=each.resource,
            name=each.name,
            time=each.time - began,
            code=each.code,
            fault=each.fault,
            user_agent=each.user_agent,
        )
        for each in requests
        if each.resource
    )
    for state in reader.jobs.values():
        state.update(was_read=_was_read(state, asked))
    jobs = tuple(_as_left(state, ended_at - began) for state in reader.jobs.values())
    return launches.Launch(ended_at=ended_at - began, jobs=jobs, requests=asked, **fields)


class _Reader:
    def __init__(self) -> None:
        self.jobs: dict[str, _JobState] = {}
        self._catalog = catalog.Catalog()
        self._roots: dict[str, _JobState] = {}  # By the UID of a job, or of anything below one.
        self._pods = 0

    def note(self, change: Any, at: float) -> None:
        obj, uid = change.object, objects.uid(change.object)
        if change.type == "ADDED":
            self._add(change, at)
        if (state := self._roots.get(uid)) is None:
            return
        is_going = change.type == "DELETED" or objects.is_terminating(obj)
        if pod := state.pods.get(uid):
            phase = objects.text(obj, "status", "phase")
            if phase == "Running" and state.job.started_at is None:
                state.update(started_at=at)
            if pod.stopped_at is None and not is_going:
                pod.outcome = _outcome_of_pod(obj, pod.container)
            if pod.stopped_at is None and (is_going or phase in ("Succeeded", "Failed")):
                pod.stopped_at = at
        if uid in self.jobs:
            if is_going and state.job.deleted_at is None:
                state.update(deleted_at=at)
            if state.job.outcome in ("running", "suspended"):
                outcome = _outcome(state, obj) or (_on_deletion(state) if is_going else "running")
                if outcome != state.job.outcome:
                    state.update(outcome=outcome, ended_at=None if outcome == "running" else at)

    def _add(self, change: Any, at: float) -> None:
        obj, uid = change.object, objects.uid(change.object)
        owner = objects.controller(obj)
        if (known := self._catalog.of(obj)) and (not owner or owner.get("kind") in _INERT):
            images = {objects.text(each, "image") for each in objects.all_mappings(obj.get("spec"))}
            job = launches.LaunchedJob(
                kind=obj["kind"],
                resource=change.resource,
                name=objects.name(obj),
                outcome="running",
                manifest=obj,
                images=tuple(sorted(images - {""})),
                created_at=at,
            )
            self.jobs[uid] = self._roots[uid] = _JobState(job, known)
        elif root := self._roots.get(objects.text(owner, "uid")):
            self._roots[uid] = root
        if known and (root := self._roots.get(uid)):
            root.parts.add((change.resource, objects.name(obj)))
        if change.resource == "pods":
            pod = launches.Pod(
                name=objects.name(obj), role=change.role, index=change.index, number=self._pods
            )
            self._pods += 1
            if root := self._roots.get(uid):
                root.pods[uid] = _PodState(pod, change.container)


def _outcome(state: _JobState, obj: Object) -> launches.Outcome | None:
    if pod := state.pods.get(objects.uid(obj)):
        return _outcome_of_pod(obj, pod.container)
    if terminal := state.kind.terminal_state(obj):
        return "succeeded" if terminal.succeeded else "failed"
    # A job that its queue holds will run.
    is_held = QUEUE_LABEL in objects.labels(obj) or objects.is_terminating(obj)
    return "suspended" if state.kind.is_suspended(obj) and not is_held else None


def _on_deletion(state: _JobState) -> launches.Outcome:
    """A launcher that goes by the pods may delete a job before its controller has caught up."""
    outcomes = {pod.outcome for pod in state.pods.values()}
    return "succeeded" if outcomes == {"succeeded"} else "deleted"


def _outcome_of_pod(pod: Object, main: str) -> launches.Outcome | None:
    """A sidecar may keep the pod running after its work is done."""
    if (phase := objects.text(pod, "status", "phase")) in ("Succeeded", "Failed"):
        return "succeeded" if phase == "Succeeded" else "failed"
    policy = objects.text(pod, "spec", "restartPolicy")
    for status in objects.items(pod, "status", "containerStatuses"):
        code = objects.field(status, "state", "terminated", "exitCode")
        if status.get("name") == main and code == 0 and policy != "Always":
            return "succeeded"
        if status.get("name") == main and code and policy == "Never":
            return "failed"
    return None


def _was_read(state: _JobState, requests: Sequence[launches.Request]) -> bool:
    """A read before the creation, as `kubectl apply` makes, is no wait. A watch may be one."""
    job, exists = state.job, False
    resources = {"pods", *(resource for resource, _ in state.parts)}
    for request in requests:
        resource = request.resource.partition("/")[0]
        is_about_it = (resource, request.name) in state.parts or (
            resource in resources and not request.name
        )
        # Requests of one instant are told apart by their order.
        is_creation = is_about_it and request.code == http.HTTPStatus.CREATED
        exists |= request.time > job.created_at - (1 if is_creation else 0)
        if is_about_it and request.verb in (launches.READS if exists else ("watch",)):
            return True
    return False


def _as_left(state: _JobState, ended_at: float) -> launches.LaunchedJob:
    job = state.job
    state.update(pods=tuple(each.pod for each in state.pods.values()))
    if job.outcome == "succeeded" and (job.ended_at or 0) > ended_at + _SUCCESS_LAG:
        state.update(outcome="running", ended_at=None)
    elif job.outcome == "deleted":
        due = (job.ended_at or 0) + AFTERMATH
        late = (p for p in state.pods.values() if p.stopped_at is None or p.stopped_at > due)
        state.update(orphans=tuple(each.pod.name for each in late))
    return state.job

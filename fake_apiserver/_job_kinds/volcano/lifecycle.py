"""Decides what a Volcano Job needs next."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence

from fake_apiserver._accounting import pod_phases
from fake_apiserver._job_framework import decisions, gangs, resources
from fake_apiserver._job_kinds.volcano import children, model, plugins, policies, validation
from fake_apiserver._machinery import conditions, objects
from fake_apiserver._machinery.objects import Object

_GROUPS = gangs.VOLCANO.resource
_ACTIVE = ("Pending", "Running")  # Phases of both a job and a pod.
_STOPS = {"AbortJob": "Aborting", "CompleteJob": "Completing", "TerminateJob": "Terminating"}
_STOPPED = {"Aborting": "Aborted", "Completing": "Completed", "Terminating": "Terminated"}
_RESTARTS = ("RestartJob", "RestartTask", "RestartPod", "RestartPartition")
_EXPIRING = ("Completed", "Failed", "Terminated")


def decide(snapshot: decisions.Snapshot) -> decisions.Decision:
    return _Reconcile(snapshot).decide()


class _Reconcile:
    """Takes one step of the state machine, on a copy of the status."""

    def __init__(self, snapshot: decisions.Snapshot) -> None:
        self._snapshot = snapshot
        self._job = job = model.Job(snapshot.obj)
        self._status: Object = objects.clone(snapshot.obj.get("status", {}))
        self._events: list[decisions.JobEvent] = []
        self._wake_at: float | None = None
        self._pods = snapshot.children[resources.PODS]
        version = str(self._status.get("version", 0))
        # By task, the pods that were made since the last RestartJob and are not being deleted.
        self._live = {
            task.name: [
                pod
                for pod in filter(None, map(self._pods.get, job.pod_names(task)))
                if pod["metadata"].get("annotations", {}).get(model.VERSION) == version
                and not objects.is_deleting(pod)
            ]
            for task in job.tasks.values()
        }

    def decide(self) -> decisions.Decision:
        if "state" not in self._status:
            self._enter("Pending")
            queue = self._snapshot.lookup(model.QUEUES, "", self._job.queue)
            ignored = validation.not_modelled(self._job, queue or {})
            self._events += map(decisions.not_modelled, ignored)
            if queue is None:
                note = f"The queue {self._job.queue} is taken to exist, as none is described."
                self._events.append(decisions.JobEvent("NotModelled", note, warning=True))
        state = self._status["state"]["phase"]
        writes: Iterable[decisions.Write] = ()
        if state not in (*_ACTIVE, "Restarting"):
            writes = self._stop(state)
        elif state == "Restarting":
            has_retries = self._status["retryCount"] < self._job.max_retry
            self._enter("Pending" if has_retries else "Failed")
        elif trigger := self._due_trigger():
            writes = self._act(trigger)
        elif (following := self._next_phase(state)) != state:
            self._enter(following)
        else:
            writes = self._sync()
        self._count()
        return decisions.Decision(
            status=self._status, events=self._events, writes=writes, wake_at=self._wake_at
        )

    def _due_trigger(self) -> policies.Trigger | None:
        found = (
            trigger
            for task in self._job.tasks.values()
            for trigger in policies.triggers(task, self._live[task.name], self._status)
            if trigger.action in (*_STOPS, *_RESTARTS)
        )
        first = min(found, key=lambda trigger: trigger.due, default=None)
        if first and first.due > self._snapshot.now:
            self._wake_at = first.due
            return None
        return first

    def _act(self, trigger: policies.Trigger) -> Iterable[decisions.Write]:
        message = f"Start to execute action {trigger.action} "
        self._events.append(decisions.JobEvent("ExecuteAction", message))
        if trigger.action in _STOPS:
            self._enter(_STOPS[trigger.action])
            return ()
        self._enter("Restarting")
        self._status["retryCount"] = self._status.get("retryCount", 0) + 1
        if self._status["retryCount"] >= self._job.max_retry:
            return ()  # It is about to fail, and keeps the pods that show why.
        doomed = list(trigger.targets)
        if trigger.action == "RestartJob":
            self._status["version"] = self._status.get("version", 0) + 1
            doomed = list(self._pods.values())
        names = {pod["metadata"]["name"] for pod in doomed}
        for pods in self._live.values():
            pods[:] = [pod for pod in pods if pod["metadata"]["name"] not in names]
        return decisions.deletions(resources.PODS, doomed)

    def _next_phase(self, state: str) -> str:
        job, counts = self._job, collections.Counter(map(pod_phases.of, self._all_live()))
        succeeded, ended = counts["Succeeded"], counts["Succeeded"] + counts["Failed"]
        if state == "Pending":
            return "Running" if counts["Running"] + ended >= max(job.min_available, 1) else state
        if succeeded >= job.spec.get("minSuccess", job.size + 1):
            return "Completed"
        if ended < job.size:
            return "Pending" if counts["Pending"] > job.size - job.min_available else state
        lacks_a_task = job.min_available >= job.min_of_tasks and any(
            list(map(pod_phases.of, self._live[task.name])).count("Succeeded") < task.min_available
            for task in job.tasks.values()
        )
        has_failed = lacks_a_task or "minSuccess" in job.spec or succeeded < job.min_available
        return "Failed" if has_failed else "Completed"

    def _sync(self) -> Iterator[decisions.Write]:
        job, snapshot = self._job, self._snapshot
        yield from plugins.sync(job, snapshot)
        group = snapshot.children[_GROUPS].get(job.group_name)
        if not group:  # Claims are not watched, so they are made once, along with the PodGroup.
            for claim in children.claims(job):
                yield decisions.Create(resources.CLAIMS, claim, None, "PVCError", may_exist=True)
        yield from decisions.converge(_GROUPS, children.pod_group(job), group)
        kept = {pod["metadata"]["name"] for pod in self._all_live()}
        stale = [pod for name, pod in self._pods.items() if name not in kept]
        yield from decisions.deletions(resources.PODS, stale)
        if gangs.VOLCANO.holds_back(group) and not self._pods:
            return
        for task in filter(self._may_start, job.tasks.values()):
            for index, name in enumerate(job.pod_names(task)):
                if name not in self._pods:
                    pod = children.pod(job, task, index, self._status)
                    yield decisions.Create(resources.PODS, pod)

    def _may_start(self, task: model.Task) -> bool:
        def is_up(name: str) -> bool:
            ready = (
                pod_phases.of(pod) == "Succeeded" or conditions.holds(pod.get("status"), "Ready")
                for pod in self._live[name]
            )
            return sum(ready) >= self._job.tasks[name].min_available

        awaited = task.spec.get("dependsOn", {})
        enough = any if awaited.get("iteration") == "any" and awaited.get("name") else all
        return enough(map(is_up, awaited.get("name", ())))

    def _stop(self, state: str) -> Sequence[decisions.Write]:
        active = [pod for pod in self._pods.values() if pod_phases.of(pod) in _ACTIVE]
        if state in _STOPPED and not active:
            self._enter(_STOPPED[state])
        ttl = self._job.spec.get("ttlSecondsAfterFinished")
        if ttl is not None and state in _EXPIRING:
            expiry = objects.parse_time(self._status["state"]["lastTransitionTime"]) + ttl
            if self._snapshot.now >= expiry:
                return [decisions.Delete(model.JOBS, self._job.obj)]
            self._wake_at = expiry
        groups = self._snapshot.children[_GROUPS].values()
        return [*decisions.deletions(resources.PODS, active), *decisions.deletions(_GROUPS, groups)]

    def _count(self) -> None:
        counts = collections.Counter(pod_phases.of(pod).lower() for pod in self._all_live())
        counts["terminating"] = sum(map(objects.is_deleting, self._pods.values()))
        for key in ("pending", "running", "succeeded", "failed", "terminating"):
            self._status.pop(key, None)
        self._status |= +counts
        self._status["minAvailable"] = self._job.min_available
        self._status["taskStatusCount"] = {
            name: {"phase": dict(collections.Counter(map(pod_phases.of, pods)))}
            for name, pods in self._live.items()
            if pods
        }

    def _all_live(self) -> Iterator[Object]:
        return itertools.chain.from_iterable(self._live.values())

    def _enter(self, state: str) -> None:
        since = {"lastTransitionTime": objects.format_time(self._snapshot.now)}
        self._status["state"] = {"phase": state} | since
        self._status.setdefault("conditions", []).append({"status": state} | since)

"""Admits and evicts Workloads, in cycles that each look at all of them."""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence

from _dist_test_formats import durations
from fake_apiserver._job_framework import resources
from fake_apiserver._kinds.pods import limits
from fake_apiserver._machinery import component, objects, selectors
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import stand_ins
from fake_apiserver._scenario import model
from fake_apiserver._scheduling.kueue import api as kueue
from fake_apiserver._scheduling.kueue import quotas, workloads
from fake_apiserver._scheduling.kueue.workloads import Workload

# A cycle follows a change by this much, so that a job's controller sees it suspended first.
_LATENCY = 0.1
# Kueue's defaults for waitForPodsReady.
_PODS_READY_TIMEOUT = 30 * 60
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 60, 60 * 60
_TIMED_OUT = "PodsReadyTimeout"
_RUNTIME_CLASSES = "runtimeclasses.node.k8s.io"


class Scheduler:
    def __init__(
        self,
        context: component.ControllerContext,
        scripts: Sequence[model.Queue],
        *,
        is_described: bool,
    ) -> None:
        self._is_described = is_described
        self._context = context
        self._scripts = {script.name: script for script in scripts}
        self._cycles = context.work.queue(self._cycle)
        self._arrivals: dict[str, int] = {}  # By UID. Timestamps are too coarse for the order.
        for resource in (kueue.WORKLOADS, kueue.LOCAL_QUEUES, kueue.CLUSTER_QUEUES, kueue.FLAVORS):
            context.api.subscribe(resource.name, self._note)
        for name in ("limitranges", _RUNTIME_CLASSES, kueue.TOPOLOGIES.name):
            context.api.subscribe(name, self._note)

    def _note(self, change: component.Change) -> None:
        if change.type == "DELETED":
            self._arrivals.pop(change.obj["metadata"]["uid"], None)
        else:
            self._arrivals.setdefault(change.obj["metadata"]["uid"], self._context.api.revision)
        self._cycles.add_at(None, self._context.clock.now() + _LATENCY)

    def _cycle(self, _: None) -> None:
        cycle = _Cycle(self._context, self._scripts, self._arrivals)
        cycle.run(is_described=self._is_described)
        if cycle.wake_at < math.inf:
            self._cycles.add_at(None, cycle.wake_at)


class _Cycle:
    def __init__(
        self,
        context: component.ControllerContext,
        scripts: Mapping[str, model.Queue],
        arrivals: Mapping[str, int],
    ) -> None:
        self.wake_at = math.inf
        self._api = api = context.api
        self._now = context.clock.now()
        self._scripts = scripts
        self._arrivals = arrivals
        self._local = {objects.key_of(each): each for each in api.list(kueue.LOCAL_QUEUES.name)}
        self._queues = {
            name: quotas.ClusterQueue(each, is_lenient=name in scripts or stand_ins.is_blank(each))
            for each in api.list(kueue.CLUSTER_QUEUES.name)
            if (name := each["metadata"]["name"])
        }
        self._live = [w for w in map(Workload, api.list(kueue.WORKLOADS.name)) if not w.is_finished]
        flavors = {each["metadata"]["name"]: each for each in api.list(kueue.FLAVORS.name)}
        self._ledger = quotas.Ledger(self._queues, flavors, self._live)

    def run(self, *, is_described: bool) -> None:
        lines: dict[str, collections.deque[Workload]] = collections.defaultdict(collections.deque)
        for workload in sorted(self._live, key=self._rank):
            if workload.admitted_by is not None:
                if not workload.is_evicted and (why := self._why_evict(workload)):
                    self._evict(workload, *why)
            elif not workload.is_active:
                self._hold(workload, "Deactivated", "The workload is deactivated")
            elif not (is_described or self._local or self._queues):
                self._admit(workload, workload.spec.get("queueName", ""), quotas.Assignment())
            elif why := self._why_hold(workload):
                self._hold(workload, *why)
            else:
                lines[self._queue_name(workload)].append(self._as_counted(workload))
        while lines:
            self._serve_a_head(lines)
        self._report()

    def _as_counted(self, workload: Workload) -> Workload:
        """Adds the requests that admission will give its pods. As in Kueue, none is stored."""
        pod_sets = objects.clone(workload.spec.get("podSets", []))
        ranges = self._api.list("limitranges", workload.obj["metadata"]["namespace"])
        for pod_set in pod_sets:
            spec = pod_set.get("template", {}).get("spec", {})
            for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
                container.setdefault("resources", {})
            limits.add_defaults({"metadata": {}, "spec": spec}, ranges)
            runtime = self._api.get(_RUNTIME_CLASSES, "", spec.get("runtimeClassName", "")) or {}
            spec.setdefault("overhead", runtime.get("overhead", {}).get("podFixed", {}))
        return Workload(workload.obj | {"spec": workload.spec | {"podSets": pod_sets}})

    def _serve_a_head(self, lines: dict[str, collections.deque[Workload]]) -> None:
        """Among the first of each line, those that need not borrow go first."""
        offers = {name: self._ledger.assign(lines[name][0], self._queues[name]) for name in lines}
        name = min(lines, key=lambda each: (offers[each].borrows, self._rank(lines[each][0])))
        workload, offer, queue = lines[name].popleft(), offers[name], self._queues[name]
        blocks = False
        if not offer.reason:
            self._admit(workload, name, offer)
        elif offer.reason == "WaitingForQuota" and (
            victims := self._ledger.victims(workload, queue)
        ):
            for victim in victims:
                self._preempt(victim, workload, name)
            message = f"{offer.message}. Pending the preemption of {len(victims)} workload(s)"
            self._hold(workload, "WaitingForPreemptedWorkloads", message)
            blocks = True
        else:
            self._hold(workload, offer.reason, offer.message)
            blocks = queue.spec.get("queueingStrategy") == "StrictFIFO"
        for behind in lines[name] if blocks else ():
            self._hold(behind, "PendingEvaluation", "The workload is behind another in its queue")
        if blocks or not lines[name]:
            del lines[name]

    def _rank(self, workload: Workload) -> tuple[int, float, int]:
        has_timed_out = (
            workload.is_evicted and workload.reason_and_message("Evicted")[0] == _TIMED_OUT
        )
        queued_at = workload.since("Evicted") if has_timed_out else workload.created_at
        return -workload.priority, queued_at, self._arrivals.get(workload.uid, 0)

    def _local_queue(self, workload: Workload) -> Object | None:
        key = workload.obj["metadata"]["namespace"], workload.spec.get("queueName", "")
        return self._local[key].get("spec", {}) if key in self._local else None

    def _queue_name(self, workload: Workload) -> str:
        return str((self._local_queue(workload) or {}).get("clusterQueue", ""))

    def _why_hold(self, workload: Workload) -> tuple[str, str] | None:
        local, name = self._local_queue(workload), self._queue_name(workload)
        title = f"LocalQueue {workload.spec.get('queueName')}"
        if local is None:
            return "Misconfigured", f"{title} doesn't exist"
        if (queue := self._queues.get(name)) is None:
            return "Misconfigured", f"ClusterQueue {name} doesn't exist"
        if queue.is_deleting:
            return "Misconfigured", f"ClusterQueue {name} is inactive: it is being deleted"
        if missing := [flavor for flavor in queue.flavors if flavor not in self._ledger.flavors]:
            detail = f"it references the missing ResourceFlavor {missing[0]}"
            return "Misconfigured", f"ClusterQueue {name} is inactive: {detail}"
        for flavor, topology in self._missing_topologies(queue):
            detail = f"its flavor {flavor} references the missing Topology {topology}"
            return "Misconfigured", f"ClusterQueue {name} is inactive: {detail}"
        for which, spec in ((title, local), (f"ClusterQueue {name}", queue.spec)):
            if spec.get("stopPolicy", "None") != "None":
                return "Suspended", f"{which} is inactive"
        if not self._takes_namespace(queue, workload.obj["metadata"]["namespace"]):
            return "Misconfigured", "workload namespace doesn't match ClusterQueue selector"
        if workload.is_evicted and workload.reason_and_message("Evicted")[0] == _TIMED_OUT:
            back_off = _FIRST_BACK_OFF * 2 ** (workload.evictions(_TIMED_OUT) - 1)
            if not self._is_due(workload.since("Evicted") + min(back_off, _LONGEST_BACK_OFF)):
                return workload.reason_and_message("Evicted")
        if (script := self._scripts.get(name)) and not self._is_due(_opens_at(script, workload)):
            return "WaitingForQuota", f"insufficient unused quota in ClusterQueue {name}"
        return None

    def _missing_topologies(self, queue: quotas.ClusterQueue) -> Iterator[tuple[str, str]]:
        """Yields each flavor whose Topology does not exist, with the name of that."""
        # An admission check may be MultiKueue's, whose topologies lie in other clusters.
        if queue.spec.get("admissionChecks") or queue.spec.get("admissionChecksStrategy"):
            return
        for flavor in queue.flavors:
            name = self._ledger.flavors[flavor].get("spec", {}).get("topologyName")
            if name and self._has_topologies and not self._api.get(kueue.TOPOLOGIES.name, "", name):
                yield flavor, name

    @property
    def _has_topologies(self) -> bool:
        """Not so on a snapshot of a Kueue before 0.14, which by default ignores `topologyName`."""
        crd = self._api.get(resources.CRDS.name, "", kueue.TOPOLOGIES.name) or {}
        return any(each["served"] for each in crd.get("spec", {}).get("versions", ()))

    def _takes_namespace(self, queue: quotas.ClusterQueue, name: str) -> bool:
        """A queue with no selector takes none."""
        labels = (self._api.get("namespaces", "", name) or {}).get("metadata", {}).get("labels", {})
        selector = queue.spec.get("namespaceSelector")
        return selector is not None and selectors.from_label_selector(selector).matches(labels)

    def _why_evict(self, workload: Workload) -> tuple[str, str] | None:
        since, queue = workload.since("Admitted"), self._queues.get(workload.admitted_by or "")
        if not workload.is_active:
            return "Deactivated", "The workload is deactivated"
        if queue is None:
            return None
        for which, spec in (
            ("LocalQueue", self._local_queue(workload)),
            ("ClusterQueue", queue.spec),
        ):
            if (spec or {}).get("stopPolicy") == "HoldAndDrain":
                return f"{which}Stopped", f"The {which} is stopped"
        is_starting = workload.reason_and_message("PodsReady")[0] == "WaitForStart"
        if is_starting and self._is_due(since + _PODS_READY_TIMEOUT):
            title = "/".join(objects.key_of(workload.obj))
            return _TIMED_OUT, f"Exceeded the PodsReady timeout {title}"
        script = self._scripts.get(queue.name)
        if script and self._is_due(_preempts_at(script, workload)):
            return "Preempted", "Preempted to accommodate a workload of the scenario"
        return None

    def _admit(self, workload: Workload, queue: str, offer: quotas.Assignment) -> None:
        self._ledger.charge(queue, offer.usage)
        admission = {"clusterQueue": queue, "podSetAssignments": offer.pod_sets}
        status = workloads.admitted(workload, admission, self._now)
        self._write(workload, status, "Admitted", f"Admitted by ClusterQueue {queue}")

    def _hold(self, workload: Workload, reason: str, message: str) -> None:
        if workload.reason_and_message("QuotaReserved") != (reason, message):
            status = workloads.held(workload.status, reason, message, self._now)
            self._write(workload, status, reason, message, warning=True)

    def _preempt(self, victim: Workload, workload: Workload, queue: str) -> None:
        if victim.is_evicted:
            return
        is_own = victim.admitted_by == queue
        why = "prioritization in the ClusterQueue" if is_own else "reclamation within the cohort"
        message = (
            f"Preempted to accommodate a workload (UID: {workload.uid}) due to {why}; "
            f"preemptor path: /{queue}; preemptee path: /{victim.admitted_by}"
        )
        self._evict(victim, "Preempted", message, is_reclaimed=not is_own)

    def _evict(
        self, workload: Workload, reason: str, message: str, *, is_reclaimed: bool = False
    ) -> None:
        status = workloads.evicted(workload, reason, message, self._now)
        if reason == "Preempted":
            said = True, "InCohortReclamation" if is_reclaimed else "InClusterQueue", message
            status = workloads.with_conditions(status, self._now, Preempted=said)
        workload.is_evicted = True
        self._write(workload, status, f"EvictedDueTo{reason}", message)

    def _write(
        self,
        workload: Workload,
        status: Object,
        reason: str,
        message: str,
        *,
        warning: bool = False,
    ) -> None:
        self._api.set_status(kueue.WORKLOADS.name, workload.obj, status)
        self._api.record_event(
            workload.obj, source="kueue-admission", reason=reason, message=message, warning=warning
        )

    def _report(self) -> None:
        """Counts the Workloads as this cycle found them. Any change brings another."""
        counts = collections.Counter(
            (key, workload.admitted_by is not None)
            for workload in self._live
            for key in (
                (workload.obj["metadata"]["namespace"], workload.spec.get("queueName")),
                ("", self._queue_name(workload)),
            )
        )
        for resource, activity_of in (
            (kueue.LOCAL_QUEUES, self._activity_of_local),
            (kueue.CLUSTER_QUEUES, lambda queue: self._activity(queue["metadata"]["name"])),
        ):
            for queue in self._api.list(resource.name):
                pending, admitted = (counts[objects.key_of(queue), each] for each in (False, True))
                old = queue.get("status", {})
                status = workloads.with_conditions(old, self._now, Active=activity_of(queue))
                status |= {"pendingWorkloads": pending}
                status |= {"reservingWorkloads": admitted, "admittedWorkloads": admitted}
                if status != old:
                    self._api.set_status(resource.name, queue, status)

    def _activity(self, name: str) -> tuple[bool, str, str]:
        """Returns the value, reason and message of a ClusterQueue's condition Active."""
        queue = self._queues[name]
        if queue.is_deleting:
            return False, "Terminating", "Can't admit new workloads; clusterQueue is terminating"
        if queue.spec.get("stopPolicy", "None") != "None":
            return False, "Stopped", "Can't admit new workloads: is stopped."
        if missing := [flavor for flavor in queue.flavors if flavor not in self._ledger.flavors]:
            detail = f"references missing ResourceFlavor(s): {','.join(missing)}"
            return False, "FlavorNotFound", f"Can't admit new workloads: {detail}."
        if detail := ", ".join(
            f'there is no Topology "{topology}" for TAS flavor "{flavor}"'
            for flavor, topology in self._missing_topologies(queue)
        ):
            return False, "TopologyNotFound", f"Can't admit new workloads: {detail}."
        return True, "Ready", "Can admit new workloads"

    def _activity_of_local(self, queue: Object) -> tuple[bool, str, str]:
        spec, closed = queue.get("spec", {}), "Can't submit new workloads to clusterQueue"
        if spec.get("stopPolicy", "None") != "None":
            return False, "Stopped", "LocalQueue is stopped"
        if spec.get("clusterQueue") not in self._queues:
            return False, "ClusterQueueDoesNotExist", closed
        if not self._activity(spec["clusterQueue"])[0]:
            return False, "ClusterQueueIsInactive", closed
        return True, "Ready", "Can submit new workloads to localQueue"

    def _is_due(self, when: float) -> bool:
        """If not, there will be a cycle when it is."""
        if when > self._now:
            self.wake_at = min(self.wake_at, when)
        return when <= self._now


def _opens_at(script: model.Queue, workload: Workload) -> float:
    if workload.is_evicted and script.preempt_after is not None:
        return workload.since("Evicted") + durations.parse(script.back_after)
    return workload.created_at + durations.parse(script.full_for)


def _preempts_at(script: model.Queue, workload: Workload) -> float:
    if script.preempt_after is None or workload.evictions("Preempted") >= script.times:
        return math.inf
    return workload.since("Admitted") + durations.parse(script.preempt_after)

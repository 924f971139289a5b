"""Schedules the pods of a PodGroup all at once, or not at all."""

import collections
import dataclasses
import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from fake_apiserver._accounting import pod_phases
from fake_apiserver._job_framework import gangs
from fake_apiserver._machinery import component, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import placement
from fake_apiserver._scheduling import binder, peer_terms, pod_groups, refusals, task_minimums

# A gang is incomplete while its pods are being made. That is reported only once it lasts.
_REPORT_DELAY = 1.0

_Key = tuple[str, str]


@dataclasses.dataclass
class _Gang:
    """The pods of one group. Counts are kept as they change, since gangs can be large.

    Attributes:
        placed_phases: Those in which a pod that has a node counts towards the minimums.
    """

    placed_phases: Collection[str]
    changed_at: float = 0.0
    phases: dict[str, str] = dataclasses.field(default_factory=dict)
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    pending: dict[str, Object] = dataclasses.field(default_factory=dict)
    tasks: dict[str, str] = dataclasses.field(default_factory=dict)  # Of each pod, by its UID.

    @property
    def placed(self) -> int:
        return sum(self.counts[phase] for phase in self.placed_phases)

    def can_start(self, spec: Object, placed: Collection[Object]) -> bool:
        """Tells whether the PodGroup's minimums are met once these pending pods have nodes too."""
        if self.placed + len(placed) < (spec.get("minMember") or 0):
            return False
        on_nodes = (
            self.tasks[uid] for uid, each in self.phases.items() if each in self.placed_phases
        )
        tasks = itertools.chain(on_nodes, map(task_minimums.task_of, placed))
        return task_minimums.are_met(task_minimums.of(spec), tasks)


class _Placement(NamedTuple):
    pod: Object
    demand: placement.Demand
    node: str
    victims: Sequence[Object] = ()


class GangScheduler:
    """Volcano's scheduler, or the coscheduling plugin.

    One that `is_chosen` by `--gang_scheduler` holds a pod until its PodGroup appears. Otherwise it
    is there for Volcano's own Jobs, and leaves alone any pod whose PodGroup it has not seen.
    """

    def __init__(
        self,
        context: component.ControllerContext,
        binder: binder.Binder,
        name: str,
        *,
        is_chosen: bool,
    ) -> None:
        self.is_chosen = is_chosen
        self._groups = gangs.SCHEDULERS[name]
        self._reporter = pod_groups.REPORTERS[name]
        self.names = self._groups.scheduler_names
        self._api = context.api
        self._clock = context.clock
        self._binder = binder
        self._ledger = binder.ledger
        self._preemptor = binder.preemptor
        self._queue = context.work.queue(self._reconcile)
        self._gangs: dict[_Key, _Gang] = {}
        # With each waiting gang, whether the arrival of another pod could let it in.
        self._waiting: dict[_Key, bool] = {}

    def start(self) -> None:
        self._api.subscribe("pods", self._note_pod)
        self._api.subscribe(self._groups.resource.name, self._note_group)

    def group_of(self, pod: Object) -> _Key | None:
        name = self._groups.group_of(pod)
        is_ours = name and pod["spec"].get("schedulerName") in self.names
        if not (name and is_ours):
            return None
        key = pod["metadata"]["namespace"], name
        return key if self.is_chosen or key in self._gangs else None

    def note_room(self) -> None:
        for key in self._waiting:
            self._queue.add(key)

    def note_arrival(self) -> None:
        for key, awaits_peers in self._waiting.items():
            if awaits_peers:
                self._queue.add(key)

    def _note_group(self, change: component.Change) -> None:
        key, old = objects.key_of(change.obj), change.old
        is_own_report = change.type == "MODIFIED" and "status" in change.obj
        if not is_own_report or old is None or old.get("spec") != change.obj.get("spec"):
            self._touch(key)

    def _note_pod(self, change: component.Change) -> None:
        pod = change.obj
        key = self.group_of(pod)
        if change.old is not None and (former := self.group_of(change.old)) not in (None, key):
            self._set_phase(former, pod, None)
        if key is not None:
            self._set_phase(key, pod, None if change.type == "DELETED" else self._phase(pod))

    def _phase(self, pod: Object) -> str | None:
        """Returns None for a pod that the scheduler may not place."""
        phase: str = pod["status"].get("phase", "Pending")
        if pod_phases.is_terminal(pod):
            return phase
        if not pod["spec"].get("nodeName"):
            is_out = objects.is_deleting(pod) or pod["spec"].get("schedulingGates")
            return None if is_out else "Pending"
        if objects.is_deleting(pod) and not self._reporter.counts_terminating_pods:
            return "Releasing"
        return "Bound" if phase == "Pending" else phase

    def _gang(self, key: _Key) -> _Gang:
        return self._gangs.setdefault(key, _Gang(self._reporter.placed_phases))

    def _set_phase(self, key: _Key, pod: Object, phase: str | None) -> None:
        gang, uid = self._gang(key), pod["metadata"]["uid"]
        before = gang.phases.pop(uid, None)
        if before is not None:
            gang.counts[before] -= 1
            del gang.tasks[uid]
        if phase is not None:
            gang.phases[uid] = phase
            gang.counts[phase] += 1
            gang.tasks[uid] = task_minimums.task_of(pod)
        if phase == "Pending":
            gang.pending[uid] = pod
        else:
            gang.pending.pop(uid, None)
        if phase != before or phase is None:
            self._touch(key)

    def _touch(self, key: _Key) -> None:
        self._gang(key).changed_at = self._clock.now()
        self._queue.add(key)

    def _reconcile(self, key: _Key) -> None:
        gang, group = self._gangs.get(key), self._api.get(self._groups.resource.name, *key)
        if gang is None or (group is None and not gang.phases):
            self._gangs.pop(key, None)
            self._waiting.pop(key, None)
            return
        with self._preemptor.turn_of(gang.pending.values()):
            state = None if group is None else self._place(gang, group)
        is_waiting = bool(gang.pending) or (state is not None and not state.is_placed)
        has_lasted = self._clock.now() >= gang.changed_at + _REPORT_DELAY
        if is_waiting:
            was_tried = state is not None and state.shortage is not None
            self._waiting[key] = was_tried and any(
                map(peer_terms.awaits_peers, gang.pending.values())
            )
            if not has_lasted:
                self._queue.add_at(key, gang.changed_at + _REPORT_DELAY)
        else:
            self._waiting.pop(key, None)
        if group is not None and state is not None:
            self._report(group, state, with_condition=has_lasted or not is_waiting)
        if has_lasted:
            for pod in list(gang.pending.values()):
                self._binder.refuse(pod, self._refusal(pod, key, state))

    def _refusal(self, pod: Object, key: _Key, state: pod_groups.GangState | None) -> str:
        if state is None:
            return refusals.message(self._ledger.node_count, "PodGroup not found")
        if why := self._binder.unusable_claim(pod):
            return why
        return self._reporter.refusal(pod, state, self._ledger.node_count)

    def _place(self, gang: _Gang, group: Object) -> pod_groups.GangState:
        spec = group.get("spec") or {}
        needed, on_nodes = spec.get("minMember") or 0, len(gang.phases) - len(gang.pending)
        is_admitted = (
            bool(on_nodes)
            or self._binder.is_elastic
            or group.get("status", {}).get("phase") == "Inqueue"
            or self._ledger.has_total_room(placement.thousandths(spec.get("minResources") or {}))
        )
        # With nothing pending, the tasks of a large gang need not be counted on each change.
        is_whole = (
            gang.can_start(spec, gang.pending.values()) if gang.pending else gang.placed >= needed
        )
        if not (is_admitted and is_whole):
            self._preemptor.withdraw(gang.pending.values())
            return pod_groups.GangState(needed, gang.placed, +gang.counts, is_admitted)
        placements, shortage = self._dry_run(gang, spec)
        if gang.pending and not gang.can_start(spec, [each.pod for each in placements]):
            self._preempt(objects.key_of(group), gang, spec)
            return pod_groups.GangState(
                needed, gang.placed, +gang.counts, True, shortage, len(placements)
            )
        for placed in placements:
            self._binder.bind(placed.pod, placed.node, self._ignored_in(spec))
        self._preemptor.withdraw(gang.pending.values())
        return pod_groups.GangState(needed, gang.placed, +gang.counts, True, shortage)

    def _preempt(self, key: _Key, gang: _Gang, spec: Object) -> None:
        """Evicts nobody unless that lets the gang start."""
        pods = list(gang.pending.values())
        highest = max((pod["spec"].get("priority", 0) for pod in pods), default=0)
        if not self._ledger.has_priority_below(highest):
            self._preemptor.withdraw(gang.pending.values())
            return
        if any(self._preemptor.awaits_victims(self._binder.demand_of(pod)) for pod in pods):
            return
        placements, _ = self._dry_run(gang, spec, may_preempt=True)
        if not gang.can_start(spec, [each.pod for each in placements]):
            self._preemptor.withdraw(gang.pending.values())
        elif self._reporter.preempts:
            for placed in placements:
                self._preemptor.nominate(placed.demand, placed.node, placed.victims)
            if not any(placed.victims for placed in placements):
                # This search began at another node and needed no victim. No departure will wake
                # the gang, so it is tried again now.
                self._queue.add(key)
        else:
            what = "preempted nobody for a gang, which Volcano does if its preempt action is on"
            self._binder.record_not_modelled(placements[0].pod, what)

    def _ignored_in(self, spec: Object) -> list[str]:
        fields = [field for field in ("networkTopology", "subGroupPolicy") if spec.get(field)]
        # Until nodes are described, a queue has room for everyone.
        if not self._binder.is_elastic and spec.get("queue", "default") != "default":
            fields.append("queue")
        return [f"the {field} of its PodGroup" for field in fields]

    def _dry_run(
        self, gang: _Gang, spec: Object, *, may_preempt: bool = False
    ) -> tuple[list[_Placement], dict[str, int] | None]:
        """Returns the pending pods that fit side by side, and what the first other one lacks."""
        placements: list[_Placement] = []
        pods = sorted(gang.pending.values(), key=objects.key_of)
        if task_minimums.of(spec) and gang.placed + len(pods) > spec.get("minMember", 0):
            pods.sort(key=task_minimums.index_of)  # Else one task's spare pods could take all room.
        left = [pod for pod in pods if not self._binder.unusable_claim(pod)]
        try:
            while True:
                trying, left, shortage = left, [], None
                for pod in trying:
                    placed = self._place_pod(pod, may_preempt=may_preempt)
                    if isinstance(placed, _Placement):
                        self._ledger.reserve(pod["metadata"]["uid"], placed.node, placed.demand)
                        placements.append(placed)
                    else:
                        left.append(pod)
                        shortage = dict(placed.reasons) if shortage is None else shortage
                # A pod may have been waiting for one that came after it.
                if len(left) == len(trying) or not any(map(peer_terms.awaits_peers, left)):
                    return placements, shortage
        finally:
            for placed in placements:
                self._ledger.release(placed.pod["metadata"]["uid"])

    def _place_pod(self, pod: Object, *, may_preempt: bool) -> _Placement | refusals.Refusal:
        demand = self._binder.demand_of(pod)
        found = self._binder.find(demand)
        if isinstance(found, str):
            return _Placement(pod, demand, found)
        if may_preempt and not isinstance(choice := self._preemptor.choose(demand, found), str):
            return _Placement(pod, demand, choice.node, choice.victims)
        return found

    def _report(self, group: Object, state: pod_groups.GangState, *, with_condition: bool) -> None:
        status: Object = {"phase": self._reporter.phase(state)}
        for phase in ("Running", "Succeeded", "Failed"):
            if count := state.counts.get(phase):
                status[phase.lower()] = count
        known = group.get("status", {}).get("conditions", [])
        condition = self._reporter.condition(state) if with_condition else None
        if condition and not (known and condition.items() <= known[-1].items()):
            stamped = {**condition, "lastTransitionTime": objects.format_time(self._clock.now())}
            known = [*(each for each in known if each["type"] != condition["type"]), stamped]
            self._api.record_event(
                group,
                source=self._groups.scheduler_names[0],
                reason=condition["type"],
                message=condition.get("message", "pod group is ready"),
                warning="message" in condition,
            )
        if known:
            status["conditions"] = known
        if status != group.get("status"):
            self._api.set_status(self._groups.resource.name, group, status)

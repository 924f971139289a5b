"""Binds pods to nodes, and comes back to those that had to wait once there may be room."""

from collections.abc import Callable, Collection, Hashable, Sequence

from fake_apiserver._accounting import pod_phases
from fake_apiserver._job_framework import gangs
from fake_apiserver._machinery import component, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import placement
from fake_apiserver._scheduling import binder, gang_scheduler, peer_terms, refusals, volumes

# Keeps the event, which is all that tells of an absent scheduler, from expiring.
_REMINDER_PERIOD = 1200

_Key = tuple[str, str]


class Scheduler:
    def __init__(
        self,
        context: component.ControllerContext,
        binder: binder.Binder,
        gang_plugins: Sequence[gang_scheduler.GangScheduler],
        other_names: Collection[str],
        is_assumed: Callable[[Object, str], bool],
    ) -> None:
        self._is_assumed = is_assumed
        self._api = context.api
        self._clock = context.clock
        self._binder = binder
        self._ledger = binder.ledger
        self._preemptor = binder.preemptor
        self._gangs = gang_plugins
        self._names = {"default-scheduler", *other_names}
        self._names.update(name for each in gang_plugins if each.is_chosen for name in each.names)
        self._pods = context.work.queue(self._schedule)
        self._retries = context.work.queue(self._retry_waiting_pods)
        # Grouped by shape, so that one failed search speaks for a thousand like pods.
        self._short_of_room: dict[Hashable, dict[_Key, None]] = {}
        self._shapes: dict[_Key, Hashable] = {}
        self._awaiting_peers: set[Hashable] = set()
        self._short_of_claims: dict[_Key, None] = {}

    def start(self) -> None:
        self._binder.residents.on_room = self._note_departure
        self._api.subscribe("nodes", self._note_node)
        self._api.subscribe("pods", self._note_pod)
        self._api.subscribe("namespaces", self._note_namespace)
        self._binder.volumes.start()
        for resource in (volumes.CLAIMS, volumes.VOLUMES, volumes.CLASSES):
            self._api.subscribe(resource, self._note_storage)
        for resource in ("resourcequotas", "limitranges"):
            self._api.subscribe(resource, self._retry_those_short_of_claims)

    def retry_all(self) -> None:
        self._note_room(nodes_changed=True)

    def _note_node(self, change: component.Change) -> None:
        if change.type == "DELETED":
            self._ledger.remove_node(change.obj["metadata"]["name"])
        else:
            self._ledger.set_node(change.obj)
        self._note_room(nodes_changed=True)
        self._retry_nominees()

    def _note_namespace(self, change: component.Change) -> None:
        if change.old and placement.labels_of(change.old) != placement.labels_of(change.obj):
            self._ledger.recount()
            self._note_room()

    def _note_pod(self, change: component.Change) -> None:
        pod, old = change.obj, change.old
        uid, node = pod["metadata"]["uid"], pod["spec"].get("nodeName")
        is_over = change.type == "DELETED" or pod_phases.is_terminal(pod)
        is_nominated = "nominatedNodeName" in pod["status"] and not objects.is_deleting(pod)
        if (node or is_over or not is_nominated) and self._preemptor.forget(pod):
            self._note_room()
        if not node:
            if is_over or old is None or old["spec"] != pod["spec"] or _is_revised(old, pod):
                self._pods.add(objects.key_of(pod))
        elif is_over:
            if uid in self._ledger:
                self._ledger.release(uid)
                self._note_departure(node)
        elif uid not in self._ledger:
            self._ledger.reserve(uid, node, placement.demand_of(pod))
            self._stop_waiting(objects.key_of(pod))
            self._note_arrival()
        elif old is not None and _is_revised(old, pod) and self._ledger.revise(uid, pod):
            self._note_room()

    def _note_storage(self, change: component.Change) -> None:
        self._retry_those_short_of_claims(change)
        self._note_room()

    def _retry_those_short_of_claims(self, _: component.Change) -> None:
        for key in self._short_of_claims:
            self._pods.add(key)

    def _note_room(self, *, nodes_changed: bool = False) -> None:
        if self._short_of_room:
            self._retries.add(nodes_changed)
        for each in self._gangs:
            each.note_room()

    def _note_departure(self, node: str) -> None:
        self._retry_nominees(node)
        self._note_room()

    def _note_arrival(self) -> None:
        if self._awaiting_peers:
            self._retries.add(False)
        for each in self._gangs:
            each.note_arrival()

    def _retry_nominees(self, node: str | None = None) -> None:
        for pod in self._preemptor.nominees(node):
            self._pods.add(objects.key_of(pod))

    def _retry_waiting_pods(self, nodes_changed: bool) -> None:
        """Tries the pods of each shape, by priority and then age, until one does not fit.

        If the nodes have changed, every pod is tried, as its FailedScheduling message counts them.
        """
        by_priority = sorted(self._short_of_room.items(), key=lambda item: self._rank(item[1]))
        for shape, waiting in by_priority:
            if nodes_changed:
                for key in waiting:
                    self._pods.add(key)
                continue
            while waiting:
                key = next(iter(waiting))
                if (pod := self._pending(key)) is None or self._binder.unusable_claim(pod):
                    self._stop_waiting(key)
                    self._pods.add(key)
                    continue
                self._place(pod, is_retry=True)
                if self._shapes.get(key) == shape:
                    break

    def _rank(self, waiting: dict[_Key, None]) -> int:
        pod = self._api.get("pods", *next(iter(waiting)))
        return -int(pod["spec"].get("priority", 0)) if pod else 0

    def _schedule(self, key: _Key) -> None:
        self._stop_waiting(key)
        pod = self._pending(key)
        if pod is None or pod["spec"].get("schedulingGates"):
            return
        name = pod["spec"].get("schedulerName", "default-scheduler")
        if any(each.group_of(pod) for each in self._gangs):
            return
        if name not in self._names and not self._is_assumed(pod, name):
            self._warn_of_absent_scheduler(pod, name)
            self._pods.add_at(key, self._clock.now() + _REMINDER_PERIOD)
        elif why := self._binder.unusable_claim(pod):
            self._short_of_claims[key] = None
            self._binder.refuse(pod, why)
        else:
            self._place(pod)

    def _place(self, pod: Object, *, is_retry: bool = False) -> None:
        """Binds the pod, or preempts for it, or has it wait."""
        key = objects.key_of(pod)
        with self._preemptor.turn_of([pod]):
            demand = self._binder.demand_of(pod)
            found = self._binder.find(demand)
            if isinstance(found, str):
                self._binder.bind(pod, found)
                return
            why, preemption = refusals.histogram(found.reasons), self._preempt(demand, found)
            shape = self._ledger.shape_of(demand)
        is_nominated = self._preemptor.node_of(pod) is not None
        if is_retry and not is_nominated and self._shapes.get(key) == shape:
            return
        self._stop_waiting(key)
        if not is_nominated:
            self._shapes[key] = shape
            self._short_of_room.setdefault(shape, {})[key] = None
            if peer_terms.awaits_peers(pod):
                self._awaiting_peers.add(shape)
        self._binder.refuse(pod, refusals.message(self._ledger.node_count, why, preemption))

    def _preempt(self, demand: placement.Demand, refusal: refusals.Refusal) -> str:
        """Returns why nobody was preempted, or nothing."""
        if self._preemptor.awaits_victims(demand):
            return "not eligible due to a terminating pod on the nominated node."
        choice = self._preemptor.choose(demand, refusal)
        if isinstance(choice, str):
            self._preemptor.withdraw([demand.pod])
            return choice
        self._preemptor.nominate(demand, choice.node, choice.victims)
        return ""

    def _pending(self, key: _Key) -> Object | None:
        pod = self._api.get("pods", *key)
        if pod is None or pod["spec"].get("nodeName") or objects.is_deleting(pod):
            return None
        return pod

    def _stop_waiting(self, key: _Key) -> None:
        self._short_of_claims.pop(key, None)
        if shape := self._shapes.pop(key, None):
            del self._short_of_room[shape][key]
            if not self._short_of_room[shape]:
                del self._short_of_room[shape]
                self._awaiting_peers.discard(shape)

    def _warn_of_absent_scheduler(self, pod: Object, name: str) -> None:
        """A real cluster leaves such a pod pending without a word."""
        flags = [flag for flag, each in gangs.SCHEDULERS.items() if name in each.scheduler_names]
        remedy = (
            f"start the cluster with --gang_scheduler {flags[0]}"
            if flags
            else f"add `schedulers: [{name}]` to a scenario to have it stood in for"
        )
        message = f'no scheduler named "{name}" runs in this cluster; {remedy}'
        self._api.record_event(
            pod, source="dist-test", reason="FailedScheduling", message=message, warning=True
        )


def _is_revised(old: Object, pod: Object) -> bool:
    """Tells whether a change to a pod's metadata is one that affinity or spread can see."""
    is_relabelled = placement.labels_of(old) != placement.labels_of(pod)
    return is_relabelled or objects.is_deleting(old) != objects.is_deleting(pod)

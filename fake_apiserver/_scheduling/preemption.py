"""Evicts pods for one of higher priority, and keeps its place while they terminate."""

import contextlib
import weakref
from collections.abc import Iterable, Iterator, Sequence

from fake_apiserver._machinery import component, conditions, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import not_modelled, placement, pod_conditions
from fake_apiserver._scheduling import ledger, refusals, residents, victims

_REASON = "PreemptionByScheduler"


class Preemptor:
    """A nominated pod has its room in the ledger, beside the victims that have yet to leave."""

    def __init__(
        self, context: component.ControllerContext, book: ledger.Ledger, others: residents.Residents
    ) -> None:
        self._context = context
        self._api = context.api
        self._ledger = book
        self._residents = others
        self._nominees: dict[str, ledger.Tenant] = {}
        self._by_priority: dict[int, dict[str, None]] = {}
        self._searches: weakref.WeakKeyDictionary[refusals.Refusal, victims.Search] = (
            weakref.WeakKeyDictionary()
        )

    def node_of(self, pod: Object) -> str | None:
        nominee = self._nominees.get(pod["metadata"]["uid"])
        return nominee.node if nominee else None

    def nominees(self, node: str | None = None) -> list[Object]:
        """Returns the pods that are nominated to this node, or to any."""
        if node is None or not self._nominees:
            return [nominee.demand.pod for nominee in self._nominees.values()]
        # A nominee's entry has the key of `_place_of`, which is not its pod's UID.
        seated = self._ledger.tenants_on(node).items()
        return [demand.pod for uid, demand in seated if uid != demand.pod["metadata"]["uid"]]

    @contextlib.contextmanager
    def turn_of(self, pods: Iterable[Object]) -> Iterator[None]:
        """Frees the room that is reserved for these pods and for nominees of lower priority.

        Pods are scheduled within this block, so that only the nominations of equal or higher
        priority stand in their way, as in kube-scheduler.
        """
        lifted: dict[str, None] = {}
        if self._nominees and (pods := list(pods)):
            priority = min(pod["spec"].get("priority", 0) for pod in pods)
            lifted = dict.fromkeys(pod["metadata"]["uid"] for pod in pods if self.node_of(pod))
            for level, uids in self._by_priority.items():
                lifted |= uids if level < priority else {}
        for uid in lifted:
            self._ledger.release(_place_of(uid))
        try:
            yield
        finally:
            for uid in lifted:
                if uid in self._nominees and _place_of(uid) not in self._ledger:
                    self._ledger.reserve(_place_of(uid), *self._nominees[uid])

    def awaits_victims(self, demand: placement.Demand) -> bool:
        """Tells whether the pod's nominated node is still being cleared for it."""
        if (node := self.node_of(demand.pod)) is None:
            return False
        objection = self._ledger.objection(node, demand)
        return not (objection and objection.is_final) and any(
            each.priority < demand.priority and self._is_preempted(each.pod)
            for each in self._ledger.tenants_on(node).values()
        )

    def choose(self, demand: placement.Demand, refusal: refusals.Refusal) -> victims.Choice | str:
        """Returns where preemption would make room, or else why it would not."""
        if demand.spec.get("preemptionPolicy") == "Never":
            return "not eligible due to preemptionPolicy=Never."
        search = self._searches.get(refusal)
        if search is None or search.version != refusal.version:
            search = victims.Search(self._ledger, demand, refusal, self._started_at)
            self._searches[refusal] = search
        return search.best()

    def nominate(self, demand: placement.Demand, node: str, doomed: Sequence[Object]) -> None:
        pod, uid = demand.pod, demand.pod["metadata"]["uid"]
        self.forget(pod)
        self._nominees[uid] = ledger.Tenant(node, demand)
        self._by_priority.setdefault(demand.priority, {})[uid] = None
        self._ledger.reserve(_place_of(uid), node, demand)
        self._publish(pod, node)
        source = pod["spec"].get("schedulerName", "default-scheduler")
        why = f"{source}: preempting to accommodate a higher priority pod"
        message = f"Preempted by pod {uid} on node {node}"
        for each in doomed:
            if each["metadata"]["uid"] in self._residents.present:
                self._residents.preempt(each)
                not_modelled.record(self._api, pod, _about_resident(each))
            elif (victim := self._stored(each)) and not objects.is_deleting(victim):
                marked = pod_conditions.publish(
                    self._context, victim, "DisruptionTarget", True, _REASON, why
                )
                self._api.record_event(marked, source=source, reason="Preempted", message=message)
                self._api.delete("pods", marked)

    def withdraw(self, pods: Iterable[Object]) -> None:
        """Takes back the nominations of pods that preemption can no longer help."""
        for pod in list(filter(self.node_of, pods)) if self._nominees else ():
            self._publish(pod, None)

    def forget(self, pod: Object) -> bool:
        """Gives up the place that was kept for a pod, and tells whether there was one."""
        uid = pod["metadata"]["uid"]
        if (nominee := self._nominees.pop(uid, None)) is None:
            return False
        del self._by_priority[nominee.demand.priority][uid]
        if not self._by_priority[nominee.demand.priority]:
            del self._by_priority[nominee.demand.priority]
        if _place_of(uid) in self._ledger:
            self._ledger.release(_place_of(uid))
        return True

    def _publish(self, pod: Object, node: str | None) -> None:
        if stored := self._stored(pod):
            status = {k: v for k, v in stored["status"].items() if k != "nominatedNodeName"}
            self._api.set_status(
                "pods", stored, status | ({"nominatedNodeName": node} if node else {})
            )

    def _stored(self, pod: Object) -> Object | None:
        stored = self._api.get("pods", *objects.key_of(pod))
        return stored if stored and stored["metadata"]["uid"] == pod["metadata"]["uid"] else None

    def _is_preempted(self, pod: Object) -> bool:
        condition = conditions.find(pod["status"], "DisruptionTarget")
        return objects.is_deleting(pod) and condition.get("reason") == _REASON

    def _started_at(self, pod: Object) -> float:
        start = (self._stored(pod) or pod)["status"].get("startTime")
        return objects.parse_time(start) if start else self._context.clock.now()


def _about_resident(victim: Object) -> str:
    return (
        f"dist-test's scheduler preempted a pod of {'/'.join(objects.key_of(victim))} to make "
        "room, without regard to its grace period or to where it would go next"
    )


def _place_of(uid: str) -> str:
    """Returns the key in the ledger of the place that is kept for a pod."""
    return f"nominee/{uid}"

"""The steps of scheduling that lone pods and gangs have in common."""

from collections.abc import Callable, Sequence

from fake_apiserver._job_framework import gangs
from fake_apiserver._machinery import component, conditions, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import attachments, nodes, placement, pod_conditions, rules
from fake_apiserver._scenario import model
from fake_apiserver._scheduling import (
    domains,
    growth,
    ledger,
    preemption,
    refusals,
    residents,
    volumes,
)

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_DOWN = ("node.kubernetes.io/not-ready", nodes.UNREACHABLE)
_NAME_LABEL = "kubernetes.io/metadata.name"


class Binder:
    def __init__(
        self,
        context: component.ControllerContext,
        fleet: nodes.Fleet,
        rule_book: rules.RuleBook,
        snapshot: model.Snapshot | None,
        shortage: Callable[[], refusals.Refusal | None],
    ) -> None:
        self._shortage = shortage
        self.ledger = ledger.Ledger(self._labels_of_namespace)
        self.volumes = volumes.Volumes(context.api, snapshot)
        self.residents = residents.Residents(context, self.ledger, self.volumes)
        self.preemptor = preemption.Preemptor(context, self.ledger, self.residents)
        self.is_elastic = fleet.is_elastic
        self._context = context
        self._api = context.api
        self._growth = growth.Growth(self.ledger, fleet, rule_book)
        self._domains = domains.Domains(self.ledger)

    def unusable_claim(self, pod: Object) -> str | None:
        """Returns the message for a pod that must wait for a PersistentVolumeClaim."""
        needs = self.volumes.needs_of(pod)
        if needs.refusal:
            self._api.record_event(
                pod,
                source="ephemeral_volume",
                reason="FailedBinding",
                message=needs.refusal,
                warning=True,
            )
        if why := needs.unusable:
            # The real scheduler ends this message with a stray "not found" too.
            return f"{refusals.none_available(self.ledger.node_count, why)} not found"
        return None

    def demand_of(self, pod: Object) -> placement.Demand:
        """Returns what the pod needs of a node.

        Exclusive placement is enforced only on described nodes. An elastic cluster is taken to have
        a free domain for every group.
        """
        pod = self._growth.prepare(pod) if self.is_elastic else self._domains.confine(pod)
        needs = self.volumes.needs_of(pod)
        return placement.demand_of(pod, needs.sole_claims, needs.reaches)

    def find(self, demand: placement.Demand) -> str | refusals.Refusal:
        """Returns a node for the pod, or why there is none."""
        if refusal := self._shortage():
            return refusal
        found: str | refusals.Refusal | None = self.preemptor.node_of(demand.pod)
        if not isinstance(found, str) or self.ledger.objection(found, demand):
            found = self.ledger.find(demand)
        if isinstance(found, str):
            if not self.is_elastic and gangs.exclusive_wish(demand.pod):
                self._domains.note_placement(demand.pod, self._api.get("nodes", "", found) or {})
        elif self.is_elastic and self._growth.grow(demand, found):
            return self.ledger.find(demand)
        return found

    def bind(self, pod: Object, node: str, ignored: Sequence[str] = ()) -> None:
        """`ignored` names constraints that were not heeded. Each becomes a NotModelled Event."""
        if self.is_elastic:
            is_crowded = attachments.needs_another_node(self._api, pod, node)
            node = self._growth.isolate(pod, node, is_crowded=is_crowded)
        needs = self.volumes.needs_of(pod)
        ignored = [*ignored, *needs.ignored, *self.volumes.reserve(pod, needs, node)]
        if pod["spec"].get("resourceClaims"):
            ignored.append("its resourceClaims")
        if not self.is_elastic and _has_preferences(pod["spec"]):
            ignored.append("its preferred affinity or spread")
        if _is_down(self._api.get("nodes", "", node) or {}):
            ignored.append(f"the state of node {node}, which is not ready and may never start it")
        self._api.bind(pod, node)
        namespace, name = objects.key_of(pod)
        self._record(pod, "Scheduled", f"Successfully assigned {namespace}/{name} to {node}")
        for each in ignored:
            self.record_not_modelled(pod, f"placed a pod without regard to {each}")

    def refuse(self, pod: Object, message: str) -> None:
        pod = self._api.get("pods", *objects.key_of(pod)) or pod  # It may have been nominated.
        if conditions.find(pod["status"], "PodScheduled").get("message") != message:
            pod_conditions.publish(
                self._context, pod, "PodScheduled", False, "Unschedulable", message
            )
            self._record(pod, "FailedScheduling", message, warning=True)

    def record_not_modelled(self, pod: Object, what: str) -> None:
        """Says what the scheduler did that a real one might not. The client shows this Event."""
        self._record(pod, "NotModelled", f"dist-test's scheduler {what}", warning=True)

    def _labels_of_namespace(self, name: str) -> dict[str, str]:
        """A snapshot of one namespace has pods in others, of which only the names are known."""
        namespace = self._api.get("namespaces", "", name)
        return dict(placement.labels_of(namespace)) if namespace else {_NAME_LABEL: name}

    def _record(self, pod: Object, reason: str, message: str, *, warning: bool = False) -> None:
        source = pod["spec"].get("schedulerName", "default-scheduler")
        self._api.record_event(pod, source=source, reason=reason, message=message, warning=warning)


def _is_down(node: Object) -> bool:
    """Tells whether a node is tainted as not ready, while its simulated kubelet works."""
    is_tainted = any(each["key"] in _DOWN for each in node.get("spec", {}).get("taints", ()))
    return is_tainted and conditions.holds(node["status"], "Ready")


def _has_preferences(spec: Object) -> bool:
    affinities, spreads = spec.get("affinity", {}), spec.get("topologySpreadConstraints", ())
    return any(_PREFERRED in each for each in affinities.values()) or any(
        each["whenUnsatisfiable"] == "ScheduleAnyway" for each in spreads
    )

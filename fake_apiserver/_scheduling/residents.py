"""Keeps the pods of a snapshot in the ledger.

They count for every rule of scheduling, but are no objects of the API and run on no kubelet, so
thousands of them cost little.
"""

from collections.abc import Callable, Iterator, Sequence

from fake_apiserver._accounting import pod_phases
from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import nodes, placement
from fake_apiserver._scenario import other_pods
from fake_apiserver._scheduling import ledger, volumes


class Residents:
    """A preempted pod returns once its node has room, so later jobs meet the same cluster.

    Attributes:
        present: Those that are on their nodes, by UID.
        on_room: Is called with the node that one of them has left.
    """

    def __init__(
        self, context: component.ControllerContext, book: ledger.Ledger, storage: volumes.Volumes
    ) -> None:
        self.present: dict[str, Object] = {}
        self.on_room: Callable[[str], None] = lambda _node: None
        self._api = context.api
        self._ledger = book
        self._volumes = storage
        self._preempted: dict[str, Object] = {}
        self._departures = context.work.queue(self._leave)
        self._returns = context.work.queue(self._bring_back)

    def start(self, groups: Sequence[other_pods.OtherPods], fleet: nodes.Fleet) -> None:
        """If the nodes could not be read, those of these pods are made up like any other."""
        for pod in _pods_of(groups):
            demand, node = placement.demand_of(pod), pod["spec"]["nodeName"]
            if fleet.is_elastic and self._api.get("nodes", "", node) is None:
                fleet.add_for(demand, name=node)
            self._seat(demand)
        self._api.subscribe("pods", self._note_pod)
        self._api.subscribe("nodes", self._note_node)

    def preempt(self, pod: Object) -> None:
        self._departures.add(pod["metadata"]["uid"])

    def _seat(self, demand: placement.Demand) -> None:
        uid = demand.pod["metadata"]["uid"]
        self.present[uid] = demand.pod
        self._ledger.reserve(uid, demand.spec["nodeName"], demand)

    def _leave(self, uid: str) -> None:
        if pod := self.present.pop(uid, None):
            self._preempted[uid] = pod
            self.on_room(self._ledger.release(uid).node)

    def _bring_back(self, _: None) -> None:
        for uid, pod in list(self._preempted.items()):
            demand = placement.demand_of(pod, self._volumes.needs_of(pod).sole_claims)
            if not self._ledger.objection(pod["spec"]["nodeName"], demand):
                del self._preempted[uid]
                self._seat(demand)

    def _note_pod(self, change: component.Change) -> None:
        if self._preempted and (change.type == "DELETED" or pod_phases.is_terminal(change.obj)):
            self._returns.add(None)

    def _note_node(self, change: component.Change) -> None:
        if change.type == "DELETED":
            for uid in self._ledger.tenants_on(change.obj["metadata"]["name"]):
                self._departures.add(uid)


def _pods_of(groups: Sequence[other_pods.OtherPods]) -> Iterator[Object]:
    for number, group in enumerate(groups):
        spec = _spec_of(group)
        for index, node in enumerate(group.nodes):
            labels = {key: values[index % len(values)] for key, values in group.labels.items()}
            metadata = {"name": group.name, "namespace": group.namespace, "labels": labels}
            yield {
                "metadata": metadata | {"uid": f"resident/{number}/{index}"},
                "spec": spec | {"nodeName": node},
                "status": {"phase": "Running"},
            }


def _spec_of(group: other_pods.OtherPods) -> Object:
    ports = (port.partition("/") for port in group.host_ports)
    container = {
        "resources": {"requests": dict(group.requests)},
        "ports": [{"hostPort": int(number), "protocol": protocol} for number, _, protocol in ports],
        "volumeMounts": [{"name": name} for name in group.claims],
    }
    terms = [_term_of(term) for term in group.anti_affinity]
    return {
        "containers": [container],
        "volumes": [
            {"name": name, "persistentVolumeClaim": {"claimName": name}} for name in group.claims
        ],
        "priority": group.priority,
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"podAntiAffinity": {placement.REQUIRED: terms}},
    }


def _term_of(term: other_pods.AffinityTerm) -> Object:
    selectors = {"labelSelector": term.label_selector, "namespaceSelector": term.namespace_selector}
    return {"topologyKey": term.topology_key, "namespaces": term.namespaces} | {
        field: {
            "matchLabels": selector.match_labels,
            "matchExpressions": [vars(each) for each in selector.match_expressions],
        }
        for field, selector in selectors.items()
        if selector is not None
    }

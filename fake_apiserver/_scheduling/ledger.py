"""The nodes and the pods on them, and the search for a node that takes one more."""

import collections
import contextlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import host_ports, placement
from fake_apiserver._scheduling import peer_terms, refusals, volumes

if TYPE_CHECKING:
    from fake_apiserver._scheduling import census, peer_filter

_NOTHING: Mapping[str, int] = {}
_PORT_TAKEN = refusals.Objection(("node(s) didn't have free ports for the requested pod ports",))
_IN_USE = "PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
_CLAIM_TAKEN = refusals.Objection((f"node(s) unavailable due to {_IN_USE}",))


class Tenant(NamedTuple):
    node: str
    demand: placement.Demand


class Ledger:
    """What kube-scheduler calls its cache. Pods are keyed by UID.

    A failed search is remembered by the pod's shape, so that a thousand like pods cost one search.
    Whatever could make room forgets those refusals, or reopens the node concerned.
    """

    def __init__(self, labels_of_namespace: peer_terms.NamespaceLabels) -> None:
        self._labels_of_namespace = labels_of_namespace
        self._nodes: dict[str, tuple[Object, dict[str, int]]] = {}
        self._rotation: collections.deque[str] = collections.deque()
        self._used: dict[str, collections.Counter[str]] = {}
        self._tenants: dict[str, Tenant] = {}
        self._by_node: dict[str, dict[str, None]] = {}
        self._priorities: collections.Counter[int] = collections.Counter()
        self._claim_users: collections.Counter[tuple[str, str]] = collections.Counter()
        # The pods with anti-affinity, which any other pod has to reckon with.
        self._with_anti_affinity: set[str] = set()
        self._census: census.Census | None = None
        self._refused: dict[Hashable, refusals.Refusal] = {}

    def __contains__(self, uid: str) -> bool:
        return uid in self._tenants

    @property
    def node_count(self) -> int:
        return len(self._nodes)

    def set_node(self, node: Object) -> None:
        name = node["metadata"]["name"]
        if name not in self._nodes:
            self._rotation.appendleft(name)
        elif name in self._by_node and _labels_and_taints(node) != _labels_and_taints(
            self._nodes[name][0]
        ):
            self._refused.clear()  # Its pods may now be in other domains.
        if self._census is not None:
            with self.without(list(self._by_node.get(name, ()))):
                if name in self._nodes:
                    self._census.remove_node(name)
                self._census.add_node(node)
        self._nodes[name] = node, _room_of(node)
        for refusal in self._refused.values():
            refusal.reopen(name)

    def remove_node(self, name: str) -> None:
        del self._nodes[name]
        self._rotation.remove(name)
        self._refused.clear()
        if self._census is not None:
            with self.without(list(self._by_node.get(name, ()))):
                self._census.remove_node(name)

    def recount(self) -> None:
        """Forgets all that was worked out from labels."""
        self._census = None
        self._refused.clear()

    def reserve(self, uid: str, node: str, demand: placement.Demand) -> None:
        self._tenants[uid] = Tenant(node, demand)
        self._by_node.setdefault(node, {})[uid] = None
        self._used.setdefault(node, collections.Counter()).update(demand.amounts)
        self._priorities[demand.priority] += 1
        self._claim_users.update(volumes.claims_of(demand.pod))
        if peer_terms.anti_affinity(demand.pod):
            self._with_anti_affinity.add(uid)
        if self._census is not None:
            self._census.add_pod(uid, demand.pod, node)

    def release(self, uid: str) -> Tenant:
        tenant = self.take_back(uid)
        self._refused.clear()
        if self._census is not None and self._census.is_outgrown:
            self._census = None
        return tenant

    def take_back(self, uid: str) -> Tenant:
        """Releases a pod but keeps the remembered refusals, for a change that is soon undone."""
        node, demand = tenant = self._tenants.pop(uid)
        del self._by_node[node][uid]
        self._used[node].subtract(demand.amounts)
        if not self._by_node[node]:
            del self._by_node[node], self._used[node]
        _count_down(self._priorities, demand.priority)
        for claim in volumes.claims_of(demand.pod):
            _count_down(self._claim_users, claim)
        self._with_anti_affinity.discard(uid)
        if self._census is not None:
            self._census.remove_pod(uid)
        return tenant

    def revise(self, uid: str, pod: Object) -> bool:
        """Takes a pod's new labels, or that it is being deleted. Tells if that may make room."""
        node, demand = self.take_back(uid)
        self.reserve(uid, node, demand._replace(pod=pod))
        is_relabelled = placement.labels_of(pod) != placement.labels_of(demand.pod)
        matters = is_relabelled or (self._census is not None and self._census.has_spreads)
        if matters:
            self._refused.clear()
        return matters

    @contextlib.contextmanager
    def without(self, uids: Sequence[str]) -> Iterator[None]:
        """Leaves out some pods for a while, in which `find` must not be called."""
        tenants = [self.take_back(uid) for uid in uids]
        try:
            yield
        finally:
            for uid, tenant in zip(uids, tenants, strict=True):
                self.reserve(uid, *tenant)

    def tenants_on(self, node: str) -> dict[str, placement.Demand]:
        return {uid: self._tenants[uid].demand for uid in self._by_node.get(node, ())}

    def has_priority_below(self, priority: int) -> bool:
        return any(each < priority for each in self._priorities)

    def has_total_room(self, amounts: Mapping[str, int]) -> bool:
        """Tells whether the free room of all nodes together comes to this much."""
        return all(
            sum(
                room.get(resource, 0) - self._used.get(name, _NOTHING).get(resource, 0)
                for name, (_, room) in self._nodes.items()
            )
            >= amount
            for resource, amount in amounts.items()
        )

    def shape_of(self, demand: placement.Demand) -> Hashable:
        """Returns what is equal for pods that fit on the same nodes."""
        return _shape(demand, self.peers_of(demand))

    def find(self, demand: placement.Demand) -> str | refusals.Refusal:
        """Returns a node with room. Nodes take turns, which spreads a job and keeps this quick."""
        peers = self.peers_of(demand)
        shape, stamp = _shape(demand, peers), peers and peers.stamp
        refusal = self._refused.get(shape)
        if refusal is None or not refusal.renew(stamp):
            asked = {}
            for name in (peers and peers.candidates()) or self._in_turn():
                if not (objection := self._objection(*self._nodes[name], demand, peers)):
                    return name
                asked[name] = objection
            refusal = self._refused[shape] = refusals.Refusal(stamp, asked, self._nodes)
        while refusal.untried:
            name = next(iter(refusal.untried))
            if not (objection := self._objection(*self._nodes[name], demand, peers)):
                refusal.untried.move_to_end(name)
                return name
            refusal.note(name, objection)
        return refusal

    def objection(self, node: str | Object, demand: placement.Demand) -> refusals.Objection | None:
        """Asks one node by its name, or a draft of one."""
        if not isinstance(node, str):
            return self._objection(node, _room_of(node), demand, self.peers_of(demand))
        if node not in self._nodes:
            return refusals.Objection((), is_final=True)
        return self._objection(*self._nodes[node], demand, self.peers_of(demand))

    def peers_of(self, demand: placement.Demand) -> "peer_filter.PeerFilter | None":
        """Returns None if other pods matter only by what they use."""
        if not (self._with_anti_affinity or peer_terms.topology_keys(demand.pod)):
            return None
        from fake_apiserver._scheduling import census, peer_filter  # Most clusters need neither.

        if self._census is None:
            self._census = census.Census(self._labels_of_namespace)
            for node, _ in self._nodes.values():
                self._census.add_node(node)
            for uid, tenant in self._tenants.items():
                self._census.add_pod(uid, tenant.demand.pod, tenant.node)
        return peer_filter.PeerFilter(self._census, demand)

    def _in_turn(self) -> Iterator[str]:
        for _ in range(len(self._rotation)):
            self._rotation.rotate()
            yield self._rotation[0]

    def _objection(
        self,
        node: Object,
        room: Mapping[str, int],
        demand: placement.Demand,
        peers: "peer_filter.PeerFilter | None",
    ) -> refusals.Objection | None:
        """Runs the filters in kube-scheduler's order, and returns the first objection."""
        if mismatch := placement.mismatch(node, demand):
            return refusals.Objection((mismatch,), is_final=True)
        if self._is_a_port_taken(node["metadata"]["name"], demand):
            return _PORT_TAKEN
        if shortage := _shortage(room, self._used.get(node["metadata"]["name"], _NOTHING), demand):
            return shortage
        for name in demand.sole_claims:
            if (objects.key_of(demand.pod)[0], name) in self._claim_users:
                return _CLAIM_TAKEN
        if demand.volumes and (reasons := volumes.out_of_reach(node, demand)):
            return refusals.Objection(reasons, is_final=True)
        return peers.objection(placement.labels_of(node)) if peers else None

    def _is_a_port_taken(self, node: str, demand: placement.Demand) -> bool:
        # A host port is counted as a resource such as ":8080/TCP". That leaves out its address,
        # so the node's pods are looked at, but only if one of them has the same number.
        used = self._used.get(node, _NOTHING)
        if not any(resource[0] == ":" and used.get(resource) for resource in demand.amounts):
            return False
        wanted, others = host_ports.of(demand.spec), self.tenants_on(node).values()
        return any(host_ports.clash(wanted, host_ports.of(other.spec)) for other in others)


def _shape(demand: placement.Demand, peers: "peer_filter.PeerFilter | None") -> Hashable:
    return demand.shape, peers and peers.signature


def _labels_and_taints(node: Object) -> object:
    return placement.labels_of(node), node.get("spec", {}).get("taints")


def _room_of(node: Object) -> dict[str, int]:
    return placement.thousandths(node.get("status", {}).get("allocatable", {}))


def _count_down(counts: collections.Counter[Any], key: Hashable) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]


def _shortage(
    room: Mapping[str, int], used: Mapping[str, int], demand: placement.Demand
) -> refusals.Objection | None:
    short = [
        resource
        for resource, amount in demand.amounts.items()
        if resource[0] != ":" and amount > room.get(resource, 0) - used.get(resource, 0)
    ]
    if not short:
        return None
    is_final = any(each != "pods" and demand.amounts[each] > room.get(each, 0) for each in short)
    words = ("Too many pods" if each == "pods" else f"Insufficient {each}" for each in short)
    return refusals.Objection(tuple(words), is_final)

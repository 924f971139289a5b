"""Counts pods by topology domain as they come and go, so that no search has to count them."""

import collections
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import orjson

from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import placement
from fake_apiserver._scheduling import label_index, peer_terms

_Tally = TypeVar("_Tally", bound="Tally")


def in_turn(names: collections.OrderedDict[str, Any]) -> Iterator[str]:
    """Yields each name once, starting where the last caller stopped."""
    for _ in range(len(names)):
        name = next(iter(names))
        names.move_to_end(name)
        yield name


class Tally:
    """How many pods that are in all of some sets run in each domain that has any."""

    def __init__(self, sets: Sequence[peer_terms.PodSet], key: str) -> None:
        self.sets = sets
        self.key = key
        self.counts: collections.OrderedDict[str, int] = collections.OrderedDict()

    def count(self, pod: Object, node: Object, step: int) -> None:
        if (domain := placement.labels_of(node).get(self.key)) is not None:
            self.counts[domain] = self.counts.get(domain, 0) + step
            if not self.counts[domain]:
                del self.counts[domain]


class SpreadTally(Tally):
    """Has every eligible domain, empty ones too, and leaves out pods that are being deleted."""

    def __init__(self, spread: peer_terms.Spread, is_eligible: Callable[[Object], bool]) -> None:
        super().__init__([spread.pods], spread.key)
        self._is_eligible = is_eligible
        # An empty selector picks the incoming pod, and yet kube-scheduler counts no others.
        self._is_blind = not (spread.pods.selector and spread.pods.selector.requirements)
        self._nodes: collections.Counter[str] = collections.Counter()
        self._domains_by_count: collections.Counter[int] = collections.Counter()

    @property
    def least(self) -> int:
        return min(self._domains_by_count, default=0)

    def count(self, pod: Object, node: Object, step: int) -> None:
        if not (self._is_blind or objects.is_deleting(pod)) and self._is_eligible(node):
            domain = placement.labels_of(node)[self.key]
            self._note(self.counts[domain], -1)
            self.counts[domain] += step
            self._note(self.counts[domain], 1)

    def count_node(self, node: Object, step: int) -> None:
        """Counts a node in or out while none of its pods is counted."""
        if not self._is_eligible(node):
            return
        domain = placement.labels_of(node)[self.key]
        self._nodes[domain] += step
        if not self._nodes[domain]:
            del self._nodes[domain], self.counts[domain]
            self._note(0, -1)
        elif domain not in self.counts:
            self.counts[domain] = 0
            self._note(0, 1)

    def _note(self, count: int, step: int) -> None:
        self._domains_by_count[count] += step
        if not self._domains_by_count[count]:
            del self._domains_by_count[count]


class Census:
    """A tally is made when it is first asked for, and is kept current from then on."""

    def __init__(self, labels_of_namespace: peer_terms.NamespaceLabels) -> None:
        self.labels_of_namespace = labels_of_namespace
        self._nodes: dict[str, Object] = {}
        self._domains: dict[str, dict[str, collections.OrderedDict[str, None]]] = {}
        self._pods: dict[str, tuple[Object, Object]] = {}
        self._pod_index: label_index.ByLabels[str] = label_index.ByLabels()
        self._tallies: dict[Hashable, Any] = {}
        self._tally_index: label_index.BySelector[Tally] = label_index.BySelector()
        self._spreads: list[SpreadTally] = []
        # The anti-affinity terms of the pods on nodes, with where their owners are.
        self._repelling: dict[peer_terms.Term, Tally] = {}
        self._owners: collections.Counter[peer_terms.Term] = collections.Counter()
        self._term_index: label_index.BySelector[peer_terms.Term] = label_index.BySelector()

    @property
    def has_spreads(self) -> bool:
        return bool(self._spreads)

    @property
    def is_outgrown(self) -> bool:
        """Tells whether it is mostly tallies for departed pods, and so is cheaper to rebuild."""
        return not self._pods or len(self._tallies) > 8 * len(self._pods)

    def add_node(self, node: Object) -> None:
        self._nodes[node["metadata"]["name"]] = node
        for key in self._domains:
            self._file(node, key)
        for tally in self._spreads:
            tally.count_node(node, 1)

    def remove_node(self, name: str) -> None:
        """Its pods must have been removed."""
        node = self._nodes.pop(name)
        for key, domains in self._domains.items():
            if (domain := placement.labels_of(node).get(key)) is not None:
                del domains[domain][name]
        for tally in self._spreads:
            tally.count_node(node, -1)

    def add_pod(self, uid: str, pod: Object, node: str) -> None:
        if node in self._nodes:
            self._pods[uid] = pod, self._nodes[node]
            self._pod_index.add(uid, pod)
            self._count(*self._pods[uid], 1)

    def remove_pod(self, uid: str) -> None:
        if uid in self._pods:
            self._pod_index.remove(uid)
            self._count(*self._pods.pop(uid), -1)

    def is_in_all(self, pod: Object, sets: Sequence[peer_terms.PodSet]) -> bool:
        return all(each.has(pod, self.labels_of_namespace) for each in sets)

    def nodes_in(self, key: str, domain: str) -> Iterator[str]:
        if key not in self._domains:
            self._domains[key] = {}
            for node in self._nodes.values():
                self._file(node, key)
        return in_turn(self._domains[key][domain])

    def repelling(self, pod: Object) -> dict[peer_terms.Term, Tally]:
        """Returns the anti-affinity terms of other pods that pick this one."""
        terms = self._term_index.candidates(pod)
        return {term: self._repelling[term] for term in terms if self.is_in_all(pod, [term.pods])}

    def tally(self, sets: Sequence[peer_terms.PodSet], key: str) -> Tally:
        identity = (*sets, key)
        return self._tallies.get(identity) or self._open(identity, Tally(sets, key))

    def spread_tally(
        self, spread: peer_terms.Spread, demand: placement.Demand, keys: frozenset[str]
    ) -> SpreadTally:
        """Only a node that has the `keys` of all the pod's constraints counts for any of them."""

        def is_eligible(node: Object) -> bool:
            return (
                keys <= placement.labels_of(node).keys()
                and (not spread.honors_affinity or placement.is_selected(node, demand))
                and not (spread.honors_taints and placement.is_repelled(node, demand))
            )

        wishes = demand.node_terms, demand.spec.get("nodeSelector"), demand.spec.get("tolerations")
        identity = spread, keys, orjson.dumps(wishes)
        tally: SpreadTally | None = self._tallies.get(identity)
        if tally is None:
            self._spreads.append(tally := SpreadTally(spread, is_eligible))
            for node in self._nodes.values():
                tally.count_node(node, 1)
            self._open(identity, tally)
        return tally

    def _open(self, identity: Hashable, tally: _Tally) -> _Tally:
        self._tallies[identity] = tally
        self._tally_index.add(tally, tally.sets[0].selector)
        for uid in self._pod_index.candidates(tally.sets[0].selector):
            pod, node = self._pods[uid]
            if self.is_in_all(pod, tally.sets):
                tally.count(pod, node, 1)
        return tally

    def _file(self, node: Object, key: str) -> None:
        if (domain := placement.labels_of(node).get(key)) is not None:
            names = self._domains[key].setdefault(domain, collections.OrderedDict())
            names[node["metadata"]["name"]] = None

    def _count(self, pod: Object, node: Object, step: int) -> None:
        for tally in self._tally_index.candidates(pod):
            if self.is_in_all(pod, tally.sets):
                tally.count(pod, node, step)
        for term in peer_terms.anti_affinity(pod):
            if term not in self._repelling:
                self._repelling[term] = Tally([term.pods], term.key)
                self._term_index.add(term, term.pods.selector)
            self._repelling[term].count(pod, node, step)
            self._owners[term] += step
            if not self._owners[term]:
                del self._owners[term], self._repelling[term]
                self._term_index.remove(term)

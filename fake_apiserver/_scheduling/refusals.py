"""Why no node takes a pod, and kube-scheduler's words for it."""

import collections
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

NO_HELP = "Preemption is not helpful for scheduling"


class Objection(NamedTuple):
    """Why one node does not take a pod.

    Attributes:
        is_final: Preemption cannot help, which kube-scheduler calls UnschedulableAndUnresolvable.
        awaits_peers: Another pod's arrival could lift it.
    """

    reasons: tuple[str, ...]
    is_final: bool = False
    awaits_peers: bool = False


class Refusal:
    """A failed search, as kube-scheduler's FitError. Like pods reuse it until room is made.

    Attributes:
        untried: The nodes that have yet to be asked, as they are new or have changed.
        version: Goes up whenever a node is to be asked again.
    """

    def __init__(
        self, stamp: Hashable, by_node: dict[str, Objection], nodes: Iterable[str]
    ) -> None:
        self._stamp = stamp
        self.by_node = by_node
        self.untried = collections.OrderedDict.fromkeys(n for n in nodes if n not in by_node)
        self.version = 0
        self._counts = collections.Counter(by_node.values())
        self._awaiting = {node: None for node, why in by_node.items() if why.awaits_peers}

    @property
    def reasons(self) -> collections.Counter[str]:
        """How many nodes gave each reason."""
        counts: collections.Counter[str] = collections.Counter()
        for objection, nodes in self._counts.items():
            counts.update(dict.fromkeys(objection.reasons, nodes))
        return +counts

    @property
    def final_count(self) -> int:
        return sum(nodes for objection, nodes in self._counts.items() if objection.is_final)

    def renew(self, stamp: Hashable) -> bool:
        """Reopens the nodes that awaited peers, if the `PeerFilter`'s stamp has changed.

        Returns False if those are so many that a new search would be quicker.
        """
        if stamp != self._stamp:
            if len(self._awaiting) ** 2 > len(self.by_node):
                return False
            self._stamp, self.version = stamp, self.version + 1
            for node in list(self._awaiting):
                self.reopen(node)
        return True

    def note(self, node: str, objection: Objection) -> None:
        del self.untried[node]
        self.by_node[node] = objection
        self._counts[objection] += 1
        if objection.awaits_peers:
            self._awaiting[node] = None

    def reopen(self, node: str) -> None:
        self.untried[node] = None
        self._awaiting.pop(node, None)
        self.version += 1
        if objection := self.by_node.pop(node, None):
            self._counts[objection] -= 1


def histogram(counts: Mapping[str, int]) -> str:
    return ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items() if count))


def none_available(nodes: int, why: str) -> str:
    return f"0/{nodes} nodes are available: {why}."


def message(nodes: int, why: str, preemption: str | None = None) -> str:
    """Returns the message of FailedScheduling. `preemption` is empty if that has found a node."""
    if not nodes:
        return "no nodes available to schedule pods"
    if preemption is None:
        preemption = none_available(nodes, histogram({NO_HELP: nodes}))
    ending = f" no new claims to deallocate, preemption: {preemption}" if preemption else ""
    return none_available(nodes, why) + ending

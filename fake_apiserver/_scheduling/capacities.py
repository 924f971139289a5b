"""The room for new volumes that CSI drivers have published."""

import collections
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from fake_apiserver._controllers import claims
from fake_apiserver._machinery import component, quantities
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import placement
from fake_apiserver._scenario import model

_EVERY_NODE: Object = {"matchFields": [{"key": "metadata.name", "operator": "Exists"}]}


class _Pool:
    def __init__(self, published: model.StorageCapacity) -> None:
        selector, capacity = published.node_topology, published.capacity
        equal = (
            {"key": key, "operator": "In", "values": [value]}
            for key, value in selector.match_labels.items()
        )
        expressions = [*equal, *map(vars, selector.match_expressions)]
        self.term = {"matchExpressions": expressions} if expressions else _EVERY_NODE
        self.largest = quantities.parse(published.maximum_volume_size or capacity or "0")
        self.free = quantities.parse(capacity) if capacity else math.inf


class Capacities:
    """Like kube-scheduler, this judges each claim alone. It only notices when they add up."""

    def __init__(self, published: Mapping[str, Sequence[model.StorageCapacity]]) -> None:
        self._pools = {name: list(map(_Pool, each)) for name, each in published.items()}
        # By the UID of the claim or pod that holds the volumes.
        self._taken: dict[str, list[tuple[_Pool, Fraction]]] = collections.defaultdict(list)

    def __contains__(self, class_name: str) -> bool:
        return class_name in self._pools

    def reach(self, claim: Object) -> list[Object]:
        """Returns the terms of the nodes that have room for the claim."""
        return [pool.term for pool in self._large_enough(claim)]

    def take(self, claim: Object, node: Object, holder: str) -> bool:
        """Books the volume for its holder, or tells that it does not fit beside the others."""
        size = claims.size_of(claim)
        for pool in self._large_enough(claim):
            if size <= pool.free and placement.meets_any(node, [pool.term]):
                pool.free -= size
                self._taken[holder].append((pool, size))
                return True
        return False

    def holds(self, holder: str) -> bool:
        return holder in self._taken

    def note_holder(self, change: component.Change) -> None:
        if change.type == "DELETED":
            for pool, size in self._taken.pop(change.obj["metadata"]["uid"], ()):
                pool.free += size

    def _large_enough(self, claim: Object) -> list[_Pool]:
        pools, size = self._pools[claim["spec"]["storageClassName"]], claims.size_of(claim)
        return [pool for pool in pools if size <= pool.largest]

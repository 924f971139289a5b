"""Groups nodes into the pools of a scenario, by what they offer, their labels and their taints."""

import collections
import json
import re
from collections.abc import Collection, Mapping, Sequence

from dist_test._api import objects, quantities
from dist_test._values import Object

_HOSTNAME = "kubernetes.io/hostname"
_CORDON = "node.kubernetes.io/unschedulable:NoSchedule"
# Labels that would make a good name, the best first.
_NAMING = (r"(node-?pool|node-?group|agentpool|\bpool)(-name)?$", r"instance-type$")
_LONGEST_NAME = 50
_FEWEST_TO_TELL = 3


def trimmed(node: Object) -> Object:
    """Keeps what a pool is made from, as the whole of a large cluster's nodes takes much memory."""
    taints = [
        f"{taint['key']}{'=' * bool(taint.get('value'))}{taint.get('value', '')}:{taint['effect']}"
        for taint in objects.items(node, "spec", "taints")
    ]
    taints += [_CORDON] if objects.field(node, "spec", "unschedulable") else []
    return {
        "name": objects.name(node),
        "labels": objects.labels(node),
        "taints": sorted(set(taints)),
        "allocatable": objects.mapping(node, "status", "allocatable"),
    }


def of(nodes: Sequence[Object]) -> list[Object]:
    """Takes `trimmed` nodes."""
    per_node = _per_node_labels(nodes)
    pools: dict[str, Object] = {}
    for node in nodes:
        labels = node["labels"]
        shape = _room(node["allocatable"]) | {
            "labels": {key: labels[key] for key in sorted(labels.keys() - per_node)},
            "taints": node["taints"],
        }
        key = json.dumps(shape, sort_keys=True)
        if key not in pools:
            name = _name(shape["labels"], {pool["name"] for pool in pools.values()})
            pools[key] = {"name": name, "count": 0, **_filled(shape), "members": {}}
        own = {key: labels[key] for key in sorted(labels.keys() & per_node)}
        if own.get(_HOSTNAME) == node["name"]:
            del own[_HOSTNAME]
        pools[key]["count"] += 1
        pools[key]["members"][node["name"]] = _filled({"labels": own})
    return list(pools.values()) or [{"count": 0}]


def _per_node_labels(nodes: Sequence[Object]) -> set[str]:
    """Returns the keys for which no two nodes have the same value."""
    values = collections.defaultdict(list)
    for node in nodes:
        for key, value in node["labels"].items():
            values[key].append(value)
    unique = (key for key, seen in values.items() if _FEWEST_TO_TELL <= len(seen) == len(set(seen)))
    return {_HOSTNAME, *(key for key in unique if not re.search("|".join(_NAMING), key))}


def _room(allocatable: Object) -> Object:
    """A scenario's nodes have plenty of what is left unsaid, so a lack of it is spelled out."""
    others = {"ephemeral-storage": "0"} | {
        name: amount for name, amount in sorted(allocatable.items()) if quantities.parse(amount)
    }
    return {
        "cpu": others.pop("cpu", "0"),
        "memory": others.pop("memory", "0"),
        "pods": int(quantities.parse(others.pop("pods", 0))),
        "gpus": int(quantities.parse(others.pop("nvidia.com/gpu", 0))) or None,
        "resources": others,
    }


def _name(labels: Mapping[str, str], taken: Collection[str]) -> str:
    found = (
        value for pattern in _NAMING for key, value in labels.items() if re.search(pattern, key)
    )
    base = re.sub(r"[^a-z0-9]+", "-", next(found, "").lower())[:_LONGEST_NAME].strip("-") or "pool"
    candidates = (f"{base}-{number}" if number > 1 else base for number in range(1, len(taken) + 2))
    return next(name for name in candidates if name not in taken)


def _filled(fields: Object) -> Object:
    return {key: value for key, value in fields.items() if value not in (None, [], {})}

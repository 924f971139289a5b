"""What a pod asks of a node, and whether a node would suit it if it were empty."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import orjson

from fake_apiserver._accounting import pod_resources
from fake_apiserver._machinery import quantities
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import host_ports

HOSTNAME = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
CORDONED = "node(s) were unschedulable"
TAINTED = "node(s) had untolerated taint(s)"

_CORDON_TAINT = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_WISHES = (
    *("nodeSelector", "affinity", "topologySpreadConstraints", "tolerations"),
    *("priority", "preemptionPolicy"),
)


class VolumeReach(NamedTuple):
    """The nodes that can use a volume meet one of the `terms`. Others raise the `objection`."""

    terms: Sequence[Object]
    objection: str


class Demand(NamedTuple):
    """What a pod asks of a node. Pods of one `shape` ask the same, though their labels may differ.

    Attributes:
        amounts: In thousandths, by resource. A host port counts as one, of which a node has one.
        sole_claims: The names of its ReadWriteOncePod claims.
    """

    pod: Object
    amounts: Mapping[str, int]
    shape: bytes
    sole_claims: Sequence[str] = ()
    volumes: Sequence[VolumeReach] = ()

    @property
    def spec(self) -> Object:
        spec: Object = self.pod["spec"]
        return spec

    @property
    def priority(self) -> int:
        return int(self.spec.get("priority", 0))

    @property
    def node_terms(self) -> list[Object]:
        """The terms of its required node affinity, of which a node must meet one."""
        affinity = (self.spec.get("affinity") or {}).get("nodeAffinity") or {}
        return list((affinity.get(REQUIRED) or {}).get("nodeSelectorTerms") or ())


def demand_of(
    pod: Object, sole_claims: Sequence[str] = (), volumes: Sequence[VolumeReach] = ()
) -> Demand:
    spec = pod["spec"]
    amounts = thousandths({"pods": "1", **pod_resources.requests(spec)})
    ports = host_ports.of(spec)
    amounts |= {f":{port.number}/{port.protocol}": 1 for port in ports}
    wishes = [spec.get(key) for key in _WISHES]
    storage = [sole_claims, *map(tuple, volumes)]
    shape = orjson.dumps([pod["metadata"]["namespace"], str(amounts), str(ports), wishes, storage])
    return Demand(pod, amounts, shape, sole_claims, volumes)


def thousandths(amounts: Mapping[str, str]) -> dict[str, int]:
    parsed = {name: quantities.thousandths(str(amount)) for name, amount in amounts.items()}
    return {name: amount for name, amount in parsed.items() if amount}


def tolerates(toleration: Object, taint: Object) -> bool:
    return (
        toleration.get("effect") in (None, "", taint["effect"])
        and toleration.get("key") in (None, "", taint["key"])
        and (
            toleration.get("operator") == "Exists"
            or toleration.get("value", "") == taint.get("value", "")
        )
    )


def mismatch(node: Object, demand: Demand) -> str | None:
    """Returns why the pod may not use the node, going by cordons, taints and labels."""
    if node.get("spec", {}).get("unschedulable") and not _is_tolerated(_CORDON_TAINT, demand):
        return CORDONED
    if is_repelled(node, demand):
        return TAINTED
    return (
        None if is_selected(node, demand) else "node(s) didn't match Pod's node affinity/selector"
    )


def is_repelled(node: Object, demand: Demand) -> bool:
    return any(
        taint["effect"] != "PreferNoSchedule" and not _is_tolerated(taint, demand)
        for taint in node.get("spec", {}).get("taints", ())
    )


def is_selected(node: Object, demand: Demand) -> bool:
    selector, terms = demand.spec.get("nodeSelector") or {}, demand.node_terms
    return selector.items() <= labels_of(node).items() and (not terms or meets_any(node, terms))


def labels_of(obj: Object) -> Mapping[str, str]:
    return obj["metadata"].get("labels") or {}


def meets_any(node: Object, terms: Iterable[Object]) -> bool:
    return any(_meets(node, term) for term in terms)


def _is_tolerated(taint: Object, demand: Demand) -> bool:
    return any(tolerates(each, taint) for each in demand.spec.get("tolerations") or ())


def _meets(node: Object, term: Object) -> bool:
    expressions, fields = term.get("matchExpressions") or (), term.get("matchFields") or ()
    return (
        bool(expressions or fields)
        and _all_hold(expressions, labels_of(node))
        and _all_hold(fields, {"metadata.name": node["metadata"]["name"]})
    )


def _all_hold(expressions: Iterable[Object], values: Mapping[str, str]) -> bool:
    return all(holds(each, values.get(each["key"])) for each in expressions)


def holds(expression: Object, value: str | None) -> bool:
    operator, operands = expression["operator"], expression.get("values") or []
    if operator in ("In", "NotIn"):
        return (value in operands) is (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) is (operator == "Exists")
    try:
        difference = int(value or "") - int(operands[0])
    except (ValueError, IndexError):
        return False
    return difference > 0 if operator == "Gt" else difference < 0

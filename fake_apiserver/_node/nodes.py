"""Makes the cluster's Node objects: those of the scenario, or else whichever the pods need."""

import collections
import ipaddress
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fake_apiserver._machinery import component, objects, quantities
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import node_labels, placement
from fake_apiserver._scenario import model

UNREACHABLE = "node.kubernetes.io/unreachable"

# Keeps other pods off a node that is made for a pod that will lose it.
_RESERVED = "simulate.dist-test.dev/reserved"
RESERVED_TAINT = {"key": _RESERVED, "effect": "NoSchedule"}

_NETWORK = ipaddress.IPv4Network("172.18.0.0/16")
_ROOMY = 100_000
_PLATFORM = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
_CONDITIONS = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "has sufficient memory available"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "has no disk pressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "has sufficient PID available"),
    ("Ready", "True", "KubeletReady", "is posting ready status"),
)
_SYSTEM = {
    **dict.fromkeys(("machineID", "systemUUID", "bootID", "kernelVersion", "kubeProxyVersion"), ""),
    "osImage": "dist-test",
    "containerRuntimeVersion": "dist-test://simulated",
    "kubeletVersion": "v1.34.3",
    "operatingSystem": "linux",
    "architecture": "amd64",
}


class Fleet:
    """Adds and replaces nodes.

    Attributes:
        is_elastic: The scenario names no nodes, so there is to be room for every pod.
    """

    def __init__(self, context: component.ControllerContext, groups: Sequence[model.Nodes]) -> None:
        self.is_elastic = not groups
        self._context = context
        self._groups = groups or [
            model.Nodes(
                cpu=10 * _ROOMY,
                memory="10Pi",
                gpus=_ROOMY,
                pods=_ROOMY,
                resources={"ephemeral-storage": "100Pi"},
            )
        ]
        self._numbers: collections.Counter[str] = collections.Counter()
        self._group_of: dict[str, model.Nodes] = {}
        self._made = 0
        self._topology_keys: dict[str, None] = {}
        self._domains = (f"domain-{number}" for number in itertools.count())
        # The nodes whose hostname is not their name, as a pod's selector would have it.
        self._by_hostname: dict[str, str] = {}

    @property
    def is_restricted(self) -> bool:
        """Tells whether a user has cordoned or tainted a node."""
        specs = [node.get("spec", {}) for node in self._context.api.list("nodes")]
        taints = {taint["key"] for spec in specs for taint in spec.get("taints", ())}
        return any(spec.get("unschedulable") for spec in specs) or bool(
            taints - {_RESERVED, UNREACHABLE}
        )

    def start(self) -> None:
        for group in self._groups:
            for name, like in group._each_node():
                self._add(like, name)

    def replace(self, name: str) -> None:
        """Removes a node, and adds one like it under a new name."""
        api, group = self._context.api, self._group_of.pop(name, None)
        if node := api.get("nodes", "", name):
            api.delete("nodes", node)
        if group is not None:
            self._add(group)

    def divide_by(self, keys: Iterable[str]) -> None:
        """Sees that each node, now and later, lies in a domain of each of these topology keys."""
        new = [key for key in keys if key not in self._topology_keys]
        self._topology_keys |= dict.fromkeys(new)
        for node in self._context.api.list("nodes") if new else ():
            labels = placement.labels_of(node)
            if missing := {key: next(self._domains) for key in new if key not in labels}:
                self._context.api.update("nodes", _labelled(node, {**labels, **missing}))

    def drafts(
        self, demand: placement.Demand, peers: node_labels.Peers | None = None, name: str = ""
    ) -> Iterator[Object]:
        """Yields nodes that are made to measure, one for each way to meet the pod's selectors.

        A pod that needs one certain node gets that node, with the labels and room that it lacks.
        """
        group = self._groups[0]
        domains = dict.fromkeys(self._topology_keys, next(self._domains))
        for expressions, names in node_labels.alternatives(demand):
            chosen = name or min(names, key=self._exists, default="") or self._free_name(group)
            usual = domains | _usual_labels(chosen)
            labels = node_labels.choose(expressions, usual, peers, self._is_name_taken)
            is_named = bool(name or names)
            known = (
                self._get(chosen) if is_named else self._host(labels.get(placement.HOSTNAME, ""))
            )
            node = known or _draft(chosen, labels, [], group._capacity)
            capacity = _enlarged(node["status"].get("allocatable", {}), demand)
            node = _labelled(node, {**labels, **placement.labels_of(node)})
            yield node | {"status": node["status"] | {"allocatable": capacity}}

    def add_for(self, demand: placement.Demand, *, name: str) -> None:
        """Adds the node that a pod has named for itself."""
        self.put(next(self.drafts(demand, name=name)))

    def reserved_twin(self, name: str) -> Object:
        """Returns a draft of a node like this one, in the same domains, for one pod alone."""
        node, twin = self._get(name) or {}, self._free_name(self._groups[0])
        labels = {**placement.labels_of(node), placement.HOSTNAME: twin}
        return _draft(twin, labels, [RESERVED_TAINT], node["status"]["allocatable"])

    def put(self, draft: Object) -> None:
        """Adds the node, or changes the one of that name."""
        api, name, spec = self._context.api, draft["metadata"]["name"], draft.get("spec", {})
        capacity = draft["status"]["allocatable"]
        if self._exists(name):
            node = api.update("nodes", draft)
            api.set_status("nodes", node, node["status"] | _room(capacity))
            return
        hostname = placement.labels_of(draft).get(placement.HOSTNAME, name)
        if self.is_elastic and hostname != name:
            self._by_hostname[hostname] = name
        self._made += 1
        status = self._status(name, capacity)
        node = api.create("nodes", draft | {"status": status})
        if node.get("spec", {}) != spec:  # Admission taints a new node as not ready.
            node = api.update("nodes", {**node, "spec": spec})
        if not node.get("status", {}).get("allocatable"):
            api.set_status("nodes", node, status)
        # Moves on at once, so that the name is not used again if the node goes.
        self._free_name(self._group_of.get(name, self._groups[0]))

    def _add(self, group: model.Nodes, name: str = "") -> None:
        name = name or self._free_name(group)
        self._group_of[name] = group
        domains = {key: next(self._domains) for key in self._topology_keys}
        labels = {**domains, **_usual_labels(name), **group.labels}
        self.put(_draft(name, labels, group._parsed_taints, group._capacity))

    def _free_name(self, group: model.Nodes) -> str:
        while self._is_name_taken(name := f"{group.name}-{self._numbers[group.name]}"):
            self._numbers[group.name] += 1
        return name

    def _get(self, name: str) -> Object | None:
        return self._context.api.get("nodes", "", name)

    def _exists(self, name: str) -> bool:
        return self._get(name) is not None

    def _host(self, hostname: str) -> Object | None:
        return self._get(hostname) or self._get(self._by_hostname.get(hostname, ""))

    def _is_name_taken(self, name: str) -> bool:
        return self._host(name) is not None

    def _status(self, name: str, capacity: Mapping[str, str]) -> Object:
        now = objects.format_time(self._context.clock.now())
        address = str(_NETWORK[1 + self._made % (_NETWORK.num_addresses - 2)])
        return {
            **_room(capacity),
            "conditions": [
                {
                    "type": kind,
                    "status": status,
                    "lastHeartbeatTime": now,
                    "lastTransitionTime": now,
                    "reason": reason,
                    "message": f"kubelet {message}",
                }
                for kind, status, reason, message in _CONDITIONS
            ],
            "addresses": [
                {"type": "InternalIP", "address": address},
                {"type": "Hostname", "address": name},
            ],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
            "nodeInfo": _SYSTEM,
        }


def is_reserved(node: Object) -> bool:
    return any(taint["key"] == _RESERVED for taint in node.get("spec", {}).get("taints", ()))


def address_of(node: Object) -> str:
    addresses = node.get("status", {}).get("addresses") or ()
    found = (each["address"] for each in addresses if each["type"] == "InternalIP")
    return next(found, str(_NETWORK[1]))


def _usual_labels(name: str) -> dict[str, str]:
    return {placement.HOSTNAME: name[:63], **_PLATFORM}


def _draft(
    name: str,
    labels: Mapping[str, str],
    taints: Sequence[Mapping[str, str]],
    capacity: Mapping[str, str],
) -> Object:
    spec: Object = {"taints": list(taints)} if taints else {}
    if any(taint["key"] == "node.kubernetes.io/unschedulable" for taint in taints):
        spec["unschedulable"] = True
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": dict(labels)},
        "spec": spec,
        "status": {"allocatable": capacity},
    }


def _labelled(node: Object, labels: Mapping[str, str]) -> Object:
    return node | {"metadata": node["metadata"] | {"labels": labels}}


def _room(capacity: Mapping[str, str]) -> Object:
    amounts = {resource: quantities.canonical(amount) for resource, amount in capacity.items()}
    return {"capacity": amounts, "allocatable": amounts}


def _enlarged(capacity: Mapping[str, str], demand: placement.Demand) -> dict[str, str]:
    enlarged = dict(capacity)
    for resource, amount in demand.amounts.items():
        if resource[0] != ":":
            usual = int(quantities.parse(capacity.get(resource, "0")))
            enlarged[resource] = str(max(usual, -(-amount * _ROOMY // 1000)))
    return enlarged

"""Reduces a cluster's pods to what affects scheduling, and groups those that are alike."""

import collections
import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence

from dist_test._api import objects
from dist_test._snapshot import usage
from dist_test._values import Object

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# The API server has merged a term's other fields, `matchLabelKeys` and its opposite, into these.
_OF_A_TERM = ("topologyKey", "labelSelector", "namespaces", "namespaceSelector")


@dataclasses.dataclass(frozen=True)
class Pod:
    """As much of a pod as a snapshot needs.

    Attributes:
        stays: It will not make room by itself: it always restarts, or no job owns it.
        shape: In JSON, what its entry in a snapshot has beside `nodes` and `labels`.
        scratch: The classes of its ephemeral volumes, with "" for the default one.
    """

    node: str
    scheduler: str
    stays: bool
    labels: Mapping[str, str]
    shape: str
    uses: usage.PodUsage
    scratch: Sequence[str]


def trimmed(pod: Object) -> Pod:
    spec, owner, uses = objects.mapping(pod, "spec"), objects.controller(pod), usage.of_pod(pod)
    volumes = objects.items(spec, "volumes")
    claims = {objects.text(each, "persistentVolumeClaim", "claimName") for each in volumes}
    terms = objects.items(spec, "affinity", "podAntiAffinity", _REQUIRED)
    # A static pod's owner is its node, after which it is named already.
    is_named_by_owner = owner and owner.get("kind") != "Node"
    shape = {
        "name": objects.text(owner, "name") if is_named_by_owner else objects.name(pod),
        "namespace": uses.namespace,
        "priority": spec.get("priority"),
        "requests": {
            name: usage.spell(name, amount)
            for name, amount in sorted(uses.requests.items())
            if amount and name != "pods"
        },
        "host_ports": _host_ports(spec),
        "claims": sorted(claims - {""}),
        "anti_affinity": [{key: each[key] for key in _OF_A_TERM if key in each} for each in terms],
    }
    ends = spec.get("restartPolicy") != "Always" and bool(owner)
    return Pod(
        node=objects.text(spec, "nodeName"),
        scheduler=objects.text(spec, "schedulerName"),
        stays=not ends and not objects.is_terminating(pod),
        labels=objects.labels(pod),
        shape=json.dumps({key: value for key, value in shape.items() if value}),
        uses=uses,
        scratch=[
            objects.text(each, "ephemeral", "volumeClaimTemplate", "spec", "storageClassName")
            for each in volumes
            if "ephemeral" in each
        ],
    )


def grouped(pods: Iterable[Pod]) -> list[Object]:
    """Returns an entry for each set of pods that differ only in nodes and the values of labels."""
    groups = collections.defaultdict(list)
    for pod in pods:
        if pod.node:
            groups[pod.shape, frozenset(pod.labels)].append(pod)
    return [_entry(alike) for alike in groups.values()]


def _entry(alike: Sequence[Pod]) -> Object:
    entry: Object = json.loads(alike[0].shape)
    columns = {key: [pod.labels[key] for pod in alike] for key in sorted(alike[0].labels)}
    if columns:
        entry["labels"] = {k: v[0] if len(set(v)) == 1 else v for k, v in columns.items()}
    return entry | {"nodes": [pod.node for pod in alike]}


def _host_ports(spec: Object) -> list[str]:
    """An init container has let go of its ports, unless it is a sidecar."""
    first = objects.items(spec, "initContainers")
    sidecars = (each for each in first if each.get("restartPolicy") == "Always")
    running = (*sidecars, *objects.items(spec, "containers"))
    ports = (port for each in running for port in objects.items(each, "ports"))
    return sorted(
        {f"{p['hostPort']}/{p.get('protocol', 'TCP')}" for p in ports if p.get("hostPort")}
    )

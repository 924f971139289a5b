"""The pods that a snapshot found on a real cluster, with no more than scheduling needs."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Literal

from fake_apiserver._machinery import names, quantities

_HOST_PORT = re.compile(r"[1-9][0-9]{0,4}/(TCP|UDP|SCTP)")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Requirement:
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: Sequence[str] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelSelector:
    match_labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    match_expressions: Sequence[Requirement] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class AffinityTerm:
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: Sequence[str] = ()
    namespace_selector: LabelSelector | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class OtherPods:
    """Pods that are alike, such as those of one DaemonSet.

    Attributes:
        name: That of their controller, or of the one pod.
        nodes: The node of each pod.
        labels: By key, one value for all the pods, or one for each.
        host_ports: Such as `9400/TCP`.
        anti_affinity: The required terms.
    """

    name: str
    namespace: str
    nodes: Sequence[str]
    labels: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    priority: int = 0
    requests: Mapping[str, str] = dataclasses.field(default_factory=dict)
    host_ports: Sequence[str] = ()
    claims: Sequence[str] = ()
    anti_affinity: Sequence[AffinityTerm] = ()

    def __post_init__(self) -> None:
        for node in dict.fromkeys(self.nodes):
            if problems := names.dns_subdomain(node):
                raise ValueError(f"node name {node!r} is invalid: {problems[0]}")
        for key, values in self.labels.items():
            if len(values) not in (1, len(self.nodes)):
                raise ValueError(f"the label {key} needs one value, or one for each of `nodes`")
        for name, amount in self.requests.items():
            if not _is_amount(amount):
                raise ValueError(f"{name}: {amount!r} is not an amount; write one like 500m or 2Gi")
        for port in self.host_ports:
            if not _HOST_PORT.fullmatch(port):
                raise ValueError(f"{port!r} is not a host port; write one like 9400/TCP")


def _is_amount(text: str) -> bool:
    try:
        return quantities.parse(text) >= 0
    except ValueError:
        return False

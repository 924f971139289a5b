"""The strategy of NetworkPolicies."""

from collections.abc import Sequence

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.objects import Object

_DIRECTIONS = (("ingress", "from"), ("egress", "to"))


class NetworkPolicies(base.BuiltIn):
    unmodelled = "network policies: no traffic will be blocked"
    columns = tables.columns("Pod-Selector", "Age")

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        spec.setdefault("policyTypes", ["Ingress", "Egress"] if "egress" in spec else ["Ingress"])
        for direction, _ in _DIRECTIONS:
            for rule in spec.get(direction, ()):
                for port in rule.get("ports", ()):
                    port.setdefault("protocol", "TCP")

    def check(self, obj: Object) -> checks.Errors:
        spec = obj["spec"]
        yield from checks.label_selector("spec.podSelector", spec.get("podSelector"))
        for direction, peers in _DIRECTIONS:
            for rule, path in checks.each(spec, direction, "spec"):
                for port, at in checks.each(rule, "ports", path):
                    yield from _port(at, port)
                for peer, at in checks.each(rule, peers, path):
                    yield from _peer(at, peer)
        for policy_type, at in checks.each(spec, "policyTypes", "spec"):
            yield from checks.one_of(at, policy_type, ("Ingress", "Egress"))

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        selector = tables.selector(obj["spec"].get("podSelector"))
        return base.name_of(obj), selector, tables.age(obj, now)


def _port(path: str, port: Object) -> checks.Errors:
    yield from checks.one_of(f"{path}.protocol", port["protocol"], ("TCP", "UDP", "SCTP"))
    first, last = port.get("port"), port.get("endPort")
    if first is not None:
        yield from checks.port_number_or_name(f"{path}.port", first)
    if last is None:
        return
    if not isinstance(first, int):
        state = "not specified" if first is None else "non-numeric"
        yield fields.invalid(
            f"{path}.endPort", last, f"may not be specified when `port` is {state}"
        )
    elif last < first:
        yield fields.invalid(f"{path}.endPort", first, "must be greater than or equal to `port`")


def _peer(path: str, peer: Object) -> checks.Errors:
    for key in ("podSelector", "namespaceSelector"):
        yield from checks.label_selector(f"{path}.{key}", peer.get(key))
    if "ipBlock" in peer:
        yield from checks.present(peer["ipBlock"], f"{path}.ipBlock", "cidr")
        if block := peer["ipBlock"]["cidr"]:
            yield from checks.cidr(f"{path}.ipBlock.cidr", block)
    if not peer:
        yield fields.required(path, "must specify a peer")
    elif "ipBlock" in peer and len(peer) > 1:
        yield fields.forbidden(path, "may not specify both ipBlock and another peer")

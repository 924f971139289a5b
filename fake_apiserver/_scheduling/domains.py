"""Exclusive placement: a group of pods has one topology domain, such as a rack, to itself."""

import dataclasses

from fake_apiserver._job_framework import gangs
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import placement
from fake_apiserver._scheduling import ledger


@dataclasses.dataclass
class _Hold:
    key: str
    value: str
    pods: set[str]


class Domains:
    """A domain is held for as long as a pod of the group takes up room in it."""

    def __init__(self, book: ledger.Ledger) -> None:
        self._ledger = book
        self._holds: dict[str, _Hold] = {}  # By group.

    def confine(self, pod: Object) -> Object:
        """Returns the pod with its domain as a node affinity."""
        if not (wish := gangs.exclusive_wish(pod)):
            return pod
        group, key = wish
        self._holds = {
            name: hold
            for name, hold in self._holds.items()
            if any(uid in self._ledger for uid in hold.pods)
        }
        taken = sorted(hold.value for hold in self._holds.values() if hold.key == key)
        rules: list[Object] = [{"operator": "Exists"}, {"operator": "NotIn", "values": taken}]
        if group in self._holds:
            rules = [{"operator": "In", "values": [self._holds[group].value]}]
        spec = objects.clone(pod["spec"])
        affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
        required = affinity.setdefault(placement.REQUIRED, {})
        for term in required.setdefault("nodeSelectorTerms", [{}]):
            term.setdefault("matchExpressions", []).extend({"key": key} | rule for rule in rules)
        return pod | {"spec": spec}

    def note_placement(self, pod: Object, node: Object) -> None:
        if wish := gangs.exclusive_wish(pod):
            group, key = wish
            hold = _Hold(key, node["metadata"]["labels"][key], set())
            self._holds.setdefault(group, hold).pods.add(pod["metadata"]["uid"])

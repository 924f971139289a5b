"""Keeps a ReadWriteOnce volume on one node at a time, as the attach/detach controller does."""

import collections
import dataclasses
from collections.abc import Callable, Collection, Iterator
from typing import Any

from fake_apiserver._accounting import claim_volumes, pod_phases, pod_resources
from fake_apiserver._machinery import component, quantities
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import not_modelled, pod_conditions

_CLAIMS = "persistentvolumeclaims"
_SOURCE = "attachdetach-controller"
# The most that the usual training machine has.
_ACCELERATORS = {
    "nvidia.com/gpu": 8,
    "amd.com/gpu": 8,
    "habana.ai/gaudi": 8,
    "google.com/tpu": 8,
    "aws.amazon.com/neuron": 16,
}

_Key = tuple[str, str]  # A claim's namespace and name.


@dataclasses.dataclass
class _Volume:
    """The pods of one claim, by UID. A waiting pod comes with the way to wake it."""

    users: dict[str, Object] = dataclasses.field(default_factory=dict)
    waiting: dict[str, tuple[Object, Callable[[], None]]] = dataclasses.field(default_factory=dict)

    def stop_waiting(self, pod: Object) -> None:
        """Passes a free volume on to one node, as waking all would cost a sync for each pair."""
        self.waiting.pop(pod["metadata"]["uid"], None)
        if self.waiting and not self.users:
            next_node = _node_of(next(iter(self.waiting.values()))[0])
            for waiter, wake in self.waiting.values():
                if _node_of(waiter) == next_node:
                    wake()


class Attachments:
    """Knows which pods have each claim's volume, and which wait for it.

    Args:
        residents: The pods of a snapshot, which have their volumes from the start.
        is_ample: No scenario describes the nodes, so that pods share one only for convenience.
    """

    def __init__(
        self, api: component.Api, residents: Collection[Object], *, is_ample: bool
    ) -> None:
        self._api = api
        self._residents = residents
        self._is_ample = is_ample
        self._volumes: dict[_Key, _Volume] = collections.defaultdict(_Volume)

    def attach(self, pod: Object, wake: Callable[[], None]) -> bool:
        """Gives a pod all its volumes, or else none, and wakes it when one of them is let go."""
        claims = dict(_claims_of(pod))
        for key, name in claims.items():
            if not self._is_free(pod, key, name, wake):
                for each in claims:
                    if each != key and each in self._volumes:
                        self._volumes[each].stop_waiting(pod)
                return False
        for key in claims:
            volume = self._volumes[key]
            if volume.waiting.pop(pod["metadata"]["uid"], None):
                self._note_end_of_wait(pod, key)
            other = next(iter(self._users_of(key)), None)
            if other and pod["metadata"]["uid"] not in volume.users:
                self._note_sharing(pod, other, key, is_resident=not volume.users)
            volume.users[pod["metadata"]["uid"]] = pod
        return True

    def detach(self, pod: Object) -> None:
        for key, _ in _claims_of(pod):
            if (volume := self._volumes.get(key)) is None:
                continue
            volume.users.pop(pod["metadata"]["uid"], None)
            volume.stop_waiting(pod)
            if not volume.users and not volume.waiting:
                del self._volumes[key]

    def _is_free(self, pod: Object, key: _Key, name: str, wake: Callable[[], None]) -> bool:
        claim = self._api.get(_CLAIMS, *key)
        if claim is None:
            self._miss_claim(pod, key, name)
            return False
        holder = next(iter(self._users_of(key)), None)
        if holder is None or _node_of(holder) == _node_of(pod):
            return True
        if claim_volumes.reach(self._api, claim) != "attached":
            return True
        self._volumes[key].waiting[pod["metadata"]["uid"]] = pod, wake
        users = ", ".join(user["metadata"]["name"] for user in self._users_of(key))
        message = (
            f'Multi-Attach error for volume "{claim_volumes.volume_name(claim)}" '
            f"Volume is already used by pod(s) {users}"
        )
        self._api.record_event(
            pod, source=_SOURCE, reason="FailedAttachVolume", message=message, warning=True
        )
        return False

    def _users_of(self, key: _Key) -> Collection[Object]:
        if key in self._volumes and self._volumes[key].users:
            return self._volumes[key].users.values()
        return [each for each in self._residents if key in dict(_claims_of(each))]

    def _miss_claim(self, pod: Object, key: _Key, name: str) -> None:
        """Only a pod that names its node gets this far."""
        message = (
            f"Unable to attach or mount volumes: unmounted volumes=[{name}], unattached "
            f"volumes=[], failed to process volumes=[{name}]: error processing PVC "
            f'{"/".join(key)}: failed to fetch PVC from API server: {_CLAIMS} "{key[1]}" not found'
        )
        self._api.record_event(
            pod, source="kubelet", reason="FailedMount", message=message, warning=True
        )

    def _note_end_of_wait(self, pod: Object, key: _Key) -> None:
        if claim := self._api.get(_CLAIMS, *key):
            message = (
                f'AttachVolume.Attach succeeded for volume "{claim_volumes.volume_name(claim)}" '
            )
            self._api.record_event(
                pod, source=_SOURCE, reason="SuccessfulAttachVolume", message=message
            )

    def _note_sharing(self, pod: Object, other: Object, key: _Key, *, is_resident: bool) -> None:
        is_by_chance = (self._is_ample or is_resident) and not _ask_to_be_together(pod, other)
        if not is_by_chance and _node_of(pod) == _node_of(other):
            return
        claim = self._api.get(_CLAIMS, *key)
        reach = claim_volumes.reach(self._api, claim) if claim else "anywhere"
        if reach == "attached":
            message = (
                f"dist-test put the pods that share the ReadWriteOnce claim {key[1]} on one node. "
                "A real scheduler may part them, and then they wait with a Multi-Attach error: "
                "use ReadWriteMany, or keep them together with a podAffinity"
            )
            not_modelled.record(self._api, pod, message)
        elif reach == "local" and not is_resident:
            message = (
                f"dist-test did not check that the pods that share the claim {key[1]} fit on the "
                "one node that has its disk"
            )
            not_modelled.record(self._api, pod, message)


def needs_another_node(api: component.Api, pod: Object, node: str) -> bool:
    """Tells whether the pods with which this one shares a disk would overfill a real machine.

    The default cluster's node has room for them all, which would hide their Multi-Attach error.
    """
    claims = ((key, api.get(_CLAIMS, *key)) for key, _ in _claims_of(pod))
    disks = {
        key for key, claim in claims if claim and claim_volumes.reach(api, claim) == "attached"
    }
    if not disks or not (wanted := _accelerators(pod)):
        return False
    sharers = [
        other
        for other in api.list("pods", pod["metadata"]["namespace"])
        if other["spec"].get("nodeName") == node
        and not pod_phases.is_terminal(other)
        and not disks.isdisjoint(dict(_claims_of(other)))
    ]
    if not sharers or any(_ask_to_be_together(pod, other) for other in sharers):
        return False
    taken = sum(map(_accelerators, sharers), collections.Counter[str]())
    return any(taken[name] and taken[name] + wanted[name] > _ACCELERATORS[name] for name in wanted)


def _accelerators(pod: Object) -> collections.Counter[str]:
    requests = pod_resources.requests(pod["spec"])
    return +collections.Counter(
        {name: int(quantities.parse(requests.get(name, "0"))) for name in _ACCELERATORS}
    )


def _ask_to_be_together(pod: Object, other: Object) -> bool:
    """Tells whether one of them follows other pods to a host, or both name theirs."""
    return any(map(_follows_pods, (pod, other))) or all(map(_names_its_node, (pod, other)))


def _follows_pods(pod: Object) -> bool:
    terms = _required(pod, "podAffinity") or ()
    return any(term["topologyKey"] == "kubernetes.io/hostname" for term in terms)


def _names_its_node(pod: Object) -> bool:
    spec = pod["spec"]
    terms = (_required(pod, "nodeAffinity") or {}).get("nodeSelectorTerms") or ()
    expressions = (each for term in terms for part in term.values() for each in part or ())
    keys = {each["key"] for each in expressions if each["operator"] == "In"}
    keys.update(spec.get("nodeSelector") or ())
    return not keys.isdisjoint(("kubernetes.io/hostname", "metadata.name")) or (
        "nodeName" in spec and not pod_conditions.was_scheduled(pod)
    )


def _required(pod: Object, kind: str) -> Any:
    affinity = (pod["spec"].get("affinity") or {}).get(kind) or {}
    return affinity.get("requiredDuringSchedulingIgnoredDuringExecution")


def _claims_of(pod: Object) -> Iterator[tuple[_Key, str]]:
    """Yields each claim that a container uses, with the name that the pod gives the volume."""
    spec = pod["spec"]
    for volume in spec.get("volumes", ()):
        if (source := volume.get("persistentVolumeClaim")) and any(
            use["name"] == volume["name"]
            for container in (*spec.get("initContainers", ()), *spec["containers"])
            for use in (*container.get("volumeMounts", ()), *container.get("volumeDevices", ()))
        ):
            yield (pod["metadata"]["namespace"], source["claimName"]), volume["name"]


def _node_of(pod: Object) -> str:
    return str(pod["spec"]["nodeName"])

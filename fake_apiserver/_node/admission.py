"""A kubelet's own check of a pod. Most of it matters only if the pod has met no scheduler."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fake_apiserver._accounting import pod_resources
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import host_ports, placement, pod_conditions
from fake_apiserver._scenario import outcomes

_FIRST_CHECKED = ("pods", "cpu", "memory", "ephemeral-storage")
_OS = "kubernetes.io/os"


class Rejection(NamedTuple):
    reason: str
    message: str


def scripted(outcome: outcomes.Reject, pod: Object) -> Rejection:
    device = next(filter(_is_a_device, _requests(pod)), "nvidia.com/gpu")
    unhealthy = f"no healthy devices present; cannot allocate unhealthy devices {device}"
    return _failed_allocation(outcome.message or unhealthy)


def check_os(pod: Object, node: Object, *, is_ample: bool) -> Rejection | None:
    """No scheduler looks at `spec.os`. With `is_ample`, the nodes are made to suit the pods."""
    spec = pod["spec"]
    wanted, system = spec.get("os", {}).get("name"), placement.labels_of(node).get(_OS, "linux")
    if is_ample:
        # Any way of choosing nodes may stand for a pool of Windows nodes.
        chooses = spec.get("nodeSelector") or spec.get("affinity") or spec.get("runtimeClassName")
        usual = wanted if chooses or not pod_conditions.was_scheduled(pod) else "linux"
        system = spec.get("nodeSelector", {}).get(_OS, usual)
    if wanted in (None, system):
        return None
    message = "Failed to admit pod as the OS field doesn't match node OS"
    return Rejection("PodOSNotSupported", message)


def check_room(pod: Object, node: Object, others: Sequence[Object]) -> Rejection | None:
    """Devices are handed out before anything else is counted."""
    room, wanted = _allocatable(node), _requests(pod)
    taken = [_requests(other) for other in others]
    order = [*filter(_is_a_device, wanted), *_FIRST_CHECKED, *wanted]
    for resource in filter(wanted.get, dict.fromkeys(order)):
        unit = 1 if resource == "cpu" else 1000
        requested, capacity = wanted[resource] // unit, room.get(resource, 0) // unit
        used = sum(each.get(resource, 0) for each in taken) // unit
        if requested + used <= capacity or (_is_a_device(resource) and resource not in room):
            continue
        if _is_a_device(resource):
            return _failed_allocation(
                f"requested number of devices unavailable for {resource}. "
                f"Requested: {requested}, Available: {max(0, capacity - used)}"
            )
        return Rejection(
            f"OutOf{resource}",
            f"Node didn't have enough resource: {resource}, requested: {requested}, "
            f"used: {used}, capacity: {capacity}",
        )
    return None


def check_labels(pod: Object, node: Object) -> Rejection | None:
    if placement.is_selected(node, placement.demand_of(pod)):
        return None
    return _failed_predicate("NodeAffinity", "didn't match Pod's node affinity/selector")


def check_ports(pod: Object, others: Iterable[Object]) -> Rejection | None:
    ports, taken = host_ports.of(pod["spec"]), (host_ports.of(other["spec"]) for other in others)
    if not ports or not any(host_ports.clash(ports, each) for each in taken):
        return None
    return _failed_predicate("NodePorts", "didn't have free ports for the requested pod ports")


def notes(pod: Object, node: Object) -> Iterator[str]:
    """A kubelet overlooks a device that its node has none of, and starts the pod without it."""
    for device in filter(_is_a_device, _requests(pod).keys() - _allocatable(node).keys()):
        yield (
            f"dist-test does not model what becomes of a pod that gets no {device}: "
            f"it names node {node['metadata']['name']}, which has none"
        )


def _requests(pod: Object) -> dict[str, int]:
    return placement.thousandths({"pods": "1", **pod_resources.requests(pod["spec"])})


def _allocatable(node: Object) -> dict[str, int]:
    return placement.thousandths(node.get("status", {}).get("allocatable", {}))


def _is_a_device(resource: str) -> bool:
    return "/" in resource


def _failed_allocation(error: str) -> Rejection:
    message = f"Allocate failed due to {error}, which is unexpected"
    return Rejection("UnexpectedAdmissionError", message)


def _failed_predicate(name: str, why: str) -> Rejection:
    return Rejection(name, f"Predicate {name} failed: node(s) {why}")

"""What a whole pod asks of a node, as the scheduler and quotas count it."""

import functools
from collections.abc import Mapping, Sequence

from fake_apiserver._machinery import quantities
from fake_apiserver._machinery.objects import Object

_QOS_RESOURCES = ("cpu", "memory")


def requests(spec: Object) -> dict[str, str]:
    """Returns the effective requests of a pod's spec, as quantities by resource name."""
    total = _effective(spec, "requests")
    add_to(total, spec.get("overhead", {}))
    return total


def limits(spec: Object) -> dict[str, str]:
    total = _effective(spec, "limits")
    overhead = spec.get("overhead", {})
    add_to(total, {name: amount for name, amount in overhead.items() if name in total})
    return total


def of_containers(spec: Object, side: str) -> dict[str, str]:
    """Returns the peak of the containers' "requests" or "limits" over the pod's life.

    Init containers run one at a time, each beside the sidecars that were started before it.
    """
    total: dict[str, str] = {}
    for container in spec.get("containers") or ():
        add_to(total, _declared(container, side))
    sidecars: dict[str, str] = {}
    peak: dict[str, str] = {}
    for container in spec.get("initContainers", ()):
        running = dict(_declared(container, side))
        add_to(running, sidecars)
        if container.get("restartPolicy") == "Always":
            add_to(total, _declared(container, side))
            sidecars = running
        _raise_to(peak, running)
    _raise_to(total, peak)
    return total


def qos_class(spec: Object) -> str:
    holders = [*(spec.get("containers") or ()), *spec.get("initContainers", ())]
    if _declared(spec, "requests") or _declared(spec, "limits"):
        holders = [spec]
    amounts = [
        (_declared(holder, "requests").get(name, "0"), _declared(holder, "limits").get(name, "0"))
        for holder in holders
        for name in _QOS_RESOURCES
    ]
    return _class_of(tuple(amounts))


@functools.lru_cache(64)  # Fractions are slow.
def _class_of(amounts: Sequence[tuple[str, str]]) -> str:
    pairs = [(quantities.parse(request), quantities.parse(limit)) for request, limit in amounts]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    is_guaranteed = all(limit and request == limit for request, limit in pairs)
    return "Guaranteed" if is_guaranteed else "Burstable"


def add_to(total: dict[str, str], amounts: Mapping[str, str]) -> None:
    for name, amount in amounts.items():
        total[name] = quantities.add(total[name], amount) if name in total else amount


def _effective(spec: Object, side: str) -> dict[str, str]:
    # What is declared for the pod as a whole overrides the sum of its containers.
    return {**of_containers(spec, side), **_declared(spec, side)}


def _declared(holder: Object, side: str) -> Mapping[str, str]:
    amounts: Mapping[str, str] = holder.get("resources", {}).get(side, {})
    return amounts


def _raise_to(peak: dict[str, str], amounts: Mapping[str, str]) -> None:
    for name, amount in amounts.items():
        if name not in peak or quantities.parse(amount) > quantities.parse(peak[name]):
            peak[name] = amount

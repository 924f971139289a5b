"""Which host ports clash: those of one number and protocol, unless their `hostIP`s differ."""

from collections.abc import Collection
from typing import NamedTuple

from fake_apiserver._machinery.objects import Object

# kube-scheduler compares addresses as text, so "::" is an address like any other.
_EVERY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    number: int
    protocol: str
    address: str


def of(spec: Object) -> list[HostPort]:
    """An init container's count only if it is a sidecar."""
    sidecars = (c for c in spec.get("initContainers", ()) if c.get("restartPolicy") == "Always")
    return [
        HostPort(port["hostPort"], port.get("protocol"), port.get("hostIP") or _EVERY_ADDRESS)
        for container in (*sidecars, *spec["containers"])
        for port in container.get("ports", ())
        if port.get("hostPort")
    ]


def clash(wanted: Collection[HostPort], taken: Collection[HostPort]) -> bool:
    return any(
        one.address == other.address or _EVERY_ADDRESS in (one.address, other.address)
        for one in wanted
        for other in taken
        if (one.number, one.protocol) == (other.number, other.protocol)
    )

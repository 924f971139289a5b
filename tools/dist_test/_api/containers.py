"""Reads from a pod's status which attempts its containers have made."""

from collections.abc import Iterator
from typing import NamedTuple

from dist_test._api import objects
from dist_test._values import Object


class Attempt(NamedTuple):
    """One run of a container.

    Attributes:
        number: The container's restart count during that run.
        state: Its `running` or `terminated` state.
        is_previous: Its log is the one that `previous=true` gives.
    """

    container: str
    number: int
    state: Object
    has_ended: bool
    is_previous: bool
    is_init: bool

    @property
    def exit_code(self) -> int:
        return objects.number(self.state, "exitCode", default=0)

    @property
    def reason(self) -> str:
        return objects.text(self.state, "reason")

    @property
    def has_failed(self) -> bool:
        """The kernel can kill a child for its memory, and leave a shell to exit with 0."""
        return self.has_ended and (self.exit_code != 0 or self.reason == "OOMKilled")


def statuses(pod: Object) -> Iterator[tuple[Object, bool]]:
    """Yields each container's status, and whether it is an init container."""
    of_pod = objects.mapping(pod, "status")
    for key, is_init in (("initContainerStatuses", True), ("containerStatuses", False)):
        for status in of_pod.get(key) or ():
            yield status, is_init


def attempts(pod: Object) -> Iterator[Attempt]:
    """Yields the attempts that the status still shows: at most two for each container."""
    for status, is_init in statuses(pod):
        name, state = status.get("name") or "", status.get("state") or {}
        number = status.get("restartCount") or 0
        ended, last = state.get("terminated"), (status.get("lastState") or {}).get("terminated")
        current = state.get("running") if ended is None else ended
        if last is not None:
            # While a container waits to restart, its count is still that of the run that ended.
            number = number if current is None else max(number, 1)
            yield Attempt(name, number - (current is not None), last, True, True, is_init)
        if current is not None:
            yield Attempt(name, number, current, ended is not None, False, is_init)


def always_restart(pod: Object) -> bool:
    return (objects.text(pod, "spec", "restartPolicy") or "Always") == "Always"


def spec_of(pod: Object, container: str) -> Object:
    for key in ("containers", "initContainers"):
        for spec in objects.items(pod, "spec", key):
            if spec.get("name") == container:
                return spec
    return {}

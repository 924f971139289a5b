"""What the kubelet asks of whatever runs its containers."""

import dataclasses
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from fake_apiserver._job_framework import replicas
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import container_log
from fake_apiserver._scenario import outcomes

if TYPE_CHECKING:
    from fake_apiserver._node import stdio

KILLED = 137
SIMULATED = "simulate.dist-test.dev/simulated"  # No command of a pod with this annotation runs.


@dataclasses.dataclass(frozen=True, slots=True)
class Ending:
    code: int
    reason: str | None = None
    message: str = ""


@dataclasses.dataclass(frozen=True, slots=True)
class Launch:
    """One attempt to run a container.

    Attributes:
        pod: With the addresses that it has been given in its status.
        env: What the pod's spec gives the container, with all references resolved.
        on_end: Called once, and perhaps before `start` has returned.
    """

    pod: Object
    replica: replicas.Replica
    container: Object
    is_init: bool
    env: Mapping[str, str]
    outcome: outcomes.Outcome
    log: container_log.ContainerLog
    on_end: Callable[[Ending], None]


class ApiServer(Protocol):
    """Its `url`, on loopback, is known only once it has started."""

    @property
    def url(self) -> str: ...

    def token_of(self, pod: Object) -> str: ...


class Access(Protocol):
    """The ways into a container that really runs. Each raises `OSError` if it is closed.

    Attributes:
        is_isolated: Whether it has namespaces, and so sees only its own processes and ports.
        console: Its own streams, if it has `stdin` or `tty`.
    """

    is_isolated: bool
    console: "stdio.Console | None"

    @property
    def is_running(self) -> bool: ...

    async def exec(
        self,
        argv: Sequence[str],
        *,
        on_output: Callable[[bytes], None],
        streams: Sequence[int] = (),
    ) -> int:
        """Runs a further command in it, and returns the exit code. Cancelling kills the command.

        `streams` are file descriptors above 2 for its standard input, output and error. Without
        them it has no input, and `on_output` gets all that it writes. A command that cannot start
        is an `OSError`.
        """

    async def stacks(self) -> list[Object]:
        """Describes its Python processes, with the frames of their threads."""

    async def connect(self, host: str, port: int) -> socket.socket:
        """Opens a TCP connection from its node, usually to the pod's own address."""


class Execution(Protocol):
    """A container that was started. Once it has ended, each method does nothing."""

    @property
    def access(self) -> Access | None:
        """None for a simulated container."""

    def follow(self, outcome: outcomes.Logged | outcomes.Run) -> None:
        """Takes on a script in mid-run. The kubelet brings about the script's end."""

    def signal(self, number: int, on_dropped: Callable[[], None] | None = None) -> None:
        """Sends a signal to its main process.

        That is process 1, so the signal is dropped if it has no handler. A simulated one has them.
        """

    def end(self, ending: Ending) -> None:
        """Kills it, and reports that it ended in this way."""

    def when_logged(self, text: str, callback: Callable[[], None]) -> None:
        """Calls back once it next writes the text; at once if the text is empty."""


class CannotCreate(Exception):
    """The container cannot be made. The kubelet shows why, and tries again after a change."""


class Runtime(Protocol):
    def start(self, launch: Launch) -> Execution:
        """Starts a container, or raises `CannotCreate`."""

    def release(self, pod: Object) -> None:
        """Frees what was kept for a pod that is gone, and whose containers have ended."""

"""Exec, attach and port-forward on a container that really runs."""

import asyncio
import contextlib
import os
import signal
import socket
from collections.abc import Callable, Sequence

from fake_apiserver._machinery import errors, streams
from fake_apiserver._node import containers, layout, runtime, stdio
from fake_apiserver._node.local.programs import boot
from fake_apiserver._node.sessions import shells, waiting


def access_to(container: containers.Container) -> runtime.Access | None:
    """Returns None for a simulated container."""
    execution = container.attempt.execution if container.attempt else None
    return execution.access if execution else None


class Exec:
    """One exec.

    Without namespaces, a command that picks processes by name, or takes process 1 for the
    container's, would strike this machine's. Airflow's is stood in for, and others are refused.
    """

    def __init__(
        self,
        container: containers.Container,
        access: runtime.Access,
        argv: Sequence[str],
        options: streams.StreamOptions,
    ) -> None:
        self._container = container
        self._access = access
        self._argv = argv
        self._is_tty = options.tty
        self._refusal = ""
        command = " ".join(argv)
        self._is_stood_in_for = self._is_airflows(command)
        if not self._is_stood_in_for and (refusal := self._objection(command)):
            raise errors.bad_request(refusal)

    async def run(self, client: streams.Client) -> int:
        if self._is_stood_in_for:
            self._interrupt()
            return 0
        is_script = shells.reads_commands(self._argv) and not self._is_tty
        source = client
        if is_script and not self._access.is_isolated:
            source = _Screened(client, self._lets_through)
        try:
            code = await self._talk(source)
        except OSError as error:
            raise _failure(str(error.strerror)) from None
        if self._refusal:
            await client.write(streams.STDERR, f"{self._refusal}\n".encode())
            raise streams.SessionFailed(self._refusal)
        return code

    async def _talk(self, client: streams.Client) -> int:
        pipes = stdio.Stdio(tty=self._is_tty)

        async def feed() -> int:
            await pipes.feed(client)
            await pipes.end_input()
            # A command outlives its client, unless it has a terminal that hangs up.
            await (client.wait_until_gone() if self._is_tty else asyncio.Event().wait())
            return 128 + signal.SIGHUP

        async def copy(stream: int) -> None:
            await waiting.first(pipes.copy(stream, client), client.wait_until_gone())

        async def execute() -> int:
            try:
                return await self._access.exec(
                    self._argv, on_output=lambda _: None, streams=pipes.theirs
                )
            finally:
                pipes.close_theirs()

        async def finish() -> int:
            ended = await asyncio.gather(
                execute(), *map(copy, pipes.outputs), return_exceptions=True
            )
            if isinstance(code := ended[0], BaseException):
                raise code
            return int(code or 0)

        with contextlib.closing(pipes):
            client.follow_size(pipes.resize)
            return await waiting.first(finish(), feed())

    def _interrupt(self) -> None:
        if attempt := self._container.attempt:
            attempt.strike(signal.SIGINT)

    def _is_airflows(self, command: str) -> bool:
        name = self._container.name
        return not self._access.is_isolated and shells.stops_airflow_sidecar(name, command)

    def _objection(self, command: str) -> str:
        if self._access.is_isolated or not shells.kills_blindly(command):
            return ""
        return (
            f"dist-test did not run `{command.strip()}`: container {self._container.name} has no "
            "namespaces, so it could end any process of this machine; use FakeCluster.end_container"
        )

    def _lets_through(self, line: str) -> bool:
        if self._is_airflows(line):
            self._interrupt()
            return False
        self._refusal = self._objection(line)
        return not self._refusal


class _Screened:
    """A `streams.Client` whose input ends before the first line that fails a test."""

    def __init__(self, client: streams.Client, test: Callable[[str], bool]) -> None:
        self._client = client
        self._lines = shells.lines(client)
        self._test = test

    async def read(self) -> bytes:
        line = await anext(self._lines, b"")
        return line if self._test(line.decode(errors="replace")) else b""

    async def write(self, stream: int, data: bytes) -> None:
        await self._client.write(stream, data)

    async def wait_until_gone(self) -> None:
        await self._client.wait_until_gone()

    def follow_size(self, resize: Callable[[int, int], None]) -> None:
        self._client.follow_size(resize)


async def attach(
    container: containers.Container,
    console: stdio.Console,
    options: streams.StreamOptions,
    client: streams.Client,
) -> int:
    async def feed() -> None:
        """Returns when the client is to be detached."""
        if options.stdin and container.spec.get("stdin"):
            await console.stdio.feed(client)
            if options.tty or not container.spec.get("stdinOnce"):
                return
            await console.stdio.end_input()
        while await client.read():
            pass
        await client.wait_until_gone()

    client.follow_size(console.stdio.resize)
    # Else `kubectl run -i` would show a quick command's output only if it won a race.
    is_awaited = bool(container.spec.get("stdinOnce"))
    await waiting.first(console.follow(client, from_start=is_awaited), feed())
    return 0


async def dial(access: runtime.Access, port: int) -> socket.socket:
    """Connects to the pod's own loopback, as a container runtime does. Raises `OSError`."""
    if not access.is_isolated:
        return await access.connect(layout.LOOPBACK, port)
    ours, theirs = socket.socketpair()
    with ours, theirs, open(os.devnull, "wb") as nowhere:  # noqa: PTH123 (never blocks)
        code = await access.exec(
            [*boot.command("dial"), str(port)],
            on_output=lambda _: None,
            streams=[theirs.fileno(), nowhere.fileno(), nowhere.fileno()],
        )
        if code:
            raise OSError(code, os.strerror(code))
        (descriptor,) = socket.recv_fds(ours, 1, 1)[1]
    os.set_inheritable(descriptor, False)
    return socket.socket(fileno=descriptor)


def _failure(cause: str) -> streams.SessionFailed:
    return streams.SessionFailed(f"error executing command in container: {cause}")

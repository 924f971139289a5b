"""One command that runs as a real process, behind its supervisor."""

import asyncio
import contextlib
import dataclasses
import json
import os
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from _dist_test_formats import temporary
from fake_apiserver._node import runtime
from fake_apiserver._node.local.programs import boot, root, supervisor

_READ_BYTES = 64 * 1024
_READS_THAT_EMPTY_A_PIPE = 16
_START_ADVICE = (
    "--local runs this machine's programs, not the image's. "
    "Install it, or map its path under `images: paths:` in a scenario."
)
_CLASH_ADVICE = (
    "Move what is in the way, or change the mountPath. "
    "A volume is a folder, unless its subPath names a file."
)
_SET_UP_ADVICE = "With `isolate_pods: false` in a scenario, --local does without namespaces."


class Mount(NamedTuple):
    source: str
    target: str
    is_read_only: bool = False


@dataclasses.dataclass(frozen=True)
class ProcessSpec:
    """What a supervisor is told.

    Attributes:
        memory_limit: In bytes, or 0.
        streams: File descriptors for its standard input, output and error.
        namespaces: File descriptors of those to join, the user namespace first.
        layers: If set, an empty folder, in which a root with `mounts` is built for it.
    """

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str
    memory_limit: int = 0
    streams: Sequence[int] = ()
    namespaces: Sequence[int] = ()
    layers: str = ""
    mounts: Sequence[Mount] = ()


class Process:
    """A command and all that it starts.

    Attributes:
        pid: Its supervisor's.
        started: Resolves once the command runs, or never will.
        ended: Resolves once the process and all its descendants are gone.
    """

    def __init__(
        self,
        command: ProcessSpec,
        *,
        on_output: Callable[[bytes], None],
        on_end: Callable[[runtime.Ending], None],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self.started: asyncio.Future[None] = self._loop.create_future()
        self.ended: asyncio.Future[None] = self._loop.create_future()
        self._on_output = on_output
        self._on_end = on_end
        self._verdict: runtime.Ending | None = None
        self._unread = b""
        self._on_dropped: dict[int, Callable[[], None] | None] = {}
        # A child forked while `theirs` is open would keep it so, and hide the supervisor's end.
        with temporary.no_fork:
            self._channel, theirs = socket.socketpair()
            # After a kill, volumes are then removed only once nothing can write to them.
            kept = temporary.keep_alive_descriptors()
            with theirs, contextlib.ExitStack() as on_failure:
                on_failure.callback(self._channel.close)
                self._supervisor = subprocess.Popen(
                    boot.command("supervisor"),
                    stdin=theirs.fileno(),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,  # Ctrl-C is the cluster's to handle.
                    pass_fds=[*kept, *command.namespaces, *command.streams],
                )
                on_failure.pop_all()
        assert self._supervisor.stdout is not None
        self.pid = self._supervisor.pid
        self._output = self._supervisor.stdout
        os.set_blocking(self._output.fileno(), False)
        self._send(json.dumps(vars(command)))
        self._loop.add_reader(self._output, self._read_output)
        self._loop.add_reader(self._channel, self._read_channel)

    def signal(self, number: int, on_dropped: Callable[[], None] | None = None) -> None:
        self._on_dropped[number] = on_dropped
        self._send(str(int(number)))

    def end(self, ending: runtime.Ending) -> None:
        self._verdict = self._verdict or ending
        with contextlib.suppress(OSError):  # It has ended already.
            self._channel.shutdown(socket.SHUT_WR)

    def _send(self, line: str) -> None:
        with contextlib.suppress(OSError):  # It has ended already.
            self._channel.sendall(f"{line}\n".encode(), getattr(socket, "MSG_NOSIGNAL", 0))

    def _read_output(self) -> bool:
        try:
            data = os.read(self._output.fileno(), _READ_BYTES)
        except BlockingIOError:
            return False
        if not data:
            self._loop.remove_reader(self._output)
            return False
        self._on_output(data)
        return True

    def _read_channel(self) -> None:
        news = b""
        with contextlib.suppress(ConnectionResetError):  # It exited with a signal still unread.
            news = self._channel.recv(_READ_BYTES)
        if not self.started.done():
            self.started.set_result(None)
        if not news:
            self._finish()
        *lines, self._unread = (self._unread + news).split(b"\n")
        for line in lines:
            word, _, details = line.decode(errors="replace").partition(" ")
            self._note(word, details)

    def _note(self, word: str, details: str) -> None:
        if word == supervisor.OUT_OF_MEMORY:
            self._verdict = self._verdict or runtime.Ending(runtime.KILLED, "OOMKilled")
        elif word == supervisor.DROPPED and (callback := self._on_dropped.pop(int(details), None)):
            callback()
        elif word == supervisor.FAILED:
            self._on_output(f"dist-test: {details}\n{advice(details)}\n".encode())
            self._verdict = runtime.Ending(supervisor.START_FAILED, "StartError", details)

    def _finish(self) -> None:
        for _ in range(_READS_THAT_EMPTY_A_PIPE):
            if not self._read_output():
                break
        for stream in (self._output, self._channel):
            self._loop.remove_reader(stream)
            stream.close()
        code = self._supervisor.wait()  # Its socket closes only as it exits.
        self.ended.set_result(None)
        self._on_end(self._verdict or runtime.Ending(code if code >= 0 else runtime.KILLED))


def advice(why_not_started: str) -> str:
    if why_not_started.startswith("exec:"):
        return _START_ADVICE
    return _CLASH_ADVICE if root.CLASH in why_not_started else _SET_UP_ADVICE

"""A container that runs as real processes."""

import asyncio
import contextlib
import dataclasses
import errno
import os
import signal
import socket
from collections.abc import Callable, Sequence

from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import runtime, stdio
from fake_apiserver._node.local import child, commands
from fake_apiserver._scenario import outcomes

# Those of a container's supervisor, in the order in which they can be joined.
_NAMESPACES = ("user", "net", "uts", "ipc", "pid_for_children", "mnt")


class Execution:
    """A `runtime.Execution`, and its own `runtime.Access`."""

    def __init__(
        self,
        plan: commands.Plan,
        *,
        on_output: Callable[[bytes], None],
        on_end: Callable[[runtime.Ending], None],
        stdin: bool = False,
        tty: bool = False,
    ) -> None:
        self._plan = plan
        self._on_output = on_output
        self._on_end = on_end
        self._awaited: tuple[bytes, Callable[[], None]] | None = None
        self._recent = b""
        self._further: set[child.Process] = set()
        self._ending: runtime.Ending | None = None
        self.is_running = True  # Until it has ended, or is being killed.
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.is_isolated = bool(plan.process.namespaces)
        self.console = stdio.Console(tty=tty, on_output=self._note_output) if stdin or tty else None
        spec = plan.process
        with contextlib.ExitStack() as on_failure:
            if self.console:
                on_failure.callback(self.console.close)
                spec = dataclasses.replace(spec, streams=self.console.stdio.theirs)
            self._main = child.Process(spec, on_output=self._note_output, on_end=self._note_end)
            on_failure.pop_all()

    @property
    def access(self) -> runtime.Access:
        return self

    def follow(self, outcome: outcomes.Logged | outcomes.Run) -> None:
        if isinstance(outcome, outcomes.Hang):
            self.signal(signal.SIGSTOP)

    def signal(self, number: int, on_dropped: Callable[[], None] | None = None) -> None:
        self._main.signal(number, on_dropped)

    def end(self, ending: runtime.Ending) -> None:
        self.is_running = False
        self._main.end(ending)

    def when_logged(self, text: str, callback: Callable[[], None]) -> None:
        if text:
            self._awaited = (text.encode(), callback)
        else:
            callback()

    async def connect(self, host: str, port: int) -> socket.socket:
        return await self._plan.connect(host, port)

    async def stacks(self) -> list[Object]:
        from fake_apiserver._node.local import stacks  # Few runs stall.

        return await stacks.below(self._main.pid) if self.is_running else []

    async def exec(
        self,
        argv: Sequence[str],
        *,
        on_output: Callable[[bytes], None],
        streams: Sequence[int] = (),
    ) -> int:
        await asyncio.wait([self._main.started])
        not_running = OSError(errno.ESRCH, "the container is not running")
        if not self.is_running:
            raise not_running
        result: asyncio.Future[runtime.Ending] = asyncio.get_running_loop().create_future()

        def note_end(ending: runtime.Ending) -> None:
            self._further.remove(process)
            if not result.cancelled():
                result.set_result(ending)
            self._report_if_gone()

        main = self._plan.process
        with contextlib.ExitStack() as stack:
            joined = []
            for kind in _NAMESPACES if main.namespaces else ():
                try:
                    joined.append(os.open(f"/proc/{self._main.pid}/ns/{kind}", os.O_RDONLY))
                except FileNotFoundError:  # It has ended just now.
                    raise not_running from None
                stack.callback(os.close, joined[-1])
            spec = child.ProcessSpec(self._plan.adapt(argv), main.env, main.cwd)
            spec = dataclasses.replace(spec, streams=streams, namespaces=joined)
            process = child.Process(spec, on_output=on_output, on_end=note_end)
        self._further.add(process)
        try:
            ending = await result
        finally:
            process.end(runtime.Ending(runtime.KILLED))
        if ending.reason == "StartError":
            raise OSError(errno.ENOEXEC, f"{ending.message}. {child.advice(ending.message)}")
        return ending.code

    def _note_output(self, data: bytes) -> None:
        self._on_output(data)
        if self._awaited is not None:
            text, callback = self._awaited
            if text in self._recent + data:
                self._awaited = None
                callback()
            self._recent = (self._recent + data)[-len(text) :]

    def _note_end(self, ending: runtime.Ending) -> None:
        self._ending, self.is_running = ending, False
        if self.console:
            self.console.close()
        for each in self._further:
            each.end(runtime.Ending(runtime.KILLED))
        self._report_if_gone()

    def _report_if_gone(self) -> None:
        if self._ending is not None and not self._further:
            self.ended.set_result(None)
            self._on_end(self._ending)

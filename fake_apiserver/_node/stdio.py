"""The standard streams of a process that a client talks to: three pipes, or a terminal."""

import asyncio
import contextlib
import fcntl
import os
import struct
import termios
import weakref
from collections.abc import Callable

from _dist_test_formats import temporary
from fake_apiserver._machinery import streams

_READ_BYTES = 64 * 1024
_READS_THAT_EMPTY_A_PIPE = 16
_MOST_CHUNKS_UNSENT = 16
_MOST_EARLY_BYTES = 1 << 20

_in_use: "weakref.WeakSet[Stdio]" = weakref.WeakSet()


class Stdio:
    """Owns both ends.

    Attributes:
        theirs: The file descriptors for the process's input, output and error.
        outputs: Ours, by the number of their stream.
    """

    def __init__(self, *, tty: bool) -> None:
        self.is_tty = tty
        self._writing = asyncio.Lock()
        self._open: set[int] = set()
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            with temporary.no_fork:
                _in_use.add(self)
                self._input, self.theirs, self.outputs = self._make_ends()
            on_failure.pop_all()
        for ours in (self._input, *self.outputs.values()):
            os.set_blocking(ours, False)

    async def feed(self, client: streams.Client) -> None:
        """Passes on all of a client's input, and drops what can no longer be written."""
        while data := await client.read():
            async with self._writing:
                with contextlib.suppress(OSError):
                    await self._write(memoryview(data))

    async def end_input(self) -> None:
        """A terminal's input has no end."""
        async with self._writing:
            if not self.is_tty:
                self._close(self._input)

    async def copy(self, stream: int, client: streams.Client) -> None:
        """Sends one output to a client, until all who could write to it have closed it."""
        loop, descriptor = asyncio.get_running_loop(), self.outputs[stream]
        while True:
            await _until_ready(descriptor, loop.add_reader, loop.remove_reader)
            if (data := self.read(stream)) == b"":
                return
            await client.write(stream, data or b"")

    def read(self, stream: int) -> bytes | None:
        """Returns None if there is nothing yet, and no bytes at the end."""
        try:
            return os.read(self.outputs[stream], _READ_BYTES)
        except BlockingIOError:
            return None
        except OSError:  # So ends a terminal on Linux.
            return b""

    def resize(self, rows: int, columns: int) -> None:
        if self.is_tty and self._input in self._open:
            fcntl.ioctl(self._input, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def close_theirs(self) -> None:
        self._close(*self.theirs)

    def close(self) -> None:
        self._close(*self._open)

    def leave_to_the_parent(self) -> None:
        """In a forked child. It shares the loop's poller with its parent, so that is left alone."""
        while self._open:
            os.close(self._open.pop())

    def _make_ends(self) -> tuple[int, list[int], dict[int, int]]:
        if self.is_tty:
            master, slave = self._keep(*os.openpty())
            return master, [slave] * 3, {streams.STDOUT: master}
        stdin, stdout, stderr = (self._keep(*os.pipe()) for _ in range(3))
        outputs = {streams.STDOUT: stdout[0], streams.STDERR: stderr[0]}
        return stdin[1], [stdin[0], stdout[1], stderr[1]], outputs

    async def _write(self, data: memoryview) -> None:
        loop = asyncio.get_running_loop()
        while data and self._input in self._open:
            try:
                data = data[os.write(self._input, data) :]
            except BlockingIOError:
                await _until_ready(self._input, loop.add_writer, self._stop_writing)

    def _stop_writing(self, descriptor: int) -> None:
        if descriptor in self._open:  # Else the number may be another's by now.
            asyncio.get_running_loop().remove_writer(descriptor)

    def _keep(self, *descriptors: int) -> list[int]:
        """Moves them above 2, where they are not if this process has closed its own streams."""
        kept = []
        for each in descriptors:
            kept.append(each if each > 2 else fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 3))
            if each != kept[-1]:
                os.close(each)
        self._open.update(kept)
        return kept

    def _close(self, *descriptors: int) -> None:
        loop = asyncio.get_running_loop()
        for each in self._open.intersection(descriptors):
            loop.remove_reader(each)
            loop.remove_writer(each)
            with temporary.no_fork:
                self._open.remove(each)
                os.close(each)


class Console:
    """The streams of a container with `stdin` or `tty`, to which clients come and go."""

    def __init__(self, *, tty: bool, on_output: Callable[[bytes], None]) -> None:
        self.stdio = Stdio(tty=tty)
        self._on_output = on_output
        self._backlogs: list[asyncio.Queue[tuple[int, bytes] | None]] = []
        self._early: list[tuple[int, bytes]] = []  # What came before the first client.
        self._room_for_early = _MOST_EARLY_BYTES
        self._is_closed = False
        self._is_reading = False
        self._pace()

    async def follow(self, client: streams.Client, *, from_start: bool) -> None:
        """Sends a client the output up to the container's end. Only the first can get its start."""
        backlog: asyncio.Queue[tuple[int, bytes] | None] = asyncio.Queue()
        for early in self._early if from_start else ():
            backlog.put_nowait(early)
        self._early, self._room_for_early = [], 0
        if self._is_closed:
            backlog.put_nowait(None)
        self._backlogs.append(backlog)
        try:
            while item := await backlog.get():
                await client.write(*item)
                self._pace()
        finally:
            self._backlogs.remove(backlog)
            self._pace()

    def close(self) -> None:
        """Takes in what the container wrote last."""
        self._is_closed = True
        for stream in self.stdio.outputs:
            for _ in range(_READS_THAT_EMPTY_A_PIPE):
                self._read(stream)
        self.stdio.close()
        for backlog in self._backlogs:
            backlog.put_nowait(None)

    def _read(self, stream: int) -> None:
        if data := self.stdio.read(stream):
            self._on_output(data)
            if self._room_for_early > 0:
                self._early.append((stream, data))
                self._room_for_early -= len(data)
            else:
                self._early.clear()
            for backlog in self._backlogs:
                backlog.put_nowait((stream, data))
            self._pace()

    def _pace(self) -> None:
        """A slow client holds the container up, as on a real node."""
        has_room = all(each.qsize() < _MOST_CHUNKS_UNSENT for each in self._backlogs)
        if self._is_closed or has_room == self._is_reading:
            return
        loop, self._is_reading = asyncio.get_running_loop(), has_room
        for stream, descriptor in self.stdio.outputs.items():
            if has_room:
                loop.add_reader(descriptor, self._read, stream)
            else:
                loop.remove_reader(descriptor)


async def _until_ready(
    descriptor: int,
    watch: Callable[[int, Callable[[], None]], None],
    unwatch: Callable[[int], object],
) -> None:
    is_ready = asyncio.Event()
    watch(descriptor, is_ready.set)
    try:
        await is_ready.wait()
    finally:
        unwatch(descriptor)


def _close_in_child() -> None:
    """A stream has no end while a child that the user's code has forked holds it open."""
    for each in _in_use:
        each.leave_to_the_parent()


os.register_at_fork(after_in_child=_close_in_child)

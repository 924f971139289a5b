"""What a thread of the code under test waits for."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import os
import select
import sys
import threading
import time
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from dist_test._fast_forward import patches

# Taken before anything is replaced.
real_monotonic: Callable[[], float] = patches.original(time.monotonic)
real_poll = patches.original(select.poll)

MICROSECONDS = 1_000_000
_STANDARD_LIBRARY = os.path.dirname(threading.__file__)  # noqa: PTH120 - Compared as text.


def microseconds(timestamp: float) -> int:
    """Rounds as `datetime` does. Scaling the whole timestamp would round it twice."""
    seconds, fraction = divmod(timestamp, 1)
    return int(seconds) * MICROSECONDS + round(fraction * MICROSECONDS)


@dataclasses.dataclass(eq=False)
class Wait:
    """One blocking call.

    A thread takes what it has waited for only after it counts as running again. So while all
    threads wait, `is_over` tells for certain, and from any thread, whether one could go on.

    Attributes:
        is_ready: Tells whether the call could return. It must not block, or take anything.
        files: The descriptors that end the wait, each with its events for `poll`.
        deadline: When it times out, in microseconds of the cluster's time.
        real_deadline: When a socket's timeout ends it, by `real_monotonic`.
        is_in_flight: It awaits an answer from outside, so time must not jump.
        reads_cluster: One of the files is a connection to the cluster.
        is_selector: Its deadline may be that of any timer, such as one that cancels a read.
        is_for_work: It is a pool's idle worker.
        client: The dist-test client that it waits for.
    """

    is_ready: Callable[[], bool] | None = None
    files: Mapping[int, int] = dataclasses.field(default_factory=dict)
    deadline: int | None = None
    real_deadline: float | None = None
    is_in_flight: bool = False
    reads_cluster: bool = False
    is_selector: bool = False
    is_for_work: bool = False
    client: object = None

    def is_over(self) -> bool:
        """Whether what it waits for has come. Its deadline is another matter."""
        if self.is_ready is not None and self.is_ready():
            return True
        return bool(self.files) and poll(self.files, 0)


class Member:
    """A thread of the code under test.

    Attributes:
        wait: None while it runs.
        turn: Orders the waits by when they began.
        ending: What the wait is to return or raise.
        is_adopted: It is older than the run, so will not announce its end.
        is_dormant: Tells whether such a thread is still in a wait that began before the run.
    """

    def __init__(self, thread: threading.Thread) -> None:
        self.thread = thread
        self.wait: Wait | None = None
        self.turn = 0
        self.ending: tuple[Wait, BaseException | None] | None = None
        self.is_dormant: Callable[[], bool] | None = None
        self.is_adopted = self.has_ended = False
        self.bell = Bell()

    def place(self) -> str:
        """Names the thread, and the line that it is at, in the user's own code if possible."""
        return f"{self.thread.name} at {_line(frames_of(self.thread))}"

    def places_of_wait(self) -> list[str]:
        """Names the lines of its asyncio tasks, if it has any, since its own is `asyncio.run`."""
        lines = {_line(frames) for frames in tasks_of(self.thread) if not _awaits_a_task(frames[0])}
        return [f"{self.thread.name} at {line}" for line in sorted(lines)] or [self.place()]


def _line(frames: Iterable[types.FrameType]) -> str:
    own, installed = [], []
    for frame in frames:
        file = frame.f_code.co_filename
        line = f"{file}:{frame.f_lineno}, in {frame.f_code.co_name}"
        if "-packages" in file:
            installed.append(line)
        elif not file.startswith((_STANDARD_LIBRARY, "<frozen")):
            own.append(line)
    return (own or installed or ["no line of its own"])[0]


def _awaits_a_task(frame: types.FrameType) -> bool:
    """As a lock, a queue or a task group does. That other task is the one that keeps it waiting."""
    module = frame.f_globals.get("__name__") or ""
    return module.startswith("asyncio.") and frame.f_code.co_name != "sleep"


class Bell:
    """Wakes a thread that also polls other descriptors."""

    def __init__(self) -> None:
        self._out, self._in = os.pipe()
        os.set_blocking(self._in, False)
        os.set_blocking(self._out, False)

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        # Not sooner, or a late `ring` could write to whatever took the number.
        close(self._in)
        close(self._out)

    def ring(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._in, b"!")

    def listen(self, seconds: float, files: Mapping[int, int] = {}) -> None:
        """Returns at a ring since the last call, at an event on the files, or after that long."""
        if poll({**files, self._out: select.POLLIN}, seconds):
            with contextlib.suppress(BlockingIOError):
                os.read(self._out, 4096)


def poll(files: Mapping[int, int], real_seconds: float) -> bool:
    poller = real_poll()
    for descriptor, events in files.items():
        poller.register(descriptor, events)
    return bool(poller.poll(max(0, real_seconds) * 1000))


def stack(frame: types.FrameType | None) -> Iterator[tuple[str, types.FrameType]]:
    """Yields each frame with its module's name, innermost first, but for this package's own."""
    while frame is not None:
        module = frame.f_globals.get("__name__") or ""
        if not module.startswith(f"{__package__}.") or module.endswith("_test"):
            yield module, frame
        frame = frame.f_back


def stack_of(thread: threading.Thread) -> Iterator[tuple[str, types.FrameType]]:
    # Some releases of Python 3.11 deadlock if a `threading.local` is collected during this call.
    if was_collecting := gc.isenabled():
        gc.disable()
    try:
        return stack(sys._current_frames().get(thread.ident or 0))
    finally:
        if was_collecting:
            gc.enable()


def frames_of(thread: threading.Thread) -> list[types.FrameType]:
    return [frame for _, frame in stack_of(thread)]


def tasks_of(thread: threading.Thread) -> Iterator[list[types.FrameType]]:
    """Yields the frames of each task, innermost first, if the thread waits in an asyncio loop."""
    for module, frame in stack_of(thread):
        if (module, frame.f_code.co_name) == ("asyncio.base_events", "_run_once"):
            for task in sys.modules["asyncio"].all_tasks(frame.f_locals["self"]):
                if frames := list(_awaiting(task.get_coro())):
                    yield frames[::-1]


def _awaiting(coroutine: Any) -> Iterator[types.FrameType]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame
        coroutine = coroutine.cr_await

"""Has a fork wait until our threads are between two pieces of work.

A child gets every lock as it was, but only the thread that forked. It would wait for ever for
one that another thread held, such as that of a module being imported, or one of OpenSSL's.
"""

import asyncio

# The hooks of `thread` and `temporary` take locks that our threads need, so they must run after
# ours, and hooks run last to first. Besides, asyncio would load `thread` only at its first use,
# and a fork under way would then run half of that module's hooks.
import concurrent.futures.thread  # noqa: F401
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from _dist_test_formats import temporary  # noqa: F401

_Result = TypeVar("_Result")

# In real seconds. A caller's callback may keep a loop waiting for the very thread that forks.
_PATIENCE = 15

_forking = threading.Lock()
_under_way: set["Work"] = set()
_exiting: set[Path] = set()
_local = threading.local()


class Work:
    """What one thread does between `begin` and `end`. It may begin again and again."""

    def __init__(self) -> None:
        self._running = threading.Lock()
        self._thread: int | None = None

    def begin(self) -> None:
        if not hasattr(_local, "exit"):
            _local.exit = _ThreadExit()
        has_waited_out_forks = _forking.acquire(timeout=_PATIENCE)
        self._running.acquire()
        self._thread = threading.get_ident()
        _under_way.add(self)
        if has_waited_out_forks:
            _forking.release()

    def end(self) -> None:
        if self._thread is not None:
            self._thread = None
            _under_way.discard(self)
            self._running.release()

    def wait(self) -> None:
        if self._thread != threading.get_ident() and self._running.acquire(timeout=_PATIENCE):
            self._running.release()


class _ThreadExit:
    """Notes that its thread is exiting, as Python then deletes that thread's local values.

    Before Python 3.13, `join` returns while the thread still runs the destructors of C libraries.
    OpenSSL's holds a lock that each new thread needs for its first handshake.
    """

    def __init__(self) -> None:
        self._thread = threading.get_native_id()

    def __del__(self, own_thread: Callable[[], int] = threading.get_native_id) -> None:
        # A forked child, and Python as it shuts down, delete those of other threads too.
        if own_thread() == self._thread != os.getpid() and _forking.acquire(timeout=_PATIENCE):
            _exiting.difference_update([each for each in _exiting if not each.exists()])
            _exiting.add(Path(f"/proc/self/task/{self._thread}"))
            _forking.release()


async def to_thread(function: Callable[[], _Result]) -> _Result:
    """Is `asyncio.to_thread` for work that a fork must wait for."""

    def run() -> _Result:
        work = Work()
        work.begin()
        try:
            return function()
        finally:
            work.end()

    return await asyncio.to_thread(run)


def _wait_for_all() -> None:
    _forking.acquire()
    for work in list(_under_way):
        work.wait()
    deadline = time.clock_gettime(time.CLOCK_MONOTONIC) + _PATIENCE  # Never fast-forwarded.
    while any(map(Path.exists, _exiting)) and time.clock_gettime(time.CLOCK_MONOTONIC) < deadline:
        os.sched_yield()
    _exiting.clear()


def _leave_to_the_parent() -> None:
    _under_way.clear()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_all, after_in_parent=_forking.release, after_in_child=_leave_to_the_parent
    )

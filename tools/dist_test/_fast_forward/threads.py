"""Has threads, locks and queues tell the scheduler when they wait.

Conditions, events, semaphores, `queue.Queue` and futures all wait on a lock.
"""

from __future__ import annotations

import _thread
import concurrent.futures.thread
import functools
import queue
import sys
import threading
import types
import weakref
from collections.abc import Callable
from typing import Any

from dist_test._fast_forward import patches as patching
from dist_test._fast_forward import scheduler as schedulers
from dist_test._fast_forward import waits
from dist_test._fast_forward.patches import Function

_CLIENT = "dist_test._api.background"
# The threads that these modules start keep real time, and so do their own waits.
_REAL_TIME = frozenset([_CLIENT, "fake_apiserver._loop_thread", "pytest_timeout"])
_WAITING_FOR_OTHERS = frozenset(["threading", "concurrent.futures._base"])
_POOL_WORKER = concurrent.futures.thread._worker.__code__


def install(patches: patching.Patches, scheduler: schedulers.Scheduler) -> None:
    locks: dict[Any, Callable[[Any], bool]] = {
        _thread.LockType: lambda lock: not lock.locked(),
        _thread.RLock: lambda lock: _thread.RLock.__repr__(lock).startswith("<unlocked"),
    }
    for kind, is_free in locks.items():
        acquire = _acquire(scheduler, is_free, kind.acquire)
        for name in ("acquire", "__enter__"):
            patches.attribute(kind, name, lambda _, acquire=acquire: acquire)  # type: ignore[misc]
    for owner, name, wrap in (
        (queue.SimpleQueue, "get", _get),
        (threading.Thread, "start", _start),
        (threading.Thread, "_bootstrap_inner", _bootstrap),
        (threading.Thread, "join", _join),
        (concurrent.futures.ThreadPoolExecutor, "submit", _submit),
    ):
        patches.attribute(owner, name, functools.partial(wrap, scheduler))
    if asyncio := sys.modules.get("asyncio"):  # Otherwise no loop is older than the run.
        hand_over = functools.partial(_call_soon_threadsafe, scheduler)
        patches.attribute(asyncio.BaseEventLoop, "call_soon_threadsafe", hand_over)


def _caller() -> tuple[str, types.FrameType | None]:
    """Returns the module and the frame on whose behalf this thread waits."""
    for module, frame in waits.stack(sys._getframe(1)):
        if module not in _WAITING_FOR_OTHERS:
            return module, frame
    return "", None


def _acquire(
    scheduler: schedulers.Scheduler, is_free: Callable[[Any], bool], real: Function
) -> Function:
    def acquire(lock: Any, blocking: bool = True, timeout: float = -1) -> Any:
        if timeout == -1 and real(lock, False):
            return True
        member = scheduler.member()
        if member is None or not blocking or not (timeout == -1 or timeout > 0):
            return real(lock, blocking, timeout)
        module, frame = _caller()
        client = None
        if frame is not None and module == _CLIENT and frame.f_code.co_name == "run":
            # Its timeout only lets signals in, which a parked thread does anyway.
            client, timeout = frame.f_locals["self"], -1
        elif module in _REAL_TIME:
            return real(lock, blocking, timeout)
        deadline = scheduler.deadline(None if timeout == -1 else timeout)
        wait = waits.Wait(functools.partial(is_free, lock), deadline=deadline, client=client)
        while not real(lock, False):
            if not scheduler.park(member, wait):
                return real(lock, True, -1 if deadline is None else scheduler.left(deadline))
        return True

    return acquire


def _get(scheduler: schedulers.Scheduler, real: Function) -> Function:
    def get(items: Any, block: bool = True, timeout: float | None = None) -> Any:
        member = scheduler.member()
        if member is None or not block or not (timeout is None or timeout > 0):
            return real(items, block, timeout)
        wait = waits.Wait(lambda: not items.empty(), deadline=scheduler.deadline(timeout))
        wait.is_for_work = sys._getframe(1).f_code is _POOL_WORKER
        while True:
            try:
                return real(items, False)
            except queue.Empty:
                pass
            if not scheduler.park(member, wait):
                return real(items, True, scheduler.left(wait.deadline))

    return get


def _start(scheduler: schedulers.Scheduler, real: Function) -> Function:
    def start(thread: threading.Thread) -> None:
        is_new = thread.ident is None and scheduler.member() is not None
        member = scheduler.enrol(thread) if is_new and _caller()[0] not in _REAL_TIME else None
        try:
            with scheduler.acting_as(None):  # It waits for the new thread, but only briefly.
                real(thread)
        except Exception:
            if member is not None:
                scheduler.note_end(member)
            raise

    return start


def _bootstrap(scheduler: schedulers.Scheduler, real: Function) -> Function:
    def bootstrap(thread: threading.Thread) -> None:
        member = scheduler.members.get(thread)
        try:
            with scheduler.acting_as(member):
                real(thread)
        finally:
            if member is not None:
                scheduler.note_end(member)

    return bootstrap


def _join(scheduler: schedulers.Scheduler, real: Function) -> Function:
    def join(thread: threading.Thread, timeout: float | None = None) -> None:
        member, joined = scheduler.member(), scheduler.members.get(thread)
        if member and joined and joined is not member and (timeout is None or timeout > 0):
            deadline = scheduler.deadline(timeout)
            wait = waits.Wait(lambda: joined.has_ended or not thread.is_alive(), deadline=deadline)
            timeout = None if scheduler.park(member, wait) else scheduler.left(deadline)
        with scheduler.acting_as(None):
            real(thread, timeout)

    return join


def _submit(scheduler: schedulers.Scheduler, real: Function) -> Function:
    """Takes in the workers of a pool that is older than the run, as a module's pool may be."""

    # From Python 3.13 on, work for a waiting thread skips the queue, which then looks empty.
    submitted: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def is_idle(work: Any, worker: threading.Thread) -> bool:
        is_empty = work.empty() and not any(
            (future := each()) and future._state == "PENDING" and submitted.get(future) is work
            for each in submitted.keyrefs()
        )
        codes = [frame.f_code for _, frame in waits.stack_of(worker)]
        return is_empty and codes[:1] == [_POOL_WORKER]

    def submit(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if scheduler.member() is not None:
            for worker in list(pool._threads):
                scheduler.adopt(worker, functools.partial(is_idle, pool._work_queue, worker))
        future = real(pool, *args, **kwargs)
        submitted[future] = pool._work_queue
        return future

    return submit


def _call_soon_threadsafe(scheduler: schedulers.Scheduler, real: Function) -> Function:
    """Takes in the thread of an event loop that is older than the run, as kr8s keeps one."""

    judged: set[threading.Thread] = set()

    def call_soon_threadsafe(loop: Any, /, *args: Any, **kwargs: Any) -> Any:
        for thread in threading.enumerate() if scheduler.member() else ():
            if thread.ident == loop._thread_id and thread not in judged:
                if _REAL_TIME.isdisjoint(name for name, _ in waits.stack_of(thread)):
                    scheduler.adopt(thread, lambda: False)
                judged.add(thread)
        return real(loop, *args, **kwargs)

    return call_soon_threadsafe

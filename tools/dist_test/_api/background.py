"""An event loop in a thread of its own, behind the synchronous public API."""

import asyncio
import concurrent.futures
import contextlib
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from _dist_test_formats import loops, turns
from dist_test import _errors
from dist_test._process import interrupts

_Result = TypeVar("_Result")


class Background:
    """Runs coroutines for callers in any thread, until it is closed."""

    def __init__(self, on_close: Callable[[], Awaitable[None]]) -> None:
        self._on_close = on_close
        self._owner = os.getpid()
        self._loop = loops.EventLoop(turns.Selector())
        self._closing = asyncio.Event()
        self._lock = threading.RLock()
        self._is_closed = False
        self._thread = threading.Thread(target=self._serve, name="dist-test", daemon=True)
        self._thread.start()

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked child's copy, which has no thread and must remove nothing."""
        return os.getpid() != self._owner

    def run(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        """Blocks until `work` is done. A KeyboardInterrupt cancels it."""
        if self.is_inherited:  # Before the lock, which a fork may have copied while it was held.
            work.close()
            raise _errors.UsageError(
                "This connection belongs to the process that this one was forked from. "
                "Call dist_test.connect() here, and find the job with cluster.job()."
            )
        with self._lock:
            if self._is_closed:
                work.close()
                raise _errors.UsageError("The connection to the cluster is closed.")
            future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            while not future.done():
                with contextlib.suppress(TimeoutError):
                    future.exception(interrupts.WAKE_SECONDS)
            return future.result()
        except concurrent.futures.CancelledError:
            raise _errors.UsageError("The connection to the cluster was closed.") from None
        finally:
            future.cancel()

    def read(self, reader: Callable[[], _Result]) -> _Result:
        """Calls `reader` on the loop, where what it reads does not change under it."""

        async def work() -> _Result:
            return reader()

        return self.run(work())

    def post(self, callback: Callable[[], object]) -> None:
        """Schedules `callback` without waiting, so a finalizer may call this from any thread."""
        if self.is_inherited:
            return
        with contextlib.suppress(RuntimeError):  # The loop is closed, so nothing is left to do.
            self._loop.call_soon_threadsafe(callback)

    def close(self, *, wait: bool) -> None:
        """Cancels all work, and then calls `on_close`."""
        if self.is_inherited:
            return
        with self._lock:
            self._is_closed = True
        self.post(self._closing.set)
        if wait and threading.current_thread() is not self._thread:
            self._thread.join()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._until_closed())

    async def _until_closed(self) -> None:
        await self._closing.wait()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
        await self._on_close()
        self._loop.abort_connections()

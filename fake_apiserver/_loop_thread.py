"""Keeps an asynchronous resource open on a loop of its own, for synchronous callers."""

import asyncio
import concurrent.futures
import contextlib
import os
import selectors
import threading
import weakref
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Generic, TypeVar

from fake_apiserver._machinery import event_loop

_Resource = TypeVar("_Resource")
_Result = TypeVar("_Result")

_selectors: weakref.WeakSet[selectors.BaseSelector] = weakref.WeakSet()


class LoopThread(Generic[_Resource]):
    """Enters the context manager before it returns, and raises what that raises.

    A forked child has a copy of this object but not its thread. There, calls are refused and
    `close` does nothing.
    """

    def __init__(self, manager: contextlib.AbstractAsyncContextManager[_Resource], name: str):
        self._owner = os.getpid()
        self._loop = event_loop.EventLoop()
        _selectors.add(self._loop.selector)
        self._runner = asyncio.Runner(loop_factory=lambda: self._loop)
        self._closing = asyncio.Event()
        # Orders calls and `close`, so that no call is handed to a loop that will never run it.
        self._gate = threading.Lock()
        self._is_closed = False
        self._entered: concurrent.futures.Future[_Resource] = concurrent.futures.Future()
        self._failure_on_exit: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=[manager], name=name, daemon=True)
        self._thread.start()
        try:
            self._entered.result()
        except BaseException:  # Ctrl-C too.
            self.close()
            raise

    @property
    def resource(self) -> _Resource:
        """What the context manager yielded."""
        self._check_owner()
        return self._entered.result()

    def call(self, function: Callable[..., _Result], *args: object) -> _Result:
        async def on_loop() -> _Result:
            return function(*args)

        return self.run(on_loop())

    def run(self, coroutine: Coroutine[Any, Any, _Result]) -> _Result:
        try:
            self._check_owner()  # Before the lock, which a fork may have copied while it was held.
            with self._gate:
                if self._is_closed:
                    raise RuntimeError(f"The {self._thread.name} has been closed.")
                future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        except RuntimeError:
            coroutine.close()
            raise
        try:
            return future.result()
        finally:
            future.cancel()  # For a caller that was interrupted.

    def close(self) -> None:
        if os.getpid() != self._owner:
            return
        with self._gate, contextlib.suppress(RuntimeError):  # The loop may be gone already.
            self._is_closed = True
            self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        failure, self._failure_on_exit = self._failure_on_exit, None
        if failure is not None:
            raise failure

    def _check_owner(self) -> None:
        if os.getpid() != self._owner:
            raise RuntimeError(
                f"The {self._thread.name} belongs to the process that this one was forked from. "
                "Reach it through its kubeconfig, or start another here."
            )

    def _run(self, manager: contextlib.AbstractAsyncContextManager[_Resource]) -> None:
        try:
            with self._runner:
                self._runner.run(self._hold_open(manager))
        except Exception as failure:
            if self._entered.done():
                self._failure_on_exit = failure
            else:
                self._entered.set_exception(failure)

    async def _hold_open(self, manager: contextlib.AbstractAsyncContextManager[_Resource]) -> None:
        async with manager as resource:
            self._entered.set_result(resource)
            await self._closing.wait()
        self._loop.abort_connections()


def _drop_sockets() -> None:
    """Lets go of a child's copies. They would keep clients waiting on what the parent closes."""
    with Path(os.devnull).open() as null:
        for selector in _selectors:
            for key in (selector.get_map() or {}).values():
                # Not closed, as the socket's object would later close whatever took its number.
                os.dup2(null.fileno(), key.fd, inheritable=False)
    _selectors.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_sockets)

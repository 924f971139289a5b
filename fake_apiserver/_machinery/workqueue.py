"""Level-triggered reconciling for the components that share the cluster's loop."""

import asyncio
import collections
import functools
import logging
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import errors

_Key = TypeVar("_Key", bound=Hashable)
_logger = logging.getLogger(__name__)

# Real seconds of reconciling after which requests get their turn.
_TIME_SLICE = 0.0005
# In simulated time all wait for the work to be done, and long slices fill the watches' writes.
_TIME_SLICE_WHEN_SIMULATED = 0.02
# A burst is this many pod creates, each within so many real seconds of the one before.
_BURST_LENGTH, _BURST_GAP = 32, 0.02
_LONGEST_GIVING_WAY = 3.0
_FIRST_RETRY_DELAY = 1.0
_LONGEST_RETRY_DELAY = 60.0


class Dispatcher:
    """Runs the work of all queues in the order it was asked for, and knows when none is left."""

    def __init__(self, loop: asyncio.AbstractEventLoop, clock: clocks.Clock) -> None:
        self._loop = loop
        self._clock = clock
        self._work: collections.deque[Callable[[], None]] = collections.deque()
        self._idle = asyncio.Event()
        self._idle.set()
        self._busy_since = self._latest_create = 0.0
        self._creates_in_a_row = 0

    @property
    def is_idle(self) -> bool:
        return self._idle.is_set()

    async def idle(self) -> None:
        await self._idle.wait()

    def queue(self, reconcile: Callable[[_Key], None]) -> "WorkQueue[_Key]":
        return WorkQueue(reconcile, self._submit, self._clock)

    def note_create(self) -> None:
        """Lets a client's burst of new pods go first. A real cluster's components lag it too."""
        now = time.monotonic()
        is_close = now - self._latest_create < _BURST_GAP
        self._creates_in_a_row = self._creates_in_a_row + 1 if is_close else 1
        self._latest_create = now

    def _submit(self, work: Callable[[], None]) -> None:
        self._work.append(work)
        if self._idle.is_set():
            self._idle.clear()
            self._busy_since = time.monotonic()
            self._loop.call_soon(self._run_slice)

    def _run_slice(self) -> None:
        now = time.monotonic()
        if self._creates_in_a_row >= _BURST_LENGTH:
            resume = min(self._latest_create + _BURST_GAP, self._busy_since + _LONGEST_GIVING_WAY)
            if resume > now:
                self._loop.call_later(resume - now, self._run_slice)
                return
        deadline = now + (_TIME_SLICE_WHEN_SIMULATED if self._clock.simulated else _TIME_SLICE)
        self._work.popleft()()
        while self._work and time.monotonic() < deadline:
            self._work.popleft()()
        if self._work:
            self._loop.call_soon(self._run_slice)
        else:
            self._idle.set()


class WorkQueue(Generic[_Key]):
    """Calls `reconcile(key)` once, soon, however often the key was added meanwhile.

    A reconcile that raises is tried again, with back-off on the cluster's clock.
    """

    def __init__(
        self,
        reconcile: Callable[[_Key], None],
        submit: Callable[[Callable[[], None]], None],
        clock: clocks.Clock,
    ) -> None:
        self._reconcile = reconcile
        self._submit = submit
        self._clock = clock
        self._waiting: set[_Key] = set()
        self._timers: dict[_Key, clocks.Timer] = {}
        self._retry_delays: dict[_Key, float] = {}

    def add(self, key: _Key) -> None:
        if key not in self._waiting:
            self._waiting.add(key)
            self._submit(functools.partial(self._run, key))

    def add_at(self, key: _Key, when: float) -> None:
        """Adds the key at a time, or sooner if it is wanted sooner.

        Any reconcile of the key cancels this, so each one asks anew for the wake-up it needs.
        """
        if timer := self._timers.get(key):
            if timer.when <= when:
                return
            timer.cancel()
        self._timers[key] = self._clock.call_at(when, functools.partial(self.add, key))

    def _run(self, key: _Key) -> None:
        self._waiting.discard(key)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        try:
            self._reconcile(key)
        except errors.ApiError as refusal:
            _logger.debug("Reconciling %s was refused: %s", key, refusal)
            self._retry(key)
        except Exception:
            _logger.exception("Reconciling %s failed.", key)
            self._retry(key)
        else:
            self._retry_delays.pop(key, None)

    def _retry(self, key: _Key) -> None:
        delay = self._retry_delays.get(key, _FIRST_RETRY_DELAY)
        self._retry_delays[key] = min(2 * delay, _LONGEST_RETRY_DELAY)
        self.add_at(key, self._clock.now() + delay)

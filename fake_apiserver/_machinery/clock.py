"""The cluster's one source of time."""

import asyncio
import contextlib
import dataclasses
import heapq
import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator

_logger = logging.getLogger(__name__)
_SMALLEST_HEAP_TO_COMPACT = 256


def _uptime() -> float:
    """Stays real on a fast-forwarded thread, as `time.monotonic` does not."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


@dataclasses.dataclass(order=True, slots=True)
class Timer:
    when: float
    sequence: int
    callback: Callable[[], object] | None = dataclasses.field(compare=False)

    def cancel(self) -> None:
        self.callback = None


def last_due(*timers: Timer | None) -> float:
    """Returns when the last of these fires, or 0 if none is still to fire."""
    return max((each.when for each in timers if each and each.callback), default=0)


class Clock:
    """Tells the time and fires timers, in wall time or in simulated time.

    Simulated time stands still between jumps, so that a run does not depend on the
    speed of the machine. Only `now` may be used from other threads than the loop's.

    Attributes:
        has_news: Something that no revision shows has happened, so the next step does not jump.
        is_leased: The code under test moves the clock, so all that can wake it needs a timer.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, *, simulated: bool = False) -> None:
        self.has_news = False
        self.is_leased = False
        self._loop = loop
        self._timers: list[Timer] = []
        self._compact_at = _SMALLEST_HEAP_TO_COMPACT
        self._sequence = itertools.count()
        self._alarm: asyncio.TimerHandle | None = None
        self._holds = 0
        self._offset = time.time() - _uptime()
        # A whole second, so that timestamps round the same way in every run.
        self._stopped_at: float | None = float(int(time.time())) if simulated else None

    @property
    def simulated(self) -> bool:
        return self._stopped_at is not None

    @property
    def held(self) -> bool:
        return self._holds > 0

    def now(self) -> float:
        """Returns seconds since the epoch."""
        stopped_at = self._stopped_at
        return _uptime() + self._offset if stopped_at is None else stopped_at

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        return self.call_at(self.now() + delay, callback)

    def call_at(self, when: float, callback: Callable[[], object]) -> Timer:
        """Schedules a callback. Timers of one instant fire in the order they were set."""
        if len(self._timers) >= self._compact_at:
            self._drop_cancelled_timers()
        timer = Timer(when, next(self._sequence), callback)
        heapq.heappush(self._timers, timer)
        if self._timers[0] is timer:
            self._loop.call_soon(self._fire_due_timers)
        return timer

    def next_due(self) -> float | None:
        """Returns the time of the earliest live timer."""
        while self._timers and self._timers[0].callback is None:
            heapq.heappop(self._timers)
        return self._timers[0].when if self._timers else None

    def jump_to(self, when: float) -> None:
        """Moves forward, never back, and fires the timers that are then due."""
        if self._stopped_at is None:
            self._offset += max(0.0, when - self.now())
        else:
            self._stopped_at = max(self._stopped_at, when)
        self._fire_due_timers()

    def stand_still(self) -> None:
        """Turns to simulated time, at the next whole second."""
        if self._stopped_at is None:
            self._stopped_at = float(math.ceil(self.now()))
            self._fire_due_timers()

    def follow_wall_time(self) -> None:
        """Lets time flow on from the present reading, for clients that cannot jump."""
        self._offset = self.now() - _uptime()
        self._stopped_at = None
        self._fire_due_timers()

    @contextlib.contextmanager
    def hold(self) -> Iterator[None]:
        """Marks a span in which something real runs, which a jump would leave behind."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    def _drop_cancelled_timers(self) -> None:
        self._timers = [timer for timer in self._timers if timer.callback is not None]
        heapq.heapify(self._timers)
        self._compact_at = max(_SMALLEST_HEAP_TO_COMPACT, 2 * len(self._timers))

    def _fire_due_timers(self) -> None:
        now = self.now()
        while self._timers and self._timers[0].when <= now:
            timer = heapq.heappop(self._timers)
            callback, timer.callback = timer.callback, None
            if callback is None:
                continue
            try:
                callback()
            except Exception:
                _logger.exception("A timer's callback failed.")
        if self._alarm is not None:
            self._alarm.cancel()
            self._alarm = None
        if not self.simulated and (due := self.next_due()) is not None:
            self._alarm = self._loop.call_later(due - self.now(), self._fire_due_timers)

"""Decides when waits are drawn out, so that a loop soon comes to a deadline that is days away.

Only a loop that goes on as before may be hurried. What follows it, such as a clean-up with a
limit of two minutes or a second job, would be misled by a sleep that lasts for hours.
"""

from __future__ import annotations

import collections
import threading
from collections.abc import Iterable

from dist_test._fast_forward import counters, waits
from dist_test._fast_forward.waits import MICROSECONDS

LIMIT = 30 * 24 * 3600 * MICROSECONDS
# A wait lasts at least this share of the time so far.
_SHARE = 0.05
# No more of one jump counts against the time limit, so that a long timeout can run out.
_MOST_COUNTED = 300 * MICROSECONDS
# For each sort of write. A loop that writes at every turn must be hurried in the end.
_MOST_PAUSES = 5
# Writes this close together make one pause.
_BURST = 60 * MICROSECONDS


class Hurry:
    """Begins after a calm, and pauses for another whenever the code does something new.

    All times are in microseconds of the cluster's clock.
    """

    def __init__(self, began: int, calm: int) -> None:
        self._began, self._calm = began, calm
        self._resumes_at = began + calm
        self._pauses: collections.Counter[str] = collections.Counter()
        self._lines: set[object] = set()
        self._reading: counters.Reading | None = None

    def note_write(self, sort: str, now: int) -> None:
        is_news = now + self._calm > self._resumes_at + _BURST
        if self._lines and is_news and self._pauses[sort] < _MOST_PAUSES:
            self._pauses[sort] += 1
            self._pause(now)

    def shortest_wait_ends(self, threads: Iterable[threading.Thread], now: int) -> int:
        """Returns the time before which no wait is to end. All threads must be waiting."""
        if now < self._resumes_at:
            return now
        threads = list(threads)
        lines = {
            (frame.f_code, frame.f_lineno)
            for thread in threads
            for frames in (waits.frames_of(thread), *waits.tasks_of(thread))
            for frame in frames
        }
        has_moved_on = bool(self._lines) and not lines <= self._lines
        self._lines |= lines
        if has_moved_on:
            self._pause(now)
            return now
        self._reading = self._reading or counters.Reading(threads, now / MICROSECONDS)
        return min(now + round((now - self._began) * _SHARE), self._began + LIMIT)

    def counted(self, start: int, end: int) -> int:
        """Returns how much of a wait that the code asked for counts against its time limit."""
        return min(end, max(start, self._resumes_at) + _MOST_COUNTED) - start

    def has_met_a_counter(self, threads: Iterable[threading.Thread], now: int) -> bool:
        if self._reading is None:
            return False
        return counters.Reading(threads, now / MICROSECONDS).has_counted_since(self._reading)

    def _pause(self, now: int) -> None:
        self._resumes_at, self._reading = now + self._calm, None

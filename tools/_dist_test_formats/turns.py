"""Lets the event loops of a process run one at a time, each until it has nothing left to do.

Two busy threads would hand Python's lock back and forth at every system call. A client and its
embedded cluster make many, and the switches cost them a tenth of their processor time.
"""

import contextlib
import selectors
import threading
import time

from _dist_test_formats import forks

_SECONDS_BETWEEN_POLLS = 0.0005


class Turn:
    """Orders work, and guards no data.

    Whoever has waited for `patience` real seconds takes it, so none can starve or deadlock.
    """

    def __init__(self, patience: float = 0.02) -> None:
        self.holder: object = None
        self._patience = patience
        self._lock = threading.Lock()

    def take(self, taker: object) -> None:
        self._lock.acquire(timeout=self._patience)
        self.holder = taker

    def pass_on(self, giver: object) -> None:
        if self.holder is giver:
            self.holder = None
            with contextlib.suppress(RuntimeError):  # It was passed on just as `giver` took it.
                self._lock.release()


_OF_THE_PROCESS = Turn()


class Selector(selectors.DefaultSelector):
    """Its loop has the turn whenever it is not blocked. Forks wait until it is in `poll`."""

    def __init__(self, turn: Turn = _OF_THE_PROCESS) -> None:
        super().__init__()
        self._turn = turn
        self._callbacks = forks.Work()
        self._next_poll = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        """A loop with callbacks to run asks with 0, so often that it need not poll each time."""
        return [] if timeout == 0 and _now() < self._next_poll else self.poll(timeout)

    def poll(self, timeout: float | None) -> list[tuple[selectors.SelectorKey, int]]:
        self._callbacks.end()
        events = self._select_in_turn(timeout)
        self._callbacks.begin()
        self._next_poll = _now() + _SECONDS_BETWEEN_POLLS
        return events

    def close(self) -> None:
        self._callbacks.end()
        self._turn.pass_on(self)
        super().close()

    def _select_in_turn(self, timeout: float | None) -> list[tuple[selectors.SelectorKey, int]]:
        if self._turn.holder is self and ((events := super().select(0)) or timeout == 0):
            return events
        self._turn.pass_on(self)
        events = super().select(timeout)
        self._turn.take(self)
        return events


def _now() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)  # Tests freeze `time.monotonic`.

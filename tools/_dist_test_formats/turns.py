"""Lets the event loops of a process run one at a time, each until it has nothing left to do.

Two busy threads would hand Python's lock back and forth at every system call. A client and its
embedded cluster make many, and the switches cost them a tenth of their processor time.
"""

import collections
import contextlib
import selectors
import threading
import time

from _dist_test_formats import forks

_SECONDS_BETWEEN_POLLS = 0.0005


class Turn:
    """Orders work, first come first served. It guards no data, so a race costs only time.

    Whoever has waited for `patience` real seconds takes it, so none can starve or deadlock.
    """

    def __init__(self, patience: float = 0.02) -> None:
        self.holder: object = None
        self._patience = patience
        self._line: collections.deque[tuple[object, threading.Lock]] = collections.deque()

    def take(self, taker: object) -> None:
        (gate := threading.Lock()).acquire()
        self._line.append((taker, gate))
        if self.holder is None or not gate.acquire(timeout=self._patience):
            with contextlib.suppress(ValueError):  # It has just been given the turn.
                self._line.remove((taker, gate))
            self.holder = taker

    def pass_on(self, giver: object) -> bool:
        """Returns whether another was waiting for it."""
        if self.holder is not giver:
            return False
        self.holder = None
        try:
            self.holder, gate = self._line.popleft()
        except IndexError:
            return False
        gate.release()
        return True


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
        began = _now()
        if self._turn.pass_on(self):
            # The other will most likely write to us. On the sockets, that would wake us too soon.
            self._turn.take(self)
            if events := super().select(0):
                return events
            self._turn.pass_on(self)
        events = super().select(timeout and timeout - (_now() - began))
        self._turn.take(self)
        return events


def _now() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)  # Tests freeze `time.monotonic`.

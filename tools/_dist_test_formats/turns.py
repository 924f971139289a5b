"""Lets the event loops of a process run one at a time, each until it has nothing left to do.

Two busy threads would hand Python's lock back and forth at every system call. A client and its
embedded cluster make many, and the switches cost them a tenth to a fifth of their processor time.
"""

import contextlib
import selectors
import threading

# Real seconds. A loop that has waited this long takes the turn, so none can starve or deadlock.
_PATIENCE = 0.02


class Selector(selectors.DefaultSelector):
    """Its loop has the turn whenever it is not blocked. That orders work, and guards no data."""

    _turn = threading.Lock()
    _holder: "Selector | None" = None

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if Selector._holder is self and ((events := super().select(0)) or timeout == 0):
            return events
        self._pass_the_turn()
        events = super().select(timeout)
        self._turn.acquire(timeout=_PATIENCE)
        Selector._holder = self
        return events

    def close(self) -> None:
        self._pass_the_turn()
        super().close()

    def _pass_the_turn(self) -> None:
        if Selector._holder is self:
            Selector._holder = None
            with contextlib.suppress(RuntimeError):  # It was passed on just as this loop took it.
                self._turn.release()

"""Lets a library clean up before a signal ends the process that it is a guest in.

Unlike `interrupts`, which serves our own programs, it leaves a program's handlers alone, and the
process still dies of the signal. Off the main thread it does nothing, as Python allows no more.
"""

import atexit
import contextlib
import os
import re
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from dist_test._process import interrupts

# Not a stack, as fixtures and generators may end their blocks in any order.
_blocks: set[object] = set()
_received: list[int] = []
_forking = threading.local()


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Raises Interrupted for a signal that would kill, and lets it kill once no block is open."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    block = object()
    try:
        _blocks.add(block)
        for number in _not_caught_in_c(_with_handler(signal.SIG_DFL)):
            signal.signal(number, _unwind)
        yield
    finally:
        _blocks.discard(block)
        if not _blocks:
            _resume()


@contextlib.contextmanager
def postponed(notify: Callable[[str], None]) -> Iterator[None]:
    """Lets a clean-up finish before a signal has its default effect, unless the signal repeats."""
    came: list[int] = []
    owner, postpone = os.getpid(), interrupts.Postponement(notify)

    def handle(number: int) -> None:
        if os.getpid() == owner:
            came.append(number)
            postpone(number)
        else:  # Another thread has forked meanwhile.
            is_ctrl_c = number == signal.SIGINT
            signal.signal(number, signal.default_int_handler if is_ctrl_c else signal.SIG_DFL)
            signal.raise_signal(number)

    with deferred():
        try:
            with interrupts.handled_by(handle, _with_handler(_unwind, signal.default_int_handler)):
                yield
        finally:
            if came:  # A program may survive Ctrl-C, so any other signal goes first.
                signal.raise_signal(min(came, key=lambda number: number == signal.SIGINT))


_interrupt = interrupts.without_echoes(interrupts.interrupt)


def _unwind(number: int, _frame: object) -> None:
    _received.append(number)
    if not _blocks:  # The program had saved this handler, and has put it back.
        _resume()
    atexit.register(_resume)  # Some test runners skip their clean-ups after an interrupt.
    _interrupt(number)


def _resume() -> None:
    with contextlib.suppress(ValueError):  # Another thread ends the block, so `_unwind` stays.
        for ours in _with_handler(_unwind):
            signal.signal(ours, signal.SIG_DFL)
    if _received:
        number = _received[0]
        _received.clear()
        signal.raise_signal(number)
        raise SystemExit(128 + number)  # A container's first process is immune to it.


def _with_handler(*handlers: object) -> list[signal.Signals]:
    return [number for number in interrupts.STOPS if signal.getsignal(number) in handlers]


def _not_caught_in_c(numbers: list[signal.Signals]) -> list[signal.Signals]:
    """`getsignal` does not know of the handlers that extensions install, as faulthandler does."""
    with contextlib.suppress(OSError):  # Only Linux tells.
        status = Path("/proc/self/status").read_bytes() if numbers else b""
        if caught := re.search(rb"SigCgt:\s*(\w+)", status):
            return [number for number in numbers if not int(caught[1], 16) & 1 << (number - 1)]
    return numbers


def _before_fork() -> None:
    """Python drops a signal that reaches a new child's handler before these hooks have run."""
    ours = _with_handler(_unwind)
    _forking.blocked = set(ours) - signal.pthread_sigmask(signal.SIG_BLOCK, ours)


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, vars(_forking).pop("blocked", ()))


def _leave_to_the_parent() -> None:
    _blocks.clear()
    _received.clear()
    _resume()
    _after_fork()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork, after_in_child=_leave_to_the_parent
)

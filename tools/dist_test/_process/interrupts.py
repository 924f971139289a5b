"""Turns the signals that ask a process to stop into an exception, so that clean-up runs."""

import concurrent.futures
import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Result = TypeVar("_Result")

# A signal that reaches another thread does not end the main one's wait, so none lasts longer.
WAKE_SECONDS = 0.5
# `timeout`, `uv run` and the like pass on a signal that the whole process group has had already.
_ECHO_SECONDS = 1.0
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(KeyboardInterrupt):
    """A signal asked the process to stop."""

    def __init__(self, number: int = signal.SIGINT) -> None:
        super().__init__(f"interrupted by {signal.Signals(number).name}")
        self.exit_status = 128 + number


def of(interrupt: KeyboardInterrupt) -> Interrupted:
    """Returns Python's own KeyboardInterrupt as an Interrupted."""
    return interrupt if isinstance(interrupt, Interrupted) else Interrupted()


def hold() -> None:
    """Keeps signals waiting until `postponed` takes them. A program calls it before its imports.

    Otherwise a signal would end it before it has voided the results of an earlier run.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)


@contextlib.contextmanager
def handled_by(handler: Callable[[int], None]) -> Iterator[None]:
    """Hands SIGINT, SIGTERM and SIGHUP to `handler`. Off the main thread it does nothing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    numbers = [number for number in _STOPS if number != signal.SIGHUP or not is_under_nohup]
    before = {number: signal.signal(number, lambda n, _: handler(n)) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


def without_echoes(handler: Callable[[int], None]) -> Callable[[int], None]:
    """Returns a handler that drops a signal which comes right after another."""
    last = -math.inf

    def handle(number: int) -> None:
        nonlocal last
        if time.monotonic() - last > _ECHO_SECONDS:
            last = time.monotonic()
            handler(number)

    return handle


def raised() -> contextlib.AbstractContextManager[None]:
    """Raises Interrupted in the main thread when a signal comes."""

    def interrupt(number: int) -> None:
        raise Interrupted(number)

    return handled_by(without_echoes(interrupt))


def as_completed(futures: Iterable[concurrent.futures.Future[_Result]]) -> Iterator[_Result]:
    """Yields results as they come, and those that are ready together in the order given."""
    pending = list(futures)
    while pending:
        done = concurrent.futures.wait(pending, WAKE_SECONDS, "FIRST_COMPLETED").done
        yield from (future.result() for future in pending if future in done)
        pending = [future for future in pending if future not in done]


@contextlib.contextmanager
def postponed(notify: Callable[[str], None] = lambda _: None) -> Iterator[None]:
    """Lets a block, such as a clean-up, finish before a signal takes effect, unless it repeats."""
    first: tuple[int, float] | None = None

    def postpone(number: int) -> None:
        nonlocal first
        if first is None:
            first = number, time.monotonic()
            with contextlib.suppress(RuntimeError):  # The signal came in the middle of a write.
                notify("Cleaning up first; interrupt again to leave at once.")
        elif time.monotonic() - first[1] > _ECHO_SECONDS:
            raise Interrupted(number)

    with handled_by(postpone):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
        yield
    if first:
        raise Interrupted(first[0])

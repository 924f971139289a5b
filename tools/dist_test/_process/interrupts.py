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
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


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
    signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)


@contextlib.contextmanager
def handled_by(handler: Callable[[int], None], stops: Iterable[int] = STOPS) -> Iterator[None]:
    """Hands these signals to `handler`. Off the main thread it does nothing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    numbers = [number for number in stops if number != signal.SIGHUP or not is_under_nohup]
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


def interrupt(number: int) -> None:
    raise Interrupted(number)


def raised() -> contextlib.AbstractContextManager[None]:
    """Raises Interrupted in the main thread when a signal comes."""
    return handled_by(without_echoes(interrupt))


def as_completed(futures: Iterable[concurrent.futures.Future[_Result]]) -> Iterator[_Result]:
    """Yields results as they come, and those that are ready together in the order given."""
    pending = list(futures)
    while pending:
        done = concurrent.futures.wait(pending, WAKE_SECONDS, "FIRST_COMPLETED").done
        yield from (future.result() for future in pending if future in done)
        pending = [future for future in pending if future not in done]


class Postponement:
    """A handler that only notes the `first` signal, and raises Interrupted if one more comes."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        self.first: int | None = None
        self._came_at = 0.0
        self._notify = notify

    def __call__(self, number: int) -> None:
        if self.first is None:
            self._came_at, self.first = time.monotonic(), number
            with contextlib.suppress(RuntimeError):  # The signal came in the middle of a write.
                self._notify("Cleaning up first; interrupt again to leave at once.")
        elif time.monotonic() - self._came_at > _ECHO_SECONDS:
            raise Interrupted(number)


@contextlib.contextmanager
def postponed(notify: Callable[[str], None] = lambda _: None) -> Iterator[None]:
    """Lets a block, such as a clean-up, finish before a signal takes effect, unless it repeats."""
    with handled_by(postponement := Postponement(notify)):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
        yield
    if postponement.first:
        raise Interrupted(postponement.first)

"""What a signal does in each part of a run: end the set-up, reach the command, or wait."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SIGNAL_BASE = 128


def exiting() -> contextlib.AbstractContextManager[None]:
    """Turns a signal into `SystemExit`, so that what has been set up is removed."""

    def leave(number: int) -> None:
        raise SystemExit(_SIGNAL_BASE + number)

    return _handled(leave)


def ignored() -> contextlib.AbstractContextManager[None]:
    """Protects a clean-up, and the programs that it runs, from a second Ctrl-C."""
    return _handled(None)


def run_to_the_end(command: Sequence[str], env: Mapping[str, str]) -> int:
    """Runs a command that decides for itself what a signal means. Returns a shell's status."""
    early: list[int] = []
    child: subprocess.Popen[bytes] | None = None

    def forward(number: int) -> None:
        if child is None:  # It may be running already, and must not be left behind.
            early.append(number)
        # A terminal sends Ctrl-C to the child too.
        elif number != signal.SIGINT or not _is_in_foreground():
            child.send_signal(number)

    with _handled(forward):
        child = subprocess.Popen(command, env=env)
        for number in early:
            child.send_signal(number)
        status = child.wait()
    return status if status >= 0 else _SIGNAL_BASE - status


@contextlib.contextmanager
def _handled(handle: Callable[[int], None] | None) -> Iterator[None]:
    action = (lambda number, _: handle(number)) if handle else signal.SIG_IGN
    previous = {number: signal.signal(number, action) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False

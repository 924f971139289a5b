"""Runs a user's command as a child process."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from dist_test._process import interrupts

# Leads a process group, and kills it if its input closes without a line, as it does when we die.
_LEADER = "trap '' HUP INT TERM; read -r _ || kill -9 0"


@contextlib.contextmanager
def process_group(*, may_stay: bool = False) -> Iterator[int]:
    """Yields a new group's id. Its processes are killed however we end.

    With `may_stay`, they are spared if the block ends without an exception.
    """
    command = ["/bin/sh", "-c", _LEADER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid
        if may_stay:
            leader.communicate(b"\n")


def waiter(child: subprocess.Popen[bytes]) -> Callable[[float], bool]:
    """Returns whether the child ends within some seconds. `Popen.wait` would poll, and so lag."""
    thread = threading.Thread(target=child.wait, daemon=True)
    thread.start()

    def ends_within(seconds: float) -> bool:
        thread.join(seconds)
        return not thread.is_alive()

    return ends_within


@contextlib.contextmanager
def taking_our_signals(
    command: Sequence[str], variables: Mapping[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts the command, and passes it the signals that come during the block.

    In our process group it would get a signal to that group twice, and the second SIGINT would cut
    its clean-up short. So it has a group of its own, unless it must share a terminal with us.
    """
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []
    has_terminal = _foreground_group() is not None

    def pass_on(number: int) -> None:
        if child is None:
            early.append(number)  # To raise now might leave a child that has just started.
        elif not has_terminal:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(os.getpgid(child.pid), number)  # It may have made another group.
        elif number != signal.SIGINT or _foreground_group() != os.getpgrp():
            child.send_signal(number)  # Ctrl-C reaches it by itself.

    # One for each signal, since a SIGTERM right after a SIGINT is news to the command.
    handlers = {number: interrupts.without_echoes(pass_on) for number in range(signal.NSIG)}
    with (
        interrupts.handled_by(lambda number: handlers[number](number)),
        contextlib.nullcontext() if has_terminal else process_group(may_stay=True) as group,
    ):
        child = subprocess.Popen(command, env=variables, process_group=group)
        for number in early:
            child.send_signal(number)
        yield child


def _foreground_group() -> int | None:
    """Returns None if we have no terminal."""
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno())
    except OSError:
        return None

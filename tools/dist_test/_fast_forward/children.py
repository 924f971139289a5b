"""The subprocesses of the code under test, which keep real time and so hold the clock.

The exception is a kubectl that only follows a watch or a log. Telling that needs Linux's /proc.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dist_test._fast_forward.waits import MICROSECONDS

# These have no timers, so they may stand between kubectl and the code under test.
_PLUMBING = frozenset(
    ["sh", "bash", "dash", "zsh", "cat", "tee", "grep", "sed", "awk", "head", "jq"]
)
_FOLLOWING = re.compile(
    r" (logs( .*)? (-f|--follow)|get( .*)? (-w|--watch(-only)?)|wait|delete|rollout status)"
    r"(=true)? "
)
_TIMEOUT = re.compile(r" --timeout[= ](\S+)")
_UNITS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DEFAULT_TIMEOUT_OF_WAIT = 30


@dataclasses.dataclass(frozen=True)
class Follower:
    """A kubectl that is asleep.

    Attributes:
        deadline: When its `--timeout` ends, in microseconds of the cluster's time.
        switches: How often each thread around it has run. If that stays the same, none has.
    """

    pid: int
    deadline: int | None
    switches: list[str]

    def time_out(self) -> None:
        """At this signal `kubectl wait` exits with 1, as it does at its timeout."""
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGTERM)


class Children:
    def __init__(self) -> None:
        self._started_at: dict[subprocess.Popen[Any], int] = {}

    def __bool__(self) -> bool:
        return bool(self._started_at)

    def add(self, process: subprocess.Popen[Any], now: int) -> None:
        self._started_at[process] = now

    def has(self, pid: int) -> bool:
        return any(process.pid == pid for process in list(self._started_at))

    def names(self) -> list[str]:
        """Leaves out arguments, which may hold credentials."""
        commands = [process.args for process in self._alive()]
        first = [
            each if isinstance(each, (str, bytes, os.PathLike)) else each[0] for each in commands
        ]
        names = [os.fsdecode(each).partition(" ")[0] for each in first]
        return [f"the subprocess {name}" for name in [*names, *_workers()]]

    def followers(self) -> list[Follower] | None:
        """Returns None if any subprocess may be at work."""
        if _workers():
            return None
        found = []
        for process in self._alive():
            try:
                family = list(_family(Path(f"/proc/{process.pid}")))
                timeouts, switches = _timeouts(family), _switches_if_asleep(family)
            except OSError:  # It has just ended, or there is no /proc.
                return None
            if not timeouts or not switches:
                return None
            for pid, timeout in timeouts.items():
                deadline = self._started_at[process] + round(timeout * MICROSECONDS)
                found.append(Follower(pid, deadline if timeout else None, switches))
        return found

    def _alive(self) -> list[subprocess.Popen[Any]]:
        alive = []
        for process in list(self._started_at):
            if hasattr(os, "waitid"):  # `poll` would take the status from asyncio's watcher.
                is_over = process.returncode is not None or has_exited(process.pid)
            else:
                is_over = process.poll() is not None
            if is_over:
                self._started_at.pop(process, None)
            else:
                alive.append(process)
        return alive


def has_exited(pid: int) -> bool:
    """Leaves the exit status for the parent to collect."""
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return True


def timeout_of(arguments: Sequence[str]) -> float | None:
    """Returns how long a kubectl follows the cluster: 0 for ever, and None if it does not."""
    line = " ".join(["", *arguments[1:], ""])
    if not (following := _FOLLOWING.search(line)) or " --request-timeout" in line:
        return None
    if not (given := _TIMEOUT.findall(line)):
        return _DEFAULT_TIMEOUT_OF_WAIT if following[1] == "wait" else 0
    if given[-1].startswith("-"):
        return 0
    terms = re.findall(r"(\d*\.?\d+)(ms|h|m|s)", given[-1])
    return sum(float(number) * _UNITS[unit] for number, unit in terms)


def _workers() -> list[str]:
    multiprocessing = sys.modules.get("multiprocessing.process")
    return [each.name for each in multiprocessing.active_children()] if multiprocessing else []


def _timeouts(family: list[Path]) -> dict[int, float]:
    """Returns one for each kubectl's PID, or none if any of the processes does more than follow."""
    timeouts = {}
    for process in family:
        arguments = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
        program = Path(arguments[0]).name
        if program == "kubectl" and (timeout := timeout_of(arguments)) is not None:
            timeouts[int(process.name)] = timeout
        elif program not in _PLUMBING:
            return {}
    return timeouts


def _family(process: Path) -> Iterator[Path]:
    yield process
    for thread in (process / "task").iterdir():
        for child in (thread / "children").read_text().split():
            yield from _family(process.with_name(child))


def _switches_if_asleep(family: list[Path]) -> list[str]:
    switches = []
    for process in family:
        for thread in (process / "task").iterdir():
            status = (thread / "status").read_text(errors="replace")
            if "State:\tS" not in status:
                return []
            switches += re.findall(r"ctxt_switches:\s+(\d+)", status)
    return switches

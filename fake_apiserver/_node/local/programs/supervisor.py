"""Stands between the cluster and one command, so that none of its processes outlives either.

Its standard input is a socket to the cluster: the first line says what to run, and each further
one is the number of a signal to pass on. When the socket closes, or the main process ends, it
kills all that is left and exits with that process's status. It writes lines to the socket, each a
word and its details: `STARTED` or `FAILED`, and later perhaps `DROPPED` or `OUT_OF_MEMORY`.
"""

import contextlib
import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import termios
import time
from typing import Any

from fake_apiserver._node.local.programs import linux, memory, root, signals

START_FAILED = 128
STARTED = "started"
FAILED = "failed"
DROPPED = "dropped"  # A signal for which the main process has no handler.
OUT_OF_MEMORY = "out-of-memory"

_CHANNEL = 0
_KILLED = 128 + signal.SIGKILL
_PARENT_CHECK_PERIOD = 1.0
_MEMORY_CHECK_PERIOD = 0.1
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_CRASH_SIGNALS = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS)


def main() -> int:
    parent = os.getppid()
    linux.adopt_orphans()  # Daemons then stay our descendants.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    received = b""
    while b"\n" not in received:
        if not (data := os.read(_CHANNEL, 1 << 16)):
            return START_FAILED
        received += data
    first_line, _, orders = received.partition(b"\n")
    command = json.loads(first_line)
    alarm = _catch_signals()
    try:
        child = _start(command)
    except _CannotStart as error:
        _tell(FAILED, str(error))
        return START_FAILED
    code = _KILLED
    try:
        _tell(STARTED)
        code = _watch(_Main(child.pid, command), parent, alarm, orders)
        return code
    finally:
        if not command["namespaces"]:
            _kill_descendants(child.pid)
        # A new container's processes end with its process 1. What a further command leaves behind
        # belongs to the container that it joined.
        elif code == _KILLED:
            _kill(child.pid if command["layers"] else -child.pid)
            _reap_all()


class _CannotStart(Exception):
    pass


class _Main:
    """The main process. In a new container it is process 1, and /proc is that container's."""

    def __init__(self, pid: int, command: dict[str, Any]) -> None:
        self.pid = pid
        self.memory_limit: int = command["memory_limit"]
        self._is_process_1 = bool(command["layers"])
        self._crash = 0

    def signal(self, number: int) -> None:
        """Without namespaces, it is spared what the kernel would spare process 1."""
        is_dropped = self._has_no_handler(number)
        if self._is_process_1 or not is_dropped:
            os.kill(self.pid, number)
        if is_dropped:
            _tell(DROPPED, str(number))
        elif number in _CRASH_SIGNALS:
            self._crash = number

    def follow_crash(self) -> None:
        """A handler such as faulthandler's removes itself and raises the signal again."""
        if self._crash and self._has_no_handler(self._crash):
            _tell(DROPPED, str(self._crash))
            self._crash = 0

    def is_over_limit(self) -> bool:
        members = _listed if self._is_process_1 else _descendants
        return bool(self.memory_limit) and memory.exceeds(members, self.memory_limit)

    def _has_no_handler(self, number: int) -> bool:
        return signals.has_no_handler(1 if self._is_process_1 else self.pid, number)


def _start(command: dict[str, Any]) -> "subprocess.Popen[bytes]":
    ours, theirs = os.pipe()  # `Popen` tells that `prepare` has failed, but not why.

    def prepare() -> None:
        os.close(ours)
        linux.die_with_parent()
        if select.select([theirs], [], [], 0)[0]:  # The supervisor died before we asked to follow.
            os._exit(1)
        try:
            if command["layers"]:
                root.enter(command["layers"], command["mounts"], command["cwd"])
            os.chdir(command["cwd"])
            if os.isatty(0):  # Only a controlling terminal gives Ctrl-C and job control.
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        except Exception as error:
            os.write(theirs, str(error).encode(errors="replace"))
            raise

    try:
        for descriptor in command["namespaces"]:
            linux.setns(descriptor)
            os.close(descriptor)
        if command["layers"]:
            linux.unshare(linux.CLONE_NEWNS | linux.CLONE_NEWPID)
    except OSError as error:
        raise _CannotStart(f"cannot set up the container: {error.strerror}") from error
    stdin, stdout, stderr = command["streams"] or (subprocess.DEVNULL, None, None)
    with open(ours, "rb") as complaint:
        try:
            with open(theirs, "wb"):
                return subprocess.Popen(
                    command["argv"],
                    env=command["env"],
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,  # A script's `kill 0` must not reach us.
                    preexec_fn=prepare,
                )
        except subprocess.SubprocessError as error:
            why = complaint.read().decode(errors="replace")
            raise _CannotStart(f"cannot set up the container: {why}") from error
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", str(error))
            raise _CannotStart(f'exec: "{command["argv"][0]}": {why}') from error


def _catch_signals() -> int:
    """Returns a pipe that gets their numbers. A handler also keeps one from being ignored."""
    alarm, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *_ENDING_SIGNALS):
        signal.signal(number, lambda *_: None)
    return alarm


def _watch(child: _Main, parent: int, alarm: int, orders: bytes) -> int:
    """Returns the command's exit code once it has ended, or is to be killed."""
    period = _MEMORY_CHECK_PERIOD if child.memory_limit else _PARENT_CHECK_PERIOD
    # A forked child of the cluster keeps the socket open, so the cluster's death is looked for too.
    while os.getppid() == parent:
        *numbers, orders = orders.split(b"\n")
        for number in numbers:
            child.signal(int(number))
        while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
            if reaped[0] == child.pid:
                code = os.waitstatus_to_exitcode(reaped[1])
                return code if code >= 0 else 128 - code
        child.follow_crash()
        if child.is_over_limit():
            _tell(OUT_OF_MEMORY)
            break
        ready = select.select([_CHANNEL, alarm], [], [], period)[0]
        if alarm in ready and set(os.read(alarm, 512)) != {signal.SIGCHLD}:
            break
        if _CHANNEL in ready:
            if not (data := os.read(_CHANNEL, 512)):
                break
            orders += data
    return _KILLED


def _tell(word: str, details: str = "") -> None:
    line = " ".join((word, *details.splitlines()))
    with contextlib.suppress(OSError):  # The cluster is gone, which `_watch` will find.
        os.write(_CHANNEL, f"{line}\n".encode(errors="replace"))


def _reap_all() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def _kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)


def _kill_descendants(group: int) -> None:
    # List them first: where there is no subreaper, killing a parent makes its children untraceable.
    victims = [-group, *_descendants()]
    while True:
        for pid in victims:
            _kill(pid)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        time.sleep(0.002)
        victims = _descendants()


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _process_table():
        children.setdefault(parent, []).append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found


def _process_table() -> list[tuple[int, int]]:
    """Returns the id of every process, with that of its parent."""
    if sys.platform != "linux":
        listing = subprocess.check_output(["/bin/ps", "-axo", "pid=,ppid="], text=True)
        return [(int(pid), int(parent)) for pid, parent in map(str.split, listing.splitlines())]
    table = []
    for pid in _listed():
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
            table.append((pid, int(stat.read().rpartition(b")")[2].split()[1])))
    return table


def _listed() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]

"""Tells from /proc what a signal would do to a process, were it process 1 of a container."""

import signal
import time

_MASKS = (b"SigCgt:", b"SigBlk:", b"SigIgn:")
_TIME_BETWEEN_LOOKS = 0.02


def has_no_handler(pid: int, number: int) -> bool:
    """The kernel drops such a signal for process 1. False where there is no /proc."""
    if number in (signal.SIGKILL, signal.SIGSTOP) or _is_provided_for(pid, number):
        return False
    time.sleep(_TIME_BETWEEN_LOOKS)  # One that was just woken from `sigwait` shows no sign of it.
    return not _is_provided_for(pid, number)


def _is_provided_for(pid: int, number: int) -> bool:
    try:
        with open(f"/proc/{pid}/status", "rb") as status:
            masks = [int(line.split()[1], 16) for line in status if line.startswith(_MASKS)]
        # An init such as tini waits for signals, which are in no mask while it does.
        with open(f"/proc/{pid}/wchan", "rb") as wait:
            is_waiting = b"sigtimedwait" in wait.read()
    except OSError:
        return True
    return is_waiting or any(mask >> (number - 1) & 1 for mask in masks)

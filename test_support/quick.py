"""A pytest plugin that spares this repository's tests some processor time."""

import ctypes
import gc
import os
import platform
import struct
import sys

# The numbers of sched_setattr, which glibc wraps only from 2.41 on.
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_SLICE_NANOSECONDS = 30_000_000

gc.disable()  # It would only scan the modules.


def pytest_configure() -> None:
    """Asks for long time slices, which threads and children inherit. Linux heeds that from 6.12 on.

    With more tests than cores, each would otherwise refill the processor's caches every 2 ms.
    """
    if sys.platform == "linux" and (call := _SCHED_SETATTR.get(platform.machine())):
        # A struct sched_attr: its size, the niceness that we have, and the slice.
        attributes = struct.pack("I12xi4xQ16x", 48, os.nice(0), _SLICE_NANOSECONDS)
        ctypes.CDLL(None).syscall(call, 0, attributes, 0)


def pytest_collection_finish() -> None:
    gc.freeze()
    gc.enable()


def pytest_sessionfinish() -> None:
    gc.collect()  # So that pytest still reports what the tests have left open.
    gc.freeze()

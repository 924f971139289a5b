"""Python's collector of reference cycles.

By default it scans the whole process again and again while a job grows, which takes a quarter of a
large job's time.
"""

import contextlib
import gc
from collections.abc import Iterator
from typing import NamedTuple

from _dist_test_formats import temporary


class Thresholds(NamedTuple):
    """After how many new objects those are scanned, and after how many such scans the survivors."""

    young: int
    middle: int


# A small cluster is gone before its first scan.
FOR_A_SMALL_CLUSTER = Thresholds(50_000, 10)
# Its objects have to be scanned once, which costs half as much while the processor has them cached.
FOR_A_LARGE_JOB = Thresholds(700, 1_000)

# The process's own, and then those of each open block.
_wanted: list[Thresholds] = []


@contextlib.contextmanager
def tuned(thresholds: Thresholds) -> Iterator[None]:
    """Blocks may overlap: the latest counts, and the last to end restores the process's own.

    A collector that is off, or waits longer already, or is set meanwhile, is left alone.
    """
    with _applying_the_latest():
        _wanted.append(thresholds)
    try:
        yield
    finally:
        with _applying_the_latest():
            del _wanted[_wanted.index(thresholds, 1)]


@contextlib.contextmanager
def _applying_the_latest() -> Iterator[None]:
    with temporary.no_fork:
        current = Thresholds(*gc.get_threshold()[:2])
        if len(_wanted) <= 1:
            _wanted[:] = [current]
        is_ours = current == _wanted[-1] and 0 < _wanted[0].young < FOR_A_SMALL_CLUSTER.young
        yield
        if is_ours:
            gc.set_threshold(*_wanted[-1])

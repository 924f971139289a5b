"""Python's collector of reference cycles."""

import contextlib
import gc
from collections.abc import Iterator

from _dist_test_formats import temporary

_YOUNG_OBJECTS = 50_000

# For each open block, the threshold from before the first of them.
_open: list[int] = []


@contextlib.contextmanager
def seldom() -> Iterator[None]:
    """Has the collector wait for more new objects than a small cluster is made of.

    By default it scans the whole process again and again while a large job grows, which takes a
    quarter of that job's time. Blocks may overlap, and the last to end restores the threshold.
    A collector that is off, or waits longer already, is left alone.
    """
    with temporary.no_fork:
        own = gc.get_threshold()[0]
        _open.append(_open[0] if _open else own)
        if 0 < own < _YOUNG_OBJECTS:
            gc.set_threshold(_YOUNG_OBJECTS)
    try:
        yield
    finally:
        with temporary.no_fork:
            before = _open.pop()
            is_still_ours = gc.get_threshold()[0] == _YOUNG_OBJECTS
            if is_still_ours and not _open:
                gc.set_threshold(before)

"""Python's collector of reference cycles."""

import contextlib
import gc
from collections.abc import Iterator

_YOUNG_OBJECTS = 50_000


@contextlib.contextmanager
def seldom() -> Iterator[None]:
    """Has the collector wait for more new objects than a small cluster is made of.

    By default it meets each cluster alive, takes it for long-lived, and so scans the whole process
    every dozen clusters. A collector that is off, or waits longer already, is left alone.
    """
    before = gc.get_threshold()
    if not 0 < before[0] < _YOUNG_OBJECTS:
        yield
        return
    gc.set_threshold(_YOUNG_OBJECTS)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _YOUNG_OBJECTS:  # Else someone has set it meanwhile.
            gc.set_threshold(before[0])

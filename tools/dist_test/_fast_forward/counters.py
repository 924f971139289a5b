"""Tells a loop that goes by the clock from one that may be counting its turns.

Longer waits soon bring the first to its deadline. They do nothing for `for _ in range(7200)`, which
then looks endless. So the numbers that the waiting code holds are read twice, and compared. In
doubt a number is taken for a counter, since that costs only time.
"""

from __future__ import annotations

import collections
import dis
import gc
import itertools
import math
import operator
import sys
import threading
import types
from collections.abc import Iterable, Iterator
from typing import Any

from dist_test._fast_forward import heap, waits

# Deep enough for `self.retry.state.attempt`, and short of a connection pool's count of requests.
_DEPTH = 3
_MOST_ITEMS = 100
_COLLECTIONS = (dict, list, tuple, set, collections.deque)
# A `for` loop keeps these where no variable shows them.
_ITERATORS: tuple[type, ...] = (type(iter([])), type(iter(())), itertools.repeat)
# The embedded cluster may run in this process, and pytest may hold it.
_BYSTANDERS = (
    *("dist_test.", "fake_apiserver.", "kopf.", "aiohttp.", "asyncio.", "selectors."),
    *("_pytest.", "pluggy."),
)


class Reading:
    """The numbers that these threads, and all generators and coroutines, hold at one time."""

    def __init__(self, threads: Iterable[threading.Thread], seconds: float) -> None:
        self._seconds = seconds
        self._numbers: dict[object, list[float]] = collections.defaultdict(list)
        frames: list[types.FrameType | None] = [
            frame for thread in threads for _, frame in waits.stack_of(thread)
        ]
        for each in heap.instances(types.GeneratorType, types.CoroutineType, *_ITERATORS):
            if type(each) is types.GeneratorType:
                frames.append(each.gi_frame)
            elif type(each) is types.CoroutineType:
                frames.append(each.cr_frame)
            else:
                self._numbers[id(each)].append(operator.length_hint(each))
        for frame in filter(None, frames):
            if not _is_bystander(frame.f_globals.get("__name__")):
                for path, number in _numbers(_variables(frame), (frame.f_code,), _DEPTH):
                    self._numbers[path].append(number)
                # From then on, a loop over a list keeps its place where nothing shows it.
                if sys.version_info >= (3, 15) and _loops_over_numbers(frame):
                    self._numbers[frame.f_code].append(math.nan)  # It equals no other reading.

    def has_counted_since(self, earlier: Reading) -> bool:
        """Whether a number has changed, other than a time that has moved with the clock."""
        passed = self._seconds - earlier._seconds
        return any(
            # A time may have been read one wait ago.
            now != then and not 0.85 * passed <= abs(now - then) <= 1.05 * passed
            for path, numbers in self._numbers.items()
            for now, then in zip(numbers, earlier._numbers.get(path, ()))  # noqa: B905 - For 3.9.
        )


def _variables(frame: types.FrameType) -> dict[str, Any]:
    names = [name for name in frame.f_code.co_names if name in frame.f_globals]
    own = {} if frame.f_locals is frame.f_globals else frame.f_locals
    return {name: frame.f_globals[name] for name in names} | dict(own)


def _loops_over_numbers(frame: types.FrameType) -> bool:
    """Whether it is in a loop such as `for delay in [5] * 720`, and not one over a call."""
    steps = [each for each in dis.get_instructions(frame.f_code) if each.opname != "EXTENDED_ARG"]
    for source, loop, store in zip(steps, steps[2:], steps[3:], strict=False):
        is_inside = loop.opname == "FOR_ITER" and loop.offset < frame.f_lasti < loop.argval
        if is_inside and not source.opname.startswith("CALL"):
            name = store.argval[0] if isinstance(store.argval, tuple) else store.argval
            if type(frame.f_locals.get(name)) in (int, float):
                return True
    return False


def _numbers(
    values: dict[Any, Any], path: tuple[object, ...], depth: int
) -> Iterator[tuple[object, float]]:
    """Runs no property of the code under test. A collection's length counts as a number."""
    for name, value in values.items():
        kind, place = type(value), (*path, name)
        if kind in (int, float):
            yield place, value
        elif issubclass(kind, _COLLECTIONS):
            yield place, len(value)
        if depth:
            yield from _numbers(_parts(value), place, depth - 1)


def _parts(value: Any) -> dict[Any, Any]:
    kind = type(value)
    if issubclass(kind, (types.ModuleType, type)) or _is_bystander(kind.__module__):
        return {}
    if issubclass(kind, dict):
        return dict(list(dict.items(value))[:_MOST_ITEMS])
    if kind in (list, tuple):
        return dict(enumerate(value[:_MOST_ITEMS]))
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return dict(enumerate(gc.get_referents(value))) if "__slots__" in vars(kind) else {}


def _is_bystander(module: object) -> bool:
    return f"{module}.".startswith(_BYSTANDERS) and not str(module).endswith("_test")

"""Finds objects of the code under test that no name leads to."""

from __future__ import annotations

import datetime
import functools
import gc
import itertools
import operator
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any, cast


def instances(*kinds: type, generation: int | None = None) -> list[Any]:
    """Returns the objects of just these types, of one of the collector's generations or of all.

    The others are held only within one call of C code, during which no other thread runs. One that
    is still filling a tuple would get a SystemError for our reference to it.
    """
    held: list[object] = []
    everything = itertools.chain.from_iterable(map(gc.get_objects, [generation]))
    matches = itertools.compress(held, map(kinds.__contains__, map(type, held)))
    steps: tuple[Callable[[], Any], ...] = (
        functools.partial(held.extend, everything),
        functools.partial(list, matches),
        held.clear,
    )
    _, found, _ = map(operator.methodcaller("__call__"), steps)
    return list(found)


class DatetimeMethods:
    """The copies of `datetime.now` and its like. Each look-up makes one, which a program may keep.

    A search of all objects outlasts most tests. So it goes from the youngest to the oldest, and
    ends at a marker that the last search has left.
    """

    def __init__(self) -> None:
        # By identity, since the copies are equal.
        self._known = weakref.WeakValueDictionary[int, types.BuiltinFunctionType]()
        self._marker: object = vars(datetime)  # It is older than any copy.

    def find(self) -> list[types.BuiltinFunctionType]:
        for candidates in _from_the_youngest():
            self._known.update({id(each): each for each in candidates if _is_method(each)})
            if any(each is self._marker for each in candidates):
                break
        self._marker = datetime.date.fromordinal
        return list(self._known.values())


def _from_the_youngest() -> Iterator[list[Any]]:
    yield instances(types.BuiltinFunctionType, generation=0)
    yield instances(types.BuiltinFunctionType, generation=1)
    classes = list(_with_subclasses(datetime.date))
    yield gc.get_referrers(*classes)
    gc.unfreeze()  # The marker is frozen. To freeze again would take newer objects along.
    yield gc.get_referrers(*classes)


def _with_subclasses(kind: type[datetime.date]) -> Iterator[type]:
    yield kind
    for each in kind.__subclasses__():
        yield from _with_subclasses(each)


def _is_method(candidate: object) -> bool:
    owner = candidate.__self__ if type(candidate) is types.BuiltinFunctionType else None
    return issubclass(type(owner), type) and issubclass(cast(type, owner), datetime.date)

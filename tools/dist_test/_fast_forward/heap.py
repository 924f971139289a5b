"""Finds objects of the code under test that no name leads to."""

from __future__ import annotations

import functools
import gc
import itertools
import operator
import types
import weakref
from typing import Any


def instances(*kinds: type, generation: int | None = None) -> list[Any]:
    """Returns the objects of just these types, of one of the collector's generations or of all.

    The others are held only within one call of C code, during which no other thread runs. One that
    is still filling a tuple would get a SystemError for our reference to it.
    """
    held: list[object] = []
    everything = itertools.chain.from_iterable(map(gc.get_objects, [generation]))
    matches = itertools.compress(held, map(kinds.__contains__, map(type, held)))
    steps = (
        functools.partial(held.extend, everything),
        functools.partial(list, matches),
        held.clear,
    )
    found: list[Any]
    _, found, _ = map(operator.methodcaller("__call__"), steps)
    return found


class BoundMethods:
    """The copies of built-in classes' methods. Each look-up of `datetime.now` makes one."""

    def __init__(self, *owners: type) -> None:
        self._owners = owners
        # By identity, since the copies are equal.
        self._known = weakref.WeakValueDictionary[int, types.BuiltinFunctionType]()
        self._promotions: list[int] = []

    def find(self) -> list[types.BuiltinFunctionType]:
        """Scans the oldest objects only if some have joined them: that outlasts most tests."""
        candidates = instances(types.BuiltinFunctionType, generation=0)
        candidates += instances(types.BuiltinFunctionType, generation=1)
        promotions = [generation["collections"] for generation in gc.get_stats()[1:]]
        if promotions != self._promotions or gc.get_freeze_count():
            gc.unfreeze()  # Frozen objects would not be found.
            candidates, self._promotions = gc.get_referrers(*self._owners), promotions
        for each in candidates:
            is_method = type(each) is types.BuiltinFunctionType
            if is_method and any(each.__self__ is owner for owner in self._owners):
                self._known[id(each)] = each
        return list(self._known.values())

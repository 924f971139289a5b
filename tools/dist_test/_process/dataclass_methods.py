"""Makes dataclasses quick to define, for a command that imports 250 of them and soon exits."""

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any


def compile_on_first_call() -> None:
    """Affects the dataclasses that this process defines from now on.

    Before 3.13, Python compiles some six methods for each class, one by one, and most are never
    called. It has no public way to put that off, but those releases no longer change.
    """
    if sys.version_info < (3, 13):
        internals = vars(dataclasses)
        internals["_create_fn"] = functools.partial(_lazily, internals["_create_fn"])


def _lazily(create: Callable[..., Any], name: str, *source: Any, **options: Any) -> Any:
    """Returns a method that compiles the real one at its first call, and gives way to it."""
    compiled = None

    def method(self: object, /, *arguments: object, **keywords: object) -> object:
        nonlocal compiled
        if compiled is None:
            real = create(name, *source, **options)
            real.__qualname__ = method.__qualname__  # Error messages name it.
            for owner in type(self).__mro__:
                if vars(owner).get(name) is method:
                    setattr(owner, name, real)
            compiled = real
        return compiled(self, *arguments, **keywords)

    method.__name__ = name
    return method

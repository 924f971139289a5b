"""Checks the arguments that callers pass."""

import reprlib
from collections.abc import Mapping
from typing import Any, Literal

from _dist_test_formats import durations
from dist_test import _errors
from dist_test._values import Duration


def seconds(name: str, duration: Duration) -> float:
    try:
        return durations.parse(duration)
    except ValueError as error:
        raise _errors.UsageError(f"{name}: {error}") from None


def limit(name: str, duration: Duration | None) -> float | None:
    return None if duration is None else seconds(name, duration)


def timeout(duration: Duration | None) -> float | Literal["auto"] | None:
    return "auto" if duration == "auto" else limit("timeout", duration)


def count(name: str, value: int | None, *, least: int) -> int | None:
    if value is not None and (type(value) is not int or value < least):
        raise _errors.UsageError(f"{name} must be a whole number from {least} up, not {value!r}")
    return value


def check(name: str, value: object, expected: Any, what: str, *, optional: bool = True) -> None:
    """Refuses a value of another type. `what` says what to pass instead."""
    if not isinstance(value, expected) and not (optional and value is None):
        raise _errors.UsageError(f"{name} must be {what}, not {reprlib.repr(value)}")


def selector(labels: str | Mapping[str, str]) -> str:
    if isinstance(labels, Mapping):
        return ",".join(f"{key}={value}" for key, value in labels.items())
    check("selector", labels, str, 'text such as "team=vision", or a dict', optional=False)
    return labels

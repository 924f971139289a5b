"""Lengths of time as people type them: `90`, `30m`, `1h30m`, `2 days`."""

import math
import re
from datetime import timedelta

_SPELLINGS = {
    1e-9: "ns",
    1e-6: "us µs μs",
    1e-3: "ms",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
}
_UNITS = {unit: seconds for seconds, units in _SPELLINGS.items() for unit in units.split()}
_NUMBER = r"[0-9]+(?:\.[0-9]*)?|\.[0-9]+"
_TERM = re.compile(rf"({_NUMBER})\s*([^\W\d]+)\s*")
# Keeps a timestamp plus a duration inside what `datetime` and `threading` can hold.
_LONGEST = 100 * 365 * 86400


def parse(value: str | float | timedelta) -> float:
    """Returns `value` in seconds. A bare number is seconds already.

    Raises:
        ValueError: It is no duration, or a negative one.
    """
    seconds = _seconds(value)
    if not seconds >= 0:
        raise ValueError(f"{value!r} is not a duration; write one like 45s, 30m or 1h30m")
    if seconds > _LONGEST:
        raise ValueError(f"{value!r} is too long a duration; the limit is 100 years")
    return float(seconds)


def text(seconds: float) -> str:
    """Spells a duration for a reader, rounded: `250ms`, `1.5s`, `1h30m`. `parse` reads it."""
    if 0 < (milliseconds := round(seconds * 1000)) < 1000:
        return f"{milliseconds}ms"
    if seconds < 10:
        return f"{round(max(0, seconds), 1):g}s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    terms = ((hours, "h"), (minutes, "m"), (whole_seconds, "s"))
    return "".join(f"{count}{unit}" for count, unit in terms if count)


def _seconds(value: object) -> float:
    """Returns NaN for what is not a duration."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if not isinstance(value, str):
        return math.nan
    typed = value.strip().lower()
    if re.fullmatch(_NUMBER, typed):
        return float(typed)
    total, position = 0.0, 0
    while (term := _TERM.match(typed, position)) and term[2] in _UNITS:
        total += float(term[1]) * _UNITS[term[2]]
        position = term.end()
    return total if typed and position == len(typed) else math.nan

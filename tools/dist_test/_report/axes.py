"""Picks the round numbers at which an axis is labelled."""

import math

from _dist_test_formats import durations

_MOST_TICKS = 7
_MINUTE, _HOUR = 60, 3600
_CLOCK_STEPS = [
    *(15, 30),
    *(minutes * _MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * _HOUR for hours in (1, 2, 3, 6, 12, 24)),
]


def value_ticks(largest: float) -> list[tuple[float, str]]:
    """Returns ticks from 0 to the first at or above `largest`, with their labels."""
    step = _round_step(largest)
    values = (index * step for index in range(math.ceil(largest / step) + 1))
    return [(value, _short(value)) for value in values]


def time_ticks(seconds: float) -> list[tuple[float, str]]:
    """Returns ticks from 0 to the last at or below `seconds`, with their labels."""
    step = _round_step(seconds)
    if step > 10:
        step = next((s for s in _CLOCK_STEPS if seconds / s <= _MOST_TICKS), step)
    values = (index * step for index in range(math.floor(seconds / step) + 1))
    return [(value, durations.text(value) if step >= 1 else f"{value:g}s") for value in values]


def _round_step(span: float) -> float:
    power: float = 10.0 ** math.floor(math.log10(span / _MOST_TICKS))
    return next(power * n for n in (1, 2, 5, 10) if span / (power * n) <= _MOST_TICKS)


def _short(value: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= size:
            return f"{value / size:g}{unit}"
    return f"{value:g}"

"""Checks cron schedules. Nothing here runs on one, so only the errors matter."""

import re
from collections.abc import Sequence

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FIELDS = ((0, 59, ()), (0, 23, ()), (1, 31, ()), (1, 12, _MONTHS), (0, 6, _DAYS))
_DESCRIPTOR = re.compile(
    r"@(yearly|annually|monthly|weekly|daily|midnight|hourly|every ([0-9.]+([nuµm]?s|m|h))+)"
)


def problems(schedule: str) -> Sequence[str]:
    if schedule.startswith(("TZ=", "CRON_TZ=")):
        schedule = schedule.partition(" ")[2].strip()
    if schedule.startswith("@"):
        return () if _DESCRIPTOR.fullmatch(schedule) else [f"unrecognized descriptor: {schedule}"]
    parts = schedule.split()
    if len(parts) != len(_FIELDS):
        return [f"expected exactly 5 fields, found {len(parts)}: [{' '.join(parts)}]"]
    try:
        for part, (low, high, words) in zip(parts, _FIELDS, strict=True):
            for expression in filter(None, part.split(",")):
                _check_range(expression, low, high, words)
    except ValueError as error:
        return [str(error)]
    return ()


def _check_range(expression: str, low: int, high: int, words: Sequence[str]) -> None:
    span, *steps = expression.split("/")
    ends = span.split("-")
    if ends[0] in ("*", "?"):
        ends = [str(low)]
    numbers = [
        low + words.index(end.lower()) if end.lower() in words else _number(end) for end in ends
    ]
    faults = {
        "too many hyphens": len(numbers) > 2,
        "too many slashes": len(steps) > 1,
        f"beginning of range ({numbers[0]}) below minimum ({low})": numbers[0] < low,
        f"end of range ({numbers[-1]}) above maximum ({high})": numbers[-1] > high,
        f"beginning of range ({numbers[0]}) beyond end of range ({numbers[-1]})": (
            numbers[0] > numbers[-1]
        ),
        "step of range should be a positive number": any(_number(step) == 0 for step in steps),
    }
    for fault, is_present in faults.items():
        if is_present:
            raise ValueError(f"{fault}: {expression}")


def _number(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,18}", text):
        raise ValueError(
            f'failed to parse int from {text}: strconv.Atoi: parsing "{text}": invalid syntax'
        )
    return int(text)

"""Takes the traceback out of a line that a JSON logger has written."""

from collections.abc import Iterator
from typing import Any

import orjson

# What a line must hold if its exception is given as data, as by structlog's `dict_tracebacks`.
MARK = '"exc_type":'

_HEADER = "Traceback (most recent call last):"
_DIRECT = "The above exception was the direct cause of the following exception:"
_DURING = "During handling of the above exception, another exception occurred:"
_SIGNS = (_HEADER.encode(), MARK.encode())
_DEEPEST = 4
_LONGEST_PREFIX = 500


def unfold(line: bytes) -> list[bytes]:
    """Returns the traceback's lines, each with what stood before the JSON; none if it has none."""
    start = line.find(b'{"', 0, _LONGEST_PREFIX)
    if start < 0 or not any(sign in line for sign in _SIGNS):
        return []
    try:
        text = next(_tracebacks(orjson.loads(line[start:]), _DEEPEST), "")
    except (ValueError, LookupError, TypeError):
        return []
    # With a record for each line, the rest is in the records that follow.
    if text.rstrip().endswith(_HEADER):
        return []
    return [line[:start] + each for each in text.encode().splitlines()]


def _tracebacks(value: Any, depth: int) -> Iterator[str]:
    """Each logger has its own name for the field, so all are searched."""
    match value:
        case str() if _HEADER in value:
            yield value
        case [str(first), *_] if _HEADER in first:
            yield "\n".join(value)
        case [{"exc_type": _, "frames": _}, *_]:
            yield "\n".join(_as_printed(value))
        case dict() if depth:
            for each in value.values():
                yield from _tracebacks(each, depth - 1)


def _as_printed(chain: list[Any]) -> Iterator[str]:
    """structlog puts the last exception of a chain first."""
    for each in reversed(chain):
        yield _HEADER
        for frame in each["frames"]:
            yield '  File "{filename}", line {lineno}, in {name}'.format_map(frame)
        yield f"{each['exc_type']}: {each['exc_value']}"
        if each is not chain[0]:
            yield _DIRECT if each.get("is_cause") else _DURING

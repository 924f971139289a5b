"""Printer columns' JSONPath: `.a`, `['a']`, `[0]`, `[1:]`, `[*]`, `..` and `[?(@.a=="b")]`."""

import functools
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

_Step = Callable[[Any], list[Any]]

_STEP = re.compile(
    r"""(?P<descend>\.(?=\.))
    | \.(?P<name>(?:\\.|[^.\[\]\\\s,$@{}])*)
    | \[(?:'(?P<quoted>[^']*)'
          | (?P<index>-?\d{1,9})
          | (?P<range>\*|-?\d{0,9}:-?\d{0,9})
          | \?\(\s*@(?P<subject>[^!<>=]*?)\s*(?:(?P<test>[!<>=]=|[<>])\s*(?P<operand>.+?))?\s*\)
       )\]""",
    re.VERBOSE,
)
_TESTS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def find(path: str, value: Any) -> list[Any]:
    """Returns what a path leads to. One that cannot be read leads nowhere."""
    found = [value]
    for step in _parse(path):
        found = [result for each in found for result in step(each)]
    return found


@functools.lru_cache(maxsize=256)
def _parse(path: str) -> list[_Step]:
    steps, position = [], 0
    while position < len(path):
        if not (match := _STEP.match(path, position)):
            return [lambda _: []]
        steps.append(functools.partial(_take, match))
        position = match.end()
    return list(steps)


def _take(step: re.Match[str], value: Any) -> list[Any]:
    if step["descend"]:
        return list(_descendants(value))
    if step["name"] == "*":
        return _children(value)
    if (name := step["name"] or step["quoted"]) is not None:
        name = name.replace("\\", "")
        return [value[name]] if isinstance(value, dict) and name in value else []
    if not isinstance(value, list):
        return []
    if step["index"]:
        return [value[int(step["index"])]] if -len(value) <= int(step["index"]) < len(value) else []
    if step["range"]:
        start, _, end = step["range"].strip("*").partition(":")
        return value[int(start) if start.strip("-") else 0 : int(end) if end.strip("-") else None]
    return [item for item in value if _passes(step, item)]


def _passes(step: re.Match[str], item: Any) -> bool:
    found = find(step["subject"] or "", item)
    if not found or not step["test"]:
        return bool(found)
    text = step["operand"]
    try:
        operand = text[1:-1] if text[0] in "'\"" else {"true": True, "false": False}.get(text)
        return bool(_TESTS[step["test"]](found[0], float(text) if operand is None else operand))
    except (TypeError, ValueError):
        return False


def _children(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else value if type(value) is list else []


def _descendants(value: Any) -> Iterator[Any]:
    yield value
    for child in _children(value):
        yield from _descendants(child)

"""CEL's operators and functions, with its extensions for strings, lists, sets and optionals.

A method takes its receiver first. Operands of the wrong type fail in Python as they do in CEL, so
few functions check them.
"""

import datetime
import itertools
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from fake_apiserver._crds import patterns
from fake_apiserver._crds.cel import kubernetes_library, values
from fake_apiserver._machinery import fields
from fake_apiserver._schema import go_json, go_text

_TYPE_NAMES = {
    str: "string",
    float: "double",
    dict: "map",
    values.Unordered: "list",
    values.Type: "type",
    type(None): "null_type",
}
_LONGEST_RANGE = 1_000_000
_CLAUSE = re.compile(r"%(?:\.(\d{1,2}))?(.)")


def call(name: str, arguments: list[Any]) -> Any:
    if name not in FUNCTIONS:
        raise values.NotModelled(name)
    try:
        result = FUNCTIONS[name](*arguments)
    except (TypeError, AttributeError, KeyError):
        raise values.NoOverload from None
    except (ValueError, OverflowError, IndexError) as error:
        raise values.EvaluationError(str(error)) from None
    if type(result) is int and result not in go_json.INT64:
        raise values.EvaluationError("integer overflow")
    return result


def _arithmetic(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Python would mix integers with doubles, and multiply strings."""

    def calculate(left: Any, right: Any) -> Any:
        numeric = isinstance(left, int | float) or isinstance(right, int | float)
        if numeric and type(left) is not type(right):
            raise TypeError
        return operation(left, right)

    return calculate


def _divide(left: Any, right: Any) -> Any:
    if isinstance(left, float):
        return left / right if right else left * math.inf
    if not right:
        raise ValueError("division by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _remainder(left: int, right: int) -> Any:
    if not right:
        raise ValueError("modulus by zero")
    return left - right * _divide(operator.index(left), right)


def _contains(items: Any, wanted: Any) -> bool:
    return any(values.equal(wanted, item) for item in items)


def _covers(items: list[Any], wanted: list[Any]) -> bool:
    return all(_contains(items, each) for each in wanted)


def _conversion(name: str, convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def converted(value: Any) -> Any:
        try:
            return convert(value)
        except (ValueError, KeyError):
            source = _type_of(value).name
            raise ValueError(f"type conversion error from '{source}' to '{name}'") from None

    return converted


def _type_of(value: Any) -> values.Type:
    return values.Type(_TYPE_NAMES.get(type(value), type(value).__name__))


def _to_int(value: Any) -> int:
    return int(value.timestamp() if isinstance(value, datetime.datetime) else value)


def _to_string(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return go_text.format_time(value)
    if isinstance(value, datetime.timedelta):
        return f"{go_json.sprint(value.total_seconds())}s"
    if isinstance(value, list):
        return f"[{', '.join(map(_to_string, value))}]"
    return value.decode() if isinstance(value, bytes) else go_json.sprint(value)


def _format(template: str, arguments: list[Any]) -> str:
    pending = arguments[::-1]

    def fill(clause: re.Match[str]) -> str:
        if clause[2] in "%sd":
            return "%" if clause[2] == "%" else _to_string(pending.pop())
        return format(
            pending.pop(), f".{clause[1] or 6}{clause[2]}" if clause[2] in "fe" else clause[2]
        )

    return _CLAUSE.sub(fill, template)


def _slice(items: Any, start: int, end: int | None = None) -> Any:
    for bound in (start, len(items) if end is None else end):
        if not 0 <= bound <= len(items):
            raise ValueError(f"index out of range: {bound}")
    return items[start:end]


def _split(text: str, separator: str, count: int = -1) -> list[str]:
    if not separator:
        return list(text)
    return text.split(separator, count - 1 if count > 0 else -1) if count else []


def _positions(items: Any, wanted: Any) -> list[int]:
    if isinstance(items, str):
        return [index for index in range(len(items) + 1) if items.startswith(wanted, index)]
    return [index for index, item in enumerate(items) if values.equal(item, wanted)]


def _extreme(name: str, choose: Callable[[Any], Any]) -> Callable[[list[Any]], Any]:
    def extreme(items: list[Any]) -> Any:
        if not items:
            raise ValueError(f"{name} called on empty list")
        return choose(items)

    return extreme


def _flatten(items: list[Any], depth: int = 1) -> list[Any]:
    parts = (_flatten(i, depth - 1) if isinstance(i, list) and depth > 0 else [i] for i in items)
    return list(itertools.chain.from_iterable(parts))


def _find_all(text: str, pattern: str, count: int = -1) -> list[str]:
    found = [match.group() for match in patterns.compiled(pattern).finditer(text[:])]
    return found if count < 0 else found[:count]


def _value(optional: values.Optional) -> Any:
    if not optional.present:
        raise ValueError("optional.none() dereference")
    return optional.value


def _ascii_case(change: Callable[[bytes], bytes]) -> Callable[[str], str]:
    return lambda text: change(text.encode()).decode()


def _clock_part(attribute: str, seconds: float) -> Callable[[Any], int]:
    """A duration's part is its whole length in that unit."""
    return lambda value: int(
        value.total_seconds() / seconds
        if isinstance(value, datetime.timedelta)
        else getattr(value, attribute)
    )


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "==": values.equal,
    "!=": lambda left, right: not values.equal(left, right),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(_divide),
    "%": _arithmetic(_remainder),
    "!": lambda value: bool.__xor__(value, True),
    "negate": operator.neg,
    "in": lambda wanted, items: _contains(items, wanted),
    "{}": lambda *parts: dict(zip(parts[::2], parts[1::2], strict=True)),
    "size": len,
    "type": _type_of,
    "dyn": lambda value: value,
    "int": _conversion("int", _to_int),
    "uint": _conversion("uint", _to_int),
    "double": _conversion("double", float),
    "bool": _conversion("bool", lambda value: {"true": True, "false": False}[str(value).lower()]),
    "string": _to_string,
    "bytes": lambda value: value if isinstance(value, bytes) else value.encode(),
    "duration": values.parse_duration,
    "timestamp": _conversion("google.protobuf.Timestamp", go_text.parse_time),
    "getFullYear": lambda moment: moment.year,
    "getMonth": lambda moment: moment.month - 1,
    "getDate": lambda moment: moment.day,
    "getDayOfMonth": lambda moment: moment.day - 1,
    "getDayOfWeek": lambda moment: moment.isoweekday() % 7,
    "getHours": _clock_part("hour", 3600),
    "getMinutes": _clock_part("minute", 60),
    "getSeconds": _clock_part("second", 1),
    "contains": str.__contains__,
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "matches": lambda text, pattern: bool(patterns.compiled(pattern).search(str.__str__(text))),
    "find": lambda text, pattern: "".join(_find_all(text, pattern, 1)),
    "findAll": _find_all,
    "charAt": lambda text, index: _slice(text, index)[:1],
    "substring": _slice,
    "indexOf": lambda items, wanted, start=0: min(
        (index for index in _positions(items, wanted) if index >= start), default=-1
    ),
    "lastIndexOf": lambda items, wanted, end=math.inf: max(
        (index for index in _positions(items, wanted) if index <= end), default=-1
    ),
    "lowerAscii": _ascii_case(bytes.lower),
    "upperAscii": _ascii_case(bytes.upper),
    "replace": str.replace,
    "split": _split,
    "trim": str.strip,
    "join": lambda items, separator="": separator.join(items),
    "format": _format,
    "strings.quote": fields.quote,
    "isSorted": lambda items: all(a <= b for a, b in itertools.pairwise(items)),
    "sum": lambda items: sum(items[1:], items[0]) if items else 0,
    "min": _extreme("min", min),
    "max": _extreme("max", max),
    "slice": _slice,
    "flatten": _flatten,
    "reverse": lambda items: items[::-1],
    "sort": sorted,
    "@sortBy": lambda items, keys: [
        items[i] for i in sorted(range(len(keys)), key=keys.__getitem__)
    ],
    "distinct": lambda items: [v for i, v in enumerate(items) if not _contains(items[:i], v)],
    "lists.range": lambda count: list(range(min(count, _LONGEST_RANGE))),
    "sets.contains": _covers,
    "sets.equivalent": lambda left, right: _covers(left, right) and _covers(right, left),
    "sets.intersects": lambda left, right: any(_contains(left, each) for each in right),
    "optional.of": values.Optional,
    "optional.ofNonZeroValue": lambda value: values.Optional(value) if value else values.NONE,
    "optional.none": lambda: values.NONE,
    "hasValue": lambda optional: optional.present,
    "value": _value,
    "first": lambda items: values.Optional(items[0]) if items else values.NONE,
    "last": lambda items: values.Optional(items[-1]) if items else values.NONE,
    **kubernetes_library.FUNCTIONS,
}

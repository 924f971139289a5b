"""Reads JSON as Go does, keeping what its messages need: repeated keys and numbers as typed."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, Self

from fake_apiserver._machinery import fields

MAX_DEPTH = 128  # The real limit of 10,000 is more than Python's stack holds.
INT64 = range(-(2**63), 2**63)

_TOO_DEEP = f"exceeded max depth: dist-test's fake cluster takes {MAX_DEPTH} levels"
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_SURROGATES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)
_AFTER_MEMBER = "after object key:value pair"
_CONTEXTS = {
    "Expecting value": "looking for beginning of value",
    "Expecting property name": "looking for beginning of object key string",
    "Expecting ':'": "after object key",
    "Extra data": "after top-level value",
    "Invalid control": "in string literal",
    "Invalid \\escape": "in string escape code",
    "Invalid \\u": "in \\u hexadecimal character escape",
}


class DecodeError(Exception):
    """A body cannot be read. The text is Go's."""


class Number(float):
    """A number that has a point or an exponent."""

    literal: str

    def __new__(cls, literal: str) -> Self:
        number = super().__new__(cls, literal)
        number.literal = literal
        return number


class Repeating(dict[str, Any]):
    """An object in which some key comes twice. The last value counts."""

    pairs: list[tuple[str, Any]]


def parse(body: bytes) -> Any:
    text = body.decode(errors="replace")
    if "\\ud" in text or "\\uD" in text:
        text = _SURROGATES.sub(lambda match: "\\ufffd" if match[1] else match[0], text)
    try:
        value = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise DecodeError(_explain(error)) from None
    except RecursionError:
        raise DecodeError(_TOO_DEEP) from None
    except ValueError:
        raise DecodeError("json: a number has too many digits") from None
    if text.count("{") + text.count("[") > MAX_DEPTH:
        check_depth(value)
    return value


def check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise DecodeError(_TOO_DEEP)


def plain(value: Any) -> Any:
    """Copies a value as a trip through Go's `any` would: 1.0 becomes 1, and 2**64 a float."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, str | bool | None) or (isinstance(value, int) and value in INT64):
        return value
    number = float(literal(value))
    if not math.isfinite(number):
        problem = f"json: cannot unmarshal number {literal(value)} into Go value of type float64"
        raise DecodeError(problem)
    return int(number) if number.is_integer() and int(number) in INT64 else number


def literal(number: float) -> str:
    return number.literal if isinstance(number, Number) else str(number)


def pairs(mapping: dict[str, Any]) -> Iterable[tuple[str, Any]]:
    """Returns an object's members as they were written."""
    return mapping.pairs if isinstance(mapping, Repeating) else mapping.items()


def duplicate_fields(value: Any, path: str = "") -> Iterator[str]:
    """Yields a finding for each repeated key at any depth."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from duplicate_fields(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        seen = set()
        for key, item in pairs(value):
            below = f"{path}.{key}" if path else key
            if isinstance(item, dict | list):
                yield from duplicate_fields(item, below)
            if key in seen:
                yield f"duplicate field {fields.quote(below)}"
            seen.add(key)


def type_name(value: Any) -> str:
    """Names a value's type as `encoding/json` does."""
    if isinstance(value, dict):
        return "object"
    return {list: "array", str: "string", bool: "bool"}.get(type(value), "number")


def go_type_name(value: Any) -> str:
    """Names the Go type that an untyped value has, as %T does."""
    if isinstance(value, dict):
        return "map[string]interface {}"
    names = {list: "[]interface {}", str: "string", bool: "bool", int: "int64"}
    return "<nil>" if value is None else names.get(type(value), "float64")


def sprint(value: Any) -> str:
    """Spells an untyped value as %v does."""
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{sprint(value[key])}' for key in sorted(value))}]"
    if isinstance(value, list):
        return f"[{' '.join(map(sprint, value))}]"
    if isinstance(value, float):
        return _sprint_float(value)
    if isinstance(value, bool):
        return str(value).lower()
    return "<nil>" if value is None else str(value)


def _sprint_float(number: float) -> str:
    if number.is_integer() and abs(number) < 1e6:
        return str(int(number))
    if abs(number) < 1e6 or not math.isfinite(number):
        return repr(float(number))
    spellings = (f"{number:.{digits}e}" for digits in range(17))
    return next(text for text in spellings if float(text) == number)


def _to_mapping(members: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(members)
    if len(mapping) == len(members):
        return mapping
    repeating = Repeating(mapping)
    repeating.pairs = members
    return repeating


def _refuse_constant(word: str) -> None:
    context = "in numeric literal" if word[0] == "-" else _CONTEXTS["Expecting value"]
    raise DecodeError(f"invalid character '{word.lstrip('-')[0]}' {context}")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_to_mapping, parse_float=Number, parse_constant=_refuse_constant
)


def _explain(error: json.JSONDecodeError) -> str:
    text, position, message = error.doc, error.pos, error.msg
    if message.startswith("Illegal trailing comma"):  # Python 3.13 and later.
        position = len(text) - len(text[position + 1 :].lstrip())
        message = "Expecting property name" if "object" in message else "Expecting value"
    context = next((value for key, value in _CONTEXTS.items() if message.startswith(key)), "")
    if message.startswith("Invalid \\escape"):
        position += 1
    elif message.startswith("Expecting ','"):
        context = "after array element" if _in_array(text[:position]) else _AFTER_MEMBER
    elif message == "Expecting value":
        for word in ("true", "false", "null"):
            if text.startswith(word[0], position):
                good = next(n for n in range(5) if not text.startswith(word[: n + 1], position))
                position, context = position + good, f"in literal {word} (expecting '{word[good]}')"
                text += " "  # As Go ends its input.
                break
    if position >= len(text) or not context:
        return "unexpected end of JSON input"
    character = text[position].encode()[:1].decode("latin-1")
    shown = {"'": "\\'", '"': '"'}.get(character, fields.quote(character)[1:-1])
    return f"invalid character '{shown}' {context}"


def _in_array(before: str) -> bool:
    opened: list[str] = []
    for bracket in re.findall(r"[][{}]", _STRING.sub("", before)):
        if bracket in "[{":
            opened.append(bracket)
        else:
            opened.pop()
    return opened[-1] == "["

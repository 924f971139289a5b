"""CEL's values, which are Python's own where they can be, and its errors."""

import dataclasses
import datetime
import re
from typing import Any

from fake_apiserver._crds import pruning
from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import go_text

_RESERVED = re.compile(
    "true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package"
    "|namespace|return|var|void|while"
)
_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_DURATION_PART = r"(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


class EvaluationError(Exception):
    """CEL's error value, which `&&` and `||` can absorb."""


class NoOverload(EvaluationError):
    def __init__(self) -> None:
        super().__init__("no such overload")


class NotModelled(Exception):
    """A rule needs what the real server has and the fake does not."""


@dataclasses.dataclass(frozen=True)
class Optional:
    value: Any
    present: bool = True


NONE = Optional(None, present=False)


@dataclasses.dataclass(frozen=True)
class Type:
    name: str


class Unordered(list[Any]):
    """A list of type set or map, whose order makes no difference to equality."""


def field_name(identifier: str) -> str:
    """Returns the name of the property that an identifier such as `a__dash__b` stands for."""
    if identifier.startswith("__") and _RESERVED.fullmatch(identifier[2:-2]):
        return identifier[2:-2]
    for character, escape in reversed(_ESCAPES.items()):
        identifier = identifier.replace(escape, character)
    return identifier


def from_json(schema: Object, value: Any) -> Any:
    if isinstance(value, dict):
        members = {
            key: from_json(pruning.member_schema(schema, key) or {}, item)
            for key, item in value.items()
            if item is not None or "properties" not in schema
        }
        if schema.get(pruning.EMBEDDED):
            metadata = value.get("metadata") or {}
            members["metadata"] = {
                k: metadata[k] for k in ("name", "generateName") if k in metadata
            }
        return members
    if isinstance(value, list):
        items = [from_json(schema.get("items", {}), item) for item in value]
        return Unordered(items) if schema.get("x-kubernetes-list-type") in ("set", "map") else items
    if isinstance(value, str):
        return _formatted(schema.get("format"), value)
    return float(value) if type(value) is int and schema.get("type") == "number" else value


def equal(left: Any, right: Any) -> bool:
    if isinstance(left, list) and isinstance(right, list):
        if isinstance(left, Unordered) and len(left) == len(right):
            return all(any(equal(ours, theirs) for ours in left) for theirs in right)
        return len(left) == len(right) and all(map(equal, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(equal(left[key], right[key]) for key in left)
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def parse_duration(text: str) -> datetime.timedelta:
    """Reads such as "1h30m", or raises `ValueError`."""
    if not re.fullmatch(f"[-+]?(0|(?:{_DURATION_PART})++)", text):
        raise ValueError("type conversion error from 'string' to 'google.protobuf.Duration'")
    seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_DURATION_PART, text))
    return datetime.timedelta(seconds=-seconds if text[0] == "-" else seconds)


def _formatted(form: str | None, text: str) -> Any:
    try:
        match form:
            case "duration":
                return parse_duration(text)
            case "date":
                return go_text.parse_time(f"{text}T00:00:00Z")
            case "date-time":
                return go_text.parse_time(text)
            case "byte":
                return go_text.decode_base64(text)
    except (ValueError, OverflowError):
        pass  # Whatever a rule does with it then finds no overload.
    return text

"""Reads a document into frozen dataclasses, guided by their annotations.

    @dataclasses.dataclass(frozen=True)
    class Rule:
        role: str
        after: records.Duration = 0

    rules = records.read(tuple[Rule, ...], documents.read_one("rules.yaml"))

A key is a field's name, in snake_case or camelCase. A ValueError from `__post_init__`, or from a
reader, is given the file, line and key.
"""

import dataclasses
import enum
import re
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar

from _dist_test_formats import durations, errors, scalars
from _dist_test_formats.documents import Node
from _dist_test_formats.errors import FormatError

_T = TypeVar("_T")

_NOUNS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}

# `Annotated[T, reader]` hands the node to `reader`, for a value with a spelling of its own.
Duration = Annotated[float, lambda node: durations.parse(node.value)]


def read(shape: type[_T], node: Node) -> _T:
    """Returns `node` as a `shape`, or raises FormatError.

    A shape is a dataclass, str, int, float, bool, Any, a Literal, an Enum, a union,
    `tuple[X, ...]` (where one X may stand for a list of one), `Mapping[str, X]`,
    or `Annotated[X, reader]`.
    """
    return typing.cast(_T, _read(shape, node))


def entries(node: Node, keys: Iterable[str] | None = None) -> dict[str, Node]:
    """Returns the children of a mapping. Given the snake_case `keys`, it refuses any other."""
    if not isinstance(node.value, dict):
        raise _mismatch(node, "a mapping of keys to values")
    if node.repeated:
        raise node.repeated[0].error("this key is given twice")
    if keys is None:
        return {str(key): child for key, child in node.children.items()}
    keys = list(keys)
    known = {spelling: key for key in keys for spelling in (key, _camel_case(key))}
    found: dict[str, Node] = {}
    for typed, child in node.children.items():
        if typed not in known:
            raise child.error(f"unknown key; {errors.suggestion(str(typed), keys)}")
        if found.setdefault(known[str(typed)], child) is not child:
            raise child.error("this key is given twice")
    return found


def _read(shape: Any, node: Node) -> Any:
    try:
        return _convert(shape, node)
    except FormatError:
        raise
    except ValueError as error:
        raise node.error(str(error)) from None


def _convert(shape: Any, node: Node) -> Any:
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if shape is Any:
        return node.value
    if origin is Annotated:
        return arguments[1](node)
    if origin in (typing.Union, types.UnionType):
        return _union(arguments, node)
    if origin is Literal:
        return _choice({str(choice): choice for choice in arguments}, node)
    if origin in (tuple, Sequence):
        items = node.children.values() if isinstance(node.value, list) else [node]
        return tuple(_read(arguments[0], item) for item in items)
    if origin in (dict, Mapping):
        return {key: _read(arguments[1], child) for key, child in entries(node).items()}
    if issubclass(shape, enum.Enum):
        return _choice({str(member.value): member for member in shape}, node)
    return _record(shape, node) if dataclasses.is_dataclass(shape) else _scalar(shape, node)


def _record(shape: Any, node: Node) -> Any:
    fields = {f.name: f for f in dataclasses.fields(shape) if f.init}
    hints = typing.get_type_hints(shape, include_extras=True)
    children = entries(node, fields)
    values = {}
    for name, field in fields.items():
        required = field.default is field.default_factory is dataclasses.MISSING
        if name in children and (required or children[name].value is not None):
            values[name] = _read(hints[name], children[name])
        elif required:
            raise node.error(f"the key {name!r} is missing")
    return shape(**values)


def _union(shapes: Sequence[Any], node: Node) -> Any:
    if node.value is None and types.NoneType in shapes:
        return None
    if type(node.value) in shapes:
        return node.value
    failures = []
    for shape in shapes:
        if shape is not types.NoneType:
            try:
                return _read(shape, node)
            except FormatError as failure:
                failures.append(failure)
    # The shape that got furthest into the value is the one that its author meant.
    raise max(failures, key=lambda failure: len(failure.problem.partition(": ")[0]))


def _choice(choices: Mapping[str, Any], node: Node) -> Any:
    typed = _scalar(str, node)
    if typed not in choices:
        raise node.error(f"{typed!r} is not known; {errors.suggestion(typed, choices)}")
    return choices[typed]


def _scalar(shape: type, node: Node) -> Any:
    """Quotes make no difference here, since the field says what type it has."""
    value = node.value
    if value is None or isinstance(value, dict | list):
        raise _mismatch(node, _NOUNS[shape])
    if shape is str:
        return node.typed
    if isinstance(value, str):
        value = scalars.plain(value.strip())
    if type(value) is not shape and (shape, type(value)) != (float, int):
        raise _mismatch(node, _NOUNS[shape])
    return shape(value)


def _mismatch(node: Node, expected: str) -> FormatError:
    nouns = {dict: "a mapping", list: "a list", types.NoneType: "nothing"}
    found = nouns.get(type(node.value), repr(node.typed[:60]))
    return node.error(f"expected {expected}, found {found}")


def _camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)

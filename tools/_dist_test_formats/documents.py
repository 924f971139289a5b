"""Reads YAML and JSON into plain values that remember the line they came from."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import Any

from _dist_test_formats import encoding, scalars, tokens
from _dist_test_formats.errors import FormatError
from _dist_test_formats.tokens import Token, TokenKind


@dataclasses.dataclass(frozen=True, slots=True)
class Node:
    """A value, and where it stands.

    Attributes:
        value: Plain dicts, lists and scalars, all the way down.
        source: What to call the file in a message.
        line: The line of the value, or of its key. None if it did not come from text.
        path: The keys and indexes that lead to it from the top of its document.
        typed: A scalar as it was typed: `1.10` for the value 1.1.
        children: The nodes of a mapping's values or a list's items.
        repeated: The nodes of keys that this mapping has twice. As in kubectl, the last one wins.
        is_literal_block: It follows a `|`, so each of its lines is a line of the file.
    """

    value: Any
    source: str
    line: int | None = None
    path: tuple[str | int, ...] = ()
    typed: str = ""
    children: Mapping[str | int, "Node"] = dataclasses.field(default_factory=dict, repr=False)
    repeated: tuple["Node", ...] = ()
    is_literal_block: bool = False

    @property
    def name(self) -> str:
        """The path as people write it: `spec.containers[0].image`."""
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return "".join(steps).removeprefix(".")

    def error(self, problem: str) -> FormatError:
        """Returns an error to raise about this value."""
        problem = f"{self.name}: {problem}" if self.path else problem
        return FormatError(self.source, self.line, problem)

    def walk(self) -> Iterator["Node"]:
        """Yields this node and all below it."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending.extend(reversed(list(node.children.values())))


def read(path: str | os.PathLike[str], *, keys_as_typed: bool = False) -> list[Node]:
    """Returns the documents of a file, less the empty ones, or raises FormatError."""
    return parse(encoding.read_file(path), os.fspath(path), keys_as_typed=keys_as_typed)


def read_one(path: str | os.PathLike[str], *, keys_as_typed: bool = False) -> Node:
    """Returns the document of a file that must hold exactly one."""
    return only(read(path, keys_as_typed=keys_as_typed), os.fspath(path))


def parse(text: str, source: str, *, keys_as_typed: bool = False) -> list[Node]:
    """Returns the documents in `text`, less the empty ones. Messages call it `source`.

    Without `keys_as_typed`, keys are read as kubectl reads them, which takes `n` for "false".
    """
    stream = iter(tokens.scan(encoding.normalize(text), source))
    builder = _Builder(stream, source, keys_as_typed=keys_as_typed)
    nodes = [builder.node(first, (), first.line) for first in stream]
    return [node for node in nodes if node.value is not None]


def only(nodes: list[Node], source: str) -> Node:
    """Returns the one document among `nodes`, or raises FormatError."""
    if not nodes:
        raise FormatError(source, None, "it is empty")
    if len(nodes) > 1:
        raise nodes[1].error("a second document starts here, and only one is expected")
    return nodes[0]


def of_value(value: object, source: str, path: tuple[str | int, ...] = ()) -> Node:
    """Returns a copy of a value built in Python as a document, which has no lines."""
    if len(path) > tokens.MAX_DEPTH:
        raise FormatError(source, None, f"it is nested deeper than {tokens.MAX_DEPTH} levels")
    children: dict[str | int, Node]
    if isinstance(value, Mapping):
        children = {str(k): of_value(v, source, (*path, str(k))) for k, v in value.items()}
        return Node({k: v.value for k, v in children.items()}, source, None, path, "", children)
    if isinstance(value, list | tuple):
        children = {i: of_value(v, source, (*path, i)) for i, v in enumerate(value)}
        return Node([v.value for v in children.values()], source, None, path, "", children)
    return Node(value, source, None, path, str(value))


class _Builder:
    def __init__(self, stream: Iterator[Token], source: str, *, keys_as_typed: bool) -> None:
        self._stream = stream
        self._keys_as_typed = keys_as_typed
        self._source = source

    def node(self, first: Token, path: tuple[str | int, ...], line: int) -> Node:
        if first.kind is TokenKind.SCALAR:
            is_block = first.is_literal_block
            return Node(first.value, self._source, line, path, first.typed, {}, (), is_block)
        if first.kind is TokenKind.MAPPING:
            return self._mapping(path, line)
        items: dict[str | int, Node] = {
            index: self.node(item, (*path, index), item.line)
            for index, item in enumerate(self._until_end())
        }
        return Node([item.value for item in items.values()], self._source, line, path, "", items)

    def _mapping(self, path: tuple[str | int, ...], line: int) -> Node:
        children: dict[str | int, Node] = {}
        written: set[str] = set()
        repeated = []
        for key_token in self._until_end():
            key = self._key(key_token)
            if key == "<<" and key_token.bare:
                # Unlike the YAML standard, kubectl lets a merge override the keys above it.
                children.update(self._merged(next(self._stream), path))
                continue
            children[key] = self.node(next(self._stream), (*path, key), key_token.line)
            if key in written:
                repeated.append(children[key])
            written.add(key)
        value = {key: child.value for key, child in children.items()}
        return Node(value, self._source, line, path, "", children, tuple(repeated))

    def _merged(self, first: Token, path: tuple[str | int, ...]) -> dict[str | int, Node]:
        merged: dict[str | int, Node] = {}
        for start in self._until_end() if first.kind is TokenKind.LIST else [first]:
            if start.kind is not TokenKind.MAPPING:
                raise FormatError(self._source, start.line, "`<<` can only merge mappings")
            for key, child in self._mapping(path, start.line).children.items():
                merged.setdefault(key, child)
        return merged

    def _key(self, token: Token) -> str:
        if token.kind is not TokenKind.SCALAR:
            raise FormatError(self._source, token.line, "a key cannot be a mapping or a list")
        if self._keys_as_typed and token.value is not None:
            return token.typed
        try:
            return scalars.as_key(token.value)
        except ValueError as error:
            raise FormatError(self._source, token.line, str(error)) from None

    def _until_end(self) -> Iterator[Token]:
        while (token := next(self._stream)).kind is not TokenKind.END:
            yield token

"""Walks a CRD's schema."""

from collections.abc import Iterator

from fake_apiserver._machinery.objects import Object


def children(schema: Object, path: str) -> Iterator[tuple[Object, str]]:
    """Yields the schemas of a value's parts, with their paths in the CRD."""
    for key, member in schema.get("properties", {}).items():
        yield member, f"{path}.properties[{key}]"
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield schema[key], f"{path}.{key}"


def alternatives(schema: Object, path: str) -> Iterator[tuple[Object, str]]:
    """Yields the further schemas that the value itself is held to."""
    for key in ("allOf", "anyOf", "oneOf"):
        for index, each in enumerate(schema.get(key, ())):
            yield each, f"{path}.{key}[{index}]"
    if "not" in schema:
        yield schema["not"], f"{path}.not"


def walk(schema: Object, path: str = "", *, nested: bool = False) -> Iterator[tuple[Object, str]]:
    """Yields a schema and all below it; those among its alternatives only if `nested`."""
    pending = [(schema, path)]
    while pending:
        yield (found := pending.pop())
        pending += reversed([*children(*found), *(alternatives(*found) if nested else ())])

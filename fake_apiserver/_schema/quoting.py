"""Puts a patched object's keys in the order in which the real server reads and quotes them."""

from collections.abc import Container
from typing import Any

from fake_apiserver._schema import tables

_NOTHING: Any = object()


def arranged(value: Any, old: Any, go_type: str, verbatim: Container[int] = ()) -> Any:
    """The parts that a patch touched have their keys sorted; the rest are in Go's order.

    `verbatim` holds the ids of parts that stay as the client wrote them.
    """
    if id(value) in verbatim:
        return value
    go_type = tables.underlying(go_type.removeprefix("*"))
    if isinstance(value, list):
        item_type = go_type.removeprefix("[]")
        return [
            arranged(item, item if value == old else _NOTHING, item_type, verbatim)
            for item in value
        ]
    if not isinstance(value, dict):
        return value
    types = dict.fromkeys(sorted(value), go_type.removeprefix("map[string]"))
    if go_type.startswith("io."):
        declared = {field.name: field.type for field in tables.json_fields(go_type)}
        types = {
            key: declared.get(key, "") for key in (declared | types if value == old else types)
        }
    before = old if isinstance(old, dict) else {}
    return {
        key: arranged(value[key], before.get(key, _NOTHING), member_type, verbatim)
        for key, member_type in types.items()
        if key in value
    }

"""Spells a patched object as the real server does when it refuses one."""

from typing import Any

import orjson

from fake_apiserver._schema import tables

_NOTHING: Any = object()


def patched_object(patched: Any, old: Any, go_type: str = "") -> str:
    """The parts that the patch touched have their keys sorted; the rest are in Go's order."""
    return orjson.dumps(_arranged(patched, old, go_type)).decode()


def _arranged(value: Any, old: Any, go_type: str) -> Any:
    go_type = tables.underlying(go_type.removeprefix("*"))
    if isinstance(value, list):
        item_type = go_type.removeprefix("[]")
        return [_arranged(item, item if value == old else _NOTHING, item_type) for item in value]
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
        key: _arranged(value[key], before.get(key, _NOTHING), member_type)
        for key, member_type in types.items()
        if key in value
    }

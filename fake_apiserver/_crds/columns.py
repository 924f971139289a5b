"""The Table of a custom kind, from its `additionalPrinterColumns`."""

from collections.abc import Sequence
from typing import Any

import orjson

from fake_apiserver._crds import json_path
from fake_apiserver._machinery import ages
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import strategy
from fake_apiserver._schema import go_json, go_text

_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}


def declared(version: Object) -> Sequence[Object]:
    return version.get("additionalPrinterColumns") or [_AGE]


def headings(columns: Sequence[Object]) -> list[strategy.Column]:
    return [strategy.Column("Name", format="name"), *map(_heading, columns)]


def cells(columns: Sequence[Object], obj: Object, now: float) -> list[object]:
    row = [obj["metadata"]["name"]]
    for column in columns:
        found = json_path.find(column["jsonPath"], obj)
        row.append(_cell(column["type"], found[0], now) if found else None)
    return row


def _heading(column: Object) -> strategy.Column:
    described = f"Custom resource definition column (in JSONPath format): {column['jsonPath']}"
    return strategy.Column(
        column["name"],
        type=column["type"],
        format=column.get("format", ""),
        description=column.get("description", described),
        priority=column.get("priority", 0),
    )


def _cell(wanted: str, value: Any, now: float) -> object:
    match wanted, value:
        case "string", dict() | list():
            return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
        case "string", _:
            return "<no value>" if value is None else go_json.sprint(value)
        case _, bool():
            return value if wanted == "boolean" else None
        case "integer", int() | float():
            return go_json.plain(int(value))
        case "number", int() | float():
            return value
        case "date", str():
            return _age(value, now)
    return None


def _age(timestamp: str, now: float) -> str:
    if not timestamp:
        return "<unknown>"
    try:
        return ages.duration(now - go_text.parse_time(timestamp).timestamp())
    except ValueError:
        return "<invalid>"

"""Chooses the fault to name in a value that `typed.decode` has refused, and may have several.

Go's JSON decoder reads on after most faults, and reports the first at the end. But a type that
decodes itself, such as a quantity, stops it at once. The converter that a strategic patch or an
apply goes through stops at any fault, and visits a struct's fields as they are declared.
"""

from collections.abc import Iterator
from typing import Any

from fake_apiserver._schema import go_json, quoting, tables, typed


def of_decoder(go_type: str, value: Any, first: go_json.DecodeError) -> go_json.DecodeError:
    """`first` is the fault that comes first in the text."""
    for part_type, part, place in _parts(go_type, value, None):
        if part_type in typed.SELF_DECODING and (fault := _fault(part_type, part, place)):
            if part_type.startswith(typed.SCHEMA_PROPS) and isinstance(part, dict):
                fault = of_decoder(typed.SCHEMA_PROPS, part, fault)
            # The decoder does not see how far the type's own code had come.
            return fault.at(place) if isinstance(fault, typed.Mismatch) else fault
    return first


def of_converter(go_type: str, value: Any) -> str:
    for part_type, part, _ in _parts(go_type, quoting.arranged(value, value, go_type), None):
        if (fault := _fault(part_type, part, None)) is None:
            continue
        if part_type in typed.SELF_DECODING:
            return str(fault)
        if isinstance(fault, typed.Mismatch):
            return _unconvertible(fault)
        return f"error decoding from json: {fault}" if part_type == "[]uint8" else str(fault)
    raise ValueError(f"Nothing is wrong with this {go_type}")


def _fault(go_type: str, value: Any, place: typed.Place) -> go_json.DecodeError | None:
    try:
        typed.decode(go_type, value, [], place)
    except go_json.DecodeError as error:
        return error
    return None


def _parts(go_type: str, value: Any, place: typed.Place) -> Iterator[tuple[str, Any, typed.Place]]:
    """Yields the values that are decoded as a whole, with their types and places."""
    if value is None:
        return
    go_type = go_type.removeprefix("*")
    actual = tables.underlying(go_type)
    if go_type in typed.SELF_DECODING or go_type in tables.RAW_TYPES:
        yield go_type, value, place
    elif isinstance(value, list) and actual.startswith("[]"):
        for index, item in enumerate(value):
            yield from _parts(actual[2:], item, (place, index, ""))
    elif isinstance(value, dict) and actual.startswith("map["):
        for key, item in go_json.pairs(value):
            yield from _parts(actual.removeprefix("map[string]"), item, (place, key, ""))
    elif isinstance(value, dict) and actual.startswith("io."):
        declared = {field.name: field.type for field in tables.json_fields(go_type)}
        for key, item in go_json.pairs(value):
            if key in declared:
                yield from _parts(declared[key], item, (place, key, go_type.rpartition(".")[2]))
    else:
        yield go_type, value, place


def _unconvertible(fault: typed.Mismatch) -> str:
    found, wanted = go_json.go_type_name(fault.value), tables.underlying(fault.go_type)
    kind = {"map[string]interface {}": "map", "[]interface {}": "slice"}.get(found, found)
    if wanted.startswith(("[]", "map[")):
        return f"cannot restore {'slice' if wanted[0] == '[' else 'map'} from {kind}"
    if wanted.startswith("io."):
        return f"cannot restore struct from: {kind}"
    if (found, wanted) == ("int64", "string") or (found == "float64" and "int" in wanted):
        return f"cannot convert {found} to {fault.shown_type}"
    return f"unrecognized type: {wanted}"

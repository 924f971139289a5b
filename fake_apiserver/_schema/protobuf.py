"""Reads a protobuf request body into the JSON value that says the same.

The generated Go types carry the field numbers, so no descriptors are needed.
"""

import datetime
import functools
import struct
from collections.abc import Iterator
from typing import Any, TypeAlias

from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import go_json, go_text, tables

_Wire: TypeAlias = int | bytes

_MAGIC = b"k8s\0"
_FIXED_SIZES = {1: 8, 5: 4}
_VARINT, _LENGTH_DELIMITED = 0, 2
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def unwrap(body: bytes) -> tuple[str, str, bytes]:
    """Returns the apiVersion, the kind and the message inside an envelope."""
    if not body:
        raise go_json.DecodeError("empty data")
    if not body.startswith(_MAGIC):
        raise go_json.DecodeError(
            "provided data does not appear to be a protobuf message, expected prefix [107 56 115 0]"
        )
    if body == _MAGIC:
        raise go_json.DecodeError("empty body")
    envelope = dict(_fields(body[len(_MAGIC) :]))
    type_meta = dict(_fields(_bytes(envelope.get(1, b""))))
    return _text(type_meta.get(1, b"")), _text(type_meta.get(2, b"")), _bytes(envelope.get(2, b""))


def read(go_type: str, message: bytes, depth: int = 0) -> Object:
    """Returns a struct's fields, zero values included."""
    if depth > go_json.MAX_DEPTH // 2:
        raise go_json.DecodeError("proto: exceeded max depth")
    members = _members(go_type)
    result: Object = {}
    for number, wire in _fields(message):
        if (field := members.get(number)) is None:
            continue
        if field.option == "inline":
            result |= read(field.type, _bytes(wire), depth + 1)
        else:
            result[field.name] = _value(field.type, wire, result.get(field.name), depth + 1)
    return result


@functools.cache
def _members(go_type: str) -> dict[int, tables.GoField]:
    return {field.number: field for field in tables.struct_fields(go_type) if field.number}


def _value(go_type: str, wire: _Wire, earlier: Any, depth: int) -> Any:
    """Returns a field's value, given what its earlier occurrences came to."""
    actual = tables.underlying(go_type.removeprefix("*"))
    if actual == "[]uint8":
        return go_text.encode_base64(_bytes(wire))
    if actual.startswith("[]"):
        items = earlier or []
        wires = _occurrences(go_type, wire)
        items.extend(_value(actual[2:], each, None, depth) for each in wires)
        return items
    if actual.startswith("map["):
        entry, entries = dict(_fields(_bytes(wire))), earlier or {}
        item_type = actual.removeprefix("map[string]")
        entries[_text(entry.get(1, b""))] = _value(item_type, entry.get(2, b""), None, depth)
        return entries
    return _struct(actual, _bytes(wire), depth) if "." in actual else _scalar(actual, wire)


def _occurrences(go_type: str, wire: _Wire) -> Iterator[_Wire]:
    if go_type.endswith(".ExtraValue"):  # A list inside a map has a message around it.
        yield from (item for _, item in _fields(_bytes(wire)))
    elif go_type.startswith("[]int") and isinstance(wire, bytes):  # Packed.
        position = 0
        while position < len(wire):
            number, position = _varint(wire, position)
            yield number
    else:
        yield wire


def _scalar(go_type: str, wire: _Wire) -> Any:
    if go_type == "string":
        return _text(wire)
    if go_type == "float64":
        return struct.unpack("<d", _bytes(wire)[:8].ljust(8, b"\0"))[0]
    return bool(_integer(wire)) if go_type == "bool" else _integer(wire, int(go_type[-2:]))


def _struct(go_type: str, message: bytes, depth: int) -> Any:
    name = go_type.rpartition(".")[2]
    parts = dict(_fields(message))
    if name in ("Time", "MicroTime"):
        return _time(parts, micro=name == "MicroTime") if message else None
    if go_type == tables.QUANTITY:
        return _text(parts.get(1, b"0"))
    if go_type in tables.RAW_TYPES:
        return go_json.parse(_bytes(parts[1])) if parts.get(1) else None
    members = read(go_type, message, depth)
    if go_type == tables.INT_OR_STRING:
        return members.get("StrVal", "") if members.get("Type") else members.get("IntVal", 0)
    if name.startswith("JSONSchemaPropsOr"):
        return members.pop("Schema") if "Schema" in members else next(iter(members.values()), None)
    return members


def _time(parts: dict[int, _Wire], *, micro: bool) -> str:
    seconds, nanoseconds = _integer(parts.get(1, 0)), _integer(parts.get(2, 0), 32)
    try:
        moment = _EPOCH + datetime.timedelta(seconds=seconds, microseconds=nanoseconds // 1000)
    except OverflowError:
        raise go_json.DecodeError("Time.MarshalJSON: year outside of range [0,9999]") from None
    return go_text.format_time(moment, micro=micro)


def _fields(message: bytes) -> Iterator[tuple[int, _Wire]]:
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        number, wire_type = tag >> 3, tag & 7
        if not number:
            raise go_json.DecodeError(f"proto: illegal tag 0 (wire type {tag})")
        if wire_type == _VARINT:
            value, position = _varint(message, position)
            yield number, value
            continue
        if wire_type == _LENGTH_DELIMITED:
            size, position = _varint(message, position)
        elif not (size := _FIXED_SIZES.get(wire_type, 0)):
            raise go_json.DecodeError(f"proto: illegal wireType {wire_type}")
        if position + size > len(message):
            raise go_json.DecodeError("unexpected EOF")
        yield number, message[position : position + size]
        position += size


def _varint(message: bytes, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    too_long = position + 10 <= len(message)
    raise go_json.DecodeError("proto: integer overflow" if too_long else "unexpected EOF")


def _integer(wire: _Wire, bits: int = 64) -> int:
    if not isinstance(wire, int):
        raise go_json.DecodeError(f"proto: wrong wireType = {_LENGTH_DELIMITED} for a number")
    half = 1 << bits - 1
    return (wire + half) % (2 * half) - half


def _bytes(wire: _Wire) -> bytes:
    if not isinstance(wire, bytes):
        raise go_json.DecodeError(f"proto: wrong wireType = {_VARINT} for a string or message")
    return wire


def _text(wire: _Wire) -> str:
    return _bytes(wire).decode(errors="replace")

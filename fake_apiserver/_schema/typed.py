"""Puts a JSON value through a Go type, as decoding, storing and encoding it again would.

The result is a fresh value in canonical form. Unknown fields are gone, and so are empty ones marked
`omitempty`; other absent fields hold their zero value, which for a list, a map or a time is None.
"""

import functools
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from fake_apiserver._machinery import fields, quantities
from fake_apiserver._schema import go_json, go_text, tables

# A place in a document: (the parent's place, a key or index, the struct that has this key or "").
Place: TypeAlias = "tuple[Place, str | int, str] | None"
_Decoder: TypeAlias = Callable[[Any, Place, list[str]], Any]

SCHEMA_PROPS = f"{tables.EXTENSIONS}.JSONSchemaProps"
_DEFINITION = re.compile(r"io\.k8s\.(?:[\w-]+\.)*(\w+\.\w+)")


class Mismatch(go_json.DecodeError):
    """A value is of the wrong type."""

    def __init__(self, value: Any, go_type: str, place: Place, *, detail: str = "") -> None:
        self.value = value
        self.go_type = go_type
        self._detail = detail
        steps = [step for step in _steps(place) if step[1]]
        target = "Go value"
        if steps:
            target = f"Go struct field {steps[-1][1]}.{'.'.join(str(key) for key, _ in steps)}"
        found = go_json.type_name(value) + detail
        super().__init__(f"json: cannot unmarshal {found} into {target} of type {self.shown_type}")

    @property
    def shown_type(self) -> str:
        return _DEFINITION.sub(r"\1", self.go_type)

    def at(self, place: Place) -> "Mismatch":
        return Mismatch(self.value, self.go_type, place, detail=self._detail)


def decode(go_type: str, value: Any, findings: list[str], place: Place = None) -> Any:
    """Adds unknown and duplicate fields to `findings`, or raises the first `DecodeError`."""
    return _decoder(go_type)(value, place, findings)


def _steps(place: Place) -> list[tuple[str | int, str]]:
    steps = []
    while place:
        place, key, struct = place
        steps.append((key, struct))
    return steps[::-1]


def _note(findings: list[str], problem: str, place: Place) -> None:
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key, _ in _steps(place))
    findings.append(f"{problem} field {fields.quote(path[1:])}")


@functools.cache
def _decoder(go_type: str) -> _Decoder:
    if go_type.startswith("*"):
        pointee = _decoder(go_type[1:])
        return lambda value, place, found: None if value is None else pointee(value, place, found)
    if go_type in tables.RAW_TYPES:
        return lambda value, *_: go_json.plain(value)
    actual = tables.underlying(go_type)
    if actual in _SPECIAL:
        return _SPECIAL[actual]
    if actual.startswith("[]"):
        return _list_decoder(go_type, _decoder(actual[2:]))
    if actual.startswith("map["):
        return _map_decoder(go_type, actual.removeprefix("map[string]"))
    if actual in ("string", "bool"):
        return _scalar_decoder(go_type, str if actual == "string" else bool)
    if "int" in actual and "." not in actual:
        return _integer_decoder(go_type, actual)
    return _Struct(go_type).decode


def _scalar_decoder(go_type: str, python_type: type) -> _Decoder:
    def decode_scalar(value: Any, place: Place, _: list[str]) -> Any:
        if type(value) is python_type:
            return value
        if value is None:
            return python_type()
        raise Mismatch(value, go_type, place)

    return decode_scalar


def _integer_decoder(go_type: str, actual: str) -> _Decoder:
    allowed = {"uint8": range(256), "int32": range(-(2**31), 2**31)}.get(actual, go_json.INT64)

    def decode_integer(value: Any, place: Place, _: list[str]) -> int:
        if type(value) is int and value in allowed:
            return value
        if value is None:
            return 0
        is_number = go_json.type_name(value) == "number"
        detail = f" {go_json.literal(value)}" if is_number else ""
        raise Mismatch(value, go_type, place, detail=detail)

    return decode_integer


def _list_decoder(go_type: str, item: _Decoder) -> _Decoder:
    def decode_list(value: Any, place: Place, findings: list[str]) -> list[Any] | None:
        if type(value) is not list and value is not None:
            raise Mismatch(value, go_type, place)
        if not value:
            return None
        return [item(each, (place, index, ""), findings) for index, each in enumerate(value)]

    return decode_list


def _map_decoder(go_type: str, item_type: str) -> _Decoder:
    item = _decoder(item_type)

    def decode_map(value: Any, place: Place, findings: list[str]) -> dict[str, Any] | None:
        if value is None:
            return None
        if not isinstance(value, dict):
            raise Mismatch(value, go_type, place)
        result = {}
        for key, each in go_json.pairs(value):
            if key in result:
                _note(findings, "duplicate", (place, key, ""))
            result[key] = item(each, (place, key, ""), findings)
        return result or None

    return decode_map


class _Member(NamedTuple):
    key: str  # All objects share this string, which saves memory and makes look-ups quick.
    decoder: _Decoder
    omitted: tuple[Any, ...]  # The values for which the field is left out.
    is_text: bool  # Most fields are, and then need no call of the decoder.


class _Struct:
    """Looks at its fields only when first used, since types are many and some are recursive."""

    def __init__(self, go_type: str) -> None:
        self._go_type = go_type
        self._name = go_type.rpartition(".")[2]

    def decode(self, value: Any, place: Place, findings: list[str]) -> dict[str, Any]:
        if type(value) is not dict:
            value = self._as_plain_mapping(value, place, findings)
        members, name, result = self._members, self._name, {}
        for key, each in value.items():
            if (member := members.get(key)) is None:
                _note(findings, "unknown", (place, key, ""))
                continue
            own_key, decoder, omitted, is_text = member
            if is_text and type(each) is str and each:
                result[own_key] = each
            elif (decoded := decoder(each, (place, key, name), findings)) or decoded not in omitted:
                result[own_key] = decoded
        for key, decoder in self._always_present:
            if key not in result:
                result[key] = decoder(None, place, findings)
        return result

    def _as_plain_mapping(self, value: Any, place: Place, findings: list[str]) -> dict[str, Any]:
        if value is None:
            return {}
        if not isinstance(value, go_json.Repeating):
            raise Mismatch(value, self._go_type, place)
        merged: dict[str, Any] = {}
        for key, each in value.pairs:
            if key not in self._members:
                _note(findings, "unknown", (place, key, ""))
                continue
            if key in merged:
                _note(findings, "duplicate", (place, key, ""))
            # Only for its findings and errors, which must come in the order of the text.
            self._members[key].decoder(each, (place, key, self._name), findings)
            earlier = merged.get(key)
            both_objects = isinstance(earlier, dict) and isinstance(each, dict)
            merged[key] = earlier | each if both_objects else each
        return merged

    @functools.cached_property
    def _members(self) -> dict[str, _Member]:
        return {
            field.name: _Member(
                sys.intern(field.name),
                _decoder(field.type),
                _omitted_values(field),
                is_text=field.type == "string",
            )
            for field in tables.json_fields(self._go_type)
        }

    @functools.cached_property
    def _always_present(self) -> list[tuple[str, _Decoder]]:
        return [(each.key, each.decoder) for each in self._members.values() if not each.omitted]


def _omitted_values(field: tables.GoField) -> tuple[Any, ...]:
    is_struct = tables.underlying(field.type).startswith("io.")
    if not field.option or (is_struct and field.option == "omitempty"):
        return ()
    return (None,) if field.type.startswith("*") else (None, "", 0, {})


def _time(value: Any, place: Place, findings: list[str], *, micro: bool = False) -> str | None:
    if value is None:
        return None
    try:
        moment = go_text.parse_time(decode("string", value, findings, place), micro=micro)
    except ValueError as error:
        raise go_json.DecodeError(str(error)) from None
    return None if moment == go_text.ZERO_TIME else go_text.format_time(moment, micro=micro)


def _quantity(value: Any, _place: Place, _findings: list[str]) -> str:
    if value is None:
        return "0"
    is_number = go_json.type_name(value) == "number"
    text = value.strip() if isinstance(value, str) else go_json.literal(value) if is_number else ""
    try:
        return quantities.canonical(text)
    except ValueError as error:
        raise go_json.DecodeError(str(error)) from None


def _int_or_string(value: Any, place: Place, findings: list[str]) -> Any:
    return value if type(value) is str else decode("int32", value, findings, place)


def _bytes(value: Any, place: Place, findings: list[str]) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        numbers = _list_decoder("[]uint8", _decoder("uint8"))(value, place, findings)
        return go_text.encode_base64(bytes(numbers or ()))
    try:
        return go_text.encode_base64(go_text.decode_base64(value))
    except ValueError as error:
        raise go_json.DecodeError(str(error)) from None


def _float(value: Any, place: Place, _: list[str]) -> Any:
    if go_json.type_name(value) != "number":
        raise Mismatch(value, "float64", place)
    return go_json.plain(value or 0)


# The unions of a CRD's schema decode themselves, and report no unknown fields below them.
def _schema_or_bool(value: Any, place: Place, _: list[str]) -> Any:
    if isinstance(value, dict):
        return decode(SCHEMA_PROPS, value, [], place)
    if not isinstance(value, bool):
        raise go_json.DecodeError("boolean or JSON schema expected")
    return value


def _schema_or_list(item_type: str) -> _Decoder:
    def decode_either(value: Any, place: Place, _: list[str]) -> Any:
        if isinstance(value, list):
            return decode(f"[]{item_type}", value, [], place)
        return decode(SCHEMA_PROPS, value, [], place) if isinstance(value, dict) else None

    return decode_either


_SPECIAL: dict[str, _Decoder] = {
    f"{tables.META}.Time": _time,
    f"{tables.META}.MicroTime": functools.partial(_time, micro=True),
    tables.QUANTITY: _quantity,
    tables.INT_OR_STRING: _int_or_string,
    "[]uint8": _bytes,
    "float64": _float,
    f"{SCHEMA_PROPS}OrBool": _schema_or_bool,
    f"{SCHEMA_PROPS}OrArray": _schema_or_list(SCHEMA_PROPS),
    f"{SCHEMA_PROPS}OrStringArray": _schema_or_list("string"),
}
SELF_DECODING = frozenset(_SPECIAL) - {"[]uint8", "float64"}

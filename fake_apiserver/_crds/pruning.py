"""Brings a custom object into line with its structural schema: drops fields, and adds defaults."""

from typing import Any

from fake_apiserver._machinery import fields, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import faults, go_json, quoting, tables, typed

PRESERVES = "x-kubernetes-preserve-unknown-fields"
EMBEDDED = "x-kubernetes-embedded-resource"
RESOURCE_FIELDS = ("apiVersion", "kind", "metadata")


def member_schema(schema: Object, key: str) -> Object | None:
    """Returns the schema of an object's member, or None if nothing describes it."""
    found = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    return found if isinstance(found, dict) else None


def pruned(
    schema: Object, value: Any, unknown: list[str], path: str = "", *, preserve: bool = False
) -> Any:
    """Returns a copy without unknown fields, whose paths go in `unknown`, and needless nulls."""
    preserve = preserve or bool(schema.get(PRESERVES))
    if isinstance(value, list):
        items = schema.get("items", {})
        return [
            pruned(items, item, unknown, f"{path}[{index}]", preserve=preserve)
            for index, item in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value if isinstance(value, str) else go_json.plain(value)
    result = {}
    for key, item in value.items():
        below = f"{path}.{key}" if path else key
        member = member_schema(schema, key)
        if key in RESOURCE_FIELDS and schema.get(EMBEDDED):
            result[key] = _resource_field(key, item, unknown, below)
        elif member is not None:
            if item is not None or member.get("nullable") or "default" in member:
                result[key] = pruned(member, item, unknown, below)
        elif "additionalProperties" in schema:
            result[key] = pruned({}, item, unknown, below)
        elif preserve:
            result[key] = go_json.plain(item)
        else:
            unknown.append(below)
    return result


def fill_defaults(schema: Object, value: Any) -> None:
    if isinstance(value, list):
        items = schema.get("items", {})
        for index, item in enumerate(value):
            if item is None and _replaces_null(items):
                value[index] = objects.clone(items["default"])
            fill_defaults(items, value[index])
    elif isinstance(value, dict):
        for key, member in schema.get("properties", {}).items():
            if "default" in member and key not in value:
                value[key] = objects.clone(member["default"])
        for key, item in value.items():
            if (member := member_schema(schema, key)) is None:
                continue
            if item is None and _replaces_null(member):
                value[key] = objects.clone(member["default"])
            fill_defaults(member, value[key])


def _replaces_null(schema: Object) -> bool:
    return "default" in schema and not schema.get("nullable")


def _resource_field(key: str, value: Any, unknown: list[str], path: str) -> Any:
    """Reads the apiVersion, kind or metadata of the object or of one embedded in it."""
    if key != "metadata":
        if not isinstance(value, str):
            raise go_json.DecodeError(str(fields.invalid(path, value, "must be a string")))
        return value
    findings: list[str] = []
    # The real server writes the metadata out again, with sorted keys, and decodes that text.
    rewritten = quoting.arranged(go_json.plain(value), None, "")
    try:
        metadata = typed.decode(tables.OBJECT_META, rewritten, findings)
    except go_json.DecodeError as first:
        error = faults.of_decoder(tables.OBJECT_META, rewritten, first)
        problem = error if path == key else fields.invalid(path, value, str(error))
        raise go_json.DecodeError(str(problem)) from None
    unknown += [f"{path}.{finding.partition(chr(34))[2][:-1]}" for finding in findings]
    return metadata

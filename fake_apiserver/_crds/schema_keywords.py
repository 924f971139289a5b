"""Checks the keywords of a CRD's schema, and its defaults."""

from collections.abc import Iterator

from fake_apiserver._crds import (
    places,
    pruning,
    rules,
    schema_rules,
    schema_structure,
    schemas,
    values,
)
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import go_json

_MAP_TYPE = "x-kubernetes-map-type"
_TYPES = ("array", "boolean", "integer", "number", "object", "string")
_UNSUPPORTED = ("id", "additionalItems", "patternProperties", "definitions", "dependencies", "$ref")
_NOT_BESIDE_STATUS = frozenset(
    {"allOf", "anyOf", "oneOf", "not", "enum", "default", "minProperties", "maxProperties"}
    | {"additionalProperties", "nullable", pruning.EMBEDDED, _MAP_TYPE}
)
_GO_FIELDS_BESIDE_STATUS = (
    "Description Type Format Title Maximum ExclusiveMaximum Minimum ExclusiveMinimum MaxLength "
    "MinLength Pattern MaxItems MinItems UniqueItems MultipleOf Required Items Properties "
    "ExternalDocs Example XPreserveUnknownFields XValidations"
)


def problems(root: Object, root_path: str) -> list[FieldError]:
    """Returns all that is wrong with a schema. Each stage needs the one before to find nothing."""
    found = []
    if root.get("nullable"):
        found.append(
            fields.forbidden(f"{root_path}.nullable", "nullable cannot be true at the root")
        )
    every = list(schemas.walk(root, root_path, nested=True))
    if not any(_cannot_be_structural(schema) for schema, _ in every):
        found += schema_structure.problems(root, root_path) or _defaults(root, root_path)
    for schema, path in every:
        found += [*_general(schema, path), *_map_and_list_types(schema, path)]
        if schema.get(places.LIST_TYPE) in ("set", "map"):
            found += _keyed_list(schema, path)
    return found or list(schema_rules.problems(root, root_path))


def beside_status(root: Object, path: str) -> Iterator[FieldError]:
    """A status is validated on its own, so the root may say nothing that ties it to the rest."""
    where = "at the root of the schema if the status subresource is enabled"
    if root.get("type", "object") != "object":
        detail = f'only "object" is allowed as the type {where}'
        yield fields.invalid(f"{path}.type", root["type"], detail)
    elif not _NOT_BESIDE_STATUS.isdisjoint(root):
        yield fields.invalid(
            path, root, f"only [{_GO_FIELDS_BESIDE_STATUS}] fields are allowed {where}"
        )


def _cannot_be_structural(schema: Object) -> bool:
    return (
        not schema.keys().isdisjoint(_UNSUPPORTED)
        or not isinstance(schema.get("items", {}), dict)
        or schema.get(pruning.PRESERVES) is False
    )


def _general(schema: Object, path: str) -> Iterator[FieldError]:
    if schema.get("type", "object") not in _TYPES:
        yield fields.not_supported(f"{path}.type", schema["type"], _TYPES)
    for key in _UNSUPPORTED:
        if key in schema:
            yield fields.forbidden(f"{path}.{key}", f"{key} is not supported")
    if schema.get("type") == "null":
        detail = "type cannot be set to null, use nullable as an alternative"
        yield fields.forbidden(f"{path}.type", detail)
    if not isinstance(schema.get("items", {}), dict):
        yield fields.forbidden(f"{path}.items", "items must be a schema object and not an array")
    if schema.get("uniqueItems"):
        detail = "uniqueItems cannot be set to true since the runtime complexity becomes quadratic"
        yield fields.forbidden(f"{path}.uniqueItems", detail)
    if "properties" in schema and schema.get("additionalProperties", True) is not True:
        detail = "additionalProperties and properties are mutual exclusive"
        yield fields.forbidden(f"{path}.additionalProperties", detail)
    if schema.get(pruning.PRESERVES) is False:
        yield fields.invalid(f"{path}.{pruning.PRESERVES}", False, "must be true or undefined")


def _map_and_list_types(schema: Object, path: str) -> Iterator[FieldError]:
    for key, needs, choices in (
        (_MAP_TYPE, "object", ("atomic", "granular")),
        (places.LIST_TYPE, "array", ("atomic", "set", "map")),
    ):
        if key in schema:
            yield from schema_structure.must_be(schema, path, "type", needs, f"{key} is specified")
            if schema[key] not in choices:
                yield fields.not_supported(f"{path}.{key}", schema[key], choices)
    if places.LIST_KEYS in schema:
        why = f"{places.LIST_KEYS} is non-empty"
        yield from schema_structure.must_be(schema, path, places.LIST_TYPE, "map", why)


def _keyed_list(schema: Object, path: str) -> Iterator[FieldError]:
    list_type, items = schema[places.LIST_TYPE], schema.get("items")
    if list_type == "map" and places.LIST_KEYS not in schema:
        detail = f"must not be empty if {places.LIST_TYPE} is map"
        yield fields.required(f"{path}.{places.LIST_KEYS}", detail)
    if list_type == "map" and "items" not in schema:
        yield fields.required(f"{path}.items", f"must have a schema if {places.LIST_TYPE} is map")
    if not isinstance(items, dict):
        return
    atomic = f"must be atomic as item of a list with {places.LIST_TYPE}=set"
    if list_type == "map":
        yield from _list_keys(schema.get(places.LIST_KEYS, []), items, path)
    elif items.get("type") == "object" and items.get(_MAP_TYPE) != "atomic":
        yield fields.invalid(f"{path}.items.{_MAP_TYPE}", None, atomic)
    elif items.get(places.LIST_TYPE, "atomic") != "atomic":
        yield fields.invalid(f"{path}.items.{places.LIST_TYPE}", items[places.LIST_TYPE], atomic)
    if items.get("nullable"):
        detail = f"cannot be nullable when {places.LIST_TYPE} is {list_type}"
        yield fields.forbidden(f"{path}.items.nullable", detail)


def _list_keys(keys: list[str], items: Object, path: str) -> Iterator[FieldError]:
    because = f"if parent array's {places.LIST_TYPE} is map"
    if items.get("type") != "object":
        yield fields.invalid(
            f"{path}.items.type", items.get("type", ""), f"must be object {because}"
        )
        return
    if len(set(keys)) < len(keys):
        yield fields.invalid(
            f"{path}.{places.LIST_KEYS}", keys, "must not contain duplicate entries"
        )
    for key in keys:
        if (member := items.get("properties", {}).get(key)) is None:
            detail = "entries must all be names of item properties"
            yield fields.invalid(f"{path}.{places.LIST_KEYS}", keys, detail)
            continue
        where, so = f"{path}.items.properties[{key}]", f"this property is in {places.LIST_KEYS}, so"
        if member.get("type") in ("array", "object"):
            yield fields.invalid(f"{where}.type", "object", f"must be a scalar type {because}")
        if key not in items.get("required", ()) and "default" not in member:
            detail = f"{so} it must have a default or be a required property"
            yield fields.required(f"{where}.default", detail)
        if member.get("nullable"):
            yield fields.forbidden(f"{where}.nullable", f"{so} it cannot be nullable")


def _defaults(root: Object, root_path: str) -> Iterator[FieldError]:
    for schema, path in schemas.walk(root, root_path):
        if "default" not in schema:
            continue
        default, where = schema["default"], f"{path}.default"
        unknown: list[str] = []
        try:
            pruning.pruned(schema, default, unknown)
        except go_json.DecodeError as error:
            yield fields.invalid(where, default, f"must result in valid metadata: {error}")
        if unknown:
            yield fields.invalid(where, default, "must not have unknown fields")
        if found := values.problems(schema, default, under=where):
            yield from found
        elif not any(schema_rules.problems(schema, path)):
            yield from rules.after([], list(places.Place(schema, default, path=where).walk()))

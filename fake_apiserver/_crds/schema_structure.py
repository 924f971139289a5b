"""Checks that a CRD's schema is structural: that it gives each field one type, in one place."""

from collections.abc import Iterator

from fake_apiserver._crds import patterns, pruning, schemas
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object

_INT_OR_STRING = "x-kubernetes-int-or-string"
_INT_OR_STRING_CHOICES = [{"type": "integer"}, {"type": "string"}]
_NOT_IN_ALTERNATIVES = {
    **dict.fromkeys(("type", "title", "description"), "empty"),
    **dict.fromkeys(("x-kubernetes-list-map-keys", "x-kubernetes-validations"), "empty"),
    **dict.fromkeys(("additionalProperties", "default"), "undefined"),
    **dict.fromkeys(("x-kubernetes-list-type", "x-kubernetes-map-type"), "undefined"),
    **dict.fromkeys(("nullable", pruning.PRESERVES, pruning.EMBEDDED, _INT_OR_STRING), "false"),
}


def problems(root: Object, root_path: str) -> list[FieldError]:
    found = [*_root(root, root_path)]
    for schema, path in schemas.walk(root, root_path):
        found += _type(schema, path, is_root=schema is root)
        found += _pattern(schema, path)
        if schema is root or schema.get(pruning.EMBEDDED):
            found += _resource(schema, path)
        for alternative, where in schemas.alternatives(schema, path):
            found += _alternative(schema, alternative, where)
    for alternative, where in schemas.alternatives(root, root_path):
        found += _undeclared(root, root_path, alternative, where)
    return sorted(found, key=str)


def must_be(schema: Object, path: str, key: str, wanted: str, why: str) -> Iterator[FieldError]:
    """Yields an error unless a keyword has the wanted value."""
    detail = f"must be {wanted} if {why}"
    if key not in schema:
        yield fields.required(f"{path}.{key}", detail)
    elif schema[key] != wanted:
        yield fields.invalid(f"{path}.{key}", schema[key], detail)


def _root(root: Object, path: str) -> Iterator[FieldError]:
    if "additionalProperties" in root:
        yield fields.forbidden(f"{path}.additionalProperties", "must not be used at the root")
    if root.get("type", "object") != "object":
        yield fields.invalid(f"{path}.type", root["type"], "must be object at the root")
    metadata = root.get("properties", {}).get("metadata", {})
    if metadata.keys() - {"type", "default", "properties"} or (
        metadata.get("properties", {}).keys() - {"name", "generateName"}
    ):
        yield fields.forbidden(
            f"{path}.properties[metadata]",
            "must not specify anything other than name and generateName, "
            "but metadata is implicitly specified",
        )


def _type(schema: Object, path: str, *, is_root: bool) -> Iterator[FieldError]:
    if schema.get("type") == "array" and "items" not in schema:
        yield fields.required(f"{path}.items", "must be specified")
    if schema.get(pruning.EMBEDDED):
        yield from must_be(schema, path, "type", "object", f"{pruning.EMBEDDED} is true")
    elif not (schema.get("type") or schema.get(_INT_OR_STRING) or schema.get(pruning.PRESERVES)):
        parts = "array items" if path.endswith(".items") else "object fields"
        where = "at the root" if is_root else f"for specified {parts}"
        yield fields.required(f"{path}.type", f"must not be empty {where}")
    for key in (pruning.PRESERVES, pruning.EMBEDDED):
        if schema.get(_INT_OR_STRING) and schema.get(key):
            yield fields.invalid(
                f"{path}.{key}", True, f"must be false if {_INT_OR_STRING} is true"
            )


def _pattern(schema: Object, path: str) -> Iterator[FieldError]:
    try:
        if "pattern" in schema:
            patterns.compiled(schema["pattern"])
    except ValueError as error:
        detail = f"must be a valid regular expression, but isn't: {error}"
        yield fields.invalid(f"{path}.pattern", schema["pattern"], detail)


def _resource(schema: Object, path: str) -> Iterator[FieldError]:
    properties = schema.get("properties", {})
    for key, wanted in (("kind", "string"), ("apiVersion", "string"), ("metadata", "object")):
        if key in properties and (found := properties[key].get("type", "")) != wanted:
            yield fields.invalid(f"{path}.properties[{key}].type", found, f"must be {wanted}")
    if not schema.get(pruning.EMBEDDED):
        return
    if "additionalProperties" in schema:
        detail = f"must not be used if {pruning.EMBEDDED} is set"
        yield fields.forbidden(f"{path}.additionalProperties", detail)
    if not properties and not schema.get(pruning.PRESERVES):
        detail = f"must not be empty if {pruning.EMBEDDED} is true without {pruning.PRESERVES}"
        yield fields.required(f"{path}.properties", detail)


def _alternative(parent: Object, alternative: Object, where: str) -> Iterator[FieldError]:
    if parent.get("anyOf") == _INT_OR_STRING_CHOICES and alternative in _INT_OR_STRING_CHOICES:
        return
    if where.endswith(".allOf[0]") and alternative.get("anyOf") == _INT_OR_STRING_CHOICES:
        alternative = alternative | {"anyOf": ()}
    for schema, path in schemas.walk(alternative, where, nested=True):
        yield from _pattern(schema, path)
        for key in schema.keys() & _NOT_IN_ALTERNATIVES.keys():
            detail = f"must be {_NOT_IN_ALTERNATIVES[key]} to be structural"
            yield fields.forbidden(f"{path}.{key}", detail)
        if "metadata" in schema.get("properties", ()):
            detail = "must not be specified in a nested context"
            yield fields.forbidden(f"{path}.properties[metadata]", detail)


def _undeclared(schema: Object, path: str, alternative: Object, where: str) -> Iterator[FieldError]:
    """Finds the fields that only an alternative speaks of."""
    for nested, nested_where in schemas.alternatives(alternative, where):
        yield from _undeclared(schema, path, nested, nested_where)
    declared = {step: child for child, step in schemas.children(schema, "")}
    for child, step in schemas.children(alternative, ""):
        if step in declared:
            yield from _undeclared(declared[step], path + step, child, where + step)
        elif step != ".additionalProperties":
            yield fields.required(path + step, f"because it is defined in {where}{step}")

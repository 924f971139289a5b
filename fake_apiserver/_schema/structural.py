"""Built-in types as schemas that a CRD can embed, shaped as controller-gen shapes them."""

import functools

from fake_apiserver._machinery import quantities
from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import tables

_STRING = {"type": "string"}
_STRING_MAP = {"type": "object", "additionalProperties": _STRING}
_INT_OR_STRING = {"anyOf": [{"type": "integer"}, _STRING], "x-kubernetes-int-or-string": True}
_SPECIAL: dict[str, Object] = {
    tables.INT_OR_STRING: _INT_OR_STRING,
    tables.QUANTITY: _INT_OR_STRING | {"pattern": quantities.SCHEMA_PATTERN},
    tables.RAW_EXTENSION: {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    tables.OBJECT_META: {
        "type": "object",
        "properties": {
            "annotations": _STRING_MAP,
            "finalizers": {"type": "array", "items": _STRING},
            "labels": _STRING_MAP,
            "name": _STRING,
            "namespace": _STRING,
        },
    },
}
_KEPT = (
    "type",
    "format",
    "required",
    "x-kubernetes-list-type",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-map-type",
)


@functools.cache
def of(definition: str) -> Object:
    """Returns the schema of such as "io.k8s.api.core.v1.PodSpec". It is shared: never change it."""
    return _SPECIAL.get(definition) or _inlined(tables.definitions()[definition])


def _inlined(schema: Object) -> Object:
    result = {key: schema[key] for key in _KEPT if key in schema}
    if schema.get("default"):  # The other defaults are Go's zero values.
        result["default"] = schema["default"]
    for key in ("items", "additionalProperties"):
        if key in schema:
            result[key] = _inlined(schema[key])
    if "properties" in schema:
        result["properties"] = {key: _inlined(each) for key, each in schema["properties"].items()}
        # The name of a reference to another object is optional, but may be a list's key.
        if schema["properties"].get("name", {}).get("default") == "" and (
            "name" not in schema.get("required", ())
        ):
            result["properties"]["name"]["default"] = ""
    return of(schema["$ref"]) | result if "$ref" in schema else result

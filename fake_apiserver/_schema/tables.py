"""The generated descriptions of the built-in kinds, read once and at first need.

A definition is named as in "io.k8s.api.core.v1.Pod". A Go type is spelled as in Go, but with
definition names: "[]io.k8s.api.core.v1.Container". See third_party/kubernetes.
"""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from fake_apiserver._machinery.objects import Object

META = "io.k8s.apimachinery.pkg.apis.meta.v1"
EXTENSIONS = "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1"
OBJECT_META = f"{META}.ObjectMeta"
QUANTITY = "io.k8s.apimachinery.pkg.api.resource.Quantity"
INT_OR_STRING = "io.k8s.apimachinery.pkg.util.intstr.IntOrString"
RAW_EXTENSION = "io.k8s.apimachinery.pkg.runtime.RawExtension"
# Types that hold any JSON value.
RAW_TYPES = frozenset({RAW_EXTENSION, f"{META}.FieldsV1", f"{EXTENSIONS}.JSON"})
_RESOURCE_FIELDS = {
    "apiVersion": {"type": "string"},
    "kind": {"type": "string"},
    "metadata": {"$ref": OBJECT_META},
}


class GoField(NamedTuple):
    name: str
    type: str
    number: int  # In protobuf; 0 if it is not sent there.
    option: str  # "omitempty", "omitzero", "inline" or empty.


def definition_of(api_version: str, kind: str) -> str | None:
    name: str | None = _load("go_types.json")["kinds"].get(f"{api_version} {kind}")
    return name


def definitions() -> Mapping[str, Object]:
    """Returns OpenAPI v3 schemas, in which a `$ref` is a bare name that may have siblings."""
    schemas: Mapping[str, Object] = _load("definitions.json")["definitions"]
    return schemas


def properties_of(schema: Object) -> Object:
    """Returns a schema's properties, with those that every resource has if it describes one."""
    declared: Object = schema.get("properties", {})
    return declared | _RESOURCE_FIELDS if schema.get("x-kubernetes-embedded-resource") else declared


def underlying(go_type: str) -> str:
    """Returns what a named type other than a struct stands for, and any other type as it is."""
    found = _load("go_types.json")["types"].get(go_type)
    return found if isinstance(found, str) else go_type


def struct_fields(go_type: str) -> list[GoField]:
    return [GoField(*row) for row in _load("go_types.json")["types"][go_type]]


def json_fields(go_type: str) -> Iterator[GoField]:
    """Yields a struct's fields, with those of inlined structs in their place."""
    for field in struct_fields(go_type):
        if field.option == "inline":
            yield from json_fields(field.type)
        else:
            yield field


@functools.cache
def _load(name: str) -> Any:
    return orjson.loads(Path(__file__).with_name(name).read_bytes())

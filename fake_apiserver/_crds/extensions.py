"""Holds a custom object to what Kubernetes adds to OpenAPI: scale, embedded objects, list types."""

import collections
from collections.abc import Iterator
from typing import Any

import orjson

from fake_apiserver._crds import places, pruning
from fake_apiserver._crds.places import Place
from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import go_json

_LARGEST_INT32 = 2**31 - 1


def kind_problems(path: str, kind: str) -> Iterator[FieldError]:
    if problems := names.dns_1035_label(kind.lower()):
        detail = f"may have mixed case, but should otherwise match: {','.join(problems)}"
        yield fields.invalid(path, kind, detail)


def replicas_problems(obj: Object, path: str) -> Iterator[FieldError]:
    """Checks the count at a path such as ".spec.replicas"."""
    count: Any = obj
    for key in path.split(".")[1:]:
        count = count.get(key, 0) if isinstance(count, dict) else 0
    if type(count) is not int:
        found = f"{go_json.sprint(count)} is of the type {go_json.go_type_name(count)}"
        yield fields.invalid(path, 0, f"{path} accessor error: {found}, expected int64")
    elif count < 0:
        yield fields.invalid(path, count, "should be a non-negative integer")
    elif count > _LARGEST_INT32:
        yield fields.invalid(path, count, f"should be less than or equal to {_LARGEST_INT32}")


def embedded_problems(place: Place) -> Iterator[FieldError]:
    if not (place.path and place.schema.get(pruning.EMBEDDED) and isinstance(place.value, dict)):
        return
    for key in ("apiVersion", "kind"):
        if key not in place.value:
            yield fields.required(place.below(key))
        elif not place.value[key]:
            yield fields.invalid(place.below(key), "", "must not be empty")
    if (version := str(place.value.get("apiVersion"))).count("/") > 1:
        detail = f"unexpected GroupVersion string: {version}"
        yield fields.invalid(place.below("apiVersion"), version, detail)
    if kind := place.value.get("kind"):
        yield from kind_problems(place.below("kind"), str(kind))
    if isinstance(metadata := place.value.get("metadata"), dict):
        yield from _metadata_problems(place.below("metadata"), metadata)


def duplicate_items(place: Place) -> Iterator[FieldError]:
    if place.schema.get(places.LIST_TYPE, "atomic") == "atomic" or type(place.value) is not list:
        return
    seen = collections.Counter[bytes]()
    for index, item in enumerate(place.value):
        path = f"{place.path}[{index}]"
        if place.schema[places.LIST_TYPE] == "map" and not isinstance(item, dict | None):
            yield fields.invalid(path, item, "must be an object for an array of list-type map")
            return
        key = place.key_of(item)
        seen[key] += 1
        if seen[key] == 2:
            yield fields.duplicate(path, orjson.loads(key))


def _metadata_problems(path: str, metadata: Object) -> Iterator[FieldError]:
    for key, check in (("name", names.path_segment), ("namespace", names.dns_label)):
        if value := metadata.get(key):
            yield from fields.invalid_each(f"{path}.{key}", value, check(value))
    for key, value in metadata.get("labels", {}).items():
        yield from fields.invalid_each(f"{path}.labels", key, names.qualified_name(key))
        yield from fields.invalid_each(f"{path}.labels", value, names.label_value(value))
    for key in metadata.get("annotations", ()):
        yield from fields.invalid_each(
            f"{path}.annotations", key, names.qualified_name(key.lower())
        )

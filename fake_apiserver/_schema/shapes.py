"""What patches and field ownership need to know of a schema: what is atomic, and lists' keys."""

import functools
from typing import Any

import orjson

from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import tables

_PRESERVES = "x-kubernetes-preserve-unknown-fields"
_SORTED = orjson.OPT_SORT_KEYS


class Shape:
    """One node of an OpenAPI schema. Its children are made when first asked for."""

    def __init__(self, schema: Object) -> None:
        if reference := schema.get("$ref"):
            schema = tables.definitions()[reference] | schema
        self.type: str = schema.get("type", "")  # Empty for any type.
        if schema.get("x-kubernetes-int-or-string") or (reference and "oneOf" in schema):
            self.type = "scalar"
        self.properties: Object = tables.properties_of(schema)
        self.patch_strategies: list[str] = schema.get("x-kubernetes-patch-strategy", "").split(",")
        self.merge_key: str = schema.get("x-kubernetes-patch-merge-key", "")
        self.keys: list[str] = sorted(schema.get("x-kubernetes-list-map-keys", ()))
        self.is_keyed_list = schema.get("x-kubernetes-list-type") in ("map", "set")
        self.is_atomic_map = schema.get("x-kubernetes-map-type") == "atomic"
        if "x-kubernetes-list-type" not in schema and "merge" in self.patch_strategies:
            self.is_keyed_list, self.keys = True, [self.merge_key] if self.merge_key else []
        self._schema = schema
        self._children: dict[str, Shape] = {}

    def child(self, key: str) -> "Shape":
        """Returns the shape of an object's member, declared or not."""
        if (known := self._children.get(key)) is not None:
            return known
        if key not in self.properties:
            return self._other_members
        return self._children.setdefault(key, Shape(self.properties[key]))

    def allows(self, key: str) -> bool:
        if key in self.properties or not self.properties:
            return True
        return bool(self._schema.get(_PRESERVES) or self._schema.get("additionalProperties"))

    @functools.cached_property
    def item(self) -> "Shape":
        return Shape(self._schema.get("items", {}))

    def identify(self, item: Any) -> str:
        """Returns the step to an item of a keyed list: `k:{"name":"a"}`, or `v:"a"` in a set."""
        if not self.keys or not isinstance(item, dict):
            return f"v:{orjson.dumps(item, option=_SORTED).decode()}"
        defaults = self._key_defaults
        key = {k: item.get(k, defaults.get(k)) for k in self.keys if k in item or k in defaults}
        return f"k:{orjson.dumps(key).decode()}"

    def have_one_key(self, item: Any, other: Any) -> bool:
        """Tells whether two items of a keyed list spell out the same key."""
        if not self.keys or not isinstance(item, dict):
            return bool(item == other)
        return all(item.get(key) == other.get(key) for key in self.keys)

    @functools.cached_property
    def _key_defaults(self) -> Object:
        members = self.item.properties
        return {k: members[k]["default"] for k in self.keys if "default" in members.get(k, ())}

    @functools.cached_property
    def _other_members(self) -> "Shape":
        schema = self._schema.get("additionalProperties")
        if isinstance(schema, dict):
            return Shape(schema)
        return Shape({}) if self._schema else self

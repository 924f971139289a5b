"""Walks a custom object along its schema, pairing each part with what it was before the write."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import orjson

from fake_apiserver._crds import pruning
from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import comparison

LIST_TYPE = "x-kubernetes-list-type"
LIST_KEYS = "x-kubernetes-list-map-keys"
NO_PATH = "<nil>"  # How the real server spells the path of the whole object.
ABSENT: Any = object()


@dataclasses.dataclass(slots=True)
class Place:
    schema: Object
    value: Any
    old: Any = ABSENT
    path: str = ""
    parent: "Place | None" = None

    @property
    def is_unchanged(self) -> bool:
        """A fault in a part that an update leaves alone is forgiven ("ratcheting")."""
        if self.old is not ABSENT:
            return comparison.same(self.value, self.old)
        return self.parent is not None and self.parent.is_unchanged

    def below(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name

    def children(self, *, brackets: bool = True) -> Iterator["Place"]:
        """Yields the parts that have a schema. A map's keys are in `brackets`, or after dots."""
        if isinstance(self.value, dict):
            old = self.old if isinstance(self.old, dict) else {}
            declared = self.schema.get("properties", ())
            for key, item in self.value.items():
                if (member := pruning.member_schema(self.schema, key)) is not None:
                    named = key in declared or not brackets
                    path = self.below(key) if named else f"{self.path}[{key}]"
                    yield Place(member, item, old.get(key, ABSENT), path, self)
        elif isinstance(self.value, list) and "items" in self.schema:
            keyed = self.schema.get(LIST_TYPE) == "map" and isinstance(self.old, list)
            old = {self.key_of(item): item for item in self.old} if keyed else {}
            for index, item in enumerate(self.value):
                before = old.get(self.key_of(item), ABSENT) if old else ABSENT
                yield Place(self.schema["items"], item, before, f"{self.path}[{index}]", self)

    def walk(self) -> Iterator["Place"]:
        pending = [self]
        while pending:
            yield (place := pending.pop())
            pending += reversed(list(place.children()))

    def key_of(self, item: Any) -> bytes:
        """Returns, as JSON, what tells an item of this set or keyed list from the others."""
        if isinstance(item, dict) and (keys := self.schema.get(LIST_KEYS)):
            item = {key: item[key] for key in keys if key in item}
        return orjson.dumps(item, option=orjson.OPT_SORT_KEYS)

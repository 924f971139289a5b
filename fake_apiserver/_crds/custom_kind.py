"""The strategy of one version of a custom kind."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from fake_apiserver._crds import (
    columns,
    custom_codec,
    extensions,
    json_path,
    places,
    pruning,
    rules,
    schemas,
    values,
)
from fake_apiserver._machinery import errors, fields, names
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import strategy
from fake_apiserver._schema import comparison, go_json

# Stands in for a validating webhook: gets the new object and the old, and raises `ApiError`.
Admission: TypeAlias = Callable[[Object, Object | None], object]

_STANDARD_FINALIZERS = ("orphan", "foregroundDeletion", "kubernetes")


class CustomKind(strategy.Strategy):
    def __init__(
        self,
        version: Object,
        codec: custom_codec.CustomCodec,
        stored_schema: Object,
        admission: Admission | None,
    ) -> None:
        self._version = version
        self._codec = codec
        self._stored_schema = stored_schema | {pruning.EMBEDDED: True}
        self._admission = admission
        self._columns = columns.declared(version)
        self._has_status = "status" in version.get("subresources", {})
        self.columns = columns.headings(self._columns)

    def default(self, obj: Object) -> None:
        pruning.fill_defaults(self._codec.schema, obj)

    def name_problems(self, name: str, *, prefix: bool) -> Sequence[str]:
        return names.dns_subdomain(name, prefix=prefix)

    def validate(self, obj: Object, write: strategy.Write) -> Sequence[FieldError]:
        self._require_own_type(obj)
        parts = self._parts(obj, write.old)
        found = [*self._value_problems(obj, write), *self._scale_problems(obj, write)]
        found += [error for part in parts for error in extensions.embedded_problems(part)]
        duplicates = [error for part in parts for error in extensions.duplicate_items(part)]
        if duplicates and not (write.old and self._has_duplicates(write.old)):
            found += duplicates
        return [*found, *rules.after(found, parts)] if self._has_rules else found

    def warnings(self, obj: Object, write: strategy.Write) -> Sequence[str]:
        found = rules.forgiven(self._parts(obj, write.old)) if write.old and self._has_rules else []
        earlier = write.old["metadata"].get("finalizers", ()) if write.old else ()
        added = set(obj["metadata"].get("finalizers", ())).difference(earlier, _STANDARD_FINALIZERS)
        return found + [_finalizer_warning(name) for name in sorted(added) if "/" not in name]

    def approve(self, obj: Object, write: strategy.Write) -> None:
        if self._admission and not write.subresource:
            self._admission(obj, write.old)

    def changes_generation(self, obj: Object, old: Object) -> bool:
        keys = (obj.keys() | old.keys()) - {"metadata", "status" if self._has_status else ""}
        return not all(
            key in obj and key in old and comparison.same(obj[key], old[key]) for key in keys
        )

    def selectable_fields(self, obj: Object) -> Mapping[str, str]:
        paths = [field["jsonPath"] for field in self._version.get("selectableFields", ())]
        return {path[1:]: "".join(map(go_json.sprint, json_path.find(path, obj))) for path in paths}

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return columns.cells(self._columns, obj, now)

    def to_stored(self, obj: Object) -> Object:
        stored: Object = pruning.pruned(self._stored_schema, obj, [])
        return stored

    def from_stored(self, obj: Object) -> Object:
        """The schemas may have changed since the object was written."""
        current = self.to_stored(obj)
        pruning.fill_defaults(self._stored_schema, current)
        return self._codec.canonical(current)

    def _require_own_type(self, obj: Object) -> None:
        """The refusal speaks of the kind that the object claims to be, and of nothing else."""
        wanted = {"kind": self._codec.kind, "apiVersion": self._codec.api_version}
        if problems := [
            fields.invalid(key, obj[key], f"must be {value}")
            for key, value in wanted.items()
            if obj[key] != value
        ]:
            claimed = f"{obj['kind']}.{obj['apiVersion'].rpartition('/')[0]}".rstrip(".")
            raise errors.invalid(claimed, obj["metadata"].get("name", ""), problems)

    @functools.cached_property
    def _has_rules(self) -> bool:
        return any(rules.KEYWORD in schema for schema, _ in schemas.walk(self._codec.schema))

    def _parts(self, obj: Object, old: Object | None) -> list[places.Place]:
        return list(places.Place(self._codec.schema, obj, old or places.ABSENT).walk())

    def _has_duplicates(self, obj: Object) -> bool:
        return any(any(extensions.duplicate_items(part)) for part in self._parts(obj, None))

    def _value_problems(self, obj: Object, write: strategy.Write) -> list[FieldError]:
        schema = self._codec.schema
        if write.subresource != "status":
            return values.problems(schema, obj, write.old or places.ABSENT)
        if "status" not in obj:
            return []
        old = (write.old or {}).get("status", places.ABSENT)
        schema = pruning.member_schema(schema, "status") or {}
        return values.problems(schema, obj["status"], old, under="status")

    def _scale_problems(self, obj: Object, write: strategy.Write) -> Iterator[FieldError]:
        if scale := self._version.get("subresources", {}).get("scale"):
            if write.subresource != "status":
                yield from extensions.replicas_problems(obj, scale["specReplicasPath"])
            yield from extensions.replicas_problems(obj, scale["statusReplicasPath"])


def _finalizer_warning(name: str) -> str:
    return (
        f"metadata.finalizers: {fields.quote(name)}: prefer a domain-qualified finalizer name "
        f"{'including a path (/) ' * ('.' in name)}"
        "to avoid accidental conflicts with other finalizer writers"
    )

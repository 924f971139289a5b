"""Validates the objects of one version of a custom kind."""

import functools
from collections.abc import Iterator, Sequence

from fake_apiserver._crds import custom_codec, extensions, places, pruning, rules, schemas, values
from fake_apiserver._machinery import errors, fields
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import strategy

_STANDARD_FINALIZERS = ("orphan", "foregroundDeletion", "kubernetes")


class Checker:
    def __init__(self, version: Object, codec: custom_codec.CustomCodec) -> None:
        self._version = version
        self._codec = codec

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

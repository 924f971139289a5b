"""Turns the body of a write into an object in canonical form. The write path enters here.

Refusals raise `errors.ApiError`. Only `track` changes an argument. No result is defaulted.
`validation` is the request's `fieldValidation`, where empty means Warn.
"""

import contextlib
import dataclasses
import functools
from typing import Any

import orjson

from fake_apiserver._machinery import errors, fields
from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import (
    applying,
    bodies,
    comparison,
    faults,
    go_json,
    json_patch,
    managed_fields,
    merging,
    quoting,
    shapes,
    strategic_patch,
    tables,
    typed,
)
from fake_apiserver._schema.field_sets import FieldSet

JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

_MOST_FINDINGS = 100
_MAP = "map[string]interface {}"


@dataclasses.dataclass(frozen=True, slots=True)
class Decoded:
    obj: Object
    warnings: list[str]
    # Metadata as the real server would store it: with empty values, which it drops on reading.
    residue: Object | None = None


def is_apply(content_type: str) -> bool:
    return bodies.media_type(content_type) == APPLY_PATCH


class Codec:
    """Reads and patches the objects of one kind at one version."""

    patch_types: tuple[str, ...] = (JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, APPLY_PATCH)

    def __init__(self, api_version: str, kind: str) -> None:
        self.api_version = api_version
        self.kind = kind

    @property
    def schema(self) -> Object:
        """The kind's OpenAPI schema, which may refer to `tables.definitions`."""
        raise NotImplementedError

    def convert(self, value: Object, findings: list[str]) -> Object:
        """Returns a canonical copy, or raises `go_json.DecodeError`."""
        raise NotImplementedError

    def convert_applied(self, value: Object) -> Object:
        """Like `convert`, for what an apply has merged."""
        return self.convert(value, [])

    def residue(self, value: Object, converted: Object) -> Object | None:
        """Returns the metadata that `convert_applied` has tidied, and the real server does not."""
        return None

    def check_type(self, body: bodies.Body) -> None:
        """Raises `go_json.DecodeError` if a body says that it is of a kind that will not do."""

    def decode(self, body: bytes, content_type: str, validation: str = "") -> Decoded:
        """Reads the body of a POST, PUT or DELETE."""
        try:
            read = bodies.read(body, content_type, self.api_version, self.kind)
        except go_json.DecodeError as error:
            raise bodies.unrecognized(self.kind, body, error) from None
        try:
            decoded = self._decode(read, validation)
        except bodies.MissingKind as error:
            problem = error.about(body.decode(errors="replace"))
            raise bodies.unrecognized(self.kind, body, problem) from None
        except go_json.DecodeError as error:
            raise bodies.unusable(self.api_version, self.kind, read, error) from None
        if (version := decoded.obj["apiVersion"]) != self.api_version:
            raise self._other_version(version)
        return decoded

    def canonical(self, obj: Object) -> Object:
        """Copies an object that was built in this process."""
        try:
            return self.convert(obj, [])
        except go_json.DecodeError as error:
            raise bodies.unusable(self.api_version, self.kind, bodies.Body(obj), error) from None

    def check_patch_type(self, content_type: str) -> None:
        if bodies.media_type(content_type) not in self.patch_types:
            raise errors.unsupported_media_type(self.patch_types)

    def patch(self, old: Object, body: bytes, content_type: str, validation: str = "") -> Decoded:
        """Applies any patch but an apply."""
        patch_type = bodies.media_type(content_type)
        if patch_type == STRATEGIC_PATCH:
            return self._patch_strategically(old, body, validation)
        operations: list[Object] = []
        try:
            patch = go_json.parse(body)
            if patch_type == JSON_PATCH:
                findings = json_patch.check(patch)
                operations = go_json.plain(patch or [])
                patched = json_patch.apply(old, operations)
            elif _as_mapping(patch) is None:
                raise errors.bad_request("Invalid JSON Patch")
            else:
                findings = list(go_json.duplicate_fields(patch))
                patched = json_patch.merge(old, go_json.plain(patch))
        except go_json.DecodeError as error:
            raise errors.bad_request(f"error decoding patch: {error}") from None
        with contextlib.suppress(go_json.DecodeError):
            decoded = self._decode(bodies.of_value(patched, findings), validation)
            if not decoded.warnings:
                return decoded
        # Only what is said about an object depends on the order of its keys.
        added = {id(operation.get("value")) for operation in operations}
        patched = quoting.arranged(patched, old, self.schema.get("$ref", ""), added)
        try:
            return self._decode(bodies.of_value(patched, findings), validation)
        except go_json.DecodeError as error:
            shown = orjson.dumps(patched).decode()
            problem = error.about(shown) if isinstance(error, bodies.MissingKind) else str(error)
            raise _invalid_patch(shown, problem) from None

    def apply(
        self,
        live: Object | None,
        body: bytes,
        writer: managed_fields.FieldManager,
        force: bool,
        validation: str = "",
    ) -> Decoded:
        """Carries out a server-side apply. The result has its `managedFields`."""
        intent, findings = self._read_intent(body)
        ignored = self._ignored(writer)
        entries = managed_fields.entries_of(live) if live else []
        if live and not entries:
            first = dataclasses.replace(writer, manager="before-first-apply")
            entries = managed_fields.record_update(
                [], self._shape, self._zero, live, first, ignored
            )
        merged, entries = applying.apply(
            self._shape, live or self._zero, entries, intent, writer, ignored=ignored, force=force
        )
        try:
            obj = self.convert_applied(merged)
        except go_json.DecodeError as error:
            raise errors.unclassified(
                f"failed to convert new object ({self._describe(intent)}) to proper version: "
                f"unable to convert unstructured object to {self._type}: "
                f"{self._conversion_problem(merged, error)}"
            ) from None
        _set_entries(obj, entries)
        if findings and validation == "Strict":
            problem = f"error converting YAML to JSON: {_yaml_errors(findings)}"
            raise errors.bad_request(f"error strict decoding YAML: {problem}")
        warnings = [] if validation == "Ignore" else findings
        return Decoded(obj, warnings, None if writer.subresource else self.residue(merged, obj))

    def track(self, obj: Object, old: Object | None, writer: managed_fields.FieldManager) -> None:
        """Sets the `managedFields` of a defaulted object, after any write but an apply."""
        ignored = self._ignored(writer)
        entries = managed_fields.after_update(self._shape, old or self._zero, obj, writer, ignored)
        _set_entries(obj, entries)

    def have_same_fields(self, one: Object, other: Object) -> bool:
        """Tells whether the creators of two objects are sure to own the same fields."""
        return comparison.differ_only_in_text(self._shape, one, other)

    @functools.cached_property
    def _shape(self) -> shapes.Shape:
        return shapes.Shape(self.schema)

    @functools.cached_property
    def _zero(self) -> Object:
        return self.convert({}, [])

    @property
    def _type(self) -> str:
        return _spell_type(self.api_version, self.kind)

    def _other_version(self, api_version: str) -> errors.ApiError:
        return errors.bad_request(
            f"the API version in the data ({api_version}) does not match "
            f"the expected API version ({self.api_version})"
        )

    def _conversion_problem(self, value: Object, error: go_json.DecodeError) -> str:
        """Words the failure of `convert` for a value that was never JSON text."""
        return str(error)

    def _describe(self, intent: Object) -> str:
        metadata = intent["metadata"] if isinstance(intent.get("metadata"), dict) else {}
        return f"{metadata.get('namespace', '')}/{metadata.get('name', '')}; {self._type}"

    def _ignored(self, writer: managed_fields.FieldManager) -> FieldSet:
        """Returns what a write cannot change, and so does not come to own."""
        if writer.subresource == "status":
            return {"f:spec": {}}
        return {"f:status": {}} if writer.has_status else {}

    def _decode(self, body: bodies.Body, validation: str) -> Decoded:
        self.check_type(body)
        findings = list(body.findings)
        obj = self.convert(body.value, findings)
        return Decoded(obj, _judge(findings, validation) if findings else findings)

    def _patch_strategically(self, old: Object, body: bytes, validation: str) -> Decoded:
        try:
            parsed = _as_mapping(go_json.parse(body))
            patch = go_json.plain(parsed or {})
        except go_json.DecodeError as error:
            raise errors.bad_request(str(error)) from None
        findings = list(go_json.duplicate_fields(parsed))
        patched = strategic_patch.apply(self._shape, old, patch)
        unknown: list[str] = []
        try:
            obj = self.convert(patched, unknown)
        except go_json.DecodeError as error:
            problem = self._conversion_problem(patched, error)
            raise _invalid_patch(go_json.sprint(patch), problem) from None
        try:
            return Decoded(obj, _judge(findings + sorted(unknown), validation))
        except go_json.DecodeError as error:
            raise _invalid_patch(go_json.sprint(patch), str(error)) from None

    def _read_intent(self, body: bytes) -> tuple[Object, list[str]]:
        intent, findings = bodies.read_intent(body)
        api_version, kind = (str(intent.get(key) or "") for key in ("apiVersion", "kind"))
        if (api_version, kind) != (self.api_version, self.kind):
            raise errors.bad_request(f"invalid object type: {_spell_type(api_version, kind)}")
        metadata = intent.get("metadata")
        if isinstance(metadata, dict) and metadata.get("managedFields") is not None:
            raise errors.bad_request("metadata.managedFields must be nil")
        if problems := list(merging.problems(self._shape, intent)):
            summary = problems[0] if len(problems) == 1 else "\n  ".join(["errors:", *problems])
            subject = self._describe(intent)
            raise errors.unclassified(f"failed to create typed patch object ({subject}): {summary}")
        return intent, findings


class _BuiltIn(Codec):
    @functools.cached_property
    def _definition(self) -> str:
        if not (name := tables.definition_of(self.api_version, self.kind)):
            raise LookupError(f"No schema was generated for {self.api_version} {self.kind}")
        return name

    @property
    def schema(self) -> Object:
        return {"$ref": self._definition}

    def convert(self, value: Object, findings: list[str]) -> Object:
        own_type = {"kind": self.kind, "apiVersion": self.api_version}
        try:
            obj: Object = own_type | typed.decode(self._definition, value, findings) | own_type
        except go_json.DecodeError as error:
            raise faults.of_decoder(self._definition, value, error) from None
        if "metadata" in obj and (value.get("metadata") or {}).get("managedFields") == []:
            obj["metadata"]["managedFields"] = [{}]  # Both ask for the entries to be cleared.
        return obj

    def check_patch_type(self, content_type: str) -> None:
        if bodies.media_type(content_type) not in self.patch_types:
            raise errors.ApiError(415, "UnsupportedMediaType", "415: Unsupported Media Type", {})

    def check_type(self, body: bodies.Body) -> None:
        api_version, kind = body.api_version or self.api_version, body.kind or self.kind
        # Options belong to every group.
        if kind == self.kind and (api_version == self.api_version or kind == "DeleteOptions"):
            return
        if not tables.definition_of(api_version, kind):
            raise go_json.DecodeError(
                f"no kind {fields.quote(kind)} is registered for version "
                f'{fields.quote(api_version)} in scheme "pkg/api/legacyscheme/scheme.go:30"'
            )
        if kind == self.kind:
            raise self._other_version(api_version)
        source, package = api_version.rpartition("/")[2], self._definition.split(".")[-3]
        raise go_json.DecodeError(
            f"converting ({source}.{kind}) to ({package}.{self.kind}): unknown conversion"
        )

    def _conversion_problem(self, value: Object, error: go_json.DecodeError) -> str:
        return faults.of_converter(self._definition, value)


@functools.cache
def built_in(api_version: str, kind: str) -> Codec:
    return _BuiltIn(api_version, kind)


def _judge(findings: list[str], validation: str) -> list[str]:
    """Returns the warnings that unknown and duplicate fields call for, or refuses them."""
    findings = list(dict.fromkeys(findings))[:_MOST_FINDINGS]
    if findings and validation == "Strict":
        repeats = [finding for finding in findings if finding.startswith("line ")]
        parts = [_yaml_errors(repeats)] if repeats else []
        parts += findings[len(repeats) :]
        raise go_json.DecodeError(f"strict decoding error: {', '.join(parts)}")
    return [] if validation == "Ignore" else findings


def _yaml_errors(findings: list[str]) -> str:
    return "\n  ".join(["yaml: unmarshal errors:", *findings])


def _as_mapping(value: Any) -> Object | None:
    if not isinstance(value, dict | None):
        raise typed.Mismatch(value, _MAP, None)
    return value


def _invalid_patch(shown: str, problem: str) -> errors.ApiError:
    return errors.invalid("", "", [fields.invalid("patch", shown, problem)])


def _spell_type(api_version: str, kind: str) -> str:
    group, _, version = api_version.rpartition("/")
    return f"{group}/{version}, Kind={kind}"


def _set_entries(obj: Object, entries: list[Object]) -> None:
    if entries:
        obj["metadata"]["managedFields"] = entries
    else:
        obj["metadata"].pop("managedFields", None)

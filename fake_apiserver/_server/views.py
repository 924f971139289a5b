"""The forms in which a client can ask for objects: whole, as a Table, or metadata only."""

import dataclasses
import functools
from collections.abc import Sequence

import orjson
from aiohttp import web

from fake_apiserver._machinery import errors
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import options, resources
from fake_apiserver._registry.reads import Page
from fake_apiserver._registry.strategy import Resource
from fake_apiserver._server import calls
from fake_apiserver._storage.records import Record

_YAML = "application/yaml"
_PROTOBUF = "application/vnd.kubernetes.protobuf"
_TABLE, _METADATA, _METADATA_LIST = "Table", "PartialObjectMetadata", "PartialObjectMetadataList"


@dataclasses.dataclass(frozen=True, slots=True)
class _Form:
    media_type: str = calls.JSON
    kind: str = ""  # Empty for the objects themselves.
    api_version: str = ""


class View:
    """Renders the objects of one resource as one request asks."""

    def __init__(self, call: calls.Call, resource: Resource) -> None:
        self._call = call
        self._resource = resource
        self._form = _negotiate(call.header("Accept"))
        self._include = options.text(call.query, "includeObject") or "Metadata"
        self._columns_sent = False
        if self._form.kind == _TABLE and self._include not in ("None", "Metadata", "Object"):
            raise errors.bad_request(
                "Unable to convert to Table as requested: includeObject: Invalid value: "
                f"\"{self._include}\": must be 'Metadata', 'Object', 'None', or empty"
            )

    def reply_object(self, record: Record, now: float, *, code: int = 200) -> web.Response:
        if self._form.kind == _METADATA_LIST:
            raise self._wrong_shape("is not a list")
        return self._reply(self.encode(record, now), code)

    def reply_list(self, page: Page, now: float) -> web.Response:
        meta: Object = {"resourceVersion": str(page.revision)}
        if page.continue_token or (self._resource.custom and not self._form.kind):
            meta["continue"] = page.continue_token
        if page.remaining is not None:
            meta["remainingItemCount"] = page.remaining
        if self._form.kind == _METADATA:
            raise self._wrong_shape("is a list")
        if not self._form.kind:
            return self._reply(self._encode_list(page.records, meta))
        if self._form.kind == _TABLE:
            return self._reply(orjson.dumps(self._table(page.records, meta, now)))
        items = [self._metadata_of(record.obj) for record in page.records]
        return self._reply(orjson.dumps(self._wrap(self._form.kind, meta, items=items or None)))

    def reply_as_it_is(self, content: Object, *, code: int = 200) -> web.Response:
        return self._reply(orjson.dumps(content), code)

    def encode(self, record: Record, now: float) -> bytes:
        """Returns one object as JSON."""
        if self._form.kind == _TABLE:
            meta = {"resourceVersion": str(record.revision)}
            return orjson.dumps(self._table([record], meta, now))
        if self._form.kind:
            return orjson.dumps(self._metadata_of(record.obj))
        return self._encode_whole(record)

    def encode_bookmark(self, meta: Object) -> bytes:
        if self._form.kind == _TABLE:
            return orjson.dumps(self._table([], {"resourceVersion": meta["resourceVersion"]}, 0))
        if self._form.kind:
            return orjson.dumps(self._wrap(_METADATA, meta))
        resource = self._resource
        blank = {"kind": resource.kind, "apiVersion": resource.api_version, "metadata": meta}
        return orjson.dumps(blank if resource.custom else resource.codec.canonical(blank))

    def _encode_whole(self, record: Record) -> bytes:
        served = resources.as_served(self._resource, record.obj)
        return record.encoded if served is record.obj else orjson.dumps(served)

    def _encode_list(self, records: Sequence[Record], meta: Object) -> bytes:
        resource = self._resource
        kind = resource.list_kind or f"{resource.kind}List"
        head = orjson.dumps({"kind": kind, "apiVersion": resource.api_version, "metadata": meta})
        # Items of built-in lists go without the kind and apiVersion that every record opens with.
        type_fields = orjson.dumps({"kind": resource.kind, "apiVersion": resource.api_version})
        start = 1 if resource.custom else len(type_fields)
        parts: list[bytes | memoryview] = [head[:-1], b',"items":[']
        separator = b"{"
        for record in records:
            parts += separator, memoryview(self._encode_whole(record))[start:]
            separator = b",{"
        parts.append(b"]}\n")
        return b"".join(parts)

    def _table(self, records: Sequence[Record], meta: Object, now: float) -> Object:
        hooks = self._resource.strategy
        rows = []
        for record in records:
            obj = resources.as_served(self._resource, record.obj)
            row: Object = {"cells": hooks.cells(obj, now)}
            if conditions := hooks.row_conditions(obj):
                row["conditions"] = conditions
            included = {"Object": obj, "Metadata": self._metadata_of(obj)}
            rows.append(row | {"object": included.get(self._include)})
        # A watch names the columns only once.
        columns = None if self._columns_sent else hooks.columns
        self._columns_sent = True
        return self._wrap(_TABLE, meta, columnDefinitions=columns, rows=rows)

    def _metadata_of(self, obj: Object) -> Object:
        return self._wrap(_METADATA, obj["metadata"])

    def _wrap(self, kind: str, meta: Object, **content: object) -> Object:
        return {"kind": kind, "apiVersion": self._form.api_version, "metadata": meta, **content}

    def _wrong_shape(self, problem: str) -> errors.ApiError:
        message = f"you requested {self._form.kind}, but the requested object {problem}"
        return errors.ApiError(406, "NotAcceptable", message)

    def _reply(self, encoded: bytes, code: int = 200) -> web.Response:
        if self._form.media_type == _YAML:
            import yaml  # Few clients ask for it, and it is slow to import.

            encoded = yaml.safe_dump(orjson.loads(encoded), allow_unicode=True).encode()
        return self._call.reply(encoded, code=code, content_type=self._form.media_type)


@functools.lru_cache(64)
def _negotiate(accept: str) -> _Form:
    choices = []
    for clause in (accept or calls.JSON).split(","):
        media_type, *pairs = (part.strip() for part in clause.split(";"))
        parameters = {key: value for key, _, value in (pair.partition("=") for pair in pairs)}
        if form := _form_of(media_type, parameters):
            choices.append((parameters.get("q", "1").ljust(5, "0"), "*" not in media_type, form))
    if choices:
        return max(choices, key=lambda choice: choice[:2])[2]
    if _PROTOBUF in accept:
        message = "dist-test's fake cluster does not answer in protobuf; also accept JSON"
    else:
        accepted = ", ".join((calls.JSON, _YAML, _PROTOBUF))
        message = f"only the following media types are accepted: {accepted}"
    raise errors.ApiError(406, "NotAcceptable", message)


def _form_of(media_type: str, parameters: dict[str, str]) -> _Form | None:
    if media_type in ("*/*", "application/*"):
        media_type = calls.JSON
    if media_type not in (calls.JSON, _YAML):
        return None
    match parameters.get("as"), parameters.get("g"), parameters.get("v"):
        case None, None, None:
            return _Form(media_type)
        case str(kind), "meta.k8s.io", ("v1" | "v1beta1") as version:
            if kind in (_TABLE, _METADATA, _METADATA_LIST):
                return _Form(media_type, kind, f"meta.k8s.io/{version}")
    return None

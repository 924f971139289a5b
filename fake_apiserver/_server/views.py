"""The forms in which a client can ask for objects: whole, as a Table, or metadata only."""

from collections.abc import Iterator, Sequence

import orjson
from aiohttp import web

from fake_apiserver._machinery import errors
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import options, resources
from fake_apiserver._registry.reads import Page
from fake_apiserver._registry.strategy import ServedResource
from fake_apiserver._server import calls, negotiation
from fake_apiserver._storage.records import Record

_ITEMS_PER_PIECE = 64


class View:
    """Renders the objects of one resource as one request asks."""

    def __init__(self, call: calls.Call, resource: ServedResource) -> None:
        self._call = call
        self._resource = resource
        self._form = call.form
        self._include = options.text(call.query, "includeObject") or "Metadata"
        self._columns_sent = False
        if self._form.kind == negotiation.TABLE and self._include not in (
            "None",
            "Metadata",
            "Object",
        ):
            raise errors.bad_request(
                "Unable to convert to Table as requested: includeObject: Invalid value: "
                f"\"{self._include}\": must be 'Metadata', 'Object', 'None', or empty"
            )

    def reply_object(self, record: Record, now: float, *, code: int = 200) -> web.Response:
        if self._form.kind == negotiation.METADATA_LIST:
            raise self._wrong_shape(is_list=False)
        return self._call.reply_encoded(self.encode(record, now), code=code)

    def reply_list(self, page: Page, now: float) -> web.Response:
        meta: Object = {"resourceVersion": str(page.revision)}
        if page.continue_token or (self._resource.custom and not self._form.kind):
            meta["continue"] = page.continue_token
        if page.remaining is not None:
            meta["remainingItemCount"] = page.remaining
        if self._form.kind == negotiation.METADATA:
            raise self._wrong_shape(is_list=True)
        if not self._form.kind:
            pieces = self._list_in_pieces([*map(self._encode_item, page.records)], meta)
            if len(page.records) > _ITEMS_PER_PIECE:
                return self._call.reply_in_pieces(pieces)
            return self._call.reply_encoded(b"".join(pieces))
        if self._form.kind == negotiation.TABLE:
            return self._call.reply_encoded(orjson.dumps(self._table(page.records, meta, now)))
        items = [self._metadata_of(record.obj) for record in page.records]
        return self._call.reply_encoded(
            orjson.dumps(self._wrap(self._form.kind, meta, items=items or None))
        )

    def encode(self, record: Record, now: float) -> bytes:
        """Returns one object as JSON."""
        if self._form.kind == negotiation.TABLE:
            meta = {"resourceVersion": str(record.revision)}
            return orjson.dumps(self._table([record], meta, now))
        if self._form.kind:
            return orjson.dumps(self._metadata_of(record.obj))
        served = resources.as_served(self._resource, record.obj)
        return record.encode_in_passing() if served is record.obj else orjson.dumps(served)

    def encode_bookmark(self, meta: Object) -> bytes:
        if self._form.kind == negotiation.TABLE:
            return orjson.dumps(self._table([], {"resourceVersion": meta["resourceVersion"]}, 0))
        if self._form.kind:
            return orjson.dumps(self._wrap(negotiation.METADATA, meta))
        resource = self._resource
        blank = {"kind": resource.kind, "apiVersion": resource.api_version, "metadata": meta}
        return orjson.dumps(blank if resource.custom else resource.codec.canonical(blank))

    def _encode_item(self, record: Record) -> bytes:
        """Keeps the JSON, as clients list the same objects again and again."""
        served = resources.as_served(self._resource, record.obj)
        return record.encoded if served is record.obj else orjson.dumps(served)

    def _list_in_pieces(self, items: Sequence[bytes], meta: Object) -> Iterator[bytes]:
        resource = self._resource
        kind = resource.list_kind or f"{resource.kind}List"
        head = orjson.dumps({"kind": kind, "apiVersion": resource.api_version, "metadata": meta})
        # Items of built-in lists go without the kind and apiVersion that every record opens with.
        type_fields = orjson.dumps({"kind": resource.kind, "apiVersion": resource.api_version})
        start = 1 if resource.custom else len(type_fields)
        yield head[:-1] + b',"items":['
        for first in range(0, len(items), _ITEMS_PER_PIECE):
            bodies = [memoryview(item)[start:] for item in items[first : first + _ITEMS_PER_PIECE]]
            yield (b",{" if first else b"{") + b",{".join(bodies)
        yield b"]}\n"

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
        return self._wrap(negotiation.TABLE, meta, columnDefinitions=columns, rows=rows)

    def _metadata_of(self, obj: Object) -> Object:
        return self._wrap(negotiation.METADATA, obj["metadata"])

    def _wrap(self, kind: str, meta: Object, **content: object) -> Object:
        return {"kind": kind, "apiVersion": self._form.api_version, "metadata": meta, **content}

    def _wrong_shape(self, *, is_list: bool) -> errors.ApiError:
        resource = self._resource
        go_type = f"{resource.group.partition('.')[0] or 'core'}.{resource.kind}"
        go_type = "unstructured.Unstructured" if resource.custom else go_type
        problem = f"is a list (*{go_type}List)" if is_list else f"is not a list (*{go_type})"
        message = f"you requested {self._form.kind}, but the requested object {problem}"
        return errors.ApiError(406, "NotAcceptable", message)

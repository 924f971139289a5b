"""Streams watches to their clients."""

import asyncio
import functools

import orjson
from aiohttp import web

from fake_apiserver._machinery import errors
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import options
from fake_apiserver._registry.registry import Registry
from fake_apiserver._registry.resources import RequestTarget
from fake_apiserver._server import calls, lease, negotiation, views
from fake_apiserver._storage.collection import Collection
from fake_apiserver._storage.records import WatchEvent
from fake_apiserver._storage.watch import Bookmark, Watch

# kopf takes a watch for dead after 70 s of silence.
_BOOKMARK_PERIOD = 60
# The real server sends a last bookmark this long before a timeout, if it has news.
_LAST_BOOKMARK_LEAD = 2
_EVENTS_PER_WRITE = 64


class Watching:
    def __init__(self, registry: Registry, clock_lease: lease.Lease) -> None:
        self._registry = registry
        self._lease = clock_lease
        self._bookmarked: set[Watch] = set()

    def send_bookmarks(self) -> None:
        for watch in self._bookmarked:
            self._bookmark(watch)

    async def serve(self, call: calls.Call, target: RequestTarget) -> web.StreamResponse:
        if call.header("Upgrade").lower() == "websocket":
            raise errors.not_modelled("watches over WebSocket")
        negotiation.require_streamable(call.form)
        view = views.View(call, target.resource)
        list_options = options.for_list(call.query, watch=True)
        drop = functools.partial(call.hang_up, flush=False)
        watch = self._registry.reader.watch(target, list_options, on_overflow=drop)
        collection = self._registry.resources.collection(target.resource)
        pacing = asyncio.create_task(self._pace(call, watch, collection, list_options))
        if list_options.bookmarks:
            self._bookmarked.add(watch)
        try:
            response = await call.start_stream(negotiation.JSON)
            if call.fault is None:
                await self._relay(watch, view, response)
            elif await self._relay(watch, view, response, most=call.fault.after_events):
                await self._misbehave(call, watch, list_options.resource_version)
            if watch.failure is not None:
                await response.write(_line("ERROR", orjson.dumps(watch.failure.to_status())))
            return response
        finally:
            pacing.cancel()
            watch.close()
            self._bookmarked.discard(watch)

    async def _relay(
        self, watch: Watch, view: views.View, response: web.StreamResponse, most: int | None = None
    ) -> bool:
        """Sends events until the watch ends. Returns True if `most` were sent before that."""
        while most != 0:
            batch = await watch.take(_EVENTS_PER_WRITE if most is None else 1)
            if not batch:
                return False
            now = self._registry.clock.now()
            await response.write(b"".join([_encode(item, view, now) for item in batch]))
            if most is not None and isinstance(batch[0], WatchEvent):
                most -= 1
        return True

    async def _misbehave(self, call: calls.Call, watch: Watch, resource_version: str) -> None:
        assert call.fault is not None
        call.note_strike()
        match call.fault.effect:
            case "drop_watch":
                call.hang_up()
            case "expire_watch":
                too_old = f"{resource_version or 0} ({self._registry.revision})"
                watch.end(errors.expired(f"too old resource version: {too_old}"))
            case "silent_watch":
                watch.close()
                with self._lease.counted("silence"):
                    await asyncio.Event().wait()  # As behind a dead proxy, until the client leaves.

    async def _pace(
        self,
        call: calls.Call,
        watch: Watch,
        collection: Collection,
        list_options: options.ListOptions,
    ) -> None:
        """Sends the bookmarks that are due, and ends the watch when its time is up."""
        start = options.parse_revision(list_options.resource_version)
        left = list_options.timeout_seconds or float("inf")
        while list_options.bookmarks and left > _LAST_BOOKMARK_LEAD:
            pause = min(_BOOKMARK_PERIOD, left - _LAST_BOOKMARK_LEAD)
            await self._lease.sleep(call, pause)
            left -= pause
            if left > _LAST_BOOKMARK_LEAD or not start or collection.changed_after(start):
                self._bookmark(watch)
        if list_options.timeout_seconds:
            await self._lease.sleep(call, left)
            watch.end()

    def _bookmark(self, watch: Watch) -> None:
        watch.add_bookmark(Bookmark(self._registry.revision))


def _encode(item: WatchEvent | Bookmark, view: views.View, now: float) -> bytes:
    if isinstance(item, WatchEvent):
        return _line(item.type, view.encode(item.record, now))
    meta: Object = {"resourceVersion": str(item.revision)}
    if item.annotations:
        meta["annotations"] = item.annotations
    return _line("BOOKMARK", view.encode_bookmark(meta))


def _line(event_type: str, encoded: bytes) -> bytes:
    return b'{"type":"%b","object":%b}\n' % (event_type.encode(), encoded)

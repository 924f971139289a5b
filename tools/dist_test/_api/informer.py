"""A local copy of a list of objects, kept current by a watch."""

import asyncio
import collections
import contextlib
import dataclasses
import http
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TypeVar

import orjson

from _dist_test_formats import sharing
from dist_test import _errors
from dist_test._api import objects, resources, transport
from dist_test._values import Object

# Gets an object, and whether it is gone.
Listener = Callable[[Object, bool], None]

EVERYTHING = "*"

_Entry = TypeVar("_Entry")

# Seconds after its requested end at which a silent watch counts as dead.
_LATENESS = 5
_SLOW_LIST = 1
_BARREN_WATCHES_BEFORE_A_LIST = 2
# One watch can show a pod's whole life before another shows its owner.
_DELETIONS_REMEMBERED = 256
# A server that has just started refuses requests until it has loaded its roles and CRDs.
_MOST_TRANSIENT_REFUSALS = 4


@dataclasses.dataclass(frozen=True)
class Scope:
    resource: resources.Resource
    namespace: str
    labels: str = ""
    fields: str = ""

    @property
    def query(self) -> dict[str, str]:
        selectors = {"labelSelector": self.labels, "fieldSelector": self.fields}
        return {key: selector for key, selector in selectors.items() if selector}


def owned_by(uid: str) -> str:
    """Returns the key of the objects that an object owns, and of the events about it."""
    return f"of/{uid}"


class Informer:
    """Tells listeners about the objects under a key: a UID, `owned_by(uid)` or EVERYTHING.

    Where watches keep failing, or are forbidden, it comes down to listing every few seconds.

    Attributes:
        revision: All changes up to this one have been told.
        error: Why it has given up, if it has.
        lacks_bookmark: Its watch began after this was last cleared.
        on_error: Called when it gives up.
        may_watch: Until this is set, it goes no further than its first list.
    """

    def __init__(
        self,
        api: transport.Transport,
        scope: Scope,
        on_progress: Callable[[], None],
        seconds_to_watch: Callable[[], int],
    ) -> None:
        self.scope = scope
        self.revision = 0
        self.error: Exception | None = None
        self.lacks_bookmark = False
        self.on_error: dict[object, Callable[[], None]] = {}
        self.may_watch = asyncio.Event()
        self._api = api
        self._on_progress = on_progress
        self._seconds_to_watch = seconds_to_watch
        self._refusals = 0
        self._version = ""
        self._listing_since: float | None = None
        self._shares = scope.resource == resources.PODS
        self._latest: Object = {}
        self._objects: dict[str, Object] = {}
        self._deleted: collections.OrderedDict[str, Object] = collections.OrderedDict()
        self._keys: dict[str, dict[str, None]] = {}
        self._index: dict[str, dict[str, None]] = {}
        self._listeners: dict[str, dict[Listener, None]] = {}
        self._listed = asyncio.Event()
        self._interruption: asyncio.Timeout | None = None
        self._task = asyncio.create_task(self._run())

    def close(self) -> None:
        self._task.cancel()
        self._listed.set()
        # Its task refers back to it, so a large job's pods would wait for the collector.
        self._objects, self._keys, self._index = {}, {}, {}

    def revive(self) -> None:
        """Tries again, if it has given up."""
        if self.error is not None:
            self.error = None
            self._listed.clear()
            self._task = asyncio.create_task(self._run())

    @property
    def may_recover(self) -> bool:
        """Whether its error is one that passes, as an outage does."""
        if isinstance(self.error, _errors.ApiError) and self._version:
            return self._refusals <= _MOST_TRANSIENT_REFUSALS
        return self.error is not None and transport.is_transient(self.error)

    @property
    def is_in_touch(self) -> bool:
        """False while the server can be neither watched nor listed."""
        since = self._listing_since
        return self.error is None and (since is None or time.monotonic() - since < _SLOW_LIST)

    @property
    def is_ready(self) -> bool:
        return self._listed.is_set()

    async def ready(self) -> None:
        """Returns once it has listed, or given up."""
        await self._listed.wait()

    def reconnect(self) -> None:
        """Ends a watch that should have said something by now."""
        if self._interruption is not None and not self._interruption.expired():
            self._interruption.reschedule(0)

    def under(self, key: str) -> list[Object]:
        return [self._objects[uid] for uid in self._index.get(key, ()) if uid in self._objects]

    def subscribe(self, key: str, listener: Listener) -> None:
        """Tells `listener` at once of what is known, and then of each change."""
        self._listeners.setdefault(key, {})[listener] = None
        for uid in list(self._index.get(key, ())):
            if uid in self._objects:
                listener(self._objects[uid], False)
            elif key != EVERYTHING:
                listener(self._deleted[uid], True)

    def unsubscribe(self, key: str, listener: Listener) -> None:
        _discard(self._listeners, key, listener)

    async def _run(self) -> None:
        try:
            await self._list()
            self._listed.set()
            await self.may_watch.wait()
            barren = 0
            while True:
                before, began, seconds = self._version, time.monotonic(), self._seconds_to_watch()
                has_expired = await self._watch(seconds)
                has_lasted = time.monotonic() - began > seconds / 2
                barren = 0 if self._version != before or has_lasted else barren + 1
                if barren:
                    async with self._interruptible():
                        await asyncio.sleep(transport.backoff(barren - 1))
                if has_expired or barren >= _BARREN_WATCHES_BEFORE_A_LIST:
                    await self._list()
        except Exception as error:  # A listener's bug too must reach whoever waits.
            self.error = error
            self._refusals = 0 if transport.is_transient(error) else self._refusals + 1
            self._listed.set()
            self._on_progress()
            for callback in list(self.on_error.values()):
                callback()

    async def _list(self) -> None:
        self._listing_since = self._listing_since or time.monotonic()
        listed = await self._api.list(self.scope.resource, self.scope.namespace, self.scope.query)
        self._listing_since, self._refusals = None, 0
        present = {objects.uid(obj): obj for obj in listed["items"]}
        for uid in [uid for uid in self._objects if uid not in present]:
            self._apply(self._objects[uid], gone=True)
        for uid, obj in present.items():
            if uid not in self._objects or _version(self._objects[uid]) != _version(obj):
                self._apply(obj, gone=False)
        self._reach(listed)

    async def _watch(self, seconds: int) -> bool:
        """Returns, when the watch ends, whether it has expired or gone silent."""
        scope = self.scope
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": self._version}
        query["timeoutSeconds"] = str(seconds)
        path, began = scope.resource.path(scope.namespace), time.monotonic()
        try:
            async with (
                self._api.stream(path, scope.query | query, silence=seconds + _LATENESS) as stream,
                self._interruptible(),
            ):
                self.lacks_bookmark = True
                self._on_progress()
                unfinished = b""
                async for chunk in stream.iter_any():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    if not all(self._take(_decode(line)) for line in lines if line.strip()):
                        return True
        except _errors.ApiError as error:
            return error.code == http.HTTPStatus.GONE
        except (_errors.ClusterError, orjson.JSONDecodeError, *transport.BROKEN):
            pass
        return time.monotonic() - began >= seconds + _LATENESS

    @contextlib.asynccontextmanager
    async def _interruptible(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(None) as self._interruption:
                yield
        except TimeoutError:
            pass
        finally:
            self._interruption = None

    def _take(self, event: Object) -> bool:
        """Returns False for an error, whose object is a Status and not one of ours."""
        change, obj = objects.text(event, "type"), objects.mapping(event, "object")
        if change not in ("ADDED", "MODIFIED", "DELETED", "BOOKMARK"):
            return False
        if change != "BOOKMARK":
            self._apply(obj, gone=change == "DELETED")
        self._reach(obj)
        return True

    def _reach(self, versioned: Object) -> None:
        self._version = _version(versioned)
        self.revision = objects.revision(versioned)
        self._on_progress()

    def _apply(self, obj: Object, *, gone: bool) -> None:
        obj["metadata"].pop("managedFields", None)
        uid = objects.uid(obj)
        if self._shares:
            # A pod's spec is most like its own last one, and its status like the last pod's.
            like = self._objects.get(uid, self._latest)
            sharing.share(obj, {**like, "status": self._latest.get("status")})
            self._latest = obj
        # Keys only accrue: the listeners of an orphan's former owner must still see it go.
        keys = self._keys.setdefault(uid, {})
        for key in _keys_of(obj):
            keys[key] = None
            self._index.setdefault(key, {})[uid] = None
        (self._objects if gone else self._deleted).pop(uid, None)
        (self._deleted if gone else self._objects)[uid] = obj
        if len(self._deleted) > _DELETIONS_REMEMBERED:
            forgotten, _ = self._deleted.popitem(last=False)
            for key in self._keys.pop(forgotten):
                _discard(self._index, key, forgotten)
        for key in keys:
            for listener in list(self._listeners.get(key, ())):
                listener(obj, gone)


def _decode(event: bytes) -> Object:
    """Skips the managed fields, which nobody reads and which take most of the time to decode."""
    head, key, rest = event.partition(b'"managedFields":[')
    try:
        decoded: Object = orjson.loads(head + key + rest[rest.find(b"]") :])
    except orjson.JSONDecodeError:  # They hold no arrays, but a name in them may hold a bracket.
        decoded = orjson.loads(event)
    return decoded


def _keys_of(obj: Object) -> Iterator[str]:
    yield EVERYTHING
    yield objects.uid(obj)
    for owner in objects.items(obj, "metadata", "ownerReferences"):
        yield owned_by(objects.text(owner, "uid"))
    if about := objects.text(obj, "involvedObject", "uid"):
        yield owned_by(about)


def _version(obj: Object) -> str:
    return objects.text(obj, "metadata", "resourceVersion")


def _discard(table: dict[str, dict[_Entry, None]], key: str, entry: _Entry) -> None:
    entries = table.get(key, {})
    entries.pop(entry, None)
    if not entries:
        table.pop(key, None)

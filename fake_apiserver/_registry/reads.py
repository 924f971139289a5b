"""Gets, lists and watches."""

import base64
import bisect
import dataclasses
import itertools
import re
from collections.abc import Callable, Mapping, Sequence

import orjson

from fake_apiserver._machinery import errors, fields, selectors
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import event_recorder, options, resources
from fake_apiserver._registry.options import ListOptions
from fake_apiserver._registry.resources import RequestTarget, Resources
from fake_apiserver._schema import go_json
from fake_apiserver._storage import collection as collections
from fake_apiserver._storage import records
from fake_apiserver._storage.records import Record
from fake_apiserver._storage.store import Store
from fake_apiserver._storage.watch import Bookmark, Watch

_NAME, _NAMESPACE = "metadata.name", "metadata.namespace"
LATEST = -1  # In place of a revision: go on from the present state, since the snapshot is gone.

_VERSION = "meta.k8s.io/v1"
_BASE64 = re.compile(r"(?:[-\w]{4})*(?:[-\w]{2,3})?", re.ASCII)


@dataclasses.dataclass(frozen=True, slots=True)
class Page:
    records: Sequence[Record]
    revision: int
    continue_token: str = ""
    remaining: int | None = None


class _Selection:
    """The objects of a collection that a request's path and selectors pick."""

    def __init__(self, target: RequestTarget, list_options: ListOptions) -> None:
        self._resource = target.resource
        self._namespace = target.namespace
        self._labels = list_options.labels
        self._fields = list_options.fields
        self._keys = {each.key for each in self._fields.requirements}
        self._has_own_keys = not self._keys <= {_NAME, _NAMESPACE}
        self._has_common_keys = not self._keys.isdisjoint((_NAME, _NAMESPACE))
        self.labels = self._labels.exact_values()
        self.name = self._fields.exact_values().get(_NAME)
        self.is_everything = not (self._labels.requirements or self._keys)
        if self._keys - {_NAME}:
            self._refuse_unknown_fields()

    def matches(self, stored: Object) -> bool:
        metadata = stored["metadata"]
        if self._namespace and metadata["namespace"] != self._namespace:
            return False
        if self._labels.requirements and not self._labels.matches(metadata.get("labels")):
            return False
        if not self._keys:
            return True
        own: Mapping[str, str] = {}
        if self._has_own_keys:
            served = resources.as_served(self._resource, stored)
            own = self._resource.strategy.selectable_fields(served)
        if not self._has_common_keys:
            return self._fields.matches(own)
        common = {_NAME: metadata["name"], _NAMESPACE: metadata.get("namespace", "")}
        return self._fields.matches({**common, **own})

    def look_up(self, collection: collections.Collection) -> Sequence[Record]:
        if self.name and (self._namespace or not self._resource.namespaced):
            record = collection.get(self._namespace, self.name)
            return self.filter([record] if record else [])
        return self.filter(collection.select(self._namespace, self.labels))

    def filter(self, in_namespace: Sequence[Record]) -> Sequence[Record]:
        if self.is_everything:
            return in_namespace
        return [record for record in in_namespace if self.matches(record.obj)]

    def _refuse_unknown_fields(self) -> None:
        resource = self._resource
        own = resource.strategy.selectable_fields({"metadata": {}, "spec": {}, "status": {}})
        has_own_rules = own or resource.custom
        common = (_NAME, _NAMESPACE) if resource.namespaced or not has_own_rules else (_NAME,)
        for key in sorted(self._keys.difference(common, own)):
            quoted = fields.quote(key)
            if resource.name == "jobs.batch":
                raise errors.bad_request(f"field label {quoted} not supported for Job")
            if has_own_rules:
                raise errors.bad_request(f"field label not supported: {key}")
            raise errors.bad_request(
                f'{quoted} is not a known field selector: only "{_NAME}", "{_NAMESPACE}"'
            )


class Reader:
    def __init__(
        self, store: Store, served: Resources, events: event_recorder.EventRecorder
    ) -> None:
        self._store = store
        self._resources = served
        self._events = events

    def find(self, target: RequestTarget) -> Record | None:
        return self._resources.collection(target.resource).get(target.namespace, target.name)

    def get(self, target: RequestTarget, resource_version: str = "") -> Record:
        self._require_reached(_revision_of(resource_version))
        if record := self.find(target):
            return record
        raise errors.not_found(target.resource.name, target.name)

    def list(self, target: RequestTarget, list_options: ListOptions) -> Page:
        selection = _Selection(target, list_options)
        collection = self._collection(target, list_options)
        revision, start = self._starting_point(list_options)
        # The real server answers "any version" from its cache, which knows no pages.
        limit = 0 if list_options.resource_version == "0" and not start else list_options.limit
        if revision == self._store.revision and not start:
            found = selection.look_up(collection)
            if limit <= 0 or len(found) < limit or selection.name:
                return Page(found, revision)
        prefix = records.key_of(target.namespace, "")
        try:
            snapshot = collection.snapshot(revision)
        except errors.ApiError:
            if start:
                raise _token_expired(start) from None
            raise errors.expired("The resourceVersion for the provided list is too old.") from None
        first = bisect.bisect_left(snapshot, prefix + start, key=collections.by_key)
        end = bisect.bisect_left(snapshot, prefix + "\U0010ffff", key=collections.by_key)
        if limit <= 0:
            return Page(selection.filter(snapshot[first:end]), revision)
        matching = (index for index in range(first, end) if selection.matches(snapshot[index].obj))
        taken = [*itertools.islice(matching, limit)]
        found = [snapshot[index] for index in taken]
        remaining = end - taken[-1] - 1 if len(taken) == limit else 0
        if not remaining:
            return Page(found, revision)
        token = _continue_token(revision, found[-1].key.removeprefix(prefix) + "\0")
        return Page(found, revision, token, remaining if selection.is_everything else None)

    def watch(
        self, target: RequestTarget, list_options: ListOptions, on_overflow: Callable[[], None]
    ) -> Watch:
        """Starts a watch, which the caller must close."""
        if target.name:
            by_name = selectors.from_labels({_NAME: target.name})
            list_options = dataclasses.replace(list_options, fields=by_name)
        selection = _Selection(target, list_options)
        collection = self._collection(target, list_options)
        revision = _revision_of(list_options.resource_version)
        initial = list_options.send_initial_events
        watch = Watch(selection.matches, on_overflow, after=revision)
        try:
            if initial or (initial is None and not revision):
                self._require_reached(revision)
                for record in selection.look_up(collection):
                    watch.add_existing(record)
                if initial and list_options.bookmarks:
                    end = {"k8s.io/initial-events-end": "true"}
                    watch.add_bookmark(Bookmark(self._store.revision, end))
            elif revision:
                for event in collection.events_after(revision):
                    watch.offer(event)
        except errors.ApiError as refusal:
            watch.end(refusal)
        collection.watches.add(watch, name=selection.name, labels=selection.labels)
        return watch

    def _collection(
        self, target: RequestTarget, list_options: ListOptions
    ) -> collections.Collection:
        is_of_events = resources.storage_name(target.resource) == "events"
        if is_of_events and list_options.fields.exact_values().get("type") != "Warning":
            self._events.stop_holding_back()
        return self._resources.collection(target.resource)

    def _starting_point(self, list_options: ListOptions) -> tuple[int, str]:
        """Returns the revision to list at, and the first key within the namespace."""
        if list_options.continue_token:
            revision, start = _read_continue_token(list_options.continue_token)
            if list_options.resource_version not in ("", "0"):
                message = "specifying resource version is not allowed when using continue"
                raise errors.bad_request(message)
            self._require_reached(revision)
            return (self._store.revision if revision < 0 else revision), start
        revision = _revision_of(list_options.resource_version, listing=True)
        self._require_reached(revision)
        is_exact = list_options.match == "Exact" or (
            not list_options.match and list_options.limit > 0
        )
        return (revision if revision and is_exact else self._store.revision), ""

    def _require_reached(self, revision: int) -> None:
        if revision > self._store.revision:
            cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
            raise errors.ApiError(
                504,
                "Timeout",
                f"Timeout: Too large resource version: {revision}, current: {self._store.revision}",
                {"causes": [cause], "retryAfterSeconds": 1},
            )


def _revision_of(resource_version: str, *, listing: bool = False) -> int:
    try:
        return options.parse_revision(resource_version)
    except ValueError as problem:
        invalid = fields.invalid("resourceVersion", resource_version, str(problem))
        if listing:
            raise errors.bad_request(f"invalid resource version: {invalid}") from None
        raise errors.unclassified(str(invalid)) from None


def _continue_token(revision: int, start: str) -> str:
    token = orjson.dumps({"v": _VERSION, "rv": revision, "start": start})
    return base64.urlsafe_b64encode(token).decode().rstrip("=")


def _read_continue_token(text: str) -> tuple[int, str]:
    """Returns the revision of the snapshot and the key to start at, or raises a 400."""
    if not _BASE64.fullmatch(text):
        readable = _BASE64.match(text)
        raise _invalid(f"illegal base64 data at input byte {readable.end() if readable else 0}")
    try:
        token = go_json.parse(base64.urlsafe_b64decode(text + "=="))
    except go_json.DecodeError as problem:
        raise _invalid(str(problem)) from None
    token = token if isinstance(token, dict) else {}
    version, revision, start = token.get("v", ""), token.get("rv"), token.get("start")
    if version != _VERSION:
        raise _invalid(f"server does not recognize this encoded version {version}")
    if not revision or not isinstance(revision, int):
        raise _invalid(f"incorrect encoded start resourceVersion (version {_VERSION})")
    if not start or not isinstance(start, str):
        raise _invalid(f"encoded start key empty (version {_VERSION})")
    return revision, start


def _token_expired(start: str) -> errors.ApiError:
    refusal = errors.expired(
        "The provided continue parameter is too old to display a consistent list result. You can "
        "start a new list without the continue parameter, or use the continue token in this "
        "response to retrieve the remainder of the results. Continuing with the provided token "
        "results in an inconsistent list - objects that were created, modified, or deleted "
        "between the time the first chunk was returned and now may show up in the list."
    )
    refusal.metadata["continue"] = _continue_token(LATEST, start)
    return refusal


def _invalid(why: str) -> errors.ApiError:
    return errors.bad_request(f"invalid continue token: continue key is not valid: {why}")

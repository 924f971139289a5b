"""Every object of the cluster, under one counter of revisions."""

import collections
import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping

from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._storage import records
from fake_apiserver._storage.collection import Collection
from fake_apiserver._storage.records import EventType, Record, WatchEvent

_logger = logging.getLogger(__name__)

_Subscriber = Callable[[component.Change], None]


class Store:
    def __init__(self) -> None:
        self.revision = 2  # As on a real cluster, a watch from version 1 is too old.
        self._collections: dict[str, Collection] = {}
        self.collections: Mapping[str, Collection] = self._collections
        self._subscribers: dict[str | None, list[_Subscriber]] = collections.defaultdict(list)

    def open(self, resource: str) -> None:
        if resource not in self._collections:
            self._collections[resource] = Collection(self.revision)

    def drop(self, resource: str) -> None:
        """Forgets a resource and ends its watches."""
        if (collection := self._collections.pop(resource, None)) is not None:
            for watch in collection.watches:
                watch.end()

    def clear(self) -> None:
        self._collections.clear()

    def subscribe(self, resource: str | None, callback: _Subscriber) -> None:
        self._subscribers[resource].append(callback)

    @contextlib.contextmanager
    def catching_up(self, resource: str) -> Iterator[None]:
        """Tells those who subscribe within the block of the objects that were there before it."""
        earlier = {key: len(self._subscribers[key]) for key in (resource, None)}
        missed = list(self._collections[resource].select(None, None))
        yield
        late = [each for key, count in earlier.items() for each in self._subscribers[key][count:]]
        for record in missed:
            for subscriber in late:
                subscriber(component.Change("ADDED", resource, record.obj, None))

    def draft(self, obj: Object) -> Record:
        """Returns `obj` as the next write would store it."""
        return records.at_revision(obj, self.revision + 1)

    def put(self, resource: str, draft: Record, previous: Record | None) -> Record:
        self._commit(resource, "MODIFIED" if previous else "ADDED", draft, previous)
        return draft

    def remove(self, resource: str, record: Record) -> Record:
        """Deletes an object, and returns its last state at the revision of the deletion."""
        last = self.draft(record.obj)
        self._commit(resource, "DELETED", last, record)
        return last

    def _commit(
        self, resource: str, event_type: EventType, record: Record, previous: Record | None
    ) -> None:
        self.revision = record.revision
        weight = max(record.weight, previous.weight) if previous else record.weight
        self._collections[resource].commit(WatchEvent(event_type, record, previous, weight))
        old = previous.obj if previous else None
        change = component.Change(event_type, resource, record.obj, old)
        for subscriber in (*self._subscribers[resource], *self._subscribers[None]):
            try:
                subscriber(change)
            except Exception:
                # The write has happened, so its author must not be told otherwise.
                _logger.exception("A subscriber to %s failed.", resource)

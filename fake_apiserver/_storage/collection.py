"""All the objects of one resource, with their indexes and recent history."""

import collections
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

from fake_apiserver._machinery import errors
from fake_apiserver._storage import records
from fake_apiserver._storage.records import Record, WatchEvent
from fake_apiserver._storage.watch import Watches

HISTORY_EVENTS = 2000
_HISTORY_BYTES = 16 << 20
_SNAPSHOTS_KEPT = 4

by_key = operator.attrgetter("key")

# A namespace, an owner's UID or a label, behind a tag that keeps the three apart.
_Term = tuple[str, ...]


class Collection:
    def __init__(self, first_revision: int) -> None:
        self.watches = Watches()
        self._records: dict[str, Record] = {}
        # Dicts stand in for sets, as the garbage collector passes over a dict of strings.
        self._index: dict[_Term, dict[str, None]] = {}
        self._history: collections.deque[WatchEvent] = collections.deque()
        self._history_bytes = 0
        self._oldest_revision = first_revision

    @functools.cached_property
    def snapshot(self) -> Callable[[int], Sequence[Record]]:
        """Keeps some, so that paging neither sorts for each page nor depends on the history."""
        return functools.lru_cache(_SNAPSHOTS_KEPT)(self._rebuild_snapshot)

    def get(self, namespace: str, name: str) -> Record | None:
        return self._records.get(records.key_of(namespace, name))

    def select(
        self, namespace: str | None = None, labels: Mapping[str, str] | None = None
    ) -> Sequence[Record]:
        """Returns the objects in a namespace that have these labels, in key order."""
        if not self._records:  # Admission asks about quotas and the like on every write.
            return ()
        if not (namespace or labels):
            return self._look_up(self._records)
        terms: list[_Term] = [("label", *label) for label in (labels or {}).items()]
        if namespace:
            terms.append(("namespace", namespace))
        smallest, *others = sorted((self._index.get(term, {}) for term in terms), key=len)
        keys: Iterable[str] = smallest
        for other in others:
            keys = filter(other.__contains__, keys)
        return self._look_up(keys)

    def owned_by(self, owner_uid: str) -> Sequence[Record]:
        keys = self._index.get(("owner", owner_uid))
        return self._look_up(keys) if keys else ()

    def changed_after(self, revision: int) -> bool:
        return bool(self._history) and self._history[-1].record.revision > revision

    def events_after(self, revision: int) -> Sequence[WatchEvent]:
        """Returns the writes since a revision, or raises a 410 if some are forgotten."""
        if revision < self._oldest_revision:
            raise errors.expired(f"too old resource version: {revision} ({self._oldest_revision})")
        events = []
        for event in reversed(self._history):
            if event.record.revision <= revision:
                break
            events.append(event)
        return events[::-1]

    def commit(self, event: WatchEvent) -> None:
        record = event.record
        if event.type == "DELETED":
            del self._records[record.key]
            self._reindex(record.key, event.previous, None)
        else:
            self._records[record.key] = record
            self._reindex(record.key, event.previous, record)
        self._remember(event)
        self.watches.offer(event)

    def _look_up(self, keys: Iterable[str]) -> Sequence[Record]:
        return [self._records[key] for key in sorted(keys)]

    def _rebuild_snapshot(self, revision: int) -> Sequence[Record]:
        """Returns every object as it was at a past revision, in key order, or raises a 410."""
        snapshot = dict(self._records)
        for event in reversed(self.events_after(revision)):
            if event.previous is None:
                del snapshot[event.record.key]
            else:
                snapshot[event.record.key] = event.previous
        return sorted(snapshot.values(), key=by_key)

    def _reindex(self, key: str, old: Record | None, new: Record | None) -> None:
        if old and new and _indexed_alike(old, new):
            return
        for term in _terms(old) if old else ():
            keys = self._index[term]
            del keys[key]
            if not keys:
                del self._index[term]
        for term in _terms(new) if new else ():
            self._index.setdefault(term, {})[key] = None

    def _remember(self, event: WatchEvent) -> None:
        self._history.append(event)
        self._history_bytes += event.weight
        while len(self._history) > HISTORY_EVENTS or self._history_bytes > _HISTORY_BYTES:
            forgotten = self._history.popleft()
            self._history_bytes -= forgotten.weight
            self._oldest_revision = forgotten.record.revision


def _indexed_alike(old: Record, new: Record) -> bool:
    before: dict[str, object] = old.obj["metadata"]
    after: dict[str, object] = new.obj["metadata"]
    has_same_labels = before.get("labels") == after.get("labels")
    return has_same_labels and before.get("ownerReferences") == after.get("ownerReferences")


def _terms(record: Record) -> set[_Term]:
    metadata = record.obj["metadata"]
    terms: set[_Term] = {("namespace", metadata.get("namespace", ""))}
    for key, value in metadata.get("labels", {}).items():
        terms.add(("label", key, value))
    for reference in metadata.get("ownerReferences", ()):
        terms.add(("owner", reference["uid"]))
    return terms

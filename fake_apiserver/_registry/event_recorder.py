"""The Events of the cluster's own components."""

import collections
import functools
import itertools
import random
from typing import NamedTuple

from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import metadata
from fake_apiserver._storage.store import Store

LIFETIME_SECONDS = 3600
MOST_EVENTS = 20_000

_REPEATS_REMEMBERED = 4096


class _Occurrence(NamedTuple):
    name: str
    uid_bits: int
    at: float
    about: Object
    source: str
    reason: str
    message: str


class EventRecorder:
    """Stores them unchecked. A pod has eight or so, and they share what they can.

    Few clients ever read Normal ones, and they are half of all writes. So they are held back
    until one does, or until a Warning or a repeat must come after them.
    """

    def __init__(self, store: Store, clock: clocks.Clock, rng: random.Random) -> None:
        self._store = store
        self._clock = clock
        self._rng = rng
        self._has_reader = False
        self._held: collections.deque[_Occurrence] = collections.deque(maxlen=MOST_EVENTS)
        self._latest_reference: Object = {}
        self._names: collections.OrderedDict[tuple[object, ...], str] = collections.OrderedDict()
        # Simulated time stands still, and names must still differ and sort in order.
        self._sequence = itertools.count()

    def stop_holding_back(self) -> None:
        """Must be called before a list or a watch that could show a Normal Event."""
        self._has_reader = True
        self._release()

    def clear(self) -> None:
        self._held.clear()

    def record(
        self,
        about: Object,
        *,
        source: str,
        reason: str,
        message: str,
        warning: bool = False,
        field_path: str = "",
    ) -> None:
        subject = about["metadata"]
        namespace = subject.get("namespace", "default")
        home = self._store.collections["namespaces"].get("", namespace)
        if home is None or objects.is_deleting(home.obj):
            return
        now = self._clock.now()
        sameness = (subject.get("uid"), source, reason, message, warning, field_path)
        if (name := self._names.get(sameness)) and self._count_repeat(namespace, name, now):
            self._names.move_to_end(sameness)
            return
        name = f"{subject['name'][:236]}.{int(now * 1e9) + next(self._sequence):x}"
        self._names[sameness] = name
        if len(self._names) > _REPEATS_REMEMBERED:
            self._names.popitem(last=False)
        if (reference := _reference(about, field_path)) != self._latest_reference:
            self._latest_reference = reference
        bits = self._rng.getrandbits(128)
        new = _Occurrence(name, bits, now, self._latest_reference, source, reason, message)
        if warning or self._has_reader:
            self._release()
            self._put(new, "Warning" if warning else "Normal")
        else:
            self._held.append(new)

    def _count_repeat(self, namespace: str, name: str, now: float) -> bool:
        """Returns False if the first of its like is gone."""
        self._release()
        if earlier := self._store.collections["events"].get(namespace, name):
            count = earlier.obj.get("count", 0) + 1
            repeat = {"count": count, "lastTimestamp": objects.format_time(now)}
            self._store.put("events", self._store.draft(earlier.obj | repeat), earlier)
        return earlier is not None

    def _release(self) -> None:
        while self._held:
            if (held := self._held.popleft()).at + LIFETIME_SECONDS > self._clock.now():
                self._put(held, "Normal")

    def _put(self, new: _Occurrence, event_type: str) -> None:
        namespace, timestamp = new.about.get("namespace", "default"), objects.format_time(new.at)
        identity = metadata.identity(new.uid_bits, new.at)
        event = {
            "kind": "Event",
            "apiVersion": "v1",
            "metadata": {"name": new.name, "namespace": namespace, **identity},
            "involvedObject": new.about,
            "reason": new.reason,
            "message": new.message,
            "source": _source(new.source),
            "firstTimestamp": timestamp,
            "lastTimestamp": timestamp,
            "count": 1,
            "type": event_type,
            "eventTime": None,
            "reportingComponent": new.source,
            "reportingInstance": "",
        }
        namesake = self._store.collections["events"].get(namespace, new.name)
        self._store.put("events", self._store.draft(event), namesake)


@functools.lru_cache(16)
def _source(component: str) -> Object:
    return {"component": component}


def _reference(about: Object, field_path: str) -> Object:
    subject = about["metadata"]
    reference = {"kind": about["kind"], "apiVersion": about["apiVersion"]}
    for key in ("namespace", "name", "uid", "resourceVersion"):
        if key in subject:
            reference[key] = subject[key]
    if field_path:
        reference["fieldPath"] = field_path
    return reference

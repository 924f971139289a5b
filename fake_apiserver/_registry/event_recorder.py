"""The Events of the cluster's own components."""

import collections
import functools
import itertools

from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import writes
from fake_apiserver._storage.store import Store

_REPEATS_REMEMBERED = 4096


class EventRecorder:
    """Stores them unchecked. A pod has eight or so, and they share what they can."""

    def __init__(self, store: Store, writer: writes.Writer, clock: clocks.Clock) -> None:
        self._store = store
        self._writer = writer
        self._clock = clock
        self._latest_reference: Object = {}
        self._names: collections.OrderedDict[tuple[object, ...], str] = collections.OrderedDict()
        # Simulated time stands still, and names must still differ and sort in order.
        self._sequence = itertools.count()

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
        events = self._store.collections["events"]
        now = self._clock.now()
        timestamp = objects.format_time(now)
        sameness = (subject.get("uid"), source, reason, message, warning, field_path)
        name = self._names.get(sameness)
        if name and (earlier := events.get(namespace, name)):
            self._names.move_to_end(sameness)
            repeat = {"count": earlier.obj.get("count", 0) + 1, "lastTimestamp": timestamp}
            self._store.put("events", self._store.draft(earlier.obj | repeat), earlier)
            return
        name = f"{subject['name'][:236]}.{int(now * 1e9) + next(self._sequence):x}"
        self._names[sameness] = name
        if len(self._names) > _REPEATS_REMEMBERED:
            self._names.popitem(last=False)
        if (reference := _reference(about, field_path)) != self._latest_reference:
            self._latest_reference = reference
        event = {
            "kind": "Event",
            "apiVersion": "v1",
            "metadata": {"name": name, "namespace": namespace, **self._writer.identity()},
            "involvedObject": self._latest_reference,
            "reason": reason,
            "message": message,
            "source": _source(source),
            "firstTimestamp": timestamp,
            "lastTimestamp": timestamp,
            "count": 1,
            "type": "Warning" if warning else "Normal",
            "eventTime": None,
            "reportingComponent": source,
            "reportingInstance": "",
        }
        self._store.put("events", self._store.draft(event), events.get(namespace, name))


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

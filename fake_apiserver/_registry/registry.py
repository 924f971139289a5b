"""All the parts of the registry, put together."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence

from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import component, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import (
    deletion,
    event_recorder,
    placement,
    preconditions,
    reads,
    resources,
    writes,
)
from fake_apiserver._registry.options import DeleteOptions, WriteOptions
from fake_apiserver._registry.resources import RequestTarget
from fake_apiserver._registry.strategy import ServedResource
from fake_apiserver._storage.records import Record
from fake_apiserver._storage.store import Store

_MANAGER = "kube-controller-manager"


class Registry:
    """Is the `component.Api` of the cluster's own components. The server uses its parts."""

    def __init__(
        self, built_in: Iterable[ServedResource], clock: clocks.Clock, rng: random.Random
    ) -> None:
        self.clock = clock
        self.store = Store()
        self.resources = resources.Resources(self.store, built_in)
        self._events = event_recorder.EventRecorder(self.store, clock, rng)
        self.reader = reads.Reader(self.store, self.resources, self._events)
        self.writer = writes.Writer(self.store, self.resources, clock, rng, self)
        self.deleter = deletion.Deleter(self.store, self.resources, clock)
        self.record_event = self._events.record

    @property
    def revision(self) -> int:
        return self.store.revision

    def clear(self) -> None:
        """Frees the objects of a cluster that has stopped."""
        self.store.clear()
        self._events.clear()

    def get(self, resource: str, namespace: str, name: str) -> Object | None:
        collection = self.store.collections.get(resource)
        record = None if collection is None else collection.get(namespace, name)
        return record.obj if record else None

    def list(
        self, resource: str, namespace: str | None = None, labels: Mapping[str, str] | None = None
    ) -> Sequence[Object]:
        if resource == "events":
            self._events.stop_holding_back()
        collection = self.store.collections.get(resource)
        found = collection.select(namespace, labels) if collection else ()
        return [record.obj for record in found] if found else []

    def owned_by(self, resource: str, owner_uid: str) -> Sequence[Object]:
        collection = self.store.collections.get(resource)
        found = collection.owned_by(owner_uid) if collection else ()
        return [record.obj for record in found] if found else []

    def create(self, resource: str, obj: Object, manager: str = _MANAGER) -> Object:
        target = RequestTarget(
            self.resources.require(resource), obj["metadata"].get("namespace", "")
        )
        fresh = target.resource.codec.canonical(obj)
        return self.writer.create(target, fresh, WriteOptions(manager, wants_advice=False)).obj

    def update(self, resource: str, obj: Object) -> Object:
        served, current = self._current(resource, obj)
        target = RequestTarget(served, *objects.key_of(obj))
        fresh = target.resource.codec.canonical(obj)
        return self.writer.update(target, fresh, current, WriteOptions(_MANAGER)).obj

    def set_status(self, resource: str, obj: Object, status: Object) -> Object:
        served, current = self._current(resource, obj)
        changed = {**current.obj, "status": status}
        return self.writer.overwrite(served, changed, current).obj

    def overwrite(self, resource: str, obj: Object) -> Object:
        """Stores an object that is trusted to be valid and canonical, whether new or not."""
        target = RequestTarget(self.resources.require(resource), *objects.key_of(obj))
        if "uid" not in obj["metadata"]:
            obj = {**obj, "metadata": obj["metadata"] | self.writer.identity()}
        return self.writer.overwrite(target.resource, obj, self.reader.find(target)).obj

    def stand_in(self, resource: str, obj: Object) -> Object:
        """Like `overwrite`. A script that sets up a new cluster may yet create its own."""
        stored = self.overwrite(resource, obj)
        self.writer.stand_ins.add(int(stored["metadata"]["resourceVersion"]))
        return stored

    def bind(self, pod: Object, node_name: str) -> Object:
        served, current = self._current("pods", pod)
        bound = placement.bound(current.obj, node_name, self.clock.now())
        return self.writer.overwrite(served, bound, current).obj

    def delete(
        self,
        resource: str,
        obj: Object,
        *,
        grace_seconds: int | None = None,
        propagation: str | None = None,
    ) -> None:
        stored = self.get(resource, *objects.key_of(obj))
        if stored is not None and stored["metadata"]["uid"] == obj["metadata"]["uid"]:
            target = RequestTarget(self.resources.require(resource), *objects.key_of(obj))
            self.deleter.delete(target, DeleteOptions(grace_seconds, propagation))

    def subscribe(self, resource: str | None, callback: Callable[[component.Change], None]) -> None:
        self.store.subscribe(resource, callback)

    def _current(self, resource: str, obj: Object) -> tuple[ServedResource, Record]:
        target = RequestTarget(self.resources.require(resource), *objects.key_of(obj))
        current = self.reader.get(target)
        preconditions.require_same_uid(target, obj, current)
        return target.resource, current

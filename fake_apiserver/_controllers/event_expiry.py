"""Forgets Events an hour after their last change, and the oldest when there are too many."""

import collections

from fake_apiserver._machinery import component, objects

_LIFETIME_SECONDS = 3600
_MOST_EVENTS = 20_000


class EventExpiry:
    def __init__(self, context: component.ControllerContext) -> None:
        self._api = context.api
        self._clock = context.clock
        self._queue = context.work.queue(self._sweep)
        # By "namespace/name". A tuple for each would be work for the garbage collector.
        self._due: collections.OrderedDict[str, float] = collections.OrderedDict()
        context.api.subscribe("events", self._notice)

    def _notice(self, change: component.Change) -> None:
        key = "/".join(objects.key_of(change.obj))
        self._due.pop(key, None)
        if change.type != "DELETED":
            self._due[key] = self._clock.now() + _LIFETIME_SECONDS
            if len(self._due) == 1 or len(self._due) > _MOST_EVENTS:
                self._queue.add("events")

    def _sweep(self, resource: str) -> None:
        while self._due:
            key, due = next(iter(self._due.items()))
            if due > self._clock.now() and len(self._due) <= _MOST_EVENTS:
                self._queue.add_at(resource, due)
                return
            del self._due[key]
            if event := self._api.get(resource, *key.split("/")):
                self._api.delete(resource, event)

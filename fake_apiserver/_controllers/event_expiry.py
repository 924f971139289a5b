"""Forgets Events an hour after their last change, and the oldest when there are too many."""

import heapq

from fake_apiserver._machinery import component, objects
from fake_apiserver._registry.event_recorder import LIFETIME_SECONDS, MOST_EVENTS

_Key = tuple[str, str]


class EventExpiry:
    def __init__(self, context: component.ControllerContext) -> None:
        self._api = context.api
        self._clock = context.clock
        self._queue = context.work.queue(self._sweep)
        # When each is due, and the revision that orders those of one instant.
        self._due: dict[_Key, tuple[float, int]] = {}
        # Each as it was first due. One that has changed since is put back when its turn comes.
        self._soonest: list[tuple[tuple[float, int], _Key]] = []
        context.api.subscribe("events", self._notice)

    def _notice(self, change: component.Change) -> None:
        key = objects.key_of(change.obj)
        if change.type == "DELETED":
            self._due.pop(key, None)
        elif change.type == "MODIFIED":
            self._due[key] = self._clock.now() + LIFETIME_SECONDS, self._api.revision
        else:
            # The recorder may have held it back. Its timestamp lacks the fraction of a second.
            created = objects.parse_time(change.obj["metadata"]["creationTimestamp"])
            due = min(created + 1, self._clock.now()) + LIFETIME_SECONDS
            self._due[key] = due, self._api.revision
            heapq.heappush(self._soonest, (self._due[key], key))
            if self._soonest[0][1] == key or len(self._due) > MOST_EVENTS:
                self._queue.add("events")

    def _sweep(self, resource: str) -> None:
        while self._soonest:
            due, key = self._soonest[0]
            if key not in self._due:
                heapq.heappop(self._soonest)
            elif self._due[key] != due:
                heapq.heapreplace(self._soonest, (self._due[key], key))
            elif due[0] > self._clock.now() and len(self._due) <= MOST_EVENTS:
                self._queue.add_at(resource, due[0])
                return
            else:
                del self._due[key]
                if event := self._api.get(resource, *key):
                    self._api.delete(resource, event)

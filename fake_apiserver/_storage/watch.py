"""One watcher's queue of changes."""

import asyncio
import collections
import dataclasses
from collections.abc import Callable, Mapping

from fake_apiserver._machinery.objects import Object
from fake_apiserver._storage import records
from fake_apiserver._storage.records import Event, Record

BACKLOG_BYTES = 64 << 20


@dataclasses.dataclass(frozen=True, slots=True)
class Bookmark:
    revision: int
    annotations: Mapping[str, str] | None = None


class Watch:
    """Holds the events that match, until they are taken. A writer never waits for it."""

    def __init__(self, matches: Callable[[Object], bool], on_overflow: Callable[[], None]) -> None:
        """`on_overflow` is called once the backlog is too large, and has been thrown away."""
        self.ended = False
        self._matches = matches
        self._on_overflow = on_overflow
        self._backlog: collections.deque[Event | Bookmark] = collections.deque()
        self._backlog_bytes = 0
        self._has_news = asyncio.Event()

    def offer(self, event: Event) -> None:
        """Queues a write as this watcher sees it: objects enter and leave its selection."""
        if self.ended:
            return
        previous = event.previous
        was_selected = previous is not None and self._matches(previous.obj)
        is_selected = event.type != "DELETED" and self._matches(event.record.obj)
        if is_selected and not was_selected and event.type != "ADDED":
            event = Event("ADDED", event.record, None, event.weight)
        elif previous and was_selected and not is_selected and event.type != "DELETED":
            last_seen = records.at_revision(previous.obj, event.record.revision)
            event = Event("DELETED", last_seen, previous, event.weight)
        if is_selected or was_selected:
            self._backlog_bytes += event.weight
            self._queue(event)
        if self._backlog_bytes > BACKLOG_BYTES:
            self._backlog.clear()
            self.end()
            self._on_overflow()

    def add_existing(self, record: Record) -> None:
        """Queues an object that was there before the watch. It is stored anyway, so is free."""
        self._queue(Event("ADDED", record, None, 0))

    def add_bookmark(self, bookmark: Bookmark) -> None:
        if self.ended:
            return
        last = self._backlog[-1] if self._backlog else None
        if isinstance(last, Bookmark) and not last.annotations:
            self._backlog.pop()
        self._queue(bookmark)

    def end(self) -> None:
        """Takes no more events. Those that are queued can still be read."""
        self.ended = True
        self._has_news.set()

    async def take(self, most: int) -> list[Event | Bookmark]:
        """Waits for events. Returns none once the watch has ended and been read to its end."""
        while not self._backlog and not self.ended:
            self._has_news.clear()
            await self._has_news.wait()
        taken = [self._backlog.popleft() for _ in range(min(most, len(self._backlog)))]
        self._backlog_bytes -= sum(item.weight for item in taken if isinstance(item, Event))
        return taken

    def _queue(self, item: Event | Bookmark) -> None:
        self._backlog.append(item)
        self._has_news.set()

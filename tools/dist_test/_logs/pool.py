"""Bounds the connections that logs take, over all the jobs of a cluster."""

import asyncio
import heapq
import itertools
from collections.abc import Awaitable, Callable
from typing import Any

from dist_test._api import clock

_MOST_FETCHES = 8
_MOST_FOLLOWS = 32


class Pool:
    """Runs chores, most urgent first. Simulated time stands still until they are done."""

    def __init__(self, cluster_clock: clock.Clock) -> None:
        self.at_rest = cluster_clock.at_rest
        self._clock = cluster_clock
        self._queue: list[tuple[Any, int, Callable[[], Awaitable[None]]]] = []
        self._sequence = itertools.count()
        self._workers: set[asyncio.Task[None]] = set()
        self._busy = 0
        self._follows = 0

    def add(self, urgency: Any, chore: Callable[[], Awaitable[None]]) -> None:
        heapq.heappush(self._queue, (urgency, next(self._sequence), chore))
        if self._busy < _MOST_FETCHES:
            self._busy += 1
            self._clock.hold()
            worker = asyncio.create_task(self._work())
            self._workers.add(worker)
            worker.add_done_callback(self._workers.discard)

    @property
    def has_room_to_follow(self) -> bool:
        return self._follows < _MOST_FOLLOWS

    def begin_follow(self) -> None:
        self._follows += 1

    def end_follow(self) -> None:
        self._follows -= 1

    async def _work(self) -> None:
        try:
            while self._queue:
                # Mid-step, what a request finds would be a matter of chance.
                await self.at_rest.wait()
                if self._queue:
                    await heapq.heappop(self._queue)[2]()
        finally:
            self._busy -= 1
            self._clock.release()

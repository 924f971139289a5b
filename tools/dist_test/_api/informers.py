"""Shares informers between their users, so that connections do not grow with the number of jobs."""

import asyncio
import collections
import contextlib
import dataclasses
import functools
from collections.abc import Awaitable, Callable, Collection

from dist_test._api import informer, resources, transport

# Up to here each job gets narrow watches, which spare it the traffic of a busy namespace.
_MOST_NARROW_INFORMERS = 16
# Real seconds. What a watch sent before an answer is not this far behind it.
_WATCH_DELAY = 0.5
# Events are many, and only add detail, so their watch is renewed this many times less often.
_EVENTS_FACTOR = 6
# Each step of simulated time shows that a watch is alive. One that ended in the middle of a large
# job's changes could miss some.
_STEPPED_WATCH_SECONDS = 600


class Informers:
    """The open informers of one connection.

    Args:
        watch_seconds: The server is asked to end a watch after this long, so that one which stays
            silent for longer is known to be dead.
    """

    def __init__(self, api: transport.Transport, watch_seconds: int) -> None:
        self._api = api
        self._watch_seconds = watch_seconds
        self._is_stepped = False
        self._open: dict[informer.Scope, informer.Informer] = {}
        self._users: collections.Counter[informer.Scope] = collections.Counter()
        self._progress = asyncio.Event()

    def acquire(
        self, scope: informer.Scope, *, may_widen: bool, watch: bool = True
    ) -> informer.Informer:
        """Returns one to `release` later. With `may_widen` it may hold more than was asked.

        Without `watch`, it need only list, until the caller sets its `may_watch`.
        """
        if may_widen and scope not in self._open:
            wide = dataclasses.replace(scope, labels="", fields="")
            if wide in self._open or len(self._open) >= _MOST_NARROW_INFORMERS:
                scope = wide
        if scope not in self._open:
            seconds = functools.partial(self._seconds_to_watch, scope)
            self._open[scope] = informer.Informer(self._api, scope, self._progress.set, seconds)
        if watch:
            self._open[scope].may_watch.set()
        self._users[scope] += 1
        return self._open[scope]

    def release(self, used: informer.Informer) -> None:
        self._users[used.scope] -= 1
        if not self._users[used.scope]:
            del self._users[used.scope]
            self._open.pop(used.scope).close()
            self._progress.set()

    def set_stepped(self, is_stepped: bool) -> None:
        """Says whether `catch_up` is called at each step of time."""
        was_stepped, self._is_stepped = self._is_stepped, is_stepped
        for each in self._open.values() if was_stepped and not is_stepped else ():
            each.reconnect()  # With no more steps, a long watch's silence would go unnoticed.

    async def catch_up(self, send_bookmarks: Callable[[bool], Awaitable[int]]) -> None:
        """Returns once every informer has reached the revision that `send_bookmarks` returns.

        That is called again, with True, if a watch began too late to get its bookmark.
        """
        self._expect_bookmarks()
        revision = await send_bookmarks(False)
        while behind := [
            each for each in self._open.values() if each.error is None and each.revision < revision
        ]:
            if any(each.lacks_bookmark for each in behind):
                self._expect_bookmarks()
                await send_bookmarks(True)
                continue
            if not await self._progresses():
                for each in behind:
                    if each.revision < revision:
                        each.reconnect()

    async def see_deleted(
        self, used: informer.Informer, uids: Collection[str], revision: int
    ) -> None:
        """Returns once `used` has told the end of objects that were gone by `revision`."""
        has_reconnected = False
        while used.is_in_touch and used.revision < revision and any(map(used.under, uids)):
            if not await self._progresses():
                if has_reconnected:
                    return
                used.reconnect()
                has_reconnected = True

    async def _progresses(self) -> bool:
        self._progress.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WATCH_DELAY):
                return await self._progress.wait()
        return False

    def _seconds_to_watch(self, scope: informer.Scope) -> int:
        if self._is_stepped:
            return _STEPPED_WATCH_SECONDS
        return self._watch_seconds * (_EVENTS_FACTOR if scope.resource == resources.EVENTS else 1)

    def _expect_bookmarks(self) -> None:
        for each in self._open.values():
            each.lacks_bookmark = False

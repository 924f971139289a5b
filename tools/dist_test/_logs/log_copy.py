"""The copy on disk of one attempt's log."""

import asyncio
import contextlib
import copy
import dataclasses
import itertools
import os
import time
from collections.abc import Callable
from pathlib import Path

from dist_test import _errors
from dist_test._api import objects, transport
from dist_test._logs import attribution, cursor, source
from dist_test._values import Object

_TAIL_BYTES = 64 * 1024
_TAIL_LINES = 100
_MOST_BARREN_TRIES = 4
# All in real seconds.
_SILENCE_OF_A_FETCH = 30
_SILENCE_OF_A_FOLLOW = 600
_LONGEST_PAUSE = 30
# How long a stream may go on without a word once its container has ended.
_DRAIN = 1.0

_TROUBLES = (_errors.ClusterError, *transport.BROKEN)


class _DiskError(Exception):
    """Not an OSError, which would pass for a broken connection."""


@dataclasses.dataclass(frozen=True)
class _Seam:
    """The state of a copy before a stream that may yet turn out to be another attempt's."""

    opening: attribution.Opening
    size: int
    cursor: cursor.Cursor
    was_followed_to_an_end: bool


class Copy:
    """Nothing here raises for a log's sake.

    Attributes:
        has_ended: The attempt has ended, so a fetch will get all there is.
        is_done: No more of it will be written.
        is_misled: It got another attempt's log, so is to be fetched again as the pod changes.
        cuts: The sizes that it was cut back to, to be rid of another attempt's lines.
        trouble: Why it may be incomplete.
    """

    def __init__(
        self, api: transport.Transport, origin: source.Source, path: Callable[[], Path]
    ) -> None:
        self.source = origin
        self.has_ended = False
        self.is_done = False
        self.is_misled = False
        self.size = 0
        self.cuts: list[int] = []
        self.trouble = ""
        self._api = api
        self._path = path
        self._cursor = cursor.Cursor()
        self._seams: list[_Seam] = []
        self._turn = asyncio.Lock()
        self._follower: asyncio.Task[None] | None = None
        self._is_streaming = False
        self._was_followed_to_an_end = False

    @property
    def path(self) -> Path:
        return self._path()

    @property
    def is_followed(self) -> bool:
        return self._follower is not None and not self._follower.done()

    @property
    def is_idle(self) -> bool:
        return not (self.is_done or self.is_followed or self._turn.locked())

    def note(self, pod: Object) -> None:
        """Takes a newer state of the pod, and drops what that shows to be another attempt's."""
        self.source.pod = pod
        for position, seam in enumerate(self._seams):
            if self._is_anothers(seam.opening):
                del self._seams[position:]
                self._go_back_to(seam)
                return

    def close(self) -> None:
        self.is_done = True
        self._seams.clear()
        if self._follower is not None:
            self._follower.cancel()

    async def follow(self, at_rest: asyncio.Event, on_end: Callable[[], None]) -> None:
        """Returns once the stream is open. It is then copied until the attempt ends."""
        opened = asyncio.Event()
        self._follower = asyncio.create_task(self._keep_following(opened, at_rest))
        self._follower.add_done_callback(lambda _: opened.set())
        self._follower.add_done_callback(lambda _: on_end())
        await opened.wait()

    async def fetch(self) -> None:
        """Brings the copy up to date, and ends any following."""
        async with self._turn:
            await self._end_following()
            barren = 0
            while not self.is_done and barren < _MOST_BARREN_TRIES:
                size, was_over, began = self.size, self.has_ended, time.monotonic()
                is_whole = await self._copy(follow=False, check=self._may_be_replaced)
                # A stream that is cut can look finished, but seldom at the end of a line.
                if is_whole and not (self._cursor.is_within_line and self.size > size):
                    self.is_done = was_over and not self.is_misled
                    return
                barren = 0 if self.size > size else barren + 1
                if barren and time.monotonic() - began > _SILENCE_OF_A_FETCH / 2:
                    return  # Its node is out of reach, and each further try would take as long.
                if barren and not self.is_done:
                    await asyncio.sleep(transport.backoff(barren - 1))

    async def tail(self) -> str:
        """Returns the last lines, without waiting for a long log to be copied."""
        if self.trouble or not self.is_done:
            with contextlib.suppress(source.Unavailable, *_TROUBLES):
                if (fetched := await self._fetch_tail()) is not None:
                    return _last_lines(fetched)
            if self.has_ended:
                await self.fetch()
        return self.tail_on_disk()

    def tail_on_disk(self) -> str:
        with contextlib.suppress(OSError), self.path.open("rb") as file:
            file.seek(max(self.size - _TAIL_BYTES, 0))
            return _last_lines(file.read(_TAIL_BYTES))
        return ""

    @property
    def _may_be_replaced(self) -> bool:
        return objects.text(self.source.pod, "status", "phase") != "Succeeded" and (
            self.has_ended or self.source.may_restart
        )

    async def _fetch_tail(self) -> bytes | None:
        reader = cursor.Cursor()
        query = reader.begin() | {"tailLines": str(_TAIL_LINES)}
        check = self._may_be_replaced
        request = self.source.open(self._api, query, silence=_SILENCE_OF_A_FETCH, check=check)
        async with request as (log, is_previous):
            first = await log.readany()
            if self._is_anothers(self._opening(first, is_previous)):
                return None
            kept = reader.feed(first)
            async for chunk in log.iter_any():
                kept = (kept + reader.feed(chunk))[-_TAIL_BYTES:]
        kept += reader.end()
        return (
            None
            if reader.notice or (reader.is_within_line and self.has_ended)
            else kept[-_TAIL_BYTES:]
        )

    async def _keep_following(self, opened: asyncio.Event, at_rest: asyncio.Event) -> None:
        """The end of a stream is not the end of the container: the log may have been rotated."""
        barren = 0
        for resumptions in itertools.count():
            if resumptions:
                await at_rest.wait()
            if resumptions and self.has_ended:
                return
            size, self._is_streaming = self.size, True
            await self._copy(
                follow=True, check=resumptions > 0 or self._may_be_replaced, opened=opened
            )
            self._is_streaming = False
            opened.set()
            if self.has_ended or self.is_done:
                return
            # Most often the container has ended, and its status is about a second behind.
            barren = 0 if self.size > size else barren + 1
            await asyncio.sleep(min(0.5 * 2.0 ** min(barren, 10), _LONGEST_PAUSE))

    async def _end_following(self) -> None:
        if self._follower is None:
            return
        size = None
        while self.has_ended and self._is_streaming and self.is_followed and size != self.size:
            size = self.size
            await asyncio.wait([self._follower], timeout=_DRAIN)
        self._follower.cancel()
        await asyncio.wait([self._follower])
        self._follower = None

    async def _copy(
        self, *, follow: bool, check: bool, opened: asyncio.Event | None = None
    ) -> bool:
        """Appends what one stream brings, and returns whether it ended in good order."""
        query = self._cursor.begin() | ({"follow": "true"} if follow else {})
        silence, cuts = _SILENCE_OF_A_FOLLOW if follow else _SILENCE_OF_A_FETCH, len(self.cuts)
        request = self.source.open(self._api, query, silence=silence, check=check)
        try:
            async with request as (log, is_previous):
                if opened is not None:
                    opened.set()
                chunk = await log.readany()
                if len(self.cuts) == cuts and not self._admits(chunk, is_previous):
                    self.trouble = "" if self.size else "the node serves another attempt's"
                    return self.is_misled or bool(self.size)
                while chunk and len(self.cuts) == cuts:
                    self._append(self._cursor.feed(chunk))
                    chunk = await log.readany()
            if len(self.cuts) > cuts:  # The stream has been found to be another attempt's.
                return False
            self._append(self._cursor.end())
        except (source.Unavailable, _DiskError) as error:
            # What was followed up to the end is whole, although it can no longer be checked.
            if not self._was_followed_to_an_end or isinstance(error, _DiskError):
                self.trouble = str(error)
            self.is_done = True
            return False
        except _TROUBLES as error:
            self.trouble = str(error) or "the stream broke off"
            self._was_followed_to_an_end &= not follow
            return False
        self._was_followed_to_an_end |= follow
        self.trouble = "the node no longer has it" if self._cursor.notice and not self.size else ""
        return True

    def _admits(self, first_chunk: bytes, is_previous: bool) -> bool:
        """Tells whether a stream may be this attempt's, and keeps a way back in case it is not."""
        opening = self._opening(first_chunk, is_previous)
        is_refused = self._is_anothers(opening)
        self.is_misled = is_refused and not is_previous
        if opening is not None and not is_refused:
            before = (self.size, copy.copy(self._cursor), self._was_followed_to_an_end)
            self._seams.append(_Seam(opening, *before))
        return not is_refused

    def _opening(self, first_chunk: bytes, is_previous: bool) -> attribution.Opening | None:
        """Returns None for a stream that cannot be another attempt's."""
        at = self._cursor.time_of_new_start(first_chunk) if self.source.may_restart else None
        return None if at is None else attribution.Opening(at, self._cursor.has_lines, is_previous)

    def _is_anothers(self, opening: attribution.Opening | None) -> bool:
        if opening is None:
            return False
        return attribution.is_anothers(opening, self.source.attempt_as_last_seen(), self.source.pod)

    def _go_back_to(self, seam: _Seam) -> None:
        self.cuts.append(seam.size)
        self.size, self._cursor = seam.size, seam.cursor
        self._was_followed_to_an_end = seam.was_followed_to_an_end
        self.is_misled, self.is_done = True, False
        with contextlib.suppress(OSError):
            os.truncate(self.path, seam.size)

    def _append(self, text: bytes) -> None:
        if not text:
            return
        try:
            if not self.size:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab" if self.size else "wb") as file:
                file.write(text)
        except OSError as error:
            raise _DiskError(f"it cannot be written to disk: {error.strerror}") from error
        self.size += len(text)


def _last_lines(data: bytes) -> str:
    lines = data.removesuffix(b"\n").split(b"\n")[-_TAIL_LINES:]
    return b"\n".join(lines).decode(errors="replace")

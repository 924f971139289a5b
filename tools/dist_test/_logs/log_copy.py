"""Copies one attempt's log to disk, through as many streams as that takes."""

import asyncio
import contextlib
import copy
import dataclasses
import functools
import http
import itertools
import time
from collections.abc import Callable
from pathlib import Path

from _dist_test_formats import forks
from dist_test import _errors
from dist_test._api import clock, objects, transport
from dist_test._log_analysis import reader as log_reader
from dist_test._log_analysis import readings
from dist_test._logs import attribution, cursor, saved_log, source
from dist_test._values import Object

_TAIL_BYTES = 64 * 1024
_TAIL_LINES = 100
_LINE_BYTES = 500
_MOST_BARREN_TRIES = 4
_QUICK_RESUMPTIONS = 2
# All in real seconds.
_SILENCE_OF_A_FETCH = 30
_SILENCE_OF_A_FOLLOW = 600
_LONGEST_PAUSE = 30
# How long a stream may be silent once its container has ended: while the log can still be fetched,
# and once the stream is the only way to it.
_DRAIN = 1
_LAST_DRAIN = 10
# The kubelet looks for logs to rotate every 10 s. Its default limit is 10 MiB, prefixes included.
_ROTATION_PERIOD = 10
_ROTATED_BYTES = 5 * 2**20

_TROUBLES = (_errors.ClusterError, *transport.BROKEN)
_NOT_ON_THE_NODE = "the node no longer has it"
_ROTATED = "the node rotated it while it was not being read"
_START_ROTATED = "it begins so long after its container did that the node has probably rotated it"


@dataclasses.dataclass(frozen=True)
class _Checkpoint:
    """The state of a copy before a stream, which may yet turn out to be another attempt's."""

    size: int
    cursor: cursor.Cursor
    was_followed_to_the_end: bool
    hole: str


class Copy:
    """The copy of one attempt's log. A log that cannot be had raises nothing, and has a `gap`.

    A fetch may run beside the stream that follows the log, which is never given up while it is of
    use: the pod may be gone before another is open. Whichever of the two is ahead writes.

    Attributes:
        has_ended: The attempt has ended, so a fetch will get all there is.
        is_done: No more of it will be written.
        is_misled: It got another attempt's log, so is to be fetched again as the pod changes.
    """

    def __init__(
        self,
        api: transport.Transport,
        cluster_clock: clock.Clock,
        origin: source.Source,
        path: Callable[[], Path],
    ) -> None:
        self.source = origin
        self.file = saved_log.SavedLog(path)
        self.has_ended = False
        self.is_done = False
        self.is_misled = False
        self.follower: asyncio.Task[None] | None = None
        self._api = api
        self._clock = cluster_clock
        self._checkpoints: tuple[tuple[attribution.Opening, _Checkpoint], ...] = ()
        self._is_streaming = False
        self._is_closed = False
        self._was_followed_to_the_end = False
        self._trouble = ""  # Why the end may be missing. A later stream can mend that.
        self._hole = ""  # Why lines in the middle are, for good.
        self._disk_error = ""
        self._late_first_line: float | None = None
        self._latest = b""
        self._catching_up: asyncio.Future[None] | None = None
        self._analysis: tuple[object, readings.Reading] | None = None

    @property
    def size(self) -> int:
        return self.file.size

    @property
    def gap(self) -> str:
        """Why lines are missing, as far as is known by now; "" if none are."""
        return self.unmarked_gap or self._hole

    @property
    def unmarked_gap(self) -> str:
        """A gap that has no mark among the lines, and so needs one after them."""
        trouble = "" if self._was_followed_to_the_end else self._trouble
        return self._disk_error or trouble or (_START_ROTATED if self._has_lost_its_start else "")

    @property
    def last_line(self) -> str:
        return next(reversed(self._latest.decode(errors="replace").strip().splitlines()), "")

    @property
    def time_of_last_line(self) -> float | None:
        return self._cursor.time_of_last_line

    @property
    def is_followed(self) -> bool:
        return self.follower is not None and not self.follower.done()

    @property
    def is_in_doubt(self) -> bool:
        """Its attempt has ended, and only a fetch can tell whether the copy is whole."""
        return self.has_ended and not (self.is_done or self._was_followed_to_the_end)

    def note(self, pod: Object) -> None:
        """Takes a newer state of the pod, and drops what that shows to be another attempt's."""
        self.source.pod = pod
        for position, (opening, before) in enumerate(self._checkpoints):
            if self._is_anothers(opening):
                self._checkpoints = self._checkpoints[:position]
                self.file.cut(before.size)
                self._cursor, self._hole = before.cursor, before.hole
                self._was_followed_to_the_end = before.was_followed_to_the_end
                self.is_misled, self.is_done = True, self._is_closed
                return

    def close(self) -> None:
        self.is_done = self._is_closed = True
        self._checkpoints = ()
        for work in filter(None, (self.follower, self._catching_up)):
            work.cancel()

    def follow(self, opened: asyncio.Event) -> asyncio.Task[None]:
        """Copies the log until the attempt ends. Sets `opened` once a stream is, or will not be."""
        self.follower = asyncio.create_task(self._keep_following(opened))
        self.follower.add_done_callback(lambda _: opened.set())
        return self.follower

    async def fetch(self) -> None:
        """Brings the copy up to date."""
        async with self._turn:
            await self._drain(_DRAIN)
            was_over = self.has_ended
            is_whole = await self._fetch()
            if self._is_streaming and not is_whole and (self.has_ended or self.source.is_gone):
                self.has_ended = True
                await self._drain(_LAST_DRAIN)
                await self._stop_following()
                await self._fetch()
            elif was_over:
                await self._stop_following()
            self._mark_gap()

    async def catch_up(self) -> bool:
        """Fetches, even if the caller stops waiting. Returns whether the end is on disk."""
        if not self.is_done:
            self._catching_up = asyncio.ensure_future(self.fetch())
            await asyncio.shield(self._catching_up)
        return not (self._disk_error or self._trouble) or self._was_followed_to_the_end

    async def tail(self) -> str:
        """Returns the last lines, without waiting for a long log to be copied; "" if it cannot."""
        with contextlib.suppress(source.Unavailable, *_TROUBLES):
            return (await self._fetch_tail() or b"").decode(errors="replace")
        return ""

    async def analysis(self, end: str) -> readings.Reading:
        """Analyses the log as copied so far, followed by the text `end`."""
        key = self.size, len(self.file.cuts), end
        if self._analysis is None or self._analysis[0] != key:
            blocks = itertools.chain(self.file.blocks(), [self.file.line_break + end.encode()])
            is_long = self.size > _TAIL_BYTES
            found = (
                await forks.to_thread(lambda: log_reader.read(blocks))
                if is_long
                else log_reader.read(blocks)
            )
            self._analysis = key, found
        return self._analysis[1]

    # Most logs of a large job are never read, and need neither of these.
    @functools.cached_property
    def _cursor(self) -> cursor.Cursor:
        return cursor.Cursor()

    @functools.cached_property
    def _turn(self) -> asyncio.Lock:
        return asyncio.Lock()

    @property
    def _may_be_replaced(self) -> bool:
        origin = self.source
        return objects.text(origin.pod, "status", "phase") != "Succeeded" and (
            origin.may_restart or (self.has_ended and not origin.has_handed_over)
        )

    @property
    def _has_lost_its_start(self) -> bool:
        """The API does not tell of a rotation before the first read, so this goes by the pace."""
        if (first := self._late_first_line) is None:
            return False
        last = self._cursor.time_of_last_line
        if last is None or last - first < _ROTATION_PERIOD:
            return False
        return self.size / (last - first) * (first - self.source.started_at) > _ROTATED_BYTES

    async def _fetch(self) -> bool:
        """Returns whether it got all that the node has."""
        barren = 0
        while not self.is_done and barren < _MOST_BARREN_TRIES:
            size, was_over, began = self.size, self.has_ended, time.monotonic()
            is_whole = await self._copy(check=self._may_be_replaced)
            # A stream that is cut can look finished, but seldom at the end of a line.
            if is_whole and not (self._cursor.is_within_line and self.size > size):
                self.is_done |= was_over and not self.is_misled
                return True
            barren = 0 if self.size > size else barren + 1
            is_slow = time.monotonic() - began > _SILENCE_OF_A_FETCH / 2
            if barren and (self._is_streaming or self.is_done or is_slow):
                break  # If it is slow, its node is out of reach, and each try would take as long.
            await asyncio.sleep(transport.backoff(barren - 1) if barren else 0)
        return False

    async def _fetch_tail(self) -> bytes | None:
        reader = cursor.Cursor()
        query = reader.begin() | {"tailLines": str(_TAIL_LINES)}
        check = self._may_be_replaced
        request = self.source.open(self._api, query, silence=_SILENCE_OF_A_FETCH, check=check)
        async with request as (log, is_previous):
            first = await log.readany()
            if self._is_anothers(self._opening(self._cursor, first, is_previous)):
                return None
            kept = reader.feed(first)
            async for chunk in log.iter_any():
                kept = (kept + reader.feed(chunk))[-_TAIL_BYTES:]
        kept += reader.end()
        is_unsound = reader.notice or (reader.is_within_line and self.has_ended)
        return None if is_unsound else kept[-_TAIL_BYTES:]

    async def _keep_following(self, opened: asyncio.Event) -> None:
        """Resumes each stream that ends, since that need not be the end of the container."""
        barren, hold = 0, contextlib.ExitStack()

        def on_open() -> None:
            opened.set()
            hold.close()

        with hold:
            for resumptions in itertools.count():
                await self._clock.at_rest.wait()
                if self.is_done or (resumptions and self.has_ended):
                    return
                size, self._is_streaming = self.size, True
                try:
                    await self._copy(check=resumptions > 0 or self._may_be_replaced, follow=on_open)
                finally:
                    self._is_streaming = False
                if self.is_done or self.has_ended:
                    return
                barren = 0 if self.size > size else barren + 1
                if self._trouble and barren <= _QUICK_RESUMPTIONS:
                    hold.enter_context(self._clock.held())
                    await asyncio.sleep(transport.backoff(barren))
                else:  # Most often the container has ended, and its status is a second behind.
                    on_open()
                    await asyncio.sleep(min(0.5 * 2.0 ** min(barren, 10), _LONGEST_PAUSE))

    async def _drain(self, silence: float) -> None:
        """Waits for the stream of an attempt that has ended, for as long as it brings anything."""
        size = None
        while self.follower and self.has_ended and self._is_streaming and size != self.size:
            size = self.size
            await asyncio.wait([self.follower], timeout=silence)

    async def _stop_following(self) -> None:
        if self.follower is not None:
            self.follower.cancel()
            await asyncio.wait([self.follower])

    async def _copy(self, *, check: bool, follow: Callable[[], None] | None = None) -> bool:
        """Appends what one stream brings, and returns whether it ended in good order.

        With `follow`, which is called once it is open, the stream follows the log.
        """
        try:
            return await self._copy_or_raise(check=check, follow=follow)
        except saved_log.DiskError as error:
            self._give_up(error)
        except source.Unavailable as error:
            self._trouble = str(error)
            self.is_done |= follow is not None or not self._is_streaming
        except _TROUBLES as error:
            self._trouble = str(error) or "the stream broke off"
            # The API server also ends a stream in good order if it has lost the node. A kubelet
            # that is still there, and has removed the container, answers with Bad Request.
            is_removed = getattr(error, "code", None) == http.HTTPStatus.BAD_REQUEST
            self._was_followed_to_the_end &= self.has_ended or is_removed
        if self.is_done:
            self._mark_gap()
        return False

    async def _copy_or_raise(self, *, check: bool, follow: Callable[[], None] | None) -> bool:
        follows, cuts = follow is not None, len(self.file.cuts)
        before = _Checkpoint(
            self.size, copy.copy(self._cursor), self._was_followed_to_the_end, self._hole
        )
        reader, position = copy.copy(self._cursor), self.size
        query = reader.begin() | ({"follow": "true"} if follows else {})
        silence = _SILENCE_OF_A_FOLLOW if follows else _SILENCE_OF_A_FETCH
        async with self.source.open(self._api, query, silence=silence, check=check) as opening:
            log, is_previous = opening
            is_late = self._clock.now() > self.source.started_at + _ROTATION_PERIOD
            if follow is not None:
                follow()
                self._trouble = ""
            chunk = await log.readany()
            if len(self.file.cuts) == cuts and not self._admits(chunk, is_previous, before):
                self._trouble = "the node serves another attempt's"
                return self.is_misled or bool(self.size)
            if is_late and not self.size:
                self._late_first_line = reader.time_of_new_start(chunk)
            while len(self.file.cuts) == cuts and not self._is_closed:
                text = reader.feed(chunk) if chunk else reader.end()
                if text and not reader.has_found_its_place:
                    if position != self.size or (self._is_streaming and not follows):
                        return False  # The other stream has the lines that this one lacks.
                    self._hole, reader.has_found_its_place = _ROTATED, True
                    text = self.file.mark(_ROTATED) + text
                if new := text[max(self.size - position, 0) :]:
                    self.file.append(new)
                    self._latest = (self._latest + new[-_LINE_BYTES:])[-_LINE_BYTES:]
                    self._cursor, self._trouble = reader, ""
                    self._was_followed_to_the_end = False
                position += len(text)
                if not chunk:
                    return self._note_end_of(reader, follows=follows)
                chunk = await log.readany()
        return False

    def _note_end_of(self, reader: cursor.Cursor, *, follows: bool) -> bool:
        # A kubelet that follows a log asks after the container only once it has sent all there is.
        is_whole = reader.has_found_its_place and (not reader.notice or "NotFound" in reader.notice)
        if is_whole:
            self._trouble = ""
            self._was_followed_to_the_end |= follows
        elif follows or not self._is_streaming:
            self._trouble = _NOT_ON_THE_NODE
        else:
            return False
        return True

    def _mark_gap(self) -> None:
        """Makes sure of a file, even for an empty log, that says so if it is not whole."""
        try:
            if not self._is_closed:
                self.file.close_with(self.unmarked_gap)
        except saved_log.DiskError as error:
            self._give_up(error)

    def _give_up(self, error: saved_log.DiskError) -> None:
        self._disk_error = str(error)
        self.close()
        self.file.give_up(error)

    def _admits(self, first_chunk: bytes, is_previous: bool, before: _Checkpoint) -> bool:
        """Tells whether a stream may be this attempt's, and keeps a way back in case it is not."""
        opening = self._opening(before.cursor, first_chunk, is_previous)
        is_refused = self._is_anothers(opening)
        self.is_misled = is_refused and not is_previous
        if opening is not None and not is_refused:
            self._checkpoints += ((opening, before),)
        return not is_refused

    def _opening(
        self, known: cursor.Cursor, first_chunk: bytes, is_previous: bool
    ) -> attribution.Opening | None:
        """Returns None for a stream that cannot be another attempt's."""
        at = known.time_of_new_start(first_chunk) if self.source.may_restart else None
        return None if at is None else attribution.Opening(at, known.has_lines, is_previous)

    def _is_anothers(self, opening: attribution.Opening | None) -> bool:
        if opening is None:
            return False
        return attribution.is_anothers(opening, self.source.attempt_as_last_seen(), self.source.pod)

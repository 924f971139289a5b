"""The output of one attempt to run a container."""

import asyncio
import bisect
import dataclasses
import functools
import marshal
import math
import os
import tempfile
import weakref
from collections.abc import AsyncIterator, Iterator

from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import logs, objects

_CHUNK_BYTES = 256 * 1024
_BURST_OVERHEAD_BYTES = 150
# Of a process's output, the newest is kept in memory and the rest on disk, while that has room.
_MOST_BYTES_IN_MEMORY = 256 * 1024
_MOST_BYTES_WITHOUT_A_DISK = 10 * 2**20
_OVERTAKEN = b"failed to read log file: there was no room for it in the temporary folder"
# Real seconds. A timer for each scripted line would make simulated time crawl from line to line.
_POLL_PERIOD = 0.05
# Seconds since the epoch are exact only to a fraction of a microsecond.
_ROUNDING = 1e-5


@dataclasses.dataclass(frozen=True, slots=True)
class Burst:
    """Bytes that are written `times` times, first at the time `at`, which may lie ahead."""

    data: bytes
    at: float
    times: int = 1
    every: float = 0.0

    def written_by(self, when: float) -> int:
        """Returns how many repeats are written at that time."""
        elapsed = when - self.at + _ROUNDING
        if elapsed < 0:
            return 0
        return min(self.times, math.floor(elapsed / self.every) + 1) if self.every else self.times


@dataclasses.dataclass(slots=True)
class _Cursor:
    burst: int = 0
    repeat: int = 0
    offset: int = 0
    is_mid_line: bool = False
    is_overtaken: bool = False  # What it had yet to read has been dropped.


@dataclasses.dataclass(frozen=True, slots=True)
class _Segment:
    """Bursts on disk: those before number `end`, of which the last was written at `until`."""

    end: int
    until: float
    is_mid_line: bool
    offset: int
    length: int


class _Spool:
    """The older bursts of a log, in a file that has no name and so cannot be left behind."""

    def __init__(self) -> None:
        self.segments: list[_Segment] = []
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - It lasts as long as the log.
        weakref.finalize(self, self._file.close)

    def add(self, bursts: list[Burst], end: int) -> None:
        data = marshal.dumps([(burst.data, burst.at) for burst in bursts])
        offset = self.segments[-1].offset + self.segments[-1].length if self.segments else 0
        if os.pwrite(self._file.fileno(), data, offset) < len(data):
            raise OSError("the disk is full")
        last = bursts[-1]
        self.segments.append(
            _Segment(end, last.at, not last.data.endswith(b"\n"), offset, len(data))
        )

    def around(self, number: int) -> tuple[int, list[Burst]]:
        """Returns the segment that holds a burst: the number of its first, and its bursts."""
        segment = self.segments[bisect.bisect(self.segments, number, key=lambda each: each.end)]
        pairs = marshal.loads(os.pread(self._file.fileno(), segment.length, segment.offset))
        return segment.end - len(pairs), [Burst(*pair) for pair in pairs]


class ContainerLog:
    """A sequence of bursts, numbered from 0. It is never rotated."""

    def __init__(self, clock: clocks.Clock) -> None:
        self._clock = clock
        self._bursts: list[Burst] = []
        self._spool: _Spool | None = None
        self._first_kept = 0
        self._first_in_memory = 0
        self._size = 0
        self._room = _MOST_BYTES_IN_MEMORY
        self._closed_at: float | None = None
        self._changed: asyncio.Event | None = None

    @functools.cached_property
    def is_asked_for(self) -> asyncio.Event:
        """Set once a client has asked for it, which for most logs of a large job is never."""
        return asyncio.Event()

    def append(self, burst: Burst) -> None:
        if burst.data:
            self._bursts.append(burst)
            self._wake_followers()

    def write(self, data: bytes) -> None:
        """Appends what a real process has written just now."""
        self.append(Burst(data, self._clock.now()))
        self._size += len(data) + _BURST_OVERHEAD_BYTES
        if self._size > self._room:
            self._free_memory()

    def close(self) -> None:
        """Ends the log. What was still to be written never is."""
        self._closed_at = self._clock.now()
        self._wake_followers()

    def drop_what_lies_ahead(self) -> None:
        now = self._clock.now()
        written = (dataclasses.replace(each, times=each.written_by(now)) for each in self._bursts)
        self._bursts = [burst for burst in written if burst.times]

    def tail(self, lines: int, most_bytes: int) -> bytes:
        kept = b""
        for chunk in self._chunks(self._last_lines(lines), timestamps=False, since=None):
            kept = (kept + chunk)[-most_bytes:]
        return kept

    async def read(self, options: logs.LogOptions) -> AsyncIterator[bytes]:
        self.is_asked_for.set()
        tail, since = options.tail_lines, options.since
        cursor = _Cursor() if tail is None else self._last_lines(tail)
        if since is not None:
            cursor = max(cursor, self._near(since), key=lambda each: each.burst)
        room = options.limit_bytes
        while True:
            is_last_round = not options.follow or self._closed_at is not None
            # Taken first, so that a write during the reading is not missed.
            changed = self._changed = self._changed or asyncio.Event()
            for chunk in self._chunks(cursor, timestamps=options.timestamps, since=since):
                yield chunk[:room]
                if room is not None and (room := room - len(chunk)) <= 0:
                    return
                await asyncio.sleep(0)  # A fast reader of a long log must not hold up the cluster.
            if cursor.is_overtaken:  # A kubelet, too, ends the stream with its error.
                yield b"\n" * cursor.is_mid_line + _OVERTAKEN
            if is_last_round or cursor.is_overtaken:
                return
            if cursor.burst < self._end:
                await self._until_scripted_write(cursor, changed)
            else:
                await changed.wait()

    @property
    def _end(self) -> int:
        return self._first_in_memory + len(self._bursts)

    async def _until_scripted_write(self, cursor: _Cursor, changed: asyncio.Event) -> None:
        """Polls in a plain callback, since hundreds of followers may be waiting."""
        if changed.is_set():
            return
        burst, loop = self._bursts[cursor.burst - self._first_in_memory], asyncio.get_running_loop()

        timer: asyncio.TimerHandle | clocks.Timer

        def poll() -> None:
            nonlocal timer
            if burst.written_by(self._clock.now()) > cursor.repeat:
                self._wake_followers()
            else:
                timer = loop.call_later(_POLL_PERIOD, poll)

        if self._clock.is_leased:
            timer = self._clock.call_at(
                burst.at + cursor.repeat * burst.every, self._wake_followers
            )
        else:
            timer = loop.call_later(_POLL_PERIOD, poll)
        try:
            await changed.wait()
        finally:
            timer.cancel()

    def _free_memory(self) -> None:
        """Moves the bursts to disk. With no room there, the older half goes, as in a rotation."""
        count = len(self._bursts)
        try:
            self._spool = self._spool or _Spool()
            self._spool.add(self._bursts, self._end)
            self._room = _MOST_BYTES_IN_MEMORY
        except OSError:
            self._room = _MOST_BYTES_WITHOUT_A_DISK
            if self._size <= self._room:
                return
            count //= 2
            self._spool, self._first_kept = None, self._first_in_memory + count
        self._first_in_memory += count
        self._bursts = self._bursts[count:]  # A new list, since readers hold the old one.
        self._size = sum(len(each.data) + _BURST_OVERHEAD_BYTES for each in self._bursts)

    def _around(self, number: int) -> tuple[int, list[Burst]]:
        if self._spool is not None and number < self._first_in_memory:
            return self._spool.around(number)
        return self._first_in_memory, self._bursts

    def _near(self, when: float) -> _Cursor:
        """Returns a place not long before the first burst that was written at that time."""
        segments = self._spool.segments if self._spool else []
        count = bisect.bisect(segments, when - 2 * _ROUNDING, key=lambda each: each.until)
        if not count:
            return _Cursor(self._first_kept)
        return _Cursor(segments[count - 1].end, is_mid_line=segments[count - 1].is_mid_line)

    def _wake_followers(self) -> None:
        if self._changed is not None:
            self._changed.set()
            self._changed = None

    def _horizon(self) -> float:
        return self._clock.now() if self._closed_at is None else self._closed_at

    def _last_lines(self, lines: int) -> _Cursor:
        """Returns where the last lines begin. As on a node, an unfinished line comes on top."""
        horizon, newlines = self._horizon(), lines + 1
        first, bursts = self._around(self._end)
        for number in reversed(range(self._first_kept, self._end)):
            if number < first:
                first, bursts = self._around(number)
            burst = bursts[number - first]
            written, each = burst.written_by(horizon), burst.data.count(b"\n")
            if written * each < newlines:
                newlines -= written * each
                continue
            repeats_back, within = divmod(newlines - 1, each)
            offset = len(burst.data.rsplit(b"\n", within + 1)[0]) + 1
            return _Cursor(number, written - 1 - repeats_back, offset)
        return _Cursor(self._first_kept)

    def _chunks(self, cursor: _Cursor, *, timestamps: bool, since: float | None) -> Iterator[bytes]:
        """Yields what is written so far, in pieces of a size worth sending."""
        pending = bytearray()
        for data, at in self._writes(cursor, one_by_one=timestamps, since=since):
            pending += _stamped(data, at, cursor) if timestamps else data
            if len(pending) >= _CHUNK_BYTES:
                yield bytes(pending)
                pending.clear()
        if pending:
            yield bytes(pending)

    def _writes(
        self, cursor: _Cursor, *, one_by_one: bool, since: float | None
    ) -> Iterator[tuple[bytes, float]]:
        horizon, first, bursts = self._horizon(), 0, list[Burst]()
        while cursor.burst < self._end:
            if not 0 <= cursor.burst - first < len(bursts):
                if cursor.burst < self._first_kept:
                    cursor.is_overtaken = True
                    return
                first, bursts = self._around(cursor.burst)
            burst = bursts[cursor.burst - first]
            too_old = 0 if since is None else burst.written_by(since - 2 * _ROUNDING)
            if too_old > cursor.repeat:
                cursor.repeat, cursor.offset = too_old, 0
                # As on a node, the rest of a line that began earlier has no timestamp.
                cursor.is_mid_line = not burst.data.endswith(b"\n")
            if cursor.repeat == burst.times:
                cursor.burst, cursor.repeat, cursor.offset = cursor.burst + 1, 0, 0
                continue
            count = min(
                burst.written_by(horizon) - cursor.repeat, _CHUNK_BYTES // len(burst.data) + 1
            )
            if count <= 0:
                return
            if one_by_one and burst.every:
                count = 1
            data, at = (burst.data * count)[cursor.offset :], burst.at + cursor.repeat * burst.every
            cursor.repeat, cursor.offset = cursor.repeat + count, 0
            if data:
                yield data, at


def _stamped(data: bytes, at: float, cursor: _Cursor) -> bytes:
    seconds, micros = divmod(round(at * 1e6), 10**6)
    stamp = f"{objects.format_time(seconds)[:-1]}.{micros:06}000Z ".encode()
    head = b"" if cursor.is_mid_line else stamp
    cursor.is_mid_line = not data.endswith(b"\n")
    return head + data[:-1].replace(b"\n", b"\n" + stamp) + data[-1:]

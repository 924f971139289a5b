"""The output of one attempt to run a container."""

import asyncio
import contextlib
import dataclasses
import math
from collections.abc import AsyncIterator, Iterator

from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import logs, objects

_CHUNK_BYTES = 256 * 1024
_BURST_OVERHEAD_BYTES = 150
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
    burst: int = 0  # Counts dropped bursts too.
    repeat: int = 0
    offset: int = 0
    is_mid_line: bool = False


class ContainerLog:
    def __init__(self, clock: clocks.Clock) -> None:
        self._clock = clock
        self._bursts: list[Burst] = []
        self._dropped = 0
        self._size = 0
        self._closed_at: float | None = None
        self._changed: asyncio.Event | None = None

    def append(self, burst: Burst) -> None:
        if burst.data:
            self._bursts.append(burst)
            self._size += len(burst.data) + _BURST_OVERHEAD_BYTES
            self._wake_followers()

    def close(self) -> None:
        """Ends the log. What was still to be written never is."""
        self._closed_at = self._clock.now()
        self._wake_followers()

    def drop_what_lies_ahead(self) -> None:
        now = self._clock.now()
        written = (dataclasses.replace(each, times=each.written_by(now)) for each in self._bursts)
        self._bursts = [burst for burst in written if burst.times]

    def trim(self, most_bytes: int) -> None:
        """Drops the oldest output, as rotation does, once the log is larger than this."""
        if self._size <= most_bytes:
            return
        count = 0
        # A little more than is needed, so that the list does not shift at each write.
        while self._size > most_bytes * 0.9 and count < len(self._bursts):
            self._size -= len(self._bursts[count].data) + _BURST_OVERHEAD_BYTES
            count += 1
        del self._bursts[:count]
        self._dropped += count

    def tail(self, lines: int, most_bytes: int) -> bytes:
        kept = b""
        for chunk in self._chunks(self._last_lines(lines), timestamps=False, since=None):
            kept = (kept + chunk)[-most_bytes:]
        return kept

    async def read(self, options: logs.LogOptions) -> AsyncIterator[bytes]:
        tail = options.tail_lines
        cursor = _Cursor() if tail is None else self._last_lines(tail)
        room = options.limit_bytes
        while True:
            is_last_round = not options.follow or self._closed_at is not None
            # Taken first, so that a write during the reading is not missed.
            changed = self._changed = self._changed or asyncio.Event()
            for chunk in self._chunks(cursor, timestamps=options.timestamps, since=options.since):
                yield chunk[:room]
                if room is not None and (room := room - len(chunk)) <= 0:
                    return
                await asyncio.sleep(0)  # A fast reader of a long log must not hold up the cluster.
            if is_last_round:
                return
            has_more_scripted = cursor.burst < self._dropped + len(self._bursts)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_POLL_PERIOD if has_more_scripted else None):
                    await changed.wait()

    def _wake_followers(self) -> None:
        if self._changed is not None:
            self._changed.set()
            self._changed = None

    def _horizon(self) -> float:
        return self._clock.now() if self._closed_at is None else self._closed_at

    def _last_lines(self, lines: int) -> _Cursor:
        """Returns where the last lines begin. As on a node, an unfinished line comes on top."""
        horizon, newlines = self._horizon(), lines + 1
        for position in reversed(range(len(self._bursts))):
            burst = self._bursts[position]
            written, each = burst.written_by(horizon), burst.data.count(b"\n")
            if written * each < newlines:
                newlines -= written * each
                continue
            repeats_back, within = divmod(newlines - 1, each)
            offset = len(burst.data.rsplit(b"\n", within + 1)[0]) + 1
            return _Cursor(self._dropped + position, written - 1 - repeats_back, offset)
        return _Cursor()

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
        horizon = self._horizon()
        while True:
            if cursor.burst < self._dropped:
                cursor.burst, cursor.repeat, cursor.offset = self._dropped, 0, 0
            if cursor.burst - self._dropped == len(self._bursts):
                return
            burst = self._bursts[cursor.burst - self._dropped]
            too_old = 0 if since is None else burst.written_by(since - 2 * _ROUNDING)
            if too_old > cursor.repeat:
                cursor.repeat, cursor.offset = too_old, 0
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

"""The cluster's time. Where that is simulated, those who wait move it."""

import asyncio
import contextlib
import dataclasses
import email.utils
import http
import time
from collections.abc import Iterator
from typing import Literal

from dist_test import _errors
from dist_test._api import informers, objects, transport
from dist_test._values import Object

Mode = Literal["real", "simulated", "local"]

_CLOCK = "/dist-test/v1/clock"
_NO_REVISION = "0"
# Real seconds. The embedded cluster gives up on coming to rest at 120.
_LONGEST_STEP = 130
# The Date header is too coarse to show less.
_SMALLEST_SKEW = 3
# Real seconds by which a watch may be behind a read.
_WATCH_LAG = 0.2
# The most real seconds that any span of simulated time may take.
BACKSTOP = 240
_YEAR = 365 * 24 * 3600


@dataclasses.dataclass(frozen=True, eq=False)
class _Sleeper:
    changed: asyncio.Event
    until: float
    woken: asyncio.Future[None]


class Clock:
    """The one place that knows whether time is simulated; its users do the same either way.

    Simulated time moves only while a task waits in `park` and none is between `hold` and `release`.

    Attributes:
        at_rest: Clear while a step's changes are still arriving.
    """

    def __init__(self, api: transport.Transport, open_informers: informers.Informers) -> None:
        self.at_rest = asyncio.Event()
        self.at_rest.set()
        self._api = api
        self._informers = open_informers
        self.known_mode: Mode | None = None
        self._offset = time.time() - time.monotonic()
        self._stopped_at: float | None = None
        self._seen = _NO_REVISION
        self._steps = 0
        self._turn = asyncio.Lock()
        self._holds = 0
        self._released = asyncio.Event()
        self._sleepers: dict[_Sleeper, None] = {}
        self._driver: asyncio.Task[None] | None = None

    @property
    def _is_simulated(self) -> bool:
        return self._stopped_at is not None

    def now(self) -> float:
        return time.monotonic() + self._offset if self._stopped_at is None else self._stopped_at

    @property
    def horizon(self) -> float | None:
        """The limit of a wait that has none. In simulated time it would otherwise spin for ever."""
        return _YEAR if self._is_simulated else None

    def real_seconds(self, seconds: float) -> float:
        """Returns the most real time that a span of the cluster's time may take."""
        return BACKSTOP if self._is_simulated else seconds

    def stamp(self, changed: Object) -> tuple[int, bool]:
        """Returns the rank of a change among others, and whether `now` is the time of it.

        Within one simulated instant the order is chance, so all its changes rank alike.
        """
        return (self._steps, False) if self._is_simulated else (objects.revision(changed), True)

    async def mode(self) -> Mode:
        if self.known_mode is None:
            async with self._turn:
                self.known_mode = self.known_mode or await self._meet_cluster()
        return self.known_mode

    async def synchronise(self) -> None:
        """In simulated time, lets the cluster settle and the informers show all that it did."""
        was_known = self.known_mode is not None
        if await self.mode() == "simulated" and was_known and not self._is_simulated:
            self._read(await self._api.call("GET", _CLOCK))  # Fast-forward may have stopped it.
        if self._is_simulated:
            await self._step(until=None)

    async def let_watches_catch_up(self) -> None:
        await (self._step(until=None) if self._is_simulated else asyncio.sleep(_WATCH_LAG))

    def hold(self) -> None:
        self._holds += 1

    def release(self) -> None:
        self._holds -= 1
        self._released.set()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self.hold()
        try:
            yield
        finally:
            self.release()

    async def park(self, changed: asyncio.Event, until: float, *, idle: float = _YEAR) -> None:
        """Gives up the caller's hold until `changed` is set or the time is `until`.

        It also returns after `idle` real seconds of idling, which simulated time never does.
        """
        if not self._is_simulated:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(until - self.now(), idle, _YEAR)):
                    await changed.wait()
            return
        until = min(until, self.now() + _YEAR)
        sleeper = _Sleeper(changed, until, asyncio.get_running_loop().create_future())
        self._sleepers[sleeper] = None
        self.release()
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        try:
            await sleeper.woken
        finally:
            self._wake(sleeper)

    async def sleep(self, seconds: float) -> None:
        with self.held():
            await self.synchronise()
            until = self.now() + seconds
            while self.now() < until:
                await self.park(asyncio.Event(), until)

    def _wake(self, sleeper: _Sleeper, error: Exception | None = None) -> None:
        if sleeper not in self._sleepers:
            return
        del self._sleepers[sleeper]
        self.hold()  # At once, or time could move before the sleeper has had its turn.
        if sleeper.woken.done():
            return
        if error is None:
            sleeper.woken.set_result(None)
        else:
            sleeper.woken.set_exception(error)

    async def _drive(self) -> None:
        try:
            while self._sleepers:
                self._released.clear()
                for sleeper in [each for each in self._sleepers if self._is_due(each)]:
                    self._wake(sleeper)
                if self._holds:
                    await self._released.wait()
                else:
                    await self._step(until=min(sleeper.until for sleeper in self._sleepers))
        except Exception as error:
            for sleeper in list(self._sleepers):
                self._wake(sleeper, error)

    def _is_due(self, sleeper: _Sleeper) -> bool:
        return sleeper.changed.is_set() or sleeper.until <= self.now() or not self._is_simulated

    async def _step(self, *, until: float | None) -> None:
        """Jumps to the next timer, but only if all that has happened so far has been seen."""

        async def send(is_repeat: bool) -> int:
            may_jump = until is not None and not is_repeat
            body = {"until": until or 0, "seen": self._seen if may_jump else _NO_REVISION}
            reading = await self._api.call_slow(f"{_CLOCK}/step", body, seconds=_LONGEST_STEP)
            if not is_repeat:
                self._read(reading)
                self._seen = reading["revision"]
            return int(reading["revision"])

        async with self._turn:
            self._steps += 1
            self.at_rest.clear()
            try:
                await self._informers.catch_up(send)
            except _errors.ApiError as error:
                if error.code == http.HTTPStatus.CONFLICT:  # It may have turned to wall time.
                    self._read(await self._api.call("GET", _CLOCK))
                if self._is_simulated:
                    raise
            finally:
                self.at_rest.set()

    async def _meet_cluster(self) -> Mode:
        headers = (await self._api.exchange("GET", "/version")).headers
        embedded = headers.get(transport.EMBEDDED_HEADER)
        if embedded is None:
            if date := email.utils.parsedate_tz(headers.get("Date", "")):
                skew = email.utils.mktime_tz(date) - self.now()
                self._offset += skew if abs(skew) >= _SMALLEST_SKEW else 0
            return "real"
        self._read(await self._api.call("GET", _CLOCK))
        return "local" if embedded == "local" else "simulated"

    def _read(self, reading: Object) -> None:
        self._informers.set_stepped(reading["simulated"])
        self._stopped_at = reading["now"] if reading["simulated"] else None
        self._offset = reading["now"] - time.monotonic()

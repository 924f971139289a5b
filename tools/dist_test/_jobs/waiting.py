"""The one waiter, behind the library, the command line and every script."""

import asyncio
import dataclasses
import math
import time

from _dist_test_formats import durations
from dist_test import _errors, _values
from dist_test._api import clock
from dist_test._diagnosis import endings, judge, pod_history, readiness, report
from dist_test._diagnosis.endings import Ruling
from dist_test._jobs import evidence, goals
from dist_test._jobs.watcher import Watcher
from dist_test._values import Verdict

# Real seconds.
_OVERTIME = 5
_REPORT_INTERVAL = 0.2
# The cluster's seconds. A job that has not followed its pods' end after these is read afresh.
_SECOND_LOOKS = (2, 10)
_BRIEF_QUEUE = 3
_LONGEST_PAUSE_IN_AN_OUTAGE = 15
# Up to this size a report on each change is cheap.
_SMALL_JOB = 64


@dataclasses.dataclass(frozen=True)
class End:
    """The result of a wait. `by_default` says that a limit ended it which the user did not set."""

    is_met: bool
    diagnosis: _values.Diagnosis
    by_default: bool


class Wait:
    """One wait for a job, run in steps by `next`, so that the caller can act between them.

    Args:
        reports: `next` also returns when the job has changed.
        heartbeat: It then also returns after this many real seconds without a change.
    """

    def __init__(
        self,
        watcher: Watcher,
        goal: goals.Success,
        deadlines: _values.Deadlines,
        *,
        reports: bool = False,
        heartbeat: float = 1,
    ) -> None:
        self._watcher = watcher
        self._state = watcher.state
        self._clock = watcher.session.clock
        self._goal = goal
        self._deadlines = deadlines
        self._reports = reports
        self._heartbeat = heartbeat
        self._judge: judge.Judge | None = None
        self._real_start = time.monotonic()  # Which is the loop's time too.
        self._reported: tuple[int, str] | None = None
        self._reported_at = 0.0
        self._has_reported_the_end = False
        self._queued_since: float | None = None
        self._second_looks: list[float] = []
        self._ended = 0
        self._unconfirmed_at: int | None = None
        self._retry_at: float | None = None
        self._pause = 1.0

    async def next(self) -> _values.Progress | End:
        # Counted from here, or a slow caller would get reports and the wait would get nowhere.
        self._reported_at = time.monotonic()
        watcher = self._watcher
        with self._clock.held(), watcher.signal() as changed:
            try:
                async with asyncio.timeout(None) as limit:
                    self._set_real_limit(limit)
                    referee = self._judge or await self._begin(limit)
                    news = await self._until_news(referee, changed, limit)
            except TimeoutError:
                ruling = self._unless_out_of_reach(self._out_of_real_time())
                news = self._goal.result(self._state, ruling) or goals.WaitResult(False, ruling)
            if isinstance(news, _values.Progress):
                return news
            self._goal.close(self._state)
            if not watcher.is_in_touch:
                server = watcher.session.api.server
                self._state.warn(f"{server} does not answer; this is how the job stood before.")
            found = await evidence.diagnose(
                watcher, news.ruling, may_linger=not news.is_met, reads_logs=not news.is_met
            )
            if news.ruling is endings.UNKNOWN:
                raise _errors.ClusterError(" ".join([found.summary, *found.advice]))
            return End(news.is_met, found, news.ruling.by_default)

    @property
    def _is_in_touch(self) -> bool:
        """A job that cannot be read afresh is out of touch until its watch shows a change."""
        return self._watcher.is_in_touch and self._unconfirmed_at != self._watcher.changes

    def _set_real_limit(self, limit: asyncio.Timeout) -> None:
        """Enforces the timeout in real time too, as the judge cannot run while a request hangs."""
        timeout = self._deadlines.timeout
        seconds = math.inf if timeout is None or timeout == "auto" else timeout + _OVERTIME
        if not limit.expired():
            seconds = self._clock.real_seconds(seconds)
            limit.reschedule(self._real_start + seconds if seconds < math.inf else None)

    async def _begin(self, limit: asyncio.Timeout) -> judge.Judge:
        await self._clock.mode()
        self._set_real_limit(limit)
        await self._clock.synchronise()
        began, self._watcher.time_spent = self._clock.now() - self._watcher.time_spent, 0
        self._watcher.revive()
        if not self._watcher.has_seen_the_job:
            await self._watcher.start()
            await self._clock.synchronise()
        self._watcher.logs.start()
        if self._deadlines.timeout is None:
            self._deadlines = dataclasses.replace(self._deadlines, timeout=self._clock.horizon)
        self._judge = judge.Judge(self._state, self._deadlines, began)
        return self._judge

    async def _until_news(
        self, referee: judge.Judge, changed: asyncio.Event, limit: asyncio.Timeout
    ) -> _values.Progress | goals.WaitResult:
        def rule() -> tuple[goals.WaitResult | None, float]:
            own = referee.rule(now, is_in_touch=self._is_in_touch)
            servers, deadlines = self._watcher.servers, self._deadlines
            ruling, due = readiness.review(self._state, servers, own, deadlines, referee.began)
            return self._goal.result(self._state, ruling and self._unless_out_of_reach(ruling)), due

        while True:
            self._set_real_limit(limit)  # The cluster may have turned to wall time.
            await self._watcher.ready(rides_out_outages=True)
            changed.clear()
            await self._read_crash_logs()
            now = self._clock.now()
            result, due = rule()
            if result and await self._is_silent_by_script(referee, result.ruling):
                continue
            report_in = self._report_in(is_last=result is not None)
            if report_in <= 0:
                return self._report(referee)
            if result is not None:
                if self._is_in_touch:
                    await self._confirm(result.ruling)
                    now = self._clock.now()
                if (confirmed := rule()[0]) and confirmed.ruling.cause == result.ruling.cause:
                    return confirmed
                continue
            for check in (self._check_queue, self._check_silent_watch, self._check_outage):
                due = min(due, await check(now))
            await self._clock.park(changed, due, idle=report_in)

    async def _is_silent_by_script(self, referee: judge.Judge, ruling: Ruling) -> bool:
        """A simulated container with no scripted log is no hang while its end lies ahead."""
        if not (ruling.by_default and ruling.silence and self._is_in_touch):
            return False
        until = await evidence.scripted_end(self._watcher)
        return until >= self._state.now and referee.excuse_silence(until)

    async def _confirm(self, ruling: Ruling) -> None:
        is_confirmed = await evidence.confirm(self._watcher, ruling)
        self._unconfirmed_at = None if is_confirmed else self._watcher.changes

    def _unless_out_of_reach(self, ruling: Ruling) -> Ruling:
        """Raises ClusterError in place of a timeout that passed while the job could not be seen."""
        watcher = self._watcher
        is_blind = watcher.outage or ruling.by_default or not watcher.has_seen_the_job
        if ruling.verdict is Verdict.TIMED_OUT and is_blind and not self._is_in_touch:
            why = watcher.outage or f"{watcher.session.api.server} does not answer"
            raise _errors.ClusterError(f"The time is up, and the job cannot be seen: {why}")
        return ruling

    def _report_in(self, *, is_last: bool) -> float:
        """Returns the real seconds until the caller should hear how the job stands."""
        if not self._reports or (is_last and self._has_reported_the_end):
            return math.inf
        self._has_reported_the_end = is_last
        waited = time.monotonic() - self._reported_at
        if self._reported is not None and self._reported[0] == self._watcher.changes:
            return math.inf if is_last else self._heartbeat - waited
        is_new_phase = self._reported is None or self._reported[1] != self._state.phase
        is_urgent = is_last or is_new_phase or len(self._state.replicas.members) <= _SMALL_JOB
        return 0 if is_urgent else _REPORT_INTERVAL - waited

    def _report(self, referee: judge.Judge) -> _values.Progress:
        self._reported = (self._watcher.changes, self._state.phase)
        evidence.note_output(self._watcher)
        return report.progress(self._state, began=referee.began)

    async def _read_crash_logs(self) -> None:
        """Reads the logs by which the judge tells whether a loop is hopeless."""
        unread = (each for each in judge.lone_crashes(self._state) if each.log is None)
        await evidence.read_logs(self._watcher, [(each.history, each.attempt) for each in unread])
        await evidence.read_crashes_of_servers(self._watcher)

    async def _check_queue(self, now: float) -> float:
        """Returns when to look again, if the job's wait in the queue may need explaining."""
        if self._state.phase != "queued":
            self._queued_since = None
            return math.inf
        self._queued_since = self._queued_since or now
        if now < (due := self._queued_since + _BRIEF_QUEUE):
            return due
        await self._watcher.watch_queues()
        return math.inf

    async def _check_silent_watch(self, now: float) -> float:
        """Reads the job afresh soon after its pods end, in case its watch has died.

        Returns when to do so next.
        """
        count, role = self._state.replicas.count, self._state.leader
        ended = count("failed") + (
            0 if count(*pod_history.GOING, role=role) else count("succeeded")
        )
        if ended != self._ended:
            self._ended = ended
            self._second_looks = [now + delay for delay in _SECOND_LOOKS if ended]
        if self._second_looks and self._second_looks[0] <= now:
            del self._second_looks[0]
            if self._state.outcome is None:
                await evidence.confirm(self._watcher, endings.UNFINISHED)
        return self._second_looks[0] if self._second_looks else math.inf

    async def _check_outage(self, now: float) -> float:
        """Returns when to try the cluster again, if it is out of reach."""
        if self._is_in_touch and not self._watcher.needs_reviving:
            self._retry_at, self._pause = None, 1
            return math.inf
        if self._retry_at is None:
            self._retry_at = now + self._pause
        elif self._retry_at <= now:
            self._retry_at, self._pause = None, min(2 * self._pause, _LONGEST_PAUSE_IN_AN_OUTAGE)
            self._watcher.revive()
            if self._unconfirmed_at is not None:
                await self._confirm(endings.UNFINISHED)
        return self._retry_at or now

    def _out_of_real_time(self) -> Ruling:
        self._state.advance(self._clock.now())
        if ending := _last_word(self._watcher):
            return ending
        timeout, began = self._deadlines.timeout, self._judge.began if self._judge else 0
        if isinstance(timeout, int | float) and self._state.now >= began + timeout:
            return judge.timed_out("timeout", timeout)
        headline = f"is given up after {durations.text(clock.BACKSTOP)} of real time"
        advice = (
            "Its scenario may have it restart or write for ever, which counts as progress. "
            "Give the outcome fewer `times`, or set `timeout`, which is in simulated time."
        )
        return Ruling(Verdict.TIMED_OUT, headline, "backstop", advice=advice)


def _last_word(watcher: Watcher) -> Ruling | None:
    """Returns the job's ending, with no more time for stragglers."""
    ending = endings.ending(watcher.state, may_wait=False)
    is_success = ending is not None and ending.verdict is Verdict.SUCCEEDED
    return None if is_success and not all(each.is_settled for each in watcher.servers) else ending


async def look(watcher: Watcher) -> None:
    """Brings the state up to date, for a question about the present."""
    watcher.revive()
    await watcher.start()
    await watcher.session.clock.synchronise()
    await watcher.ready()
    watcher.state.advance(watcher.session.clock.now())
    await evidence.confirm(watcher, endings.ending(watcher.state) or endings.UNFINISHED)


async def diagnose(watcher: Watcher) -> _values.Diagnosis:
    if watcher.is_stopped and watcher.verdict is not None:
        return watcher.verdict
    now, state = watcher.session.clock.now, watcher.state

    def rule() -> Ruling:
        deadlines = _values.Deadlines()
        own = judge.Judge(state, deadlines, now()).rule(now())
        ruling, _ = readiness.review(state, watcher.servers, own, deadlines, now())
        if ruling is None or ruling.verdict is Verdict.TIMED_OUT:
            return _last_word(watcher) or endings.UNFINISHED
        return ruling

    with watcher.session.clock.held():
        await look(watcher)
        if (ruling := rule()).obstacle is not None:
            await evidence.confirm(watcher, ruling)
        return await evidence.diagnose(watcher, rule())

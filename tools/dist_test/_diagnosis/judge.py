"""Decides when a wait is over. Each decision takes the same time for a job of any size."""

import dataclasses
import math
import re
from collections.abc import Iterator

from _dist_test_formats import durations
from dist_test._diagnosis import endings, lookups
from dist_test._diagnosis.endings import Ruling
from dist_test._diagnosis.job_state import JobState
from dist_test._diagnosis.pod_history import GOING, FailureRecord
from dist_test._log_analysis import lines
from dist_test._values import Deadlines, Phase, Verdict

TIME_WITHOUT_PROGRESS = 30 * 60
# At the kubelet's longest back-off, this is eight hours of crashing.
_DEFAULT_MAX_RESTARTS = 100
# With the kubelet's back-off, this many take over two minutes.
_HOPELESS_CRASHES = 5
_CRASHES_COMPARED = 3
# An error of one that is retrying until a peer, or a server, is up.
_AWAITS = re.compile(
    r"(?i)refused|resol|Name or service|gaierror|timed? ?out|unreachable|not ready"
)

IDLE = Ruling(
    Verdict.TIMED_OUT,
    f"timed out after {durations.text(TIME_WITHOUT_PROGRESS)} without progress",
    "timeout",
    advice="If it only needs more time, set `timeout`.",
    by_default=True,
    silence=TIME_WITHOUT_PROGRESS,
)

_NO_NAME = Ruling(
    Verdict.STUCK,
    "is stuck",
    lookups.CAUSE,
    advice="If the job can do without that name, set `stall_timeout`.",
    silence=lookups.PATIENCE,
)

_Limit = tuple[float, Ruling]


class Judge:
    """Rules on one wait: by the job's ending if it has one, else by the first limit to pass."""

    def __init__(self, state: JobState, deadlines: Deadlines, began: float) -> None:
        self.began = began
        self._state = state
        self._deadlines = deadlines
        self._phase: Phase | None = None
        self._phase_since = began
        self._running_since: float | None = None
        self._held_since: float | None = None
        self._was_queued = False
        self._left_queue_at = began
        self._out_of_touch_since: float | None = None
        # The last progress before a silence that a scenario accounts for, and when that ends.
        self._excuse: tuple[float, float] | None = None
        # The time in all, and that without progress, count for the jobs together.
        its_own = dataclasses.replace(deadlines, timeout=math.inf)
        self._companions = [Judge(each, its_own, began) for each in state.companions]

    def rule(self, now: float, *, is_in_touch: bool = True) -> tuple[Ruling | None, float]:
        """Returns the verdict if there is one; else when there will be, should nothing change.

        Out of touch with the cluster, only those limits apply that hold whatever the job does.
        """
        state = self._state
        state.advance(now)
        if ruling := endings.ending(state):
            return ruling, now
        self._track(now, is_in_touch=is_in_touch)
        limits = [*self._own_limits(), *(self._limits_by_state(now) if is_in_touch else ())]
        due, ruling = min(limits, key=lambda limit: limit[0], default=(math.inf, None))
        if peers := endings.unfinished_peers(state):
            if ruling and state.outcome is not None:
                ruling = endings.because_of(peers[0], ruling)
            for its_judge in (each for each in self._companions if each._state in peers):
                its, its_due = its_judge.rule(now, is_in_touch=is_in_touch)
                if its_due < due:
                    due, ruling = its_due, its and endings.because_of(its_judge._state, its)
        if (finish_by := endings.time_to_finish(state)) < math.inf:
            # A limit only cuts short the wait for stragglers.
            return endings.ending(state, may_wait=due > now), min(due, finish_by)
        return (ruling if due <= now else None), due

    def excuse_silence(self, until: float) -> bool:
        """Puts the default limit off, until the job next changes. Returns whether that is news."""
        before, self._excuse = self._excuse, (self._state.progress_at, until)
        return self._excuse != before

    def _track(self, now: float, *, is_in_touch: bool) -> None:
        phase = self._state.phase
        if phase != self._phase:
            self._phase, self._phase_since = phase, now
        if phase == "running" and self._running_since is None:
            self._running_since = now
        self._out_of_touch_since = None if is_in_touch else self._out_of_touch_since or now

    def _own_limits(self) -> Iterator[_Limit]:
        deadlines, outage = self._deadlines, self._out_of_touch_since
        if self._state.outcome is None or not endings.unfinished_peers(self._state):
            yield from _limit(
                "run_timeout", deadlines.run_timeout, self._running_since, " of running"
            )
        if deadlines.timeout != "auto":
            yield from _limit("timeout", deadlines.timeout, self.began)
        elif outage is not None and (deadlines.run_timeout is None or not self._running_since):
            yield outage + TIME_WITHOUT_PROGRESS, IDLE

    def _limits_by_state(self, now: float) -> Iterator[_Limit]:
        state, deadlines = self._state, self._deadlines
        limit = deadlines.run_timeout if self._running_since else None
        if self._phase == "queued" and deadlines.queue_timeout is not None:
            limit = deadlines.queue_timeout
            yield from _limit("queue_timeout", limit, self._phase_since, " in the queue")
        elif self._phase == "starting" and deadlines.start_timeout is not None:
            limit = deadlines.start_timeout
            yield from _limit("start_timeout", limit, self._phase_since, " of starting")
        if self._phase == "running" and (stall := deadlines.stall_timeout) is not None:
            limit = stall
            stalled = timed_out("stall_timeout", stall, " without output")
            since = max(state.progress_at, self.began)
            yield since + stall, dataclasses.replace(stalled, silence=stall)
        if deadlines.timeout == "auto" and limit is None:
            progress_at, until = self._excuse or (0, 0)
            excused_until = until if progress_at == state.progress_at else 0
            yield max(state.progress_at, self.began, excused_until) + TIME_WITHOUT_PROGRESS, IDLE
        if self._phase != "finished":
            yield from self._obstacle_limits(now)
            yield from self._restart_limit(now)
            yield from self._lookup_limit()
        for its_judge in (each for each in self._companions if not each._state.is_peer):
            for due, its in its_judge._obstacle_limits(now):
                if its.verdict is not Verdict.TIMED_OUT:
                    yield due, endings.because_of(its_judge._state, its)

    def _restart_limit(self, now: float) -> Iterator[_Limit]:
        worst, given = self._state.replicas.worst, self._deadlines.max_restarts
        most = _DEFAULT_MAX_RESTARTS if given is None else given
        if worst and len(worst.streak) > most and worst.current.state != "succeeded":
            headline = f"is given up after {most} restarts in a row"
            yield now, Ruling(Verdict.TIMED_OUT, headline, "crash_loop", by_default=given is None)
        if self._excuse and given is None and self._state.replicas.most_failures > most:
            # A scenario's last outcome repeats, so there may always be another end ahead.
            headline = f"is given up after {most} restarts"
            yield now, Ruling(Verdict.TIMED_OUT, headline, "crash_loop", by_default=True)
        crashes = lone_crashes(self._state) if given is None else []
        errors = [crash.log.own if crash.log else None for crash in crashes]
        shapes = {error and lines.shape(error.text) for error in errors}
        if worst and len(shapes) == 1 and (shape := shapes.pop()) and not _AWAITS.search(shape):
            advice = "To sit out such a loop, set `max_restarts`."
            yield now, Ruling(Verdict.STUCK, "is stuck", "crash_loop", advice=advice, down=(worst,))

    def _lookup_limit(self) -> Iterator[_Limit]:
        """It takes a failed try at the end of the silence, so a late Service cures it."""
        state, lookup = self._state, self._state.failed_lookup
        if lookup is None or state.is_server or self._deadlines.stall_timeout is not None:
            return
        due = max(state.progress_at, self.began, lookup.first_at) + lookups.PATIENCE
        if due <= lookup.last_at and state.replicas.pods[lookup.pod_uid].running():
            yield due, _NO_NAME

    def _obstacle_limits(self, now: float) -> Iterator[_Limit]:
        state = self._state
        present = list(state.obstacles.oldest())
        # A held pod stops the job if it is bound to fail it, or none that decides is at work.
        role, count = state.leader, state.replicas.count
        is_held = count("running", role=role, held=True) and not count(
            *GOING, role=role, held=False
        )
        self._held_since = (self._held_since or now) if is_held else None
        # Much that looks like trouble is only a wait for the rest of the job to be let in.
        is_queued = state.phase == "queued" and any(o.deadline == "queue" for o, _ in present)
        self._left_queue_at = now if self._was_queued else self._left_queue_at
        self._was_queued = is_queued
        for obstacle, since in present:
            patience, given, advice = obstacle.patience, None, ""
            headline = "is invalid" if obstacle.verdict is Verdict.INVALID else "is stuck"
            if obstacle.cause == "sidecar":
                if not (obstacle.awaits_clean_up and endings.tolerated_failures(state) == 0):
                    if self._held_since is None:
                        continue
                    since = max(since, self._held_since)
            elif obstacle.verdict is Verdict.TIMED_OUT:
                name = f"{obstacle.deadline}_timeout"
                given = getattr(self._deadlines, name)
                patience = patience if given is None else given
                if patience in (None, math.inf) or (is_queued and obstacle.deadline == "start"):
                    continue
                if obstacle.deadline == "start" and self._left_queue_at > self.began:
                    since = max(since, self._left_queue_at)
                headline = f"did not start within {durations.text(patience or 0)}"
                advice = f"To wait longer for that to pass, raise `{name}`."
            if patience is not None:
                by_default = obstacle.verdict is Verdict.TIMED_OUT and given is None
                yield (
                    since + patience,
                    Ruling(
                        obstacle.verdict,
                        headline,
                        obstacle=obstacle,
                        advice=advice,
                        by_default=by_default or obstacle.awaits_clean_up,
                    ),
                )


def lone_crashes(state: JobState) -> list[FailureRecord]:
    """Returns the latest failures of a replica that keeps crashing while all its peers run."""
    replicas, worst = state.replicas, state.replicas.worst
    if worst is None or len(worst.streak) < _HOPELESS_CRASHES or not worst.is_down:
        return []
    peers = (state.expected or len(replicas.members)) - 1
    is_tolerated = bool(state.kind.leaders) and state.kind.tolerated_failures(state.job or {}) > 0
    crashes = worst.streak[-_CRASHES_COMPARED:]
    is_alone = 0 < peers <= replicas.count("running") and worst.current.state != "running"
    return crashes if is_alone and not (is_tolerated or any(c.disruption for c in crashes)) else []


def timed_out(name: str, limit: float, doing: str = "") -> Ruling:
    headline = f"timed out after {durations.text(limit)}{doing}"
    advice = f"If it only needs more time, raise `{name}`."
    return Ruling(Verdict.TIMED_OUT, headline, name, advice=advice)


def _limit(
    name: str, limit: float | None, since: float | None, doing: str = ""
) -> Iterator[_Limit]:
    if limit is not None and limit < math.inf and since is not None:
        yield since + limit, timed_out(name, limit, doing)

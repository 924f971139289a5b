"""Gathers the evidence for a ruling, and turns it into a diagnosis."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable
from typing import TypeVar

from dist_test import _errors, _values
from dist_test._diagnosis import blame, explanation, judge, report
from dist_test._diagnosis.pod_history import Mishap, PodHistory
from dist_test._jobs.observer import Observer
from dist_test._kinds import containers
from dist_test._values import Verdict

_Result = TypeVar("_Result")

_STALE = "The job could not be read afresh, so this may be out of date: is the API server well?"
_LOGS_READ_AT_ONCE = 16
_MOST_LOGS_READ = 512
# Real seconds that a verdict waits for each extra. Simulated time is in no hurry.
_TIME_FOR_EXTRAS = 3
_TIME_FOR_EXTRAS_WHEN_SIMULATED = 30
# The cluster's seconds for which a failed job is watched on, to see who else fails.
_WAIT_FOR_THE_VICTIM = 3
_WAIT_FOR_FOLLOWERS_WHEN_SIMULATED = 5


async def confirm(observer: Observer, ruling: judge.Ruling) -> None:
    """Makes sure that a ruling does not rest on a watch that lags behind the others."""
    story = observer.story
    story.notes.pop(_STALE, None)
    if not observer.is_in_touch or observer.is_stopped:
        return
    if not observer.session.clock.is_simulated:
        if not ruling.is_final:
            await _read_the_job_afresh(observer)
        is_all_seen = story.roster.count("succeeded") >= max(
            story.expected or 1, len(story.roster.members)
        )
        if not ruling.is_final or not (story.kind.is_judged_by_pods or is_all_seen):
            await _if_possible(observer, observer.refresh_pods())
    if ruling.obstacle is not None and ruling.obstacle.cause in ("missing_object", "sandbox"):
        await _if_possible(observer, _look_for_a_pull(observer, ruling))


async def _read_the_job_afresh(observer: Observer) -> None:
    async def read() -> bool:
        await observer.refresh_jobs()
        return True

    if not await _if_possible(observer, read()):
        observer.story.notes[_STALE] = None


async def diagnose(
    observer: Observer, ruling: judge.Ruling, *, may_linger: bool = False
) -> _values.Diagnosis:
    """The caller holds the clock."""
    story, clock = observer.story, observer.session.clock
    ruled_at, tails = clock.now(), dict[Mishap, str]()
    if story.phase == "queued" and observer.is_in_touch:
        await _if_possible(observer, observer.watch_queues())
    found = await _explain(observer, ruling, tails)
    if may_linger and ruling.is_final and found.culprits and found.cause != "deadline_exceeded":
        # Where that costs real time, it is worth it only while the victim is still to be seen.
        seconds = _WAIT_FOR_THE_VICTIM if found.culprits.lost_a_peer else 0
        await _linger(
            observer, _WAIT_FOR_FOLLOWERS_WHEN_SIMULATED if clock.is_simulated else seconds
        )
        found = await _explain(observer, ruling, tails)
    witness_tail = await _witness_tail(observer, found, tails)
    _note_log_trouble(observer, found)
    simulated = observer.session.clock.known_mode == "simulated"
    diagnosis = report.diagnosis(
        story, found, tails, witness_tail, simulated=simulated, ruled_at=ruled_at
    )
    if diagnosis.verdict is not Verdict.UNFINISHED:
        observer.verdict = diagnosis
    return diagnosis


async def _explain(
    observer: Observer, ruling: judge.Ruling, tails: dict[Mishap, str]
) -> explanation.Explanation:
    async def read(mishap: Mishap) -> None:
        tails[mishap] = await _tail(observer, mishap.history, mishap.attempt)

    suspects = [] if ruling.verdict is Verdict.SUCCEEDED else blame.suspects(observer.story.roster)
    unread = [each for each in suspects[:_MOST_LOGS_READ] if each not in tails]
    give_up_at = time.monotonic() + _time_for_extras(observer)
    while True:
        await asyncio.gather(*map(read, unread[:_LOGS_READ_AT_ONCE]))
        del unread[:_LOGS_READ_AT_ONCE]
        found = explanation.explain(observer.story, ruling, tails)
        is_victim_unknown = found.culprits is not None and found.culprits.lost_a_peer
        if not (unread and is_victim_unknown and time.monotonic() < give_up_at):
            return found


async def _linger(observer: Observer, seconds: float) -> None:
    clock = observer.session.clock
    until = clock.now() + seconds
    with observer.signal() as changed, contextlib.suppress(_errors.ClusterError):
        while observer.story.roster.count("running") and clock.now() < until:
            changed.clear()
            await clock.park(changed, until)


async def _witness_tail(
    observer: Observer, found: explanation.Explanation, tails: dict[Mishap, str]
) -> str:
    witness = found.witness
    if witness is None:
        return ""
    if found.culprits is None or found.culprits.first.history is not witness:
        attempts = list(witness.latest.values())
        return await _tail(
            observer, witness, witness.latest.get(witness.main) or next(reversed(attempts), None)
        )
    first = found.culprits.first
    if first not in tails:
        tails[first] = await _tail(observer, witness, first.attempt)
    # Of a crash loop that began before we looked, only the last attempts' logs are left.
    last = observer.story.roster.members[witness.identity.replica].streak[-1:]
    return tails[first] or (await _tail(observer, last[0].history, last[0].attempt) if last else "")


async def _tail(observer: Observer, history: PodHistory, attempt: containers.Attempt | None) -> str:
    entry = observer.logs.find(history.uid, attempt) if attempt else None
    if entry is None:
        return ""
    return await _if_possible(observer, entry.copy.tail()) or entry.copy.tail_on_disk()


async def _look_for_a_pull(observer: Observer, ruling: judge.Ruling) -> None:
    """A pod that is past its mount errors says so only in a Normal event, while it pulls."""
    story = observer.story
    assert ruling.obstacle is not None
    for uid in story.ledger.subjects_like(ruling.obstacle):
        if uid not in story.roster.pods:
            return
        for event in await observer.events_about(uid):
            if event.get("reason") == "Pulling":
                story.note_event(event)
        if uid in story.ledger.by_subject:
            return


def _note_log_trouble(observer: Observer, found: explanation.Explanation) -> None:
    attempt = found.culprits and found.culprits.first.attempt
    entry = attempt and found.witness and observer.logs.find(found.witness.uid, attempt)
    if entry and entry.copy.trouble and not entry.copy.size:
        note = f"The log of {entry.identity.replica} cannot be read: {entry.copy.trouble}"
        observer.story.notes[note] = None


def _time_for_extras(observer: Observer) -> float:
    return (
        _TIME_FOR_EXTRAS_WHEN_SIMULATED if observer.session.clock.is_simulated else _TIME_FOR_EXTRAS
    )


async def _if_possible(observer: Observer, extra: Awaitable[_Result]) -> _Result | None:
    with contextlib.suppress(TimeoutError, _errors.ClusterError):
        async with asyncio.timeout(_time_for_extras(observer)):
            return await extra
    return None

"""Assembles the values that callers get."""

import dataclasses
import math
from collections.abc import Iterator

from dist_test import _values
from dist_test._api import objects
from dist_test._diagnosis import (
    assumptions,
    blame,
    endings,
    events,
    explanation,
    pod_history,
    wording,
)
from dist_test._diagnosis.job_state import JobState
from dist_test._diagnosis.pod_history import FailureRecord
from dist_test._diagnosis.replicas import ReplicaHistory
from dist_test._log_analysis import culprit
from dist_test._log_analysis.readings import Reading
from dist_test._values import Verdict

_MOST_WARNINGS_OF_A_SORT = 5


def progress(state: JobState, *, began: float) -> _values.Progress:
    # The stragglers of a job that has finished get some time.
    phase: _values.Phase = "running" if state.phase == "finished" else state.phase
    phase = "finished" if endings.ending(state) else phase
    return _values.Progress(
        phase=phase,
        summary=f"{phase}: {explanation.status_of(state)}",
        elapsed=state.now - began,
        expected=state.expected,
        counts=state.replicas.counts(),
        replicas=_replicas(state),
        conditions=state.conditions,
        job=state.job,
    )


def diagnosis(
    state: JobState, found: explanation.Explanation, *, simulated: bool, ruled_at: float
) -> _values.Diagnosis:
    culprits, witness, verdict = found.culprits, found.witness, found.ruling.verdict
    headline = f"{state.kind_name} {state.name} {found.ruling.headline}"
    peers = [f"{each.kind_name} {each.name}" for each in state.companions if each.is_peer]
    if peers and verdict is Verdict.SUCCEEDED:
        headline += f", and so did {_values.listing(peers)}"
    summary = f"{headline}: {found.why}" if found.why else headline
    replicas = _replicas(state) if found.may_be_a_hang else state.replicas.snapshots()
    log_of = ""
    if witness is not None:
        where = f" on node {witness.node}" if witness.node and not simulated else ""
        pod = f"pod {witness.name}{where}"
        log_of = (
            pod
            if witness.identity.replica == witness.name
            else f"{witness.identity.replica} ({pod})"
        )
    is_bad = verdict not in (Verdict.SUCCEEDED, Verdict.DELETED)
    subject = found.ruling.companion[0] if found.ruling.companion else state
    # What was not modelled is among the warnings.
    troubles = (each for each in subject.events.values() if each.get("reason") != "NotModelled")
    troubles = (each for each in troubles if not _is_of_the_clean_up(each, culprits))
    shown = events.telling(troubles, witness.name if witness else "")
    logs = (history.log_of(attempt) for history, attempt in found.logs_to_show())
    tail = next((log.tail for log in logs if log and log.tail), "")
    finding = culprits.finding if culprits else None
    return _values.Diagnosis(
        kind=state.kind_name,
        name=state.name,
        namespace=state.namespace,
        uid=objects.uid(state.job or {}),
        verdict=verdict,
        cause=found.cause,
        summary=summary if "\n" in summary else wording.sentence(summary),
        culprit=culprits.member.name if culprits and culprits.member else "",
        suspects=tuple(each.name for each in finding.suspects) if finding else (),
        first_failure=_first_failure(culprits) if culprits else None,
        followers=tuple(map(_failure, culprits.followers)) if culprits else (),
        log_of=log_of,
        log_tail=(finding.excerpt if finding else "") or tail,
        stacks=state.stacks,
        events=shown if is_bad else (),
        advice=tuple(filter(None, found.advice)),
        warnings=(
            *_warnings(state, found),
            *dict.fromkeys(note for each in state.family for note in each.notes),
        ),
        assumed=assumptions.said(state, assumptions.ASSUMED),
        replicas=replicas,
        conditions=state.conditions,
        simulated=simulated,
        created_at=state.first_seen.sharpen(objects.created_at(state.job or {}), "created")
        or _earliest(replicas),
        scheduled_at=_when_all_were(replicas, "starting"),
        started_at=_when_all_were(replicas, "running"),
        ended_at=_ended_at(state, replicas) or ruled_at,
    )


def _is_of_the_clean_up(event: _values.Object, culprits: blame.Blame | None) -> bool:
    """How a pod took SIGTERM has no bearing on a failure that it had no part in."""
    if event.get("reason") != "SigtermIgnored" or culprits is None:
        return False
    failed = {each.history.uid for each in (culprits.first, *culprits.followers) if each}
    return objects.text(event, "involvedObject", "uid") not in failed


def _replicas(state: JobState) -> tuple[_values.Replica, ...]:
    def with_output(member: ReplicaHistory) -> _values.Replica:
        pod = member.current
        if pod.output is None or not pod.running():
            return member.snapshot()
        silent_for = max(state.now - pod.output[1], 0)
        return dataclasses.replace(
            member.snapshot(), last_line=pod.output[0], silent_for=silent_for
        )

    return tuple(map(with_output, state.replicas.in_order()))


def _first_failure(culprits: blame.Blame) -> _values.Failure | None:
    finding, member = culprits.finding, culprits.member
    if culprits.first is not None:
        failure = _failure(culprits.first)
    elif member is not None:
        pod, attempt = member.current, member.current.at_work
        failure = _values.Failure(
            replica=member.name,
            pod=pod.name,
            container=attempt.container if attempt else pod.main,
            attempt=attempt.number if attempt else 0,
            exit_code=0 if pod.state == "succeeded" else None,
            description=finding.account or "raised an error",
            node=pod.node,
        )
    else:
        return None
    error = finding.error.text if finding.error and not finding.account else ""
    return dataclasses.replace(failure, rank=finding.rank, error=error, log_tail=finding.excerpt)


def _failure(failure: FailureRecord) -> _values.Failure:
    attempt, history, log = failure.attempt, failure.history, failure.log or Reading()
    error = log.error
    return _values.Failure(
        replica=history.identity.replica,
        pod=history.name,
        container=attempt.container if attempt else history.main,
        attempt=attempt.number if attempt else 0,
        exit_code=failure.exit_code,
        reason=failure.disruption or (attempt.reason if attempt else ""),
        description=wording.account_of(failure).description,
        node=history.node,
        at=failure.at,
        log_tail=(error and error.traceback) or log.tail,
        rank=error.rank if error else None,
        error=error.text if error else "",
    )


def _warnings(state: JobState, found: explanation.Explanation) -> Iterator[str]:
    culprits = found.culprits
    episode = (culprits.first, *culprits.followers) if culprits else ()
    blamed = {failure.history.identity.replica for failure in episode if failure}
    members = state.replicas.in_order()
    failures, passed = [], dict[str, str]()
    for member in members:
        told = set(culprits.streak_of(member) if culprits and member.name in blamed else ())
        if untold := [failure for failure in member.failures if failure not in told]:
            first, *later = sorted(untold, key=pod_history.in_time)
            more = f", the first of {len(untold)} failures" if later else ""
            if odd := wording.unlike(later, first):
                more += f" (later it {odd})"
            said = f": {first.log.own.text}" if first.log and first.log.own else ""
            who = member.name + _unless_main(first)
            failures.append(f"{who} {wording.account_of(first).description}{more}{said}")
        for pod in member.pods:
            obstacle = pod.last_obstacle
            if obstacle and pod.attempts and obstacle.deadline == "start" and not pod.obstacle:
                text = obstacle.text.replace("cannot", "could not", 1)
                passed.setdefault(obstacle.cause, f"For a while, {member.name} {text}")
    passed.pop("sidecar", None)
    if (hidden := len(failures) - _MOST_WARNINGS_OF_A_SORT) > 0:
        failures[-hidden:] = [f"{hidden} more replicas had failures"]
    yield from map(wording.sentence, (*failures, *passed.values()))
    yield from map(wording.sentence, assumptions.said(state, assumptions.NOT_ASSUMED))
    yield from _without_stacks(state)
    if state.expected == 0 and found.ruling.verdict is Verdict.SUCCEEDED:
        yield "It asks for no replicas, so nothing ran."
    if state.has_vanished and state.outcome is not None:
        yield "It was removed before its end was seen, so the verdict rests on its Events."
    yield from _unfinished_companions(state, found.ruling)
    ends = ((each.name, each.current.log_of(each.current.at_work)) for each in members)
    logs = {name: log for name, log in ends if log}
    if found.ruling.verdict is Verdict.SUCCEEDED:
        yield from _unfinished(state)
        # A pod that failed, and was replaced or tolerated, has hidden nothing.
        failed = {member.name for member in members if member.current.state == "failed"}
        yield from culprit.doubts({name: log for name, log in logs.items() if name not in failed})
    else:
        yield from culprit.restarts(logs, has_succeeded=False)


def _unless_main(failure: FailureRecord) -> str:
    attempt = failure.attempt
    if attempt is None or attempt.container == failure.history.main:
        return ""
    return f" ({wording.container_of(attempt)})"


def _without_stacks(state: JobState) -> Iterator[str]:
    unread = (process for each in state.stacks if not each.frames for process in each.processes)
    if names := [*dict.fromkeys(each.replica for each in unread if each.state != "stopped")]:
        yield (
            f"The Python of {_values.listing(names)} gave no stack. That takes Python 3.8 or "
            "later, without -E, -I or -S. If it is not the Python on your PATH, set PYTHONPATH "
            "under `images: env:` in a scenario; a script that sets it must keep what it held."
        )


def _unfinished(state: JobState) -> Iterator[str]:
    if state.outcome is not None and not state.is_deleted:
        left = state.replicas.in_order("running", "restarting", "starting")
        if names := [member.name for member in left]:
            verb = "is" if len(names) == 1 else "are"
            yield f"{_values.listing(names)} {verb} left running until the job is deleted."
        for pod in (each.current for each in left):
            if pod.output and pod.output[0] and not state.kind.only_serves(pod.identity.role):
                yield f"{pod.identity.replica} was still at work. Its last line: {pod.output[0]}"
                break
    unstarted = [
        member.name
        for member in state.replicas.in_order("queued", "stopped")
        if not (member.has_run or member.current.was_missed)
    ]
    if unstarted:
        yield f"{_values.listing(unstarted)} never started."


def _unfinished_companions(state: JobState, ruling: endings.Ruling) -> Iterator[str]:
    """One that cannot start may also be what a job waits for."""
    for each in filter(endings.is_awaited_companion, state.companions):
        said = f"Its companion {each.kind_name} {each.name} had not finished"
        if each.obstacles.by_subject and each not in (ruling.companion or ()):
            yield wording.sentence(f"{said}: {explanation.status_of(each)}")
        elif ruling.verdict is Verdict.SUCCEEDED:
            yield wording.sentence(said)


def _ended_at(state: JobState, replicas: tuple[_values.Replica, ...]) -> float | None:
    if state.outcome is not None:
        ended_at = state.first_seen.sharpen(state.outcome.at, "ended")
        # Some operators call it a success at the leader's end, while the others still work.
        spans = (each.timeline[-1] for each in replicas if each.timeline)
        last = (span.start for span in spans if span.state == "succeeded")
        return max([ended_at, *last]) if ended_at and state.outcome.succeeded else ended_at
    ends = (each.timeline[-1].end for each in replicas if each.timeline)
    return max(filter(None, ends), default=None) if endings.ending(state) else None


def _earliest(replicas: tuple[_values.Replica, ...]) -> float | None:
    return min(
        (replica.timeline[0].start for replica in replicas if replica.timeline), default=None
    )


def _when_all_were(replicas: tuple[_values.Replica, ...], state: _values.State) -> float | None:
    """Leaves out replicas that were made later, to follow or replace others."""
    ends = (
        span.start
        for each in replicas
        for span in each.timeline
        if span.state in ("succeeded", "failed")
    )
    first_end = min(ends, default=math.inf)
    firsts = [
        next((span.start for span in replica.timeline if span.state == state), None)
        for replica in replicas
        if replica.timeline and replica.timeline[0].start < first_end
    ]
    is_pending = None in firsts and first_end == math.inf
    return None if is_pending else max(filter(None, firsts), default=None)

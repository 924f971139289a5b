"""Reads what the watches do not bring: fresh objects, Normal events, and the ends of logs."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Awaitable, Sequence
from typing import TypeVar

from dist_test import _errors, _values
from dist_test._api import containers, objects, resources, transport
from dist_test._diagnosis import (
    assumptions,
    blame,
    endings,
    explanation,
    lookups,
    obstacles,
    report,
    stacks,
    wording,
)
from dist_test._diagnosis.endings import Ruling
from dist_test._diagnosis.pod_history import PodHistory
from dist_test._jobs.watcher import Watcher
from dist_test._log_analysis.readings import Reading
from dist_test._logs import capture
from dist_test._values import Verdict

_Result = TypeVar("_Result")

_STALE = "The job could not be read afresh, so this may be out of date: is the API server well?"
_LOGS_READ_AT_ONCE = 16
_MOST_LOGS_READ = 512
_LOGS_READ_OF_A_SUCCESS = 32
_LINES_AMONG_TRIES = 1000
# Seconds that a verdict waits for each extra, and for the other replicas of a failed job to fail.
_TIME_FOR_EXTRAS = 3
_TIME_FOR_FOLLOWERS = 5
_TIME_FOR_A_LOG = 10
_TIME_FOR_LOGS = 30
_TIME_FOR_STACKS = 15
# This is asked only of a job that has long been silent, so a slow answer costs little.
_TIME_FOR_A_LAST_LINE = 30


async def confirm(watcher: Watcher, ruling: Ruling) -> bool:
    """Makes sure that a ruling rests on the present. Returns False if an outage prevents that."""
    watcher.state.retract(_STALE)
    if not watcher.is_in_touch or watcher.is_stopped:
        return True
    subject = next((w for w in watcher.companions if w.state in (ruling.companion or ())), watcher)
    ruling = ruling.companion[1] if ruling.companion else ruling
    state = subject.state
    if not ruling.is_final and not await _read_the_job_afresh(subject):
        watcher.state.warn(_STALE)
        return False
    pods = max(state.expected or 1, len(state.replicas.members))
    is_all_seen = state.kind.is_judged_by_pods or state.replicas.count("succeeded") >= pods
    if not (ruling.is_final and is_all_seen):
        await _if_possible(watcher, subject.refresh_pods())
    for each in watcher.family:
        if each.state.has_vanished and each.state.outcome is None:
            for event in await each.events_about(objects.uid(each.state.job or {})):
                each.observe(event)
    if ruling.obstacle is not None:
        await _if_possible(watcher, _look_for_a_pull(subject, ruling.obstacle))
    elif ruling.silence is not None:
        await _look_for_log_lines(watcher, ruling.silence, but_tries=ruling.cause == lookups.CAUSE)
    return True


async def scripted_end(watcher: Watcher) -> float:
    """Asks the embedded cluster until when the job's simulated containers are to run; else 0.

    A job of which a replica cannot start is at a standstill, whatever the rest of it does.
    """
    family = [each for each in watcher.state.family if not each.is_server]
    jobs = [watcher.state, *(each for each in family if each.is_peer)]
    causes = {each.cause for state in jobs for each, _ in state.obstacles.oldest()}
    is_held = causes - {"sidecar"} or any(state.replicas.count("queued") for state in jobs)
    if is_held or not watcher.session.api.is_embedded:
        return 0
    running = [
        [objects.namespace(pod.pod), pod.name, attempt.container]
        for state in family
        for pod, at_work in state.at_work()
        for attempt in pod.running()
        if attempt is at_work or attempt.number == 0  # A sidecar may restart for ever.
    ]
    request = watcher.session.api.call("POST", "/dist-test/v1/ends", {"containers": running})
    return float((await _if_possible(watcher, request) or {}).get("latest") or 0)


async def diagnose(
    watcher: Watcher, ruling: Ruling, *, may_linger: bool = False, reads_logs: bool = True
) -> _values.Diagnosis:
    """Gathers the logs and stacks that explain a ruling. The caller must hold the clock."""
    state, session = watcher.state, watcher.session
    ruled_at = session.clock.now()
    state.observe_stacks(())
    if state.phase == "queued" and watcher.is_in_touch:
        await _if_possible(watcher, watcher.watch_queues())
    if ruling.verdict is Verdict.SUCCEEDED:
        await read_logs(watcher, explanation.logs_to_read(state, ruling)[:_LOGS_READ_OF_A_SUCCESS])
    found = await _explain(watcher, ruling, reads_logs and ruling.verdict is not Verdict.SUCCEEDED)
    is_spreading = may_linger and ruling.cause == "failed" and found.cause != "deadline_exceeded"
    if is_spreading and found.culprits:
        # Waiting for the others to fail gets real time only if it may change the culprit.
        seconds = _TIME_FOR_FOLLOWERS * found.culprits.finding.is_open
        await _if_possible(watcher, _linger(watcher), seconds)
        found = await _explain(watcher, ruling, reads_logs)
    is_local = session.clock.known_mode == "local"
    if is_local and reads_logs and explanation.calls_for_stacks(state, found):
        await _read_stacks(watcher)
        found = explanation.explain(state, ruling)
    await read_logs(watcher, found.logs_to_show())
    for each in watcher.family:
        await _if_possible(watcher, each.logs.settle())
    simulated = session.clock.known_mode == "simulated"
    diagnosis = report.diagnosis(state, found, simulated=simulated, ruled_at=ruled_at)
    if session.api.is_embedded:
        diagnosis = assumptions.for_the_embedded_cluster(state, diagnosis)
    diagnosis = dataclasses.replace(
        diagnosis,
        advice=tuple(map(session.commands.aim, diagnosis.advice)),
        warnings=(
            *await _about_servers(watcher, ruling),
            *diagnosis.warnings,
            *(w for each in watcher.family for w in each.logs.warnings()),
        ),
    )
    if diagnosis.verdict is not Verdict.UNFINISHED:
        watcher.verdict = diagnosis
    return diagnosis


async def read_crashes_of_servers(watcher: Watcher) -> None:
    """Reads the logs that tell a server which is broken from one which waits for something."""
    crashes = (crash for each in watcher.servers for crash in each.crashes() if crash.log is None)
    await read_logs(watcher, [(each.history, each.attempt) for each in crashes])


async def _about_servers(watcher: Watcher, ruling: Ruling) -> list[str]:
    """A server that is not ready may be why the job failed, or may have been waiting for it."""
    warnings = []
    for server in watcher.servers:
        state = server.state
        state.advance(watcher.session.clock.now())
        if not (server.is_ready or state in (ruling.companion or ())):
            logs = explanation.logs_to_read(state, endings.UNFINISHED)
            await read_logs(watcher, logs[:_LOGS_READ_AT_ONCE])
            server.note_why_unready()
            why = explanation.explain(state, endings.UNFINISHED).why.replace("\n", " ")
            warnings.append(wording.sentence(f"Its companion {server.title} is not ready: {why}"))
        simplified = (e for e in state.events.values() if e.get("reason") == "NotModelled")
        warnings += dict.fromkeys(wording.sentence(e.get("message", "")) for e in simplified)
    return warnings


async def _read_the_job_afresh(watcher: Watcher) -> bool:
    try:
        async with asyncio.timeout(watcher.session.clock.real_seconds(_TIME_FOR_EXTRAS)):
            await watcher.refresh_jobs()
    except TimeoutError:
        return False
    except _errors.ClusterError as error:
        if transport.is_transient(error):
            return False
        watcher.state.warn(_STALE)  # One may have the right to watch, and not to get.
    return True


async def _explain(watcher: Watcher, ruling: Ruling, reads_logs: bool) -> explanation.Explanation:
    """Reads the replicas' logs, until one of them is plainly the culprit's."""
    unread = explanation.logs_to_read(watcher.state, ruling)[: _MOST_LOGS_READ * reads_logs]
    give_up_at = time.monotonic() + watcher.session.clock.real_seconds(_TIME_FOR_LOGS)
    size = _LOGS_READ_AT_ONCE
    while True:
        batch, unread, size = unread[:size], unread[size:], 2 * size
        await read_logs(watcher, batch)
        watcher.state.advance(watcher.session.clock.now())
        for server in watcher.servers:
            server.note_why_unready()
        found = explanation.explain(watcher.state, ruling)
        culprits = found.culprits
        is_plain = culprits is not None and not (culprits.finding.account or culprits.awaits_logs)
        if is_plain or not unread or time.monotonic() > give_up_at:
            return found


async def _read_stacks(watcher: Watcher) -> None:
    async def ask(pod: PodHistory) -> list[_values.Object]:
        container = pod.at_work.container if pod.at_work else pod.main
        path = f"/dist-test/v1/namespaces/{objects.namespace(pod.pod)}/pods/{pod.name}/stacks"
        request = watcher.session.api.call("GET", f"{path}/{container}")
        return objects.items(await _if_possible(watcher, request, _TIME_FOR_STACKS), "processes")

    members = [each for each in watcher.state.replicas.in_order() if each.current.running()]
    answers = await asyncio.gather(*(ask(each.current) for each in members))
    names = (each.name for each in members)
    watcher.state.observe_stacks(stacks.fold(dict(zip(names, answers, strict=True))))


async def _linger(watcher: Watcher) -> None:
    clock, state = watcher.session.clock, watcher.state
    until = clock.now() + _TIME_FOR_FOLLOWERS
    with watcher.signal() as changed:
        while state.replicas.count("running") and clock.now() < until:
            changed.clear()
            await clock.park(changed, until)


async def read_logs(watcher: Watcher, logs: Sequence[blame.Log]) -> None:
    """Brings these logs up to date, and records their analysis in the job's state."""
    pending = iter(logs)

    async def work() -> None:
        for history, attempt in pending:
            entry = _entry_of(watcher, history, attempt)
            if entry is None:
                history.observe_log(attempt, Reading())
                continue
            copy = entry.copy
            is_current = await _if_possible(watcher, copy.catch_up(), _TIME_FOR_A_LOG)
            # If copying takes too long, only the tail is fetched.
            end = "" if is_current else await _if_possible(watcher, copy.tail()) or ""
            history.observe_log(attempt, log := await copy.analysis(end))
            if attempt is history.at_work:
                history.observe_output(log.last_line, None if end else copy.time_of_last_line)

    await asyncio.gather(*(work() for _ in range(min(len(logs), _LOGS_READ_AT_ONCE))))


def note_output(watcher: Watcher) -> None:
    """Tells the job's state the last line of each log that is followed, at no cost in requests."""
    for entry in watcher.logs.followed():
        history = watcher.state.replicas.pods[objects.uid(entry.copy.source.pod)]
        if (attempt := history.at_work) and watcher.logs.find(history.uid, attempt) is entry:
            history.observe_output(entry.copy.last_line, entry.copy.time_of_last_line)


def _entry_of(
    watcher: Watcher, history: PodHistory, attempt: containers.Attempt | None
) -> capture.AttemptLog | None:
    entries = (each.logs.find(history.uid, attempt) for each in watcher.family if attempt)
    return next(filter(None, entries), None)


async def _look_for_a_pull(watcher: Watcher, obstacle: obstacles.Obstacle) -> None:
    """Finds out whether the pod has got past its obstacle, and is pulling its image.

    Its status does not change during a pull. Only a Normal event tells, and those are not watched.
    """
    state = watcher.state
    if obstacle.cause in ("missing_object", "sandbox", "image_pull"):
        for uid in filter(state.replicas.pods.get, state.obstacles.subjects_like(obstacle)):
            for event in await watcher.events_about(uid):
                if event.get("reason") == "Pulling":
                    watcher.observe(event)
            if uid in state.obstacles.by_subject:
                return


async def _look_for_log_lines(watcher: Watcher, silence: float, *, but_tries: bool) -> None:
    """Asks the kubelets when a replica last wrote, until one has done so lately.

    With `but_tries`, a line that only tells of a wait for a peer does not count.
    """
    state, api = watcher.state, watcher.session.api

    async def ask(pod: PodHistory, attempt: containers.Attempt) -> None:
        path = resources.PODS.path(objects.namespace(pod.pod), pod.name)
        count = _LINES_AMONG_TRIES if but_tries else 1
        query = {"container": attempt.container, "tailLines": str(count), "timestamps": "true"}
        state.observe_progress(objects.moment(attempt.state, "startedAt") or 0)
        with contextlib.suppress(_errors.ClusterError, *transport.BROKEN):
            async with api.stream(f"{path}/log", query, silence=_TIME_FOR_A_LAST_LINE) as log:
                tail = await (log.read() if but_tries else log.readuntil(b" "))
                for line in tail.decode(errors="replace").split("\n"):
                    if not (but_tries and lookups.is_of_a_try(line)):
                        state.observe_progress(objects.moment(line.partition(" ")[0]) or 0)

    unasked = [each for member in state.family for each in member.at_work()][:_MOST_LOGS_READ]
    while unasked and state.progress_at + silence <= state.now:
        batch, unasked = unasked[:_LOGS_READ_AT_ONCE], unasked[_LOGS_READ_AT_ONCE:]
        await asyncio.gather(*(ask(*each) for each in batch))


async def _if_possible(
    watcher: Watcher, extra: Awaitable[_Result], seconds: float = _TIME_FOR_EXTRAS
) -> _Result | None:
    with contextlib.suppress(TimeoutError, _errors.ClusterError):
        async with asyncio.timeout(watcher.session.clock.real_seconds(seconds)):
            return await extra
    return None

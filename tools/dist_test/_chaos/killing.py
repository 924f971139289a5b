"""One experiment: lets a job start, kills one of its pods, and waits for the verdict."""

import dataclasses
import http
import math
from collections.abc import Callable, Iterable

import dist_test
from dist_test import _values
from dist_test._chaos import losses, moments
from dist_test._running import runs
from dist_test._values import Object

_LOOKS_AT_A_RUN = 100
_TOO_FAST = (
    "Logs are read once a second, so let it train for longer, and have it flush its output "
    "(PYTHONUNBUFFERED=1); or choose the moment with --on_log or --after"
)


class Missed(dist_test.DistTestError):
    """No running pod was killed, so the job's end says nothing about surviving."""


class _UnderWay(Exception):
    """The replica that is to be killed runs, and no other is yet to start."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Manner:
    """How to kill, and what counts as survival.

    Attributes:
        grace_period: The seconds between SIGTERM and SIGKILL.
        expect_log: Text that some replica must write after the loss.
    """

    grace_period: float = 1
    expect_log: str | None = None


def kill_and_wait(
    live: runs.Live,
    loss: losses.Loss,
    moment: moments.Moment,
    manner: Manner,
    undisturbed: dist_test.Diagnosis,
) -> dist_test.Diagnosis:
    """Is a check for `runs.run`. JobError means that the job did not survive."""
    steps = moments.Steps()

    def steps_done() -> int:
        return steps.of(live.job).get(moment.teller, 0) if moment.teller else 0

    def is_logged() -> bool:
        has_text = not moment.on_log or _times_logged(live.job, moment.on_log) > 0
        return has_text and steps_done() >= moment.steps // 2

    _await(live, loss, moment, is_logged)
    if moment.after:
        live.cluster.sleep(moment.after)
    before = live.job.diagnose()
    if moment.teller and steps_done() >= moment.steps:
        raise Missed(
            f"{moment.teller} had logged all its steps before {loss} could be killed. {_TOO_FAST}"
        )
    victim = _running(before.replicas, loss)
    if victim is None or before.verdict is not dist_test.Verdict.UNFINISHED:
        raise Missed(f"{loss} had ended before it could be killed; try a shorter --after")
    said_before = _times_logged(live.job, manner.expect_log) if manner.expect_log else 0
    _delete(live, pod := _owned_pod(live.job, victim.pod), manner)
    try:
        survived = live.wait()
    except dist_test.JobError as error:
        # The usual advice would send the reader looking for whoever deleted the pod.
        advice = (
            f"dist-test chaos deleted the pod {victim.pod}. To outlive that, a job needs a policy "
            "that replaces the pod, and peers that wait for the new one."
        )
        raise type(error)(dataclasses.replace(error.diagnosis, advice=(advice,))) from None
    if manner.expect_log and _times_logged(live.job, manner.expect_log) <= said_before:
        message = f"the job succeeded, but no replica logged {manner.expect_log!r} after the loss"
        raise runs.CheckFailed(message, survived)
    if stragglers := losses.stragglers(survived, undisturbed):
        names = _values.listing(stragglers)
        message = f"the job succeeded, but {names} did not finish, as it does with no loss"
        raise runs.CheckFailed(message, survived)
    if losses.was_not_resumed(loss, before, survived, undisturbed) and _exited_well(live.job, pod):
        # Operators take that for success, even if all the program did was to handle SIGTERM.
        message = f"the job succeeded, but {loss} exited 0 when deleted and was not replaced"
        if moment.teller and (done := steps_done()) < moment.steps:
            lacking = f"{moment.teller} logged only {done} of its {moment.steps} steps"
            raise runs.CheckFailed(f"{message}, and {lacking}", survived)
        raise Missed(f"{message}, so it may have finished its work or have left it undone")
    return survived


def _exited_well(job: "dist_test.Job", pod: Object) -> bool:
    last_seen = (obj for obj in job.objects() if obj["metadata"]["uid"] == pod["metadata"]["uid"])
    return any(obj["status"]["phase"] == "Succeeded" for obj in last_seen)


def _await(
    live: runs.Live, loss: losses.Loss, moment: moments.Moment, is_logged: Callable[[], bool]
) -> None:
    """Breaks off a whole wait, since `Job.wait_for` lacks the run's queue and start timeouts."""

    was_running, next_look, period = False, 0.0, moment.lasts / _LOOKS_AT_A_RUN

    def note(progress: dist_test.Progress) -> None:
        nonlocal was_running, next_look
        if live.on_progress:
            live.on_progress(progress)
        is_starting = any(progress.counts.get(state) for state in ("queued", "starting"))
        if is_starting or not _running(progress.replicas, loss) or progress.elapsed < next_look:
            return
        if live.cluster.mode == "simulated" and not was_running:
            _step_until(is_logged, live.cluster, period)
        was_running = True
        if is_logged():
            raise _UnderWay
        if moment.teller:  # Each look costs requests, and the middle of a long run is wide.
            next_look = progress.elapsed + period

    try:
        ended = dataclasses.replace(live, on_progress=note).wait()
    except _UnderWay:
        return
    except dist_test.JobError as error:
        ended = error.diagnosis
    if was_running and moment.on_log:
        text = moment.on_log
        raise Missed(f"no replica was seen to log {text!r} while {loss} ran: {ended.summary}")
    if was_running:
        missed = f"{moment.teller} was not seen halfway through its steps while {loss} ran"
        raise Missed(f"{missed}. {_TOO_FAST}" if ended.succeeded else f"{missed}: {ended.summary}")
    raise Missed(f"{loss} was never seen running with the others: {ended.summary}")


def _step_until(is_logged: Callable[[], bool], cluster: "dist_test.Cluster", period: float) -> None:
    """In a wait, simulated time jumps over log lines, straight to the next change of state."""
    for _ in range(_LOOKS_AT_A_RUN):
        if is_logged():
            return
        cluster.sleep(period)


def _times_logged(job: "dist_test.Job", text: str) -> int:
    """Counts the lines that hold the text, in every attempt of every replica."""
    count, wanted = 0, text.encode()
    for log in job.save_logs():
        with log.path.open("rb") as lines:
            count += sum(wanted in line for line in lines)
    return count


def _running(replicas: Iterable[dist_test.Replica], loss: losses.Loss) -> dist_test.Replica | None:
    return next((one for one in replicas if loss.matches(one) and one.state == "running"), None)


def _owned_pod(job: "dist_test.Job", name: str) -> Object:
    """Goes by owner references: a name or a label could be another job's too."""
    objects = {obj["metadata"]["uid"]: obj for obj in job.objects()}

    def is_owned(uid: str) -> bool:
        owners = objects[uid]["metadata"].get("ownerReferences", ()) if uid in objects else ()
        return uid == job.uid or any(is_owned(owner["uid"]) for owner in owners)

    for uid, obj in objects.items():
        if (obj["kind"], obj["metadata"]["name"]) == ("Pod", name) and is_owned(uid):
            return obj
    raise Missed(f"{job.kind} {job.name} does not own the pod {name}, so it was left alone")


def _delete(live: runs.Live, pod: Object, manner: Manner) -> None:
    metadata = pod["metadata"]
    path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
    options = {
        "preconditions": {"uid": metadata["uid"]},
        "gracePeriodSeconds": math.ceil(manner.grace_period),
    }
    try:
        phase = live.cluster.request("DELETE", path, options)["status"]["phase"]
    except dist_test.ApiError as error:
        if error.code not in (http.HTTPStatus.NOT_FOUND, http.HTTPStatus.CONFLICT):
            raise
        phase = None
    if phase != "Running":
        raise Missed(f"the pod {metadata['name']} ended just before it could be killed")

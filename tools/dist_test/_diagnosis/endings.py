"""Decides whether a job is over, and how it ended."""

import dataclasses
import math
from collections.abc import Iterator

from dist_test._api import objects
from dist_test._diagnosis import obstacles
from dist_test._diagnosis.job_state import JobState
from dist_test._diagnosis.pod_history import GOING
from dist_test._diagnosis.replicas import ReplicaHistory
from dist_test._values import Verdict

# Seconds that other replicas, and companions, get to finish once the job has succeeded.
TIME_TO_FINISH = 30
# Seconds by which a controller's verdict may follow the leader's end, or a crash the one before.
_SLACK = 10


@dataclasses.dataclass(frozen=True)
class Ruling:
    """A verdict that is yet to be explained.

    Attributes:
        headline: Follows the job's name: "timed out after 30m".
        cause: Stands unless the explanation finds a more telling one.
        is_final: It rests on what cannot be undone, so a fresh look cannot change it.
        by_default: It comes of a limit that the user did not set.
        silence: It rests on this many seconds without a log line, which must be confirmed.
        down: The replicas that are the reason, where the controller sees none.
        companion: The companion that is the reason, and the ruling on it.
    """

    verdict: Verdict
    headline: str
    cause: str = ""
    _: dataclasses.KW_ONLY
    obstacle: obstacles.Obstacle | None = None
    advice: str = ""
    is_final: bool = False
    by_default: bool = False
    silence: float | None = None
    down: tuple[ReplicaHistory, ...] = ()
    companion: "tuple[JobState, Ruling] | None" = None


UNFINISHED = Ruling(Verdict.UNFINISHED, "has not finished")
UNKNOWN = Ruling(
    Verdict.UNFINISHED,
    "was removed while the cluster was out of reach, most likely by its TTL, and no Event is left "
    "to say whether it succeeded",
    "unknown",
    advice="Raise ttlSecondsAfterFinished, so that a verdict outlasts an outage.",
)
_SUCCEEDED = Ruling(Verdict.SUCCEEDED, "succeeded", is_final=True)
_FAILED = Ruling(Verdict.FAILED, "failed", "failed", is_final=True)
_INVALID = Ruling(Verdict.INVALID, "is invalid", "invalid", is_final=True)
_DELETED = Ruling(Verdict.DELETED, "was deleted before it finished", "deleted", is_final=True)


def ending(state: JobState, *, may_wait: bool = True) -> Ruling | None:
    """Returns the verdict of a job that is over.

    A success stands only when the other replicas and the companions have had their time to
    finish, or without `may_wait`.
    """
    own = _own_ending(state)
    if own not in (None, _SUCCEEDED):
        return own
    for companion in state.companions:
        if (its := _own_ending(companion)) and its.verdict is Verdict.FAILED:
            return because_of(companion, its)
        if companion.is_peer and (its := ending(companion)) and its is not _SUCCEEDED:
            return because_of(companion, its)
    if own is None or unfinished_peers(state):
        return None
    if state.has_vanished:
        return own
    is_waiting = may_wait and state.now < time_to_finish(state) and _is_anyone_awaited(state)
    if is_waiting and state.replicas.count("failed") <= tolerated_failures(state):
        return None
    return _overruled(state, is_last_word=not is_waiting) or (None if is_waiting else own)


def time_to_finish(state: JobState) -> float:
    """Returns when a success stops waiting for the stragglers; inf if there is none so far."""
    is_over = _own_ending(state) is _SUCCEEDED and not unfinished_peers(state)
    return state.ended_at() + TIME_TO_FINISH if is_over else math.inf


def unfinished_peers(state: JobState) -> list[JobState]:
    return [each for each in state.companions if each.is_peer and ending(each) is None]


def because_of(companion: JobState, its: Ruling) -> Ruling:
    headlines = {
        Verdict.STUCK: "is stuck",
        Verdict.INVALID: "is invalid",
        Verdict.TIMED_OUT: "timed out",
    }
    return Ruling(
        its.verdict,
        headlines.get(its.verdict, "failed"),
        is_final=its.is_final,
        by_default=its.by_default,
        silence=its.silence,
        companion=(companion, its),
    )


def _own_ending(state: JobState) -> Ruling | None:
    if state.outcome is not None:
        failure = _INVALID if state.outcome.is_invalid else _FAILED
        return _SUCCEEDED if state.outcome.succeeded else failure
    if state.may_have_expired:
        return UNKNOWN
    by_pods = _ending_by_pods(state) if state.kind.is_judged_by_pods else None
    # What has vanished may yet be heard of in an Event.
    deleted = dataclasses.replace(_DELETED, is_final=False) if state.has_vanished else _DELETED
    return by_pods or (deleted if state.is_deleted else None)


def _ending_by_pods(state: JobState) -> Ruling | None:
    count, role, outcomes = state.replicas.count, state.leader, state.supervisor_outcomes()
    if any(outcome and not outcome.succeeded for outcome in outcomes):
        return _FAILED
    lost = state.replicas.in_order("failed", "stopped") if count("failed", "stopped") else []
    for member in lost:
        owner = objects.controller(member.current.pod)
        if member.current.state == "failed" and owner.get("uid") not in state.supervisors:
            return _FAILED
        if not owner and role in (None, member.current.identity.role):
            return _DELETED
    is_open_ended = state.selection is not None and state.selection.count is None and role is None
    if is_open_ended and outcomes and None not in outcomes:
        owners = (objects.controller(each.current.pod) for each in state.replicas.members.values())
        if all(owner.get("uid") in state.supervisors for owner in owners):
            return _SUCCEEDED
    if count(*GOING, role=role) or count("succeeded", role=role) < state.expected_in(role):
        return None
    # With no count to go by, an owner that has not finished may yet make more pods.
    return None if is_open_ended and None in outcomes else _SUCCEEDED


def _is_anyone_awaited(state: JobState) -> bool:
    if state.is_deleted:
        return False
    count = state.replicas.count
    serving = sum(count(*GOING, role=role) for role in _servers(state))
    is_straggling = count(*GOING) > serving and tolerated_failures(state) < math.inf
    return is_straggling or any(map(is_awaited_companion, state.companions))


def is_awaited_companion(companion: JobState) -> bool:
    return not companion.is_server and _own_ending(companion) is None


def _overruled(state: JobState, *, is_last_word: bool) -> Ruling | None:
    """Finds what a controller overlooks when it calls a job a success."""
    headline = "failed, although its status says that it succeeded"
    for member in state.replicas.in_order("failed"):
        last = member.failures[-1] if member.failures else None
        # A container that was OOMKilled can still have exit code 0.
        if last and last.attempt and not last.disruption and last.attempt.exit_code == 0:
            return Ruling(Verdict.FAILED, headline, is_final=True, down=(member,))
    if (tolerated := tolerated_failures(state)) < math.inf:
        down = [m for m in _down(state) if is_last_word or m.current.state == "failed"]
        if len(down) > tolerated:
            return Ruling(Verdict.FAILED, headline, is_final=True, down=tuple(down))
    for companion in state.companions if is_last_word else ():
        if _own_ending(companion) is not None:
            continue
        if down := _failing(companion):
            its = Ruling(Verdict.FAILED, "keeps failing", is_final=True, down=tuple(down))
            return because_of(companion, its)
        if is_awaited_companion(companion) and (obstacle := _bar(companion)):
            its = Ruling(Verdict.FAILED, "cannot start", is_final=True, obstacle=obstacle)
            return because_of(companion, its)
    return None


def _down(state: JobState) -> Iterator[ReplicaHistory]:
    ended_at, servers = state.ended_at(), _servers(state)
    for member in state.replicas.in_order():
        pod, streak = member.current, member.streak
        if pod.state == "succeeded" or pod.was_missed:
            continue
        if not streak:
            if pod.is_hopeless:
                yield member
        elif pod.identity.role in servers:
            # A server may well crash when its clients leave.
            if streak[0].at < ended_at and (member.is_down or _is_looping(member, state.now)):
                yield member
        elif streak[-1].disruption and streak[-1].at > ended_at + TIME_TO_FINISH:
            continue
        elif member.is_down or streak[-1].at >= ended_at - _SLACK or _is_looping(member, state.now):
            yield member


def _failing(companion: JobState) -> list[ReplicaHistory]:
    """Returns the failed replicas of a job that its controller still retries, with no luck."""
    members = companion.replicas.in_order()
    if looping := [each for each in members if _is_looping(each, companion.now)]:
        return looping
    is_recovering = companion.replicas.count("running", "succeeded")
    return [] if is_recovering else [each for each in members if each.is_down]


def _bar(companion: JobState) -> obstacles.Obstacle | None:
    """Returns what keeps it from ever starting. The job has not made what is missing."""
    for obstacle, _ in companion.obstacles.oldest():
        is_lasting = obstacle.verdict is not Verdict.TIMED_OUT or obstacle.cause == "missing_object"
        if is_lasting and obstacle.cause != "sidecar":
            return obstacle
    return None


def _is_looping(member: ReplicaHistory, now: float) -> bool:
    """Whether it has crashed again and again, and this attempt has not outlasted the one before."""
    pod = member.current
    if len(member.streak) <= 1 or pod.state == "succeeded":
        return False
    began = objects.moment(pod.runs[-1].state, "startedAt") if pod.runs else None
    return began is None or (pod.cut_at or now) - began <= member.streak[-1].ran_for + _SLACK


def tolerated_failures(state: JobState) -> float:
    """Pods that no controller weighs have been judged one by one."""
    if state.selection is not None and state.leader is not None:
        return math.inf
    jobs = [*state.supervisors.values()] if state.kind.is_judged_by_pods else [state.job or {}]
    return sum(state.kind_of(job).tolerated_failures(job) for job in jobs) if jobs else math.inf


def _servers(state: JobState) -> set[str]:
    kinds = (state.kind, *map(state.kind_of, state.supervisors.values()))
    return {role for each in kinds for role in each.servers}

"""Makes each replica of a job a witness to its latest trouble, and has the culprit found."""

import dataclasses
import math
from collections.abc import Container, Mapping

from dist_test._api import containers, objects
from dist_test._diagnosis import relapses, setbacks
from dist_test._diagnosis.job_state import JobState
from dist_test._diagnosis.pod_history import FailureRecord, PodHistory, in_time
from dist_test._diagnosis.replicas import ReplicaHistory, Replicas
from dist_test._log_analysis import culprit
from dist_test._log_analysis.witnesses import Fate, Finding, Witness

# A replica that was restarted longer than this before the last failure has got over its own.
_ONE_EPISODE = 60
_SIGABRT = 134
_SIGNALS_OF_A_KILLER = (137, 143)

Log = tuple[PodHistory, containers.Attempt | None]


@dataclasses.dataclass(frozen=True)
class Blame:
    """A finding, in terms of the job's history.

    Attributes:
        member: The culprit, if there is one.
        first: The failure that began it. A culprit that hangs, or left with 0, has none.
        followers: The other replicas' failures.
        running_victims: The other replicas that have not failed, but complain of their peers.
        teller: The log that holds the finding's error, or else the culprit's.
        relapse: What followed a disruption that the job got past, if `first` is part of that.
        awaits_logs: Logs that are yet to be read may show such a failure.
        setbacks: The failures that were passed over, as they could not fail the job.
    """

    finding: Finding
    member: ReplicaHistory | None = None
    first: FailureRecord | None = None
    followers: tuple[FailureRecord, ...] = ()
    teller: Log | None = None
    running_victims: tuple[str, ...] = ()
    relapse: relapses.Relapse | None = None
    awaits_logs: bool = False
    setbacks: frozenset[FailureRecord] = frozenset()

    def streak_of(self, member: ReplicaHistory) -> list[FailureRecord]:
        """Returns a replica's failures in a row that are part of this trouble."""
        return [each for each in member.streak if each not in self.setbacks]


def logs_to_read(state: JobState) -> list[Log]:
    """Returns a log of each replica that has one, the likeliest to tell first."""
    episode = sorted(_episode(state.replicas), key=lambda failure: not _was_killed(failure))
    failed = {failure.history.identity.replica for failure in episode}
    others = (each.current for each in _in_rank_order(state) if each.name not in failed)
    relapse = relapses.find(state.replicas, episode)
    telling = [*(relapse.telling if relapse else ()), *_besides(state, setbacks.find(state))]
    failures = dict.fromkeys([*episode[:1], *telling, *episode])
    return [
        *((failure.history, failure.attempt) for failure in failures),
        *((pod, pod.at_work) for pod in others if pod.at_work),
    ]


def of_failure(member: ReplicaHistory, failure: FailureRecord) -> Blame:
    """Blames one failure, whatever the other replicas say."""
    witness = _witness(member, failure, failure.at, serves=False)
    found = culprit.find([witness])
    if found is None or found.culprit is None:
        error = next(iter(witness.suffered), None)
        found = Finding(cause="error", culprit=witness, teller=witness, error=error)
    return Blame(found, member, failure, (), (failure.history, failure.attempt))


def assign(state: JobState, *, deletions_count: bool) -> Blame | None:
    """`deletions_count` says that a pod's deletion may be the cause, and not the clean-up."""
    passed = setbacks.find(state)
    telling = _besides(state, passed)
    later = _assign_anew(state, telling) if telling else None
    if later and later.first and passed.cannot_explain(later.first):
        return dataclasses.replace(later, setbacks=frozenset(passed.over_at))
    episode = _episode(state.replicas)
    found = _assign(state, episode, state.replicas.members, deletions_count=deletions_count)
    relapse = relapses.find(state.replicas, episode)
    if relapse and not (found and found.first and found.first.is_its_own):
        later = _assign_anew(state, relapse.episode)
        if later and later.first and (relapse.repeats(later.first) or later.first.is_its_own):
            return dataclasses.replace(later, relapse=relapse)
        telling += relapse.telling
    awaits_logs = any(each.log is None for each in telling)
    return found and dataclasses.replace(found, awaits_logs=awaits_logs)


def _besides(state: JobState, passed: setbacks.Setbacks) -> list[FailureRecord]:
    """Returns the episode without the setbacks; nothing if there are none."""
    return _episode(state.replicas, passed.over_at) if passed.over_at else []


def _assign_anew(state: JobState, episode: list[FailureRecord]) -> Blame | None:
    """Looks at a later part of the trouble alone, for a replica that failed by itself."""
    failed = {each.history.identity.replica for each in episode}
    # A pod that failed before, and was replaced under another name, has no part in it.
    members = {
        name: each
        for name, each in state.replicas.members.items()
        if name in failed or each.current.state != "failed"
    }
    found = _assign(state, episode, members, deletions_count=False)
    return found if found and not found.finding.account else None


def _assign(
    state: JobState,
    episode: list[FailureRecord],
    members: Mapping[str, ReplicaHistory],
    *,
    deletions_count: bool,
) -> Blame | None:
    replicas = state.replicas
    failures = {failure.history.identity.replica: failure for failure in episode}
    began = episode[0].at if episode else math.inf
    witnesses = [
        _witness(each, failures.get(each.name), began, serves=_only_serves(state, each))
        for each in _in_rank_order(state)
        if each.name in members
    ]
    found = culprit.find(witnesses)
    running = [each.name for each in witnesses if each.fate == "running" and each.suffered]
    deletion = _deletion_before(replicas, episode) if deletions_count else None
    was_killed = (
        found and found.culprit and (found.culprit.fate == "killed" or found.is_of_a_killed_child)
    )
    if deletion and not was_killed:
        member = replicas.of(deletion.history)
        others = tuple(each for name, each in failures.items() if name != member.name)
        victims = tuple(name for name in running if name != member.name)
        own = of_failure(member, deletion)
        return dataclasses.replace(own, followers=others, running_victims=victims)
    if found is None:
        return None
    blamed = found.culprit or (found.teller if found.alike else None)
    first = failures.get(blamed.name) if blamed else None
    teller = None
    if speaker := found.teller or found.culprit:
        failure, pod = failures.get(speaker.name), replicas.members[speaker.name].current
        teller = (failure.history, failure.attempt) if failure else (pod, pod.at_work)
    return Blame(
        found,
        replicas.members[found.culprit.name] if found.culprit else None,
        first,
        tuple(failure for failure in episode if failure is not first),
        teller,
        tuple(name for name in running if not (blamed and name == blamed.name)),
    )


def _in_rank_order(state: JobState) -> list[ReplicaHistory]:
    members = state.replicas.in_order()
    return sorted(members, key=lambda each: each.current.identity.role != state.leader)


def _only_serves(state: JobState, member: ReplicaHistory) -> bool:
    return state.kind.only_serves(member.current.identity.role)


def _witness(
    member: ReplicaHistory, failure: FailureRecord | None, began: float, *, serves: bool
) -> Witness:
    """`began` is the time of the first failure, whose end may have made room for this replica."""
    pod = failure.history if failure else member.current
    base = Witness(name=member.name, fate="running", addresses=pod.addresses, serves=serves)
    if failure is not None:
        fate: Fate = "killed" if _was_killed(failure) else "failed"
        return dataclasses.replace(
            base, fate=fate, log=failure.log, at=failure.at, order=failure.order
        )
    starts = (objects.moment(run.state, "startedAt") for each in member.pods for run in each.runs)
    has_started = member.has_run or pod.was_missed or pod.state in ("running", "succeeded")
    if not has_started or (pod.last_obstacle and (next(starts, None) or 0) >= began):
        return dataclasses.replace(base, fate="absent")
    log, at = pod.log_of(pod.at_work), pod.output[1] if pod.output else base.at
    if pod.state == "succeeded":
        ended_at = objects.moment(pod.at_work.state, "finishedAt") if pod.at_work else None
        return dataclasses.replace(base, fate="succeeded", log=log, at=ended_at or at)
    return dataclasses.replace(base, log=log, at=at)


def _was_killed(failure: FailureRecord) -> bool:
    attempt = failure.attempt
    if failure.disruption or attempt is None or attempt.reason == "OOMKilled":
        return True
    # A library that loses its peers may abort, or crash once it has said so.
    has_complained = bool(failure.log and failure.log.suffered)
    is_signal = attempt.exit_code > 128 and attempt.exit_code not in (_SIGABRT, 255)
    is_its_own = has_complained and attempt.exit_code not in _SIGNALS_OF_A_KILLER
    return (is_signal and not is_its_own) or bool(failure.failed_probe)


def _episode(replicas: Replicas, passed: Container[FailureRecord] = ()) -> list[FailureRecord]:
    """Returns, in order, how each replica's part in the latest trouble began."""
    streaks = {
        member: [each for each in member.streak if each not in passed]
        for member in replicas.members.values()
        if member.streak
    }
    troubled = [member for member, streak in streaks.items() if streak]
    troubled = [each for each in troubled if each.current.state != "succeeded"] or troubled
    latest = max((streaks[member][-1].at for member in troubled), default=0)
    involved = [
        member
        for member in troubled
        if member.current.state in ("failed", "restarting")
        or streaks[member][-1].at >= latest - _ONE_EPISODE
    ]
    firsts = {member.name: min(streaks[member], key=in_time) for member in involved}
    began = min((each.at for each in firsts.values()), default=0)
    # A disruption that set it off is part of it, however long the others have failed since.
    for member in troubled:
        if (last := streaks[member][-1]).disruption and abs(last.at - began) <= _ONE_EPISODE:
            firsts.setdefault(member.name, last)
    return sorted(firsts.values(), key=in_time)


def _deletion_before(replicas: Replicas, episode: list[FailureRecord]) -> FailureRecord | None:
    deletions = replicas.deletions
    if episode:
        revision = min(failure.revision for failure in episode)
        deletions = [each for each in deletions if each.revision < revision]
    latest = episode[0].at if episode else max((each.at for each in deletions), default=0)
    recent = (each for each in deletions if each.at >= latest - _ONE_EPISODE)
    return min(recent, key=lambda deletion: deletion.revision, default=None)

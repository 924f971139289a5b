"""Finds the failures of a job that has got past a preemption, an eviction or a lost node."""

import dataclasses
import math
from collections.abc import Sequence

from dist_test._api import objects
from dist_test._diagnosis import wording
from dist_test._diagnosis.pod_history import FailureRecord, in_time
from dist_test._diagnosis.replicas import ReplicaHistory, Replicas

_DISRUPTIONS = ("preempted", "evicted", "node_lost")
# Seconds that a peer may take to miss a replica: the longest of PyTorch's default timeouts, twice.
_LONGEST_ECHO = 60 * 60


@dataclasses.dataclass(frozen=True)
class Relapse:
    """The latest disruption, and by replica the failures since the disrupted one came back."""

    disruption: FailureRecord
    streaks: dict[str, list[FailureRecord]]

    @property
    def telling(self) -> list[FailureRecord]:
        """The failures whose logs are worth reading."""
        return [each for streak in self.streaks.values() for each in (streak[0], streak[-1])]

    @property
    def episode(self) -> list[FailureRecord]:
        """One failure of each replica, in order. Its first may still be for want of a peer."""
        chosen = (each[-1 if each[0].lost_a_peer else 0] for each in self.streaks.values())
        return sorted(chosen, key=in_time)

    def streak_of(self, failure: FailureRecord) -> list[FailureRecord]:
        streak = self.streaks[failure.history.identity.replica]
        return streak if failure is streak[0] else streak[1:]

    def repeats(self, failure: FailureRecord) -> bool:
        later = (each for streak in self.streaks.values() for each in streak)
        return sum(_place(each) == _place(failure) for each in later) > 1


def find(replicas: Replicas, episode: Sequence[FailureRecord]) -> Relapse | None:
    """`episode` has the first failure of each replica that is part of the latest trouble."""
    since = min((each.at for each in episode), default=math.inf) - _LONGEST_ECHO
    disruptions = [
        each
        for member in replicas.members.values()
        for each in member.streak
        if each.at >= since and _is_a_passing_disruption(each, member)
    ]
    if not disruptions:
        return None
    last = max(disruptions, key=lambda each: each.at)
    back_at = all_back_at(replicas, disruptions)
    involved = dict.fromkeys(replicas.of(each.history) for each in episode)
    latest = max(each.streak[-1].at for each in involved)
    looping = (each for each in replicas.in_order("running") if each.may_be_looping(latest))
    streaks = {}
    for member in (*involved, *looping):
        # An attempt that was running at the disruption may have died of it, however late.
        later = [e for e in member.streak if e.at >= back_at and e.at - e.ran_for >= last.at]
        if later := [each for each in later if each not in disruptions]:
            streaks[member.name] = later
    return Relapse(last, streaks) if streaks else None


def _is_a_passing_disruption(failure: FailureRecord, member: ReplicaHistory) -> bool:
    """One that strikes again and again is itself the trouble."""
    recurs = [each.disruption for each in member.streak[-2:]] == [failure.disruption] * 2
    return (
        bool(failure.disruption)
        and not recurs
        and wording.account_of(failure).cause in _DISRUPTIONS
    )


def all_back_at(replicas: Replicas, disruptions: Sequence[FailureRecord]) -> float:
    """Returns when a new pod had started in the place of each disrupted one; inf if none has."""
    lost_at = {_place(each): each.at for each in sorted(disruptions, key=lambda each: each.at)}
    back_at = dict.fromkeys(lost_at, math.inf)
    lost = {each.history for each in disruptions}
    for pod in replicas.pods.values():
        place = pod.identity.role, pod.identity.index
        if place in lost_at and pod not in lost:
            # An init container that passes does not bring the replica back to its peers.
            attempts = (*pod.runs, *(each for each in pod.attempts.values() if each.has_failed))
            starts = (objects.moment(each.state, "startedAt") for each in attempts)
            if (began := min(filter(None, starts), default=0)) >= lost_at[place]:
                back_at[place] = min(back_at[place], began)
    return max(back_at.values())


def _place(failure: FailureRecord) -> tuple[str, int | None]:
    """Pods with no index stand in for one another."""
    return failure.history.identity.role, failure.history.identity.index

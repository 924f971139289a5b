"""A job's replicas, with running totals, so that a change costs the same in a job of any size."""

import bisect
import collections

from dist_test import _values
from dist_test._api import objects
from dist_test._diagnosis import timeline
from dist_test._diagnosis.pod_history import FailureRecord, PodHistory
from dist_test._values import State

# After a run this long the kubelet, too, forgets a container's earlier crashes.
_HEALTHY_RUN = 10 * 60
# A run that is shorter than this, again and again, does no work.
_BRIEF_RUN = 60
_LONGEST_BACK_OFF = 5 * 60 + 30


class ReplicaHistory:
    """One replica, across the pods that replaced one another.

    Attributes:
        pods: Oldest first.
        streak: Its latest failures in a row, with no long run between them.
    """

    def __init__(self, name: str, first_seen: timeline.FirstSeen) -> None:
        self.name = name
        self.pods: list[PodHistory] = []
        self.failures: list[FailureRecord] = []
        self.streak: list[FailureRecord] = []
        self.has_run = False
        self._first_seen = first_seen
        self._timeline = timeline.Timeline(first_seen)
        self._restarts_by_pod: dict[str, int] = {}
        self._restarts = -1
        self._snapshot: _values.Replica | None = None

    @property
    def current(self) -> PodHistory:
        return self.pods[-1]

    @property
    def idle_run(self) -> float:
        """For how many seconds a new run only repeats the last: 0 unless it is in a loop."""
        if run := self.current.repeated_run:
            began, ended = (objects.moment(run.state, key) for key in ("startedAt", "finishedAt"))
            return (ended - began if began and ended else 0) + _BRIEF_RUN
        is_brief = all(each.ran_for < _BRIEF_RUN for each in self.streak[-2:])
        return _BRIEF_RUN if len(self.streak) > 1 and is_brief else 0

    @property
    def is_down(self) -> bool:
        """Whether nothing has started since its last failure."""
        if not self.streak or self.current.state == "succeeded":
            return False
        last, current = self.streak[-1], self.current
        if last.history is not current:
            return not current.attempts
        if last.attempt is None or current.state == "failed":
            return True
        return current.latest[last.attempt.container].number == last.attempt.number

    def may_be_looping(self, now: float) -> bool:
        """Whether it has failed again and again, and too lately to have got over that."""
        if len(self.streak) <= 1:
            return False
        return now - self.streak[-1].at < 2 * self.streak[-1].ran_for + _LONGEST_BACK_OFF

    def add(self, pod: PodHistory) -> None:
        # A list shows pods by name, not by age.
        bisect.insort(self.pods, pod, key=lambda each: objects.created_at(each.pod) or 0)
        if pod is not self.current:
            self._timeline = timeline.Timeline(self._first_seen)

    def update(self, pod: PodHistory, failures: list[FailureRecord]) -> None:
        self._snapshot = None
        self.has_run |= bool(pod.runs)
        restarts = max((attempt.number for attempt in pod.latest.values()), default=0)
        self._restarts += restarts - self._restarts_by_pod.get(pod.uid, -1)
        self._restarts_by_pod[pod.uid] = restarts
        for failure in failures:
            if failure.explains:
                self.failures = [each for each in self.failures if each not in failure.explains]
                self.streak = [each for each in self.streak if each not in failure.explains]
            self.failures.append(failure)
            if failure.ran_for >= _HEALTHY_RUN:
                self.streak = []
            self.streak.append(failure)

    def snapshot(self) -> _values.Replica:
        current = self.current
        self._snapshot = self._snapshot or _values.Replica(
            name=self.name,
            role=current.identity.role,
            index=current.identity.index,
            pod=current.name,
            node=current.node,
            state=current.state,
            detail=current.detail,
            restarts=self._restarts,
            timeline=self._timeline.spans(self.pods),
        )
        return self._snapshot


class Replicas:
    """All the replicas of a job.

    Attributes:
        pods: By UID.
        members: By name.
        worst: The replica with the longest streak of failures.
        most_failures: How often the replica with the most failures has failed, in a row or not.
        deletions: Those of pods that had not ended.
    """

    def __init__(self, first_seen: timeline.FirstSeen) -> None:
        self.pods: dict[str, PodHistory] = {}
        self.members: dict[str, ReplicaHistory] = {}
        self.worst: ReplicaHistory | None = None
        self.most_failures = 0
        self.deletions: list[FailureRecord] = []
        self.was_scheduled = False
        self._first_seen = first_seen
        self._counts: collections.Counter[tuple[str, State, bool]] = collections.Counter()
        self._counted_as: dict[str, tuple[str, State, bool]] = {}

    def add(self, history: PodHistory) -> None:
        self.pods[history.uid] = history
        if (name := history.identity.replica) not in self.members:
            self.members[name] = ReplicaHistory(name, self._first_seen)
        self.members[name].add(history)

    def of(self, history: PodHistory) -> ReplicaHistory:
        return self.members[history.identity.replica]

    def recount(self, history: PodHistory, failures: list[FailureRecord]) -> ReplicaHistory:
        member = self.of(history)
        self.deletions += [each for each in failures if each.disruption == "Deleted"]
        member.update(history, [each for each in failures if each.disruption != "Deleted"])
        if len(member.streak) > (len(self.worst.streak) if self.worst else 0):
            self.worst = member
        self.most_failures = max(self.most_failures, len(member.failures))
        if before := self._counted_as.get(member.name):
            self._counts[before] -= 1
        current = member.current
        is_held = current.obstacle is not None and current.obstacle.cause == "sidecar"
        self._counted_as[member.name] = key = (current.identity.role, current.state, is_held)
        self._counts[key] += 1
        self.was_scheduled |= bool(history.node or history.attempts)
        return member

    def clear(self) -> None:
        """Frees a large job's memory, although its caller may hold on to the job."""
        self.pods, self.members = {}, {}

    def forget_deletions(self) -> None:
        self.deletions.clear()

    def count(self, *states: State, role: str | None = None, held: bool | None = None) -> int:
        """`held` asks whether only a sidecar keeps the pod running."""
        return sum(
            count
            for (its_role, state, is_held), count in self._counts.items()
            if state in states and role in (None, its_role) and held in (None, is_held)
        )

    def counts(self) -> dict[State, int]:
        order: tuple[State, ...] = ("succeeded", "running", "restarting", "starting", "queued")
        return {state: n for state in (*order, "failed", "stopped") if (n := self.count(state))}

    def in_order(self, *states: State) -> list[ReplicaHistory]:
        chosen = (m for m in self.members.values() if not states or m.current.state in states)
        return sorted(chosen, key=lambda member: member.current.sort_key)

    def snapshots(self) -> tuple[_values.Replica, ...]:
        return tuple(member.snapshot() for member in self.in_order())

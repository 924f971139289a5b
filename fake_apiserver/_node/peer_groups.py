"""Keeps the unscripted replicas of a job running for as long as their peers need them.

Many jobs succeed as soon as their leader does. If the leader always exited after a moment, then
a worker that fails late, hangs or never starts could not fail a test.
"""

import collections
import dataclasses
from collections.abc import Callable

from fake_apiserver._job_framework.replicas import Replica
from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import runtime


@dataclasses.dataclass
class _PeerGroup:
    """The containers of one job, each by its pod's UID and its name."""

    healthy: set[tuple[str, str]] = dataclasses.field(default_factory=set)
    busy: set[tuple[str, str]] = dataclasses.field(default_factory=set)
    # How to finish each one that waits for the others, after whether it leads.
    waiting: dict[tuple[str, str], tuple[bool, Callable[[], None]]] = dataclasses.field(
        default_factory=dict
    )
    latest_pod: Object = dataclasses.field(default_factory=dict)
    timer: clocks.Timer | None = None

    def finish(self) -> None:
        waiting, self.waiting = self.waiting, {}
        for _, finish in sorted(waiting.values(), key=lambda entry: entry[0]):
            finish()


class PeerGroups:
    """The replicas that finish together, by job. See `Replica.quorum`."""

    def __init__(
        self,
        context: component.ControllerContext,
        identify: Callable[[Object], Replica],
        run_time: float,
    ) -> None:
        self._run_time = run_time
        self._clock = context.clock
        self._queue = context.work.queue(self._count)
        self._identify = identify
        self._groups: dict[str, _PeerGroup] = collections.defaultdict(_PeerGroup)

    def mark(
        self,
        launch: runtime.Launch,
        *,
        healthy: bool = False,
        busy: bool = False,
        finish: Callable[[], None] | None = None,
    ) -> None:
        """Notes a container as healthy (running or successful), busy with a script, or neither.

        `finish` is called a moment after a quorum of its peers is healthy, and none is busy.
        """
        job_uid = launch.replica.job_uid
        group = self._groups[job_uid]
        key = launch.pod["metadata"]["uid"], launch.container["name"]
        if finish is None:
            group.waiting.pop(key, None)
        else:
            group.waiting[key] = launch.replica.leads, finish
        for members, belongs in ((group.healthy, healthy), (group.busy, busy)):
            (members.add if belongs else members.discard)(key)
        if group.timer is not None:
            group.timer.cancel()
        if not group.healthy and not group.busy:
            del self._groups[job_uid]
        elif group.waiting and not group.busy:
            group.latest_pod = launch.pod
            self._queue.add(job_uid)

    def finish_at(self, launch: runtime.Launch) -> float:
        """Returns when a container's group is to finish, or 0 while something holds that up."""
        group = self._groups.get(launch.replica.job_uid)
        return clocks.last_due(group.timer) if group else 0

    def _count(self, job_uid: str) -> None:
        group = self._groups.get(job_uid)
        if group is None or group.busy or not group.waiting:
            return
        # The quorum is read anew, as the job may have been scaled since the container's start.
        if len(group.healthy) >= (self._identify(group.latest_pod).quorum or 1):
            group.timer = self._clock.call_later(self._run_time, group.finish)

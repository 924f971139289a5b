"""Keeps the unscripted replicas of a Kubeflow job running for as long as their peers need them.

Such a job succeeds as soon as its master does. Were the master to exit after a moment, come what
may, then a worker that fails late, hangs or never starts could not fail a test.
"""

import collections
import dataclasses
from collections.abc import Callable

from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import component, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import replicas

BRIEF_RUN = 1.0


@dataclasses.dataclass
class _Crew:
    """The pods of one job, by UID. `doomed` adds the name of a container beside the main one."""

    sound: set[str] = dataclasses.field(default_factory=set)
    busy: set[str] = dataclasses.field(default_factory=set)
    doomed: set[tuple[str, str]] = dataclasses.field(default_factory=set)
    waiting: dict[str, tuple[bool, Callable[[], None]]] = dataclasses.field(default_factory=dict)
    timer: clocks.Timer | None = None


class Crews:
    def __init__(self, context: component.Context) -> None:
        self._api = context.api
        self._clock = context.clock
        self._crews: dict[str, _Crew] = collections.defaultdict(_Crew)

    def mark(
        self,
        pod: Object,
        *,
        sound: bool = False,
        busy: bool = False,
        finish: Callable[[], None] | None = None,
    ) -> None:
        """Notes that a pod is sound (it runs or has succeeded), busy with a script, or neither.

        `finish` is called a moment after enough of its peers are sound, and none is busy.
        """
        crew, uid = self._crews[_job_uid(pod)], pod["metadata"]["uid"]
        if finish is None:
            crew.waiting.pop(uid, None)
        else:
            role = pod["metadata"]["labels"].get("training.kubeflow.org/job-role")
            crew.waiting[uid] = (role == "master", finish)
        for members, belongs in ((crew.sound, sound), (crew.busy, busy)):
            (members.add if belongs else members.discard)(uid)
        self._review(pod)

    def mark_sidecar(self, pod: Object, container: str, *, doomed: bool) -> None:
        """Notes whether a container other than the main one has a scripted fault ahead of it."""
        members = self._crews[_job_uid(pod)].doomed
        (members.add if doomed else members.discard)((pod["metadata"]["uid"], container))
        self._review(pod)

    def _review(self, pod: Object) -> None:
        job_uid = _job_uid(pod)
        crew = self._crews[job_uid]
        is_busy = bool(crew.busy or crew.doomed)
        if crew.timer is not None:
            crew.timer.cancel()
        job = replicas.kubeflow_job_of(self._api, pod)
        if crew.waiting and not is_busy and len(crew.sound) >= _quorum(job):
            crew.timer = self._clock.call_later(BRIEF_RUN, lambda: _finish(crew))
        if not crew.sound and not is_busy:
            del self._crews[job_uid]


def _job_uid(pod: Object) -> str:
    return str((objects.controller_of(pod) or {}).get("uid", ""))


def _quorum(job: Object | None) -> int:
    """Returns how many replicas a job needs in order to train."""
    if job is None or job["spec"].get("enableDynamicWorker"):
        return 1
    spec = job["spec"]
    roles: Object = next((roles for key, roles in spec.items() if key.endswith("ReplicaSpecs")), {})
    counts = {
        role: shape.get("replicas", 0 if (job["kind"], role) == ("MPIJob", "Worker") else 1)
        for role, shape in roles.items()
    }
    if fewest_workers := (spec.get("elasticPolicy") or {}).get("minReplicas"):
        counts["Worker"] = min(fewest_workers, counts.get("Worker", 0))
    return int(sum(counts.values()))


def _finish(crew: _Crew) -> None:
    waiting, crew.waiting = crew.waiting, {}
    # The master goes last, so that the operator finds no worker left to clean up.
    for _, finish in sorted(waiting.values(), key=lambda entry: entry[0]):
        finish()

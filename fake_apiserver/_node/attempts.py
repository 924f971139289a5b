"""Counts each replica's attempts, across the pods that fill its place."""

import collections
import dataclasses
from collections.abc import Hashable

from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import replicas

# A bare pod has no job whose deletion would say when to forget its attempts.
_MOST_BARE_PODS = 10_000

_Counts = collections.Counter[Hashable]


@dataclasses.dataclass
class _Job:
    """Replicas with no index have no lasting name: a new pod carries on for one that has ended."""

    by_seat: dict[str, _Counts] = dataclasses.field(default_factory=dict)
    by_pod: dict[str, _Counts] = dataclasses.field(default_factory=dict)
    vacated: dict[str, collections.deque[_Counts]] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(collections.deque)
    )


class Attempts:
    def __init__(self) -> None:
        self._jobs: dict[str, _Job] = {}

    def count(self, pod: Object, replica: replicas.Replica, what: Hashable) -> int:
        """Counts one more attempt at something, and returns its number, from 1."""
        job, uid = self._jobs.setdefault(replica.job_uid, _Job()), pod["metadata"]["uid"]
        if replica.index is not None or not replica.job_uid:
            if not replica.job_uid and len(job.by_seat) >= _MOST_BARE_PODS:
                del job.by_seat[next(iter(job.by_seat))]
            counts = job.by_seat.setdefault(replica.seat, collections.Counter())
        else:
            if uid not in job.by_pod:
                vacated = job.vacated[replica.seat]
                job.by_pod[uid] = vacated.popleft() if vacated else collections.Counter()
            counts = job.by_pod[uid]
        counts[what] += 1
        return counts[what]

    def note_end_of_pod(self, pod: Object) -> None:
        if self._jobs:
            replica = replicas.of(pod)
            job = self._jobs.get(replica.job_uid)
            if job and (counts := job.by_pod.pop(pod["metadata"]["uid"], None)):
                job.vacated[replica.seat].append(counts)

    def forget_job(self, uid: str) -> None:
        self._jobs.pop(uid, None)

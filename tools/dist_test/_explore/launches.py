"""One run of a launcher, as rules see it. Times are seconds since its first request."""

import dataclasses
import re
from typing import Literal

from dist_test._values import Object

Ending = Literal["success", "error", "waiting", "unknown"]
Outcome = Literal["succeeded", "failed", "deleted", "suspended", "running"]

READS = ("get", "list", "watch")

# A launcher may see a pod fail, and start a new job, this many seconds before the old one ends.
_RETRY_LEAD = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """A request of the launcher's, with the fields of the embedded cluster's `ApiRequest`."""

    verb: str
    resource: str
    name: str = ""
    time: float = 0
    code: int = 200
    fault: str | None = None
    user_agent: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {re.sub(r'[.][^/]*', '', self.resource)}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pod:
    """A pod, with the role and index by which a scenario picks it."""

    name: str
    role: str | None = None
    index: int | None = None
    number: int = 0  # How many pods the cluster had made before it.


@dataclasses.dataclass(frozen=True, kw_only=True)
class LaunchedJob:
    """A job or a bare pod that the launcher created, whether or not it still exists.

    Attributes:
        resource: Such as "jobs.batch".
        manifest: The object as it was created.
        outcome: How it ended. One that is "deleted" had not ended before. One that had not ended
            when the launcher did is "running", even if it has yet to start.
        started_at: When its first pod ran.
        ended_at: When it came to that outcome.
        deleted_at: When anyone deleted it.
        orphans: The pods that ran on after it was deleted.
        was_read: The launcher polled or watched it, or one of its pods or child jobs.
        is_detached: The user has said that the launcher does not wait for its end.
    """

    kind: str
    resource: str
    name: str
    outcome: Outcome
    manifest: Object = dataclasses.field(default_factory=dict, repr=False)
    images: tuple[str, ...] = ()
    created_at: float = 0
    started_at: float | None = None
    ended_at: float | None = None
    deleted_at: float | None = None
    pods: tuple[Pod, ...] = ()
    orphans: tuple[str, ...] = ()
    was_read: bool = False
    is_detached: bool = False

    @property
    def work(self) -> tuple[str, tuple[str, ...]]:
        """What it has in common with its retries, and with the other jobs of a sweep."""
        return self.kind, self.images

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Launch:
    """One run of a launcher, which a rule of `dist-test explore` judges.

    Attributes:
        ending: It reported "success", gave up with an "error", or was still "waiting" at the time
            limit. It is "unknown" if the run was cut short, as by a test's assertion.
        detail: More on that: its exit status or exception, or where it was waiting.
        may_be_counting: It was "waiting" with its waits drawn out, in a loop that may end by itself
            after a number of them.
        output: The end of what it printed.
        jobs: In the order of their creation.
        requests: Those for objects. Of a very long run, the first and the last.
        failed_assertion: That of the test which ran it.
        unmatched: A sentence for each part of the scenario that never struck.
        scripted: Those sentences as they stood before the run, so one for each part.
        undisturbed: The run without faults, which shows what the launcher means to do.
        repeated: Of that run, a second one, which shows what is random in its jobs.
    """

    ending: Ending
    detail: str = ""
    may_be_counting: bool = False
    output: str = ""
    ended_at: float = 0
    jobs: tuple[LaunchedJob, ...] = ()
    requests: tuple[Request, ...] = ()
    failed_assertion: str = ""
    unmatched: tuple[str, ...] = ()
    scripted: tuple[str, ...] = ()
    undisturbed: "Launch | None" = dataclasses.field(default=None, repr=False)
    repeated: "Launch | None" = dataclasses.field(default=None, repr=False)

    @property
    def final_jobs(self) -> list[LaunchedJob]:
        """Its jobs, without those that came to a bad end and were followed by another."""
        return [
            job
            for number, job in enumerate(self.jobs, 1)
            if job.outcome == "succeeded"
            or job.ended_at is None
            or all(later.created_at < job.ended_at - _RETRY_LEAD for later in self.jobs[number:])
        ]

    @property
    def awaited(self) -> list[LaunchedJob]:
        """The jobs that must succeed if it is to report success."""
        return [job for job in self.final_jobs if job.was_read and not job.is_detached]

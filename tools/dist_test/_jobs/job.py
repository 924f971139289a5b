"""A job on a cluster, as callers hold it."""

import os
from collections.abc import Callable, Iterator
from typing import Self

from dist_test import _values


class Job:
    """One run of a job, tied to its UID. As a context manager it is deleted on the way out.

    Attributes:
        kind: Such as "TFJob"; "Pods" for pods picked by a selector, which is then the name.
        submitted: The objects as they were sent, the job last; empty if it was not submitted.
    """

    kind: str
    name: str
    namespace: str
    uid: str
    submitted: tuple[_values.Object, ...]

    def wait(
        self,
        timeout: _values.Duration | None = "30m",
        *,
        queue_timeout: _values.Duration | None = None,
        start_timeout: _values.Duration | None = None,
        run_timeout: _values.Duration | None = None,
        max_restarts: int | None = None,
        on_progress: Callable[[_values.Progress], object] | None = None,
    ) -> _values.Diagnosis:
        """Returns once the job has succeeded. Raises JobFailed, JobTimeout or ClusterError."""
        raise NotImplementedError

    def wait_for(
        self,
        condition: str | Callable[[_values.Progress], bool],
        *others: str,
        timeout: _values.Duration | None = "30m",
        on_progress: Callable[[_values.Progress], object] | None = None,
    ) -> _values.Diagnosis:
        """Returns once a named condition is or has been true, or a predicate holds."""
        raise NotImplementedError

    def assert_unscheduled(self, duration: _values.Duration = "30s") -> _values.Diagnosis:
        """Raises JobFailed if a pod gets a node in that time, or nothing holds the job back."""
        raise NotImplementedError

    def diagnose(self) -> _values.Diagnosis:
        """Says how the job stands now, without waiting. The verdict may be UNFINISHED."""
        raise NotImplementedError

    def logs(
        self,
        role: str | None = None,
        index: int | None = None,
        *,
        container: str | None = None,
        attempt: int = -1,
        tail: int | None = None,
    ) -> str:
        """Returns one replica's log, or those of several with a prefix on each line."""
        raise NotImplementedError

    def follow_logs(
        self,
        role: str | None = None,
        index: int | None = None,
        *,
        container: str | None = None,
        timeout: _values.Duration | None = None,
    ) -> Iterator[_values.LogLine]:
        """Yields the replicas' lines from the start, merged, until the job has a verdict."""
        raise NotImplementedError

    def save_logs(self, folder: str | os.PathLike[str] | None = None) -> list[_values.LogFile]:
        """Brings every log up to date on disk, in `folder` if given. Never fails for a log."""
        raise NotImplementedError

    def get(self) -> _values.Object:
        """Returns the job's object as it is now, or as it last was."""
        raise NotImplementedError

    def objects(self) -> list[_values.Object]:
        """Returns the job, what it owns on the way to its pods, and the pods, as last seen."""
        raise NotImplementedError

    def events(self) -> list[_values.Event]:
        """Returns all events about those objects, oldest first; none if they are forbidden."""
        raise NotImplementedError

    def patch(self, patch: _values.Object) -> _values.Object:
        """Changes the job with a merge patch."""
        raise NotImplementedError

    def delete(self, timeout: _values.Duration = "2m") -> _values.Cleanup:
        """Deletes the job and what was created with it, and waits until the pods are gone."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.delete()

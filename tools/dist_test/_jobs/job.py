"""A job on a cluster, as callers hold it."""

import contextlib
import copy
import logging
import math
import numbers
import os
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Self

import orjson

from dist_test import _errors, _values
from dist_test._api import objects
from dist_test._diagnosis import events
from dist_test._jobs import (
    arguments,
    cleanup,
    companions,
    creation,
    goals,
    log_queries,
    session,
    submission,
    waiting,
)
from dist_test._jobs.watcher import Watcher
from dist_test._logs import capture, reading
from dist_test._process import termination
from dist_test._values import Diagnosis, Duration, Object, Progress

_logger = logging.getLogger("dist_test")

# Seconds between looks at the logs on disk, and between fetches of those not streamed.
_FOLLOW_INTERVAL = 0.1
_FETCH_INTERVAL = 2


class Job:
    """One run of a job, tied to its UID.

    As a context manager it is deleted on the way out, if it was submitted and not just found. On a
    real cluster it is left running instead if a default limit or an error ended its wait.

    Attributes:
        kind: Such as "TFJob". It is "Pods" for several, or for those picked by a selector.
        name: For several, their selector, their `name-prefix` or the like.
        submitted: The objects as they were sent, the job last; empty if it was not submitted.
    """

    def __init__(
        self,
        connection: session.Connection,
        watcher: Watcher,
        submitted: submission.Submission | None = None,
    ) -> None:
        state = watcher.state
        self.kind = state.kind_name
        self.name = state.name
        self.namespace = state.namespace
        self.uid = objects.uid(state.job or {})
        self.submitted = tuple(submitted.sent if submitted else ())
        self._connection = connection
        self._run = connection.background.run
        self._read = connection.background.read
        self._watcher = watcher
        self._companions = submitted.companions if submitted else None
        self._delete_all = submitted is not None and submitted.delete_all
        self._cleanup: _values.Cleanup | None = None
        self._was_given_up = False
        self._block = contextlib.ExitStack()
        weakref.finalize(self, connection.background.post, watcher.close).atexit = False

    def __repr__(self) -> str:
        return f"<{self.kind} {self.namespace}/{self.name}>"

    def __enter__(self) -> Self:
        if self.submitted:
            self._block.enter_context(termination.deferred())
        return self

    def __exit__(self, *exception: object) -> None:
        with self._block:
            if not self.submitted or self._connection.background.is_inherited:
                return
            if self.is_left_running:
                _logger.warning("%r is left running. To remove it: %s", self, self.delete_command)
                return
            with self._connection.cleaning_up():  # A signal waits for the warnings too.
                for leak in self.delete().leaked:
                    _logger.warning("%r leaves behind %s", self, leak)

    @property
    def _is_deleted(self) -> bool:
        """Whether `delete` has removed all that it should."""
        return self._cleanup is not None

    @property
    def is_left_running(self) -> bool:
        """Whether a wait gave up on it by a default limit or an error, while it may be at work.

        That holds only on a real cluster. Leaving the job's block then does not delete it.
        """
        state, mode = self._watcher.state, self._watcher.session.clock.known_mode
        return self._was_given_up and mode == "real" and not (state.is_deleted or state.outcome)

    @property
    def delete_command(self) -> str:
        """The shell command that does what `delete` does, from any folder and at any later time."""
        return self._delete_command(delete_all=self._delete_all)

    def _delete_command(self, *, delete_all: bool) -> str:
        state, commands = self._watcher.state, self._watcher.session.commands
        flags = ["--delete_all"] * delete_all
        if state.selection is None:
            return self._watcher.session.deletion_command(
                self._read(lambda: list(state.roots.values())), *flags
            )
        words = ("dist-test", "delete", "-l", state.selection.selector, *flags)
        return commands.spell(*words, namespace=self.namespace)

    def wait(
        self,
        timeout: Duration | None = "auto",
        *,
        queue_timeout: Duration | None = None,
        start_timeout: Duration | None = None,
        run_timeout: Duration | None = None,
        stall_timeout: Duration | None = None,
        max_restarts: int | None = None,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Diagnosis:
        """Returns once the job has succeeded. Durations are in the cluster's time.

        Args:
            timeout: For the whole wait; None for no limit. By default it ends after 30 minutes
                without a change of state, a log line, or a simulated container's end ahead.
            queue_timeout: For every pod to be created and get a node.
            start_timeout: From then until every pod runs. It replaces the few minutes that an
                error in starting, such as a missing ConfigMap, is given by default.
            run_timeout: From then until the job's end.
            stall_timeout: For a running job of which no replica writes a line.
            max_restarts: How often in a row a replica may crash and restart. By default it is 100,
                or 4 with the same error of its own while its peers run.
            on_progress: Is called in this thread when the job has changed, and at least once a
                real second. What it raises ends the wait.

        Raises:
            JobFailed: It failed, cannot recover, or was deleted.
            JobTimeout: A deadline passed.
            ClusterError: The cluster stayed out of reach, or denies access.
        """
        deadlines = _values.Deadlines(
            timeout=arguments.timeout(timeout),
            queue_timeout=arguments.limit("queue_timeout", queue_timeout),
            start_timeout=arguments.limit("start_timeout", start_timeout),
            run_timeout=arguments.limit("run_timeout", run_timeout),
            stall_timeout=arguments.limit("stall_timeout", stall_timeout),
            max_restarts=arguments.count("max_restarts", max_restarts, least=0),
        )
        return self._wait(goals.Success(), deadlines, on_progress)

    def wait_for(
        self,
        condition: str | Callable[[Progress], bool],
        *others: str,
        timeout: Duration | None = "auto",
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Diagnosis:
        """Returns once one of the named conditions is true, or a predicate holds.

        A condition that came and went before the call counts too, once. "Running", "Succeeded"
        and "Failed" work for every kind. Raises as `wait` does if the job ends otherwise.

        Example:
            job.wait_for("Running")
            job.wait_for(lambda progress: progress.counts.get("running") == 3)
        """
        deadlines = _values.Deadlines(timeout=arguments.timeout(timeout))
        if isinstance(condition, str):
            return self._wait(goals.Conditions((condition, *others)), deadlines, on_progress)
        what = 'a name, as in wait_for("Running", "Failed"), or a function'
        arguments.check("condition", condition, Callable, what, optional=False)
        goal = goals.Conditions(others or ("as expected",))
        return self._wait(goal, deadlines, on_progress, until=condition)

    def assert_unscheduled(self, duration: Duration = "30s") -> Diagnosis:
        """Raises JobFailed if a pod gets a node in that time, or nothing holds the job back."""
        seconds = arguments.seconds("duration", duration)
        deadlines = _values.Deadlines(
            timeout=seconds, queue_timeout=math.inf, start_timeout=math.inf
        )
        return self._wait(goals.Unscheduled(), deadlines, None)

    def diagnose(self) -> Diagnosis:
        """Says how the job stands now, without waiting. The verdict may be UNFINISHED."""
        return self._run(waiting.diagnose(self._watcher))

    def logs(
        self,
        role: str | None = None,
        index: int | None = None,
        *,
        container: str | None = None,
        attempt: int | None = None,
        tail: int | None = None,
    ) -> str:
        """Returns one replica's log, or those of several with a prefix on each line.

        It works after the pods are gone, for what was captured while they lived.

        Args:
            role: Such as "worker"; or a replica's or a pod's name.
            container: By default the main one.
            attempt: Counts from 0, or from -1 backwards. By default the one that is judged.
            tail: Only that many lines from the end of each log.
        """
        return "".join(self._log_pieces(log_queries.Query(role, index, container), attempt, tail))

    def _log_pieces(
        self, query: log_queries.Query, attempt: int | None, tail: int | None
    ) -> Iterator[str]:
        tail = arguments.count("tail", tail, least=0)
        arguments.check("attempt", attempt, numbers.Integral, "a whole number")

        async def find() -> list[capture.AttemptLog]:
            await waiting.look(self._watcher)
            query.check(self._watcher)
            entries = query.one_for_each_replica(self._watcher, attempt)
            await self._watcher.logs.refresh(entries)
            return entries

        return reading.pieces(self._run(find()), tail)

    def follow_logs(
        self,
        role: str | None = None,
        index: int | None = None,
        *,
        container: str | None = None,
        timeout: Duration | None = None,
    ) -> Iterator[_values.LogLine]:
        """Yields the replicas' lines from the start, merged, until the job has a verdict."""
        watcher, query = self._watcher, log_queries.Query(role, index, container)
        deadlines = _values.Deadlines(timeout=arguments.timeout(timeout))
        wait = waiting.Wait(
            watcher, goals.Success(), deadlines, reports=True, heartbeat=_FOLLOW_INTERVAL
        )
        clock, merger, fetched_at, is_last = watcher.session.clock, reading.Merger(), 0.0, False
        self._run(waiting.look(watcher))
        self._read(lambda: query.check(watcher))
        while not is_last:
            is_last = isinstance(self._run(wait.next()), waiting.End)
            entries = self._read(lambda: query.matching(watcher))
            if is_last or clock.now() > fetched_at + _FETCH_INTERVAL:
                self._run(watcher.logs.refresh(entries, but_followed=not is_last))
                fetched_at = clock.now()
            yield from merger.new_lines(entries, is_last=is_last)

    def save_logs(self, folder: str | os.PathLike[str] | None = None) -> list[_values.LogFile]:
        """Brings every log up to date on disk, in `folder` if given. Never fails for a log.

        Without a folder here or a `log_dir`, the files last as long as this object and its cluster.
        """

        async def refresh() -> list[capture.AttemptLog]:
            with contextlib.suppress(_errors.ClusterError):
                await waiting.look(self._watcher)
            entries = log_queries.Query().matching(self._watcher)
            await self._watcher.logs.refresh(entries)
            for companion in self._watcher.companions:
                await companion.logs.refresh(companion.logs.entries)
            return entries

        locate = None if folder is None else self._read(lambda: self._watcher.locator(Path(folder)))
        return [reading.save(each, locate) for each in self._run(refresh())]

    def _log_names(self) -> set[Path]:
        return self._read(self._watcher.log_names)

    def get(self) -> Object:
        """Returns the job's object as it is now, or as it last was."""
        self._path()  # Raises if there is no job object.
        self._run(waiting.look(self._watcher))
        return self._read(lambda: copy.deepcopy(self._watcher.state.roots[self.uid]))

    def objects(self) -> list[Object]:
        """Returns the job, what it owns on the way to its pods, and the pods, as last seen."""
        state = self._watcher.state
        with contextlib.suppress(_errors.ClusterError):
            self._run(waiting.look(self._watcher))

        def gather() -> list[Object]:
            pods = {pod.uid: pod.pod for member in state.replicas.in_order() for pod in member.pods}
            found = {**state.roots, **state.owned, **pods}.values()
            # Not deepcopy, after which the pods would still share their equal parts.
            return [orjson.loads(orjson.dumps(each)) for each in found]

        return self._read(gather)

    def events(self) -> list[_values.Event]:
        """Returns all events about those objects, oldest first; none if they are forbidden."""

        async def gather() -> list[_values.Event]:
            with contextlib.suppress(_errors.ClusterError):
                await waiting.look(self._watcher)
            listed = {objects.uid(each): each for each in await self._watcher.events_about()}
            return [events.read(each) for each in (self._watcher.state.events | listed).values()]

        return sorted(self._run(gather()), key=lambda event: event.at or 0)

    def patch(self, patch: Object) -> Object:
        """Changes the job with a merge patch."""
        arguments.check("patch", patch, Mapping, "a dict of the fields to change", optional=False)
        tied = {**patch, "metadata": {**patch.get("metadata", {}), "uid": self.uid}}
        return self._run(self._watcher.session.api.call("PATCH", self._path(), tied))

    def delete(
        self, timeout: Duration | None = None, *, delete_all: bool = False
    ) -> _values.Cleanup:
        """Deletes the job and the companions that its run made, and waits until the pods are gone.

        A companion that another job uses is kept. So, on a real cluster, is a claim or anything
        cluster-scoped. What does not go is reported as leaked, and a second call tries again.

        Args:
            timeout: By default it waits for up to two minutes, but not for what is overdue.
            delete_all: Removes the claims and cluster-scoped companions too.

        Raises:
            ClusterError: A job that was not submitted from here cannot be deleted.
        """
        if self._cleanup is not None and not (delete_all and self._cleanup.kept):
            return self._cleanup
        watcher, limit = self._watcher, arguments.limit("timeout", timeout)
        removal = cleanup.Removal(watcher.session, limit, delete_all=delete_all or self._delete_all)

        async def remove() -> _values.Cleanup:
            if not self.submitted:
                await waiting.look(watcher)
            found = cleanup.jobs_of(watcher)
            if self._companions is None:
                self._companions = await companions.of_jobs(watcher.session, found)
            place = (watcher.state.kind.resource, self.namespace)
            jobs = [creation.Creation(*place, objects.name(obj), objects.uid(obj)) for obj in found]
            return await removal.run(watcher, jobs, self._companions)

        with self._connection.cleaning_up():
            try:
                result = self._run(remove())
            except KeyboardInterrupt:
                if self.submitted:
                    command = self.delete_command
                    _logger.warning("The clean-up of %r is abandoned. To finish: %s", self, command)
                raise
            if removal.refusal is not None and not self.submitted:
                raise removal.refusal
            self._cleanup = None if result.leaked else result
        return result

    def _path(self) -> str:
        if not self.uid:
            raise _errors.UsageError("Pods picked by a selector have no job; see `objects()`.")
        state = self._watcher.state
        return state.kind.resource.path(self.namespace, objects.name(state.roots[self.uid]))

    def _wait(
        self,
        goal: goals.Success,
        deadlines: _values.Deadlines,
        on_progress: Callable[[Progress], object] | None,
        until: Callable[[Progress], bool] | None = None,
    ) -> Diagnosis:
        arguments.check("on_progress", on_progress, Callable, "a function")
        wait = waiting.Wait(self._watcher, goal, deadlines, reports=bool(on_progress or until))
        while isinstance(news := self._next(wait), Progress):
            if on_progress is not None:
                on_progress(news)
            if until is not None and until(news):
                return self.diagnose()
        if news.is_met:
            return news.diagnosis
        if news.diagnosis.verdict is _values.Verdict.TIMED_OUT:
            raise _errors.JobTimeout(news.diagnosis)
        raise _errors.JobFailed(news.diagnosis)

    def _next(self, wait: waiting.Wait) -> Progress | waiting.End:
        try:
            news = self._run(wait.next())
        except Exception:
            self._was_given_up = True
            raise
        by_default = isinstance(news, waiting.End) and news.by_default
        self._was_given_up = by_default and self._read(lambda: self._watcher.state.may_be_running)
        return news

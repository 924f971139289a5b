"""Runs the warm-ups and trials of points, a limited number at once."""

import concurrent.futures
import dataclasses
import secrets
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from dist_test import _values
from dist_test._bench import measurements, metrics, points, replica_sets
from dist_test._manifest import loading
from dist_test._process import interrupts
from dist_test._results import results
from dist_test._running import runs

if TYPE_CHECKING:
    from dist_test._cluster import Cluster


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlannedRun:
    """A trial, or with no `trial` a warm-up."""

    point: points.Point
    case: results.Case
    trial: int | None


@dataclasses.dataclass(frozen=True)
class FinishedRun:
    """A run's result, with its times and metrics."""

    run: PlannedRun
    result: results.Result
    values: dict[str, float]

    def as_trial(self, number: int) -> measurements.Trial:
        result = self.result
        return measurements.Trial(
            number=number,
            outcome=result.outcome,
            job=result.diagnosis.name if result.diagnosis else "",
            message=result.problem.message if result.problem else "",
            values={} if result.problem else self.values,
        )


def runs_of(point: points.Point, label: str, done: Collection[int]) -> list[PlannedRun]:
    """Returns the trials that are not done, after the warm-ups if there are any such trials."""
    method = point.method
    trials = [
        PlannedRun(point=point, case=_case(point.name, label, n, method.trials), trial=n)
        for n in range(1, method.trials + 1)
        if n not in done
    ]
    name, label = f"{point.name} warm-up", f"{label}-warmup"
    warmups = [
        PlannedRun(point=point, case=_case(name, label, n, method.warmups), trial=None)
        for n in range(1, method.warmups + 1)
    ]
    return [*warmups, *trials] if trials else []


def _case(name: str, label: str, number: int, count: int) -> results.Case:
    if count == 1:
        return results.Case(name, label)
    # The others may be running at the same time, or have passed before the sweep was resumed.
    return results.Case(name, label, number, spared_trials=count)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Runner:
    """Runs on worker threads, and hands each finished run to the calling thread."""

    cluster: "Cluster"
    settings: runs.Settings
    listener: runs.RunListener
    at_once: int
    _stop: threading.Event = dataclasses.field(default_factory=threading.Event, init=False)

    def run_all(
        self, planned: Sequence[PlannedRun], on_finished: Callable[[FinishedRun], None]
    ) -> None:
        """Runs them in order. On an error or interrupt, jobs under way are first cleaned up."""
        pool = concurrent.futures.ThreadPoolExecutor(self.at_once, "bench")
        try:
            for finished in interrupts.as_completed(self._submit(pool, planned)):
                on_finished(finished)
        finally:
            self._stop.set()
            with interrupts.postponed(self.listener.note):
                pool.shutdown(cancel_futures=True)

    def _submit(
        self, pool: concurrent.futures.Executor, planned: Sequence[PlannedRun]
    ) -> list[concurrent.futures.Future[FinishedRun]]:
        futures = []
        warmups: dict[str, list[concurrent.futures.Future[FinishedRun]]] = {}
        for position, run in enumerate(planned, 1):
            own_warmups = warmups.setdefault(run.point.name, [])
            after = own_warmups if run.trial else ()
            futures.append(pool.submit(self._run, run, after, f"{position} of {len(planned)}"))
            if not run.trial:
                own_warmups.append(futures[-1])
        return futures

    def _run(
        self,
        run: PlannedRun,
        warmups: Sequence[concurrent.futures.Future[FinishedRun]],
        position: str,
    ) -> FinishedRun:
        # The warm-ups were queued before this run, so waiting for them cannot deadlock.
        warmed_up = [not warmup.result().result.problem for warmup in warmups]
        self._check_stop()
        if not all(warmed_up):
            skipped = results.Problem.skipped("not run, because its warm-up failed")
            return FinishedRun(run, results.Result(case=run.case, problem=skipped), {})
        self.listener.note(f"Run {position}: {run.case}")
        values: dict[str, float] = {}

        def check(live: runs.Live) -> _values.Diagnosis:
            diagnosis = self._stoppable(live).wait()
            values.update(_measure(live, diagnosis, run.point.method))
            return diagnosis

        result = runs.run(
            self.cluster,
            run.case,
            self._spec(run.point),
            self._settings_for(run.point.method),
            check=check,
            listener=self.listener,
        )
        return FinishedRun(run, result, values)

    def _spec(self, point: points.Point) -> loading.Spec:
        workload = point.workload
        if not isinstance(workload, replica_sets.ReplicaSet):
            return workload
        # The replicas name one another, so a suffix must go in before they are made.
        suffix = "" if self.settings.keep_name else f"-{secrets.token_hex(3)[:5]}"
        return dataclasses.replace(workload, prefix=workload.prefix + suffix).objects()

    def _settings_for(self, method: points.Method) -> runs.Settings:
        if method.timeout is None:
            return self.settings
        deadlines = dataclasses.replace(self.settings.deadlines, timeout=method.timeout)
        return dataclasses.replace(self.settings, deadlines=deadlines)

    def _stoppable(self, live: runs.Live) -> runs.Live:
        def on_progress(progress: _values.Progress) -> None:
            self._check_stop()
            if live.on_progress:
                live.on_progress(progress)

        return dataclasses.replace(live, on_progress=on_progress)

    def _check_stop(self) -> None:
        if self._stop.is_set():
            raise interrupts.Interrupted


def _measure(
    live: runs.Live, diagnosis: _values.Diagnosis, method: points.Method
) -> dict[str, float]:
    logs = _last_logs(live.job.save_logs(), diagnosis) if method.metrics else ()
    try:
        return metrics.times(diagnosis) | metrics.read(method.metrics, logs)
    except metrics.Unreadable as error:
        is_unscripted = diagnosis.simulated and isinstance(error, metrics.Absent)
        hint = "; a simulated container prints only what a scenario says" if is_unscripted else ""
        raise runs.CheckFailed(f"{error}{hint}", diagnosis) from None


def _last_logs(
    saved: Sequence[_values.LogFile], diagnosis: _values.Diagnosis
) -> Iterator[metrics.ReplicaLog]:
    latest = {log.replica: log for log in sorted(saved, key=lambda log: log.attempt) if log.main}
    for replica in diagnosis.replicas:
        # A Job without indexes replaces a failed pod with one of another name.
        if replica.state == "failed" and replica.index is None:
            continue
        has_run = any(span.state == "running" for span in replica.timeline)
        if log := latest.get(replica.name):
            yield metrics.ReplicaLog(replica.name, replica.role, log.path, log.gap)
        elif has_run or replica.state == "succeeded":
            yield metrics.ReplicaLog(replica.name, replica.role, None, "none of it could be read")

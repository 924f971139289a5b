"""Submits a job, waits for it, saves what is known of it and cleans up, come what may."""

import contextlib
import copy
import dataclasses
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dist_test import _errors, _values
from dist_test._manifest import loading
from dist_test._process import interrupts
from dist_test._results import artifacts, credentials, private_logs, results

if TYPE_CHECKING:
    from dist_test._cluster import Cluster, Job


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """How to run a job.

    Attributes:
        keep: Leaves the job on the cluster.
        keep_name: As for `Cluster.submit`, and so are `fresh_claims` and `delete_all`.
        artifacts_path: The folder under which each case gets a folder of its own.
        redactor: Knows the command line's credentials. A template may put a `--param` where
            nothing in the manifest marks it as one.
    """

    deadlines: _values.Deadlines = dataclasses.field(default_factory=_values.Deadlines)
    keep: bool = False
    keep_name: bool | None = None
    fresh_claims: bool = False
    delete_all: bool = False
    artifacts_path: Path | None = None
    redactor: credentials.Redactor = dataclasses.field(default_factory=credentials.Redactor)


class RunListener:
    """Is told how a run goes. This one does nothing with it."""

    def note(self, message: str) -> None:
        """A step was taken."""

    def ran_locally(self, job: "Job") -> None:
        """Its containers ran as processes, and it is about to be deleted."""

    @contextlib.contextmanager
    def watching(self, job: "Job") -> Iterator[Callable[[_values.Progress], object] | None]:
        """Encloses the wait, and gives the callback for its progress."""
        yield None


@dataclasses.dataclass(frozen=True)
class Live:
    """A job in the middle of its run, as a check gets it."""

    cluster: "Cluster"
    job: "Job"
    deadlines: _values.Deadlines
    on_progress: Callable[[_values.Progress], object] | None

    def wait(self) -> _values.Diagnosis:
        """Waits for success, within the run's deadlines."""
        return self.job.wait(**dataclasses.asdict(self.deadlines), on_progress=self.on_progress)


class CheckFailed(AssertionError):
    """A check's objection to a job that it has a diagnosis of."""

    def __init__(self, message: str, diagnosis: _values.Diagnosis) -> None:
        super().__init__(message)
        self.diagnosis = diagnosis


# A case passes if its check returns. It fails on JobError or AssertionError.
Check = Callable[[Live], _values.Diagnosis | None]


def run(
    cluster: "Cluster",
    case: results.Case,
    spec: loading.Spec,
    settings: Settings,
    *,
    check: Check = Live.wait,
    listener: RunListener | None = None,
) -> results.Result:
    """Runs one job. It raises nothing: an error, or an interrupt, is the result's problem."""
    this = _Run(cluster, case, settings, listener or RunListener())

    def submit() -> "Job":
        manifest = loading.load(spec)
        return cluster.submit(
            manifest,
            keep_name=settings.keep_name,
            log_dir=this.begin_artifacts(manifest.objects),
            fresh_claims=settings.fresh_claims,
            delete_all=settings.delete_all,
            hold=True,
            timeout=settings.deadlines.timeout,
            queue_timeout=settings.deadlines.queue_timeout,
            start_timeout=settings.deadlines.start_timeout,
            on_hold=listener.note if listener else None,
        )

    return this.through(submit, check)


def attend(
    cluster: "Cluster",
    case: results.Case,
    job: "Job",
    settings: Settings,
    *,
    check: Check = Live.wait,
    listener: RunListener | None = None,
) -> results.Result:
    """Like `run`, for a job that something else created, and which is therefore left in place."""
    return _Run(cluster, case, settings, listener or RunListener()).through(lambda: job, check)


class _Run:
    def __init__(
        self, cluster: "Cluster", case: results.Case, settings: Settings, listener: RunListener
    ) -> None:
        self._cluster = cluster
        self._settings = settings
        self._listener = listener
        self._job: Job | None = None
        self._redactor = copy.deepcopy(settings.redactor)  # Runs may be side by side.
        self._private: private_logs.PrivateLogs | None = None
        self._copying = contextlib.ExitStack()
        self._result = results.Result(case=case)

    def begin_artifacts(self, objects: Sequence[_values.Object]) -> Path | None:
        """Saves the manifest, and returns where the logs are to be written as they come."""
        if not (folder := self._result.artifacts):
            return None
        artifacts.save_manifest(folder, objects, self._redactor)
        if not self._redactor.knows_any:
            return folder / artifacts.LOGS
        # Among the artifacts, a kill would leave them raw, as would lines printed in clean-up.
        self._private = private_logs.PrivateLogs(folder / artifacts.LOGS, self._redactor)
        self._copying.enter_context(self._private.copied_as_they_grow())
        return self._private.path

    def through(self, obtain: Callable[[], "Job"], check: Check) -> results.Result:
        began = time.monotonic()
        with self._recording_problems(), self._copying:
            self._start_and_check(obtain, check)
        self._update(seconds=time.monotonic() - began)
        if job := self._job:
            with self._recording_problems(), interrupts.postponed(self._listener.note):
                with self._warning_on_errors("could not save all that is known of the job"):
                    self._save(job)
                if job.submitted:
                    with self._warning_on_errors(f"{_named(job)} may still be on the cluster"):
                        self._clean_up(job)
                if (root := self._settings.artifacts_path) and (folder := self._result.artifacts):
                    # Logs grow until the job is gone. If this fails, the next run sets them aside.
                    with contextlib.suppress(OSError, _errors.DistTestError):
                        artifacts.list_logs(root, folder, job)
            with contextlib.suppress(_errors.DistTestError):
                self._redactor.read(job.submitted or job.objects())
        return dataclasses.replace(self._redactor.hide(self._result), case=self._result.case)

    def _start_and_check(self, obtain: Callable[[], "Job"], check: Check) -> None:
        if root := self._settings.artifacts_path:
            self._update(artifacts=artifacts.prepare(root, self._result.case, self._listener.note))
        self._update(cluster=self._cluster.mode)
        self._job = job = obtain()
        if self._private:
            weakref.finalize(job, self._private.remove)  # A job that is kept goes on logging.
        self._listener.note(f"{'Created' if job.submitted else 'Found'} {_named(job)}")
        with self._listener.watching(job) as on_progress:
            if on_progress and self._result.cluster == "local":
                on_progress = self._with_early_advice(on_progress)
            live = Live(self._cluster, job, self._settings.deadlines, on_progress)
            self._update(diagnosis=check(live))

    def _with_early_advice(
        self, show: Callable[[_values.Progress], object]
    ) -> Callable[[_values.Progress], None]:
        """The wait for a missing object takes real minutes here, so its advice comes first."""
        from dist_test._diagnosis import assumptions  # It would slow `--help`.

        has_advised = False

        def on_progress(progress: _values.Progress) -> None:
            nonlocal has_advised
            show(progress)
            if not has_advised and assumptions.is_missing_an_object(progress.summary):
                has_advised = True
                self._listener.note(
                    "The job names an object that the embedded cluster lacks. Unless one of its "
                    f"pods creates that, press Ctrl-C and add it; or, {assumptions.FLAG}."
                )

        return on_progress

    def _save(self, job: "Job") -> None:
        diagnosis = self._result.diagnosis or job.diagnose()
        self._update(diagnosis=diagnosis)
        if self._result.cluster == "local":
            self._listener.ran_locally(job)
        if folder := self._result.artifacts:
            if not job.submitted:  # None of its logs is among the artifacts yet.
                self._private = private_logs.PrivateLogs(folder / artifacts.LOGS, self._redactor)
            events, logs = artifacts.save_job(folder, job, diagnosis, self._redactor, self._private)
            self._update(events=events, logs=logs)

    def _clean_up(self, job: "Job") -> None:
        if self._settings.keep:
            self._listener.note(f"Kept {_named(job)}. To remove it: {job.delete_command}")
            return
        if job.is_left_running:
            self._warn(f"{_named(job)} is left running. To remove it: {job.delete_command}")
            return
        self._update(cleanup=(cleanup := job.delete()))
        self._warn(*(f"left on the cluster: {leak}" for leak in cleanup.leaked))
        if not cleanup.leaked:
            self._listener.note(f"Deleted {_named(job)}")
        for kept in cleanup.kept:
            self._listener.note(f"Kept {kept}")
        if cleanup.kept:
            command = job._delete_command(delete_all=True)
            self._listener.note(f"To remove what was kept, once nothing uses it: {command}")

    @contextlib.contextmanager
    def _recording_problems(self) -> Iterator[None]:
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            self._update(problem=results.Problem.of(error))
            if isinstance(error, _errors.JobError | CheckFailed):
                self._update(diagnosis=error.diagnosis)

    @contextlib.contextmanager
    def _warning_on_errors(self, consequence: str) -> Iterator[None]:
        """Trouble after the verdict neither changes it nor skips the steps that follow."""
        try:
            yield
        except Exception as error:
            self._warn(f"{consequence}: {results.Problem.of(error).message}")
        except KeyboardInterrupt:
            self._warn(f"{consequence}: the clean-up was interrupted")
            raise

    def _warn(self, *warnings: str) -> None:
        self._update(warnings=(*self._result.warnings, *warnings))

    def _update(self, **fields: Any) -> None:
        self._result = dataclasses.replace(self._result, **fields)


def _named(job: "Job") -> str:
    return f"{job.kind} {job.namespace}/{job.name}"

"""Runs cases on a cluster, several at once, and leaves nothing behind."""

import concurrent.futures
import contextlib
import dataclasses
import http
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import dist_test
from dist_test._jobs import creation
from dist_test._process import interrupts
from dist_test._results import results
from dist_test._running import runs
from dist_test._suites import case_runs, catalog
from dist_test._values import Object

DEFAULT_IMAGE = "python:3.12-slim"


@dataclasses.dataclass(frozen=True, kw_only=True)
class SuiteSettings:
    """How to run the suites.

    Attributes:
        name: What the names of the jobs start with. Trials of a case use the same name again.
        namespace: By default the cluster's. If it is missing it is made, and removed if empty.
        patience: How many seconds one expectation may take.
        parallel: How many cases may run at once, where time is not simulated.
    """

    name: str = "suite"
    namespace: str | None = None
    image: str = DEFAULT_IMAGE
    patience: float = 180
    trials: int = 1
    parallel: int = 1
    artifacts_path: Path | None = None


def planned(cases: Sequence[catalog.SuiteCase], settings: SuiteSettings) -> list[results.Case]:
    """Names each result to come. Those of a suite share a label, and so a JUnit file."""
    return [_label(case, number) for number in _trial_numbers(settings) for case in cases]


def run(
    cluster: "dist_test.Cluster",
    cases: Sequence[catalog.SuiteCase],
    settings: SuiteSettings,
    report: Callable[[results.Result], None],
    placed: Callable[[results.Case], results.Case] = lambda label: label,
) -> None:
    """Reports each result, in the caller's thread. What `report` raises ends the run.

    Args:
        placed: Gives each of the `planned` cases the folder that it may write to.
    """
    _require_operator(cluster)
    namespace = settings.namespace or cluster.namespace
    runner = _Runner(cluster, dataclasses.replace(settings, namespace=namespace))
    # One case's jump in simulated time would use up the patience of the others.
    threads = 1 if cluster.mode == "simulated" else settings.parallel
    with _namespace(cluster, namespace):
        pool = concurrent.futures.ThreadPoolExecutor(threads)
        try:
            for number in _trial_numbers(settings):
                futures = [
                    pool.submit(runner.run, case, placed(_label(case, number))) for case in cases
                ]
                for result in interrupts.as_completed(futures):
                    report(result)
        finally:
            runner.cancelled.set()
            with interrupts.postponed():
                pool.shutdown(cancel_futures=True)


class _Runner:
    def __init__(self, cluster: "dist_test.Cluster", settings: SuiteSettings) -> None:
        self.cancelled = threading.Event()
        self._cluster = cluster
        self._settings = settings

    def run(self, case: catalog.SuiteCase, label: results.Case) -> results.Result:
        began = time.monotonic()
        result = results.Result(case=label, cluster=self._cluster.mode)
        try:
            if why := case.why_skip(self._cluster):
                return dataclasses.replace(result, problem=results.Problem.skipped(why))
            if case.submits:
                return self._submit_and_check(case, label)
            self._check_unsubmitted(case)
        except (AssertionError, dist_test.DistTestError) as error:
            result = dataclasses.replace(result, problem=results.Problem.of(error))
        return dataclasses.replace(result, seconds=time.monotonic() - began)

    def _submit_and_check(self, case: catalog.SuiteCase, label: results.Case) -> results.Result:
        case_run = self._case_run(case)
        result = runs.run(
            self._cluster,
            label,
            case_run.manifest,
            runs.Settings(keep_name=True, artifacts_path=self._settings.artifacts_path),
            check=lambda live: case.check(dataclasses.replace(case_run, job=live.job)),
        )
        if result.problem is None:
            # Many cases make their job fail on purpose, so its diagnosis would mislead.
            return dataclasses.replace(result, diagnosis=None)
        if result.cleanup:
            with contextlib.suppress(dist_test.ClusterError):
                case_run.delete_orphans()
        return result

    def _check_unsubmitted(self, case: catalog.SuiteCase) -> None:
        case_run = self._case_run(case)
        if case_run.exists():
            raise dist_test.UsageError(f"a job named {case_run.name} exists; choose another name")
        try:
            case.check(case_run)
        finally:
            if case_run.exists():
                case_run.delete("Background")

    def _case_run(self, case: catalog.SuiteCase) -> case_runs.CaseRun:
        settings = self._settings
        name = f"{settings.name}-{catalog.CASES.index(case) + 1}"
        return case_runs.CaseRun(
            cluster=self._cluster,
            shape=case.shape,
            manifest=case.shape.manifest(name, str(settings.namespace), settings.image),
            patience=settings.patience,
            cancelled=self.cancelled,
        )


def _label(case: catalog.SuiteCase, number: int | None) -> results.Case:
    return results.Case(case.id, case.suite, number, folder=case.id)


def _trial_numbers(settings: SuiteSettings) -> Sequence[int | None]:
    return range(1, settings.trials + 1) if settings.trials > 1 else [None]


def _require_operator(cluster: "dist_test.Cluster") -> None:
    served = case_runs.find(cluster, "/apis/kubeflow.org/v1") or {"resources": ()}
    if not any(resource["name"] == "tfjobs" for resource in served["resources"]):
        raise dist_test.UsageError(
            f"{cluster.server} serves no TFJobs. Install Kubeflow's training operator, "
            "or add --fake to try the suites without a cluster."
        )


@contextlib.contextmanager
def _namespace(cluster: "dist_test.Cluster", name: str) -> Iterator[None]:
    """Makes a missing namespace for all cases, or the first to end would remove it."""
    path = f"/api/v1/namespaces/{name}"
    try:
        exists = bool(case_runs.find(cluster, path))
    except dist_test.ApiError as error:
        if error.code != http.HTTPStatus.FORBIDDEN:
            raise
        exists = True  # Whoever is confined to a namespace may well not read it.
    made = None
    try:
        if not exists:
            with interrupts.postponed():
                made = _create_namespace(cluster, name)
        yield
    finally:
        if made:
            with interrupts.postponed():
                cluster._remove_namespace(made)


def _create_namespace(cluster: "dist_test.Cluster", name: str) -> Object | None:
    """Returns None if someone else has made it meanwhile, as a second run of the suites may."""
    run_id = secrets.token_hex(8)
    metadata = {"name": name, "annotations": {creation.RUN: run_id}}
    try:
        return cluster.request("POST", "/api/v1/namespaces", {"metadata": metadata})
    except dist_test.ApiError as error:
        if error.code != http.HTTPStatus.CONFLICT:
            raise
    found = cluster.request("GET", f"/api/v1/namespaces/{name}")
    return found if creation.run_of(found) == run_id else None

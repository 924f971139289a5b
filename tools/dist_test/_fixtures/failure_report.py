"""Finds out, for the report of a failed test, what became of its jobs."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import dist_test
from _dist_test_formats import terminal
from dist_test._fixtures import namespaces
from dist_test._results import artifacts, credentials, recording, text

_MOST_JOBS = 10


def folder_name(test: str, all_tests: Iterable[str]) -> str:
    """Keeps `test[<2]` and `test[>2]` apart, or one would replace the other's files."""
    name = text.file_name(test)
    is_shared = any(other != test and text.file_name(other) == name for other in all_tests)
    return f"{name}-{zlib.crc32(test.encode()):08x}" if is_shared else name


def report(
    cluster: "dist_test.Cluster", *, everywhere: bool, told: str, folder: Path | None
) -> str:
    """Returns the diagnoses that the test's own error, `told`, does not hold already.

    Args:
        everywhere: The whole cluster is the test's, and not just one namespace.
        folder: Gets each job's artifacts.
    """
    parts: list[str] = []
    try:
        jobs = list({job.uid: job for job in _jobs(cluster, everywhere)}.values())
        cases = recording.cases_of([f"{job.kind.lower()}-{job.name}" for job in jobs])
        for job, case in list(zip(jobs, cases, strict=True))[:_MOST_JOBS]:
            diagnosis = job.diagnose()
            if diagnosis.summary not in told:
                parts.append(
                    credentials.Redactor(job.submitted or job.objects()).hide(str(diagnosis))
                )
            if folder:
                saved = artifacts.prepare(folder, case)
                artifacts.save_job(saved, job, diagnosis, credentials.Redactor())
                artifacts.list_logs(folder, saved, job)
                parts.append(f"Saved logs and more in {saved}")
        if len(jobs) > _MOST_JOBS:
            parts.append(f"There are {len(jobs) - _MOST_JOBS} more jobs.")
    except Exception as error:  # Whatever goes wrong here, the test's own failure must be shown.
        parts.append(f"Could not diagnose every job: {error}")
    return terminal.printable("\n\n".join(parts))


def _jobs(cluster: "dist_test.Cluster", everywhere: bool) -> Iterator["dist_test.Job"]:
    """Yields the test's own handles last, for they have logs of pods that are gone."""
    for namespace in namespaces.all_names(cluster) if everywhere else [cluster.namespace]:
        if not namespace.startswith("kube-"):
            yield from cluster.jobs(namespace=namespace)
    yield from cluster.submitted

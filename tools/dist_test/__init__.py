"""Starts, waits for, diagnoses and stops distributed jobs on any Kubernetes cluster.

Example:
    with dist_test.connect() as cluster, cluster.submit("tfjob.yaml") as job:
        job.wait(timeout="2h")
        print(job.logs("worker", 0))
"""

from typing import TYPE_CHECKING

from dist_test._api.resources import Resource
from dist_test._errors import (
    ApiError,
    ClusterError,
    DistTestError,
    JobError,
    JobFailed,
    JobNotFound,
    JobTimeout,
    ManifestError,
    UsageError,
)
from dist_test._kinds.kind import JobKind
from dist_test._values import (
    Cleanup,
    Diagnosis,
    Event,
    Failure,
    LogFile,
    LogLine,
    Progress,
    Replica,
    Span,
    Verdict,
)

if TYPE_CHECKING:
    from dist_test._cluster import Cluster, Job, Overrides, connect

__all__ = [
    "ApiError",
    "Cleanup",
    "Cluster",
    "ClusterError",
    "Diagnosis",
    "DistTestError",
    "Event",
    "Failure",
    "Job",
    "JobError",
    "JobFailed",
    "JobKind",
    "JobNotFound",
    "JobTimeout",
    "LogFile",
    "LogLine",
    "ManifestError",
    "Overrides",
    "Progress",
    "Replica",
    "Resource",
    "Span",
    "UsageError",
    "Verdict",
    "connect",
]


def __getattr__(name: str) -> object:
    # These bring in aiohttp, which `--help` and tests without our fixtures can do without.
    if name in ("Cluster", "Job", "Overrides", "connect"):
        from dist_test import _cluster

        return getattr(_cluster, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

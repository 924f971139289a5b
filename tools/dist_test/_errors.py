"""Every error that the library raises, each with the exit status of the command line."""

from dist_test import _values


class DistTestError(Exception):
    """The base of them all. The message names the cause, and needs no traceback."""

    @property
    def exit_status(self) -> int:
        return 1


class UsageError(DistTestError, ValueError):
    """An argument is wrong, or names something that is not there."""

    @property
    def exit_status(self) -> int:
        return 2


class ManifestError(UsageError):
    """A manifest cannot be read, holds no job, or is refused by the cluster."""


class JobNotFound(UsageError):
    """The cluster has no job of that name."""


class ClusterError(DistTestError):
    """The cluster is not configured, cannot be reached, or denies access."""

    @property
    def exit_status(self) -> int:
        return 4


class ApiError(ClusterError):
    """The API server refused a request.

    Attributes:
        code: The HTTP status.
        status: The Status object of the answer, or an empty dict.
    """

    def __init__(self, message: str, code: int, status: _values.Object) -> None:
        super().__init__(message, code, status)
        self.code = code
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


class JobError(DistTestError):
    """A wait ended without what it waited for. `diagnosis` says why."""

    def __init__(self, diagnosis: _values.Diagnosis) -> None:
        super().__init__(diagnosis)
        self.diagnosis = diagnosis

    @property
    def exit_status(self) -> int:
        return self.diagnosis.verdict.exit_status or 1


class JobFailed(JobError):
    """The job failed, is stuck for good, was deleted, or was found invalid by its operator."""


class JobTimeout(JobError, TimeoutError):
    """A deadline passed. The job is still on the cluster."""

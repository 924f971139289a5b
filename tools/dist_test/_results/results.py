"""The result of one test case, which is most often one run of one job."""

import dataclasses
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from _dist_test_formats.errors import FormatError
from dist_test import _errors, _values
from dist_test._process import interrupts

FORMAT_VERSION = 1
LOST_CLUSTER_STATUS = _errors.ClusterError().exit_status
INTERNAL_ERROR_STATUS = 70  # EX_SOFTWARE: it must not be taken for a verdict on the job.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Problem:
    """Why a case did not pass.

    Attributes:
        outcome: A "failure" is a verdict on the job; an "error" kept the job from being judged.
        cause: A word for programs, such as "oom_killed" or "ManifestError".
        message: A line or two.
        details: The whole report, if there is more to say.
    """

    outcome: Literal["failure", "error", "skipped"]
    cause: str
    message: str
    details: str = ""
    exit_status: int = 1

    @classmethod
    def of(cls, error: BaseException) -> Self:
        """Says what an exception means for a case. An AssertionError is a check that failed."""
        cause, message = type(error).__name__, str(error)
        match error:
            case _errors.JobError(diagnosis=found):
                return cls(
                    outcome="error" if found.verdict is _values.Verdict.INVALID else "failure",
                    cause=found.cause or found.verdict.value,
                    message=found.summary,
                    details=str(found),
                    exit_status=error.exit_status,
                )
            case AssertionError():
                return cls(outcome="failure", cause="check_failed", message=message)
            case KeyboardInterrupt():
                stop = interrupts.of(error)
                cause, message, status = "interrupted", str(stop), stop.exit_status
            case _errors.DistTestError():
                status = error.exit_status
            case FormatError() | OSError(filename=str()):  # A file of the user's is at fault.
                status = 2
            case _:
                return cls(
                    outcome="error",
                    cause=cause,
                    message=f"dist-test itself failed: {cause}: {message}",
                    details="".join(traceback.format_exception(error)),
                    exit_status=INTERNAL_ERROR_STATUS,
                )
        return cls(outcome="error", cause=cause, message=message, exit_status=status)

    @classmethod
    def skipped(cls, reason: str) -> Self:
        return cls(outcome="skipped", cause="skipped", message=reason, exit_status=0)

    @property
    def is_internal(self) -> bool:
        """Whether this is a fault of ours, whose details are a traceback."""
        return self.exit_status == INTERNAL_ERROR_STATUS


@dataclasses.dataclass(frozen=True)
class Case:
    """Names a test case.

    Attributes:
        name: What people know it by: a spec's path, or a test's name.
        label: Names its JUnit file and folder among the artifacts. Trials share one.
        trial: Counts from 1; None if there is only one.
        spec: The absolute path of the file that this case alone runs, if there is one.
        folder: Names its folder in the place of `label`, and starts with that.
        spared_trials: The first trial clears the folders of all others, but for this many.
    """

    name: str
    label: str
    trial: int | None = None
    _: dataclasses.KW_ONLY
    spec: str = ""
    folder: str = dataclasses.field(default="", compare=False)
    spared_trials: int = 0

    def __str__(self) -> str:
        return self.name if self.trial is None else f"{self.name} (trial {self.trial})"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    """The result of one case. It passed if it has no `problem`.

    Attributes:
        diagnosis: None if no job was created.
        seconds: Real time, whatever the cluster's clock says.
        cluster: "real", "simulated" or "local"; None if none was reached.
        warnings: About the run, beside those of the diagnosis.
        cleanup: None if nothing was to be deleted.
        artifacts: The folder of this case's files. Only with one are `events` and `logs` filled.
    """

    case: Case
    problem: Problem | None = None
    diagnosis: _values.Diagnosis | None = None
    seconds: float = 0
    cluster: str | None = None
    warnings: tuple[str, ...] = ()
    cleanup: _values.Cleanup | None = None
    artifacts: Path | None = None
    events: tuple[_values.Event, ...] = ()
    logs: tuple[_values.LogFile, ...] = ()

    @property
    def outcome(self) -> Literal["passed", "failure", "error", "skipped"]:
        return self.problem.outcome if self.problem else "passed"

    @property
    def exit_status(self) -> int:
        return self.problem.exit_status if self.problem else 0

    @property
    def simulated(self) -> bool:
        return self.cluster == "simulated"

    @property
    def assumed(self) -> tuple[str, ...]:
        return self.diagnosis.assumed if self.diagnosis else ()

    @property
    def report(self) -> str:
        """All that there is to tell a person, as it came from the cluster."""
        if self.problem is None:
            return str(self.diagnosis or "")
        problem = self.problem
        if problem.details and not problem.is_internal:
            return problem.details
        found = [str(self.diagnosis)] if self.diagnosis else []
        return "\n\n".join([problem.message, *found])

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.case.name,
            "trial": self.case.trial or 1,
            "outcome": self.outcome,
            "exit_status": self.exit_status,
            "message": self.problem.message if self.problem else self.report.partition("\n")[0],
            "cluster": self.cluster,
            "simulated": self.simulated,
            "seconds": round(self.seconds, 3),
            "diagnosis": self.diagnosis and self.diagnosis.to_dict(),
            "assumed": self.assumed,
            "warnings": self.warnings,
            "cleanup": self.cleanup and dataclasses.asdict(self.cleanup),
            "artifacts": self.artifacts and str(self.artifacts),
        }


def exit_status(results: Iterable[Result]) -> int:
    """Returns the status of a command with several cases: the highest of theirs."""
    return max((result.exit_status for result in results), default=0)

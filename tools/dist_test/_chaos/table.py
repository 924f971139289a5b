"""The table of which losses a job survived."""

from collections.abc import Mapping

from dist_test._chaos import losses
from dist_test._report import figures
from dist_test._results import results

_SURVIVED = {"passed": "yes", "failure": "no"}


def render(
    baseline: results.Result, outcomes: Mapping[losses.Loss, results.Result]
) -> figures.Table:
    rows = [("nothing", *_cells(baseline))]
    rows += [(str(loss), *_cells(result)) for loss, result in outcomes.items()]
    header = ("LOST", "SURVIVED", "TOOK", "END")
    return figures.Table(title="Losses", header=header, rows=rows)


def _cells(result: results.Result) -> tuple[str, str, str]:
    found = result.diagnosis
    took = "-"
    if found and found.created_at is not None and found.ended_at is not None:
        took = f"{found.ended_at - found.created_at:.0f}s"
    end = result.problem.message.partition("\n")[0] if result.problem else "succeeded"
    return _SURVIVED.get(result.outcome, "unknown"), took, end

"""Results of any size, as a run would leave them, for tests of the report."""

from pathlib import Path

from dist_test import _errors, _values
from dist_test._results import results

_START = 1_800_000_000.0
_END = _START + 600


def job(
    folder: Path,
    name: str,
    *,
    workers: int,
    culprit: int | None = None,
    log: bytes = b"step 1\n",
    event: str = "Started container",
) -> results.Result:
    """Returns the result of a job that succeeded, or in which one worker brought down the rest."""
    log_path = folder / f"{workers}-{culprit}.log"
    log_path.write_bytes(log)
    replicas = tuple(_replica(index, culprit) for index in range(workers))
    failures = {
        replica.index: _values.Failure(
            replica=replica.name, pod=replica.pod, container="c", at=_END
        )
        for replica in replicas
        if culprit is not None
    }
    diagnosis = _values.Diagnosis(
        kind="PyTorchJob",
        name=name,
        namespace="default",
        verdict=_values.Verdict.FAILED if failures else _values.Verdict.SUCCEEDED,
        summary=f"worker-{culprit} was OOMKilled first." if failures else "It succeeded.",
        first_failure=failures.pop(culprit, None),
        followers=tuple(failures.values()),
        replicas=replicas,
        created_at=_START,
        ended_at=_END,
    )
    return results.Result(
        case=results.Case(name, "job"),
        problem=None if diagnosis.succeeded else results.Problem.of(_errors.JobFailed(diagnosis)),
        diagnosis=diagnosis,
        cluster="simulated",
        artifacts=folder,
        events=tuple(
            _values.Event(about=replica.pod, type="Normal", reason="Started", message=event)
            for replica in replicas
        ),
        logs=tuple(
            _values.LogFile(
                replica=one.name, pod=one.pod, container="c", attempt=0, main=True, path=log_path
            )
            for one in replicas
        ),
    )


def _replica(index: int, culprit: int | None) -> _values.Replica:
    end: _values.State = "succeeded" if culprit is None else "failed"
    scheduled, started = _START + index % 60, _START + 60 + index % 90
    return _values.Replica(
        name=f"worker-{index}",
        role="worker",
        index=index,
        pod=f"job-worker-{index}",
        node="node-0",
        state=end,
        timeline=(
            _values.Span(state="queued", start=_START, end=scheduled),
            _values.Span(state="starting", start=scheduled, end=started),
            _values.Span(state="running", start=started, end=_END),
            _values.Span(state=end, start=_END),
        ),
    )

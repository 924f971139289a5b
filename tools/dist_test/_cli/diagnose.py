"""`dist-test diagnose`: how a job stands now, and why."""

from pathlib import Path

import dist_test
from dist_test._cli import clusters, commands, existing, reporting, values
from dist_test._results import results, text

_MOST_ROWS = 40
_LOGS = commands.Option(
    "logs",
    "DIR",
    "Diagnose saved artifacts, or any folder with a log for each replica, with no cluster.",
    parse=values.not_empty,
)


def _execute(invocation: commands.Invocation) -> int:
    diagnoses, errors = (
        _of_files(invocation) if invocation.flags.logs else (_of_jobs(invocation), [])
    )
    for diagnosis in diagnoses:
        if invocation.flags.output == "json":
            invocation.console.json(diagnosis.to_dict())
            continue
        verdict = diagnosis.verdict
        tone = "good" if diagnosis.succeeded else "bad" if verdict.exit_status else "warning"
        label = verdict.replace("_", " ").upper() + (" (simulated)" if diagnosis.simulated else "")
        invocation.console.result(str(diagnosis), label=label, tone=tone)
        if diagnosis.replicas:
            invocation.console.result(f"\nReplicas:\n{_table(diagnosis.replicas)}")
    for error in errors:
        invocation.console.problem(results.Problem.of(error), str(error))
    verdicts = [diagnosis.verdict for diagnosis in diagnoses]
    return max([*(one.exit_status for one in verdicts), *(one.exit_status for one in errors)])


def _of_jobs(invocation: commands.Invocation) -> list[dist_test.Diagnosis]:
    existing.references(invocation)
    with clusters.connected(invocation) as target:
        return [job.diagnose() for job in existing.find_all(invocation, target)]


def _of_files(
    invocation: commands.Invocation,
) -> tuple[list[dist_test.Diagnosis], list[dist_test.UsageError]]:
    from dist_test._kinds import catalog
    from dist_test._results import saved_runs

    if invocation.operands or invocation.flags.selector:
        raise commands.CommandLineError("give a job or --logs, not both")
    folder = Path(invocation.flags.logs).expanduser()
    kinds = catalog.Catalog(clusters.kinds(invocation))
    return saved_runs.diagnose(folder, kinds, invocation.console.progress)


def _table(replicas: tuple[dist_test.Replica, ...]) -> str:
    if len(replicas) > _MOST_ROWS:
        replicas = tuple(sorted(replicas, key=lambda one: one.state in ("running", "succeeded")))
    rows = [
        (one.name, one.state, text.counted(one.restarts, "restart"), one.node or "-", one.detail)
        if one.pod
        else (one.name, one.last_line)
        for one in replicas[:_MOST_ROWS]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(replicas) > len(rows):
        lines.append(f"  and {len(replicas) - len(rows):,} more")
    return "\n".join(lines)


COMMAND = commands.Command(
    name="diagnose",
    summary="Say how a job stands now, what failed first, and what to try.",
    usage=existing.USAGE,
    details="""
        It does not wait. The exit status is that of the verdict, and 0 while there is none.

        Examples:
          dist-test diagnose pytorchjob/resnet
          dist-test diagnose -l team=vision --output json
          dist-test diagnose --logs out/
    """,
    options={"Flags": (existing.SELECTOR, _LOGS, reporting.OUTPUT), "Cluster": clusters.OPTIONS},
    execute=_execute,
)

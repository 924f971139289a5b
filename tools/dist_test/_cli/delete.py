"""`dist-test delete`: removes a job, and confirms that its pods are gone."""

import dataclasses

import dist_test
from _dist_test_formats import durations
from dist_test._cli import clusters, commands, existing, reporting
from dist_test._cli.commands import Option
from dist_test._results import results


def _execute(invocation: commands.Invocation) -> int:
    flags, console = invocation.flags, invocation.console
    references = existing.references(invocation)
    jobs: list[dist_test.Job] = []
    with clusters.connected(invocation) as target:
        for reference in references:
            try:
                jobs += existing.find(invocation, target, reference)
            except dist_test.JobNotFound:
                if not flags.ignore_not_found:
                    raise
        cleanups = [job.delete(flags.timeout) for job in jobs]
    total = dist_test.Cleanup(
        deleted=tuple(name for cleanup in cleanups for name in cleanup.deleted),
        leaked=tuple(name for cleanup in cleanups for name in cleanup.leaked),
    )
    if flags.output == "json":
        console.json({"version": results.FORMAT_VERSION, **dataclasses.asdict(total)})
    elif total.deleted:
        console.result("\n".join(f"Deleted {name}" for name in total.deleted))
    elif not total.leaked:
        console.progress("There was nothing to delete.")
    for leak in total.leaked:
        console.error(f"still on the cluster after {durations.text(flags.timeout)}: {leak}")
    return dist_test.Verdict.TIMED_OUT.exit_status if total.leaked else 0


COMMAND = commands.Command(
    name="delete",
    summary="Delete a job, and wait until its pods and Services are gone.",
    usage=existing.USAGE,
    details="""
        Whatever is still there at the timeout is named, and the exit status is 3.

        Examples:
          dist-test delete tfjob/mnist
          dist-test delete -l name-prefix=bench
    """,
    options={
        "Flags": (
            existing.SELECTOR,
            Option("timeout", "TIME", "The most to wait.", parse=durations.parse, default="2m"),
            Option("ignore_not_found", "", "A job that does not exist is no error."),
            reporting.OUTPUT,
        ),
        "Cluster": clusters.OPTIONS,
    },
    execute=_execute,
)

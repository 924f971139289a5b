"""`dist-test wait`: the verdict on a job that something else created."""

import dataclasses

import dist_test
from _dist_test_formats import durations
from dist_test._cli import clusters, commands, deadlines, existing, progress, reporting, values
from dist_test._cli.commands import Option
from dist_test._results import recording
from dist_test._running import runs


def _execute(invocation: commands.Invocation) -> int:
    flags = invocation.flags
    references = existing.references(invocation)
    check = _check(invocation)
    if (flags.count or flags.role) and not flags.selector:
        raise commands.CommandLineError("--count and --role are for pods: give -l SELECTOR")
    settings = runs.Settings(
        deadlines=deadlines.of(invocation), artifacts_path=flags.artifacts_path
    )
    display = progress.Display(invocation.console)
    cases = recording.cases_of(references)
    # A later command knows these results by their selector, as others by their operands.
    named = dataclasses.replace(invocation, arguments=references) if flags.selector else invocation
    with (
        reporting.reported(named, "dist-test wait", cases) as reporter,
        clusters.connected(invocation) as target,
    ):
        # All are found first, so that each is observed while the ones before it are waited for.
        if flags.count or flags.role:
            jobs = [target.cluster.pods(flags.selector, count=flags.count, role=flags.role)]
        else:
            jobs = existing.find_all(invocation, target)
        if flags.selector and jobs[0].uid:
            cases = recording.cases_of([f"{job.kind.lower()}/{job.name}" for job in jobs])
            reporter.plan(cases)
        for case, job in zip(map(reporter.placed, cases), jobs, strict=True):
            reporter.add(
                runs.attend(target.cluster, case, job, settings, check=check, listener=display)
            )
    return reporter.exit_status


def _check(invocation: commands.Invocation) -> runs.Check:
    conditions, unscheduled_for = invocation.flags["for"].value, invocation.flags.unscheduled_for
    if conditions and unscheduled_for is not None:
        raise commands.CommandLineError("give --for or --unscheduled_for, not both")
    for option in deadlines.OPTIONS:
        is_used = unscheduled_for is None and (option.name == "timeout" or not conditions)
        if invocation.flags[option.name].present and not is_used:
            other = "--for" if conditions else "--unscheduled_for"
            raise commands.CommandLineError(f"--{option.name} does not apply with {other}")

    def check(live: runs.Live) -> dist_test.Diagnosis:
        if unscheduled_for is not None:
            return live.job.assert_unscheduled(unscheduled_for)
        if conditions:
            timeout = live.deadlines.timeout
            return live.job.wait_for(*conditions, timeout=timeout, on_progress=live.on_progress)
        return live.wait()

    return check


COMMAND = commands.Command(
    name="wait",
    summary="Wait for the verdict on a job that exists, and leave it in place.",
    usage=existing.USAGE,
    details="""
        Returns as soon as the job succeeds, fails, is stuck for good or is deleted.

        Examples:
          dist-test wait pytorchjob/resnet --timeout 2h
          dist-test wait job/etl --for Suspended
          dist-test wait -l name-prefix=bench --role worker --count 4
    """,
    options={
        "Waiting": (
            existing.SELECTOR,
            Option(
                "count",
                "N",
                "Wait for N pods with the labels to succeed. They need not exist yet.",
                parse=values.at_least(1),
            ),
            Option("role", "ROLE", "Only the pods with this `job` label must finish."),
            Option(
                "for",
                "CONDITION",
                "Return once the job has this condition, such as Running.",
                parse=lambda text: values.not_empty(text.removeprefix("condition=")),
                repeated=True,
            ),
            Option(
                "unscheduled_for",
                "TIME",
                "Pass only if no pod of the job gets a node for this long.",
                parse=durations.parse,
            ),
            *deadlines.OPTIONS,
        ),
        "Results": reporting.OPTIONS,
        "Cluster": clusters.OPTIONS,
    },
    execute=_execute,
)

"""`dist-test run`: manifests in, verdicts out."""

import dataclasses
from collections.abc import Sequence

from _dist_test_formats.errors import FormatError
from dist_test._cli import (
    check,
    clusters,
    commands,
    deadlines,
    progress,
    reporting,
    specs,
    stale_results,
    values,
)
from dist_test._cli.commands import Option
from dist_test._manifest import loading
from dist_test._results import recording, results
from dist_test._running import expectations, runs


def _execute(invocation: commands.Invocation) -> int:
    paths, flags = specs.named(invocation), invocation.flags
    settings = _settings(invocation)
    names = invocation.console.redactor.hide(paths)
    cases = [
        dataclasses.replace(case, spec=stale_results.located(case.name))
        for case in recording.cases_of(names, flags.num_trials)
    ]
    with reporting.reported(invocation, "dist-test run", cases) as reporter:
        manifests = _load_all(invocation, cases, reporter)
        if not reporter.exit_status:
            _run_all(invocation, cases, manifests, settings, reporter)
    return reporter.exit_status


def _settings(invocation: commands.Invocation) -> runs.Settings:
    flags = invocation.flags
    keep = flags.keep and not (flags.fake or flags.local)
    if flags.keep and not keep:
        invocation.console.warning(
            "--keep does nothing here, as the embedded cluster ends with this command; "
            "use --artifacts_path, or run against `dist-test cluster`"
        )
    if keep and flags.keep_name and flags.num_trials > 1:
        raise commands.CommandLineError(
            "trials that are kept need names of their own: drop --keep_name"
        )
    kept_side_by_side = keep and flags.num_trials > 1
    return runs.Settings(
        deadlines=deadlines.of(invocation),
        keep=keep,
        keep_name=True if flags.keep_name else False if kept_side_by_side else None,
        fresh_claims=bool(flags["num_trials"].present),
        delete_all=flags.delete_all,
        artifacts_path=flags.artifacts_path,
        redactor=invocation.console.redactor,
    )


def _load_all(
    invocation: commands.Invocation, cases: Sequence[results.Case], reporter: reporting.Reporter
) -> dict[str, loading.Manifest]:
    """Reads every spec first, so that a typo in the last does not wait for the first job to end."""
    manifests = {}
    firsts = (case for case in cases if case.trial in (None, 1))
    for case, path in zip(firsts, invocation.operands, strict=True):
        try:
            manifests[case.label] = specs.load(invocation, path)
        except FormatError as error:
            reporter.add(results.Result(case=case, problem=results.Problem.of(error)))
    return manifests


def _check(
    invocation: commands.Invocation,
    case: results.Case,
    manifest: loading.Manifest,
    target: clusters.Target,
    reporter: reporting.Reporter,
) -> None:
    flags = invocation.flags
    is_bare = target.fake is not None and target.fake.is_bare
    found = check.findings_in(invocation, manifest, has_no_services=is_bare)
    # These the submission is about to report itself.
    found = [each for each in found if each.check not in ("refused", "job-name")]
    # A real cluster is its own judge, and a test of a failure is meant to have a mistake.
    can_stop = target.fake is not None and flags.expect == "succeeded"
    fatal = [each for each in found if can_stop and each.severity == "error"]
    for each in found:
        if each not in fatal:
            reporter.warn_ahead(case, str(each))
    if fatal:
        reporter.add(results.Result(case=case, problem=check.problem_of(fatal, "error")))


def _run_all(
    invocation: commands.Invocation,
    cases: Sequence[results.Case],
    manifests: dict[str, loading.Manifest],
    settings: runs.Settings,
    reporter: reporting.Reporter,
) -> None:
    flags = invocation.flags
    display = progress.Display(invocation.console)
    if flags.follow:
        display = progress.LogDisplay(invocation.console, afterwards=flags.fake)
    judge = expectations.check(flags.expect, flags.expect_summary)
    with clusters.connected(invocation) as target:
        for case in (case for case in cases if case.trial in (None, 1)):
            _check(invocation, case, manifests[case.label], target, reporter)
        if reporter.exit_status:
            return
        for case in map(reporter.placed, cases):
            manifest = manifests[case.label]
            reporter.add(
                runs.run(target.cluster, case, manifest, settings, check=judge, listener=display)
            )
            if reporter.lost_cluster:
                return
        reporter.check_rules(target, allow_unmatched=flags.allow_unmatched_rules)


COMMAND = commands.Command(
    name="run",
    summary="Submit jobs, wait for each verdict, explain any failure, and clean up.",
    usage="SPEC... [FLAGS]",
    details="""
        A SPEC is a YAML or JSON file with its jobs and any other objects, a template of
        one, a kustomize folder, or - for standard input. Specs run one after another.

        Examples:
          dist-test run job.yaml --fake
          dist-test run job.yaml --fake --scenario oom.yaml
          dist-test run job.yaml.j2 --param image_tag=v3 --junit_path junit.xml
          dist-test run overlays/ci -n ci --image trainer=registry/trainer:v3 --replicas worker=4
    """,
    options={
        "Running": (
            Option(
                "num_trials", "N", "Run each spec N times.", parse=values.at_least(1), default="1"
            ),
            Option("follow", "", "Print the replicas' logs on stderr as they come."),
            Option("keep", "", "Leave the job on the cluster, for debugging."),
            Option("keep_name", "", "Add no unique suffix to the job's name on a real cluster."),
            clusters.DELETE_ALL,
            *deadlines.OPTIONS,
        ),
        "Manifest": specs.OPTIONS,
        "Results": (
            *reporting.OPTIONS,
            Option(
                "expect",
                "VERDICT",
                f"The verdict that counts as a pass: {', '.join(expectations.VERDICTS)}.",
                parse=values.one_of(*expectations.VERDICTS),
                default="succeeded",
            ),
            Option(
                "expect_summary",
                "REGEX",
                "Pass only if this is found in the verdict's summary.",
                parse=values.pattern,
            ),
        ),
        "Cluster": (*clusters.OPTIONS, reporting.ALLOW_UNMATCHED_RULES),
    },
    execute=_execute,
)

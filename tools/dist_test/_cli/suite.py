"""`dist-test suite`: checks a cluster's training operator."""

import re
import secrets
import textwrap

import dist_test
from _dist_test_formats import durations, errors
from dist_test._cli import clusters, commands, reporting, values
from dist_test._cli.commands import Option
from dist_test._results import results
from dist_test._suites import catalog, runner

# Leaves room, in a Service's 63 characters, for the case's number, a type and an index.
_JOB_NAME = re.compile("[a-z][-a-z0-9]{0,44}")
_NAMESPACE = re.compile("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_PARAMS = ("name", "namespace", "image")
_OBSOLETE = {
    "app_dir": "the suites bring their own manifests, and need no ksonnet app",
    "tfjob_version": "the suites use kubeflow.org/v1, the only version left",
}


def _execute(invocation: commands.Invocation) -> int:
    flags, names = invocation.flags, invocation.operands
    for flag, reason in _OBSOLETE.items():
        if flags[flag].present:
            invocation.console.warning(f"--{flag} has no meaning now: {reason}")
    cases = catalog.named(names or catalog.SUITES)
    unwanted = catalog.named([name for listed in flags.skip_tests for name in listed])
    wanted = [case for case in cases if case not in unwanted]
    if not wanted:
        raise commands.CommandLineError("--skip_tests leaves no case to run")
    if flags.list:
        invocation.console.result("\n".join(case.id for case in wanted))
        return 0
    settings = _settings(invocation)
    with reporting.reported(
        invocation, "dist-test suite", runner.planned(cases, settings)
    ) as reporter:
        skipped = results.Problem.skipped("named in --skip_tests")
        for label in runner.planned([case for case in cases if case in unwanted], settings):
            reporter.add(results.Result(case=label, problem=skipped))

        def report(result: results.Result) -> None:
            reporter.add(result)
            if reporter.lost_cluster:
                raise dist_test.ClusterError("the other cases would meet the same error")

        with clusters.connected(invocation) as target:
            runner.run(target.cluster, wanted, settings, report, reporter.placed)
            reporter.check_rules(target, allow_unmatched=flags.allow_unmatched_rules)
        if all(result.outcome == "skipped" for result in reporter.finished):
            raise dist_test.UsageError("every case was skipped, so nothing was checked")
    return reporter.exit_status


def _settings(invocation: commands.Invocation) -> runner.SuiteSettings:
    flags = invocation.flags
    params = {key: value for listed in flags.params for key, value in listed}
    if flags.namespace and params.setdefault("namespace", flags.namespace) != flags.namespace:
        raise commands.CommandLineError("--namespace and --params name different namespaces")
    if not _NAMESPACE.fullmatch(params.get("namespace", "default")):
        raise commands.CommandLineError(
            "a namespace is up to 63 of a-z, 0-9 and -, and neither starts nor ends with -"
        )
    return runner.SuiteSettings(
        name=params.get("name", f"suite-{secrets.token_hex(3)}"),
        namespace=params.get("namespace"),
        image=params.get("image", runner.DEFAULT_IMAGE),
        patience=flags.timeout,
        trials=flags.num_trials,
        parallel=flags.parallel,
        artifacts_path=flags.artifacts_path,
    )


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _params(text: str) -> list[tuple[str, str]]:
    pairs = [values.pair(word) for word in _words(text)]
    for key, value in pairs:
        if key not in _PARAMS:
            raise ValueError(f"{key!r} is no parameter; {errors.suggestion(key, _PARAMS)}")
        values.not_empty(value)
        if key == "name" and not _JOB_NAME.fullmatch(value):
            raise ValueError("a name is a letter and up to 44 more of a-z, 0-9 and -")
    return pairs


COMMAND = commands.Command(
    name="suite",
    summary="Check that a cluster's training operator takes jobs through their whole life.",
    usage="[SUITE | SUITE.CASE]... [FLAGS]",
    details=f"""\
With no name, all suites run:
{textwrap.indent(textwrap.fill(", ".join(catalog.SUITES), 90), "  ")}

Examples:
  dist-test suite --fake --gang_scheduler volcano
  dist-test suite --context staging --params namespace=checks --artifacts_path artifacts
  dist-test suite clean_pod_policy.all --local --num_trials 3
""",
    options={
        "Running": (
            Option("list", "", "Print the names of the cases, and run none."),
            Option(
                "skip_tests",
                "NAME,...",
                "Suites or cases to leave out.",
                parse=_words,
                repeated=True,
            ),
            Option(
                "params",
                "KEY=VALUE,...",
                "`name` starts the jobs' names; `namespace` is where they go; `image` needs sh "
                f"and python3, and is {runner.DEFAULT_IMAGE} by default.",
                parse=_params,
                repeated=True,
            ),
            Option(
                "num_trials",
                "N",
                "Run each case N times, under the same job name.",
                parse=values.at_least(1),
                default="1",
            ),
            Option(
                "parallel",
                "N",
                "Run N cases at once; with --fake, always one.",
                parse=values.at_least(1),
                default="4",
            ),
            Option(
                "timeout",
                "TIME",
                "The most to wait for any one thing that a case expects.",
                parse=durations.parse,
                default="3m",
            ),
            *(Option(flag, "ANY", f"Ignored: {reason}.") for flag, reason in _OBSOLETE.items()),
        ),
        "Results": reporting.OPTIONS,
        "Cluster": (*clusters.OPTIONS, reporting.ALLOW_UNMATCHED_RULES),
    },
    execute=_execute,
)

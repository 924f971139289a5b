"""`dist-test explore`: finds a launcher's bugs by running it under every fault."""

import functools
import os
import runpy
import shlex
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import dist_test
from _dist_test_formats import durations
from dist_test._cli import accounts, clusters, commands, explore_leftovers, reporting, values
from dist_test._cli.commands import Option
from dist_test._explore import faults, findings, rules, search
from dist_test._results import results
from dist_test._values import Object

if TYPE_CHECKING:
    from dist_test._cli import explore_runs

_LABEL = "explore"
_ACCOUNT_FLAGS = ("service_account", "rbac", "role", "cluster_role")
# The flags that a replay needs in order to come to the same end.
_REPLAY_FLAGS = (
    *("scenario", "gang_scheduler", "assume_existing", "time_limit", "run_timeout"),
    *("allow_network", "allow_writes", "rules", "skip_rules", "detached", *_ACCOUNT_FLAGS),
)


def _execute(invocation: commands.Invocation) -> int:
    flags = invocation.flags
    if invocation.arguments:
        raise commands.CommandLineError(
            f"put -- before the command: -- {shlex.join(invocation.operands)}"
        )
    if not invocation.after_dashes:
        raise commands.CommandLineError("give the launcher to explore: -- python launcher.py")
    from dist_test._cli import explore_runs  # It loads the embedded cluster.

    rereadable = invocation.pipes.rereadable
    user_rules = _user_rules([rereadable(path) for path in flags.rules])
    settings = search.Settings(
        rules=rules.chosen(rules.BUILT_IN, user_rules, _joined(flags.skip_rules)),
        scenario=_scenario(rereadable(flags.scenario)) if flags.scenario else {},
        detached=_joined(flags.detached),
        faults=_joined(flags.faults),
        skip_faults=_joined(flags.skip_faults),
        fault_times=flags.fault_times,
        pairs=flags.pairs,
        seed=flags.seed,
    )
    replayed = _scenario(rereadable(flags.replay)) if flags.replay else None
    setup = _setup(invocation)
    began = time.monotonic()

    def show(message: str) -> None:
        elapsed = durations.text(round(time.monotonic() - began))
        invocation.console.progress(f"[{elapsed:>6}] {message}")

    planned = [results.Case(_LABEL, _LABEL)]
    with reporting.reported(invocation, "dist-test explore", planned) as reporter:
        warn = functools.partial(reporter.warn_ahead, planned[0])
        with (
            explore_leftovers.journal(warn, may_stay=flags.allow_writes) as journal,
            explore_runs.pool(setup, journal, flags.parallel or _cores(), show) as runner,
        ):
            if replayed is None:
                found = search.explore(runner, settings)
            else:
                found = search.replay(runner, settings, replayed, flags.replay)
                invocation.console.progress(found.runs[0].launch.output or "It printed nothing.")
        _report(invocation, reporter, found, list(settings.rules))
    return reporter.exit_status


def _setup(invocation: commands.Invocation) -> "explore_runs.Setup":
    from dist_test._cli import explore_runs

    flags = invocation.flags
    account = {name: flags[name].value for name in _ACCOUNT_FLAGS if flags[name].value}
    if account and not flags.service_account:
        raise commands.CommandLineError(f"--{next(iter(account))} needs --service_account NAME")
    if flags.rbac:
        account["rbac"] = invocation.pipes.rereadable(flags.rbac)  # Each run reads it.
    return explore_runs.Setup(
        command=invocation.after_dashes,
        cluster={"gang_scheduler": flags.gang_scheduler, "assume_existing": flags.assume_existing},
        account=account,
        time_limit=flags.time_limit,
        patience=flags.run_timeout,
        allow_network=flags.allow_network,
        allow_writes=flags.allow_writes,
    )


def _scenario(path: str) -> Object:
    import fake_apiserver

    fake_apiserver.load_scenario(path)  # So that a mistake is told with its own file and line.
    return faults.read(path)


def _user_rules(paths: Sequence[str]) -> Iterator[rules.UserRule]:
    for path in paths:
        # As for a script, so that it can import the modules beside it.
        sys.path.append(str(Path(path).resolve().parent))
        try:
            names = runpy.run_path(path)
        except (Exception, SystemExit) as error:
            reason = _why_unloadable(path, error)
            raise dist_test.UsageError(f"cannot load the rules in {path}: {reason}") from None
        named = (value for name, value in names.items() if name.startswith("rule_"))
        if not (found := list(filter(callable, named))):
            raise dist_test.UsageError(f"{path} has no function whose name starts with rule_")
        yield from found


def _why_unloadable(path: str, error: BaseException) -> str:
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename == path]
    line = f" (line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{line}"


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _report(
    invocation: commands.Invocation,
    reporter: reporting.Reporter,
    found: search.Exploration,
    names: Sequence[str],
) -> None:
    """Gives each finding a case, and so each rule that held."""
    flags, console = invocation.flags, invocation.console
    problems: dict[str, results.Problem | None] = {}
    listed = []
    for name in names:
        own = [finding for finding in found.findings if finding.rule == name]
        problems[name] = None
        for number, finding in enumerate(own, 1):
            path = flags.replay or finding.save(flags.artifacts_path or Path(findings.FOLDER))
            replay = _replay_command(invocation, str(path))
            problems[name if number == 1 else f"{name} ({number})"] = results.Problem(
                outcome="failure",
                cause=name,
                message=finding.message,
                details=finding.report("" if flags.replay else replay).replace("\n", "\n  "),
            )
            listed.append(
                {"rule": name, "message": finding.message, "scenario": str(path), "replay": replay}
            )
    if doubts := [run.doubt for run in found.runs if run.doubt]:
        problems["undecided"] = results.Problem(
            outcome="error", cause="undecided", message="\n".join(doubts)
        )
    cases = {name: results.Case(name, _LABEL) for name in problems}
    reporter.plan(cases.values())
    for warning in found.warnings:
        reporter.warn_ahead(cases[names[0]], warning)
    for name, problem in problems.items():
        reporter.add(results.Result(case=cases[name], problem=problem, cluster="simulated"))
    reporter.add_to_json("findings", console.redactor.hide(listed))
    reporter.add_to_json("runs", [_as_json(run) for run in found.runs])
    console.progress(found.summary)


def _as_json(run: findings.Run) -> Object:
    return {
        "faults": [fault.description for fault in run.faults],
        "struck": run.has_struck,
        "ending": run.launch.ending,
        "broken_rules": list(run.breaches),
    }


def _replay_command(invocation: commands.Invocation, path: str) -> str:
    words = ["dist-test", "explore", "--replay", path]
    for name in _REPLAY_FLAGS:
        flag = invocation.flags[name]
        if flag.boolean:
            words += [f"--{name}"] if flag.value else []
        elif flag.present:
            for value in flag.value if isinstance(flag.value, list) else [flag.value]:
                words += [f"--{name}", f"{value:.0f}" if isinstance(value, float) else str(value)]
    return shlex.join([*words, "--", *invocation.after_dashes])


def _joined(lists: Sequence[str]) -> list[str]:
    return [word.strip() for listed in lists for word in listed.split(",") if word.strip()]


def _positive_duration(typed: str) -> float:
    if (seconds := durations.parse(typed)) < 1:
        raise ValueError("expected a second or more")
    return seconds


COMMAND = commands.Command(
    name="explore",
    summary="Find a launcher's bugs, by running it under every fault.",
    usage="[FLAGS] -- COMMAND...",
    details=f"""
        COMMAND is a Python program that launches jobs, and exits with 0 for success. It is run
        undisturbed, and then with one fault at each of its requests and in each phase of its
        jobs. Each run has an embedded cluster, fast-forwarded, and a copy of this folder.

        Rules:
          no_duplicate_job   It never starts a job twice.
          no_false_success   It reports success only if the job succeeded.
          no_abandoned_job   It leaves no job running when it gives up.
          no_endless_wait    It does not wait for ever.

        It exits with 1 if a rule is broken. Each finding's scenario is saved in
        {findings.FOLDER}, or else in --artifacts_path.

        Examples:
          dist-test explore -- python launcher.py
          dist-test explore --skip_rules no_abandoned_job --pairs 100 -- python launcher.py
          dist-test explore --replay finding.yaml -- python launcher.py
    """,
    options={
        "Exploring": (
            Option("replay", "FILE", "Make only the run of this finding.", parse=values.file),
            Option(
                "rules",
                "FILE",
                "Add the functions named rule_* of this Python file. Each takes one launch, "
                "and asserts.",
                parse=values.file,
                repeated=True,
            ),
            Option("skip_rules", "NAME,...", "Rules to turn off.", repeated=True),
            Option(
                "detached",
                "NAME,...",
                "Jobs whose end the launcher is not meant to wait for. '*' stands for any text.",
                repeated=True,
            ),
            Option(
                "faults",
                "NAME,...",
                f"Try only these faults: {', '.join(faults.NAMES)}.",
                repeated=True,
            ),
            Option("skip_faults", "NAME,...", "Faults to leave out.", repeated=True),
            Option(
                "fault_times",
                "N",
                "How many requests in a row an API fault hits.",
                parse=values.at_least(1),
                default="1",
            ),
            Option(
                "pairs",
                "N",
                "The most runs with two faults.",
                parse=values.run_count(0),
                default=str(search.DEFAULT_PAIRS),
            ),
            Option("seed", "N", "Picks those pairs.", parse=values.at_least(0), default="0"),
            Option(
                "time_limit",
                "TIME",
                "A wait that cannot be sped up, such as a loop that counts its polls, is endless "
                "after this much of the cluster's time. Others get up to 30 days.",
                parse=_positive_duration,
                default=search.DEFAULT_TIME_LIMIT,
            ),
        ),
        "Running": (
            Option(
                "parallel",
                "N",
                "Make N runs at once; by default one for each core.",
                parse=values.at_least(1),
            ),
            Option(
                "run_timeout",
                "TIME",
                "Stop a run that keeps the cluster's time from jumping for this much real time.",
                parse=_positive_duration,
                default="2m",
            ),
            Option("allow_network", "", "Let the launcher connect to other machines."),
            Option("allow_writes", "", "Let it change your files outside the folder's copy."),
        ),
        "Results": reporting.OPTIONS,
        "Cluster": [each for each in clusters.EMBEDDED_OPTIONS if each.name != "local"],
        "Rights": [each for each in accounts.OPTIONS if each.name in _ACCOUNT_FLAGS],
    },
    execute=_execute,
)

"""`dist-test chaos`: which replicas can a job lose?"""

import functools
import secrets

import dist_test
from _dist_test_formats import durations
from dist_test._chaos import killing, losses, moments
from dist_test._cli import clusters, commands, deadlines, progress, reporting, specs, values
from dist_test._cli.commands import Option
from dist_test._results import results
from dist_test._running import runs

_BASELINE = results.Case("no loss", "no-loss")


def _execute(invocation: commands.Invocation) -> int:
    flags = invocation.flags
    if len(invocation.operands) != 1:
        raise commands.CommandLineError(
            "name one manifest, kustomize folder, or - for standard input"
        )
    if flags.seed is not None and not flags.random:
        raise commands.CommandLineError("--seed is for --random")
    (spec,) = invocation.operands
    with reporting.reported(invocation, "dist-test chaos", [_BASELINE], spec=spec) as reporter:
        manifest = specs.load(invocation, spec)
        settings = runs.Settings(
            deadlines=deadlines.of(invocation),
            keep_name=flags.keep_name or None,
            fresh_claims=True,
            delete_all=flags.delete_all,
            artifacts_path=flags.artifacts_path,
            redactor=invocation.console.redactor,
        )
        with clusters.connected(invocation) as target:
            display = progress.Display(invocation.console)
            run = functools.partial(runs.run, target.cluster, listener=display)
            course = moments.Baseline()
            baseline = run(reporter.placed(_BASELINE), manifest, settings, check=course.watch)
            reporter.add(baseline)
            if baseline.problem or not baseline.diagnosis:
                invocation.console.warning("the job does not succeed as it is; nothing was killed")
                return baseline.exit_status
            cases = {loss: _case(loss) for loss in _chosen(invocation, baseline.diagnosis)}
            reporter.plan(cases.values())
            manner = killing.Manner(grace_period=flags.grace_period, expect_log=flags.expect_log)
            outcomes = {}
            for loss, case in cases.items():
                moment = course.moment(baseline.diagnosis, loss, flags.on_log, flags.after)
                _announce(invocation, loss, moment, is_simulated=baseline.simulated)
                check = functools.partial(
                    killing.kill_and_wait,
                    loss=loss,
                    moment=moment,
                    manner=manner,
                    undisturbed=baseline.diagnosis,
                )
                outcomes[loss] = run(reporter.placed(case), manifest, settings, check=check)
                reporter.add(outcomes[loss])
                if reporter.lost_cluster:
                    break
            reporter.check_rules(target, allow_unmatched=flags.allow_unmatched_rules)
        reporter.add_figures(losses.table(baseline, outcomes))
    return reporter.exit_status


def _announce(
    invocation: commands.Invocation,
    loss: losses.Loss,
    moment: moments.Moment,
    *,
    is_simulated: bool,
) -> None:
    invocation.console.progress(f"Will kill {loss} {moment}")
    if not (is_simulated or moment.teller or moment.on_log) and invocation.flags.after is None:
        invocation.console.warning(
            f"the logs show no training steps, so {loss} is killed halfway through its time, when "
            "it may still be starting up; name a line with --on_log to be sure"
        )


def _case(loss: losses.Loss) -> results.Case:
    return results.Case(f"loss of {loss}", f"loss-of-{loss}")


def _chosen(invocation: commands.Invocation, baseline: dist_test.Diagnosis) -> list[losses.Loss]:
    flags = invocation.flags
    possible = losses.possible(baseline.replicas, flags.role)
    if not flags.random:
        return losses.one_of_each_role(possible)
    seed = secrets.randbelow(10**6) if flags.seed is None else flags.seed
    invocation.console.progress(f"To lose the same replicas again, add --seed {seed}")
    return losses.at_random(possible, flags.random, seed)


COMMAND = commands.Command(
    name="chaos",
    summary="Kill one replica of each role in turn, and report which losses the job survives.",
    usage="SPEC [FLAGS]",
    details="""
        The job runs once undisturbed, and then afresh for each loss. A replica is killed by
        deleting its pod, as a drain or a preemption would, by default halfway through the steps
        that the first run logged. The exit status is 0 only if the job survives every loss.

        Examples:
          dist-test chaos job.yaml --fake
          dist-test chaos job.yaml --role worker --after 5m --junit_path chaos.xml
          dist-test chaos job.yaml --on_log "saved checkpoint" --expect_log "resumed from"
          dist-test chaos job.yaml --random 3 --seed 7
    """,
    options={
        "Losses": (
            Option("role", "ROLE", "Kill only in this role.", parse=str.lower, repeated=True),
            Option(
                "random",
                "N",
                "Lose N replicas chosen at random, one in each run.",
                parse=values.at_least(1),
            ),
            Option("seed", "N", "Makes --random choose the same again.", parse=values.at_least(0)),
            Option(
                "on_log",
                "TEXT",
                "Kill only once some replica has logged this.",
                parse=values.not_empty,
            ),
            Option(
                "expect_log",
                "TEXT",
                "To survive, some replica must log this after the loss.",
                parse=values.not_empty,
            ),
            Option(
                "after",
                "TIME",
                "Kill this long after all replicas run, or after the line of --on_log.",
                parse=durations.parse,
            ),
            Option(
                "grace_period",
                "TIME",
                "Between SIGTERM and SIGKILL; with 0s the pod vanishes at once.",
                parse=durations.parse,
                default="1s",
            ),
        ),
        "Running": (
            Option("keep_name", "", "Add no unique suffix to the job's name on a real cluster."),
            clusters.DELETE_ALL,
            *deadlines.OPTIONS,
        ),
        "Manifest": specs.OPTIONS,
        "Results": reporting.OPTIONS,
        "Cluster": (*clusters.OPTIONS, reporting.ALLOW_UNMATCHED_RULES),
    },
    execute=_execute,
)

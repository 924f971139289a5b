"""Explores buggy and sound launchers in this process, with neither the command nor the marker."""

import contextlib
import itertools
import json
import time
import uuid

import pytest

import dist_test
import fake_apiserver
from dist_test._explore import faults, history, launches, rules, search
from dist_test._fast_forward import scheduler, session
from test_support.launchers import JOBS, GaveUp, Launcher

STYLES = ("poll", "watch")
WATCH_FAULTS = ("drop_watch", "expire_watch", "silent_watch")


class StillWaits(BaseException):
    pass


@pytest.fixture
def explore(tmp_path):
    def run(program, trial, has_queues, limit):
        (scenario := tmp_path / "scenario.json").write_text(json.dumps(trial.scenario))
        settings = scheduler.Settings(
            limit, "", StillWaits, print, simulates_network=True, hurry_after=trial.hurry_after
        )
        with fake_apiserver.FakeCluster(scenario, simulated_time=True, operator=has_queues) as fake:
            changes, fields = fake.record(), {"ending": "success"}
            scripted = history.unmatched(fake)
            try:
                with session.running(fake.kubeconfig, settings):
                    program(fake.kubeconfig)
            except GaveUp:
                fields = {"ending": "error"}
            except StillWaits as limit:
                fields = {"ending": "waiting", "detail": str(limit)}
                fields["may_be_counting"] = scheduler.MAY_BE_COUNTING in str(limit)
            ended_at = fake.now().timestamp()
            fake.advance(history.AFTERMATH)
            fields |= {"scripted": scripted, "unmatched": history.unmatched(fake)}
            return history.read(changes, fake.requests, ended_at, **fields)

    def explore(
        program, only=("hang",), pairs=0, limit=900, is_steady=True, replay=None, **options
    ):
        def runner(trials, title):
            # Where every run goes the same way, a second undisturbed one has nothing to show.
            if not (is_steady and title == "Undisturbed, again"):
                made[:] = [run(program, trial, "queue" in only, limit) for trial in trials]
            return list(made)

        made = []
        options = {"rules": rules.BUILT_IN, "faults": only, "pairs": pairs, **options}
        if replay:
            return search.replay(runner, search.Settings(**options), replay, "a finding")
        return search.explore(runner, search.Settings(**options))

    return explore


def broken(found):
    return {(each.rule, each.runs[0].faults[-1].name) for each in found.findings}


@pytest.mark.parametrize(
    ("style", "names"),
    [
        ("poll", {*faults.NAMES} - {*WATCH_FAULTS, "cut_log", "queue"}),
        ("watch", {*WATCH_FAULTS, "error", "lost_reply", "crash", "hang", "deletion"}),
    ],
)
def test_a_sound_launcher_has_no_finding(explore, style, names):
    found = explore(
        lambda config: Launcher(config, style).run(), only=names, pairs=4, is_steady=False
    )

    assert (found.findings, found.warnings) == ([], [])
    assert [run.faults for run in found.runs if not run.has_struck and not run.faults[1:]] == []
    assert {run.faults[0].name for run in found.runs} == names
    assert sum(len(run.faults) == 2 for run in found.runs) == 4


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("bug", "rule", "fault"),
    [
        ("renames", "no_duplicate_job", "lost_reply"),
        ("ignores_failure", "no_false_success", "crash"),
        ("ignores_timeout", "no_false_success", "hang"),
        ("keeps_job", "no_abandoned_job", "hang"),
        ("orphans_pods", "no_abandoned_job", "hang"),
        ("has_no_deadline", "no_endless_wait", "hang"),
    ],
)
def test_a_bug_is_found_once(explore, style, bug, rule, fault):
    found = explore(lambda config: Launcher(config, style, bug).run(), only={fault})

    assert [(each.rule, each.runs[0].is_confirmed) for each in found.findings] == [(rule, True)]


@pytest.mark.parametrize(
    ("bug", "rule", "fault"),
    [
        ("trusts_end_of_watch", "no_false_success", "expire_watch"),
        ("has_no_socket_timeout", "no_endless_wait", "silent_watch"),
    ],
)
def test_a_bug_of_a_watch_is_found(explore, bug, rule, fault):
    found = explore(lambda config: Launcher(config, "watch", bug).run(), only={fault, "crash"})

    assert broken(found) == {(rule, fault)}


def test_a_retry_after_a_failure_is_no_duplicate(explore):
    def program(config):
        with contextlib.suppress(GaveUp):
            return Launcher(config, "poll").run()
        return Launcher(config, "poll").run()

    found = explore(program, only={"crash", "deletion", "hang"})

    assert found.findings == []
    retried = [run.launch for run in found.runs if run.launch.ending == "success"]
    assert ["failed", "succeeded"] in [[job.outcome for job in each.jobs] for each in retried]


def test_a_retry_of_the_wrong_shard_is_found_and_replayed(explore):
    def succeeds(config, shard):
        launcher = Launcher(config, "poll")
        launcher.args = [f"--out=runs/{shard}/{uuid.uuid4().hex}"]
        with contextlib.suppress(GaveUp):
            launcher.run()
            return True
        return False

    def program(config):
        failed = [shard for shard in "ab" if not succeeds(config, shard)]
        if not all(succeeds(config, "b") for _ in failed):
            raise GaveUp

    found = explore(program, is_steady=False)
    replayed = explore(program, is_steady=False, replay=found.findings[0].runs[0].scenario)

    assert broken(found) == {("no_duplicate_job", "hang"), ("no_false_success", "hang")}
    assert [list(run.breaches) for run in found.runs[1:]] == [[]]  # That retry was of shard b.
    assert replayed.runs[0].breaches.keys() == found.runs[0].breaches.keys()


def test_a_pair_reaches_the_code_of_a_retry(explore):
    def program(config):
        with contextlib.suppress(GaveUp):
            return Launcher(config, "poll").run()
        return Launcher(config, "poll", "renames").run()

    (finding,) = explore(program, only={"oom_kill", "lost_reply"}, pairs=8).findings

    assert finding.rule == "no_duplicate_job"
    assert [fault.name for fault in finding.runs[0].faults] == ["oom_kill", "lost_reply"]


def test_a_launcher_that_only_submits_may_leave_its_job(explore):
    found = explore(
        lambda config: Launcher(config, "poll").submit("train"), only={"error", "crash"}
    )

    assert found.findings == []
    assert "never polls or watches Job train" in found.warnings[0]


def test_a_launcher_that_only_submits_must_submit(explore):
    def program(config):
        with contextlib.suppress(GaveUp):
            Launcher(config, "poll").submit("train")

    (finding,) = explore(program, only={"error"}, fault_times=10).findings

    assert finding.message.startswith("It reported success, but made no Job.")


def test_each_of_several_bare_pods_is_aimed_at(explore):
    found = explore(
        lambda config: Launcher(config, "poll", bare=True).run(count=2),
        only={"evict", "lost_reply"},
    )

    assert found.findings == []
    outcomes = [[job.outcome for job in run.launch.jobs] for run in found.runs]
    assert ["succeeded", "failed"] in outcomes
    assert ["failed", "deleted"] in outcomes


def test_a_queue_holds_and_preempts_the_job_that_names_it(explore):
    def program(config):
        launcher = Launcher(config, "poll", "keeps_job")
        launcher.labels = {history.QUEUE_LABEL: "research"}
        launcher.run()

    found = explore(program, only={"queue"})

    preempted, held = found.runs
    assert (preempted.launch.ending, len(preempted.launch.jobs[0].pods)) == ("success", 2)
    assert [each.runs for each in found.findings] == [[held]]


def test_a_fault_outranks_the_users_rule(explore):
    scenario = {"rules": [{"job": "train-*", "outcome": {"exit": 0, "after": "3m"}}]}

    found = explore(lambda config: Launcher(config, "poll").run(), scenario=scenario)

    (run,) = found.runs
    assert (run.launch.undisturbed.jobs[0].ended_at, found.warnings) == (180, [])
    assert (run.has_struck, run.launch.ending) == (True, "error")


def test_a_bug_in_a_later_stage_is_found(explore):
    def program(config):
        Launcher(config, "poll").run("trainer")
        Launcher(config, "poll", "ignores_failure").run("evaluator")

    (finding,) = explore(program, only={"oom_kill"}).findings

    assert finding.message.endswith("Fault: a pod of the 2nd Job is OOM-killed after 45s.")


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("is_tidy", "state"), [(False, "had not finished"), (True, "was deleted")])
def test_to_stop_waiting_early_is_a_false_success(explore, style, is_tidy, state):
    def program(config):
        launcher = Launcher(config, style, "trusts_end_of_watch")
        launcher.watch_seconds = 20
        launcher.run() if is_tidy else launcher.wait(launcher.submit("train"))

    (finding,) = explore(program).findings

    assert (finding.rule, finding.runs[0].faults) == ("no_false_success", [])
    assert state in finding.message
    assert "--detached" in finding.report("")


def test_only_a_detached_job_may_be_left_after_a_look(explore):
    def program(config):
        glancing = Launcher(config, "poll", "trusts_end_of_watch")
        Launcher(config, "poll", "ignores_failure").run()
        glancing.wait(glancing.submit("tensorboard", "board"))

    found = explore(program, detached=["tensor*", "tracker"])

    (finding,) = found.findings
    assert [faults.described(run.faults) for run in finding.runs] == ["a pod of the 1st Job hangs"]
    assert [each.split(",")[0] for each in found.warnings] == ["--detached tracker matches no job"]


def test_a_failure_that_the_users_scenario_scripts_is_no_success(explore):
    found = explore(
        lambda config: Launcher(config, "poll", "ignores_failure").run(),
        scenario={"rules": [{"outcome": {"exit": 1}}]},
    )

    assert [each.message.rpartition(" failed")[2] for each in found.findings] == [". Fault: none."]


def test_a_read_before_the_creation_is_no_wait(explore):
    def program(config):
        launcher = Launcher(config, "poll")
        launcher.wait("train")
        launcher.submit("train")

    assert explore(program).findings == []


def test_a_job_may_be_deleted_as_soon_as_its_pods_have_succeeded(explore):
    def program(config):
        launcher, pods = Launcher(config, "poll"), "/api/v1/namespaces/default/pods"
        launcher.submit("train")
        time.sleep(90)
        (pod,) = launcher.call("GET", pods)["items"]
        launcher.call("DELETE", f"{JOBS}/train?propagationPolicy=Background")
        if pod["status"]["phase"] != "Succeeded":
            raise GaveUp

    assert explore(program).findings == []


def test_jobs_are_shortened_for_a_launcher_with_a_short_limit(explore):
    def program(config):
        launcher = Launcher(config, "watch")
        launcher.patience = launcher.watch_seconds = 20
        launcher.run()

    found = explore(program)

    assert (found.findings, found.runs[0].scenario["run_time"]) == ([], 10)


@pytest.mark.parametrize("polls", [None, 400])
def test_only_a_loop_that_counts_has_to_make_all_its_polls(explore, polls):
    made = []

    def program(config):
        with contextlib.suppress(GaveUp):
            Launcher(config, "poll").run()
            return
        for _ in itertools.repeat(None, polls) if polls else iter(int, 1):
            time.sleep(30)
        made.append("its last poll")

    found = explore(program, limit=25 * 3600)

    if polls:
        assert (broken(found), made) == ({("no_false_success", "hang")}, ["its last poll"])
    else:
        (finding,) = found.findings
        assert finding.message.startswith("It still waited after 30 days")


@pytest.mark.parametrize("style", STYLES)
def test_a_deadline_that_is_days_away_is_no_endless_wait(explore, style):
    def program(config):
        launcher = Launcher(config, style)
        launcher.patience = 72 * 3600
        launcher.run()

    found = explore(program, limit=25 * 3600)

    assert [run.launch.ending for run in found.runs] == ["error"]


def test_a_loop_that_never_sleeps_comes_to_its_deadline(explore):
    found = explore(lambda config: Launcher(config, "poll", "never_sleeps").run(), only={"hang"})

    assert [run.launch.ending for run in found.runs] == ["error"]


def test_a_launcher_that_fails_undisturbed_is_told_so(explore):
    def program(config):
        Launcher(config, "poll").run()
        raise GaveUp

    with pytest.raises(dist_test.UsageError, match=r"(?s)fails with no fault.*create jobs: 201"):
        explore(program)


@pytest.mark.parametrize("sound_runs", [0, 1])
def test_a_run_that_was_stopped_is_not_blamed_on_the_launcher(sound_runs):
    job = launches.LaunchedJob(kind="Pod", resource="pods", name="train", outcome="succeeded")
    runs = [launches.Launch(ending="success", jobs=(job,))] * sound_runs
    runs.append(launches.Launch(ending="unknown", detail="it was slow"))

    with pytest.raises(dist_test.UsageError, match=r"^the run .* stopped: it was slow") as error:
        search.explore(lambda *_: [runs.pop(0)], search.Settings(rules=rules.BUILT_IN))
    assert "Secret" not in str(error.value)


@pytest.mark.parametrize("prefix", ["", "dist-test explore: "])
def test_a_guards_refusal_gets_no_advice_about_scenarios(prefix):
    launch = launches.Launch(ending="error", output=f"PermissionError: {prefix}no")

    with pytest.raises(dist_test.UsageError, match="fails with no fault") as error:
        search.explore(lambda *_: [launch], search.Settings(rules=rules.BUILT_IN))
    assert ("Secret" in str(error.value)) == (not prefix)


def test_a_launcher_that_does_not_repeat_itself_is_told_so(explore):
    counts = itertools.count(1)

    with pytest.raises(
        dist_test.UsageError, match=r"create jobs\.batch: 1 in one run, 2 in the next"
    ):
        explore(lambda config: Launcher(config, "poll").run(count=next(counts)), is_steady=False)


def test_what_does_not_replay_is_no_finding(explore):
    bugs = iter(["", "", "keeps_job", ""])

    found = explore(lambda config: Launcher(config, "poll", next(bugs)).run(), is_steady=False)

    assert found.findings == []
    assert "broke no_abandoned_job in one run but not in the next" in found.runs[0].doubt

"""The user's rules, and launches of several jobs. `search_test.py` runs real launchers."""

import sys

import pytest

import dist_test
from dist_test._explore import launches, rules


def judge(function):
    (rule,) = rules.chosen({}, [function], ()).values()
    return rule(launches.Launch(ending="success"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda _: sys.exit(0), r"raised SystemExit\(0\) at .*rules_test.py:\d+"),
        (lambda launch: launch.job, "raised AttributeError"),
        (lambda _: False, "returned False; have it assert"),
        (lambda: None, "must take one launch"),
    ],
)
def test_a_mistake_in_a_rule_is_neither_a_pass_nor_a_finding(function, message):
    with pytest.raises(dist_test.UsageError, match=message):
        judge(function)


def test_a_rule_may_fail_as_a_test_does():
    assert judge(lambda _: pytest.fail("Too slow.")).message == "Too slow."


def job(name, outcome, *args, **fields):
    manifest = {"spec": {"containers": [{"image": "trainer", "args": list(args)}]}}
    fields = {"was_read": True, "ended_at": None if outcome == "running" else 90, **fields}
    return launches.LaunchedJob(
        kind="Pod", resource="pods", name=name, outcome=outcome, manifest=manifest, **fields
    )


def launch(ending, jobs, usual=()):
    undisturbed = launches.Launch(ending="success", jobs=tuple(usual))
    return launches.Launch(ending=ending, jobs=tuple(jobs), undisturbed=undisturbed)


@pytest.mark.parametrize("how", [{"is_detached": True}, {"was_read": False}])
def test_a_job_that_is_left_to_run_is_told_from_a_trainer_with_its_image(how):
    usual = [job("board", "succeeded", **how), job("train", "succeeded")]
    board = job("board", "running", **how)

    def broken(rule, ending, *jobs):
        breach = rule(launch(ending, jobs, usual))
        return breach and breach.message

    assert not broken(rules.no_abandoned_job, "error", board, job("train", "failed"))
    assert "Pod train" in broken(rules.no_abandoned_job, "error", board, job("train", "running"))
    assert not broken(rules.no_false_success, "success", board, usual[1])
    assert "Pod train" in broken(
        rules.no_false_success, "success", usual[0], job("train", "failed")
    )


def test_a_detached_job_that_it_usually_deletes_can_be_abandoned():
    usual = [job("board", "succeeded", is_detached=True, deleted_at=90)]

    assert rules.no_abandoned_job(
        launch("error", [job("board", "running", is_detached=True)], usual)
    )


@pytest.mark.parametrize(
    ("rates", "message"),
    [("112", "started Pod b although Pod a still ran"), ("333", "although 2 like it still ran")],
)
def test_the_duplicate_in_a_sweep_is_named_only_if_it_is_known(rates, message):
    jobs = [job(name, "running", rate) for name, rate in zip("abc", rates, strict=True)]

    assert message in rules.no_duplicate_job(launch("success", jobs, jobs[1:])).message


def test_an_endless_wait_names_the_job_that_has_not_ended():
    breach = rules.no_endless_wait(launch("waiting", [job("a", "running"), job("b", "succeeded")]))

    assert "Pod a had not finished" in breach.message
    assert "--time_limit" in breach.message

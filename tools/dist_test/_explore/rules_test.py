"""The user's rules, and launches of several jobs. `search_test.py` runs real launchers."""

import dataclasses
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


def in_turn(*lines):
    """Each line is a job's name and arguments. One that ends in ! fails."""
    for number, line in enumerate(lines):
        name, *args = line.rstrip("!").split()
        outcome = "failed" if line.endswith("!") else "succeeded"
        yield job(name, outcome, *args, created_at=number * 100, ended_at=number * 100 + 80)


def breaches(usual, made):
    run = launch("success", in_turn(*made.split(", ")), in_turn(*usual.split(", ")))
    return [breach.message for rule in rules.BUILT_IN.values() if (breach := rule(run))]


@pytest.mark.parametrize(
    ("usual", "made", "message"),
    [
        ("p prep, t train", "p prep, t train!, q prep", "but Pod t failed"),
        ("p prep, t train", "p prep, q prep", "made no Pod like t,"),
        (
            "a -s 0 -try 0, b -s 1 -try 0",
            "a -s 0 -try 0!, b -s 1 -try 0, c -s 1 -try 1",
            "a failed",
        ),
        ("a -s=-1, b -s=1", "a -s=-1!, b -s=1, c -s=1", "Pod a failed"),
        ("a t.py x, b t.py y", "a t.py x!, b t.py y, c sleep 5; t.py y", "Pod a failed"),
        ("a 1, b 2, c 3", "a 1!, b 2!, c 3, d 9", "Pod b failed"),
    ],
)
def test_one_job_does_not_stand_in_for_another_with_its_image(usual, made, message):
    assert message in breaches(usual, made)[-1]


def test_jobs_are_told_apart_by_their_variables():
    a, b, c = jobs = list(in_turn("a!", "b", "c"))
    usual = list(in_turn("a", "b"))
    for each, shard in zip([*jobs, *usual], "01101", strict=True):
        each.manifest["spec"]["containers"][0]["env"] = [{"name": "SHARD", "value": shard}]

    breach = rules.no_duplicate_job(launch("success", jobs, usual))

    assert breach.message == f"It started {c} although {b} had succeeded."
    assert str(a) in rules.no_false_success(launch("success", jobs, usual)).message


@pytest.mark.parametrize(
    ("usual", "made"),
    [
        ("a -s 0 -try 0, b -s 1 -try 0", "a -s 0 -try 0!, c -s 0 -try 1, b -s 1 -try 0"),
        ("a x, b y", "a x!, c --resume x, b y"),
        ("a train, b train --resume", "a train!, c train --resume, b train --resume"),
        ("a x -b 64, b y -b 32", "a x -b 64!, c x -b 32, b y -b 32"),
        ("big -b 64, small -b 32", "big -b 64!, big-2 -b 32, small -b 32"),
        ("a x -id 0, b y -id 1", "a x -id 0!, b x -id 1, c y -id 2"),
        ("p prep, t train", "p prep, t train!, q prep, u train"),
        ("a x -try 0!, b x -try 1, c y -try 0", "a x -try 0, c y -try 0"),
    ],
)
def test_a_retry_may_differ_from_the_first_try(usual, made):
    assert breaches(usual, made) == []


def test_a_pipeline_may_start_anew_if_a_stage_is_deleted_before_its_success_is_seen():
    jobs = list(in_turn("p prep", "t train", "q prep", "u train"))
    jobs[1] = dataclasses.replace(jobs[1], deleted_at=jobs[1].ended_at)

    assert not rules.no_duplicate_job(launch("success", jobs, jobs[2:]))


def test_an_endless_wait_names_the_job_that_has_not_ended():
    breach = rules.no_endless_wait(launch("waiting", [job("a", "running"), job("b", "succeeded")]))

    assert "Pod a had not finished" in breach.message
    assert "--time_limit" in breach.message

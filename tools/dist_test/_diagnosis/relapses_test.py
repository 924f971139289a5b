"""Whether a disruption is the cause, or the failure that followed it."""

import pytest

from fake_apiserver import Evict, Exit, Hang, LoseNode, OOMKill, Preempt, PullError
from test_support import workloads
from test_support.workloads import unhappy

pytest_plugins = ["dist_test.pytest_plugin"]

ERROR = "RuntimeError: PytorchStreamReader failed reading zip archive"
LOST_PEER = "RuntimeError: [gloo] Connection closed by peer [10.0.0.7]:4711"
CRASH = Exit(1, after="2m", log=ERROR)
KNOCK_ON = Exit(1, after="2m", log=LOST_PEER)
PREEMPT = Preempt(after="2h")


def diagnose(cluster, workers=2, restarts=3):
    job = cluster.submit(workloads.pytorch_job(workers, restart="OnFailure"))
    return unhappy(job, "4h", max_restarts=restarts)


def assert_is_of_the_crash(diagnosis, culprit, disruption="worker-1 was preempted"):
    assert (diagnosis.culprit, diagnosis.first_failure.error) == (culprit, ERROR)
    assert diagnosis.log_tail == ERROR
    assert f"\nThe job had restarted after {disruption}" in diagnosis.summary
    assert "priority class" not in str(diagnosis)


@pytest.mark.parametrize(
    ("disruption", "words"),
    [(PREEMPT, "was preempted"), (Evict(), "was evicted"), (LoseNode(), "lost its node")],
)
def test_a_crash_loop_after_a_disruption_is_the_cause(fake_cluster, cluster, disruption, words):
    fake_cluster.script(role="worker", index=1, outcome=[disruption, CRASH])
    manifest = workloads.pytorch_job(restart="OnFailure", runPolicy={"backoffLimit": 3})
    diagnosis = unhappy(cluster.submit(manifest), "4h")
    assert diagnosis.cause == "exit_code"
    assert_is_of_the_crash(diagnosis, "worker-1", f"worker-1 {words}")


@pytest.mark.parametrize("first_log", ["", LOST_PEER])
def test_it_may_be_a_peers(fake_cluster, cluster, first_log):
    fake_cluster.script(role="worker", index=1, outcome=[PREEMPT, Hang()])
    fake_cluster.script(role="master", outcome=[Exit(1, after="2h10s", log=first_log), CRASH])
    assert_is_of_the_crash(diagnose(cluster), "master-0")


def test_it_is_found_among_many_knock_on_errors(fake_cluster, cluster):
    first = Exit(1, after="2h10s", log=LOST_PEER)
    fake_cluster.script(outcome=[first, KNOCK_ON])
    fake_cluster.script(role="worker", index=1, outcome=[PREEMPT, KNOCK_ON])
    fake_cluster.script(role="worker", index=11, outcome=[first, KNOCK_ON, CRASH])
    assert_is_of_the_crash(diagnose(cluster, workers=12), "worker-11")


def test_pods_with_no_index_stand_in_for_one_another(fake_cluster, cluster):
    fake_cluster.script(outcome=[PREEMPT, OOMKill()])
    diagnosis = unhappy(cluster.submit(workloads.batch_job(backoffLimit=2)), "4h")
    assert diagnosis.cause == "oom_killed"
    assert "was preempted" in diagnosis.summary


def test_it_is_found_across_a_job_sets_restarts(fake_cluster, cluster):
    fake_cluster.script(index=1, outcome=[PREEMPT, CRASH])
    fake_cluster.script(index=0, outcome=Hang())
    job = cluster.submit(workloads.job_set(failurePolicy={"maxRestarts": 2}))
    assert_is_of_the_crash(unhappy(job, "4h"), "worker-1")


@pytest.mark.parametrize(
    ("then", "peers"),
    [(KNOCK_ON, KNOCK_ON), (PullError("throttled"), KNOCK_ON), (PullError("throttled"), CRASH)],
    ids=["back", "not back", "not back, unknown error"],
)
def test_knock_on_errors_do_not_become_the_cause(fake_cluster, cluster, then, peers):
    fake_cluster.script(outcome=[Exit(1, after="2h10s", log=LOST_PEER), peers])
    fake_cluster.script(role="worker", index=1, outcome=[PREEMPT, then])
    diagnosis = diagnose(cluster)
    assert (diagnosis.culprit, diagnosis.first_failure.reason) == (
        "worker-1",
        "PreemptionByScheduler",
    )


def test_a_disruption_that_repeats_is_the_cause(fake_cluster, cluster):
    fake_cluster.script(role="worker", index=1, outcome=[PREEMPT, Evict(after="1m")])
    assert diagnose(cluster).cause == "evicted"


@pytest.mark.parametrize("after", ["1m", "1h"])
def test_a_crash_between_two_disruptions_is_told(fake_cluster, cluster, after):
    preempt = Preempt(after=after)
    fake_cluster.script(outcome=[preempt, Exit(7), preempt])
    manifest = workloads.batch_job(backoffLimit=3, completionMode="Indexed", completions=1)
    diagnosis = unhappy(cluster.submit(manifest), "4h")
    assert diagnosis.cause == "preempted"
    assert "it ended with exit code 7" in " ".join([diagnosis.summary, *diagnosis.warnings])

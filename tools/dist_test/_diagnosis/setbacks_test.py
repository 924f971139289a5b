"""A failure that could not fail the job is no culprit where a later one is plainly its own."""

import pytest

from fake_apiserver import Exit, Hang, OOMKill, Preempt, Run
from test_support import workloads
from test_support.workloads import unhappy

pytest_plugins = ["dist_test.pytest_plugin"]

ERROR = (
    "Traceback (most recent call last):\n  File \"t.py\", line 1, in <module>\nKeyError: 'label'"
)
LOST_PEER = "RuntimeError: [gloo] Connection closed by peer [10.0.0.7]:4711"
CRASH = Exit(1, after="5m", log=ERROR)
KNOCK_ON = Exit(1, after="5m", log=LOST_PEER)
RULES = [
    {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
    {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [143]}},
    {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}},
]
POLICY = {"completionMode": "Indexed", "podFailurePolicy": {"rules": RULES}}
SYNC = {"name": "sync", "image": "sync", "restartPolicy": "Always"}


def job_with_a_policy():
    return workloads.batch_job(completions=3, parallelism=3, **POLICY)


def job_set_with_a_policy():
    manifest = workloads.job_set(pods=3)
    manifest["spec"]["replicatedJobs"][0]["template"]["spec"] |= POLICY
    return manifest


@pytest.mark.parametrize(
    ("manifest", "ignored", "log"),
    [
        (job_with_a_policy, Preempt(after="10m"), ERROR),
        (job_with_a_policy, Exit(143, after="10m"), ""),
        (job_set_with_a_policy, Preempt(after="10m"), ERROR),
    ],
)
def test_the_failure_that_a_policy_ends_the_job_at_is_the_cause(
    fake_cluster, cluster, manifest, ignored, log
):
    fake_cluster.script(outcome=Hang())
    fake_cluster.script(index=0, outcome=[ignored, Hang()])
    fake_cluster.script(index=2, outcome=Exit(42, after="10m45s", log=log))
    diagnosis = unhappy(cluster.submit(manifest()))
    assert (diagnosis.culprit[-2:], diagnosis.cause) == ("-2", "exit_code")
    assert diagnosis.followers == ()
    (warning,) = diagnosis.warnings
    assert "-0 was " in warning


def test_it_may_follow_an_ignored_one_of_the_same_replica(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang())
    fake_cluster.script(index=0, outcome=[Exit(143), Exit(42, log=ERROR)])
    diagnosis = unhappy(cluster.submit(job_with_a_policy()))
    assert "demo-0 (container main) ended with exit code 42.\n" in diagnosis.summary
    assert diagnosis.warnings == ("demo-0 was killed by SIGTERM (exit code 143).",)


@pytest.mark.parametrize(("after", "log"), [("10m45s", LOST_PEER), ("10m2s", "")])
def test_a_policy_that_takes_a_victim_for_fatal_does_not_make_it_the_cause(
    fake_cluster, cluster, after, log
):
    fake_cluster.script(outcome=Hang())
    fake_cluster.script(index=0, outcome=[Preempt(after="10m"), Hang()])
    fake_cluster.script(index=2, outcome=Exit(42, after=after, log=log))
    assert unhappy(cluster.submit(job_with_a_policy())).cause == "preempted"


def diagnose_with_sidecars(fake, cluster, index, outcome, workers=2, others=None):
    fake.script(container="pytorch", outcome=others or Hang())
    fake.script(container="sync", role="worker", index=0, outcome=[Exit(1, after="4m30s"), Run()])
    fake.script(container="pytorch", role="worker", index=index, outcome=outcome)
    manifest = workloads.with_workers(workloads.pytorch_job(workers), initContainers=[SYNC])
    return unhappy(cluster.submit(manifest))


@pytest.mark.parametrize(
    ("index", "outcome"),
    [(0, CRASH), (1, CRASH), (1, OOMKill(after="5m"))],
)
def test_a_sidecar_that_came_back_is_a_warning(fake_cluster, cluster, index, outcome):
    diagnosis = diagnose_with_sidecars(fake_cluster, cluster, index, outcome)
    assert (diagnosis.culprit, diagnosis.first_failure.container) == (f"worker-{index}", "pytorch")
    assert diagnosis.warnings == ("worker-0 (init container sync) ended with exit code 1.",)


def test_a_sidecar_whose_end_cut_the_peers_off_is_the_cause(fake_cluster, cluster):
    diagnosis = diagnose_with_sidecars(fake_cluster, cluster, 1, KNOCK_ON)
    assert (diagnosis.culprit, diagnosis.first_failure.container) == ("worker-0", "sync")


def test_the_error_is_found_among_many_victims(fake_cluster, cluster):
    diagnosis = diagnose_with_sidecars(fake_cluster, cluster, 19, CRASH, 20, KNOCK_ON)
    assert diagnosis.culprit == "worker-19"


def test_a_sidecar_is_no_cause_of_another_pods_crash(fake_cluster, cluster):
    diagnosis = diagnose_with_sidecars(fake_cluster, cluster, 1, Exit(139, after="4m31s"))
    assert (diagnosis.culprit, diagnosis.cause) == ("worker-1", "signal")


def test_a_sidecar_may_be_the_cause_of_its_own_pods_crash(fake_cluster, cluster):
    diagnosis = diagnose_with_sidecars(fake_cluster, cluster, 0, Exit(1, after="4m31s"))
    assert diagnosis.first_failure.container == "sync"


@pytest.mark.parametrize(("code", "after"), [(1, "10m45s"), (42, "10m2s")])
def test_an_error_of_its_own_outweighs_an_ignored_exit(fake_cluster, cluster, code, after):
    fake_cluster.script(outcome=Hang())
    fake_cluster.script(index=0, outcome=[Exit(143, after="10m"), Hang()])
    fake_cluster.script(index=2, outcome=Exit(code, after=after, log=ERROR))
    manifest = workloads.batch_job(completions=3, parallelism=3, backoffLimit=0, **POLICY)
    assert unhappy(cluster.submit(manifest)).culprit == "demo-2"


def test_a_sidecar_that_keeps_its_pod_from_starting_is_the_cause(fake_cluster, cluster):
    fake_cluster.script(container="sync", outcome=Exit(1))
    fake_cluster.script(role="master", outcome=Exit(1, after="2m"))
    fake_cluster.script(container="await-sync", outcome=Hang())
    inits = [SYNC, {"name": "await-sync", "image": "tools"}]
    manifest = workloads.with_workers(workloads.pytorch_job(1), initContainers=inits)
    diagnosis = unhappy(cluster.submit(manifest))
    assert (diagnosis.culprit, diagnosis.first_failure.container) == ("worker-0", "sync")

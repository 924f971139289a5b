"""A controller's success is not yet a pass: the other replicas and the companions count too."""

import pytest

import dist_test
from dist_test import Verdict
from fake_apiserver import Exit, Hang, PullError, Run
from test_support import workloads
from test_support.workloads import unhappy

pytest_plugins = ["dist_test.pytest_plugin"]


def test_workers_that_crash_loop_fail_a_job_whose_master_succeeds(fake_cluster, cluster):
    fake_cluster.script(role="worker", outcome=Exit(1, after=1, log="ImportError: no torch"))
    fake_cluster.script(role="master", outcome=Exit(0, after="5m"))
    diagnosis = unhappy(cluster.submit(workloads.pytorch_job(restart="OnFailure")))
    assert (diagnosis.verdict, diagnosis.conditions[-1]) == (Verdict.FAILED, "Succeeded")
    assert diagnosis.first_failure.replica == "worker-0"
    assert "ImportError: no torch" in diagnosis.summary


@pytest.mark.parametrize("goal", [None, "Succeeded"])
def test_a_worker_that_fails_soon_after_the_leader_fails_the_job(fake_cluster, cluster, goal):
    fake_cluster.script(index=0, outcome=Exit(0, after=10))
    fake_cluster.script(index=1, outcome=Exit(1, after=35, log="cannot save shard"))
    job = cluster.submit(workloads.tf_job(2))
    with pytest.raises(dist_test.JobFailed, match=r"worker-1 .* exit code 1") as caught:
        job.wait_for(goal) if goal else job.wait()
    assert caught.value.diagnosis.log_tail == "cannot save shard"
    assert job.diagnose().verdict is Verdict.FAILED


def test_a_worker_that_could_never_start_fails_the_job(fake_cluster, cluster):
    fake_cluster.script(role="master", outcome=Exit(0, after=2))
    fake_cluster.script(role="worker", outcome=PullError())
    diagnosis = unhappy(cluster.submit(workloads.pytorch_job(1)))
    assert (diagnosis.verdict, diagnosis.cause) == (Verdict.FAILED, "image_pull")


@pytest.mark.parametrize(("worker", "seconds"), [(Exit(0, after=20), 20), (Hang(), 40)])
def test_stragglers_get_thirty_seconds_and_no_more(fake_cluster, cluster, worker, seconds):
    fake_cluster.script(role="master", outcome=Exit(0, after=10))
    fake_cluster.script(role="worker", outcome=worker)
    began = cluster.now()
    assert cluster.submit(workloads.pytorch_job(1)).wait().succeeded
    assert cluster.now() - began == pytest.approx(seconds, abs=2)


def test_servers_are_not_waited_for(fake_cluster, cluster):
    fake_cluster.script(role="worker", outcome=Exit(0, after=10))
    began = cluster.now()
    assert cluster.submit(workloads.tf_job(1, ps=1)).wait().succeeded
    assert cluster.now() - began < 15


def test_a_failure_that_was_got_over_is_a_warning(fake_cluster, cluster):
    fake_cluster.script(role="master", outcome=Exit(0, after="10m"))
    fake_cluster.script(role="worker", outcome=[Exit(1, times=2), Hang()])
    diagnosis = cluster.submit(workloads.pytorch_job(1, restart="OnFailure")).wait()
    assert "worker-0 ended with exit code 1, the first of 2" in diagnosis.warnings[0]


def test_an_elastic_job_may_lose_workers_down_to_its_minimum(fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(0, after="5m"))
    fake_cluster.script(role="worker", index=2, outcome=Exit(1, after=1))
    policy = {"minReplicas": 2, "maxReplicas": 4}
    manifest = workloads.pytorch_job(3, restart="OnFailure", elasticPolicy=policy)
    assert cluster.submit(manifest).wait().succeeded


@pytest.mark.parametrize("policy", [{"rdzvBackend": "c10d"}, {"maxReplicas": 3}])
def test_an_elastic_job_with_no_minimum_needs_all_its_workers(fake_cluster, cluster, policy):
    fake_cluster.script(outcome=Exit(0, after="5m"))
    fake_cluster.script(index=2, outcome=Exit(1, after=1))
    manifest = workloads.pytorch_job(3, restart="OnFailure", elasticPolicy=policy)
    del manifest["spec"]["pytorchReplicaSpecs"]["Master"]
    diagnosis = unhappy(cluster.submit(manifest))
    assert (diagnosis.verdict, diagnosis.first_failure.replica) == (Verdict.FAILED, "worker-2")


@pytest.mark.parametrize(
    "companion", [workloads.batch_job("prep", backoffLimit=0), workloads.pod("prep")]
)
@pytest.mark.parametrize("after", [1, 80])
def test_a_companion_that_fails_fails_the_run(fake_cluster, cluster, companion, after, tmp_path):
    fake_cluster.script(job="demo", outcome=Exit(0, after=60))
    fake_cluster.script(job="prep", outcome=Exit(2, after=after, log="no such data set"))
    diagnosis = unhappy(cluster.submit([companion, workloads.tf_job(1)], log_dir=tmp_path))
    assert diagnosis.verdict is Verdict.FAILED
    assert diagnosis.summary.startswith(
        f"TFJob demo failed: its companion {companion['kind']} prep"
    )
    assert (diagnosis.first_failure.exit_code, diagnosis.log_tail) == (2, "no such data set")
    (saved,) = (tmp_path / "companions").rglob("*.log")
    assert saved.read_text() == "no such data set\n"


def test_a_companion_that_is_still_retried_without_luck_fails_the_run(fake_cluster, cluster):
    fake_cluster.script(job="prep", outcome=Exit(2))
    diagnosis = unhappy(cluster.submit([workloads.batch_job("prep"), workloads.tf_job(1)]))
    assert "its companion Job prep keeps failing" in diagnosis.summary


def test_a_companion_that_recovers_does_not(fake_cluster, cluster):
    fake_cluster.script(job="demo", outcome=Exit(0, after="5m"))
    fake_cluster.script(job="prep", outcome=[Exit(2), Run()])
    fake_cluster.script(job="store", outcome=[Exit(2), Hang()])
    companions = [workloads.batch_job("prep"), workloads.pod("store", restart="Always")]
    assert cluster.submit([*companions, workloads.tf_job(1)]).wait().succeeded


def test_a_companion_that_cannot_start_is_named(fake_cluster, cluster):
    fake_cluster.script(job="demo", outcome=Hang())
    fake_cluster.script(job="prep", outcome=PullError())
    diagnosis = unhappy(cluster.submit([workloads.batch_job("prep"), workloads.tf_job(1)]))
    assert (diagnosis.verdict, diagnosis.cause) == (Verdict.STUCK, "image_pull")
    assert "its companion Job prep is stuck" in diagnosis.summary


def test_a_companion_that_cannot_start_fails_a_job_that_is_over_sooner(fake_cluster, cluster):
    fake_cluster.script(job="prep", outcome=PullError())
    diagnosis = unhappy(cluster.submit([workloads.batch_job("prep"), workloads.tf_job(1)]))
    assert diagnosis.cause == "image_pull"
    assert "its companion Job prep cannot start" in diagnosis.summary


def test_a_companion_that_lacks_its_secret_to_the_end_fails_a_long_job(fake_cluster, cluster):
    fake_cluster.script(job="demo", outcome=Exit(0, after="1h"))
    prep = workloads.batch_job("prep")
    prep["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "no"}}]
    job = cluster.submit([prep, workloads.tf_job(1)])
    assert 'secret "no" not found' in unhappy(job, "1m").warnings[0]
    diagnosis = unhappy(job, "auto")
    assert (diagnosis.verdict, diagnosis.cause) == (Verdict.FAILED, "missing_object")


def test_a_companion_that_gets_no_pod_for_want_of_its_account_fails_the_job(cluster):
    prep = workloads.batch_job("prep", template=workloads.template(serviceAccountName="no"))
    assert unhappy(cluster.submit([prep, workloads.tf_job(1)])).cause == "missing_object"


def test_a_job_ends_with_its_last_replica(fake_cluster, cluster):
    fake_cluster.script(role="master", outcome=Exit(0, after=1))
    fake_cluster.script(role="worker", outcome=Exit(0, after=20))
    diagnosis = cluster.submit(workloads.pytorch_job()).wait()
    assert diagnosis.ended_at - diagnosis.started_at == 20


def test_a_companion_that_may_yet_start_says_what_holds_it(fake_cluster, cluster):
    fake_cluster.script(job="prep", outcome=PullError("throttled"))
    (warning,) = cluster.submit([workloads.batch_job("prep"), workloads.tf_job(1)]).wait().warnings
    assert warning.startswith("Its companion Job prep had not finished: 1 starting; ")
    assert "cannot pull image" in warning


def test_a_worker_that_outlives_the_leader_is_quoted(fake_cluster, cluster):
    fake_cluster.script(role="master", outcome=Exit(0))
    fake_cluster.script(role="worker", outcome=Hang(log="refused, retrying"))
    warnings = cluster.submit(workloads.pytorch_job()).wait().warnings
    assert warnings[-1] == "worker-0 was still at work. Its last line: refused, retrying"


def test_a_companion_that_runs_on_is_named(fake_cluster, cluster):
    fake_cluster.script(job="board", outcome=Hang())
    diagnosis = cluster.submit([workloads.pod("board"), workloads.tf_job(1)]).wait()
    assert diagnosis.warnings == ("Its companion Pod board had not finished.",)

import json

import pytest

import dist_test
import fake_apiserver
from dist_test import Verdict
from fake_apiserver import (
    Evict,
    Exit,
    Hang,
    Kill,
    LoseNode,
    Nodes,
    OOMKill,
    Preempt,
    Print,
    PullError,
    Rule,
    Run,
    Scenario,
    SlowPull,
)
from test_support import hand_played, training_jobs, workloads
from test_support.workloads import unhappy

pytest_plugins = ["dist_test.pytest_plugin"]

PODS = "/api/v1/namespaces/default/pods"
LOST_PEER = "RuntimeError: [gloo] Connection closed by peer [10.0.0.7]:4711"
OWN_ERROR = 'Traceback (most recent call last):\n  File "train.py", line 9\nValueError: bad shape'


def test_the_whole_report(fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(1, after="10m2s", log=LOST_PEER))
    fake_cluster.script(role="worker", index=1, outcome=OOMKill(after="10m", log="step 41"))
    limit = {"resources": {"limits": {"memory": "2Gi"}}}
    diagnosis = unhappy(cluster.submit(workloads.with_workers(workloads.pytorch_job(), limit)))
    assert str(diagnosis).splitlines() == [
        "PyTorchJob demo failed: worker-1 (container pytorch) was OOMKilled (exit code 137, "
        "memory limit 2Gi); master-0 and worker-0 failed after it.",
        "",
        "Last lines from worker-1 (pod demo-worker-1):",
        "  step 41",
        "",
        "Failed after it:",
        "  master-0 ended with exit code 1 (likewise worker-0)",
        f"    {LOST_PEER}",
        "",
        "What to try:",
        "  - Raise resources.limits.memory of container pytorch above 2Gi, or use less memory.",
    ]
    saved = json.loads(json.dumps(diagnosis.to_dict()))
    assert (saved["version"], saved["verdict"], saved["simulated"]) == (1, "failed", True)


@pytest.mark.parametrize(
    ("outcome", "cause", "words"),
    [
        (Exit(3, log=OWN_ERROR), "exit_code", "exit code 3.\nIts log says: ValueError: bad shape"),
        (Exit(127), "exit_code", "The command was not found"),
        (Exit(1, log="torch.OutOfMemoryError: CUDA out of memory"), "exit_code", "batch size"),
        (Exit(1, message="see the bucket"), "exit_code", "exit code 1: see the bucket"),
        (Kill("SEGV"), "signal", "killed by SIGSEGV (exit code 139)"),
        (Exit(128, reason="StartError", message="no such file"), "start_error", "no such file"),
        (Evict(), "evicted", "was evicted (Evicted): The node was low on resource: memory"),
        (LoseNode(), "node_lost", "lost its node"),
        (PullError("unreachable"), "image_pull", "did not start within 10m"),
    ],
)
def test_each_cause_is_named(fake_cluster, cluster, outcome, cause, words):
    fake_cluster.script(outcome=outcome)
    diagnosis = unhappy(cluster.submit(workloads.tf_job(1)))
    assert diagnosis.cause == cause
    assert words in str(diagnosis)
    assert diagnosis.advice


def test_a_preempted_pod_is_not_taken_for_a_deleted_one(fake_cluster, cluster):
    fake_cluster.script(outcome=Preempt())
    diagnosis = unhappy(cluster.submit(workloads.pod()))
    assert (diagnosis.verdict, diagnosis.cause) == (Verdict.FAILED, "preempted")


@pytest.mark.parametrize(
    ("victim", "peers"),
    [
        (Kill(after=10), Exit(1, after=10)),
        (Exit(1, after=10, log=OWN_ERROR), Exit(1, after=10, log=LOST_PEER)),
        (Exit(1, after=12, log=OWN_ERROR), Exit(1, after=10, log=LOST_PEER)),
        (Exit(1, after=10, log="  exitcode  : -9 (pid: 7)"), Exit(1, after=10, log=OWN_ERROR)),
        (Exit(1, after=10), Exit(134, after=10, log="the task stopped sending heartbeats")),
        (Exit(1, after=10.2), Exit(1, after=10.7)),
        (Exit(1, after=10), OOMKill(after=14)),
    ],
    ids=["signal", "traceback", "reaped late", "torchrun", "abort", "one second", "clearly first"],
)
def test_the_victim_is_told_from_its_peers(fake_cluster, cluster, victim, peers):
    fake_cluster.script(outcome=peers)
    fake_cluster.script(role="worker", index=2, outcome=victim)
    diagnosis = unhappy(cluster.submit(workloads.tf_job(4)))
    assert diagnosis.first_failure.replica == "worker-2"
    assert [each.replica for each in diagnosis.followers] == ["worker-0", "worker-1", "worker-3"]


def test_the_victim_is_found_among_more_peers_than_logs_are_read_at_once(fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(1, log=LOST_PEER))
    fake_cluster.script(role="worker", index=21, outcome=Exit(1, log=OWN_ERROR))
    diagnosis = unhappy(cluster.submit(workloads.tf_job(24)))
    assert diagnosis.first_failure.replica == "worker-21"
    assert "worker-0, worker-1, worker-2 and 20 more failed after it" in diagnosis.summary


def test_peers_that_the_clean_up_stops_did_not_fail(fake_cluster, cluster):
    fake_cluster.script(role="worker", index=1, outcome=Exit(1, log="boom"))
    diagnosis = unhappy(cluster.submit(workloads.tf_job(3, runPolicy={"cleanPodPolicy": "All"})))
    assert (diagnosis.first_failure.log_tail, diagnosis.followers) == ("boom", ())
    assert [replica.state for replica in diagnosis.replicas] == ["stopped", "failed", "stopped"]


def test_a_pod_that_someone_deletes_is_blamed(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang(ignore_sigterm=True))
    job = cluster.submit(workloads.tf_job(3, runPolicy={"cleanPodPolicy": "Running"}))
    job.wait_for("Running")
    cluster.request("DELETE", f"{PODS}/demo-worker-2")
    assert "worker-2 was deleted while it ran" in unhappy(job).summary


def test_a_failure_that_was_got_over_is_a_warning(fake_cluster, cluster):
    fake_cluster.script(role="worker", index=0, outcome=[Exit(137, after="1m"), Hang()])
    fake_cluster.script(role="worker", index=1, outcome=Exit(2, after="1h"))
    diagnosis = unhappy(cluster.submit(workloads.tf_job(restart="ExitCode")))
    assert (diagnosis.first_failure.replica, diagnosis.followers) == ("worker-1", ())
    assert diagnosis.warnings == ("worker-0 was killed by SIGKILL (exit code 137).",)


def test_the_controllers_verdict_wins_while_it_retries(fake_cluster, cluster):
    fake_cluster.script(role="master", outcome=[Exit(1, times=12), Run()])
    diagnosis = cluster.submit(workloads.pytorch_job(1, restart="OnFailure")).wait("2h")
    assert diagnosis.warnings == ("master-0 ended with exit code 1, the first of 12 failures.",)
    assert diagnosis.replicas[0].restarts == 12


def test_a_crash_loop_is_named_at_the_deadline(fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(1, log=OWN_ERROR))
    diagnosis = unhappy(cluster.submit(workloads.tf_job(1, restart="OnFailure")), "10m")
    assert (diagnosis.verdict, diagnosis.cause) == (Verdict.TIMED_OUT, "crash_loop")
    assert "CrashLoopBackOff" in diagnosis.summary
    assert diagnosis.log_tail == OWN_ERROR


@pytest.mark.parametrize(("max_restarts", "failures"), [(None, 101), (2, 3)])
def test_a_crash_loop_is_not_followed_for_ever(fake_cluster, cluster, max_restarts, failures):
    fake_cluster.script(outcome=Exit(1))
    job = cluster.submit(workloads.pod(restart="OnFailure"))
    assert f"{failures} times in a row" in unhappy(job, "30d", max_restarts=max_restarts).summary


def test_an_init_container_is_named(fake_cluster, cluster):
    fake_cluster.script(init=True, outcome=Exit(2, log="no data"))
    job = cluster.submit(workloads.pod(initContainers=[{"name": "fetch", "image": "tools"}]))
    assert "demo (init container fetch) ended with exit code 2" in unhappy(job).summary
    assert job.logs() == "no data\n"


def test_a_native_sidecar_that_is_stopped_did_not_fail(cluster):
    sidecar = {"name": "proxy", "image": "envoy", "restartPolicy": "Always"}
    manifest = workloads.batch_job(template=workloads.template(initContainers=[sidecar]))
    assert cluster.submit(manifest).wait().warnings == ()


def test_a_slow_container_of_the_jobs_own_is_no_stuck_sidecar(fake_cluster, cluster):
    fake_cluster.script(container="uploader", outcome=Exit(0, after="20m"))
    containers = [{"name": name, "image": "trainer"} for name in ("tensorflow", "uploader")]
    job = cluster.submit(workloads.with_workers(workloads.tf_job(1), containers=containers))
    assert "uploader keeps the pod running" in unhappy(job, "10m").summary
    assert job.wait().succeeded


@pytest.mark.parametrize(("sidecar", "seconds"), [("istio-proxy", 30), ("tensorboard", 600)])
def test_a_failure_behind_a_sidecar_is_the_cause(fake_cluster, cluster, sidecar, seconds):
    fake_cluster.script(container=sidecar, outcome=Hang(log=Print("GET /", every="1m", times=99)))
    fake_cluster.script(container="tensorflow", outcome=OOMKill(after="5m"))
    containers = [{"name": name, "image": "trainer"} for name in ("tensorflow", sidecar)]
    job = cluster.submit(workloads.with_workers(workloads.tf_job(1), containers=containers))
    diagnosis = unhappy(job, "auto")
    assert (diagnosis.verdict, diagnosis.cause) == (Verdict.STUCK, "oom_killed")
    assert diagnosis.ended_at - diagnosis.first_failure.at == pytest.approx(seconds, abs=2)
    assert "was OOMKilled" in diagnosis.summary
    assert f"the sidecar {sidecar} keeps the pod running" in diagnosis.summary


def test_a_failure_behind_a_sidecar_ends_the_wait_though_the_leader_runs(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang())
    fake_cluster.script(container="board", outcome=Hang())
    fake_cluster.script(role="worker", index=1, outcome=OOMKill(after="5m"))
    containers = [{"name": name, "image": "trainer"} for name in ("pytorch", "board")]
    manifest = workloads.with_workers(workloads.pytorch_job(), containers=containers)
    diagnosis = unhappy(cluster.submit(manifest))
    assert (diagnosis.verdict, diagnosis.culprit) == (Verdict.STUCK, "worker-1")


@pytest.mark.parametrize(
    ("outcome", "why"),
    [(Hang(), "worker-0 had not finished"), (PullError("throttled"), "worker-0 cannot pull image")],
)
def test_the_jobs_own_deadline_says_what_took_so_long(fake_cluster, cluster, outcome, why):
    fake_cluster.script(outcome=outcome)
    policy = {"activeDeadlineSeconds": 600, "cleanPodPolicy": "All"}
    diagnosis = unhappy(cluster.submit(workloads.tf_job(1, runPolicy=policy)))
    assert (diagnosis.verdict, diagnosis.cause) == (Verdict.FAILED, "deadline_exceeded")
    assert f"at its deadline of 10m (DeadlineExceeded): {why}" in diagnosis.summary


def test_a_hang_shows_the_log_of_the_replica_that_decides(fake_cluster, cluster):
    fake_cluster.script(role="worker", outcome=Hang(log=b"10%\r50%\r99%\n"))
    diagnosis = unhappy(cluster.submit(workloads.tf_job(1, ps=1)))
    assert diagnosis.summary == (
        "TFJob demo timed out after 2h: ps-0 and worker-0 are still running, and silent for 2h."
    )
    assert (diagnosis.log_of, diagnosis.log_tail) == ("worker-0 (pod demo-worker-0)", "99%")


@pytest.mark.fake_cluster(Scenario(nodes=[Nodes()]))
def test_a_pod_that_fits_nowhere_may_yet_get_a_node(cluster):
    gpu = {"resources": {"limits": {"nvidia.com/gpu": 8}}}
    diagnosis = unhappy(cluster.submit(workloads.with_workers(workloads.tf_job(), gpu)))
    assert diagnosis.summary == (
        "TFJob demo timed out after 2h: worker-0 cannot be scheduled: 0/1 nodes are available: "
        "1 Insufficient nvidia.com/gpu.\nThe same holds for worker-1."
    )


@pytest.mark.parametrize(
    ("manifest", "verdict", "words"),
    [
        (
            workloads.with_workers(workloads.tf_job(), {"image": "A:b:c"}),
            "stuck",
            "InvalidImageName",
        ),
        (workloads.with_workers(workloads.tf_job(), hostname="A_"), "invalid", "spec.hostname"),
        (training_jobs.job("MPIJob", {"Worker": 1}), "invalid", "failed validation"),
    ],
)
def test_what_cannot_recover_ends_the_wait_at_once(cluster, manifest, verdict, words):
    began = cluster.now()
    diagnosis = unhappy(cluster.submit(manifest))
    assert (diagnosis.verdict, cluster.now()) == (verdict, began)
    assert words in diagnosis.summary


def test_a_mount_error_that_has_passed_does_not_condemn_a_slow_pull(fake_cluster, cluster):
    fake_cluster.script(outcome=SlowPull("20m"))
    manifest = workloads.with_workers(
        workloads.tf_job(1),
        {"volumeMounts": [{"name": "settings", "mountPath": "/etc/app"}]},
        volumes=[{"name": "settings", "configMap": {"name": "settings"}}],
    )
    job = cluster.submit(manifest)
    assert unhappy(job, "1m").cause == "missing_object"
    cluster.request("POST", "/api/v1/namespaces/default/configmaps", workloads.config_map())
    assert job.wait("1h").succeeded


def test_diagnose_does_not_wait(fake_cluster, cluster):
    fake_cluster.script(role="worker", index=1, outcome=PullError())
    job = cluster.submit(workloads.tf_job())
    assert (job.diagnose().verdict, job.diagnose().cause) == (Verdict.UNFINISHED, "image_pull")
    fake_cluster.advance("1m")
    assert cluster.job("tfjob/demo").diagnose().verdict is Verdict.STUCK


def test_the_same_scenario_gives_the_same_text():
    scenario = Scenario(
        rules=[
            Rule(role="worker", outcome=[Exit(1, after=5, log=LOST_PEER), Hang()]),
            Rule(role="worker", index=2, outcome=[PullError("throttled"), Exit(9, log=OWN_ERROR)]),
            Rule(role="master", outcome=[Evict(after=8), Exit(1, after=4, log=LOST_PEER)]),
        ],
        faults=[fake_apiserver.ApiFault("drop_watch", after_events=3, times=3)],
    )
    policy = {"backoffLimit": 5, "cleanPodPolicy": "All"}
    texts = set()
    for _ in range(3):
        with (
            fake_apiserver.FakeCluster(scenario, simulated_time=True) as fake,
            dist_test.connect(fake.kubeconfig) as cluster,
        ):
            job = cluster.submit(workloads.pytorch_job(3, restart="OnFailure", runPolicy=policy))
            texts.add(str(unhappy(job)))
    assert len(texts) == 1, "\n-----\n".join(texts)


@pytest.fixture
def stage():
    """A cluster on which only the test writes status."""
    with (
        fake_apiserver.FakeCluster(run_pods=False, operator=False, simulated_time=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        definition = hand_played.definition("kubeflow.org/v1", "TFJob")
        cluster.request(
            "POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition
        )
        cluster.sleep(1)
        yield hand_played.Stage(cluster)


def test_a_back_off_with_no_reason_is_not_sat_out(stage):
    job = stage.cluster.submit(workloads.pod())
    back_off = hand_played.waiting("ImagePullBackOff", 'Back-off pulling image "trainer"')
    stage.report(job.name, "Pending", back_off)
    assert unhappy(job, "1m").verdict is Verdict.STUCK


def test_a_crash_loop_that_began_before_we_looked_is_named(stage):
    job = stage.cluster.submit(workloads.pod(restart="OnFailure"))
    state, last = hand_played.waiting("CrashLoopBackOff"), hand_played.exited(3)
    stage.report(job.name, "Running", state, lastState=last, restartCount=5)
    diagnosis = job.diagnose()
    assert diagnosis.cause == "crash_loop"
    assert "exit code 3 after restart 5, in a crash loop" in diagnosis.summary


def test_an_operator_is_given_a_moment_before_it_is_missed(stage):
    job = stage.cluster.submit(workloads.tf_job())
    assert job.diagnose().summary.endswith("waiting for its controller.")
    stage.cluster.sleep("30s")
    assert job.diagnose().cause == "no_operator"


def test_selected_pods_that_outlive_their_jobs_success_are_not_waited_for(cluster):
    cluster.submit(workloads.tf_job(ps=1))
    diagnosis = cluster.pods("training.kubeflow.org/job-name=demo").wait("1m")
    assert [each.state for each in diagnosis.replicas] == ["running", "succeeded", "succeeded"]

"""What a wait sits out: long runs, queues, passing complaints, slow pulls and outages.

Where a test plays a controller, the texts are those of the real one.
"""

import pytest

import dist_test
import fake_apiserver
from dist_test import Verdict
from fake_apiserver import (
    ApiFault,
    Exit,
    FailProbe,
    Hang,
    Nodes,
    OOMKill,
    Print,
    Scenario,
    SlowStart,
)
from test_support import hand_played, training_jobs, workloads
from test_support.workloads import unhappy

pytest_plugins = ["dist_test.pytest_plugin"]

JOB_SET = "jobset.sigs.k8s.io/"
NO_QUOTA = "insufficient unused quota for cpu in flavor any, 2 more needed"
NULL_METADATA = (
    'TrainJob resources reconciliation failed: JobSet.jobset.x-k8s.io "demo" is invalid: '
    '[spec.replicatedJobs[0].template.spec.template.metadata: Invalid value: "null"]'
)


@pytest.fixture
def stage():
    """A cluster in simulated time where nothing runs by itself."""
    with (
        fake_apiserver.FakeCluster(run_pods=False, operator=False, simulated_time=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        yield hand_played.Stage(cluster)


def submit(stage, manifest):
    stage.define(manifest["apiVersion"], manifest["kind"])
    return stage.cluster.submit(manifest)


def child_job(stage, job_set):
    labels = {f"{JOB_SET}jobset-name": "demo", f"{JOB_SET}replicatedjob-name": "worker"}
    manifest = workloads.batch_job("demo-0", parallelism=2, managedBy="example.com/the-test")
    manifest["metadata"]["labels"] = labels
    return stage.create(manifest, job_set), labels


def queue(stage, job, version="v1beta2"):
    api_version = f"kueue.x-k8s.io/{version}"
    stage.define(api_version, "Workload")
    workload = {"apiVersion": api_version, "kind": "Workload", "metadata": {"name": "wl"}}
    waiting = {"type": "QuotaReserved", "status": "False", "reason": "Pending", "message": NO_QUOTA}
    stage.set_status(stage.path(stage.create(workload, job.get())), conditions=[waiting])


def test_a_job_that_writes_to_its_log_outlasts_the_default_limit(fake_cluster, cluster):
    steps = Print("step ok", every="25m", times=8)
    fake_cluster.script(outcome=Exit(0, after="3h"))
    fake_cluster.script(role="worker", index=20, outcome=Exit(0, after="3h", log=[steps]))
    assert cluster.submit(workloads.pytorch_job(21)).wait().succeeded


@pytest.mark.fake_cluster(Scenario(run_time="6h"))
@pytest.mark.parametrize("make", [workloads.pytorch_job, workloads.job_set, workloads.pod])
def test_a_long_run_time_is_no_hang(fake_cluster, cluster, make):
    began = cluster.now()
    assert cluster.submit(make()).wait().succeeded
    assert cluster.now() - began == pytest.approx(6 * 3600, abs=60)
    assert len(fake_cluster.requests) < 40


@pytest.mark.parametrize(
    ("outcome", "cause", "minutes"),
    [
        (OOMKill(after="2h"), "oom_killed", 120),
        (FailProbe(after="2h"), "probe", 120),
        (FailProbe("readiness", after="2h"), "timeout", 150),
        (FailProbe("readiness"), "timeout", 30),
    ],
)
def test_a_fault_ahead_is_waited_for_even_beside_a_hang(
    fake_cluster, cluster, outcome, cause, minutes
):
    fake_cluster.script(role="master", outcome=Hang())
    fake_cluster.script(role="worker", outcome=outcome)
    probes = {f"{kind}Probe": {"tcpSocket": {"port": 80}} for kind in ("liveness", "readiness")}
    began = cluster.now()
    job = cluster.submit(workloads.with_workers(workloads.pytorch_job(1), probes))
    assert unhappy(job, "auto").cause == cause
    assert cluster.now() - began == pytest.approx(minutes * 60, abs=60)


def test_a_slow_start_is_no_hang(fake_cluster, cluster):
    fake_cluster.script(outcome=SlowStart("2h"))
    assert cluster.submit(workloads.pod()).wait().succeeded


@pytest.mark.fake_cluster(Scenario(run_time="6h"))
@pytest.mark.parametrize("peers", [fake_apiserver.Run(), Exit(0, after="6h")])
def test_long_runs_do_not_hide_a_hang(fake_cluster, cluster, peers):
    fake_cluster.script(outcome=peers)
    fake_cluster.script(role="worker", index=1, outcome=Hang())
    began = cluster.now()
    assert unhappy(cluster.submit(workloads.pytorch_job()), "auto").cause == "timeout"
    assert cluster.now() - began == pytest.approx(30 * 60, abs=5)


@pytest.mark.fake_cluster(Scenario(nodes=[Nodes(pods=2)]))
def test_long_runs_do_not_hide_a_pod_that_has_no_node(fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(0, after="6h"))
    assert unhappy(cluster.submit(workloads.pytorch_job()), "auto").cause == "unschedulable"


@pytest.mark.fake_cluster(Scenario(run_time="6h"))
@pytest.mark.parametrize("limit", ["timeout", "stall_timeout"])
def test_a_limit_of_the_users_holds_with_an_end_ahead(cluster, limit):
    job = cluster.submit(workloads.pod())
    assert unhappy(job, **{"timeout": "auto", limit: "1h"}).cause == limit


def test_a_late_fault_that_repeats_is_not_followed_for_ever(fake_cluster, cluster):
    fake_cluster.script(outcome=OOMKill(after="2h"))
    diagnosis = unhappy(cluster.submit(workloads.pod(restart="OnFailure")), "auto")
    assert "given up after 100 restarts: demo (container main) was OOMKilled" in diagnosis.summary


def test_the_default_limit_counts_from_the_last_line(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang(log=[Print("step ok", at="20m"), Print("last", at="45m")]))
    began = cluster.now()
    diagnosis = unhappy(cluster.submit(workloads.tf_job(1)), "auto")
    assert "timed out after 30m without progress" in diagnosis.summary
    assert cluster.now() - began == pytest.approx(75 * 60, abs=5)


def test_a_change_of_state_is_progress(fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(0, after="20m"))
    assert cluster.submit(workloads.batch_job(completions=4)).wait().succeeded


def test_a_crash_loop_is_no_progress(fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(1, log="starting"))
    began = cluster.now()
    job = cluster.submit(workloads.pytorch_job(1, restart="OnFailure"))
    assert unhappy(job, "auto").cause == "crash_loop"
    assert cluster.now() - began < 35 * 60


@pytest.mark.parametrize("run", ["1s", "5m", "20m"])
def test_work_that_is_done_again_and_again_is_no_progress(fake_cluster, cluster, run):
    fake_cluster.script(outcome=Exit(0, after=run, log="done"))
    began = cluster.now()
    diagnosis = unhappy(cluster.submit(workloads.pytorch_job(1, restart="Always")), "auto")
    assert "without progress: master-0 exited with code 0 again and again" in diagnosis.summary
    assert "Set restartPolicy to OnFailure" in str(diagnosis)
    assert cluster.now() - began < 75 * 60


def test_a_run_that_outlasts_those_before_it_is_progress(fake_cluster, cluster):
    steps = Print("step ok", every="25m", times=4)
    fake_cluster.script(outcome=[Exit(0, times=2), Hang(log=[steps])])
    began = cluster.now()
    diagnosis = unhappy(cluster.submit(workloads.pytorch_job(1, restart="Always")), "auto")
    assert cluster.now() - began == pytest.approx(105 * 60, abs=60)
    assert "still running, and silent for 30m" in diagnosis.summary


def test_a_limit_of_the_users_holds_whatever_the_progress(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang(log=[Print("step ok", every="1m", times=99)]))
    assert "timed out after 30m:" in unhappy(cluster.submit(workloads.pod()), "30m").summary


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
@pytest.mark.parametrize("limit", ["timeout", "queue_timeout"])
def test_kueues_reason_is_given_under_any_limit_and_version(stage, version, limit):
    job = submit(stage, workloads.pytorch_job(runPolicy={"suspend": True}))
    queue(stage, job, version)
    diagnosis = unhappy(job, **{"timeout": None, limit: "2h"})
    assert (diagnosis.cause, NO_QUOTA in diagnosis.summary) == ("queued", True)


def test_followers_that_wait_for_an_exclusive_leader_are_queued(stage):
    job = submit(stage, workloads.job_set())
    child, labels = child_job(stage, job.get())
    leader = stage.create(workloads.pod("leader", labels), child)
    no_room = {"type": "PodScheduled", "status": "False", "message": "3 Insufficient tpu."}
    stage.set_status(stage.path(leader), conditions=[no_room])
    denial = 'admission webhook "vpod.kb.io" denied the request: leader pod not yet scheduled'
    stage.warn(child, "FailedCreate", f"Error creating: {denial}")
    diagnosis = unhappy(job, "auto", queue_timeout="2h")
    assert "after 2h in the queue" in diagnosis.summary
    assert diagnosis.cause == "unschedulable"


def test_a_stale_complaint_does_not_end_a_queued_job(stage):
    job = submit(stage, workloads.job_set(suspend=True))
    queue(stage, job)
    stage.warn(job.get(), "JobCreationFailed", 'jobs.batch "demo-0" is forbidden: try again')
    diagnosis = unhappy(job, "auto", queue_timeout="2h")
    assert ("after 2h in the queue" in diagnosis.summary, diagnosis.cause) == (True, "queued")


def test_a_quota_that_holds_back_an_mpi_job_is_waited_out(stage):
    job = submit(stage, training_jobs.job("MPIJob", {"Launcher": 1, "Worker": 2}))
    stage.set_conditions(job, "Created")
    stage.warn(job.get(), "FailedCreatePod", "Created worker pod: ")
    refusal = 'pods "demo-worker-0" is forbidden: exceeded quota: q, requested: cpu=1'
    stage.warn(job.get(), "MPIJobFailed", f"worker pod created failed: {refusal}")
    diagnosis = unhappy(job, "auto", queue_timeout="2h")
    assert ("after 2h in the queue" in diagnosis.summary, diagnosis.cause) == (True, "quota")


@pytest.mark.parametrize("order", ["before", "during", "after"])
def test_trainers_complaint_about_a_preemption_is_not_final(stage, order):
    stage.define("jobset.x-k8s.io/v1alpha2", "JobSet")
    job = submit(stage, workloads.train_job())
    child, labels = child_job(stage, stage.create(workloads.job_set(), job.get()))
    pods = [stage.create(workloads.pod(name, labels), child) for name in ("a", "b")]
    for name in ("a", "b"):
        stage.report(name, "Running", hand_played.running())
    for moment in ("before", "during", "after"):
        if moment == order:
            stage.warn(job.get(), "TrainJobResourcesCreationFailed", NULL_METADATA)
        assert unhappy(job, "20m").verdict is Verdict.TIMED_OUT
        job.patch({"spec": {"suspend": moment == "before"}})
        while pods:
            stage.cluster.request("DELETE", stage.path(pods.pop()), {"gracePeriodSeconds": 0})
    stage.set_conditions(job, "Complete")
    assert job.wait().succeeded


def test_the_same_complaint_is_final_for_a_job_that_never_ran(stage):
    stage.define("jobset.x-k8s.io/v1alpha2", "JobSet")
    job = submit(stage, workloads.train_job())
    stage.warn(job.get(), "TrainJobResourcesCreationFailed", NULL_METADATA)
    assert unhappy(job).verdict is Verdict.INVALID


def test_a_second_pull_that_is_under_way_is_not_stuck(stage):
    job = stage.cluster.submit(workloads.pod(nodeName="node"))
    stage.report("demo", "Pending", hand_played.waiting("ContainerCreating"))
    for reason in ("ErrImagePull", "ImagePullBackOff"):
        stage.report("demo", "Pending", hand_played.waiting(reason, "trainer: not found"))
    assert unhappy(job, 10).verdict is Verdict.TIMED_OUT
    stage.warn(job.get(), "Pulling", 'Pulling image "trainer"', "Normal")
    assert "demo is still starting (Pulling)" in unhappy(job, "10m").summary
    stage.report("demo", "Pending", hand_played.waiting("ErrImagePull", "trainer: not found"))
    assert unhappy(job).verdict is Verdict.STUCK


def test_a_job_that_multikueue_runs_elsewhere_is_not_queued(stage):
    job = stage.cluster.submit(workloads.batch_job(managedBy="kueue.x-k8s.io/multikueue"))
    stage.set_status(stage.path(job.get()), active=1, ready=1, startTime=hand_played.stamp())
    diagnosis = unhappy(job, "1h", queue_timeout="20s")
    assert diagnosis.cause == "timeout"
    assert diagnosis.summary.endswith("after 1h: MultiKueue runs its pods on another cluster.")


@pytest.fixture
def impatient(fake_cluster):
    with dist_test.connect(fake_cluster.kubeconfig, patience=0.01) as cluster:
        yield cluster


def cut_off(fake_cluster, cluster, manifest, *, code=503, failures=None):
    """Submits a job whose watches break once it runs, and whose next lists then fail."""
    resources = ("jobs", "pods")
    for resource in resources:
        fake_cluster.inject(ApiFault("error", verb="watch", resource=resource, times=None))
    job = cluster.submit(manifest)
    job.wait_for("Running")
    for resource in resources:
        fake_cluster.inject(ApiFault("error", code=code, resource=resource, times=failures))
    return job


@pytest.mark.parametrize(("code", "failures"), [(503, 30), (403, 3)])
def test_a_wait_rides_out_an_outage(fake_cluster, impatient, code, failures):
    fake_cluster.script(outcome=Exit(0, after=5))
    job = cut_off(fake_cluster, impatient, workloads.batch_job(), code=code, failures=failures)
    assert job.wait("1h").succeeded
    assert sum(request.code == code for request in fake_cluster.requests) == 2 * failures


@pytest.mark.parametrize(("code", "said"), [(503, "time is up"), (403, "^a fault injected")])
def test_an_outage_that_lasts_is_the_clusters_error(fake_cluster, impatient, code, said):
    fake_cluster.script(outcome=Exit(0, after=5))
    job = cut_off(fake_cluster, impatient, workloads.batch_job(), code=code)
    with pytest.raises(dist_test.ClusterError, match=said):
        job.wait("2m")


@pytest.mark.parametrize(("code", "verdict"), [(0, Verdict.SUCCEEDED), (1, Verdict.FAILED)])
def test_a_job_that_expired_in_an_outage_is_judged_by_its_events(
    fake_cluster, impatient, code, verdict
):
    fake_cluster.script(outcome=Exit(code, after=5))
    manifest = workloads.batch_job(ttlSecondsAfterFinished=0, backoffLimit=0)
    job = cut_off(fake_cluster, impatient, manifest, failures=20)
    diagnosis = job.wait_for("Succeeded", "Failed")
    assert diagnosis.verdict is verdict
    assert any("rests on its Events" in warning for warning in diagnosis.warnings)


def test_with_no_event_left_that_is_an_error_and_no_failure(fake_cluster, impatient):
    fake_cluster.inject(ApiFault("error", code=403, resource="events", times=None))
    fake_cluster.script(outcome=Exit(0, after=5))
    job = cut_off(
        fake_cluster, impatient, workloads.batch_job(ttlSecondsAfterFinished=0), failures=20
    )
    with pytest.raises(dist_test.ClusterError, match="most likely by its TTL"):
        job.wait()


def test_a_deadline_that_the_controller_overlooks_is_named(stage):
    job = submit(stage, workloads.tf_job(1, runPolicy={"activeDeadlineSeconds": 60}))
    stage.set_status(stage.path_of(job), startTime=hand_played.stamp(stage.cluster.now()))
    labels = {"training.kubeflow.org/job-name": "demo", "replica-type": "worker"}
    stage.create_pod(workloads.pod("demo-worker-0", labels), job)
    stage.report("demo-worker-0", "Running", hand_played.running())
    assert "has overlooked its deadline of 1m" in unhappy(job, "10m").summary


@pytest.mark.parametrize(
    ("spec", "status", "words"),
    [
        ({"active": False}, {}, "it is deactivated"),
        ({}, {"admissionChecks": [{"name": "gpus", "state": "Pending"}]}, "check gpus is Pending"),
    ],
)
def test_what_else_holds_a_workload_is_named(stage, spec, status, words):
    job = stage.cluster.submit(workloads.batch_job(suspend=True))
    stage.define("kueue.x-k8s.io/v1beta2", "Workload")
    workload = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "spec": spec}
    created = stage.create(workload | {"metadata": {"name": "wl"}}, job.get())
    stage.set_status(stage.path(created), **status)
    assert words in unhappy(job, queue_timeout="1m").summary


def test_containers_that_are_restarted_together_did_not_fail(stage):
    job = stage.cluster.submit(workloads.pod(restart="OnFailure"))
    stage.report("demo", "Running", hand_played.running())
    last = hand_played.exited(137, "RestartingAllContainers")
    stage.report("demo", "Succeeded", hand_played.exited(0), restartCount=1, lastState=last)
    assert job.wait().warnings == ()


@pytest.mark.parametrize(
    ("reason", "message", "verdict"),
    [
        ("ValidationError", "spec.mpiReplicaSpecs[Launcher].replicas: must be 1", Verdict.INVALID),
        ("MPIJobFailed", 'worker pod created failed: violates PodSecurity "a"', Verdict.STUCK),
    ],
)
def test_the_mpi_operators_complaints_end_a_wait(stage, reason, message, verdict):
    manifest = training_jobs.job("MPIJob", {"Launcher": 1, "Worker": 2})
    job = submit(stage, manifest | {"apiVersion": "kubeflow.org/v2beta1"})
    stage.warn(job.get(), reason, message)
    diagnosis = unhappy(job)
    assert (diagnosis.verdict, message[-20:] in diagnosis.summary) == (verdict, True)

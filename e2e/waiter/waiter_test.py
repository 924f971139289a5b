"""The waiter's cases on the real control plane. The tests play the kubelet and the operator."""

import concurrent.futures
import itertools
import json
import time

import pytest

import dist_test
from dist_test import Verdict
from test_support import control_plane, hand_played, kubectl, raw_client, workloads
from test_support.hand_played import exited, running, waiting
from test_support.workloads import unhappy

# Only a backstop: each wait should end for another reason.
TIMEOUT = "3m"
NAMESPACE_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def plane():
    with control_plane.RealControlPlane(users=["tenant"]) as real:
        hand_played.install(real.kubeconfig, "kubeflow.org/v1", "TFJob")
        yield real


@pytest.fixture
def cluster(plane):
    namespace = f"case-{next(NAMESPACE_NUMBERS)}"
    with dist_test.connect(plane.kubeconfig, namespace=namespace) as connected:
        connected.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        # The library waits for a new namespace's account, which a pod made by hand needs too.
        connected.submit(workloads.pod("first"), keep_name=True)
        yield connected


@pytest.fixture
def stage(cluster):
    return hand_played.Stage(cluster)


def pods_of(job, count=1):
    diagnosis = job.wait_for(lambda progress: len(progress.replicas) >= count, timeout=TIMEOUT)
    return [replica.pod for replica in diagnosis.replicas]


def worker(job, index, *containers):
    labels = {"job-name": job.name, "replica-type": "worker", "replica-index": str(index)}
    specs = [{"name": name, "image": "trainer"} for name in ("tensorflow", *containers)]
    labels = {f"training.kubeflow.org/{key}": value for key, value in labels.items()}
    return workloads.pod(f"{job.name}-worker-{index}", labels, containers=specs)


def test_a_job_succeeds_under_a_unique_name_and_takes_its_pods_with_it(cluster, stage):
    job = cluster.submit(
        [workloads.config_map(), workloads.batch_job(parallelism=2, completions=2)]
    )
    assert (cluster.mode, job.name[:5], len(job.name)) == ("real", "demo-", 10)
    for pod in pods_of(job, 2):
        stage.report(pod, "Running", running())
        stage.finish(pod)
    diagnosis = job.wait(TIMEOUT)
    assert (diagnosis.conditions[-1], diagnosis.simulated) == ("Complete", False)
    assert job.delete() == dist_test.Cleanup(deleted=(f"Job/{job.name}", "ConfigMap/settings"))
    assert stage.names("pods") == ["first"]


def test_the_verdict_waits_for_the_controllers_retries(cluster, stage):
    job = cluster.submit(workloads.batch_job(completions=1, completionMode="Indexed"))
    (first,) = pods_of(job)
    stage.finish(first, 137, "OOMKilled")
    retry = job.wait_for(lambda progress: progress.replicas[0].pod != first, timeout=TIMEOUT)
    stage.finish(retry.replicas[0].pod)
    assert "was OOMKilled" in job.wait(TIMEOUT).warnings[0]


def test_a_job_that_kubectl_made_and_that_failed_before_we_looked(plane, cluster, stage):
    manifest = workloads.batch_job(backoffLimit=0)
    kubectl.run(
        plane.kubeconfig, "create", "-n", cluster.namespace, "-f-", stdin=json.dumps(manifest)
    )
    stage.finish(*pods_of(cluster.job("job/demo")), 3)
    kubectl.run(
        plane.kubeconfig, "wait", "-n", cluster.namespace, "job/demo", "--for=condition=Failed"
    )
    diagnosis = unhappy(cluster.job("jobs.batch/demo"), TIMEOUT)
    assert "failed at its backoff limit" in diagnosis.summary
    assert diagnosis.first_failure.exit_code == 3


def test_the_order_of_writes_and_the_evidence_name_the_victim(cluster, stage):
    job, now = cluster.submit(workloads.tf_job(3)), time.time()
    pods = [stage.create_pod(worker(job, index), job)["metadata"]["name"] for index in range(3)]
    stage.finish(pods[2], 1, at=now)
    stage.finish(pods[0], 1, at=now)
    stage.set_conditions(job, "Created", "!Running", "Failed")
    assert unhappy(job, TIMEOUT).first_failure.replica == "worker-2"
    stage.finish(pods[1], 137, "OOMKilled", at=now + 1)
    diagnosis = job.diagnose()
    assert diagnosis.first_failure.replica == "worker-1"
    assert [failure.replica for failure in diagnosis.followers] == ["worker-2", "worker-0"]


def test_a_failed_jobs_pods_are_found_without_the_usual_labels(cluster, stage):
    job = cluster.submit(workloads.tf_job(1))
    stage.create_pod(workloads.pod("bare"), job)
    stage.finish("bare", 3)
    stage.set_conditions(job, "Failed")
    assert unhappy(job, TIMEOUT).first_failure.exit_code == 3


def test_a_condition_that_was_true_for_a_moment_is_not_missed(cluster, stage):
    job = cluster.submit(workloads.tf_job())
    stage.set_conditions(job, "Restarting")
    stage.set_conditions(job, "Running")
    job.wait_for("Restarting", timeout=TIMEOUT)


def test_a_deletion_ends_the_wait(cluster, stage):
    job = cluster.submit(workloads.tf_job())
    cluster.request("DELETE", stage.path_of(job))
    assert unhappy(job, TIMEOUT).verdict is Verdict.DELETED


def test_a_pull_error_may_pass_but_a_bad_name_cannot(cluster, stage):
    job = cluster.submit(workloads.pod())
    stage.report(job.name, "Pending", waiting("ErrImagePull", "429 Too Many Requests"))
    assert unhappy(job, 1).verdict is Verdict.TIMED_OUT
    stage.report(job.name, "Pending", waiting("InvalidImageName", "invalid reference format"))
    assert unhappy(job, TIMEOUT).verdict is Verdict.STUCK


def test_a_mount_event_is_shown_at_the_start_deadline(cluster, stage):
    job = cluster.submit(workloads.pod())
    stage.report(job.name, "Pending", waiting("ContainerCreating"))
    stage.warn(job.get(), "FailedMount", 'SetUp failed for volume "v" : configmap "x" not found')
    job.wait_for(lambda progress: "FailedMount" in progress.summary, timeout=TIMEOUT)
    assert unhappy(job, TIMEOUT, start_timeout=0.2).cause == "missing_object"


def test_the_real_controllers_refusals_are_read(plane, cluster):
    def await_refusal(pod, words):
        client, dry_run = raw_client.RawClient(plane.kubeconfig), f"{path}/pods?dryRun=All"
        client.poll(lambda answer: words in answer.body, "POST", dry_run, pod)

    path = f"/api/v1/namespaces/{cluster.namespace}"
    policy = {"pod-security.kubernetes.io/enforce": "baseline"}
    cluster.request("PATCH", path, {"metadata": {"labels": policy}})
    await_refusal(workloads.pod(hostPID=True), b"violates PodSecurity")
    job = cluster.submit(workloads.batch_job(template=workloads.template(hostPID=True)))
    assert "violates PodSecurity" in unhappy(job, TIMEOUT).summary

    quota = {"metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}}
    cluster.request("POST", f"{path}/resourcequotas", quota)
    await_refusal(workloads.pod(), b"exceeded quota")
    job = cluster.submit(workloads.batch_job())
    job.wait_for(lambda progress: "exceeded quota" in progress.summary, timeout=TIMEOUT)
    assert unhappy(job, TIMEOUT, queue_timeout=0.2).cause == "quota"


def test_an_injected_sidecar_is_named(cluster, stage):
    job = cluster.submit(workloads.tf_job(1))
    pod = stage.create_pod(worker(job, 0, "mesh"), job)["metadata"]["name"]
    stage.report(pod, "Running", exited(0), running())
    assert "the sidecar mesh keeps the pod running" in unhappy(job, 0.2).summary


def test_a_replication_controllers_first_exit_counts(cluster, stage):
    job = cluster.submit(workloads.replication_controller())
    (pod,) = pods_of(job)
    stage.report(pod, "Running", running(), restartCount=1, lastState=exited(0))
    stage.report(pod, "Running", running(), restartCount=2, lastState=exited(1))
    assert job.wait(TIMEOUT).succeeded


def test_a_selector_waits_for_its_count(cluster, stage):
    pods = cluster.pods("app=late", count=2)
    for name in "ab":
        assert unhappy(pods, 0.2).verdict is Verdict.TIMED_OUT
        stage.create_pod(workloads.pod(name, {"app": "late"}))
        stage.finish(name)
    assert pods.wait(TIMEOUT).succeeded


def test_a_job_stays_unscheduled(cluster, stage):
    job = cluster.submit(workloads.batch_job())
    (pod,) = pods_of(job)
    job.assert_unscheduled(0.2)
    binding = {"metadata": {"name": pod}, "target": {"name": "node"}}
    cluster.request("POST", f"/api/v1/namespaces/{cluster.namespace}/pods/{pod}/binding", binding)
    with pytest.raises(dist_test.JobFailed, match="was scheduled"):
        job.assert_unscheduled(TIMEOUT)


def test_bad_manifests_are_refused(cluster):
    with pytest.raises(dist_test.ManifestError, match=r'unknown field "spec\.paralelism"'):
        cluster.submit(workloads.batch_job(paralelism=2))
    with pytest.raises(dist_test.ManifestError, match="does not serve PyTorchJob"):
        cluster.submit(workloads.pytorch_job())


def test_a_namespace_is_made_and_removed(cluster):
    job = cluster.submit(workloads.pod(), namespace="made-here")
    assert job.delete(TIMEOUT).deleted == (f"Pod/{job.name}", "Namespace/made-here")


def test_rights_to_jobs_and_pods_in_one_namespace_are_enough(plane, cluster, stage):
    place = ("-n", cluster.namespace)
    rights = ("--verb=get,list,watch,create,delete", "--resource=jobs,pods")
    kubectl.run(plane.kubeconfig, "create", "role", "runner", *place, *rights)
    kubectl.run(
        plane.kubeconfig, "create", "rolebinding", "r", *place, "--role=runner", "--user=tenant"
    )
    plane.await_right("tenant", f"/api/v1/namespaces/{cluster.namespace}/pods")
    with dist_test.connect(plane.kubeconfig_of("tenant"), namespace=cluster.namespace) as tenant:
        job = tenant.submit(workloads.batch_job(backoffLimit=0))
        stage.finish(*pods_of(job), 3)
        diagnosis = unhappy(job, TIMEOUT)
        assert diagnosis.first_failure.exit_code == 3
        assert [warning.split(":")[0][-14:] for warning in diagnosis.warnings] == [
            "cannot be read"
        ] * 2
        assert [found.name for found in tenant.jobs()] == [job.name]
        assert job.delete().leaked == ()
        with pytest.raises(dist_test.ClusterError, match="forbidden"):
            tenant.submit(workloads.batch_job(), namespace="default")


def test_a_wait_survives_a_restart_of_the_api_server(plane, cluster, stage):
    job = cluster.submit(workloads.pod())
    with concurrent.futures.ThreadPoolExecutor() as threads:
        verdict = threads.submit(job.wait, TIMEOUT)
        plane.stop_api_server()
        plane.start_api_server()
        stage.finish(job.name)
        assert verdict.result().succeeded

import datetime
import logging

import kubernetes
import pytest

import dist_test
from dist_test.scripts import tf_job_client
from fake_apiserver import Exit, Hang, PullError, Quota, Scenario
from test_support import training_jobs

pytest_plugins = ["dist_test.pytest_plugin"]

JOB = training_jobs.job("TFJob", {"Chief": 1, "Ps": 1, "Worker": 2})
WHERE = ("default", "demo")


@pytest.fixture
def client(fake_cluster):
    with kubernetes.config.new_client_from_config(str(fake_cluster.kubeconfig)) as api_client:
        yield api_client


def test_the_frame_of_an_old_test(client, caplog):
    caplog.set_level(logging.INFO, tf_job_client.__name__)
    created = tf_job_client.create_tf_job(client, JOB)
    job = tf_job_client.wait_for_job(client, *WHERE, status_callback=tf_job_client.log_status)
    assert tf_job_client.job_succeeded(job)
    assert caplog.messages[-1].endswith(
        f"uid={created['metadata']['uid']}; conditions=['Created', 'Succeeded']"
    )
    assert tf_job_client.get_creation_failures_from_tfjob(client, "default", job) == []
    replicas = {"demo-chief-0", "demo-ps-0", "demo-worker-0", "demo-worker-1"}
    assert tf_job_client.get_pod_names(client, *WHERE) == replicas
    tf_job_client.delete_tf_job(client, *WHERE)
    tf_job_client.wait_for_delete(client, *WHERE)
    assert tf_job_client.get_pod_names(client, *WHERE) == set()


def test_a_failed_job_is_returned_unless_something_else_was_awaited(fake_cluster, client):
    fake_cluster.script(role="chief", outcome=Exit(1))
    tf_job_client.create_tf_job(client, JOB)
    assert not tf_job_client.job_succeeded(tf_job_client.wait_for_job(client, *WHERE))
    with pytest.raises(dist_test.JobFailed, match="chief-0"):
        tf_job_client.wait_for_condition(client, *WHERE, ["Succeeded"])


def test_a_job_that_cannot_start_does_not_sit_out_the_timeout(fake_cluster, client):
    fake_cluster.script(role="chief", outcome=PullError())
    tf_job_client.create_tf_job(client, JOB)
    with pytest.raises(dist_test.JobFailed, match="trainer"):
        tf_job_client.wait_for_job(client, *WHERE)


@pytest.mark.parametrize("wait", [tf_job_client.wait_for_job, tf_job_client.wait_for_delete])
def test_a_timeout_carries_the_job(fake_cluster, client, wait):
    fake_cluster.script(role="chief", outcome=Hang())
    tf_job_client.create_tf_job(client, JOB)
    with pytest.raises(tf_job_client.JobTimeoutError) as caught:
        wait(client, *WHERE, timeout=datetime.timedelta(minutes=5))
    assert caught.value.job["status"]["conditions"][-1]["type"] == "Running"


def test_a_version_that_is_not_served_does_not_pass_for_a_deletion(client):
    tf_job_client.create_tf_job(client, JOB)
    with pytest.raises(dist_test.UsageError, match="no TFJobs in version='v1beta1'"):
        tf_job_client.wait_for_delete(client, *WHERE, version="v1beta1")


def test_ending_the_chief_ends_the_job(fake_cluster, client):
    fake_cluster.script(outcome=Hang())
    tf_job_client.create_tf_job(client, JOB)
    tf_job_client.wait_for_replica_type_in_phases(client, *WHERE, "Worker", ["Running"])
    with pytest.raises(dist_test.UsageError, match="has 1 of chief, not 2"):
        tf_job_client.terminate_replicas(client, *WHERE, "chief", 2)
    tf_job_client.terminate_replicas(client, *WHERE, "chief", 1)
    assert tf_job_client.job_succeeded(tf_job_client.wait_for_job(client, *WHERE))
    with pytest.raises(tf_job_client.JobTimeoutError, match="'demo-ps-0': 'Running'"):
        tf_job_client.wait_for_replica_type_in_phases(client, *WHERE, "PS", ["Succeeded"])


def test_a_real_cluster_cannot_end_containers(client, monkeypatch):
    monkeypatch.setattr(dist_test.Cluster, "mode", "real")
    with pytest.raises(dist_test.UsageError, match="terminate_replicas works only on the embedded"):
        tf_job_client.terminate_replicas(client, *WHERE, "chief", 1)


@pytest.mark.fake_cluster(Scenario(quotas=[Quota({"pods": 3})]))
def test_pods_that_were_not_created_are_counted(fake_cluster, client):
    job = tf_job_client.create_tf_job(client, JOB)
    fake_cluster.settle()
    failures = tf_job_client.get_creation_failures_from_tfjob(client, "default", job)
    assert failures[0] == "Expected 4 pods to be created but only got 3 create events."


def test_labels_are_todays_and_keep_index_zero():
    assert tf_job_client.to_selector(tf_job_client.get_labels("demo", "PS", 0)) == (
        "training.kubeflow.org/job-name=demo,training.kubeflow.org/replica-type=ps,"
        "training.kubeflow.org/replica-index=0"
    )


@pytest.mark.parametrize(
    ("status", "succeeded"),
    [
        (None, False),
        ({"state": "Succeeded"}, True),
        ({"state": "Failed", "phase": "Done"}, False),
        ({"conditions": [{"type": "Succeeded", "status": "False"}]}, False),
        ({"conditions": [{"type": "Succeeded"}, {"type": "Running", "status": "False"}]}, True),
    ],
)
def test_success_is_read_from_any_status(status, succeeded):
    assert tf_job_client.job_succeeded({"status": status}) is succeeded

"""Which kinds take `cpu: 0.5` without quotes, in a run and in the preview."""

import pytest

import dist_test
import fake_apiserver
from test_support import checked, workloads

NETWORK = {"enableDNSHostnames": True, "publishNotReadyAddresses": True}


def asking(job):
    return checked.with_pods(job, ["train"], container={"resources": {"requests": {"cpu": 0.5}}})


def complete_job_set():
    policies = {
        "successPolicy": {"operator": "All"},
        "startupPolicy": {"startupPolicyOrder": "AnyOrder"},
    }
    job = asking(workloads.job_set(network=NETWORK, **policies))
    job["spec"]["replicatedJobs"][0]["template"]["spec"]["completionMode"] = "Indexed"
    return job


def complete_volcano_job():
    job = asking(workloads.volcano_job())
    for task in job["spec"]["tasks"]:
        task.update(minAvailable=1, maxRetry=1)
    return job


def train_job(**spec):
    job = workloads.train_job()
    job["spec"] |= {"trainer": {"resourcesPerNode": {"requests": {"cpu": 0.5}}}, **spec}
    return job


TAKEN = {
    "JobSet": asking(workloads.job_set()),
    "Volcano's Job": asking(workloads.volcano_job()),
    "TrainJob with a patch": train_job(runtimePatches=[{"manager": "example.com/me"}]),
}
REFUSED = {
    "JobSet with every default": complete_job_set(),
    "Volcano's Job with every default": complete_volcano_job(),
    "TrainJob": train_job(),
    "PyTorchJob": asking(workloads.pytorch_job()),
    "MPIJob": asking(workloads.mpi_job()),
    "RayJob": asking(workloads.ray_job()),
}


@pytest.fixture(scope="module")
def cluster():
    with (
        fake_apiserver.FakeCluster(simulated_time=True) as fake,
        dist_test.connect(fake.kubeconfig) as connected,
    ):
        yield connected


@pytest.mark.parametrize("name", TAKEN)
def test_a_webhook_that_fills_in_a_default_respells_it(cluster, name):
    assert fake_apiserver.preview([TAKEN[name]])[0].refusal is None
    with cluster.submit(TAKEN[name]) as job:
        job.wait()
        pods = [obj for obj in job.objects() if obj["kind"] == "Pod"]
    assert {pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] for pod in pods} == {
        "500m"
    }


@pytest.mark.parametrize("name", REFUSED)
def test_otherwise_the_schema_refuses_it(cluster, name):
    assert "requests.cpu" in fake_apiserver.preview([REFUSED[name]])[0].refusal["message"]
    with pytest.raises(dist_test.ManifestError, match="is a fraction"):
        cluster.submit(REFUSED[name])


def test_a_malformed_job_is_left_to_validation(cluster):
    with pytest.raises(dist_test.ManifestError, match="replicatedJobs"):
        cluster.submit(workloads.job_set() | {"spec": {"replicatedJobs": [{"name": "a"}]}})

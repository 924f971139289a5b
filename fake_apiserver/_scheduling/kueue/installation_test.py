"""What a launcher does to queued jobs and to queues. The expectations follow Kueue's source."""

import pytest

import fake_apiserver
from fake_apiserver._machinery import conditions
from fake_apiserver._scheduling.kueue.api import PRIORITY_LABEL, QUEUE_LABEL
from test_support import raw_client, workloads

API = "kueue.x-k8s.io/v1beta2"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
CLUSTER_QUEUES = f"/apis/{API}/clusterqueues"
LOCAL_QUEUES = f"/apis/{API}/namespaces/default/localqueues"
WORKLOADS = f"/apis/{API}/namespaces/default/workloads"


@pytest.fixture
def fake():
    """Each of its queues has room for one job."""
    scenario = fake_apiserver.Scenario(
        queues=[fake_apiserver.Queue(name, quota={"cpu": 1}) for name in ("q", "other")],
        rules=[fake_apiserver.Rule(outcome=fake_apiserver.Hang())],
    )
    with fake_apiserver.FakeCluster(scenario, simulated_time=True) as started:
        yield started


@pytest.fixture
def client(fake):
    made = raw_client.RawClient(fake.kubeconfig)
    with made.keeping_alive():
        yield made


@pytest.fixture
def running(fake, client):
    def names():
        fake.advance("1m")
        jobs = client.call("GET", JOBS)["items"]
        return [job["metadata"]["name"] for job in jobs if not job["spec"]["suspend"]]

    return names


def job(name, labels=None, **spec):
    template = workloads.template(**spec)
    template["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 1}}
    made = workloads.batch_job(name, template=template)
    made["metadata"]["labels"] = {QUEUE_LABEL: "q"} | (labels or {})
    return made


def submit(client, *names):
    for name in names:
        client.call("POST", JOBS, job(name))


def kueue_object(kind, name, **fields):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, **fields}


def workload_of(client, name):
    found = client.call("GET", WORKLOADS)["items"]
    return next(each for each in found if each["metadata"]["name"].startswith(f"job-{name}-"))


@pytest.mark.parametrize("policy", ["Orphan", "Background"])
def test_a_deleted_job_frees_its_quota_though_its_workload_stays(client, running, policy):
    submit(client, "a", "b")
    assert running() == ["a"]
    if policy == "Background":
        client.call("PATCH", f"{JOBS}/a", {"metadata": {"finalizers": ["example.com/hold"]}})

    client.call("DELETE", f"{JOBS}/a?propagationPolicy={policy}")

    assert "b" in running()
    status = workload_of(client, "a")["status"]
    assert conditions.find(status, "Finished")["reason"] == "OwnerNotFound"

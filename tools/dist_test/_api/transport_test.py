import concurrent.futures

import pytest

import dist_test
from dist_test._api import transport
from fake_apiserver import ApiFault, Hang
from test_support import workloads

pytest_plugins = ["dist_test.pytest_plugin"]

PODS = "/api/v1/namespaces/default/pods"


@pytest.fixture
def impatient(fake_cluster):
    with dist_test.connect(fake_cluster.kubeconfig, patience=0.5) as connected:
        yield connected


@pytest.mark.parametrize("code", [500, 502, 503, 504])
def test_a_passing_error_is_retried(fake_cluster, cluster, code):
    fake_cluster.inject(ApiFault("error", code=code, times=2))
    assert cluster.request("GET", PODS)["items"] == []


def test_a_lost_cause_is_sat_out_only_once(fake_cluster, impatient):
    assert impatient.mode == "simulated"
    fake_cluster.inject(ApiFault("error", code=503, times=None))
    for _ in range(2):
        before = len(fake_cluster.requests)
        with pytest.raises(dist_test.ApiError, match="with 503"):
            impatient.request("GET", PODS)
    assert len(fake_cluster.requests) - before == 2


def test_a_server_that_keeps_failing_is_an_error_and_a_leak(fake_cluster, impatient):
    fake_cluster.script(outcome=Hang())
    job = impatient.submit(workloads.pod())
    job.wait_for("Running")
    fake_cluster.inject(ApiFault("error", resource="pods", times=None))
    assert job.delete().leaked[0].startswith("Pod/demo: ")
    with pytest.raises(dist_test.ClusterError, match="with 500"):
        impatient.pods("app=any")


def test_a_long_list_is_read_in_pages(fake_cluster, cluster):
    for index in range(501):
        cluster.request("POST", PODS, workloads.pod(f"p{index}", {"app": "x"}))
    assert len(cluster.pods("app=x").wait().replicas) == 501
    assert any("continue" in request.query for request in fake_cluster.requests)


def test_reads_that_succeed_do_not_keep_a_failing_write_going(fake_cluster, impatient):
    assert impatient.mode == "simulated"
    fake_cluster.inject(ApiFault("error", verb="create", times=None))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        write = pool.submit(impatient.request, "POST", PODS, workloads.pod())
        while not write.done():
            impatient.request("GET", PODS)
    assert write.exception().code == 500


def test_a_deadline_that_cannot_read_the_job_says_so(fake_cluster, cluster):
    fake_cluster.use_wall_time()
    job = cluster.submit(workloads.batch_job(suspend=True))
    fake_cluster.inject(ApiFault("error", verb="get", resource="jobs", code=403, times=None))
    assert "may be out of date" in workloads.unhappy(job, 0).warnings[-1]


@pytest.mark.parametrize(("code", "is_transient"), [(503, True), (429, True), (403, False)])
def test_an_outage_is_told_from_a_refusal(fake_cluster, impatient, code, is_transient):
    fake_cluster.inject(ApiFault("error", code=code, times=None))
    with pytest.raises(dist_test.ApiError) as raised:
        impatient.request("GET", PODS)
    assert transport.is_transient(raised.value) is is_transient

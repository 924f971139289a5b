import concurrent.futures

import pytest

import dist_test
from dist_test._api import clock
from fake_apiserver import ApiFault, Hang
from test_support import workloads

pytest_plugins = ["dist_test.pytest_plugin"]

PODS = "/api/v1/namespaces/default/pods"


@pytest.fixture
def _impatient(monkeypatch):
    monkeypatch.setattr(clock, "_EMBEDDED_PATIENCE", 0.5)


@pytest.mark.parametrize("code", [500, 502, 503, 504])
def test_a_passing_error_is_retried(fake_cluster, cluster, code):
    fake_cluster.inject(ApiFault("error", code=code, times=2))
    assert cluster.request("GET", PODS)["items"] == []


@pytest.mark.usefixtures("_impatient")
def test_a_lost_cause_is_sat_out_only_once(fake_cluster, cluster):
    assert cluster.mode == "simulated"
    fake_cluster.inject(ApiFault("error", code=503, times=None))
    for _ in range(2):
        before = len(fake_cluster.requests)
        with pytest.raises(dist_test.ApiError, match="with 503"):
            cluster.request("GET", PODS)
    assert len(fake_cluster.requests) - before == 2


@pytest.mark.usefixtures("_impatient")
def test_a_server_that_keeps_failing_is_an_error_and_a_leak(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang())
    job = cluster.submit(workloads.pod())
    job.wait_for("Running")
    fake_cluster.inject(ApiFault("error", resource="pods", times=None))
    assert job.delete().leaked[0].startswith("Pod/demo: ")
    with pytest.raises(dist_test.ClusterError, match="with 500"):
        cluster.pods("app=any")


def test_a_long_list_is_read_in_pages(fake_cluster, cluster, monkeypatch):
    monkeypatch.setattr("dist_test._api.transport._PAGE_SIZE", 2)
    for name in "abcde":
        cluster.request("POST", PODS, workloads.pod(name, {"app": "x"}))
    assert len(cluster.pods("app=x").wait().replicas) == 5
    assert any("continue" in request.query for request in fake_cluster.requests)


@pytest.mark.usefixtures("_impatient")
def test_reads_that_succeed_do_not_keep_a_failing_write_going(fake_cluster, cluster):
    assert cluster.mode == "simulated"
    fake_cluster.inject(ApiFault("error", verb="create", times=None))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        write = pool.submit(cluster.request, "POST", PODS, workloads.pod())
        while not write.done():
            cluster.request("GET", PODS)
    assert write.exception().code == 500


def test_a_deadline_that_cannot_read_the_job_says_so(fake_cluster, cluster):
    fake_cluster.use_wall_time()
    job = cluster.submit(workloads.batch_job(suspend=True))
    fake_cluster.inject(ApiFault("error", verb="get", resource="jobs", code=403, times=None))
    assert "may be out of date" in workloads.unhappy(job, 0).warnings[-1]

"""What a `Job` does as a handle: as a block, between threads, and when a signal comes."""

import concurrent.futures
import signal
import subprocess
import sys
import threading

import pytest

import dist_test
from dist_test import Verdict
from dist_test._api import transport
from fake_apiserver import ApiFault, Exit, Hang, SlowPull
from test_support import command_line, workloads
from test_support.workloads import unhappy

pytest_plugins = ["dist_test.pytest_plugin"]


@pytest.mark.parametrize(
    "find",
    [lambda c: c.job("pod/demo"), lambda c: c.pods("a=b")],
    ids=["by name", "by labels"],
)
def test_a_block_spares_a_job_that_was_only_found(fake_cluster, cluster, find):
    fake_cluster.script(outcome=Hang())
    cluster.submit(workloads.pod(labels={"a": "b"}))
    with find(cluster) as found:
        found.wait_for("Running")
    assert not [request for request in fake_cluster.requests if request.verb == "delete"]
    assert found.delete().deleted == ("Pod/demo",)


@pytest.fixture
def start_wait(fake_cluster, cluster):
    """Waits for a job in another thread, with no `on_progress`, whose reports would wake it."""

    def start(job):
        has_begun = threading.Event()
        future = pool.submit(lambda: has_begun.set() or unhappy(job, timeout=None))
        has_begun.wait()
        cluster.request("GET", "/version")  # By its answer, the wait is usually under way.
        return future

    fake_cluster.script(outcome=Hang())
    with concurrent.futures.ThreadPoolExecutor() as pool:
        yield start
        cluster.close()


@pytest.mark.fake_cluster(simulated_time=False)
def test_a_deletion_ends_another_threads_wait(fake_cluster, cluster, start_wait):
    fake_cluster.inject(ApiFault("latency", verb="delete", delay=0.1))
    job = cluster.submit(workloads.pod())
    wait = start_wait(job)
    job.delete()
    assert wait.result(60).verdict is Verdict.DELETED


@pytest.mark.fake_cluster(simulated_time=False)
def test_closing_the_cluster_ends_another_threads_wait(cluster, start_wait):
    wait = start_wait(cluster.submit(workloads.pod()))
    cluster.close()
    with pytest.raises(dist_test.UsageError, match="closed"):
        wait.result(60)


def test_closing_the_cluster_lets_another_threads_deletion_finish(fake_cluster, cluster):
    fake_cluster.inject(ApiFault("latency", verb="delete", delay=0.1))
    job = cluster.submit([workloads.config_map(), workloads.pod()])
    with concurrent.futures.ThreadPoolExecutor() as pool:
        deletion = pool.submit(job.delete)
        while not any(request.fault for request in fake_cluster.requests):
            fake_cluster.settle()
        cluster.close()
    assert deletion.result().deleted == ("Pod/demo", "ConfigMap/settings")


def test_a_deletion_ends_the_wait_for_pods_that_never_came(cluster):
    pods = cluster.pods("a=b")
    pods.delete()
    assert unhappy(pods).verdict is Verdict.DELETED


def test_a_job_whose_deletion_is_refused_is_still_watched(fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(0, after="10m", log="done"))
    fake_cluster.inject(ApiFault("error", code=403, verb="delete"))
    job = cluster.submit(workloads.pod())
    assert job.delete().leaked
    job.wait()
    assert job.logs() == "done\n"


DEPLOYMENT = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "db"},
    "spec": {
        "selector": {"matchLabels": {"app": "db"}},
        "template": workloads.template({"app": "db"}, "Always"),
    },
}
PROGRAM = f"""
import os, signal, sys, dist_test
signal.signal(signal.SIGTERM, signal.SIG_DFL)
MAP, POD, SERVER = {[workloads.config_map(), workloads.pod(), DEPLOYMENT]!r}
stop = lambda *_: os.kill(os.getpid(), signal.SIGTERM)
cluster = dist_test.connect(sys.argv[1])
with cluster.submit([MAP, POD]):
    cluster.submit([SERVER, {workloads.pod("held")!r}], hold=True, on_hold=stop)
"""


@pytest.mark.fake_cluster(simulated_time=False)
def test_sigterm_cleans_up_a_block_and_a_submission_and_then_kills(fake_cluster):
    fake_cluster.script(name="db-*", outcome=SlowPull("1h"))
    command = [sys.executable, "-c", PROGRAM, fake_cluster.kubeconfig]
    done = subprocess.run(command, env=command_line.environment(), capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (-signal.SIGTERM, b"")
    assert deleted_by_clients(fake_cluster) == ["db", "demo", "settings"]


def deleted_by_clients(fake_cluster):
    return [request.name for request in fake_cluster.requests if request.verb == "delete"]


@pytest.mark.parametrize("how", ["block", "refused submission"])
def test_ctrl_c_waits_for_a_clean_up(fake_cluster, cluster, caplog, monkeypatch, how):
    async def interrupting(api, method, path, *args, **options):
        if method == "DELETE" and path.endswith("settings"):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return await call(api, method, path, *args, **options)

    call = transport.Transport.call
    monkeypatch.setattr(transport.Transport, "call", interrupting)
    manifest = [workloads.secret(), workloads.config_map(), workloads.pod()]
    if how == "refused submission":
        manifest[-1]["spec"]["unknown"] = 1
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), cluster.submit(manifest):
            pass
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert deleted_by_clients(fake_cluster)[-2:] == ["settings", "token"]
    assert "Cleaning up first" in caplog.text

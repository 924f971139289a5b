"""A forked child neither hangs on nor removes what its parent has."""

import subprocess
import sys
import textwrap

import pytest

from test_support import command_line, training_jobs

HEADER = f"""
import concurrent.futures, gc, multiprocessing, os, sys, threading
import dist_test, fake_apiserver
JOB = {training_jobs.job("TFJob", {"Worker": 2})!r}
"""


def run(source, tmp_path):
    """Runs a script, as a child of pytest itself would go on to run the other tests."""
    done = subprocess.run(
        [
            sys.executable,
            "-W",
            "ignore::DeprecationWarning",
            "-c",
            HEADER + textwrap.dedent(source),
        ],
        env=command_line.environment(TMPDIR=str(tmp_path)),
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("how", ["sys.exit()", "cluster.close(); fake.close(); sys.exit()"])
def test_a_child_that_exits_takes_nothing_with_it(how, tmp_path):
    source = f"""
        with (
            fake_apiserver.FakeCluster(simulated_time=True) as fake,
            dist_test.connect(fake.kubeconfig) as cluster,
            cluster.submit(JOB) as job,
        ):
            job.wait()
            log = job.logs("worker", 0)
            if not (child := os.fork()):
                gc.collect()
                {how}
            assert os.waitpid(child, 0)[1] == 0
            assert fake.kubeconfig.exists() and log and job.logs("worker", 0) == log
            print([each.name for each in cluster.jobs()])
    """
    assert run(source, tmp_path) == "['demo']\n"
    assert not list(tmp_path.iterdir())


def test_a_worker_is_told_to_connect_anew_and_can(tmp_path):
    source = """
        def work(number):
            try:
                return [job.wait, fake.settle, connect_anew, start_another][number]()
            except (dist_test.UsageError, RuntimeError) as error:
                return "forked from" in str(error)

        def connect_anew():
            with dist_test.connect(fake.kubeconfig) as own:
                return own.job("tfjob/demo").uid == job.uid

        def start_another():
            with fake_apiserver.FakeCluster() as other, dist_test.connect(other.kubeconfig) as own:
                return own.jobs() == []

        with fake_apiserver.FakeCluster() as fake, dist_test.connect(fake.kubeconfig) as cluster:
            job = cluster.submit(JOB)
            forking = multiprocessing.get_context("fork")
            with concurrent.futures.ProcessPoolExecutor(2, forking) as pool:
                print(list(pool.map(work, range(4))))
    """
    assert run(source, tmp_path) == "[True, True, True, True]\n"


def test_children_forked_while_containers_start_do_not_hold_up_the_cluster(tmp_path):
    source = """
        replicas = JOB["spec"]["tfReplicaSpecs"]["Worker"]
        replicas["replicas"] = 12
        replicas["template"]["spec"]["containers"][0]["command"] = ["true"]
        held, release = os.pipe()
        with (
            fake_apiserver.FakeCluster(local=True) as fake,
            dist_test.connect(fake.kubeconfig) as cluster,
        ):
            waiter = threading.Thread(target=lambda: print(cluster.submit(JOB).wait() is not None))
            waiter.start()
            for _ in range(60):
                if not os.fork():
                    os.close(release)
                    os.read(held, 1)  # It lives for as long as its parent.
                    os._exit(0)
                waiter.join(0.01)
            waiter.join()
    """
    assert run(source, tmp_path) == "True\n"


def test_a_child_does_not_keep_a_closed_clusters_port_open(tmp_path):
    source = """
        import socket
        with fake_apiserver.FakeCluster() as fake, dist_test.connect(fake.kubeconfig) as cluster:
            port = int(cluster.server.rpartition(":")[2])
            pool = multiprocessing.get_context("fork").Pool(1)
            pool.apply(os.getpid)
        with pool, socket.socket() as client:
            print(os.strerror(client.connect_ex(("127.0.0.1", port))))
    """
    assert run(source, tmp_path) == "Connection refused\n"


def test_a_fork_that_is_under_way_as_the_operator_starts_breaks_nothing(tmp_path):
    source = """
        with (
            fake_apiserver.FakeCluster(simulated_time=True) as fake,
            dist_test.connect(fake.kubeconfig) as cluster,
        ):
            os.register_at_fork(before=lambda: print(cluster.submit(JOB).wait() is not None))
            if not (child := os.fork()):
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
    """
    assert run(source, tmp_path) == "True\n"

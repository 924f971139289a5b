"""The cluster as a whole: its life, its kubeconfig and its clock."""

import datetime
import gc
import stat
import tempfile
import threading
from pathlib import Path

import pytest

from fake_apiserver import Exit, FakeCluster, Hang
from test_support import kubectl, raw_client, training_jobs

_JOBS = training_jobs.path("pytorchjobs")
_JOB = training_jobs.path("pytorchjobs/demo")


def _submit(fake, **spec):
    client = raw_client.RawClient(fake.kubeconfig)
    job = training_jobs.job("PyTorchJob", {"Master": 1, "Worker": 2}, restart="Never", **spec)
    client.call("POST", _JOBS, job)
    return client


def _seconds_between(earlier, later):
    read = datetime.datetime.fromisoformat
    return (read(later) - read(earlier)).total_seconds()


def test_kubectl_sees_a_node():
    with FakeCluster() as fake:
        assert " Ready " in kubectl.run(fake.kubeconfig, "get", "nodes").stdout


def test_clusters_share_nothing():
    with FakeCluster(simulated_time=True) as one, FakeCluster(simulated_time=True) as other:
        _submit(one)
        one.advance("1h")
        assert raw_client.RawClient(other.kubeconfig).call("GET", _JOBS)["items"] == []
        assert one.now() - other.now() > datetime.timedelta(minutes=50)


def test_deadline_and_ttl_keep_their_real_lengths():
    with FakeCluster(simulated_time=True) as fake:
        fake.script(outcome=Hang())
        policy = {"activeDeadlineSeconds": 7200, "ttlSecondsAfterFinished": 86400}
        client = _submit(fake, runPolicy=policy)
        fake.advance("1h59m59s")
        assert "completionTime" not in client.call("GET", _JOB)["status"]
        fake.advance("24h")
        status = client.call("GET", _JOB)["status"]
        assert _seconds_between(status["startTime"], status["completionTime"]) == 7200
        fake.advance("1s")
        assert client.request("GET", _JOB).code == 404


def test_simulated_time_stands_still_until_it_is_let_go():
    with FakeCluster(simulated_time=True) as fake:
        start = fake.now()
        fake.script(role="master", outcome=Exit(0, after=0.01))
        client = _submit(fake)
        fake.settle()
        assert fake.now() == start
        assert client.call("GET", _JOB)["status"]["conditions"][-1]["type"] == "Running"

        fake.use_wall_time()
        kubectl.run(fake.kubeconfig, "wait", "--for=condition=Succeeded", "pytorchjob/demo")
        assert fake.now() > start


def test_a_clock_in_wall_time_can_jump_too():
    with FakeCluster() as fake:
        fake.script(outcome=Exit(0, after="3h"))
        client = _submit(fake)
        fake.advance("4h")
        assert client.call("GET", _JOB)["status"]["conditions"][-1]["type"] == "Succeeded"


def test_a_closed_cluster_says_so():
    fake = FakeCluster()
    fake.close()
    fake.close()
    assert not fake.kubeconfig.exists()
    with pytest.raises(RuntimeError, match="embedded cluster has been closed"):
        fake.advance("1s")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"gang_scheduler": "yunikorn"}, ValueError, "volcano"),
        ({"scenario": "absent.yaml"}, ValueError, "absent.yaml"),
        ({"scenario": {"rules": []}}, TypeError, "a Scenario or the path"),
    ],
)
def test_bad_arguments_start_nothing(arguments, error, message):
    threads = set(threading.enumerate())
    with pytest.raises(error, match=message):
        FakeCluster(**arguments)
    assert set(threading.enumerate()) <= threads


def test_clusters_leave_no_thread_descriptor_or_file(tmp_path, monkeypatch):
    def run_a_job():
        with FakeCluster(simulated_time=True) as fake:
            _submit(fake)
            fake.advance("1m")

    def descriptors():
        return len(list(Path("/dev/fd").iterdir()))

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    run_a_job()
    gc.collect()
    threads, open_before = set(threading.enumerate()), descriptors()
    gc.disable()  # What only the collector closes is a leak too.
    try:
        for _ in range(5):
            run_a_job()
        open_after = descriptors()
    finally:
        gc.enable()
    assert set(threading.enumerate()) <= threads
    assert open_after <= open_before
    assert list(tmp_path.iterdir()) == []


class TestWriteKubeconfig:
    @pytest.fixture
    def fake(self):
        with FakeCluster(run_pods=False, operator=False) as fake:
            yield fake

    def test_is_private_and_leaves_no_draft(self, fake, tmp_path):
        path = tmp_path / "config"
        fake.write_kubeconfig(path)
        assert path.read_bytes() == fake.kubeconfig.read_bytes()
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert list(tmp_path.iterdir()) == [path]

    def test_replaces_what_an_earlier_cluster_left(self, fake, tmp_path):
        path = tmp_path / "config"
        with FakeCluster(run_pods=False, operator=False) as earlier:
            earlier.write_kubeconfig(path)
        fake.write_kubeconfig(path)
        assert path.read_bytes() == fake.kubeconfig.read_bytes()

    @pytest.mark.parametrize("content", [b"", b"kind: Config\n", b"{}", b"[]", b"\xff"])
    def test_keeps_a_file_of_the_user(self, fake, tmp_path, content):
        path = tmp_path / "config"
        path.write_bytes(content)
        with pytest.raises(FileExistsError, match="did not write it"):
            fake.write_kubeconfig(path)
        assert path.read_bytes() == content
        assert list(tmp_path.iterdir()) == [path]

    def test_keeps_its_own_file_once_the_user_has_added_to_it(self, fake, tmp_path):
        path = tmp_path / "config"
        fake.write_kubeconfig(path)
        kubectl.run(path, "config", "set-credentials", "production", "--token=precious")
        with pytest.raises(FileExistsError):
            fake.write_kubeconfig(path)
        assert "precious" in path.read_text()

    def test_keeps_a_link(self, fake, tmp_path):
        path = tmp_path / "config"
        path.symlink_to(tmp_path / "elsewhere")
        with pytest.raises(FileExistsError):
            fake.write_kubeconfig(path)
        assert path.is_symlink()


def test_one_clusters_token_opens_no_other():
    with FakeCluster() as one, FakeCluster() as other:
        token = raw_client.RawClient(one.kubeconfig).headers
        answer = raw_client.RawClient(other.kubeconfig).request("GET", "/api/v1/pods", None, token)
    assert answer.code == 401

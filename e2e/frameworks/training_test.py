"""Real PyTorch and TensorFlow jobs as local processes, with the `python` that is on PATH."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

import dist_test
import fake_apiserver
from test_support import command_line, training_logs

ROOT = Path(__file__).absolute().parents[2]
EXAMPLES = ROOT / "examples" / "local"
NOBODY = 65534


def require(package):
    find = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({package!r}))"
    path_only = {"PATH": os.environ["PATH"]}
    if not shutil.which("python") or subprocess.call(["python", "-c", find], env=path_only):
        pytest.skip(f"the `python` on PATH has no {package}")


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.chdir(ROOT)
    with fake_apiserver.FakeCluster(local=True) as started:
        yield started


@pytest.fixture
def cluster(fake):
    with dist_test.connect(fake.kubeconfig) as connected:
        yield connected


def torchrun_job():
    return yaml.safe_load((EXAMPLES / "torchrun.yaml").read_text())


@pytest.mark.parametrize(
    ("package", "manifest", "ranks"),
    [("torch", "ddp.yaml", 3), ("torch", "torchrun.yaml", 3), ("tensorflow", "mirrored.yaml", 2)],
)
def test_two_jobs_train_at_once(cluster, package, manifest, ranks):
    require(package)
    for job in [cluster.submit(EXAMPLES / manifest, name=name) for name in ("one", "other")]:
        training_logs.assert_job_trains(cluster, job, ranks=ranks)


def test_an_elastic_job_meets_at_its_rendezvous(cluster):
    require("torch")
    job = torchrun_job()
    del job["spec"]["pytorchReplicaSpecs"]["Master"]
    job["spec"]["elasticPolicy"] = {"rdzvBackend": "c10d"}
    training_logs.assert_job_trains(cluster, cluster.submit(job), ranks=2)


def test_a_train_job_finds_its_peers_by_their_pod_names(cluster):
    require("torch")
    trainer = {"numNodes": 2, "command": ["bash", "-c", "torchrun examples/local/ddp.py"]}
    job = {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "TrainJob",
        "metadata": {"name": "ddp"},
        "spec": {"runtimeRef": {"name": "torch-distributed"}, "trainer": trainer},
    }
    submitted = cluster.submit(job)
    submitted.wait()
    training_logs.assert_trained(submitted.logs(), ranks=2)


@pytest.mark.parametrize("launcher", ["python", "torchrun"])
def test_a_killed_worker_is_blamed_and_not_its_peers(fake, cluster, launcher):
    require("torch")
    fake.script(role="worker", index=1, outcome=fake_apiserver.Kill(on_log="step 20 ", after=0))
    job = torchrun_job()
    (container,) = job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["containers"]
    container["command"] = [launcher, "examples/local/ddp.py", "--steps=1000000"]
    with pytest.raises(dist_test.JobFailed) as caught:
        cluster.submit(job).wait()
    first = caught.value.diagnosis.first_failure
    assert (first.replica, first.exit_code) == ("worker-1", 137)


def test_it_needs_no_root():
    require("torch")
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    try:
        for python in (sys.executable, "python"):
            subprocess.run([python, "-c", ""], cwd=ROOT, check=True, **user)
    except (PermissionError, subprocess.CalledProcessError):
        pytest.skip("only root can run this Python; run the test as another user")
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        if user:
            os.chown(home, NOBODY, NOBODY)
        arguments = ("run", "examples/local/torchrun.yaml", "--local", "--artifacts_path", home)
        env = {"HOME": home, "TMPDIR": home, "USER": "nobody"}
        with command_line.started(*arguments, env=env, cwd=ROOT, **user) as run:
            output = run.communicate()
        assert run.returncode == 0, output
        logs = "".join(path.read_text() for path in Path(home).rglob("*.log"))
    training_logs.assert_trained(logs, ranks=3)

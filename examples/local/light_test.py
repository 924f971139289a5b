"""Really trains the examples that need only the standard library."""

import contextlib
import os
import sys
from pathlib import Path

import pytest

import dist_test
import fake_apiserver
from test_support import training_logs

FOLDER = Path(__file__).absolute().parent


@pytest.fixture(autouse=True)
def _as_from_the_repository_root(monkeypatch, tmp_path):
    (tmp_path / "python").symlink_to(Path(sys.executable).resolve())
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(FOLDER.parent.parent)


@contextlib.contextmanager
def local_cluster(scenario=None):
    with (
        fake_apiserver.FakeCluster(scenario and FOLDER / scenario, local=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        yield cluster


@pytest.mark.parametrize(("file", "ranks"), [("light-pytorchjob.yaml", 3), ("light-tfjob.yaml", 2)])
def test_jobs_on_the_same_ports_train_side_by_side(file, ranks):
    with local_cluster() as one, local_cluster() as other:
        places = [(one, "light"), (one, "twin"), (other, "light")]
        jobs = [(cluster, cluster.submit(FOLDER / file, name=name)) for cluster, name in places]
        for cluster, job in jobs:
            training_logs.assert_job_trains(cluster, job, ranks=ranks)
            assert "weights 3.000 1.000" in job.logs("worker", 0)


def test_a_production_manifest_runs_unchanged():
    with local_cluster("images.yaml") as cluster:
        job = cluster.submit(FOLDER / "production.yaml")
        training_logs.assert_job_trains(cluster, job, ranks=3)


def test_without_a_stand_in_for_its_image_it_says_what_to_do():
    with local_cluster() as cluster, pytest.raises(dist_test.JobFailed, match="map the image"):
        cluster.submit(FOLDER / "production.yaml").wait()


def test_a_killed_worker_is_blamed_and_not_its_peers():
    with local_cluster("kill-worker.yaml") as cluster, pytest.raises(dist_test.JobFailed) as caught:
        cluster.submit(FOLDER / "production.yaml").wait()
    first = caught.value.diagnosis.first_failure
    assert (first.replica, first.exit_code) == ("worker-1", 137)

"""A test of another project, which gets dist-test from pip or from Bazel."""

from pathlib import Path

import pytest

import dist_test
from fake_apiserver import OOMKill

JOB = Path(__file__).with_name("job.yaml")


def test_training(cluster):
    job = cluster.submit(JOB)
    job.wait(timeout="2h")
    assert job.logs("worker", 0)


def test_oom_is_named(fake_cluster, cluster):
    fake_cluster.script(role="worker", index=1, outcome=OOMKill(after="10m"))
    with pytest.raises(dist_test.JobFailed, match=r"worker-1.*OOMKilled"):
        cluster.submit(JOB).wait()

"""Tests the launcher's failure paths, unchanged, through its own `kubernetes` client."""

import pytest

from examples.launcher import launcher as launchers
from fake_apiserver import ApiFault, Exit, OOMKill

pytest_plugins = ["dist_test.pytest_plugin"]  # Needless where dist-test is installed with pip.

IMAGE = "busybox:1.37"


@pytest.fixture
def launcher(fast_forward):
    return launchers.Launcher()


def test_every_replica_runs(launcher, cluster):
    """This one also runs on a real cluster: add --dist-test-context=NAME."""
    name = launcher.train("bert", IMAGE, workers=2)

    replicas = cluster.job(f"pytorchjob/{name}").diagnose().replicas
    assert [replica.name for replica in replicas] == ["master-0", "worker-0", "worker-1"]


@pytest.mark.timeout(1200)  # It is for some fifty runs together.
@pytest.mark.explore(pairs=5)
def test_no_fault_breaks_a_rule(launcher):
    launcher.train("bert", IMAGE, workers=1)


def test_memory_is_doubled_after_an_oom_kill(fake_cluster, launcher):
    fake_cluster.script(job="bert-2gi", role="worker", index=1, outcome=OOMKill(after="10m"))

    assert launcher.train("bert", IMAGE, workers=2) == "bert-4gi"


def test_it_gives_up_at_the_most_memory(fake_cluster, launcher):
    fake_cluster.script(role="master", outcome=OOMKill(after=0))

    with pytest.raises(launchers.TrainingError, match="more than 4 GiB"):
        launcher.train("bert", IMAGE, workers=1, most_gib=4)


def test_a_crash_is_not_retried(fake_cluster, launcher, cluster):
    fake_cluster.script(role="worker", outcome=Exit(1, after=0))

    with pytest.raises(launchers.TrainingError, match="bert-2gi failed"):
        launcher.train("bert", IMAGE, workers=1)
    assert len(cluster.jobs()) == 1


def test_a_create_is_retried_while_the_server_is_unwell(fake_cluster, launcher):
    fake_cluster.inject(ApiFault("error", verb="create", resource="pytorchjobs", code=503, times=2))

    launcher.train("bert", IMAGE, workers=1)

    creates = [request for request in fake_cluster.requests if request.verb == "create"]
    assert [request.code for request in creates] == [503, 503, 201]

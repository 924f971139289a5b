"""TorchX's Kubernetes scheduler, which makes Volcano Jobs, works on the embedded cluster."""

import pytest
from kubernetes.config import kube_config
from torchx import runner, specs

import fake_apiserver
from e2e.clients import exploring
from fake_apiserver import Exit


@pytest.fixture
def fake(monkeypatch):
    with fake_apiserver.FakeCluster() as started:
        # The package reads KUBECONFIG when it is imported.
        monkeypatch.setattr(kube_config, "KUBE_CONFIG_DEFAULT_LOCATION", str(started.kubeconfig))
        yield started


def run_to_the_end(launcher):
    role = specs.Role("trainer", "trainer:1", entrypoint="train", num_replicas=2, max_retries=1)
    handle = launcher.run(specs.AppDef("demo", [role]), "kubernetes", {"queue": "default"})
    return handle, launcher.wait(handle, wait_interval=0.1)


def test_a_job_succeeds_and_has_its_logs(fake):
    fake.script(outcome=Exit(0, log="loss 0.1\n"))
    with runner.get_runner() as launcher:
        handle, status = run_to_the_end(launcher)
        assert status.state == specs.AppState.SUCCEEDED
        assert "loss 0.1" in "".join(launcher.log_lines(handle, "trainer", k=1))


def test_a_job_fails(fake):
    fake.script(role="trainer-1", outcome=Exit(3))
    with runner.get_runner() as launcher:
        assert run_to_the_end(launcher)[1].state == specs.AppState.FAILED


def test_explore_finds_that_a_wait_has_no_limit(tmp_path):
    program = """
from torchx import runner, specs

role = specs.Role("trainer", "trainer:1", entrypoint="train")
with runner.get_runner() as launcher:
    handle = launcher.run(specs.AppDef("demo", [role]), "kubernetes", {"queue": "default"})
    launcher.wait(handle).raise_for_status()
"""
    assert exploring.findings(program, ["hang", "oom_kill"], tmp_path) == [
        ("no_endless_wait", "trainer-0-0 of the Job hangs.")
    ]

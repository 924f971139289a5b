"""The TrainerClient of the `kubeflow` SDK works on the embedded cluster, as it is."""

import os
import sys
from pathlib import Path

import pytest
from kubeflow import trainer

import fake_apiserver
from e2e.clients import exploring
from fake_apiserver import Exit


def _client(fake):
    config = trainer.KubernetesBackendConfig(config_file=str(fake.kubeconfig), namespace="default")
    return trainer.TrainerClient(config)


def _greet():
    import os

    print(f"node {os.environ['JAX_PROCESS_ID']} of {os.environ['JAX_NUM_PROCESSES']}")


def test_a_simulated_job_from_start_to_deletion():
    with fake_apiserver.FakeCluster() as fake:
        fake.script(outcome=Exit(0, log="loss 0.1\n"))
        client = _client(fake)
        assert "torch-distributed" in [runtime.name for runtime in client.list_runtimes()]
        name = client.train(trainer=trainer.CustomTrainer(func=_greet, num_nodes=2))
        job = client.wait_for_job_status(name, polling_interval=1)
        assert [(s.name, s.status) for s in job.steps] == [
            (f"node-{i}", "Succeeded") for i in (0, 1)
        ]
        assert list(client.get_job_logs(name, step="node-1")) == ["loss 0.1"]
        assert "Started" in [event.reason for event in client.get_job_events(name)]
        client.delete_job(name)
        assert client.list_jobs() == []


def test_a_failed_job_raises():
    with fake_apiserver.FakeCluster(simulated_time=True) as fake:
        fake.script(outcome=Exit(1))
        client = _client(fake)
        name = client.train(trainer=trainer.CustomTrainer(func=_greet))
        fake.advance("1h")
        with pytest.raises(RuntimeError, match="Failed"):
            client.wait_for_job_status(name)


def test_a_function_really_runs_on_two_nodes(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with fake_apiserver.FakeCluster(local=True) as fake:
        client = _client(fake)
        # This runtime starts the function with plain Python, so no framework is needed.
        runtime = client.get_runtime("jax-distributed")
        name = client.train(
            runtime=runtime, trainer=trainer.CustomTrainer(func=_greet, num_nodes=2)
        )
        client.wait_for_job_status(name, polling_interval=1, timeout=240)
        for node in (0, 1):
            assert f"node {node} of 2" in client.get_job_logs(name, step=f"node-{node}")


def test_explore_finds_the_job_that_a_timeout_leaves(tmp_path):
    program = """
from kubeflow import trainer

client = trainer.TrainerClient(trainer.KubernetesBackendConfig(namespace="default"))
name = client.train(trainer=trainer.CustomTrainerContainer(image="trainer"))
client.wait_for_job_status(name, polling_interval=60)
"""
    assert exploring.findings(program, ["hang", "oom_kill"], tmp_path) == [
        ("no_abandoned_job", "node-0 of the TrainJob hangs.")
    ]

"""Trains from a kustomize overlay, with its settings taken from pytest's options.

    pytest examples/mnist
    pytest examples/mnist -p examples.mnist.options --num_workers=4 \
        --trainer_image=registry.example.com/mnist:v2 --dist-test-context=staging
"""

from pathlib import Path

import pytest

import dist_test
from fake_apiserver import Exit
from test_support import kubectl

pytest_plugins = ["dist_test.pytest_plugin", "examples.mnist.options"]

OVERLAY = Path(__file__).parent / "overlays" / "distributed"


@pytest.fixture(autouse=True)
def pinned_kubectl(tmp_path, monkeypatch):
    """kubectl does the kustomize build. Your own tests can use the one on PATH."""
    monkeypatch.setenv("PATH", kubectl.environment(tmp_path / "unused")["PATH"])


@pytest.fixture
def submit(cluster, pytestconfig):
    option = pytestconfig.option
    settings = {
        "name": option.tfjob_name,
        "trainSteps": option.train_steps,
        "batchSize": option.batch_size,
        "learningRate": option.learning_rate,
        "modelDir": option.model_dir,
        "exportDir": option.export_dir,
    }
    overrides = dist_test.Overrides(
        images={"training-image": option.trainer_image},
        replicas={"ps": option.num_ps, "worker": option.num_workers},
        literals={"mnist-training": settings},
    )
    namespace = option.namespace or cluster.namespace
    return lambda: cluster.submit(OVERLAY, overrides=overrides, namespace=namespace)


def test_training(submit, pytestconfig):
    diagnosis = submit().wait(timeout="15m")  # It raises, with the cause and the log, on a failure.

    option = pytestconfig.option
    assert diagnosis.name.startswith(option.tfjob_name)
    assert len(diagnosis.replicas) == 1 + option.num_ps + option.num_workers


def test_a_failed_job_fails_the_test(submit, fake_cluster, pytestconfig):
    image = pytestconfig.option.trainer_image
    fake_cluster.script(role="chief", image=image, outcome=Exit(1, log="cannot write the model"))

    with pytest.raises(dist_test.JobFailed, match="cannot write the model"):
        submit().wait()

"""The options of mnist_test.py. In a project of your own, this would be conftest.py."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("mnist").addoption
    add("--tfjob_name", default="mnist-test")
    add("--namespace", help="by default the one that the `cluster` fixture gives")
    add("--trainer_image", default="registry.example.com/mnist:test")
    add("--num_ps", type=int, default=1)
    add("--num_workers", type=int, default=2)
    add("--train_steps", default="10")
    add("--batch_size", default="10")
    add("--learning_rate", default="0.01")
    add("--model_dir", default="/tmp/model")
    add("--export_dir", default="/tmp/export")

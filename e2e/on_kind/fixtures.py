"""The real cluster, a namespace on it, and a place for what a failure leaves to read."""

import os
import secrets
from collections.abc import Iterator
from pathlib import Path

import pytest

import dist_test
from e2e.kind import environment


@pytest.fixture
def real() -> Iterator[dist_test.Cluster]:
    """A connection whose namespace is new, and is removed afterwards."""
    name = f"e2e-{secrets.token_hex(4)}"
    with dist_test.connect(environment.kubeconfig(), namespace=name) as cluster:
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        yield cluster
        cluster.request("DELETE", f"/api/v1/namespaces/{name}")


@pytest.fixture(scope="module")
def artifacts(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Under Bazel, this is bazel-testlogs/PACKAGE/TEST/test.outputs."""
    folder = os.environ.get("TEST_UNDECLARED_OUTPUTS_DIR")
    return Path(folder) if folder else tmp_path_factory.mktemp("artifacts")

"""How the wrapper tells tests which cluster to use.

Tests do not read KUBECONFIG: run by mistake, they would fill whatever cluster that names.
"""

import os
from pathlib import Path

KUBECONFIG_VARIABLE = "DIST_TEST_E2E_KUBECONFIG"
IMAGE_VARIABLE = "DIST_TEST_E2E_IMAGE"
PATH_VARIABLE = "DIST_TEST_E2E_PATH"


def kubeconfig() -> Path:
    return Path(_read(KUBECONFIG_VARIABLE))


def image() -> str:
    """Returns an image that has `sh` and `python3`."""
    return _read(IMAGE_VARIABLE)


def path_with_kind() -> str | None:
    """Returns a PATH whose `docker` and `kind` reach the cluster, unless it is the user's own."""
    return os.environ.get(PATH_VARIABLE)


def _read(variable: str) -> str:
    if value := os.environ.get(variable):
        return value
    raise RuntimeError(
        "This needs a real cluster. Run `tools/bazel test --config=e2e`, "
        "or `python3 -m e2e.kind.wrapper -- COMMAND...`."
    )

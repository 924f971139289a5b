"""Finds the pinned programs that tests run."""

import os
from pathlib import Path


def path(name: str) -> str:
    """Returns the absolute path of kubectl, etcd, kube-apiserver and the like."""
    return str(Path(os.environ["DIST_TEST_PROGRAMS"], name))

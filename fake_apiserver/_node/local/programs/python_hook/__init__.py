"""Runs in the Python of a container, from 3.8 on, where this folder is mounted as `sitecustomize`.

Where it is on PYTHONPATH instead, `sitecustomize.py` does the same.
"""

import os
import sys


def _install() -> None:
    __import__("sitecustomize.dist_test_stacks").dist_test_stacks.install()
    if os.environ.get("DIST_TEST_NCCL_ON_GLOO"):
        __import__("sitecustomize.dist_test_gloo").dist_test_gloo.install()


def _give_way() -> None:
    """Imports the `sitecustomize` that this one hides. If there is none, `site` expects that."""
    finders = sys.modules["_frozen_importlib_external"]  # importlib is slow to import.
    folder = os.path.dirname(os.path.dirname(__file__))
    if os.path.exists(beside := f"{folder}/sitecustomize.py"):
        spec = finders.spec_from_file_location(__name__, beside)
    else:
        spec = finders.PathFinder.find_spec(__name__, [each for each in sys.path if each != folder])
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(name=__name__)
    sys.modules["_frozen_importlib"]._load(spec)


if __name__ == "sitecustomize":
    if not (sys.flags.ignore_environment or "dist_test_stacks" in sys.modules):
        _install()
    _give_way()

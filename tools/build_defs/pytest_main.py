"""Maps Bazel's test protocol onto pytest."""

import atexit
import gc
import importlib.util
import os
import sys
from pathlib import Path

import pytest

_PLUGIN = "dist_test.pytest_plugin"
_THRESHOLD_FOR_IMPORTS = 500_000


class _Sharding:
    def __init__(self) -> None:
        self.found_tests = False

    def pytest_itemcollected(self) -> None:
        self.found_tests = True

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if status_file := os.environ.get("TEST_SHARD_STATUS_FILE"):
            Path(status_file).touch()
            index = int(os.environ["TEST_SHARD_INDEX"])
            items[:] = items[index :: int(os.environ["TEST_TOTAL_SHARDS"])]


class _QuickImports:
    """Keeps the garbage collector from scanning the modules again and again while they load.

    It cannot use `collector.tuned`, as a test need not depend on any of dist-test's packages.
    """

    def __init__(self) -> None:
        self._threshold = gc.get_threshold()[0]
        gc.set_threshold(_THRESHOLD_FOR_IMPORTS)

    def pytest_collection_finish(self) -> None:
        if gc.get_threshold()[0] == _THRESHOLD_FOR_IMPORTS:  # Else the tests have set their own.
            gc.set_threshold(self._threshold)


def _options() -> list[str]:
    options = ["-p", "no:cacheprovider", "-ra"]
    # Runfiles hold no entry points for pytest to find the plugin by.
    if importlib.util.find_spec("dist_test") and importlib.util.find_spec(_PLUGIN):
        options += ["-p", _PLUGIN]
    if report := os.environ.get("XML_OUTPUT_FILE"):
        options.append(f"--junitxml={report}")
    if scratch := os.environ.get("TEST_TMPDIR"):
        options.append(f"--basetemp={scratch}/pytest")
    if test_filter := os.environ.get("TESTBRIDGE_TEST_ONLY"):
        options += ["-k", test_filter]
    return options


def main() -> int:
    atexit.register(gc.freeze)  # Spares the exit a scan of every module.
    sharding = _Sharding()
    status = pytest.main([*_options(), *sys.argv[1:]], plugins=[sharding, _QuickImports()])
    # A filter or a shard may leave nothing to run, but a file without tests is a mistake.
    if status == pytest.ExitCode.NO_TESTS_COLLECTED and sharding.found_tests:
        return pytest.ExitCode.OK
    return status


if __name__ == "__main__":
    sys.exit(main())

"""Compares this checkout with an earlier revision, in processor time. Needs git and the history."""

import argparse
import io
import os
import statistics
import subprocess
import tarfile
from collections.abc import Sequence
from pathlib import Path

from e2e.benchmarks import measuring
from test_support import workloads

_FIRST_RELEASE = "86dd493"
_CHECKOUT = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY") or Path(__file__).parents[2])
_TITLES = {
    "tests": "60 pytest tests, each with its own cluster and a 3-replica job",
    "library": "A 2,000-worker job through the library",
    "command": "`dist-test run --fake` from cold",
}
_RUNS = {"tests": 5, "library": 3, "command": 15}

# Both sides run these, so they use only what the first release had.
_TESTS = """
import pytest

@pytest.mark.parametrize("number", range(60))
def test_job(cluster, number):
    with cluster.submit({job!r}) as job:
        assert job.wait().verdict == "succeeded"
"""
_SCRIPT = """
import dist_test
import fake_apiserver

with (
    fake_apiserver.FakeCluster(simulated_time=True) as fake,
    dist_test.connect(fake.kubeconfig) as cluster,
    cluster.submit({job!r}) as job,
):
    assert job.wait().verdict == "succeeded"
"""


def _export(revision: str, folder: Path) -> None:
    command = ["git", "-C", str(_CHECKOUT), "archive", revision, "tools", "fake_apiserver"]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode:
        raise SystemExit(f"Cannot export {revision}: {archive.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")


def _arguments(row: str, folder: Path) -> Sequence[object]:
    """Writes the row's files, and returns the arguments with which Python runs it."""
    if row == "tests":
        tests = folder / "jobs_test.py"
        tests.write_text(_TESTS.format(job=workloads.pytorch_job()))
        return ("-m", "pytest", "-q", "-p", "dist_test.pytest_plugin", tests)
    if row == "library":
        script = folder / "big_job.py"
        script.write_text(_SCRIPT.format(job=workloads.pytorch_job(2000)))
        return (script,)
    return ("-m", "dist_test", "run", _CHECKOUT / "examples/pytorchjob.yaml", "--fake")


def _compare(
    sides: Sequence[measuring.Launcher], arguments: Sequence[object], runs: int
) -> list[str]:
    """The sides take turns, so that a change of load hits both. One more turn warms up."""
    turns = [[side.python(*arguments).processor_seconds for side in sides] for _ in range(runs + 1)]
    medians = [statistics.median(times) for times in zip(*turns[1:], strict=True)]
    ratios = [earlier / now for earlier, now in turns[1:]]
    return [
        *map(measuring.duration, medians),
        f"{statistics.median(ratios):.2f}x",
        f"{min(ratios):.2f}x to {max(ratios):.2f}x",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--revision", default=_FIRST_RELEASE, help="the baseline")
    parser.add_argument("--row", action="append", choices=_TITLES, help="only this; repeatable")
    parser.add_argument("--runs", type=int, help="of each side")
    options = parser.parse_args()
    if options.runs is not None and options.runs < 1:
        parser.error("--runs must be 1 or more")
    with measuring.launcher() as launcher:
        earlier = launcher.folder / "earlier"
        _export(options.revision, earlier)
        sides = [measuring.Launcher(launcher.folder, tree) for tree in (earlier, _CHECKOUT)]

        def measured(row: str) -> list[str]:
            arguments = _arguments(row, launcher.folder)
            return [_TITLES[row], *_compare(sides, arguments, options.runs or _RUNS[row])]

        measuring.print_table(
            ("Processor time", options.revision, "This checkout", "Times faster", "Range"),
            map(measured, options.row or _TITLES),
        )


if __name__ == "__main__":
    main()

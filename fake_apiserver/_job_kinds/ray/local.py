"""What Ray's containers need to run under `--local`, and the report that a submitter leaves."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fake_apiserver._job_framework import local_setup
from fake_apiserver._machinery import quantities
from fake_apiserver._machinery.objects import Object

_REPORT = re.compile(r"Ray job (\w+) \(submitter's own code (-?\d+)\): ?(.*)", re.DOTALL)
_OBJECT_STORE_SHARE = 0.3  # Ray's default.
_LEAST_OBJECT_STORE = 80 * 2**20  # Ray refuses one much smaller.
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray reports even that statistics are off. Nothing listens here.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1",
    # Recent versions want a token by default. Only the cluster's pods can reach this Ray.
    "RAY_AUTH_MODE": "disabled",
    "RAY_TMPDIR": "/tmp",  # As in an image, whatever the user's TMPDIR is.
}


class Report(NamedTuple):
    """`job_status` is empty if Ray has no such job. `code` is that of the submitter's command."""

    job_status: str
    message: str
    code: int = 0


def why_not_local(_argv: Sequence[str]) -> str:
    return (
        "without namespaces, --local cannot run a Ray cluster; "
        "script it in a scenario, or use a real cluster"
    )


def problems(mode: str) -> Iterator[str]:
    """No container submits a job of these modes, so it would pass with no driver."""
    if mode in ("HTTPMode", "InteractiveMode"):
        yield f"--local cannot run a RayJob in {mode}; use K8sJobMode or SidecarMode"


def setup(container: Object, *, submitter: str) -> local_setup.LocalSetup:
    """`submitter` is the container that submits the pod's RayJob."""
    env, wrapper = dict(_SETTINGS), []
    # Ray would take its share of this machine's memory, as it finds no limit in a cgroup.
    limit = container.get("resources", {}).get("limits", {}).get("memory", "0")
    if quantities.parse(limit):
        size = max(int(quantities.parse(limit) * _OBJECT_STORE_SHARE), _LEAST_OBJECT_STORE)
        env["RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES"] = str(size)
    if container["name"] == submitter:
        reporter = str(Path(__file__).with_name("reporter.py"))
        wrapper = [sys.executable, "-I", "-S", reporter, container["terminationMessagePath"]]
    return local_setup.LocalSetup(
        programs=dict.fromkeys(("ray", "python"), "activate a venv that has `ray[default]`"),
        env=env,
        wrapper=wrapper,
        own_folders=["/tmp/ray"],
        hides_cloud_metadata=True,  # Ray looks for it even with statistics off.
    )


def report_in(terminated: Object) -> Report | None:
    """Returns what `reporter` has left. A simulated submitter leaves nothing."""
    if not (found := _REPORT.fullmatch(terminated.get("message", ""))):
        return None
    return Report("" if found[1] == "NOT_FOUND" else found[1], found[3], int(found[2]))

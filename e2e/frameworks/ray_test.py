"""RayJobs as local processes, with the `ray` that is on PATH.

Each run is in a network namespace that has only loopback, so Ray could reach nothing if it tried.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from test_support import command_line, linux_namespaces

ROOT = Path(__file__).absolute().parents[2]
EXAMPLE = ROOT / "examples" / "local" / "ray.yaml"
WITH_LOOPBACK = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


@pytest.fixture
def run(tmp_path):
    """Returns a function from a manifest to the run's exit code, output and logs."""
    if not shutil.which("ray"):
        pytest.skip("there is no `ray` on PATH")
    linux_namespaces.require()

    def run(manifest):
        offline = ["unshare", "--map-root-user", "--net", sys.executable, "-c", WITH_LOOPBACK]
        command = ["-m", "dist_test", "run", manifest, "--local", f"--artifacts_path={tmp_path}"]
        done = subprocess.run(
            [*offline, *command],
            env=command_line.environment(HOME=str(tmp_path)),
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        return done.returncode, done.stdout, "".join(map(Path.read_text, tmp_path.rglob("*.log")))

    had_a_folder = os.path.lexists("/tmp/ray")
    yield run
    assert os.path.lexists("/tmp/ray") == had_a_folder


def test_two_workers_compute_a_sum(run):
    code, output, logs = run(EXAMPLE)
    assert code == 0, output
    assert "sum 500500 from 2 hosts" in logs
    assert "Usage stats collection is disabled" in logs
    assert "carries UDP only" not in output  # As it would say of a query to a public name server.


def test_a_driver_that_fails_fails_the_job(run, tmp_path):
    job = yaml.safe_load(EXAMPLE.read_text())
    job["spec"]["entrypoint"] = """python -c '{}["learning_rate"]'"""
    del job["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    (manifest := tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    code, output, _ = run(manifest)
    assert code == 1, output
    assert "KeyError: 'learning_rate'" in output
    assert "exit code 1" in output

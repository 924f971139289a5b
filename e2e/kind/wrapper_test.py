"""The wrapper's care of a cluster, with stand-ins for Docker, kind and kubectl.

The assembled provider needs root, and is tested by every run of the e2e tests that uses it.
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from e2e.kind import commands, wrapper

_STAND_IN = Path(__file__).with_name("testdata") / "stand_in"


class Machine:
    def __init__(self, folder):
        self.cluster = folder / "cache/dist-test/kind-cluster"
        self.signal = folder / "signal"
        self._calls = folder / "calls"
        self._calls.touch()
        os.mkfifo(self.signal)
        (folder / "bin").mkdir()
        for name in ("docker", "micromamba"):
            shutil.copy(_STAND_IN, folder / "bin" / name)
        self._env = {
            "PATH": f"{folder / 'bin'}:/usr/bin:/bin",
            "XDG_CACHE_HOME": str(folder / "cache"),
            "CALLS": str(self._calls),
            "SIGNAL": str(self.signal),
            "DOCKER_SOCKET": str(self._calls),
        }

    def start(self, *words, **variables):
        # Never the other provider, which would start a real cluster.
        provider = [] if "--context" in words else ["--provider=stock"]
        return subprocess.Popen(
            [sys.executable, "-m", wrapper.__name__, *provider, *words],
            cwd=commands.ROOT,
            env=self._env | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *words, **variables):
        process = self.start(*words, **variables)
        output, _ = process.communicate()
        return process.returncode, output

    def kind_calls(self):
        calls = map(str.split, self._calls.read_text().splitlines())
        return [call[1] for call in calls if call[0] == "kind"]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_the_command_gets_the_cluster_and_decides_the_status(machine):
    status, output = machine.run(
        "--", "sh", "-c", "echo using $KUBECONFIG $DIST_TEST_E2E_IMAGE; exit 7"
    )
    assert status == 7
    assert f"using {machine.cluster}/kubeconfig python:" in output
    assert "operator of its own" in output
    assert machine.kind_calls() == ["create", "delete"]
    assert not machine.cluster.exists()


def test_a_cluster_that_fails_to_start_is_removed(machine):
    status, output = machine.run("--keep", "--", "true", FAIL="kind create")
    assert status == 4
    assert "it broke" in output
    assert "Traceback" not in output
    assert machine.kind_calls() == ["create", "delete"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("during", ["kind create", "docker run"])
def test_a_signal_removes_the_cluster(machine, number, during):
    process = machine.start("--", "docker", "run", HANG=during)
    machine.signal.read_text()
    process.send_signal(number)
    process.communicate()
    assert process.returncode == 128 + number
    assert machine.kind_calls() == ["create", "delete"]


def test_a_wrapper_that_is_killed_outright_leaves_no_cluster(machine):
    process = machine.start("--", "sh", "-c", "kill -s KILL $PPID")
    output, _ = process.communicate()  # The watchdog holds the pipe until it has finished.
    assert "Removed the cluster" in output
    assert not machine.cluster.exists()


def test_a_kept_cluster_serves_later_runs_until_it_is_deleted(machine, tmp_path):
    (archive := tmp_path / "image.tar").touch()
    assert "--delete" in machine.run("--keep", "--", "false")[1]
    assert machine.run(f"--load={archive}", "--", "true")[0] == 0
    assert machine.kind_calls() == ["create", "load"]
    assert machine.run("--delete")[0] == 0
    assert machine.kind_calls() == ["create", "load", "delete"]
    assert not machine.cluster.exists()


def test_a_cluster_in_use_is_not_deleted(machine):
    process = machine.start("--", "docker", "run", HANG="docker run")
    machine.signal.read_text()
    status, output = machine.run("--delete")
    assert (status, machine.kind_calls()) == (4, ["create"])
    assert "Another run" in output
    process.terminate()
    process.communicate()


@pytest.mark.parametrize("flags", [[], ["--keep"]])
def test_the_watchdog_waits_for_the_lock_and_spares_a_kept_cluster(machine, flags):
    holder = machine.start(*flags, "--", "docker", "run", HANG="docker run")
    machine.signal.read_text()
    watchdog = machine.start("--delete", "--if_abandoned")
    assert "Waiting for another run" in watchdog.stdout.readline()
    holder.terminate()
    holder.communicate()
    watchdog.communicate()
    assert (watchdog.returncode, machine.cluster.exists()) == (0, bool(flags))


def test_a_context_is_used_as_it_is(machine):
    status, output = machine.run("--context", "staging", "--", "sh", "-c", "cat $KUBECONFIG")
    assert (status, machine.kind_calls()) == (0, [])
    assert "the chosen context" in output


def test_a_missing_prerequisite_is_a_failure_that_names_it(machine):
    status, output = machine.run("--", "echo", "the command ran", DOCKER_SOCKET="/absent")
    assert status == 4
    assert "no Docker engine is running" in output
    assert "the command ran" not in output


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["--", "no-such-command"],
        ["--context", "", "--", "true"],
        ["--context", "staging", "--keep", "--", "true"],
        ["--load=absent.tar", "--", "true"],
    ],
)
def test_bad_usage_starts_nothing(machine, words):
    assert machine.run(*words)[0] == 2
    assert machine.kind_calls() == []

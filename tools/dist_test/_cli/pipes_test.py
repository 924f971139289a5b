"""Files given as `<(...)` or on standard input, which can be read only once."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from dist_test._cli import main
from test_support import command_line, launchers, training_jobs

JOB = training_jobs.job("TFJob", {"Worker": 1})
KINDS = {"kinds": [{"api_version": "example.com/v1", "kind": "RingJob"}]}
BINDING = {
    "apiVersion": "rbac.authorization.k8s.io/v1",
    "kind": "ClusterRoleBinding",
    "metadata": {"name": "launcher"},
    "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"},
    "subjects": [{"kind": "ServiceAccount", "name": "launcher", "namespace": "default"}],
}
LAUNCHER = ["--", sys.executable, "launchers.py", "poll"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)  # Bazel sets it, and it hides the folder.
    shutil.copyfile(launchers.__file__, "launchers.py")
    Path("job.json").write_text(json.dumps(JOB))


@pytest.fixture
def piped():
    readers = []

    def pipe(content):
        reader, writer = os.pipe()
        readers.append(reader)
        os.write(writer, (content if isinstance(content, str) else json.dumps(content)).encode())
        os.close(writer)
        return f"/dev/fd/{reader}"

    yield pipe
    for reader in readers:
        os.close(reader)


def measured():
    return len(json.loads(Path("bench-results.json").read_text())["points"])


@pytest.mark.parametrize(
    "words", [["run", "--fake"], ["check", "--only_jobs"], ["bench", "--fake"]]
)
def test_kinds(piped, words):
    assert main.PROGRAM.main([*words, "job.json", "--kinds", piped(KINDS)]) == 0


def test_a_benchmark_config(piped):
    entry = {"name": "tf", "manifest": str(Path("job.json").absolute())}
    config = {"version": 1, "benchmarks": [entry]}
    assert main.PROGRAM.main(["bench", piped(config), "--fake"]) == 0
    assert measured() == 1


@pytest.mark.parametrize("spec", ["-", "/dev/stdin"])
def test_a_swept_manifest(piped, spec):
    words = ["bench", spec, "--fake", "--sweep=replicas.worker=1,2"]
    with Path(piped(JOB)).open() as stdin, command_line.started(*words, stdin=stdin) as process:
        _, err = process.communicate()
    assert process.returncode == 0, err
    assert measured() == 2


def test_a_replay_with_its_scenario_and_rules(piped, capsys):
    fault = {"effect": "lost_reply", "verb": "create", "resource": "jobs"}
    flags = ["--replay", piped({"version": 1, "faults": [fault]})]
    flags += ["--scenario", piped({"version": 1, "run_time": 5})]
    flags += ["--rules", piped("def rule_no_fault(run):\n    assert not run.requests[0].fault\n")]

    status = main.PROGRAM.main(["explore", *flags, *LAUNCHER])

    out, err = capsys.readouterr()
    assert status == 1, err
    assert "no_fault: assert not run.requests[0].fault failed." in out


def test_the_rights_of_every_explored_run(piped, capsys):
    flags = ["--faults=hang", "--pairs=0", "--service_account=launcher", "--rbac", piped(BINDING)]
    assert main.PROGRAM.main(["explore", *flags, *LAUNCHER]) == 0, capsys.readouterr()

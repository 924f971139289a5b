"""`dist-test diagnose --logs` on the artifacts of a run."""

import json
import shutil
from pathlib import Path

import pytest

from dist_test._cli import main
from test_support import training_jobs

TRACEBACK = """Traceback (most recent call last):
  File "train.py", line 1, in <module>
KeyError: 'label'
"""


def test_a_saved_run_keeps_its_warnings(tmp_path, capsys):
    rule = {"outcome": [{"pull_error": "throttled", "times": 4}, "run"]}
    (scenario := tmp_path / "s.json").write_text(json.dumps({"version": 1, "rules": [rule]}))
    (job := tmp_path / "job.json").write_text(json.dumps(training_jobs.job("TFJob", {"Worker": 1})))
    flags = ["--fake", f"--scenario={scenario}", f"--artifacts_path={tmp_path / 'out'}"]
    assert main.PROGRAM.main(["run", str(job), *flags, "--output=json"]) == 0
    warnings = json.loads(capsys.readouterr().out)["results"][0]["diagnosis"]["warnings"]

    assert main.PROGRAM.main(["diagnose", f"--logs={tmp_path / 'out'}", "--output=json"]) == 0

    assert "could not pull image" in warnings[0]
    assert json.loads(capsys.readouterr().out)["warnings"] == warnings


@pytest.fixture
def two_passes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.json", "b.json"):
        Path(name).write_text(json.dumps(training_jobs.job("TFJob", {"Worker": 1})))
    assert main.PROGRAM.main(["run", "a.json", "b.json", "--fake", "--artifacts_path=out"]) == 0


@pytest.mark.usefixtures("two_passes")
def test_a_run_that_started_no_job_is_no_pass(capsys):
    words = ["run", "a.json", "--fake", "--artifacts_path=out", "--scenario=absent"]
    assert main.PROGRAM.main(words) == 2
    capsys.readouterr()

    assert main.PROGRAM.main(["diagnose", "--logs=out"]) == 2

    out, err = capsys.readouterr()
    assert out.count("SUCCEEDED") == 1
    assert "out/a has no verdict" in err
    assert main.PROGRAM.main(["diagnose", "--logs=out/a"]) == 2
    assert main.PROGRAM.main(["diagnose", "--logs=out/a/logs"]) == 0


@pytest.mark.usefixtures("two_passes")
@pytest.mark.parametrize(("log", "status"), [("step 1\n", 2), (TRACEBACK, 1)], ids=["none", "one"])
def test_a_killed_run_is_judged_only_if_its_logs_show_a_failure(log, status):
    for name in ("diagnosis.json", "objects.yaml", "events.json"):
        Path("out/a", name).unlink()
    Path("out/a/logs/worker-0/tensorflow.0.log").write_text(log)
    assert main.PROGRAM.main(["diagnose", "--logs=out"]) == status


@pytest.mark.usefixtures("two_passes")
def test_runs_are_found_in_folders_further_down(capsys):
    Path("ci/pytest").mkdir(parents=True)
    Path("out").rename("ci/pytest/test_train")
    shutil.copytree("ci/pytest", "ci/.trash")
    capsys.readouterr()
    assert main.PROGRAM.main(["diagnose", "--logs=ci"]) == 0
    out, err = capsys.readouterr()
    assert out.count("SUCCEEDED") == 2
    assert "ci/pytest/test_train/a and ci/pytest/test_train/b" in err


@pytest.mark.usefixtures("two_passes")
def test_a_killed_run_is_known_after_an_upload_that_drops_hidden_files(capsys):
    for name in (".dist-test", "diagnosis.json", "objects.yaml", "events.json"):
        Path("out/a", name).unlink()
    assert main.PROGRAM.main(["diagnose", "--logs=out"]) == 2
    assert "out/a has no verdict" in capsys.readouterr().err


def test_logs_that_were_set_aside_are_read_only_if_named(tmp_path, capsys):
    (aside := tmp_path / "earlier-logs/job/logs-1").mkdir(parents=True)
    (aside / "worker-0.log").write_text(TRACEBACK)
    assert main.PROGRAM.main(["diagnose", f"--logs={tmp_path}"]) == 2
    assert "holds no run" in capsys.readouterr().err
    assert main.PROGRAM.main(["diagnose", f"--logs={aside}"]) == 1


@pytest.mark.usefixtures("two_passes")
@pytest.mark.parametrize(
    ("name", "text", "status"),
    [
        ("worker-0.log", TRACEBACK, 1),
        ("worker-0.log", "step 1", 0),
        ("out/earlier-logs/a/logs-1/worker-0.log", TRACEBACK, 0),
        ("out/a/mine.log", TRACEBACK, 0),
    ],
)
def test_a_saved_pass_hides_no_failure_in_the_logs_beside_it(name, text, status):
    (log := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    log.write_text(text)
    assert main.PROGRAM.main(["diagnose", "--logs=."]) == status

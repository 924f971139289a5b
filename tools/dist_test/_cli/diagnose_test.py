"""`dist-test diagnose --logs` on the artifacts of a run."""

import json

from dist_test._cli import main
from test_support import training_jobs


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

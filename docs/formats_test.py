"""Opens a file of each released format. The files are kept as they were: never write them anew.

The first release ran `job.yaml` under `scenario.yaml` to save `artifacts`, and `bench.yaml` under
`bench-scenario.yaml` to save `bench-results.json`.
"""

import json
import shutil
from pathlib import Path

import pytest

from dist_test._cli import main

RELEASED = Path(__file__).absolute().with_name("testdata") / "version_1"
DIAGNOSIS = json.loads((RELEASED / "artifacts" / "diagnosis.json").read_text())
# These differ from run to run.
TIMES_AND_IDS = {
    "uid",
    "at",
    "start",
    "end",
    "created_at",
    "scheduled_at",
    "started_at",
    "ended_at",
}


@pytest.fixture
def dist_test(tmp_path, monkeypatch, capsys):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    monkeypatch.chdir(tmp_path)
    return lambda command: (main.PROGRAM.main(command.split()), capsys.readouterr().out)


def as_known_to(old, new):
    """Returns `new` without the keys that were added since `old`, and with the times of `old`."""
    if isinstance(old, dict):
        return {
            key: old[key]
            if key in TIMES_AND_IDS and type(old[key]) is type(new[key])
            else as_known_to(old[key], new[key])
            for key in old
        }
    if isinstance(old, list):
        return [as_known_to(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_a_scenario_keeps_its_meaning_and_the_diagnosis_its_fields(dist_test):
    status, output = dist_test("run job.yaml --fake --scenario scenario.yaml --output json")

    assert status == 1
    assert as_known_to(DIAGNOSIS, json.loads(output)["results"][0]["diagnosis"]) == DIAGNOSIS


def test_a_saved_diagnosis_is_read(dist_test):
    status, output = dist_test("diagnose --logs artifacts")

    assert status == 1
    assert DIAGNOSIS["summary"] in output


def test_a_benchmark_config_gives_its_figures_and_its_results_are_a_baseline(dist_test):
    def summaries(file):
        return [point["summary"] for point in json.loads(Path(file).read_text())["points"]]

    bench = "bench bench.yaml --fake --scenario bench-scenario.yaml"
    status, output = dist_test(f"{bench} --baseline bench-results.json --results_path new.json")

    assert (status, output.count("against the baseline")) == (0, 2)
    assert summaries("new.json") == summaries("bench-results.json")

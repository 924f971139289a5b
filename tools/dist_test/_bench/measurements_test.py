"""From logs to figures, to files, and back."""

import csv
import dataclasses
import json
from pathlib import Path

import pytest

from _dist_test_formats.errors import FormatError
from dist_test._bench import measurements, metrics, points, result_files

RELEASED = Path(__file__).with_name("testdata") / "results_version_1.json"


@pytest.fixture
def read(tmp_path):
    def read(*logs, **fields):
        paths = [tmp_path / str(number) for number in range(len(logs))]
        for path, log in zip(paths, logs, strict=True):
            path.write_bytes(log)
        by_role = zip(["master", "worker", "worker"], paths, strict=False)
        return metrics.read({"m": metrics.Metric(better="higher", **fields)}, by_role).get("m")

    return read


@pytest.mark.parametrize(
    ("fields", "value"),
    [
        ({}, 20),
        ({"across": "sum"}, 40),
        ({"within": "first", "across": "max"}, 5),
        ({"within": "mean", "role": "Worker"}, 17.5),
    ],
)
def test_numbers_are_combined_within_and_then_across_replicas(read, fields, value):
    logs = (b"v=1\nv=10\n", b"v=5\nv=3e1\n", b"silent\n")
    assert read(*logs, pattern=r"v=(\S+)", **fields) == value


def test_colours_progress_bars_and_torn_bytes_hide_no_number(read):
    assert read(b"\xe2\x96 v=1\rv=\x1b[1m2.5\x1b[0m\r\n", pattern=r"v=(\S+)$") == 2.5


@pytest.mark.parametrize(
    "line",
    [b'{"a": {"b": 7}}', b'{"a.b": "7"}', b'[rank0]: INFO {"a": {"b": 7.0}} done'],
)
def test_json_lines(read, line):
    assert read(b'{"a": 1}\n{broken\n' + line + b'\n{"a": {"b": null}}\n', json="a.b") == 7


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (b"nothing", "no log has a line that matches"),
        (b"v=1,234", "'1,234' is not a number"),
        (b"v=nan", "metric m is nan"),
    ],
)
def test_no_number_is_made_up(read, log, message):
    with pytest.raises(metrics.Unreadable, match=message):
        read(log, pattern=r"v=(\S+)")


def test_an_optional_metric_may_be_absent(read):
    assert read(b"nothing", pattern=r"v=(\S+)", required=False) is None


def measurement(size, name, better, *values):
    trials = [
        measurements.Trial(number=number, outcome="passed", values={name: value})
        for number, value in enumerate(values, 1)
    ]
    return measurements.Measurement(
        benchmark="demo",
        params={"workers": size},
        fingerprint="f",
        better={name: better} if better else {},
        scale=points.Scale(series="demo", axis="workers", size=size),
        trials=(*trials, measurements.Trial(number=9, outcome="failure", message="crashed")),
    )


def test_spread_leaves_out_failed_trials():
    spread = measurement(1, "speed", "higher", 1, 2, 6).spread("speed")
    assert dataclasses.astuple(spread) == (2, 1, 6, pytest.approx(7**0.5), 3)


@pytest.mark.parametrize(
    ("name", "better", "small", "large"),
    [("speed", "higher", 100, 300), ("run_seconds", None, 60, 20)],
)
def test_efficiency_is_against_the_smallest_size(name, better, small, large):
    measured = [measurement(8, name, better, large), measurement(2, name, better, small)]
    assert measurements.efficiencies(measured) == {"demo workers=2": 1, "demo workers=8": 0.75}


def test_no_efficiency_comes_of_one_size_or_of_zero():
    measured = [measurement(1, "speed", "higher", 0), measurement(2, "speed", "higher", 5)]
    assert measurements.efficiencies(measured) == {}


def test_csv_runs_no_formula(tmp_path):
    trial = measurements.Trial(number=1, outcome="failure", message="\t@SUM(1);=2\n\x1b[31mred")
    hostile = dataclasses.replace(
        measurement(1, "speed", "higher", -3.5), benchmark="=cmd()", params={"+p": "-x"}
    )
    hostile = dataclasses.replace(hostile, trials=(hostile.trials[0], trial))
    results = result_files.Results(cluster="real", complete=True, measured=(hostile,))
    result_files.write(tmp_path / "r.json", results)
    with (tmp_path / "r.csv").open(newline="") as file:
        passed, failed = csv.DictReader(file)
    assert (passed["benchmark"], passed["'+p"], passed["speed"]) == ("'=cmd()", "'-x", "-3.5")
    assert failed["message"] == "'@SUM(1),=2 red"
    assert result_files.read(tmp_path / "r.json") == results


def test_version_1_opens_whole():
    rewritten = json.loads(json.dumps(result_files.as_dict(result_files.read(RELEASED))))
    assert rewritten == json.loads(RELEASED.read_text())


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ('"version": 1', '"version": 2', "this is version 2, and this dist-test reads 1"),
        ('"format"', '"other"', "not a JSON file of `dist-test bench`"),
        ('"trials": [', '"trials": [3, ', "not a JSON file of `dist-test bench`"),
        ("{", "", "not a JSON file of `dist-test bench`"),
    ],
)
def test_other_files_are_refused(tmp_path, before, after, message):
    (path := tmp_path / "r.json").write_text(RELEASED.read_text().replace(before, after, 1))
    with pytest.raises(FormatError, match=message):
        result_files.read(path)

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
    def read(*logs, gaps=None, **fields):
        gaps = gaps or {}
        paths = [tmp_path / str(number) for number in range(len(logs))]
        for path, log in zip(paths, logs, strict=True):
            path.write_bytes(log)
        by_role = zip(["master", "worker", "worker"], paths, strict=False)
        saved = [metrics.ReplicaLog(role, role, path, gaps.get(role, "")) for role, path in by_role]
        return metrics.read({"m": metrics.Metric(better="higher", **fields)}, saved).get("m")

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
        (b"v=1,23", "'1,23' is not a number; if that is a decimal comma"),
        (b"v=0,123", "'0,123' is not a number"),
        (b"v=1234,567", "'1234,567' is not a number"),
        (b"v=1.234,5", "'1.234,5' is not a number; if that is a decimal comma"),
        (b"v=1,2,3", "'1,2,3' is not a number$"),
        (b"v=[100,200]", "is not a number$"),
        (b"v=12,5\nv=1,234", "'12,5' is not a number"),
        (b"v=nan", "metric m is nan"),
    ],
)
def test_no_number_is_made_up(read, log, message):
    with pytest.raises(metrics.Unreadable, match=message):
        read(log, pattern=r"v=(\S+)")


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("24,690", "point", 24690),
        ("-1,234,567.5", "point", -1234567.5),
        ("24,690,", "point", 24690),
        ("12,34,567", "point", 1234567),
        ("24 690", "point", 24690),
        ("24\u202f690.5", "point", 24690.5),
        ("24'690", "point", 24690),
        ("24_690", "point", 24690),
        ("24.690", "point", 24.69),
        ("24,690", "comma", 24.69),
        ("1.234,5", "comma", 1234.5),
        ("1 234,5", "comma", 1234.5),
        ("1,5e-3", "comma", 0.0015),
    ],
)
def test_digits_may_be_grouped(read, text, decimal, value):
    assert read(f"v={text} per second".encode(), pattern="v=(.+) per", decimal=decimal) == value


def test_a_decimal_point_is_no_grouping(read):
    with pytest.raises(metrics.Unreadable, match="not a number with a decimal comma"):
        read(b"v=1.5", pattern=r"v=(\S+)", decimal="comma")


@pytest.mark.parametrize(
    ("log", "pattern"),
    [
        (b"v=24,690 a second", r"v=([\d.]+)"),
        (b"v=24,690.5 a second", r"([\d.]+) a second"),
        (b"v=0,53", r"v=([\d.]+)"),
        (b"v=1.2e-05", r"v=([\d.]+)"),
        (b"v is 1234.5 a second", r"v.*(\d+\.\d) a second"),
        (b"v -0.5", r"v.*?([\d.]+)"),
        (b"v=1.2k", r"v=([\d.]+)"),
    ],
)
def test_a_part_of_a_number_is_not_taken_for_it(read, log, pattern):
    with pytest.raises(metrics.Unreadable, match="the pattern takes only"):
        read(log, pattern=pattern)


@pytest.mark.parametrize(
    ("log", "pattern"),
    [
        (b"v=24,690", r"v=(\d+),"),
        (b"3,24", r"^\d+,(\d+)"),
        (b"v=24,0.5,7", r"v=(\d+)"),
        (b"v=24,w=690", r"v=(\d+)"),
        (b"v=24, 690", r"v=(\d+)"),
    ],
)
def test_an_item_of_a_list_is_read(read, log, pattern):
    assert read(log, pattern=pattern) == 24


@pytest.mark.parametrize(
    "line",
    [
        "{'loss': 0.5, 'grad_norm': nan, 'learning_rate': 5e-05, 'epoch': 1.0}",
        "{'loss': '0.5', 'epoch': '1'}",
        " 10%|#   | 1/10 [00:01<00:09]{'loss': 0.5} it's {done}",
        "[rank0] {main} {'ok': True, 'to': None, 'shape': (2, 3), 1: [<a.B>], 'loss': 0.5}",
        """{'note': "it's {'loss': 9}", 'loss': tensor(0.5000, device='cuda:0')}""",
        "{'loss': np.float64(0.5), 'eval': {'loss': 9}}",
        "{'loss': 9}{'loss': 0.5}",
    ],
)
def test_python_dicts(read, line):
    log = f"{{'loss': 7}}\n{line}\n{{'loss': None}}\n{{'eval': {{'loss': 8}}\n"
    assert read(log.encode(), json="loss") == 0.5


@pytest.mark.parametrize("within", ["min", "max", "median", "sum"])
def test_a_nan_is_not_passed_over(read, within):
    with pytest.raises(metrics.Unreadable, match="metric m is nan"):
        read(b"{'v': 1}\n{'v': 2}\n{'v': nan}\n", json="v", within=within)


@pytest.mark.parametrize("word", ["nan", "NaN", "inf", "-inf", "Infinity"])
@pytest.mark.parametrize("pattern", [r"v=([\d.]+)", r"v=(\d+\.\d+) at", r"v.*?([\d.]+)"])
def test_a_group_of_digits_does_not_pass_over_a_nan(read, pattern, word):
    with pytest.raises(metrics.Unreadable, match=r"metric m is (nan|-?inf)"):
        read(f"v=0.5 at step 1\nv={word} at step 2\n".encode(), pattern=pattern)


@pytest.mark.parametrize("pattern", [r"v=([\d.]+)", r"nan v=(\d+)"])
def test_a_nan_elsewhere_does_not_count(read, pattern):
    assert read(b"v=nan\nnorm=nan v=3 scale=inf\nv=info\n", pattern=pattern) == 3


@pytest.mark.parametrize("required", [True, False])
def test_a_gap_fails_only_the_metrics_that_read_its_log(read, required):
    fields = {"pattern": r"v=(\S+)", "required": required, "gaps": {"worker": "the disk was full"}}
    assert read(b"v=1", b"v=2", role="master", **fields) == 1
    with pytest.raises(metrics.Unreadable, match="log of worker is not whole: the disk was full"):
        read(b"v=1", b"v=2", **fields)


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
    results = result_files.SweepResults(cluster="real", complete=True, measured=(hostile,))
    result_files.write(tmp_path / "r.json", results)
    with (tmp_path / "r.csv").open(newline="") as file:
        passed, failed = csv.DictReader(file)
    assert (passed["benchmark"], passed["'+p"], passed["speed"]) == ("'=cmd()", "'-x", "-3.5")
    assert failed["message"] == "\t'@SUM(1);'=2\nred"
    assert result_files.read(tmp_path / "r.json") == results


def test_csv_keeps_text_as_it_is(tmp_path):
    params = {"a": "1.10", "b": "x;y", "c": ' two  "words"\nmore', "d": "-1", "e": 32, "job": "007"}
    one = dataclasses.replace(measurement(1, "speed", "higher", 2), params=params)
    results = result_files.SweepResults(cluster="real", complete=True, measured=(one,))
    result_files.write(tmp_path / "r.json", results)
    with (tmp_path / "r.csv").open(newline="") as file:
        assert file.readline().startswith("benchmark,a,b,c,d,e,params.job,trial,")
        assert next(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))[1:7] == list(params.values())


def test_csv_has_no_column_twice(tmp_path):
    one = measurement(1, "trial", "higher", 7)
    results = result_files.SweepResults(cluster="real", complete=True, measured=(one,))
    result_files.write(tmp_path / "r.json", results)
    with (tmp_path / "r.csv").open(newline="") as file:
        row = next(csv.DictReader(file))
    assert (row["trial"], row["metrics.trial"]) == ("1", "7")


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

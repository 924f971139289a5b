"""A sweep's results on disk: as JSON, which is read back, and as CSV for spreadsheets."""

import contextlib
import csv
import dataclasses
import io
import json
import re
from pathlib import Path
from typing import Any, Literal

from _dist_test_formats import encoding, terminal
from _dist_test_formats.errors import FormatError
from dist_test import _errors
from dist_test._bench import measurements, points
from dist_test._results import files

_FORMAT = "dist-test bench results"
_VERSION = 1
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Results:
    """All of one sweep.

    Attributes:
        complete: Every trial has had its turn, whatever came of it.
    """

    cluster: Literal["real", "simulated", "local"]
    complete: bool
    measured: tuple[measurements.Measurement, ...]

    @property
    def simulated(self) -> bool:
        return self.cluster == "simulated"


def write(path: Path, results: Results) -> None:
    """Writes the JSON file, and the CSV file beside it."""
    for file, content in ((path, _as_json(results)), (path.with_suffix(".csv"), _as_csv(results))):
        try:
            files.write(file, content)
        except OSError as error:
            raise _errors.UsageError(f"cannot write {file}: {error.strerror or error}") from None


def read(path: Path) -> Results:
    """Raises FormatError for a file that `write` did not make."""
    try:
        stored = json.loads(encoding.decode(path.read_bytes(), str(path)))
        if stored["format"] != _FORMAT:
            raise KeyError
        if stored["version"] != _VERSION:
            problem = f"this is version {stored['version']}, and this dist-test reads {_VERSION}"
            raise FormatError(str(path), None, problem)
        measured = tuple(map(_measurement, stored["points"]))
        return Results(cluster=stored["cluster"], complete=stored["complete"], measured=measured)
    except FormatError:
        raise
    except OSError as error:
        raise FormatError(str(path), None, f"cannot be read: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise FormatError(str(path), None, "this is not a JSON file of `dist-test bench`") from None


def is_table(path: Path) -> bool:
    """Tells whether a file starts as the CSV file does."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return bool(re.match(rb"benchmark,.*trial,outcome,cluster,", file.readline(1 << 16)))
    return False


def _measurement(stored: dict[str, Any]) -> measurements.Measurement:
    trials = (
        measurements.Trial(**trial | {"values": {k: float(v) for k, v in trial["values"].items()}})
        for trial in stored["trials"]
    )
    return measurements.Measurement(
        benchmark=str(stored["benchmark"]),
        params=dict(stored["params"]),
        fingerprint=stored["fingerprint"],
        better=dict(stored["better"]),
        scale=stored["scale"] and points.Scale(**stored["scale"]),
        trials=tuple(trials),
    )


def as_dict(results: Results) -> dict[str, Any]:
    efficiencies = measurements.efficiencies(results.measured)
    names = measurements.metric_names(results.measured)
    return {
        "format": _FORMAT,
        "version": _VERSION,
        "cluster": results.cluster,
        "simulated": results.simulated,
        "complete": results.complete,
        "points": [
            {
                **dataclasses.asdict(one),
                "summary": {n: dataclasses.asdict(s) for n in names if (s := one.spread(n))},
                "scaling_efficiency": efficiencies.get(one.name),
            }
            for one in results.measured
        ],
    }


def _as_json(results: Results) -> str:
    return files.as_json(as_dict(results))


def _as_csv(results: Results) -> str:
    params = list(dict.fromkeys(key for one in results.measured for key in one.params))
    names = measurements.metric_names(results.measured)
    rows: list[list[object]] = [
        ["benchmark", *params, "trial", "outcome", "cluster", *names, "job", "message"]
    ]
    for one in results.measured:
        point = [one.benchmark, *(one.params.get(key, "") for key in params)]
        for trial in one.trials:
            values = (trial.values.get(name, "") for name in names)
            about = [trial.number, trial.outcome, results.cluster]
            rows.append([*point, *about, *values, trial.job, trial.message])
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """Keeps a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    # One that splits at semicolons would start a new cell there.
    text = " ".join(terminal.printable(value).replace(";", ",").split())
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text

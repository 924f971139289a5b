"""A sweep's results on disk: as JSON, which is read back, and as CSV for spreadsheets."""

import contextlib
import csv
import dataclasses
import io
import itertools
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

from _dist_test_formats import encoding, terminal
from _dist_test_formats.errors import FormatError
from dist_test import _errors
from dist_test._bench import measurements, points
from dist_test._results import files, text

Mode: TypeAlias = Literal["real", "simulated", "local"]

_FORMAT = "dist-test bench results"
_VERSION = 1
_ADVICE = "name another --results_path"
_CSV_HEADER = re.compile(rb"benchmark,.*trial,outcome,cluster,")
# Where a spreadsheet would start a formula. Some start a new cell at a semicolon, tab or line end.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\n]))(?=[ "]*[-+=@])(?![-+][\d.]+$)""")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SweepResults:
    """All of one sweep.

    Attributes:
        complete: Every trial has had its turn, whatever came of it.
    """

    cluster: Mode
    complete: bool
    measured: tuple[measurements.Measurement, ...]

    @property
    def simulated(self) -> bool:
        return self.cluster == "simulated"


class ResultsFile:
    """Keeps a sweep's files up to date, and resumes an interrupted sweep. `claimed` makes one.

    Attributes:
        results: As they stand on disk, from `start` on.
    """

    results: SweepResults

    def __init__(self, path: Path, earlier: SweepResults | None) -> None:
        self.path = path
        self._planned: Sequence[points.Point] = ()
        self._earlier = earlier

    def start(self, planned: Sequence[points.Point], cluster: Mode, *, resume: bool) -> Path | None:
        """Writes the files. Returns where it kept earlier figures that they no longer hold."""
        self._planned = planned
        before = self._earlier.measured if self._earlier else ()
        resumed = {}
        if resume and self._earlier and not self._earlier.complete:
            if self._earlier.cluster != cluster:
                raise _errors.UsageError(
                    f"{self.path} holds an unfinished sweep on a {self._earlier.cluster} cluster, "
                    f"and this one is {cluster}; pass --restart, or another --results_path"
                )
            resumed = {(one.name, one.fingerprint): one.passed for one in before}
        measured = []
        for point in planned:
            one = measurements.Measurement.planned(point)
            done = resumed.get((one.name, one.fingerprint), ())
            kept = tuple(trial for trial in done if trial.number <= point.method.trials)
            measured.append(dataclasses.replace(one, trials=kept))
        would_lose = sum(len(one.passed) for one in before) > sum(len(o.trials) for o in measured)
        is_csv_alone = not self._earlier and _has_content(self.path.with_suffix(".csv"))
        backup = self._back_up() if would_lose or is_csv_alone else None
        self._save(cluster, measured)
        return backup

    def trials_of(self, point: points.Point) -> tuple[measurements.Trial, ...]:
        return self.results.measured[self._position(point)].trials

    def add(self, point: points.Point, trial: measurements.Trial) -> None:
        measured, position = list(self.results.measured), self._position(point)
        trials = sorted((*self.trials_of(point), trial), key=lambda one: one.number)
        measured[position] = dataclasses.replace(measured[position], trials=tuple(trials))
        self._save(self.results.cluster, measured)

    def _position(self, point: points.Point) -> int:
        return next(number for number, one in enumerate(self._planned) if one is point)

    def _save(self, cluster: Mode, measured: Sequence[measurements.Measurement]) -> None:
        pairs = zip(self._planned, measured, strict=True)
        complete = all(point.method.trials == len(one.trials) for point, one in pairs)
        self.results = SweepResults(cluster=cluster, complete=complete, measured=tuple(measured))
        write(self.path, self.results)

    def _back_up(self) -> Path:
        names = (self.path.with_stem(f"{self.path.stem}.{n}") for n in itertools.count(1))
        backup = next(name for name in names if not any(map(os.path.lexists, _pair(name))))
        written = []
        for file, copy in zip(_pair(self.path), _pair(backup), strict=True):
            if _has_content(file):
                with _writing(copy):
                    files.write(copy, file.read_bytes())
                written.append(copy)
        return written[0]


@contextlib.contextmanager
def claimed(
    path: Path, planned: Sequence[points.Point], *, may_rename: bool
) -> Iterator[ResultsFile]:
    """Reserves the files for a sweep, or raises UsageError.

    A file that holds other benchmarks, or that a running sweep writes to, is left alone. With
    `may_rename`, the sweep then takes a name beside it, which the same command will find again.
    """
    names = {point.benchmark for point in planned}
    stem = f"{path.stem}-{text.file_name(planned[0].benchmark)}"
    own = [path.with_stem(stem if n == 1 else f"{stem}-{n}") for n in range(1, 100)]
    for candidate in [path, *own] if may_rename else [path]:
        with _locked(candidate) as is_locked:
            problem = "is in use by a sweep that is still running"
            if not is_locked:
                continue
            earlier = _earlier(candidate)
            held = [one.benchmark for one in earlier.measured] if earlier else []
            if not held or names.intersection(held):
                yield ResultsFile(candidate, earlier)
                return
            problem = f"holds the results of another benchmark, {held[0]!r}"
    raise _errors.UsageError(f"{candidate} {problem}; {_ADVICE}")


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[bool]:
    """Tries to lock a file beside `path`, which itself is replaced at each save."""
    lock = path.resolve().with_name(f".{path.resolve().name}.lock")
    with contextlib.ExitStack() as stack:
        with _writing(path):
            is_locked = stack.enter_context(files.locked(lock))
        yield is_locked


def _earlier(path: Path) -> SweepResults | None:
    files.check_replaceable(path, lambda head: _FORMAT.encode() in head, _ADVICE)
    files.check_replaceable(path.with_suffix(".csv"), _CSV_HEADER.match, _ADVICE)
    try:
        return read(path) if _has_content(path) else None
    except FormatError as error:
        raise _errors.UsageError(f"{error}; {_ADVICE}") from None


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _pair(path: Path) -> tuple[Path, Path]:
    return path, path.with_suffix(".csv")


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _errors.UsageError(f"cannot write {path}: {error.strerror or error}") from None


def write(path: Path, results: SweepResults) -> None:
    """Writes the JSON file, and the CSV file beside it."""
    contents = files.as_json(as_dict(results)), _as_csv(results)
    for file, content in zip(_pair(path), contents, strict=True):
        with _writing(file):
            files.write(file, content)


def read(path: Path) -> SweepResults:
    """Reads the JSON file. Raises FormatError for one that `write` did not make."""
    try:
        stored = json.loads(encoding.decode(path.read_bytes(), str(path)))
        if stored["format"] != _FORMAT:
            raise KeyError
        if stored["version"] != _VERSION:
            problem = f"this is version {stored['version']}, and this dist-test reads {_VERSION}"
            raise FormatError(str(path), None, problem)
        measured = tuple(map(_measurement, stored["points"]))
        return SweepResults(
            cluster=stored["cluster"], complete=stored["complete"], measured=measured
        )
    except FormatError:
        raise
    except OSError as error:
        raise FormatError(str(path), None, f"cannot be read: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise FormatError(str(path), None, "this is not a JSON file of `dist-test bench`") from None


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


def as_dict(results: SweepResults) -> dict[str, Any]:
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


def _as_csv(results: SweepResults) -> str:
    params = list(dict.fromkeys(key for one in results.measured for key in one.params))
    names = measurements.metric_names(results.measured)
    taken = ("benchmark", "trial", "outcome", "cluster", "job", "message")
    figures = (f"metrics.{name}" if name in taken else name for name in names)
    fixed = ["trial", "outcome", "cluster", *figures, "job", "message"]
    swept = [f"params.{key}" if key in ("benchmark", *fixed) else key for key in params]
    table = io.StringIO()
    csv.writer(table).writerow(map(_cell, ["benchmark", *swept, *fixed]))
    # Quotes tell the text "1.10" from a number.
    writer = csv.writer(table, quoting=csv.QUOTE_NONNUMERIC)
    for one in results.measured:
        point = [one.benchmark, *(one.params.get(key, "") for key in params)]
        for trial in one.trials:
            values = (trial.values.get(name, "") for name in names)
            about = [trial.number, trial.outcome, results.cluster]
            writer.writerow(map(_cell, [*point, *about, *values, trial.job, trial.message]))
    return table.getvalue()


def _cell(value: object) -> object:
    """Keeps a spreadsheet from running text as a formula."""
    return _FORMULA.sub("'", terminal.printable(value)) if isinstance(value, str) else value

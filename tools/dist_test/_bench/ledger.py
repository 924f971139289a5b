"""Keeps a sweep's result files up to date, and picks up where an interrupted sweep stopped."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from _dist_test_formats.errors import FormatError
from dist_test import _errors
from dist_test._bench import measurements, points, result_files


class Ledger:
    """Raises UsageError rather than write over what is not an earlier sweep's.

    Attributes:
        results: As they stand on disk.
    """

    def __init__(
        self,
        path: Path,
        planned: Sequence[points.Point],
        cluster: Literal["real", "simulated", "local"],
        *,
        resume: bool,
    ) -> None:
        self._path = path
        self._trial_counts = {point.name: point.method.trials for point in planned}
        earlier = _earlier(path)
        resumed = {}
        if resume and earlier and not earlier.complete:
            if earlier.cluster != cluster:
                raise _errors.UsageError(
                    f"{path} holds an unfinished sweep on a {earlier.cluster} cluster, and this "
                    f"one is {cluster}; pass --restart, or another --results_path"
                )
            resumed = {(one.name, one.fingerprint): one.passed for one in earlier.measured}
        measured = []
        for point in planned:
            one = measurements.Measurement.planned(point)
            done = resumed.get((one.name, one.fingerprint), ())
            kept = tuple(trial for trial in done if trial.number <= point.method.trials)
            measured.append(dataclasses.replace(one, trials=kept))
        self.results = result_files.Results(
            cluster=cluster, complete=False, measured=tuple(measured)
        )

    def trials_of(self, point: points.Point) -> tuple[measurements.Trial, ...]:
        return next(one.trials for one in self.results.measured if one.name == point.name)

    def add(self, point: points.Point, trial: measurements.Trial) -> None:
        trials = tuple(sorted((*self.trials_of(point), trial), key=lambda one: one.number))
        measured = tuple(
            dataclasses.replace(one, trials=trials) if one.name == point.name else one
            for one in self.results.measured
        )
        self.results = dataclasses.replace(self.results, measured=measured)
        self.save()

    def save(self) -> None:
        counts = {one.name: len(one.trials) for one in self.results.measured}
        self.results = dataclasses.replace(self.results, complete=counts == self._trial_counts)
        result_files.write(self._path, self.results)


def _earlier(path: Path) -> result_files.Results | None:
    advice = "name another --results_path"
    if not path.exists():
        if (table := path.with_suffix(".csv")).exists() and not result_files.is_table(table):
            raise _errors.UsageError(f"{table} is not from `dist-test bench`; {advice}")
        return None
    try:
        return result_files.read(path)
    except FormatError as error:
        raise _errors.UsageError(f"{error}; {advice}") from None

"""Sums a sweep up: as a table, as plots, and against the medians of an earlier sweep."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from dist_test import _errors
from dist_test._bench import measurements, metrics, points, result_files
from dist_test._report import figures
from dist_test._results import results


class Baseline:
    """Earlier results. `threshold` is the fraction by which a median may be worse than theirs."""

    def __init__(self, path: Path, threshold: float, planned: Sequence[points.Point]) -> None:
        self._path = path
        self._threshold = threshold
        self._results = result_files.read(path)
        self._by_name = {one.name: one for one in self._results.measured if one.passed}
        if not any(point.name in self._by_name for point in planned):
            held = ", ".join(map(repr, list(self._by_name)[:5])) or "no trial that passed"
            raise _errors.UsageError(
                f"{path} has no figure for any point of this sweep, such as {planned[0].name!r}; "
                f"it holds {held}"
            )

    def check_comparable(self, cluster: str) -> None:
        if self._results.simulated != (cluster == "simulated"):
            raise _errors.UsageError(
                f"{self._path} is from a {self._results.cluster} cluster and this one is "
                f"{cluster}: simulated figures are never compared with real ones"
            )

    def compare(self, current: result_files.SweepResults) -> Iterator[results.Result]:
        """Yields a case for each point that has figures."""
        for one in current.measured:
            if one.passed:
                yield results.Result(
                    case=comparison_of(one.name),
                    problem=self._problem(one),
                    cluster=current.cluster,
                    warnings=self._not_compared(one),
                )

    def _not_compared(self, now: measurements.Measurement) -> tuple[str, ...]:
        before = self._by_name.get(now.name)
        return tuple(
            f"{now.name}: {name} is not compared, as {self._path} has no figure for it"
            for name in now.judged_by
            if before and not before.spread(name)
        )

    def _problem(self, now: measurements.Measurement) -> results.Problem | None:
        if (before := self._by_name.get(now.name)) is None:
            return results.Problem.skipped(f"{self._path} has no figure for it")
        # By the baseline's metrics, so that one which has since gone missing is noticed.
        # But in this sweep's directions, as the baseline may have stored a mere default.
        regressions = [
            regression
            for name, better in before.judged_by.items()
            if (regression := self._regression(name, now.better.get(name, better), before, now))
        ]
        if not regressions:
            return None
        return results.Problem(
            outcome="failure", cause="regression", message="; ".join(regressions)
        )

    def _regression(
        self,
        name: str,
        better: metrics.Direction,
        before: measurements.Measurement,
        now: measurements.Measurement,
    ) -> str | None:
        old, new = before.spread(name), now.spread(name)
        if old is None or new is None:
            return f"{name} was not measured {'in the baseline' if old is None else 'this time'}"
        worse_by = old.median - new.median if better == "higher" else new.median - old.median
        if worse_by <= self._threshold * abs(old.median):
            return None
        change = f"{name} went from {_number(old.median)} to {_number(new.median)}"
        share = f", {worse_by / abs(old.median):.1%} worse" if old.median else ""
        return f"{change}{share} (the threshold is {self._threshold * 100:g}%)"


def comparison_of(point: str) -> results.Case:
    return results.Case(f"{point} against the baseline", "baseline")


def table(sweep: result_files.SweepResults) -> figures.Table:
    names = measurements.metric_names(sweep.measured)
    efficiencies = measurements.efficiencies(sweep.measured)
    rows = [
        (
            one.name,
            f"{len(one.passed)}/{len(one.trials)}",
            *(_spread(one.spread(name)) for name in names),
            *([_percent(efficiencies.get(one.name))] if efficiencies else []),
        )
        for one in sweep.measured
    ]
    title = "Medians over the trials that passed, with their ranges"
    return figures.Table(
        title=f"{title} (simulated: no container ran)" if sweep.simulated else title,
        header=("point", "passed", *names, *(["efficiency"] if efficiencies else [])),
        rows=rows,
    )


def plots(sweep: result_files.SweepResults) -> Sequence[figures.Plot]:
    return [
        figures.Plot(
            title=series.name + (" (simulated)" if sweep.simulated else ""),
            x_label=series.axis,
            y_label=f"{series.metric} ({series.better} is better)",
            marks=[
                figures.Mark(
                    x=step.size,
                    y=step.spread.median,
                    low=step.spread.min,
                    high=step.spread.max,
                    ideal=step.ideal,
                    label=_percent(step.efficiency),
                )
                for step in series.steps
            ],
        )
        for series in measurements.scaling(sweep.measured)
    ]


def _spread(spread: measurements.Spread | None) -> str:
    if spread is None:
        return "-"
    low, high = _number(spread.min), _number(spread.max)
    return _number(spread.median) + ("" if low == high else f" ({low} to {high})")


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"

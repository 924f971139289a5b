"""A sweep's figures as people read them."""

from collections.abc import Sequence

from dist_test._bench import measurements, result_files
from dist_test._report import figures


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def summary(results: result_files.Results) -> figures.Table:
    names = measurements.metric_names(results.measured)
    efficiencies = measurements.efficiencies(results.measured)
    rows = [
        (
            one.name,
            f"{len(one.passed)}/{len(one.trials)}",
            *(_spread(one.spread(name)) for name in names),
            *([_percent(efficiencies.get(one.name))] if efficiencies else []),
        )
        for one in results.measured
    ]
    title = "Medians over the trials that passed, with their ranges"
    return figures.Table(
        title=f"{title} (simulated: no container ran)" if results.simulated else title,
        header=("point", "passed", *names, *(["efficiency"] if efficiencies else [])),
        rows=rows,
    )


def plots(results: result_files.Results) -> Sequence[figures.Plot]:
    return [
        figures.Plot(
            title=series.name + (" (simulated)" if results.simulated else ""),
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
        for series in measurements.scaling(results.measured)
    ]


def _spread(spread: measurements.Spread | None) -> str:
    if spread is None:
        return "-"
    low, high = number(spread.min), number(spread.max)
    return number(spread.median) + ("" if low == high else f" ({low} to {high})")


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"

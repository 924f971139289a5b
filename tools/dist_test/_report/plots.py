"""Lays a scaling plot out. Places are in percent of the plotting area, from its top left."""

import dataclasses
from collections.abc import Sequence

from dist_test._report import axes, figures

_MARGIN = 7
_CLOSEST_LABELS = 6


@dataclasses.dataclass(frozen=True)
class Layout:
    """`marks` are the plot's, in places; `sizes` and `levels` label the two axes."""

    plot: figures.Plot
    marks: Sequence[figures.Mark]
    sizes: Sequence[tuple[float, str]]
    levels: Sequence[tuple[float, str]]


def lay_out(plot: figures.Plot) -> Layout:
    ticks = axes.value_ticks(max(max(mark.high, mark.ideal) for mark in plot.marks))
    left, right = min(mark.x for mark in plot.marks), max(mark.x for mark in plot.marks)

    def across(x: float) -> float:
        return round(_MARGIN + (100 - 2 * _MARGIN) * (x - left) / (right - left), 2)

    def down(y: float) -> float:
        return round(100 - 100 * max(0, y) / ticks[-1][0], 2)

    marks: list[figures.Mark] = []
    sizes: list[tuple[float, str]] = []
    for mark in plot.marks:
        x = across(mark.x)
        if has_room := not sizes or x - sizes[-1][0] >= _CLOSEST_LABELS:
            sizes.append((x, f"{mark.x:g}"))
        heights = {name: down(getattr(mark, name)) for name in ("y", "low", "high", "ideal")}
        marks.append(figures.Mark(x=x, label=mark.label if has_room else "", **heights))
    return Layout(plot, marks, sizes, [(down(value), label) for value, label in ticks])

"""The tables and plots that a command adds to its results."""

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True, kw_only=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n".join([f"{self.title}:", *lines])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mark:
    """A measured `y` with its range, and what it would ideally be."""

    x: float
    y: float
    low: float
    high: float
    ideal: float
    label: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    marks: Sequence[Mark]

"""Reads a run's figures from its logs and its timeline."""

import dataclasses
import json
import math
import operator
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

from _dist_test_formats import terminal
from dist_test import _values

Direction: TypeAlias = Literal["higher", "lower"]

RUN_SECONDS = "run_seconds"
TIMES = ("queue_seconds", "start_seconds", RUN_SECONDS)

_LONGEST_LINE = 1 << 20
_COMBINE: Mapping[str, Callable[[Sequence[float]], float]] = {
    "first": operator.itemgetter(0),
    "last": operator.itemgetter(-1),
    "mean": statistics.fmean,
    "median": statistics.median,
    "min": min,
    "max": max,
    "sum": math.fsum,
}


class Unreadable(Exception):
    """A log lacks a metric, or holds something else in its place."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Metric:
    """A figure that replicas print.

    Attributes:
        pattern: A regular expression whose one group is the number.
        json: A key of lines that hold a JSON object. Dots lead into nested objects.
        role: Reads only the replicas of this role.
        within: How the numbers of one replica become one.
        across: How those of all replicas that print it become one.
        required: A run that does not print it fails.
    """

    better: Direction
    pattern: str | None = None
    json: str | None = None
    role: str | None = None
    within: Literal["last", "first", "mean", "median", "min", "max", "sum"] = "last"
    across: Literal["mean", "median", "min", "max", "sum"] = "mean"
    required: bool = True

    def __post_init__(self) -> None:
        if (self.pattern is None) == (self.json is None):
            raise ValueError("give either `pattern` or `json`")
        if self.pattern is None:
            return
        try:
            groups = re.compile(self.pattern).groups
        except re.error as error:
            raise ValueError(f"pattern is not a regular expression: {error}") from None
        if groups != 1:
            raise ValueError(r"pattern needs one group around the number, as in 'loss (\S+)'")


def check_name(name: str) -> None:
    if name in TIMES or not re.fullmatch(r"\w[\w./ -]*", name):
        raise ValueError(f"a metric's name is a few plain words, and none of {', '.join(TIMES)}")


def times(diagnosis: _values.Diagnosis) -> dict[str, float]:
    """Returns how long the job took to get its nodes, to start on them, and to run."""
    marks = (diagnosis.created_at, diagnosis.scheduled_at, diagnosis.started_at, diagnosis.ended_at)
    return {
        name: round(max(0.0, end - start), 3)
        for name, start, end in zip(TIMES, marks, marks[1:], strict=False)
        if start is not None and end is not None
    }


def read(metrics: Mapping[str, Metric], logs: Iterable[tuple[str, Path]]) -> dict[str, float]:
    """Returns each metric's value, given the role and the log of each replica."""
    per_replica: dict[str, list[float]] = {name: [] for name in metrics}
    for role, path in logs:
        wanted = {n: m for n, m in metrics.items() if (m.role or role).lower() == role}
        for name, numbers in _numbers(wanted, path).items():
            per_replica[name].append(_COMBINE[metrics[name].within](numbers))
    values = {}
    for name, metric in metrics.items():
        if per_replica[name]:
            values[name] = _COMBINE[metric.across](per_replica[name])
        elif metric.required:
            raise Unreadable(f"metric {name}: {_absence(metric)}")
        if not math.isfinite(values.get(name, 0)):
            raise Unreadable(f"metric {name} is {values[name]}")
    return values


def _numbers(metrics: Mapping[str, Metric], path: Path) -> dict[str, list[float]]:
    numbers: dict[str, list[float]] = {}
    for line in _lines(path) if metrics else ():
        for name, metric in metrics.items():
            for found in _found_in(line, metric):
                numbers.setdefault(name, []).append(_number(name, found))
    return numbers


def _lines(path: Path) -> Iterator[str]:
    # A carriage return ends a line too, so each state of a progress bar is read by itself.
    with path.open(encoding="utf-8", errors="replace") as file:
        while line := file.readline(_LONGEST_LINE):
            yield (terminal.printable(line) if "\x1b" in line else line).rstrip("\n")


def _found_in(line: str, metric: Metric) -> Iterator[object]:
    if metric.pattern is not None:
        yield from filter(None, re.findall(metric.pattern, line))
    elif metric.json is not None and (start := line.find("{")) >= 0:
        try:
            # A logger or torchrun may have put a prefix before the object.
            value, _ = json.JSONDecoder().raw_decode(line, start)
        except (ValueError, RecursionError):
            return
        for step in [metric.json] if metric.json in value else metric.json.split("."):
            value = value.get(step) if isinstance(value, dict) else None
        if value is not None:
            yield value


def _number(name: str, found: object) -> float:
    try:
        return float(str(found))
    except ValueError:
        raise Unreadable(f"metric {name}: {str(found)[:60]!r} is not a number") from None


def _absence(metric: Metric) -> str:
    logs = f"no log of the role {metric.role!r}" if metric.role else "no log"
    if metric.pattern is not None:
        return f"{logs} has a line that matches '{metric.pattern}'"
    return f"{logs} has a JSON line with the key {metric.json!r}"

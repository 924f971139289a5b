"""Reads a run's figures from its logs and its timeline."""

import dataclasses
import json
import math
import operator
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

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

# Digits in threes, or in Indian twos, around one separator. No such number starts with 0.
_GROUPED = re.compile(
    r"[-+]?[1-9](?:\d{0,2}([,' \u00a0\u2009\u202f\u2019])\d{3}(?:\1\d{3})*|\d?(?:,\d\d)+,\d{3})"
    r"(?:\.\d*)?"
)
_SWAP_MARKS = str.maketrans(",.", ".,")
_NUMERAL = re.compile(r"\d+(?:[.,]\d+)*(?:[eE][-+]\d+)?")
_THOUSANDS = re.compile(r"[kKM]\b")
_NOT_FINITE = re.compile(r"-?\b(?:nan|NaN|[iI]nf(?:inity)?)\b")
_MAPPING_START = re.compile(r"""\{\s*['"]""")
# A scalar in a dict's repr: text, a call such as `tensor(0.5)`, a tuple, `<...>` or a bare word.
_PYTHON_SCALAR = re.compile(
    r"""
    "(?:[^"\\]|\\.)*+" | '(?P<text>(?:[^'\\]|\\.)*+)'
    | [\w.]++\((?P<argument>[^(),]*+)(?:[^()]|\([^()]*+\))*+\) | \((?:[^()]|\([^()]*+\))*+\)
    | <[^<>]*+> | [^\s{}\[\]:,]++
    """,
    re.VERBOSE,
)


class Unreadable(Exception):
    """The logs do not give a metric's value."""


class Absent(Unreadable):
    """No log holds a required metric."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Metric:
    """A figure that replicas print.

    Attributes:
        pattern: A regular expression whose one group is the number.
        json: A key of lines that hold a JSON object or a Python dict. Dots lead into nested ones.
        role: Reads only the replicas of this role.
        within: How the numbers of one replica become one.
        across: How those of all replicas that print it become one.
        required: A run that does not print it fails.
        decimal: The mark before a fraction in the logs. The other one groups digits.
    """

    better: Direction
    pattern: str | None = None
    json: str | None = None
    role: str | None = None
    within: Literal["last", "first", "mean", "median", "min", "max", "sum"] = "last"
    across: Literal["mean", "median", "min", "max", "sum"] = "mean"
    required: bool = True
    decimal: Literal["point", "comma"] = "point"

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

    def reads(self, role: str) -> bool:
        return (self.role or role).lower() == role


@dataclasses.dataclass(frozen=True)
class ReplicaLog:
    """The log of a replica's last attempt. `gap` says why it is not whole, or has no `path`."""

    replica: str
    role: str
    path: Path | None
    gap: str = ""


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


def read(metrics: Mapping[str, Metric], logs: Iterable[ReplicaLog]) -> dict[str, float]:
    """Returns each metric's value, or raises Unreadable."""
    per_replica: dict[str, list[float]] = {name: [] for name in metrics}
    for log in logs:
        wanted = {name: metric for name, metric in metrics.items() if metric.reads(log.role)}
        if wanted and log.gap:
            name = next(iter(wanted))
            raise Unreadable(f"metric {name}: the log of {log.replica} is not whole: {log.gap}")
        if wanted and log.path:
            for name, numbers in _numbers(wanted, log.path).items():
                per_replica[name].append(_combine(metrics[name].within, numbers))
    values = {}
    for name, metric in metrics.items():
        if per_replica[name]:
            values[name] = _combine(metric.across, per_replica[name])
        elif metric.required:
            raise Absent(f"metric {name}: {_absence(metric)}")
        if not math.isfinite(values.get(name, 0)):
            raise Unreadable(f"metric {name} is {values[name]}")
    return values


def _combine(how: str, numbers: Sequence[float]) -> float:
    # `min`, `max` and `median` would pass over a NaN, or not, by where it stands.
    if how not in ("first", "last") and any(map(math.isnan, numbers)):
        return math.nan
    try:
        return _COMBINE[how](numbers)
    except (ValueError, OverflowError):  # As for a sum of both infinities.
        return math.nan


def _numbers(metrics: Mapping[str, Metric], path: Path) -> dict[str, list[float]]:
    numbers: dict[str, list[float]] = {}
    for line in _lines(path):
        for name, metric in metrics.items():
            try:
                for found in _found_in(line, metric):
                    numbers.setdefault(name, []).append(_number(found, metric))
            except ValueError as error:
                raise Unreadable(f"metric {name}: {error}") from None
    return numbers


def _lines(path: Path) -> Iterator[str]:
    # A carriage return ends a line too, so each state of a progress bar is read by itself.
    with path.open(encoding="utf-8", errors="replace") as file:
        while line := file.readline(_LONGEST_LINE):
            yield (terminal.printable(line) if "\x1b" in line else line).rstrip("\n")


def _found_in(line: str, metric: Metric) -> Iterator[object]:
    if metric.pattern is not None:
        if word := _not_finite(metric.pattern, line):
            yield word
            return
        for match in re.finditer(metric.pattern, line):
            if match[1]:
                _check_whole(match)
                yield match[1]
    elif metric.json is not None:
        for value in _mappings(line):
            for step in [metric.json] if metric.json in value else metric.json.split("."):
                value = value.get(step) if isinstance(value, dict) else None
            if value is not None:
                yield value


def _not_finite(pattern: str, line: str) -> str | None:
    """Returns a `nan` or `inf` that stands where the pattern's group expects its number.

    A group of digits does not match it, which would leave an earlier line to give the figure.
    """
    if not _NOT_FINITE.search(line):
        return None
    as_digits = _NOT_FINITE.sub(lambda word: "0.".ljust(len(word[0]), "0"), line)
    for match in re.finditer(pattern, as_digits):
        start, end = match.span(1)
        for word in _NOT_FINITE.finditer(line, max(0, start - 10), end + 10):
            if word.start() < end and start < word.end():
                return word[0]
    return None


def _check_whole(match: re.Match[str]) -> None:
    """Refuses a match that ends or starts inside a number, as digits alone do in `24,690`."""
    start, end = match.span(1)
    for numeral in _NUMERAL.finditer(match.string, max(0, start - 40), end + 40):
        if not (numeral.start() < end and start < numeral.end()):
            continue
        # What the pattern spells out around its group is meant to be left out.
        before = match.string[numeral.start() : start] if start == match.start() else ""
        after = match.string[end : numeral.end()] if end == match.end() else ""
        whole, lead = numeral[0], match.string[max(numeral.start() - 2, 0) : numeral.start()]
        is_signed = re.fullmatch(r"[\s=:]-", lead) and not re.search(r"-\??\(", match.re.pattern)
        sign = "-" if is_signed and start == numeral.start() else ""
        unit = _THOUSANDS.match(match.string, end) if end == match.end() else None
        # The group has left out a minus sign, a suffix such as `k`, or leading digits.
        is_cut = sign or unit or match.string[numeral.start() : start].isdecimal()
        # Commas that neither group digits nor mark a fraction make a list, as in `1,22,333,4`.
        is_list = "," in whole and not (
            _GROUPED.fullmatch(whole)
            or _GROUPED.fullmatch(whole.translate(_SWAP_MARKS))
            or re.fullmatch(r"\d+,\d+", whole)
        )
        if is_cut or (re.search("[,eE]", before + after) and not is_list):
            whole = sign + whole + (unit[0] if unit else "")
            raise ValueError(
                f"the pattern takes only {match[1]!r} of {whole!r}; widen its group, as to "
                r"(\S+), or if that is a list, put the comma into the pattern"
            )


def _mappings(line: str) -> Iterator[Any]:
    """Yields the JSON objects or Python dicts on a line, after any prefix such as a rank's."""
    decoder, position, is_translated = json.JSONDecoder(), 0, False
    while start := _MAPPING_START.search(line, position):
        try:
            value, position = decoder.raw_decode(line, start.start())
        except (ValueError, RecursionError):
            if is_translated:
                return
            line = _PYTHON_SCALAR.sub(_as_json, line[start.start() :])
            position, is_translated = 0, True
        else:
            yield value


def _as_json(scalar: re.Match[str]) -> str:
    """Turns a Python scalar into JSON text. `ast.literal_eval` refuses `nan` and tensors."""
    if scalar[0].startswith('"'):
        return scalar[0]
    text = scalar["text"] or scalar["argument"] or scalar[0]
    return "null" if scalar[0] == "None" else json.dumps(text)


def _number(found: object, metric: Metric) -> float:
    text = str(found).strip().rstrip(",;")
    # A JSON number or a dict's is spelled with a point in every locale.
    if metric.decimal == "comma" and (metric.pattern or "," in text):
        if "." in text and not _GROUPED.fullmatch(text.translate(_SWAP_MARKS)):
            raise ValueError(f"{text[:60]!r} is not a number with a decimal comma")
        text = text.translate(_SWAP_MARKS)
    try:
        return float(re.sub(r"[^-+.\d]", "", text) if _GROUPED.fullmatch(text) else text)
    except ValueError:
        has_comma = metric.decimal == "point" and re.fullmatch(r"[-+]?[\d.]+,\d+", text)
        hint = "; if that is a decimal comma, give the metric `decimal: comma`" if has_comma else ""
        raise ValueError(f"{str(found)[:60]!r} is not a number{hint}") from None


def _absence(metric: Metric) -> str:
    logs = f"no log of the role {metric.role!r}" if metric.role else "no log"
    if metric.pattern is not None:
        return f"{logs} has a line that matches '{metric.pattern}'"
    return f"{logs} has a JSON object or a dict with the key {metric.json!r}"

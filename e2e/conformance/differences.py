"""Compares two transcripts, and holds the result against the list in docs/fidelity.md."""

import dataclasses
import itertools
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from e2e.conformance.session import Transcript

PAGE = Path(__file__).parents[2] / "docs" / "fidelity.md"

_ABSENT = "(absent)"
_ROW = re.compile(r"\| (`.+?`) \| (`.+?`) \| \S.* \|")
_MOST_SHOWN = 12


@dataclasses.dataclass(frozen=True)
class Difference:
    step: str
    field: str  # "body.details.causes.0.message"
    expected: object
    actual: object

    def is_under(self, field: str) -> bool:
        return f"{self.field}.".startswith(f"{field}.")


def between(expected: Transcript, actual: Transcript) -> list[Difference]:
    found: list[Difference] = []
    absent = {"step": _ABSENT}
    pairs = itertools.zip_longest(expected, actual, fillvalue=absent)
    for number, (left, right) in enumerate(pairs, start=1):
        step = f"step {number}, {left['step']}"
        if left["step"] != right["step"]:
            return [*found, Difference(step, "step", left, right)]
        found += [Difference(step, *parts) for parts in _walk((), left, right)]
    return found


def describe(found: Collection[Difference], expected: str = "real", actual: str = "fake") -> str:
    lines = [
        f"{difference.step}: {difference.field}\n"
        f"  {expected}: {_show(difference.expected)}\n"
        f"  {actual}: {_show(difference.actual)}"
        for difference in itertools.islice(found, _MOST_SHOWN)
    ]
    if len(found) > _MOST_SHOWN:
        lines.append(f"... and {len(found) - _MOST_SHOWN} more")
    return "\n".join(lines)


def known(page: str) -> dict[str, list[str]]:
    """Reads rows of the form | `case`, ... | `field`, ... | why | into the fields of each case."""
    fields: dict[str, list[str]] = {}
    for row in filter(None, map(_ROW.fullmatch, page.splitlines())):
        for case_id in re.findall("`(.+?)`", row[1]):
            fields.setdefault(case_id, []).extend(re.findall("`(.+?)`", row[2]))
    return fields


def complaint(real: Transcript, fake: Transcript, listed: Collection[str]) -> str:
    """Says what is wrong, unless the transcripts differ in exactly the listed fields."""
    found = between(real, fake)
    if unlisted := [d for d in found if not any(d.is_under(field) for field in listed)]:
        return f"The fake differs, and docs/fidelity.md does not say so:\n{describe(unlisted)}"
    if gone := [field for field in listed if not any(d.is_under(field) for d in found)]:
        return f"No longer different, so remove from docs/fidelity.md: {', '.join(gone)}"
    return ""


def _walk(path: tuple[str, ...], left: Any, right: Any) -> Iterator[tuple[str, object, object]]:
    if isinstance(left, dict) and isinstance(right, dict):
        for key in left | right:
            yield from _walk((*path, key), left.get(key, _ABSENT), right.get(key, _ABSENT))
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        for index, pair in enumerate(zip(left, right, strict=True)):
            yield from _walk((*path, str(index)), *pair)
    elif left != right or type(left) is not type(right):  # To Python, True is 1 and 1 is 1.0.
        yield ".".join(path), left, right


def _show(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)[:3000]

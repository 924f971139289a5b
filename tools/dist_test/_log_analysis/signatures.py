"""Matches lines against the table of known messages. RE2 keeps that linear for any input."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from importlib import resources
from typing import Any, Literal

import re2
import yaml

Role = Literal[
    "culprit",
    "victim",
    "vague",
    "hint",
    "note",
    "exit",
    "stop",
    "done",
    "address",
    "place",
    "heading",
    "noise",
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Signature:
    """One pattern of signatures.yaml, whose head explains the fields."""

    role: Role
    cause: str
    pattern: str = ""
    sample: str = ""
    advice: str = ""
    node: bool = False
    job: bool = False
    follows: bool = False


@dataclasses.dataclass(frozen=True)
class Match:
    """A signature, where in the line it was found, and what its groups took."""

    signature: Signature
    start: int = 0
    fields: Mapping[str, str] = dataclasses.field(default_factory=dict)


OWN_ERROR = Match(Signature(role="culprit", cause="error"))


@functools.cache
def table() -> tuple[Signature, ...]:
    text = resources.files(__package__).joinpath("signatures.yaml").read_bytes()
    rows = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return tuple(
        Signature(pattern=pattern, sample=sample, **row)
        for row in rows
        for pattern, sample in row.pop("lines").items()
    )


def match(line: str) -> Match | None:
    if not (numbers := _patterns().Match(line)):
        return None
    if (signature := table()[min(numbers)]).role == "noise":
        return Match(signature)
    found = re2.search(signature.pattern, line)
    # RE2 wants each name once, so a second group of one meaning ends in a digit.
    fields = {name.rstrip("2"): value for name, value in found.groupdict().items() if value}
    return Match(signature, found.start(), fields)


@functools.cache
def finder(*further: str) -> Any:
    """Returns a pattern that finds in raw bytes every line that may match, whatever its prefix."""
    patterns = (*(each.pattern for each in table()), *further)
    unanchored = (re.sub(r"(?<![\[\\])\^|\?P<\w+>", "", each) for each in patterns)
    options = re2.Options()
    options.encoding, options.never_capture = re2.Options.Encoding.LATIN1, True
    options.never_nl, options.max_mem = True, 64 << 20
    return re2.compile(("(?m)" + "|".join(f"(?:{each})" for each in unanchored)).encode(), options)


@functools.cache
def _patterns() -> Any:
    patterns = re2.Set.SearchSet()
    for each in table():
        patterns.Add(each.pattern)
    patterns.Compile()
    return patterns

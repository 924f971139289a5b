"""Reads the manual, for the tests that hold it to the product."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent
ALL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# The changelog may show what no longer works.
CURRENT = [page for page in ALL if page.name != "CHANGELOG.md"]

_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class Example:
    page: Path
    line: int
    language: str
    text: str

    def __str__(self) -> str:
        return f"{self.page.name}:{self.line}"


def blocks_of(page: Path) -> Iterator[Example]:
    text = page.read_text()
    for fence in _FENCE.finditer(text):
        yield Example(page, text.count("\n", 0, fence.start(2)) + 1, fence[1], fence[2])


def blocks(*languages: str) -> list[Example]:
    return [each for page in CURRENT for each in blocks_of(page) if each.language in languages]


def prose(page: Path) -> str:
    return _FENCE.sub("", page.read_text())


def code(page: Path) -> str:
    """Returns all that a page sets as code, in blocks or within its sentences."""
    spans = re.findall(r"`([^`]+)`", prose(page))
    return "\n".join([*spans, *(block.text for block in blocks_of(page))])

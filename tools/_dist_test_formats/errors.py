"""The error for input that cannot be read, and help with misspelt words."""

import difflib
from collections.abc import Iterable


class FormatError(ValueError):
    """Says what is wrong with a file, and where, as `FILE:LINE: problem`."""

    def __init__(self, source: str, line: int | None, problem: str) -> None:
        super().__init__(source, line, problem)
        self.source = source
        self.line = line
        self.problem = problem

    def __str__(self) -> str:
        place = self.source if self.line is None else f"{self.source}:{self.line}"
        return f"{place}: {self.problem}"


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """Returns the choice that `word` is probably a misspelling of."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower()[:100], by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Returns `did you mean 'x'?`, or else the choices, to end a message with."""
    choices = list(choices)
    if match := nearest(word, choices):
        return f"did you mean {match!r}?"
    return f"expected one of: {', '.join(choices)}" if choices else "none is expected here"

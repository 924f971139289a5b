"""Guesses from a script's text whether it pays attention to a failed command."""

import re

from tree_sitter import Node

from dist_test._checks import calls
from dist_test._checks.expansion import source_of

_READS_A_STATUS = re.compile(r"\$\{?\?|PIPESTATUS|\btrap\b.*\bERR\b|\bwait +[-$\"%]")


def may_be_read(script: str, hidden_by: calls.HiddenBy) -> bool:
    """Tells whether the script may still look at an exit code that is hidden in this way."""
    return "PIPESTATUS" in script if hidden_by == "pipe" else bool(_READS_A_STATUS.search(script))


def is_tested(statement: Node) -> bool:
    """Tells whether a statement branches on the exit codes of its commands."""
    return bool(re.search(r"\|\||^(if|until|while|for)\b", source_of(statement)))


def ignores_failure(script: str, fallback: Node) -> bool:
    """Tells whether the command after `||` does nothing, and no later line may fail the script."""
    below = script.encode(errors="replace")[fallback.end_byte :]
    is_idle = re.fullmatch(r"true|:|exit 0|echo\b[^>]*", source_of(fallback))
    return bool(is_idle) and not re.search(rb"\b(exit|return) +[^0\s]|\[ ", below)

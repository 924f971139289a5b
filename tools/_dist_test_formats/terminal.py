"""Makes text from a cluster safe to show, since a log can hold anything."""

import re

_ESCAPE_SEQUENCE = re.compile(
    r"""
    (?:\x1b\[|\x9b) [0-?]* [ -/]* [@-~]                       # Colours and cursor movement.
    | (?:\x1b[\]PX^_]|\x9d) [^\x07\x1b\n]* (?:\x07|\x1b\\)    # Titles, links and the clipboard.
    | \x1b [ -/]* [0-~]
    """,
    re.VERBOSE,
)
# Control characters, reordering marks, and whatever else XML 1.0 cannot hold.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str | bytes) -> str:
    """Returns text that can neither drive a terminal nor break an XML file.

    A carriage return becomes a line end, so that no line can hide the one before it.
    """
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    text = re.sub(r"\r+\n?", "\n", _ESCAPE_SEQUENCE.sub("", text))
    return _UNSAFE.sub("\ufffd", text)

"""Reads a shell's options, from its command line, from `set` and from SHELLOPTS."""

from collections.abc import Sequence

from dist_test._checks.findings import Word

# An option that has both a long name and a letter is kept as the letter.
_LETTERS = {"errexit": "e", "allexport": "a", "nounset": "u"}


def split(words: Sequence[Word]) -> tuple[set[str], Sequence[Word]]:
    """Returns the options that are turned on, and the words that follow the options."""
    options: set[str] = set()
    return options, apply(words, options) or ()


def apply(words: Sequence[Word], options: set[str]) -> Sequence[Word] | None:
    """Changes `options` as `set` would: `-e` turns an option on, and `+e` turns it off.

    Returns the new positional parameters, or None if the words leave them as they are.
    """
    at = 0
    while at < len(words) and (text := words[at].text).startswith(("-", "+")):
        at += 1
        if text == "--":
            return words[at:]
        if text.startswith("--"):
            continue
        named = set(text[1:])
        if "o" in named and at < len(words):
            named.add(_LETTERS.get(words[at].text, words[at].text))
            at += 1
        if text.startswith("-"):
            options |= named
        else:
            options -= named
    return words[at:] or None


def inherited(shellopts: str | None) -> set[str]:
    """Returns the options that the variable SHELLOPTS turns on."""
    return {_LETTERS.get(name, name) for name in (shellopts or "").split(":")}

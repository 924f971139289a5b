"""Reads YAML scalars as kubectl does, which is neither YAML 1.1 nor 1.2.

`y` is true, `017` is 15, `1e3` and `1.0` are integers, and `1:30` and dates stay text.
"""

import base64
import math
import re

Scalar = str | int | float | bool | None

_TAG_PREFIX = "tag:yaml.org,2002:"
_SPELLINGS = {
    True: ("y", "yes", "true", "on"),
    False: ("n", "no", "false", "off"),
    None: ("", "~", "null"),
}
_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in _SPELLINGS.items()
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0x[0-9a-f]+|0b[01]+|0o[0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]*)", re.I)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}


def plain(text: str) -> Scalar:
    """Returns the value of a scalar with no quotes and no tag, or raises ValueError."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"{text} is not a number that JSON can hold; put it in quotes")
    if text.startswith("._"):
        return text
    digits = text.replace("_", "")
    if len(digits) < 100 and (match := _INTEGER.fullmatch(digits)):
        integer = int(digits, 8 if match["octal"] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def tagged(text: str, tag: str) -> Scalar:
    """Returns the value of a scalar such as `!!str 1`, or raises ValueError."""
    name = tag.removeprefix(_TAG_PREFIX)
    if name == "binary":
        return base64.b64decode(text).decode(errors="replace")
    if name not in _TAGGED_TYPES:
        return text
    value = plain(text)
    if type(value) not in _TAGGED_TYPES[name]:
        raise ValueError(f"{text!r} is not a !!{name}")
    return value


def as_key(value: Scalar) -> str:
    """Returns a scalar as the key of a JSON object, or raises ValueError."""
    if value is None:
        raise ValueError("a key cannot be null or empty; put it in quotes")
    return str(value).lower() if isinstance(value, bool) else str(value)

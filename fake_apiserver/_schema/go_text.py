"""Times and bytes in text, as Go reads them. Each raises `ValueError` with Go's message."""

import base64
import binascii
import datetime
import re

from fake_apiserver._machinery import fields

ZERO_TIME = datetime.datetime(1, 1, 1, tzinfo=datetime.UTC)

_CANONICAL_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", re.ASCII)
_DATE_AND_MINUTE = (
    ("2006", r"\d{4}"),
    ("-", "-"),
    ("01", r"\d\d"),
    ("-", "-"),
    ("02", r"\d\d"),
    ("T", "T"),
    ("15", r"\d\d?"),
    (":", ":"),
    ("04", r"\d\d"),
    (":", ":"),
)
_ZONE = ("Z07:00", r"Z|[-+]\d\d:\d\d")
_LAYOUT = (*_DATE_AND_MINUTE, ("05", r"\d\d([.,]\d+)?"), _ZONE)
_MICRO_LAYOUT = (*_DATE_AND_MINUTE, ("05", r"\d\d"), (".000000", r"[.,]\d{6}"), _ZONE)
_RANGES = {
    "01": ("month", range(1, 13)),
    "15": ("hour", range(24)),
    "04": ("minute", range(60)),
    "05": ("second", range(60)),
}
_BASE64_QUADS = re.compile(r"(?:[A-Za-z0-9+/]{4})*+")
_BASE64_TAIL = re.compile(r"[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{2}==?|[A-Za-z0-9+/]{0,3}")


def parse_time(text: str, *, micro: bool = False) -> datetime.datetime:
    """Reads an RFC 3339 time, and returns it in UTC."""
    if micro or not _CANONICAL_TIME.fullmatch(text) or text[11:13] > "23":
        return _parse_by_layout(text, _MICRO_LAYOUT if micro else _LAYOUT)
    try:
        return datetime.datetime.fromisoformat(text)
    except ValueError:
        return _parse_by_layout(text, _LAYOUT)


def format_time(moment: datetime.datetime, *, micro: bool = False) -> str:
    return f"{moment.isoformat(timespec='microseconds' if micro else 'seconds')[:-6]}Z"


def decode_base64(text: str) -> bytes:
    text = text.replace("\n", "").replace("\r", "")
    quads = _BASE64_QUADS.match(text)
    start = quads.end() if quads else 0
    tail = _BASE64_TAIL.match(text, start)
    end = tail.end() if tail else start
    if end == len(text) and (end - start) % 4 == 0:
        return binascii.a2b_base64(text)
    if end == len(text) and not text.endswith("="):
        end = start
    elif end < len(text) and end - start == 3 and text[end - 1] == "=":
        end -= 1
    raise ValueError(f"illegal base64 data at input byte {end}")


def encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _parse_by_layout(text: str, layout: tuple[tuple[str, str], ...]) -> datetime.datetime:
    subject, rest, parts = f"parsing time {fields.quote(text)}", text, []
    for element, pattern in layout:
        if not (match := re.match(pattern, rest, re.ASCII)):
            whole = "".join(element for element, _ in layout)
            problem = f'cannot parse {fields.quote(rest)} as "{element}"'
            raise ValueError(f'{subject} as "{whole}": {problem}')
        if element in _RANGES and int(match[0][:2]) not in _RANGES[element][1]:
            raise ValueError(f"{subject}: {_RANGES[element][0]} out of range")
        parts.append(match[0].zfill(2) if element == "15" else match[0])
        rest = rest[match.end() :]
    if rest:
        raise ValueError(f"{subject}: extra text: {fields.quote(rest)}")
    try:
        return datetime.datetime.fromisoformat("".join(parts)).astimezone(datetime.UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{subject}: day out of range") from None

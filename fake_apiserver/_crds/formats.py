"""The `format`s of strings that a custom object is held to."""

import datetime
import ipaddress
import re
from collections.abc import Callable

from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import go_text

_HOST_LABEL = r"[^\W_](?:[\w-]{0,61}[^\W_])?"
_CLOCK = re.compile(r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)", re.ASCII)
_UNITS = "ns|us|µs|ms|s|m|h|hr|d|w|wk|(?:nano|micro|milli|sec|min|hour|day|week)[a-z]*"
_BYTE = r"\s*(0|[1-9]\d?|1\d\d|2[0-4]\d|25[0-5])\s*"


def effective(schema: Object) -> str:
    """Returns a schema's format, unless it is one that the server ignores."""
    name: str = schema.get("format", "")
    return name if name.replace("-", "") in _CHECKS else ""


def accepts(name: str, text: str) -> bool:
    try:
        return bool(_CHECKS.get(name.replace("-", ""), _anything)(text))
    except ValueError:
        return False


def _anything(_: str) -> bool:
    return True


def _matching(pattern: str) -> Callable[[str], object]:
    return lambda text: re.fullmatch(pattern, text, re.IGNORECASE)


def _uuid(version: str, variant: str) -> Callable[[str], object]:
    pattern = f"X{{8}}-?X{{4}}-?{version}X{{3}}-?{variant}X{{3}}-?X{{12}}"
    return _matching(pattern.replace("X", "[0-9a-f]"))


def _date(text: str) -> object:
    return re.fullmatch(r"\d{4}-\d\d-\d\d", text) and datetime.date.fromisoformat(text)


def _date_time(text: str) -> object:
    date, _, clock = text.lower().partition("t")
    return _date(date) and _CLOCK.fullmatch(clock)


def _duration(text: str) -> object:
    return text == "0" or re.search(rf"\d\s*({_UNITS})(?![a-zµ])", text, re.IGNORECASE)


def _isbn(text: str, length: int) -> bool:
    text = re.sub(r"[\s-]", "", text)
    if not re.fullmatch(r"\d{9}[\dX]" if length == 10 else r"\d{13}", text):
        return False
    digits = [10 if digit == "X" else int(digit) for digit in text]
    if length == 10:
        return sum(place * digit for place, digit in enumerate(digits, start=1)) % 11 == 0
    return (sum(digits[::2]) + 3 * sum(digits[1::2])) % 10 == 0


def _credit_card(text: str) -> bool:
    digits = [int(digit) for digit in reversed(re.sub(r"\D", "", text))]
    doubled = (sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return 13 <= len(digits) <= 16 and (sum(digits[::2]) + sum(doubled)) % 10 == 0


_CHECKS: dict[str, Callable[[str], object]] = {
    "bsonobjectid": _matching("[0-9a-f]{24}"),
    "byte": lambda text: text and go_text.decode_base64(text),
    "cidr": lambda text: "/" in text and ipaddress.ip_network(text, strict=False),
    "creditcard": _credit_card,
    "date": _date,
    "datetime": _date_time,
    "duration": _duration,
    "email": _matching(r"[^@\s<>]+@[^@\s<>]+|[^<>]*<[^@\s<>]+@[^@\s<>]+>"),
    "hexcolor": _matching("#?([0-9a-f]{3}){1,2}"),
    "hostname": _matching(
        rf"(?!.*_)(?=.{{1,255}}$)({_HOST_LABEL}|({_HOST_LABEL}\.)+[^\W\d]{{2,63}})"
    ),
    "ipv4": lambda text: "." in text and ipaddress.ip_address(re.sub(r"\b0+(?=\d)", "", text)),
    "ipv6": ipaddress.IPv6Address,
    "isbn": lambda text: _isbn(text, 10) or _isbn(text, 13),
    "isbn10": lambda text: _isbn(text, 10),
    "isbn13": lambda text: _isbn(text, 13),
    "mac": _matching(r"([0-9a-f]{2}[:-]){5,7}[0-9a-f]{2}|([0-9a-f]{4}\.){2,3}[0-9a-f]{4}"),
    "password": _anything,
    "rgbcolor": _matching(rf"rgb\({_BYTE},{_BYTE},{_BYTE}\)"),
    "ssn": _matching(r"\d{3}[- ]\d\d[- ]\d{4}"),
    "uri": _matching(r"(/|[a-z][a-z0-9+.-]*:)[^\x00-\x1f]*"),
    "uuid": _uuid("X", "X"),
    "uuid3": _uuid("3", "X"),
    "uuid4": _uuid("4", "[89ab]"),
    "uuid5": _uuid("5", "[89ab]"),
}

"""What is wrong with one field of an object, in the API server's words."""

import dataclasses
from collections.abc import Iterable

import orjson

_ESCAPES = {
    '"': r"\"",
    "\\": r"\\",
    "\a": r"\a",
    "\b": r"\b",
    "\f": r"\f",
    "\n": r"\n",
    "\r": r"\r",
    "\t": r"\t",
    "\v": r"\v",
}
_HTML_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&"}


@dataclasses.dataclass(frozen=True, slots=True)
class FieldError:
    """One cause of an Invalid status."""

    reason: str  # Such as "FieldValueRequired".
    path: str  # Such as "spec.containers[0].image".
    message: str  # Without the path, such as "Required value".

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"


def required(path: str, detail: str = "") -> FieldError:
    return _error("FieldValueRequired", path, "Required value", detail)


def invalid(path: str, value: object, detail: str = "") -> FieldError:
    return _error("FieldValueInvalid", path, f"Invalid value: {show(value)}", detail)


def invalid_each(path: str, value: object, problems: Iterable[str]) -> list[FieldError]:
    """Makes one error of each problem, such as those that `names` finds."""
    return [invalid(path, value, problem) for problem in problems]


def type_invalid(path: str, value: object, detail: str = "") -> FieldError:
    return _error("FieldValueTypeInvalid", path, f"Invalid value: {show(value)}", detail)


def immutable(path: str, value: object) -> FieldError:
    return invalid(path, value, "field is immutable")


def forbidden(path: str, detail: str = "") -> FieldError:
    return _error("FieldValueForbidden", path, "Forbidden", detail)


def not_supported(path: str, value: object, supported: Iterable[str]) -> FieldError:
    choices = ", ".join(map(quote, supported))
    detail = f"supported values: {choices}" if choices else ""
    return _error("FieldValueNotSupported", path, f"Unsupported value: {show(value)}", detail)


def not_found(path: str, value: object, detail: str = "") -> FieldError:
    return _error("FieldValueNotFound", path, f"Not found: {show(value)}", detail)


def duplicate(path: str, value: object, detail: str = "") -> FieldError:
    return _error("FieldValueDuplicate", path, f"Duplicate value: {show(value)}", detail)


def too_long(path: str, limit: int) -> FieldError:
    unit = "byte" if limit == 1 else "bytes"
    return _error("FieldValueTooLong", path, "Too long", f"may not be more than {limit} {unit}")


def too_many(path: str, count: int, limit: int) -> FieldError:
    detail = f"must have at most {limit} {'item' if limit == 1 else 'items'}"
    return _error("FieldValueTooMany", path, f"Too many: {count}", detail)


def show(value: object) -> str:
    """Spells an offending value: a string as Go quotes it, anything else as Go's JSON."""
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)  # It may be too large for orjson.
    return orjson.dumps(value).decode().translate(_HTML_ESCAPES)


def quote(text: str) -> str:
    """Quotes a string as Go's %q does."""
    return f'"{"".join(map(_escape, text))}"'


def _escape(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isprintable():
        return character
    code = ord(character)
    if code < 0x80:
        return f"\\x{code:02x}"
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _error(reason: str, path: str, summary: str, detail: str) -> FieldError:
    return FieldError(reason, path, f"{summary}: {detail}" if detail else summary)

"""Label and field selectors: the whole grammar, with the API server's errors."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Literal

from fake_apiserver._machinery import errors, fields, names
from fake_apiserver._machinery.objects import Object

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]

_TOKEN = re.compile(r"!=|==|[=!(),<>]|[^=!(),<> \t\r\n]+")
_SYMBOLS = frozenset({"!=", "==", "=", "!", "(", ")", ",", "<", ">", ""})
_END = ""
_OPERATORS: Mapping[str, Operator] = {
    "in": "In",
    "notin": "NotIn",
    "=": "In",
    "==": "In",
    "!=": "NotIn",
    ">": "Gt",
    "<": "Lt",
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_FIELD_TERM = re.compile(r"(?:[^,\\]|\\.?)+", re.DOTALL)
_FIELD_OPERATOR = re.compile("!=|==|=")
_FIELD_ESCAPE = re.compile(r"\\.?|=", re.DOTALL)


@dataclasses.dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    operator: Operator
    values: frozenset[str] = frozenset()

    def is_met_by(self, value: str | None) -> bool:
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or not _INTEGER.fullmatch(value):
            return False
        bound = int(min(self.values))
        return int(value) > bound if self.operator == "Gt" else int(value) < bound

    def __str__(self) -> str:
        values = ",".join(sorted(self.values))
        if self.operator in ("In", "NotIn"):
            return f"{self.key} {self.operator.lower()} ({values})"
        if self.operator in ("Gt", "Lt"):
            return f"{self.key}{'>' if self.operator == 'Gt' else '<'}{values}"
        return self.key if self.operator == "Exists" else f"!{self.key}"


@dataclasses.dataclass(frozen=True, slots=True)
class Selector:
    """Requirements that must all be met. With none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, values: Mapping[str, str] | None) -> bool:
        values = values or {}
        for each in self.requirements:  # noqa: SIM110  Twice as fast, and every write asks.
            if not each.is_met_by(values.get(each.key)):
                return False
        return True

    def exact_values(self) -> dict[str, str]:
        """Returns the keys that must have one certain value, which an index can look up."""
        return {
            each.key: min(each.values)
            for each in self.requirements
            if each.operator == "In" and len(each.values) == 1
        }


def from_labels(labels: Mapping[str, str]) -> Selector:
    return Selector(tuple(_equals(key, value) for key, value in labels.items()))


def from_label_selector(selector: Object) -> Selector:
    """Reads a valid LabelSelector, with its matchLabels and matchExpressions."""
    expressions = tuple(
        Requirement(each["key"], each["operator"], frozenset(each.get("values") or ()))
        for each in selector.get("matchExpressions") or ()
    )
    return Selector(from_labels(selector.get("matchLabels") or {}).requirements + expressions)


def to_text(selector: Object) -> str:
    """Spells a valid LabelSelector as a `labelSelector` parameter."""
    terms = [(key, f"{key}={value}") for key, value in (selector.get("matchLabels") or {}).items()]
    expressions = from_label_selector({"matchExpressions": selector.get("matchExpressions")})
    terms += [(each.key, str(each)) for each in expressions.requirements]
    return ",".join(text for _, text in sorted(terms, key=lambda term: term[0]))


def parse_labels(text: str) -> Selector:
    """Reads a `labelSelector` parameter, or raises a 400."""
    return Selector(tuple(_LabelParser(text).requirements()))


def parse_fields(text: str) -> Selector:
    """Reads a `fieldSelector` parameter, or raises a 400."""
    requirements = []
    for term in sorted(_FIELD_TERM.findall(text)):
        operator = _FIELD_OPERATOR.search(term)
        if operator is None:
            raise errors.bad_request(f"invalid selector: '{text}'; can't understand '{term}'")
        key, value = term[: operator.start()], _FIELD_ESCAPE.sub(_unescape, term[operator.end() :])
        if key or value:
            requirements.append(Requirement(key, _OPERATORS[operator[0]], frozenset({value})))
    return Selector(tuple(requirements))


def _unescape(match: re.Match[str]) -> str:
    if match[0] == "=":
        raise errors.bad_request("invalid field selector: unescaped character in value: 61")
    if match[0] not in (r"\\", r"\,", r"\="):
        raise errors.bad_request(f"invalid field selector: invalid escape sequence: {match[0]}")
    return match[0][1]


def _equals(key: str, value: str) -> Requirement:
    return Requirement(key, "In", frozenset({value}))


class _MalformedRequirement(Exception):
    pass


class _LabelParser:
    def __init__(self, text: str) -> None:
        self._tokens = _TOKEN.findall(text)[::-1]

    def requirements(self) -> Iterator[Requirement]:
        if self._peek() == _END:
            return
        expected = "!, identifier, or 'end of string'"
        while True:
            if self._peek() != "!" and self._peek() in _SYMBOLS:
                raise errors.bad_request(f"found '{self._peek()}', expected: {expected}")
            try:
                yield self._requirement()
            except _MalformedRequirement as problem:
                raise errors.bad_request(f"unable to parse requirement: {problem}") from None
            separator = self._take()
            if separator == _END:
                return
            if separator != ",":
                raise errors.bad_request(f"found '{separator}', expected: ',' or 'end of string'")
            expected = "identifier after ','"

    def _peek(self) -> str:
        return self._tokens[-1] if self._tokens else _END

    def _take(self) -> str:
        return self._tokens.pop() if self._tokens else _END

    def _requirement(self) -> Requirement:
        key = self._take()
        if negated := key == "!":
            key = self._take()
        if key in _SYMBOLS:
            raise _MalformedRequirement(f"found '{key}', expected: identifier")
        if problems := names.qualified_name(key):
            raise _MalformedRequirement(fields.invalid("<nil>", key, "; ".join(problems)))
        if negated or self._peek() in (",", _END):
            return Requirement(key, "DoesNotExist" if negated else "Exists")
        operator = self._take()
        if operator not in _OPERATORS:
            raise _MalformedRequirement(
                f"found '{operator}', expected: in, notin, =, ==, !=, gt, lt"
            )
        values = self._value_list() if operator in ("in", "notin") else {self._value()}
        requirement = Requirement(key, _OPERATORS[operator], frozenset(values))
        _check_values(requirement)
        return requirement

    def _value(self) -> str:
        if self._peek() in (",", _END):
            return ""
        value = self._take()
        if value in _SYMBOLS:
            raise _MalformedRequirement(f"found '{value}', expected: identifier")
        return value

    def _value_list(self) -> set[str]:
        if (opening := self._take()) != "(":
            raise _MalformedRequirement(f"found '{opening}' expected: '('")
        if self._peek() in _SYMBOLS - {",", ")"}:
            raise _MalformedRequirement(f"found '{self._peek()}', expected: ',', ')' or identifier")
        values: set[str] = set()
        while values or self._peek() != ")":
            token = self._take()
            if token == ",":
                if not values or self._peek() in (",", ")"):
                    values.add("")
                if self._peek() == ",":
                    self._take()  # Upstream skips it, and so refuses "(a,,)".
                    continue
            elif token in _SYMBOLS:
                raise _MalformedRequirement(f"found '{token}', expected: ',', or identifier")
            else:
                values.add(token)
                if self._peek() not in (",", ")"):
                    raise _MalformedRequirement(f"found '{self._peek()}', expected: ',' or ')'")
            if self._peek() == ")":
                break
        self._take()
        return values or {""}


def _check_values(requirement: Requirement) -> None:
    values = sorted(requirement.values)
    problems = []
    if requirement.operator in ("Gt", "Lt") and not _INTEGER.fullmatch(values[0]):
        detail = "for 'Gt', 'Lt' operators, the value must be an integer"
        problems.append(fields.invalid("values[0]", values[0], detail))
    for index, value in enumerate(values):
        if found := names.label_value(value):
            path = f"values[{index}][{requirement.key}]"
            problems.append(fields.invalid(path, value, "; ".join(found)))
    if problems:
        raise _MalformedRequirement(errors.summarize(problems))

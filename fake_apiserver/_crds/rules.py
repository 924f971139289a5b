"""Runs the CEL rules of `x-kubernetes-validations` on a custom object."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from fake_apiserver._crds import places, pruning
from fake_apiserver._crds.places import Place
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object

KEYWORD = "x-kubernetes-validations"

# A rule may take for granted that none of these is wrong.
_BLOCKING = frozenset(
    f"FieldValue{name}"
    for name in ("NotSupported", "Required", "TooLong", "TooMany", "TypeInvalid")
)
_NOT_CHECKED = fields.invalid(
    places.NO_PATH,
    None,
    "some validation rules were not checked because the object was invalid; "
    "correct the existing errors to complete validation",
)
_PATH_STEP = re.compile(r"\.([^.\[\]]+)|\['((?:[^'\\]|\\.)*)'\]")
_LONGEST_MESSAGE = 5 * 1024


def after(found: Sequence[FieldError], parts: Sequence[Place]) -> Iterator[FieldError]:
    """Yields the rules' errors, given the other errors of an object whose schema has rules."""
    if any(error.reason in _BLOCKING for error in found):
        yield _NOT_CHECKED
    else:
        yield from (error for error, forgiven in _failures(parts) if not forgiven)


def forgiven(parts: Sequence[Place]) -> list[str]:
    """Returns a warning for each rule that fails on a part which the update leaves alone."""
    return [str(error) for error, is_forgiven in _failures(parts) if is_forgiven]


def resolve(schema: Object, field_path: str) -> tuple[str, Object]:
    """Returns the usual spelling of a path such as ".a['b']", and its schema. Raises ValueError."""
    spelled, position = "", 0
    while position < len(field_path):
        if not (step := _PATH_STEP.match(field_path, position)):
            token = re.split(r"[.\[\]]", field_path[position:])[0]
            raise ValueError(
                f"expected [ or . but got: {token}" if token else "unexpected end of JSON path"
            )
        key = step[1] or re.sub(r"\\(.)", r"\1", step[2])
        spelled += f".{key}" if "properties" in schema else f"[{key}]"
        if (member := pruning.member_schema(schema, key)) is None:
            raise ValueError("does not refer to a valid field")
        schema, position = member, step.end()
    return spelled.removeprefix("."), schema


def _failures(parts: Sequence[Place]) -> Iterator[tuple[FieldError, bool]]:
    for place in parts:
        if KEYWORD not in place.schema or place.value is None:
            continue
        from fake_apiserver._crds.cel import syntax, values  # Most objects meet no rule.

        current = values.from_json(place.schema, place.value)
        old = None if place.old is places.ABSENT else values.from_json(place.schema, place.old)
        for rule in place.schema[KEYWORD]:
            variables = {"self": current, "oldSelf": old}
            is_transition = syntax.parse(rule["rule"]).mentions("oldSelf")
            if rule.get("optionalOldSelf"):
                variables["oldSelf"] = values.NONE if old is None else values.Optional(old)
            elif is_transition and old is None:
                continue
            if error := _run(rule, place, variables):
                yield error, not is_transition and place.is_unchanged


def _run(rule: Object, place: Place, variables: dict[str, Any]) -> FieldError | None:
    from fake_apiserver._crds.cel import evaluation, values

    path, shown = place.path or places.NO_PATH, place.schema.get("type", "")
    name = (rule.get("message") or rule["rule"]).strip()
    try:
        if evaluation.evaluate(rule["rule"], variables) is True:
            return None
    except values.NotModelled:
        return None  # The CRD's author was warned.
    except values.NoOverload as error:
        problem = "call arguments did not match a supported operator, function or macro signature"
        return fields.invalid(path, shown, f"'{error}': {problem} for rule: {name}")
    except values.EvaluationError as error:
        return fields.invalid(path, shown, f"{error} evaluating rule: {name}")
    if "fieldPath" in rule:
        path = place.below(resolve(place.schema, rule["fieldPath"])[0])
    message = _message(rule, variables) or (name if "message" in rule else f"failed rule: {name}")
    match rule.get("reason"):
        case "FieldValueForbidden":
            return fields.forbidden(path, message)
        case "FieldValueRequired":
            return fields.required(path, message)
        case "FieldValueDuplicate":
            return fields.duplicate(path, shown)
    return fields.invalid(path, shown, message)


def _message(rule: Object, variables: dict[str, Any]) -> str:
    """Returns what `messageExpression` comes to, if that is fit to be shown."""
    from fake_apiserver._crds.cel import evaluation, values

    if "messageExpression" not in rule:
        return ""
    try:
        text = str(evaluation.evaluate(rule["messageExpression"], variables)).strip()
    except (values.EvaluationError, values.NotModelled):
        return ""
    return "" if "\n" in text or len(text) > _LONGEST_MESSAGE else text

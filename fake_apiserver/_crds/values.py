"""Holds a value to the OpenAPI keywords of its schema, in the real validator's order and words."""

import dataclasses
import math
import operator
from collections.abc import Iterator
from typing import Any

from fake_apiserver._crds import formats, patterns, places
from fake_apiserver._crds.places import Place
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import comparison, go_json

_TYPE_NAMES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
}
_GO_FORMATS = {int: "int64", float: "float64"}
_ROUNDING = 1e-9
# The keyword, whether it is exclusive, the test that a value must pass, and the words for it.
_BOUNDS = (
    ("minimum", False, operator.ge, "greater than or equal to"),
    ("minimum", True, operator.gt, "greater than"),
    ("maximum", False, operator.le, "less than or equal to"),
    ("maximum", True, operator.lt, "less than"),
)


def problems(
    schema: Object, value: Any, old: Any = places.ABSENT, under: str = ""
) -> list[FieldError]:
    """Returns the errors of a value that stands at the path `under`."""
    return [
        dataclasses.replace(
            error, path=".".join(filter(None, (under, error.path))) or places.NO_PATH
        )
        for error in dict.fromkeys(_check(Place(schema, value, old)))
    ]


def _check(place: Place) -> list[FieldError]:
    schema, value = place.schema, place.value
    found = list(_type(place))
    if value is not None:
        if not schema.keys().isdisjoint(("anyOf", "oneOf", "allOf", "not")):
            found += _alternatives(place)
        if check := _BY_TYPE.get(type(value)):
            found += check(place)
    if "enum" in schema and not any(comparison.same(value, each) for each in schema["enum"]):
        choices = [each if isinstance(each, str) else fields.show(each) for each in schema["enum"]]
        found.append(fields.not_supported(place.path, value, choices))
    return [] if found and place.is_unchanged else found


def _invalid(place: Place, value: Any, rule: str) -> FieldError:
    return fields.invalid(place.path, value, f"{place.path} in body {rule}")


def _wrong_type(place: Place, wanted: str, found: str) -> FieldError:
    detail = f"{place.path} in body must be of type {wanted}: {fields.quote(found)}"
    return fields.type_invalid(place.path, found, detail)


def _type(place: Place) -> Iterator[FieldError]:
    schema, value = place.schema, place.value
    found, wanted = _TYPE_NAMES[type(value)], schema.get("type", "")
    if schema.get("x-kubernetes-int-or-string"):
        wanted = "integer,string"
    if found in wanted or not wanted or (found, wanted) == ("integer", "number"):
        return
    if value is None and schema.get("nullable"):
        return
    form = formats.effective(schema)
    if form and not isinstance(value, str | list | None):
        yield _wrong_type(place, form, _GO_FORMATS.get(type(value), ""))
    elif not (form and wanted == "string" and isinstance(value, list)):
        yield _wrong_type(place, wanted, found)


def _alternatives(place: Place) -> Iterator[FieldError]:
    def outcomes(schemas: list[Object]) -> list[list[FieldError]]:
        return [_check(Place(each, place.value, path=place.path)) for each in schemas]

    def failure(rule: str) -> FieldError:
        return fields.invalid("", "", f"{fields.quote(place.path)} must {rule}")

    if (any_of := outcomes(place.schema.get("anyOf", []))) and all(any_of):
        yield failure("validate at least one schema (anyOf)")
        yield from min(any_of, key=len)
    if (one_of := outcomes(place.schema.get("oneOf", []))) and (valid := one_of.count([])) != 1:
        found = f"{valid} valid alternatives" if valid else "none valid"
        yield failure(f"validate one and only one schema (oneOf). Found {found}")
        yield from min(one_of, key=len)
    if any(all_of := outcomes(place.schema.get("allOf", []))):
        yield from (error for outcome in all_of for error in outcome)
        yield failure(f"validate all the schemas (allOf){'. None validated' * all(all_of)}")
    if "not" in place.schema and not outcomes([place.schema["not"]])[0]:
        yield failure("not validate the schema (not)")


def _string(place: Place) -> Iterator[FieldError]:
    schema, text = place.schema, place.value
    if len(text) > schema.get("maxLength", math.inf):
        yield fields.too_long(place.path, schema["maxLength"])
    elif len(text) < schema.get("minLength", 0):
        yield _invalid(place, text, f"should be at least {schema['minLength']} chars long")
    elif "pattern" in schema and not patterns.compiled(schema["pattern"]).search(text):
        yield _invalid(place, text, f"should match '{schema['pattern']}'")
    if "format" in schema and not formats.accepts(schema["format"], text):
        yield _wrong_type(place, schema["format"], text)


def _number(place: Place) -> Iterator[FieldError]:
    schema, number = place.schema, place.value
    factor = schema.get("multipleOf", 0)
    if factor > 0 and abs(math.remainder(number, factor)) > factor * _ROUNDING:
        yield _invalid(place, number, f"should be a multiple of {go_json.sprint(factor)}")
    for keyword, exclusive, passes, words in _BOUNDS:
        if keyword in schema and schema.get(f"exclusive{keyword.title()}", False) == exclusive:
            bound = type(number)(schema[keyword])
            if not passes(number, bound):
                yield _invalid(place, number, f"should be {words} {go_json.sprint(bound)}")


def _array(place: Place) -> Iterator[FieldError]:
    for child in place.children():
        yield from _check(child)
    yield from _size(place, "Items")


def _object(place: Place) -> Iterator[FieldError]:
    yield from _size(place, "Properties")
    if place.schema.get("additionalProperties") is False:
        for key in place.value:
            detail = f"{place.below(key)} in body is a forbidden property"
            yield fields.invalid(place.path, key, detail)
    for child in place.children(brackets=False):
        yield from _check(child)
    for key in place.schema.get("required", ()):
        if key not in place.value:
            yield fields.required(place.below(key))


def _size(place: Place, parts: str) -> Iterator[FieldError]:
    size = len(place.value)
    if size < (least := place.schema.get(f"min{parts}", 0)):
        yield _invalid(place, size, f"should have at least {least} {parts.lower()}")
    if size > (most := place.schema.get(f"max{parts}", size)):
        yield fields.too_many(place.path, size, most)


_BY_TYPE = {str: _string, int: _number, float: _number, list: _array, dict: _object}

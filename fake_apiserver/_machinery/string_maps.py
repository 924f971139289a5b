"""The rules for labels and annotations, in an object's metadata or anywhere in its spec."""

import functools
from collections.abc import Iterator, Mapping

from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.fields import FieldError

_MOST_ANNOTATION_BYTES = 256 * 1024

# Labels repeat from object to object, and each check costs a regular expression or more.
_key_problems = functools.lru_cache(1024)(names.qualified_name)
_value_problems = functools.lru_cache(1024)(names.label_value)


def check_labels(path: str, labels: Mapping[str, str] | None) -> Iterator[FieldError]:
    for key, value in (labels or {}).items():
        if found := _key_problems(key):
            yield from fields.invalid_each(path, key, found)
        if found := _value_problems(value):
            yield from fields.invalid_each(path, value, found)


def check_annotations(path: str, annotations: Mapping[str, str]) -> Iterator[FieldError]:
    size = 0
    for key, value in annotations.items():
        yield from fields.invalid_each(path, key, _key_problems(key.lower()))
        size += len(key.encode()) + len(value.encode())
    if size > _MOST_ANNOTATION_BYTES:
        yield fields.too_long(path, _MOST_ANNOTATION_BYTES)

"""Predicts the objects that a job's controller will create, for `dist-test check`."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import TypeAlias

from fake_apiserver._job_framework import decisions, resources
from fake_apiserver._machinery import errors, fields
from fake_apiserver._machinery.objects import Object

FLAGS = decisions.OperatorFlags()


@dataclasses.dataclass(frozen=True)
class Copies:
    """The Pods or the Jobs of one role. Each is made when asked for, as there can be thousands."""

    role: str
    count: int
    make: Callable[[int], Object]


# Takes a job that was admitted. Raises `ApiError` if its controller would not run it.
Foresee: TypeAlias = Callable[[Object, resources.Lookup], Iterable[Object | Copies]]


def require_valid(job: Object, problems: Iterable[fields.FieldError]) -> None:
    if found := list(problems):
        raise errors.invalid(job["kind"], job["metadata"]["name"], found)

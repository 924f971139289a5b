"""What a case is: a function named `case_*` that takes a `Session`, or a row of a table."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

from e2e.conformance.session import Session

_PREFIX = "case_"


@dataclasses.dataclass(frozen=True)
class Case:
    file: str  # "kinds.pods"
    name: str  # "refused.no-containers"
    run: Callable[[Session], object]

    @property
    def id(self) -> str:
        return f"{self.file}.{self.name}"


@dataclasses.dataclass(frozen=True)
class _Table:
    rows: Mapping[str, Any]
    function: Callable[[Session, Any], object]

    def run(self, row: str, session: Session) -> None:
        self.function(session, copy.deepcopy(self.rows[row]))


def table(rows: Mapping[str, Any]) -> Callable[[Callable[[Session, Any], object]], _Table]:
    """Makes one case per row out of a function that takes a session and a row's value."""
    return functools.partial(_Table, rows)


def collect(module: ModuleType) -> Iterator[Case]:
    file = ".".join(module.__name__.split(".")[-2:])
    for attribute, value in vars(module).items():
        if not attribute.startswith(_PREFIX):
            continue
        name = attribute.removeprefix(_PREFIX)
        if isinstance(value, _Table):
            for row in value.rows:
                yield Case(file, f"{name}.{row}", functools.partial(value.run, row))
        else:
            yield Case(file, name, value)

"""Cases written as data: each row of a file in testdata/ is a change to a valid object.

A section of a file has the `path` of a collection, an `object`, and its rows under a verb:
`create` rows are merged into the object at the place that `at` names, and `update` and `status`
rows are sent as strategic merge patches once the object exists.
"""

import dataclasses
from pathlib import Path
from typing import Any

import yaml

from e2e.conformance import session
from e2e.conformance.session import Session

_FOLDER = Path(__file__).with_name("testdata")
_VERBS = ("create", "update", "status")


@dataclasses.dataclass(frozen=True)
class Variation:
    verb: str
    path: str
    obj: dict[str, Any]
    at: list[str | int]
    change: dict[str, Any]


def read(name: str) -> Any:
    return yaml.load((_FOLDER / f"{name}.yaml").read_bytes(), Loader=yaml.CSafeLoader)


def load(name: str) -> dict[str, Variation]:
    return {
        f"{title}.{row}": Variation(verb, each["path"], each["object"], each.get("at", []), change)
        for title, each in read(name).items()
        for verb in _VERBS
        for row, change in each.get(verb, {}).items()
    }


def run(s: Session, variation: Variation) -> None:
    obj, path = {"metadata": {"name": "a"}} | variation.obj, variation.path
    if variation.verb == "create":
        s.post(f"{path}?dryRun=All", _merge_at(obj, variation.at, variation.change), pick=essence)
        return
    s.quiet.post(path, obj)
    if variation.verb == "update":
        s.patch(f"{path}/a", variation.change, content_type=session.STRATEGIC_PATCH, pick=essence)
    else:
        s.patch(f"{path}/a/status", {"status": variation.change}, pick=lambda got: got["status"])


def essence(obj: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the status, which controllers race to write, and what every object has."""
    kept = ("labels", "annotations", "finalizers", "generation")
    metadata = {key: value for key, value in obj["metadata"].items() if key in kept}
    dropped = ("apiVersion", "kind", "status")
    return {key: value for key, value in obj.items() if key not in dropped} | {"metadata": metadata}


def _merge_at(obj: Any, at: list[str | int], change: Any) -> Any:
    if at:
        obj[at[0]] = _merge_at(obj[at[0]], at[1:], change)
        return obj
    if not isinstance(obj, dict) or not isinstance(change, dict):
        return change
    merged = obj | {key: _merge_at(obj.get(key), [], value) for key, value in change.items()}
    return {key: value for key, value in merged.items() if value is not None}

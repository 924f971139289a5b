"""Reads Kubernetes objects, in which any field may be absent or null."""

import datetime
import functools
from collections.abc import Iterator
from typing import Any

from dist_test._values import Object

STAND_IN = "simulate.dist-test.dev/stand-in"


def field(obj: Any, *path: str) -> Any:
    """Returns a nested field, or None."""
    return _at(obj, path)


def _at(obj: Any, path: tuple[str, ...]) -> Any:
    try:
        for key in path:
            if (obj := obj.get(key)) is None:
                break
    except AttributeError:
        return None
    return obj


def mapping(obj: Any, *path: str) -> Object:
    found = _at(obj, path)
    return found if isinstance(found, dict) else {}


def items(obj: Any, *path: str) -> list[Object]:
    found = _at(obj, path)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def all_mappings(value: object) -> Iterator[Object]:
    """Yields every mapping at any depth, outer ones first."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from all_mappings(item)


def text(obj: Any, *path: str) -> str:
    found = _at(obj, path)
    return found if isinstance(found, str) else ""


def number(obj: Any, *path: str, default: int) -> int:
    found = _at(obj, path)
    return found if isinstance(found, int) else default


def moment(obj: Any, *path: str) -> float | None:
    """Returns a timestamp as seconds since the epoch. Runtimes write 1970 for "never"."""
    written = _at(obj, path)
    return _parse_time(written) if isinstance(written, str) else None


@functools.lru_cache(64)  # The pods of a job share their timestamps.
def _parse_time(written: str) -> float | None:
    try:
        seconds = datetime.datetime.fromisoformat(written).timestamp()
    except (ValueError, OverflowError):
        return None
    return seconds if seconds > 0 else None


def timestamp(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat()


def name(obj: Object) -> str:
    return text(obj, "metadata", "name")


def namespace(obj: Object) -> str:
    return text(obj, "metadata", "namespace")


def uid(obj: Object) -> str:
    try:  # Each change of each pod asks a dozen times, and this is three times as fast as `text`.
        found = obj["metadata"]["uid"]
    except (KeyError, TypeError):
        return ""
    return found if isinstance(found, str) else ""


def labels(obj: Object) -> Object:
    return mapping(obj, "metadata", "labels")


def title(obj: Object) -> str:
    return f"{obj.get('kind')}/{name(obj)}"


def created_at(obj: Object) -> float | None:
    return moment(obj, "metadata", "creationTimestamp")


def last_seen_at(event: Object) -> float | None:
    """Returns when an Event last happened, in the fields of either version of its API."""
    times = (("series", "lastObservedTime"), ("lastTimestamp",), ("eventTime",))
    return next(filter(None, (moment(event, *path) for path in times)), None) or created_at(event)


def is_terminating(obj: Object) -> bool:
    return bool(field(obj, "metadata", "deletionTimestamp"))


def is_stand_in(obj: Object) -> bool:
    """Whether the embedded cluster made it up, and lets a new one of its name replace it."""
    return STAND_IN in mapping(obj, "metadata", "annotations")


def revision(obj: Object) -> int:
    """Returns the resource version, which orders the versions of one resource; else 0."""
    version = _at(obj, ("metadata", "resourceVersion"))
    return int(version) if isinstance(version, str) and version.isdecimal() else 0


def controller(obj: Object) -> Object:
    """Returns the reference to the owner that manages `obj`, or an empty dict."""
    owners = items(obj, "metadata", "ownerReferences")
    for owner in owners:
        if owner.get("controller"):
            return owner
    return owners[0] if owners else {}


def conditions(obj: Object, status: str = "True") -> dict[str, Object]:
    """Returns the conditions that have this status, by type."""
    listed = items(obj, "status", "conditions")
    return {text(entry, "type"): entry for entry in listed if entry.get("status") == status}

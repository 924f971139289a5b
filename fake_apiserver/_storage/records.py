"""Stored revisions of objects, and the changes between them."""

from typing import Literal, NamedTuple, TypeAlias

import orjson

from fake_apiserver._machinery.objects import Object

EventType: TypeAlias = Literal["ADDED", "MODIFIED", "DELETED"]

# Stands in for the size of what the cluster's own components write, which is never huge.
_TYPICAL_BYTES = 2048


class Record:
    """One revision of one object. It never changes, so its JSON can be kept."""

    __slots__ = ("_encoded", "key", "obj", "revision")

    def __init__(self, obj: Object, revision: int) -> None:
        metadata = obj["metadata"]
        self.obj = obj
        self.revision = revision
        self.key = key_of(metadata.get("namespace", ""), metadata["name"])
        self._encoded = b""

    @property
    def encoded(self) -> bytes:
        if not self._encoded:
            # The copy drops the spare room at the end of orjson's buffer.
            self._encoded = bytes(memoryview(orjson.dumps(self.obj)))
        return self._encoded

    def encode_in_passing(self) -> bytes:
        """For a revision that is sent once and soon replaced, whose JSON would only take memory."""
        return self._encoded or orjson.dumps(self.obj)

    @property
    def weight(self) -> int:
        """About how many bytes of JSON this is, without encoding it."""
        return len(self._encoded) or _TYPICAL_BYTES


class WatchEvent(NamedTuple):
    """One write. After a deletion, `record` is the last state at the deletion's revision."""

    type: EventType
    record: Record
    previous: Record | None
    weight: int


def key_of(namespace: str, name: str) -> str:
    """Returns a key that sorts as etcd's do."""
    return f"{namespace}/{name}" if namespace else name


def at_revision(obj: Object, revision: int) -> Record:
    """Returns a record of `obj` that says it is from this revision. `obj` is not changed."""
    metadata = {**obj["metadata"], "resourceVersion": str(revision)}
    stamped = {"kind": obj["kind"], "apiVersion": obj["apiVersion"], "metadata": None, **obj}
    stamped["metadata"] = metadata
    return Record(stamped, revision)

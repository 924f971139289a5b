"""What a kind supplies to the write path."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Protocol

from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object


class Reader(Protocol):
    """Read-only access to other objects, for admission. See `component.Api`."""

    def get(self, resource: str, namespace: str, name: str) -> Object | None: ...

    def list(
        self, resource: str, namespace: str | None = None, labels: Mapping[str, str] | None = None
    ) -> Sequence[Object]: ...


@dataclasses.dataclass(frozen=True, slots=True)
class Write:
    """The circumstances of one create or update."""

    old: Object | None  # None on create. Never to be changed.
    subresource: str  # Empty, or such as "status".
    now: float
    dry_run: bool
    cluster: Reader


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    type: str = "string"
    format: str = ""
    description: str = ""
    priority: int = 0


@dataclasses.dataclass(frozen=True)
class ScalePaths:
    spec_replicas: tuple[str, ...]
    status_replicas: tuple[str, ...]
    selector: tuple[str, ...] | None = None


class Strategy:
    """The hooks of one kind, in the order in which a write calls them.

    The write path itself decodes the body, sets and checks metadata (but for the name's
    form), and keeps the main resource and the status subresource from writing each other.
    """

    columns: Sequence[Column] = (Column("Name", format="name"), Column("Created At", type="date"))

    def default(self, obj: Object) -> None:
        """Fills in defaults. May change `obj`."""

    def admit(self, obj: Object, write: Write) -> None:
        """Mutating admission. May change `obj`, or raise `ApiError`."""

    def prepare(self, obj: Object, write: Write) -> None:
        """Sets what the server owns, such as the first status. May change `obj`."""

    def name_problems(self, name: str, *, prefix: bool) -> Sequence[str]:
        """Says what is wrong with a name, or with a generateName if `prefix`."""
        raise NotImplementedError

    def validate(self, obj: Object, write: Write) -> Sequence[FieldError]:
        """Returns every error. Does not change `obj`."""
        return ()

    def approve(self, obj: Object, write: Write) -> None:
        """Validating admission, such as quota. May raise `ApiError`."""

    def warnings(self, obj: Object, write: Write) -> Sequence[str]:
        return ()

    def changes_generation(self, obj: Object, old: Object) -> bool:
        return obj.get("spec") != old.get("spec")

    def grace_seconds(self, obj: Object, requested: int | None) -> int | None:
        """Returns how long a deletion waits, or None for a kind that is not deleted gracefully."""
        return None

    def selectable_fields(self, obj: Object) -> Mapping[str, str]:
        """Returns all the field selector keys beyond name and namespace, with their values."""
        return {}

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        """Returns the object's row under `columns`."""
        return obj["metadata"]["name"], obj["metadata"]["creationTimestamp"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Resource:
    """One kind at one API version."""

    group: str
    version: str
    kind: str
    plural: str
    strategy: Strategy
    namespaced: bool = True
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    has_status: bool = False
    has_generation: bool = False
    scale: ScalePaths | None = None
    orphans_by_default: bool = False
    delete_returns_object: bool = False

    @property
    def name(self) -> str:
        """Such as "pods" or "jobs.batch"."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

"""What a decision is made from, and what it asks for. Nothing here does I/O."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator.resources import Resource

# Finds an object by resource, namespace and name.
Lookup: TypeAlias = Callable[[Resource, str, str], Object | None]


@dataclasses.dataclass(frozen=True)
class View:
    """One object and what it owns, at one moment. None of it may be changed."""

    obj: Object
    children: Mapping[Resource, Mapping[str, Object]]  # By resource, then by name.
    now: float
    lookup: Lookup


@dataclasses.dataclass(frozen=True, slots=True)
class Event:
    """An Event on the object that is being decided about."""

    reason: str
    message: str
    warning: bool = False
    # Names a lasting state, which every pass finds again but only the first reports.
    once_per: str | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class Create:
    resource: Resource
    obj: Object
    done: Event | None = None
    failure_reason: str = "FailedCreate"
    may_exist: bool = False  # Whoever made one of this name, it will do.


@dataclasses.dataclass(frozen=True, slots=True)
class Replace:
    resource: Resource
    obj: Object
    done: Event | None = None
    failure_reason: str = "FailedUpdate"
    subresource: str = ""


@dataclasses.dataclass(frozen=True, slots=True)
class Delete:
    resource: Resource
    obj: Object
    done: Event | None = None
    failure_reason: str = "FailedDelete"
    propagation: str = "Background"


Write: TypeAlias = Create | Replace | Delete


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """Carried out in this order, up to the first refusal: status, events, writes.

    The status goes first because its write fails if the object has changed meanwhile.
    """

    status: Object | None = None
    events: Sequence[Event] = ()
    writes: Iterable[Write] = ()
    wake_at: float | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Controller:
    resource: Resource
    name: str  # The source of its Events.
    decide: Callable[[View], Plan]
    owns: Sequence[Resource]
    reads: Sequence[Resource] = ()  # A change to any of these concerns all its objects.

    @property
    def watched(self) -> Sequence[Resource]:
        return self.resource, *self.owns, *self.reads


def child_of(owner: Object, resource: Resource, name: str, **metadata: object) -> Object:
    """Starts an object that `owner` controls. Empty parts of its metadata are left out."""
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {
            "name": name,
            "namespace": owner["metadata"]["namespace"],
            **{key: value for key, value in metadata.items() if value},
            "ownerReferences": [objects.controller_reference(owner)],
        },
    }


def converge(resource: Resource, wanted: Object, existing: Object | None) -> list[Write]:
    """Returns the write, if any, after which a child has the wanted content."""
    if existing is None:
        return [Create(resource, wanted)]
    content = {key: value for key, value in wanted.items() if key != "metadata"}
    if all(existing.get(key) == value for key, value in content.items()):
        return []
    return [Replace(resource, {**existing, **content})]

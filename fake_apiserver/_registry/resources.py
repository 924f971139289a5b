"""The resources that one cluster serves at present."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from fake_apiserver._machinery import errors
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import ServedResource
from fake_apiserver._storage.collection import Collection
from fake_apiserver._storage.records import Record
from fake_apiserver._storage.store import Store

DEFINITIONS = "customresourcedefinitions.apiextensions.k8s.io"


class Resources:
    def __init__(self, store: Store, built_in: Iterable[ServedResource]) -> None:
        # By resource: what to call before the first request of a client for it is answered.
        self.on_first_request: dict[str, Callable[[], object]] = {}
        self._store = store
        self._versions: dict[str, Sequence[ServedResource]] = {}
        self._by_kind: dict[tuple[str, str], ServedResource] | None = None
        for resource in built_in:
            self.install([*self._versions.get(resource.name, ()), resource])

    def __iter__(self) -> Iterator[ServedResource]:
        """Yields every version that is served."""
        return (each for versions in self._versions.values() for each in versions if each.served)

    def install(self, versions: Sequence[ServedResource]) -> None:
        """Adds or replaces all the versions of one resource."""
        self._versions[versions[0].name] = sorted(versions, key=lambda each: bool(each.stored_as))
        self._by_kind = None
        self._store.open(storage_name(versions[0]))

    def remove(self, name: str) -> None:
        self._versions.pop(name, None)
        self._by_kind = None
        self._store.drop(name)

    def named(self, name: str) -> ServedResource | None:
        """Returns "pods" or "jobs.batch", in the version that is stored."""
        versions = self._versions.get(name)
        return versions[0] if versions else None

    def require(self, name: str) -> ServedResource:
        if resource := self.named(name):
            return resource
        raise errors.no_such_path()

    def served_at(self, group: str, version: str, plural: str) -> ServedResource | None:
        name = f"{plural}.{group}" if group else plural
        if prepare := self.on_first_request.pop(name, None):
            prepare()
        for each in self._versions.get(name, ()):
            if each.version == version and each.group == group and each.served:
                return each
        return None

    def of_kind(self, api_version: str, kind: str) -> ServedResource | None:
        if self._by_kind is None:
            self._by_kind = {(each.api_version, each.kind): each for each in reversed([*self])}
        return self._by_kind.get((api_version, kind))

    def stored(self) -> Sequence[ServedResource]:
        """Returns one resource for each collection of objects."""
        return [first for first, *_ in self._versions.values() if first.stored_as is None]

    def collection(self, resource: ServedResource) -> Collection:
        return self._store.collections[storage_name(resource)]


class RequestTarget(NamedTuple):
    """What a request's path names. The namespace, the name or both may be empty."""

    resource: ServedResource
    namespace: str = ""
    name: str = ""
    subresource: str = ""


class Unsettled(Record):
    """Reads otherwise than the real server would have stored it, so no write to it is a no-op."""

    __slots__ = ()


def storage_name(resource: ServedResource) -> str:
    return (resource.stored_as or resource).name


def qualified_kind(resource: ServedResource) -> str:
    group = (resource.stored_as or resource).group
    return f"{resource.kind}.{group}" if group else resource.kind


def as_served(resource: ServedResource, stored: Object) -> Object:
    """Returns a stored object in the version and spelling of `resource`."""
    is_outdated = resource.redefined_at and (
        0 < int(stored["metadata"].get("resourceVersion", 0)) < resource.redefined_at
    )
    if stored["apiVersion"] == resource.api_version and not is_outdated:
        return stored
    return _typed(resource, resource.strategy.from_stored(stored))


def as_stored(resource: ServedResource, served: Object) -> Object:
    if resource.stored_as is None:
        return served
    return _typed(resource.stored_as, resource.strategy.to_stored(served))


def _typed(resource: ServedResource, obj: Object) -> Object:
    """Puts the kind and apiVersion first, where lists know to cut them off."""
    type_fields = {"kind": resource.kind, "apiVersion": resource.api_version}
    return {**type_fields, **obj, **type_fields}

"""Lists what a snapshot needs of a cluster. It sends nothing but GET."""

import asyncio
import dataclasses
import http
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any, TypeVar

from dist_test import _errors
from dist_test._api import objects, resources, transport
from dist_test._snapshot import pods, pools, sources
from dist_test._snapshot.sources import Source
from dist_test._values import Object

EVERY = "*"
NODES = Source(resources.Resource("v1", "Node", "nodes", namespaced=False), pools.trimmed)
PODS = Source(resources.PODS, pods.trimmed)

_T = TypeVar("_T")

_UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
# A table without objects is asked for first, as even metadata can hold a Secret's values: kubectl
# copies them into an annotation. Whole objects are not accepted.
_NAMES_ONLY = ", ".join(
    f"application/json;as={form};g=meta.k8s.io;v=v1"
    for form in ("Table", "PartialObjectMetadataList")
)


@dataclasses.dataclass(frozen=True)
class Listing:
    """What could be read of one source.

    Attributes:
        items: What the source keeps of each object, or else its namespace and name.
        places: The namespaces of which these are all, or `EVERY`.
        refusal: Why that is less than was asked for.
    """

    items: Sequence[Any] = ()
    places: Sequence[str] = ()
    refusal: str = ""


@dataclasses.dataclass(frozen=True)
class Inventory:
    """All that was read. `kinds` is by apiVersion, and empty if the server would not say."""

    namespace: str
    kinds: Mapping[str, Sequence[str]]
    listings: Mapping[Source, Listing]


async def read(api: transport.Transport, namespace: str, *, only_there: bool) -> Inventory:
    """Falls back on `namespace` for what may not be listed everywhere.

    Raises:
        ClusterError: The cluster cannot be reached, or refuses the credentials.
    """
    reader = _Reader(api, await _kinds(api), namespace, only_there=only_there)
    namespaces = await reader.namespaces()
    wanted = (NODES, PODS, *sources.OBJECTS, sources.DRIVERS, sources.CAPACITIES, *sources.POLICIES)
    found = await asyncio.gather(*(reader.list(source, namespaces) for source in wanted))
    listings = {sources.NAMESPACES: namespaces, **dict(zip(wanted, found, strict=True))}
    return Inventory(namespace, reader.kinds, listings)


async def _kinds(api: transport.Transport) -> dict[str, list[str]]:
    async def of(version: str) -> list[str]:
        found, refusal = await _attempt(api.call("GET", resources.root(version)))
        entries = (each for each in objects.items(found, "resources") if "/" not in each["name"])
        return [EVERY] if refusal else sorted({each["kind"] for each in entries})

    root, _ = await _attempt(api.call("GET", "/apis"))
    groups = objects.items(root, "groups")
    versions = [one["groupVersion"] for group in groups for one in objects.items(group, "versions")]
    versions = ["v1", *versions] if versions else []
    return dict(zip(versions, await asyncio.gather(*map(of, versions)), strict=True))


async def _attempt(request: Awaitable[_T]) -> tuple[_T | None, str]:
    """Returns the answer, or else why there is none."""
    try:
        return await request, ""
    except _errors.ApiError as error:
        if error.code == http.HTTPStatus.UNAUTHORIZED:
            raise
        return (
            None,
            "forbidden" if error.code == http.HTTPStatus.FORBIDDEN else f"error {error.code}",
        )


class _Reader:
    def __init__(
        self,
        api: transport.Transport,
        kinds: Mapping[str, Sequence[str]],
        namespace: str,
        *,
        only_there: bool,
    ) -> None:
        self.kinds = kinds
        self._api = api
        self._namespace = namespace
        self._only_there = only_there

    async def namespaces(self) -> Listing:
        """One who may not list namespaces may yet read their own, and its Pod Security labels."""
        listing = Listing()
        if not self._only_there:
            listing = await self._in(sources.NAMESPACES, resources.NAMESPACES, "")
        if listing.places:
            return listing
        path = resources.NAMESPACES.path("", self._namespace)
        own, refusal = await _attempt(self._api.find(path))
        if refusal:
            return Listing(refusal=refusal)
        if own is None and self._only_there:
            raise _errors.UsageError(f"The cluster has no namespace {self._namespace!r}.")
        kept = _kept(sources.NAMESPACES, resources.NAMESPACES, [own] if own else [])
        return Listing(kept, [self._namespace], listing.refusal)

    async def list(self, source: Source, namespaces: Listing) -> Listing:
        resource = self._as_served(source.resource)
        if resource is None:
            return Listing(places=[EVERY])
        # A driver publishes its capacity in its own namespace, for all.
        if not resource.namespaced or source is sources.CAPACITIES:
            return await self._in(source, resource, "")
        refusal = ""
        # The pods of any namespace take room on the nodes.
        if not self._only_there or source is PODS:
            everywhere = await self._everywhere(source, resource, namespaces)
            if everywhere.places:
                return everywhere
            refusal = everywhere.refusal
        own = await self._in(source, resource, self._namespace)
        return dataclasses.replace(own, refusal=own.refusal or refusal)

    async def _everywhere(
        self, source: Source, resource: resources.Resource, namespaces: Listing
    ) -> Listing:
        if source.keep:
            return await self._in(source, resource, "")
        if EVERY not in namespaces.places:
            return Listing(refusal=namespaces.refusal)
        # A table's rows name no namespace, so each is asked in turn, once it is clear that all may.
        query = {"includeObject": "None", "limit": "1"}
        _, refusal = await _attempt(self._api.get_as(_NAMES_ONLY, resource.path(None), query))
        if refusal:
            return Listing(refusal=refusal)
        each = (self._in(source, resource, objects.name(one)) for one in namespaces.items)
        parts = await asyncio.gather(*each)
        refusal = next((part.refusal for part in parts if part.refusal), "")
        places = [place for part in parts for place in part.places] if refusal else [EVERY]
        return Listing([item for part in parts for item in part.items], places, refusal)

    async def _in(self, source: Source, resource: resources.Resource, namespace: str) -> Listing:
        def take(page: Object) -> Sequence[Any]:
            if source.keep:
                return _kept(source, resource, objects.items(page, "items"))
            return [(namespace, name) for name in _names(page)]

        path = resource.path(namespace or None)
        if source.keep:
            pages = self._api.collect(path, _UNFINISHED if source is PODS else {}, take)
        else:
            pages = self._api.collect(path, {"includeObject": "None"}, take, accept=_NAMES_ONLY)
        found, refusal = await _attempt(pages)
        return Listing(found[1], [namespace or EVERY]) if found else Listing(refusal=refusal)

    def _as_served(self, usual: resources.Resource) -> resources.Resource | None:
        versions = [each for each in self.kinds if resources.group_of(each) == usual.group]
        for version in sorted(versions, key=lambda each: each != usual.api_version):
            if usual.kind in self.kinds[version] or EVERY in self.kinds[version]:
                return dataclasses.replace(usual, api_version=version)
        return None if self.kinds else usual


def _kept(source: Source, resource: resources.Resource, items: Sequence[Object]) -> list[Any]:
    assert source.keep is not None
    head = {"apiVersion": resource.api_version, "kind": resource.kind}
    return [kept for item in items if (kept := source.keep(head | item))]


def _names(page: Object) -> list[str]:
    rows = [str(row["cells"][0]) for row in objects.items(page, "rows")]
    return rows or [objects.name(item) for item in objects.items(page, "items")]

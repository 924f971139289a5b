"""The HTTP session that kopf is given. It diverts kopf's lists, and can spare it discovery."""

import collections
import http
from collections.abc import Callable, Collection, Sequence
from typing import Any, Self, TypeAlias

import aiohttp
import orjson

from fake_apiserver._job_framework.resources import ApiResource
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import cache

# kopf watches nothing until it has discovered this.
_NAMESPACES = ApiResource("v1", "Namespace", "namespaces", namespaced=False)

# Takes a resource, all its objects, and the revision that they were read at.
OnList: TypeAlias = Callable[[ApiResource, Sequence[Object], int], None]


class _Reply:
    """As much of a successful `aiohttp.ClientResponse` as kopf reads."""

    status = http.HTTPStatus.OK

    def __init__(self, body: Object) -> None:
        self._body = body

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        return None

    async def json(self) -> Object:
        return self._body


class Session:
    """Stands in front of an `aiohttp.ClientSession`.

    Args:
        on_list: Gets the lists in kopf's place. kopf would tell no handler when one is complete,
            or what it lacks.
        are_served: The resources are known to be served, so discovery need not reach the server.
            It takes seven requests on four connections, a tenth of a small test's time.
    """

    def __init__(
        self,
        session: aiohttp.ClientSession,
        server: str,
        resources: Collection[ApiResource],
        on_list: OnList,
        *,
        are_served: bool,
    ) -> None:
        self._session = session
        self._server = server
        self._on_list = on_list
        self._by_path = {resource.path(): resource for resource in resources}
        self._discovery = _discovery([_NAMESPACES, *resources]) if are_served else {}
        self._unfinished: dict[ApiResource, list[Object]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    async def request(
        self, method: str, url: str, **options: Any
    ) -> aiohttp.ClientResponse | _Reply:
        path = url.removeprefix(self._server).partition("?")[0]
        if path in self._discovery:
            return _Reply(self._discovery[path])
        response = await self._session.request(method, url, **options)
        resource, query = self._by_path.get(path), response.url.query
        if resource is None or "watch" in query or not response.ok:
            return response
        async with response:
            page = orjson.loads(await response.read())
        head = {"apiVersion": resource.api_version, "kind": resource.kind}
        items = self._unfinished.pop(resource) if "continue" in query else []
        items += [cache.trimmed(head | item) for item in page.pop("items")]
        if page["metadata"].get("continue"):
            self._unfinished[resource] = items
        else:
            self._on_list(resource, items, int(page["metadata"]["resourceVersion"]))
        return _Reply(page)


def _discovery(resources: Sequence[ApiResource]) -> dict[str, Object]:
    """Returns, by path, the discovery documents of a server that has just these resources."""
    documents: dict[str, Object] = {}
    versions: dict[str, list[Object]] = collections.defaultdict(list)
    for resource in resources:
        path = resource.path().removesuffix(f"/{resource.plural}")
        if path not in documents:
            documents[path] = {"resources": []}
            versions[resource.group].append({"version": resource.version})
        entry = {
            "name": resource.plural,
            "singularName": resource.kind.lower(),
            "kind": resource.kind,
            "namespaced": resource.namespaced,
            "verbs": ["list", "watch"],
        }
        documents[path]["resources"].append(entry)
    groups = [
        {"name": group, "versions": served, "preferredVersion": served[0]}
        for group, served in versions.items()
        if group
    ]
    return documents | {"/api": {"versions": ["v1"]}, "/apis": {"groups": groups}}

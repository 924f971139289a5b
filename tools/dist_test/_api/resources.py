"""Where the API serves each kind of object."""

import dataclasses
import functools
import urllib.parse
from typing import Any


@dataclasses.dataclass(frozen=True)
class Resource:
    """A kind of object, and its `plural` name in the API's paths."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    @functools.cached_property
    def group(self) -> str:
        return group_of(self.api_version)

    def holds(self, obj: dict[str, Any]) -> bool:
        """Whether an object, or an owner reference, is of this kind in any version."""
        return obj.get("kind") == self.kind and group_of(obj.get("apiVersion") or "") == self.group

    def path(self, namespace: str | None, name: str = "") -> str:
        """With None for the namespace, it is the path of the objects of all namespaces."""
        is_scoped = self.namespaced and namespace is not None
        scope = f"/namespaces/{_quote(namespace or '')}" if is_scoped else ""
        collection = f"{root(self.api_version)}{scope}/{self.plural}"
        return f"{collection}/{_quote(name)}" if name else collection


def root(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{urllib.parse.quote(api_version)}"


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def _quote(segment: str) -> str:
    return urllib.parse.quote(segment, safe="")


EVENTS = Resource("v1", "Event", "events")
NAMESPACES = Resource("v1", "Namespace", "namespaces", namespaced=False)
PODS = Resource("v1", "Pod", "pods")
SERVICES = Resource("v1", "Service", "services")

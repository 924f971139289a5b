"""Finds the handler of a request."""

import platform

from aiohttp import web

from fake_apiserver._machinery import errors, logs
from fake_apiserver._registry.registry import Registry
from fake_apiserver._registry.resources import Target
from fake_apiserver._server import (
    calls,
    controls,
    discovery,
    pods,
    reviews,
    subresources,
    verbs,
    watching,
)

_VERSION = {
    "major": "1",
    "minor": "34",
    "emulationMajor": "1",
    "emulationMinor": "34",
    "minCompatibilityMajor": "1",
    "minCompatibilityMinor": "33",
    "gitVersion": "v1.34.3",
    "gitCommit": "",
    "gitTreeState": "",
    "buildDate": "1970-01-01T00:00:00Z",
    "goVersion": "",
    "compiler": "dist-test",
}
_HEALTH_CHECKS = ("healthz", "livez", "readyz")
_HANDLERS = {
    "get": verbs.get,
    "list": verbs.list_objects,
    "create": verbs.create,
    "update": verbs.update,
    "patch": verbs.patch,
    "delete": verbs.delete,
    "deletecollection": verbs.delete_collection,
}
_POD_HANDLERS = {"binding": pods.bind, "eviction": pods.evict}


class Router:
    def __init__(
        self, registry: Registry, log_source: logs.LogSource | None, extras: controls.Extras
    ) -> None:
        self.watching = watching.Watching(registry)
        self._registry = registry
        self._log_source = log_source
        self._extras = extras

    async def answer(self, call: calls.Call) -> web.StreamResponse:
        registry, route = self._registry, call.route
        if route is None:
            if call.path.startswith(controls.PREFIX):
                bookmarks = self.watching.send_bookmarks
                return await controls.answer(call, registry, self._extras, bookmarks)
            return self._describe_server(call)
        resource = registry.resources.served_at(route.group, route.version, route.plural)
        if resource is None:
            return self._answer_unstored(call, route)
        target = Target(resource, route.namespace, route.name, route.subresource)
        if not _is_routed(route, target):
            return discovery.not_found(call, registry.resources)
        _require_verb(call.verb, target)
        if resource.deprecation:
            call.warnings.append(resource.deprecation)
        if call.verb == "watch":
            return await self.watching.serve(call, target)
        if target.subresource == "log":
            return await pods.log(registry, self._log_source, call, target)
        handler = _POD_HANDLERS.get(target.subresource) or _HANDLERS[call.verb]
        return handler(registry, call, target)

    def _answer_unstored(self, call: calls.Call, route: calls.Route) -> web.Response:
        spelling = (route.group, route.version, route.plural)
        review = next(
            (r for r in reviews.RESOURCES if (r.group, r.version, r.plural) == spelling), None
        )
        if route.name or (review is None and spelling != ("", "v1", "bindings")):
            return discovery.not_found(call, self._registry.resources)
        if call.verb != "create":
            raise errors.method_not_allowed()
        if review is not None:
            return reviews.create(call, review)
        pod_resource = self._registry.resources.named("pods")
        assert pod_resource is not None
        return pods.bind(self._registry, call, Target(pod_resource, route.namespace))

    def _describe_server(self, call: calls.Call) -> web.Response:
        served = self._registry.resources
        root, _, rest = call.path.strip("/").partition("/")
        if root in _HEALTH_CHECKS:
            verbose = f"[+]ping ok\n{root} check passed\n"
            text = verbose if "verbose" in call.query else "ok"
            return call.reply(text.encode(), content_type=calls.TEXT)
        if root not in ("", "api", "apis", "openapi", "version") or (root == "version" and rest):
            return call.refuse_unrouted()
        if call.method != "GET":
            raise errors.method_not_allowed()
        if root == "version":
            system = f"{platform.system().lower()}/{platform.machine()}"
            response = call.reply_json(_VERSION | {"platform": system})
            response.headers["X-Dist-Test-Cluster"] = "local" if self._extras.local else "simulated"
            return response
        if root == "openapi":
            from fake_apiserver._schema import openapi  # Only kubectl asks.

            body, content_type = openapi.answer(call.path, call.header("Accept"), served)
            return call.reply(body, content_type=content_type)
        if root:
            return discovery.answer(call, served, call.header("Host"))
        others = (*_HEALTH_CHECKS, "openapi/v2", "openapi/v3", "version")
        paths = [*discovery.paths(served), *(f"/{path}" for path in others)]
        return call.reply_json({"paths": sorted(paths)})


def _is_routed(route: calls.Route, target: Target) -> bool:
    resource = target.resource
    if target.subresource:
        subresource = subresources.of(resource).get(target.subresource)
        if subresource is None or route.is_watch:
            return False
        if not subresource.modelled:
            raise errors.not_modelled(f"{resource.plural}/{target.subresource}")
    if route.has_more:
        return False
    return (
        bool(target.namespace or not target.name) if resource.namespaced else not target.namespace
    )


def _require_verb(verb: str, target: Target) -> None:
    resource = target.resource
    if target.subresource:
        allowed = verb in subresources.of(resource)[target.subresource].verbs
    elif target.name:
        allowed = verb not in ("", "create")
    elif resource.namespaced and not target.namespace:
        allowed = verb in ("list", "watch")
    else:
        allowed = verb in subresources.verbs_of(resource) and verb not in ("update", "patch")
    if not allowed:
        raise errors.method_not_allowed()

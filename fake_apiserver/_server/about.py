"""The paths at which the server describes itself."""

import platform

from aiohttp import web

from fake_apiserver._machinery import errors
from fake_apiserver._registry.resources import Resources
from fake_apiserver._server import calls, discovery

_VERSION = {
    "major": "1",
    "minor": "34",
    "emulationMajor": "1",
    "emulationMinor": "34",
    "minCompatibilityMajor": "1",
    "minCompatibilityMinor": "33",
    "gitVersion": "v1.34.3",
    "gitCommit": "unknown",
    "gitTreeState": "unknown",
    "buildDate": "1970-01-01T00:00:00Z",
    "goVersion": "none",
    "compiler": "dist-test",
}
_PROBES = ("healthz", "livez", "readyz")
_CHECKS = ("ping", "log", "etcd")


def answer(call: calls.Call, served: Resources, *, local: bool) -> web.Response:
    root, _, rest = call.path.strip("/").partition("/")
    if root in _PROBES and rest in ("", *_CHECKS):
        verbose = "".join(f"[+]{check} ok\n" for check in _CHECKS) + f"{root} check passed\n"
        text = verbose if "verbose" in call.query else "ok"
        return call.reply(text.encode(), content_type=calls.TEXT)
    if root not in ("", "api", "apis", "openapi", "version") or (root == "version" and rest):
        return call.refuse_unrouted()
    if call.method != "GET":
        raise errors.method_not_allowed()
    if root == "version":
        system = f"{platform.system().lower()}/{platform.machine()}"
        response = call.reply_json(_VERSION | {"platform": system})
        response.headers["X-Dist-Test-Cluster"] = "local" if local else "simulated"
        return response
    if root == "openapi":
        from fake_apiserver._schema import openapi  # Only kubectl asks.

        body, content_type = openapi.answer(call.path, call.header("Accept"), served)
        return call.reply(body, content_type=content_type)
    if root:
        return discovery.answer(call, served)
    others = (*_PROBES, "openapi/v2", "openapi/v3", "version")
    paths = [*discovery.paths(served), *(f"/{path}" for path in others)]
    return call.reply_json({"paths": sorted(paths)})

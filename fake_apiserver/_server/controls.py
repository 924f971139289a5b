"""The routes that only the fake has, under /dist-test/v1."""

import asyncio
import contextlib
import dataclasses
import re
from collections.abc import Awaitable, Callable, Iterator

import orjson
from aiohttp import web

from fake_apiserver._machinery import errors
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.registry import Registry
from fake_apiserver._server import lease as leases
from fake_apiserver._server import negotiation
from fake_apiserver._server.calls import Call

PREFIX = "/dist-test/"

_REVISION = re.compile("[0-9]{1,20}")
_WALL_TIME = "this cluster follows wall time, so cannot jump"


async def _cannot_jump(*, until: float, seen_revision: int) -> None:
    raise RuntimeError(_WALL_TIME)


@dataclasses.dataclass(frozen=True)
class ControlHooks:
    """What the rest of the cluster lends to the server."""

    local: bool = False
    step: leases.StepClock = _cannot_jump
    # Takes a namespace, a pod's name, an exit code and perhaps a container's name.
    end_container: Callable[[str, str, int, str | None], object] | None = None
    # Takes an apiVersion and a kind that is not served. Raises `ApiError` if it is not assumed.
    assume_kind: Callable[[str, str], None] | None = None
    # Takes a pod and a container's name.
    stacks: Callable[[Object, str], Awaitable[list[Object]]] | None = None
    # Takes such pairs. Returns the last of those containers' scripted ends, or 0.
    scripted_end: Callable[[list[tuple[Object, str]]], float] = lambda _containers: 0


async def answer(
    call: Call,
    registry: Registry,
    hooks: ControlHooks,
    lease: leases.Lease,
    send_bookmarks: Callable[[], None],
) -> web.Response:
    match call.method, call.path.removeprefix(PREFIX).split("/"):
        case "GET", ["v1", "clock"]:
            pass
        case "POST", ["v1", "clock", "step"]:
            await _step(_body_of(call), registry, lease)
            send_bookmarks()
        case "POST", ["v1", "clock", "lease"]:
            await _hold_lease(call, hooks, lease)
        case "POST", ["v1", "clock", "lease", "move"]:
            with _jumping(registry):
                is_at_rest = await lease.move(_move_of(_body_of(call)))
            return call.reply_json(_reading(registry) | {"at_rest": is_at_rest})
        case "POST", ["v1", "namespaces", namespace, "pods", name, "exit"]:
            if registry.get("pods", namespace, name) is None:
                raise errors.not_found("pods", name)
            _end_container(_body_of(call), namespace, name, hooks)
        case "GET", ["v1", "namespaces", namespace, "pods", name, "stacks", container]:
            return call.reply_json(await _stacks(registry, hooks, namespace, name, container))
        case "POST", ["v1", "ends"]:
            return call.reply_json({"latest": _latest_end(_body_of(call), registry, hooks) or None})
        case "POST", ["v1", "kinds"] if hooks.assume_kind:
            body = _body_of(call)
            hooks.assume_kind(str(body.get("apiVersion")), str(body.get("kind")))
        case _:
            raise errors.no_such_path()
    return call.reply_json(_reading(registry))


def _reading(registry: Registry) -> Object:
    clock = registry.clock
    return {"now": clock.now(), "simulated": clock.simulated, "revision": str(registry.revision)}


@contextlib.contextmanager
def _jumping(registry: Registry) -> Iterator[None]:
    if not registry.clock.simulated:
        raise errors.ApiError(409, "Conflict", _WALL_TIME)
    try:
        yield
    except (RuntimeError, TimeoutError) as problem:
        raise errors.ApiError(409, "Conflict", str(problem)) from None


async def _hold_lease(call: Call, hooks: ControlHooks, lease: leases.Lease) -> None:
    """Lends the clock until the connection ends, which it does however the holder ends."""
    if hooks.local:
        raise errors.ApiError(409, "Conflict", "containers run as real processes, in wall time")
    with lease.held():
        await call.start_stream(negotiation.JSON)
        await asyncio.Event().wait()


def _move_of(body: Object) -> leases.Move:
    match body:
        case {
            "until": int(until) | float(until),
            "seen": (int() | None) as seen,
            "clients": int(clients),
            "followers": int(followers),
            "has_socket_timeout": bool(has_socket_timeout),
        }:
            return leases.Move(until, seen, clients, followers, has_socket_timeout)
    raise errors.bad_request("expected until, seen, clients, followers and has_socket_timeout")


async def _step(body: Object, registry: Registry, lease: leases.Lease) -> None:
    match body:
        case {"until": int(until) | float(until), "seen": str(seen)} if _REVISION.fullmatch(seen):
            with _jumping(registry):
                await lease.step(until=until, seen_revision=int(seen))
        case _:
            raise errors.bad_request('expected {"until": SECONDS_SINCE_EPOCH, "seen": "REVISION"}')


def _end_container(body: Object, namespace: str, name: str, hooks: ControlHooks) -> None:
    if hooks.end_container is None:
        raise errors.not_modelled("containers in a cluster that runs no pods")
    match body.get("code", 0), body.get("container"):
        case int(code), (str() | None) as container:
            try:
                hooks.end_container(namespace, name, code, container)
            except (LookupError, ValueError) as problem:
                raise errors.bad_request(str(problem)) from None
        case _:
            raise errors.bad_request('expected {"code": NUMBER, "container": "NAME"}')


def _latest_end(body: Object, registry: Registry, hooks: ControlHooks) -> float:
    found, listed = [], body.get("containers")
    for each in listed if isinstance(listed, list) else [None]:
        match each:
            case [str(namespace), str(name), str(container)]:
                if pod := registry.get("pods", namespace, name):
                    found.append((pod, container))
            case _:
                raise errors.bad_request('expected {"containers": [["NS", "POD", "CONTAINER"]]}')
    return hooks.scripted_end(found)


async def _stacks(
    registry: Registry, hooks: ControlHooks, namespace: str, name: str, container: str
) -> Object:
    if (pod := registry.get("pods", namespace, name)) is None:
        raise errors.not_found("pods", name)
    return {"processes": await hooks.stacks(pod, container) if hooks.stacks else []}


def _body_of(call: Call) -> Object:
    try:
        body = orjson.loads(call.body or b"{}")
    except orjson.JSONDecodeError as problem:
        raise errors.bad_request(f"the body is not JSON: {problem}") from None
    if not isinstance(body, dict):
        raise errors.bad_request("the body must be a JSON object")
    return body

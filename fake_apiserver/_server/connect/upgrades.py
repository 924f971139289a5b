"""Checks a request to connect to a pod, and upgrades it to the protocol that it asks for."""

import asyncio
import functools
from collections.abc import Callable, Coroutine, Sequence

from aiohttp import web

from fake_apiserver._machinery import errors, fields, streams
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import options
from fake_apiserver._registry.registry import Registry
from fake_apiserver._registry.resources import RequestTarget
from fake_apiserver._server import calls, pods
from fake_apiserver._server.connect import port_forward, remote_command

_V4 = "v4.channel.k8s.io"
_V5 = "v5.channel.k8s.io"
_TUNNEL = "SPDY/3.1+portforward.k8s.io"
_STREAMS = ("stdin", "stdout", "stderr")

_Serve = Callable[[web.WebSocketResponse], Coroutine[None, None, None]]


async def answer(
    registry: Registry, node: streams.Node | None, call: calls.Call, target: RequestTarget
) -> web.StreamResponse:
    try:
        if target.subresource == "portforward":
            protocol, serve = _forward(registry, node, call, target)
        else:
            protocol, serve = _run(registry, node, call, target)
    except streams.KubeletError as error:
        return call.reply(str(error).encode(), code=error.code, content_type=calls.TEXT)
    except streams.Unreachable as address:
        raise errors.unclassified(f"error dialing backend: {_no_route(address)}") from None
    websocket = await call.start_websocket(protocol)
    # aiohttp cancels this handler when the client leaves. The session is shielded from that, so
    # that the client's last input still arrives and its command runs on, as on a real node.
    task = asyncio.create_task(serve(websocket))
    try:
        await asyncio.shield(task)
    finally:
        await task
    return websocket


def _run(
    registry: Registry, node: streams.Node | None, call: calls.Call, target: RequestTarget
) -> tuple[str, _Serve]:
    pod = registry.reader.get(target).obj
    container = pods.container_of(pod, options.text(call.query, "container"))
    node = _require_node(registry, node, pod, call)
    flags = {key: bool(options.flag(call.query, key)) for key in (*_STREAMS, "tty")}
    flags["stderr"] &= not flags["tty"]  # A terminal has one stream for both.
    wanted = streams.StreamOptions(container, **flags)
    try:
        if not any(flags[key] for key in _STREAMS):
            raise streams.KubeletError(
                400, "you must specify at least 1 of stdin, stdout, stderr\n"
            )
        if target.subresource == "attach":
            session = node.attach(pod, wanted)
        else:
            session = node.exec(pod, call.query.get("command", ()), wanted)
    except (streams.KubeletError, streams.Unreachable) as error:
        # For v4 the real server is a plain proxy, so the kubelet's error is the HTTP answer. For v5
        # it upgrades first and calls the kubelet afterwards, so the error comes as a Status.
        if _V5 not in _offered(call):
            raise
        path = f"{target.subresource}/{target.namespace}/{target.name}/{container}"
        session = functools.partial(_fail, _v5_message(error, path))
    protocol = _choose(call, (_V5, _V4))
    return protocol, functools.partial(remote_command.serve, session, wanted)


def _forward(
    registry: Registry, node: streams.Node | None, call: calls.Call, target: RequestTarget
) -> tuple[str, _Serve]:
    ports = _ports(call.query)
    pod = registry.reader.get(target).obj
    dial = _require_node(registry, node, pod, call).port_forward(pod)
    if (protocol := _choose(call, (_TUNNEL, _V4), default=_V4)) == _TUNNEL:
        return protocol, functools.partial(port_forward.serve_tunnel, dial)
    if not ports:
        raise streams.KubeletError(400, 'query parameter "port" is required\n')
    if 0 in ports:
        raise streams.KubeletError(400, 'port "0" must be > 0\n')
    return protocol, functools.partial(port_forward.serve_channels, dial, ports)


def _require_node(
    registry: Registry, node: streams.Node | None, pod: Object, call: calls.Call
) -> streams.Node:
    if not (name := pod["spec"].get("nodeName")):
        raise errors.bad_request(f"pod {pod['metadata']['name']} does not have a host assigned")
    if registry.get("nodes", "", name) is None:
        raise errors.not_found("pods", name)  # The real server names the wrong resource too.
    if "upgrade" not in call.header("Connection").lower():
        raise errors.bad_request("Upgrade request required")
    if node is None:
        raise errors.not_modelled("exec, attach and port-forward when it runs no pods")
    return node


def _offered(call: calls.Call) -> list[str]:
    return call.header("Sec-WebSocket-Protocol").replace(",", " ").split()


def _choose(call: calls.Call, spoken: Sequence[str], default: str = "") -> str:
    """Returns the subprotocol. Call it only after the checks of the pod.

    kubectl retries a refused WebSocket over SPDY, and prints only the second error. That must be
    the real cause, and not that SPDY is not modelled.
    """
    if call.method != "GET" or call.header("Upgrade").lower() != "websocket":
        raise errors.not_modelled(
            "SPDY outside a WebSocket, which kubectl used before 1.31 and falls back to when "
            "its WebSocket is refused, as by an API fault or a Role without `get`"
        )
    for protocol in _offered(call) or [default]:
        if protocol in spoken:
            return protocol
    raise errors.not_modelled(f"WebSocket protocols other than {' and '.join(spoken)}")


def _ports(query: options.Query) -> list[int]:
    texts = [text for given in query.get("ports", ()) for text in given.split(",")]
    for text in texts:
        is_number = text.isascii() and text.isdigit()
        if not is_number or len(text.lstrip("0")) > 5 or int(text[-5:]) >= 1 << 16:
            problem = "value out of range" if is_number else "invalid syntax"
            cause = f"strconv.ParseUint: parsing {fields.quote(text)}: {problem}"
            raise errors.bad_request(f"cannot convert to []int32: {cause}")
    if len(texts) > port_forward.MOST_PORTS:
        raise errors.bad_request(f"one WebSocket forwards {port_forward.MOST_PORTS} ports at most")
    return [int(text[-5:]) for text in texts]


def _no_route(address: Exception) -> str:
    return f"dial tcp {address}: connect: no route to host"


def _v5_message(error: Exception, path: str) -> str:
    if isinstance(error, streams.Unreachable):
        return f'error sending request: Post "https://{error}/{path}": {_no_route(error)}'
    return f"unable to upgrade connection: {str(error).strip()}"


async def _fail(message: str, _client: streams.Client) -> int:
    raise streams.SessionFailed(message)

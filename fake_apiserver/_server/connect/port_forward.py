"""Serves port-forward over a WebSocket, in either of two protocols.

channel.k8s.io, which Python clients speak, carries one connection for each port. kubectl tunnels
SPDY, which carries any number.
"""

import asyncio
import contextlib
import dataclasses
import functools
import socket
from collections.abc import Awaitable, Callable, Sequence

from aiohttp import web

from fake_apiserver._machinery import streams
from fake_apiserver._server.connect import spdy, websockets

MOST_PORTS = 128  # Each port takes two channels, and a channel's number is one byte.

_READ_BYTES = 32 * 1024
_TIME_TO_DELIVER = 1  # Real seconds, for what a client sent just before it left.


async def serve_channels(
    dial: streams.Dial, ports: Sequence[int], websocket: web.WebSocketResponse
) -> None:
    """Each port has an even channel for its data, and the next one for an error."""
    inboxes = {2 * position: websockets.Inbox() for position in range(len(ports))}

    async def send(channel: int, data: bytes) -> None:
        await websockets.send(websocket, bytes([channel]) + data)

    async def forward(channel: int, port: int) -> None:
        if error := await _relay(dial, port, inboxes[channel], functools.partial(send, channel)):
            await send(channel + 1, error)

    async def receive() -> None:
        async for message in websockets.messages(websocket):
            if inbox := inboxes.get(message[0]):
                await inbox.put(message[1:])
        for inbox in inboxes.values():
            inbox.close()
        await asyncio.sleep(_TIME_TO_DELIVER)

    for channel in range(2 * len(ports)):
        await send(channel, ports[channel // 2].to_bytes(2, "little"))
    forwarding = asyncio.gather(*map(forward, inboxes, ports))
    reading = asyncio.create_task(receive())
    reading.add_done_callback(lambda _: forwarding.cancel())
    try:
        await forwarding
    except asyncio.CancelledError:
        if not reading.done():
            raise
    finally:
        await websockets.close(websocket, reading)


async def serve_tunnel(dial: streams.Dial, websocket: web.WebSocketResponse) -> None:
    tunnel, decoder = _Tunnel(dial, websocket), spdy.Decoder()
    try:
        with contextlib.suppress(spdy.Malformed):
            async for message in websockets.messages(websocket):
                for frame in decoder.feed(message):
                    await tunnel.take(frame)
    finally:
        tunnel.end()
        await websocket.close()


@dataclasses.dataclass
class _Connection:
    inbox: websockets.Inbox
    task: asyncio.Task[None]


class _Tunnel:
    """For each connection, the client opens a stream for an error and one for the data."""

    def __init__(self, dial: streams.Dial, websocket: web.WebSocketResponse) -> None:
        self._dial = dial
        self._send = functools.partial(websockets.send, websocket)
        self._encoder = spdy.Encoder()
        # By the request's ID, until its data stream is opened.
        self._error_streams: dict[str, int] = {}
        self._connections: dict[int, _Connection] = {}  # By the data stream.

    async def take(self, frame: spdy.Frame) -> None:
        match frame:
            case spdy.Ping():
                await self._send(spdy.pong(frame))
            case spdy.Open():
                await self._open(frame)
            case spdy.Data() if connection := self._connections.get(frame.stream):
                await connection.inbox.put(frame.data)
                if frame.is_last:
                    connection.inbox.close()
            case spdy.Reset() if connection := self._connections.get(frame.stream):
                # Data that came just before the reset must still reach the pod.
                connection.inbox.close()
                asyncio.get_running_loop().call_later(_TIME_TO_DELIVER, connection.task.cancel)

    def end(self) -> None:
        for connection in self._connections.values():
            connection.task.cancel()

    async def _open(self, frame: spdy.Open) -> None:
        kind, request, port = (
            frame.headers.get(key, "") for key in ("streamtype", "requestid", "port")
        )
        is_port = port.isdecimal() and len(port) < 6 and 0 < int(port) < 1 << 16
        if not (
            is_port and (kind == "error" or (kind == "data" and request in self._error_streams))
        ):
            await self._send(spdy.refusal(frame.stream))
            return
        await self._send(self._encoder.acceptance(frame.stream))
        if kind == "error":
            self._error_streams[request] = frame.stream
            return
        inbox, error_stream = websockets.Inbox(), self._error_streams.pop(request)
        task = asyncio.create_task(self._forward(int(port), inbox, frame.stream, error_stream))
        self._connections[frame.stream] = _Connection(inbox, task)

    async def _forward(
        self, port: int, inbox: websockets.Inbox, stream: int, error_stream: int
    ) -> None:
        error = b""
        try:
            error = await _relay(
                self._dial, port, inbox, lambda data: self._send(spdy.data(stream, data))
            )
        finally:
            self._connections.pop(stream, None)
            await self._send(spdy.data(error_stream, error, is_last=True))
            await self._send(spdy.data(stream, b"", is_last=True))


async def _relay(
    dial: streams.Dial,
    port: int,
    inbox: websockets.Inbox,
    send: Callable[[bytes], Awaitable[None]],
) -> bytes:
    """Copies both ways until the pod's side ends. Returns the error, if it cannot connect."""
    loop = asyncio.get_running_loop()

    async def deliver(connection: socket.socket) -> None:
        with contextlib.suppress(OSError), contextlib.closing(inbox):
            while data := await inbox.get():
                await loop.sock_sendall(connection, data)
            connection.shutdown(socket.SHUT_WR)

    with contextlib.closing(inbox):
        try:
            connection = await dial(port)
        except streams.SessionFailed as failure:
            return str(failure).encode()
        with connection:
            connection.setblocking(False)
            delivering = asyncio.create_task(deliver(connection))
            try:
                with contextlib.suppress(ConnectionError):
                    while data := await loop.sock_recv(connection, _READ_BYTES):
                        await send(data)
            finally:
                delivering.cancel()
                # The loop must stop polling the socket before it is closed.
                await asyncio.wait([delivering])
    return b""

"""Exec and attach, by v4 and v5 of channel.k8s.io: each message begins with its stream's number."""

import asyncio
import contextlib
from collections.abc import Callable

import orjson
from aiohttp import web

from fake_apiserver._machinery import errors, streams
from fake_apiserver._machinery.objects import Object
from fake_apiserver._server.connect import websockets

_STDIN = 0
_STATUS = 3
_RESIZE = 4
_END_OF_STDIN = bytes([255, _STDIN])  # Only in v5.
_MESSAGE_BYTES = 32 * 1024


async def serve(
    session: streams.Session, options: streams.StreamOptions, websocket: web.WebSocketResponse
) -> None:
    client = _Client(websocket, options)
    reading = asyncio.create_task(client.receive())
    try:
        # An empty message tells the client that the streams are ready.
        await websockets.send(websocket, bytes([min(client.outputs, default=_STATUS)]))
        try:
            status = _status_of(await session(client))
        except streams.SessionFailed as failure:
            status = errors.internal(str(failure)).to_status()
            del status["kind"], status["apiVersion"]
        await websockets.send(websocket, bytes([_STATUS]) + orjson.dumps(status))
    finally:
        await websockets.close(websocket, reading)


def _status_of(code: int) -> Object:
    if not code:
        return {"metadata": {}, "status": "Success"}
    cause = f"command terminated with exit code {code}"
    return {
        "metadata": {},
        "status": "Failure",
        "message": f"command terminated with non-zero exit code: {cause}",
        "reason": "NonZeroExitCode",
        "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
    }


class _Client:
    """A `streams.Client`."""

    def __init__(self, websocket: web.WebSocketResponse, options: streams.StreamOptions) -> None:
        asked = {streams.STDOUT: options.stdout, streams.STDERR: options.stderr}
        self.outputs = [stream for stream, is_asked in asked.items() if is_asked]
        self._websocket = websocket
        self._is_tty = options.tty
        self._input = websockets.Inbox()
        self._is_gone = asyncio.Event()
        self._size: tuple[int, int] | None = None
        self._resize: Callable[[int, int], None] | None = None
        if not options.stdin:
            self._input.close()

    async def receive(self) -> None:
        can_end_stdin = str(self._websocket.ws_protocol).startswith("v5.")
        try:
            async for message in websockets.messages(self._websocket):
                if message[0] == _STDIN:
                    await self._input.put(message[1:])
                elif message[0] == _RESIZE:
                    self._note_size(message[1:])
                elif message == _END_OF_STDIN and can_end_stdin:
                    self._input.close()
        finally:
            self._input.close()
            self._is_gone.set()

    async def read(self) -> bytes:
        return await self._input.get()

    async def write(self, stream: int, data: bytes) -> None:
        stream = streams.STDOUT if self._is_tty else stream
        if stream not in self.outputs:
            return
        for start in range(0, len(data), _MESSAGE_BYTES):
            piece = data[start : start + _MESSAGE_BYTES]
            await websockets.send(self._websocket, bytes([stream]) + piece)

    async def wait_until_gone(self) -> None:
        await self._is_gone.wait()

    def follow_size(self, resize: Callable[[int, int], None]) -> None:
        self._resize = resize
        if self._size:
            resize(*self._size)

    def _note_size(self, text: bytes) -> None:
        with contextlib.suppress(ValueError, AttributeError, KeyError, TypeError):
            size = {key.lower(): int(value) % 65536 for key, value in orjson.loads(text).items()}
            self._size = size["height"], size["width"]
        if self._size and self._resize:
            self._resize(*self._size)

"""Reads, writes and closes a WebSocket whose client may leave at any time."""

import asyncio
import collections
import contextlib
from collections.abc import AsyncIterator

from aiohttp import WSMsgType, web

_MOST_CHUNKS = 16
_CLOSE_TIMEOUT = 10


async def messages(websocket: web.WebSocketResponse) -> AsyncIterator[bytes]:
    """Yields what the client sends, until it leaves. Text counts as its bytes."""
    with contextlib.suppress(ConnectionError):  # The answer to a ping can meet a closed socket.
        async for message in websocket:
            if message.type in (WSMsgType.BINARY, WSMsgType.TEXT) and (data := message.data):
                yield data.encode() if isinstance(data, str) else data


async def send(websocket: web.WebSocketResponse, data: bytes) -> None:
    """Drops the data if the client has left, which `messages` then finds."""
    with contextlib.suppress(ConnectionError):
        await websocket.send_bytes(data)


async def close(websocket: web.WebSocketResponse, reading: asyncio.Task[None]) -> None:
    """Reads on up to the client's own close frame.

    A socket that is closed with input unread is reset, and the client could lose the last output.
    """
    reading.cancel()
    await asyncio.wait([reading])
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_CLOSE_TIMEOUT):
            await websocket.close()


class Inbox:
    """A bounded queue of bytes that can be closed, which `asyncio.Queue` cannot before 3.13."""

    def __init__(self) -> None:
        self._chunks: collections.deque[bytes] = collections.deque()
        self._is_closed = False
        self._changed = asyncio.Event()

    async def put(self, data: bytes) -> None:
        while len(self._chunks) >= _MOST_CHUNKS and not self._is_closed:
            await self._changed.wait()
        if data and not self._is_closed:
            self._chunks.append(data)
            self._wake()

    async def get(self) -> bytes:
        """Returns b"" once it is closed and empty."""
        while not self._chunks and not self._is_closed:
            await self._changed.wait()
        self._wake()
        return self._chunks.popleft() if self._chunks else b""

    def close(self) -> None:
        self._is_closed = True
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()

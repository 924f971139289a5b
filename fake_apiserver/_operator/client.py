"""The operator's way to the API server."""

import asyncio
import contextlib
import dataclasses
import socket
import ssl
from collections.abc import Mapping
from typing import Any

import aiohttp
import orjson

from fake_apiserver._machinery import errors
from fake_apiserver._machinery.objects import Object

_USER_AGENT = "dist-test-operator"
_TIMEOUT = aiohttp.ClientTimeout(total=60)
_TURNS_TO_CLOSE = 100  # Of the event loop; it takes a handful.


@dataclasses.dataclass(frozen=True)
class Endpoint:
    url: str
    tls: ssl.SSLContext
    headers: Mapping[str, str]


class _Connector(aiohttp.TCPConnector):
    """Can cut its connections. A TLS goodbye that is under way would outlast the loop."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__(ssl=tls, limit=0)
        self._sockets: set[socket.socket] = set()
        self._lent: list[aiohttp.connector.Connection] = []

    async def connect(self, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*args, **kwargs)
        self._lent = [connection, *(each for each in self._lent if each.protocol is not None)]
        endpoint = connection.transport and connection.transport.get_extra_info("socket")
        if endpoint and endpoint not in self._sockets:
            self._sockets = {endpoint, *self._open_sockets()}
        return connection

    async def cut(self) -> None:
        # A cancelled kopf drops replies unread, whose connections would complain when collected.
        for connection in self._lent:
            connection.close()
        await self.close()
        for each in self._open_sockets():
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        for _ in range(_TURNS_TO_CLOSE):
            if self._open_sockets():
                await asyncio.sleep(0)

    def _open_sockets(self) -> list[socket.socket]:
        return [each for each in self._sockets if each.fileno() >= 0]


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self.url = endpoint.url.rstrip("/")
        self._headers = {"User-Agent": _USER_AGENT, **endpoint.headers}
        self._connections = _Connector(endpoint.tls)
        self._session = self.open_session()

    def open_session(
        self, reply_class: type[aiohttp.ClientResponse] = aiohttp.ClientResponse
    ) -> aiohttp.ClientSession:
        """Returns a session for its caller to close, on this client's connections."""
        return aiohttp.ClientSession(
            connector=self._connections,
            connector_owner=False,
            headers=self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_TIMEOUT,
            response_class=reply_class,
        )

    async def aclose(self) -> None:
        await self._session.close()
        await self._connections.cut()

    async def request(self, method: str, path: str, body: Object | None = None) -> Object:
        """Returns the reply. Every failure, of the network too, is an `ApiError`."""
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            async with self._session.request(
                method,
                self.url + path,
                data=None if body is None else orjson.dumps(body),
                headers={"Content-Type": media_type},
            ) as response:
                content = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            why = str(error) or type(error).__name__
            raise errors.ApiError(503, "", f"{method} {path}: {why}") from error
        try:
            reply: Object = orjson.loads(content)
        except orjson.JSONDecodeError:
            code = 502 if response.ok else response.status
            raise errors.ApiError(code, "", content.decode(errors="replace")) from None
        if not response.ok:
            message = reply.get("message", "")
            raise errors.ApiError(response.status, reply.get("reason", ""), message)
        return reply

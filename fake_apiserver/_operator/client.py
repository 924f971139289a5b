"""The operator's way to the API server."""

import asyncio
import contextlib
import dataclasses
import http
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import aiohttp
import orjson

from fake_apiserver._job_framework.decisions import JobEvent
from fake_apiserver._job_framework.resources import ApiResource
from fake_apiserver._machinery import errors
from fake_apiserver._machinery.objects import Object

USER_AGENT = "dist-test-operator"
_TURNS_TO_CLOSE = 100  # Of the event loop; it takes a handful.

# Takes a request's method, path, headers and body, and gives the status code and body of the reply.
Exchange: TypeAlias = Callable[[str, str, Mapping[str, str], bytes], Awaitable[tuple[int, bytes]]]
# Creates an object without a request if it can, and tells whether it has.
Shortcut: TypeAlias = Callable[[ApiResource, Object], Awaitable[bool]]


@dataclasses.dataclass(frozen=True)
class Endpoint:
    """Where the API server is, and how to talk to it.

    Attributes:
        transport: TLS, or the path of a Unix socket that serves plain HTTP.
        exchange: Stands in for a connection, for all but lists and watches.
        create: Is tried before a request to create an object.
        record: Is tried before a request to post an Event, given its object and its source.
        timeout: Real seconds to wait for a reply.
    """

    url: str
    transport: ssl.SSLContext | Path
    headers: Mapping[str, str]
    exchange: Exchange | None = None
    create: Shortcut | None = None
    record: Callable[[Object, str, JobEvent], bool] | None = None
    timeout: float = 60


class _Connector(aiohttp.BaseConnector):
    """Can drop its connections at once, as an orderly TLS shutdown would outlast the loop."""

    def __init__(self, **options: Any) -> None:
        super().__init__(limit=0, **options)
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


class _TlsConnector(_Connector, aiohttp.TCPConnector):
    pass


class _UnixConnector(_Connector, aiohttp.UnixConnector):
    pass


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self.url = endpoint.url.rstrip("/")
        self._headers = {"User-Agent": USER_AGENT, **endpoint.headers}
        self._timeout = endpoint.timeout
        way = endpoint.transport
        self._connections = (
            _UnixConnector(path=str(way)) if isinstance(way, Path) else _TlsConnector(ssl=way)
        )
        self._session = self.open_session()
        self._create = endpoint.create
        self._record = endpoint.record
        self._exchange = endpoint.exchange or self._send

    def open_session(self) -> aiohttp.ClientSession:
        """Returns a session for its caller to close, on this client's connections."""
        return aiohttp.ClientSession(
            connector=self._connections,
            connector_owner=False,
            headers=self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=self._timeout),
        )

    async def aclose(self) -> None:
        await self._session.close()
        await self._connections.cut()

    async def create_directly(self, resource: ApiResource, obj: Object) -> bool:
        """Returns False if the object still has to be created with a request."""
        return self._create is not None and await self._create(resource, obj)

    def record_directly(self, about: Object, source: str, event: JobEvent) -> bool:
        """Returns False if the Event still has to be posted with a request."""
        return self._record is not None and self._record(about, source, event)

    async def request(self, method: str, path: str, body: Object | None = None) -> Object:
        """Returns the reply. Every failure, of the network too, is an `ApiError`."""
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {**self._headers, "Content-Type": media_type}
        try:
            async with asyncio.timeout(self._timeout):
                code, content = await self._exchange(
                    method, path, headers, b"" if body is None else orjson.dumps(body)
                )
        except (aiohttp.ClientError, OSError) as error:
            why = str(error) or type(error).__name__
            raise errors.ApiError(503, "", f"{method} {path}: {why}") from error
        is_refused = code >= http.HTTPStatus.BAD_REQUEST
        try:
            reply: Object = orjson.loads(content)
        except orjson.JSONDecodeError:
            text = content.decode(errors="replace")
            raise errors.ApiError(code if is_refused else 502, "", text) from None
        if is_refused:
            raise errors.ApiError(code, reply.get("reason", ""), reply.get("message", ""))
        return reply

    async def _send(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, bytes]:
        sending = self._session.request(method, self.url + path, data=body or None, headers=headers)
        async with sending as response:
            return response.status, await response.read()

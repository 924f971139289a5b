"""Sends requests to the API server, and retries those that may succeed later."""

import asyncio
import contextlib
import dataclasses
import http
import itertools
import math
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import TypeVar

import aiohttp
import orjson

from dist_test import _errors
from dist_test._api import access, objects, proxies, resources
from dist_test._values import Object

# What a connection that breaks, or goes silent, raises.
BROKEN = (aiohttp.ClientError, OSError)
# Only the embedded cluster sends it. Its value says how pods run.
EMBEDDED_HEADER = "X-Dist-Test-Cluster"

_T = TypeVar("_T")

_JSON = "application/json, */*"
_MOST_CALLS_AT_ONCE = 16
_MOST_RENEWALS = 4
_PAGE_SIZE = 500
# All in real seconds.
_ANSWER_TIMEOUT = 70  # The server gives up by itself at 60.
_SHORTEST_ANSWER_TIMEOUT = 1
_FIRST_ANSWER_TIMEOUT = 15
_CONNECT_TIMEOUT = 10
_PATIENCE_AT_FIRST_CONTACT = 1.5
_PATIENCE_BEFORE_A_SUCCESS = 15
# The embedded cluster does not restart, so there is less point in waiting for it.
_PATIENCE_WHEN_EMBEDDED = 15
_LONGEST_PAUSE = 3

_RETRIED_CODES = frozenset({408, 429, 500, 502, 503, 504})
_WARNING = re.compile(r'\d+ \S+ "(.*)"')


@dataclasses.dataclass(frozen=True)
class Answer:
    body: Object
    headers: Mapping[str, str]
    warnings: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class _Request:
    method: str
    path: str
    query: Mapping[str, str] | None
    body: object
    silence: float
    accept: str = _JSON


class Transport:
    """The requests of one connection. It belongs to one event loop.

    Attributes:
        is_embedded: Whether the server has shown itself to be the embedded cluster.

    Args:
        patience: For how many seconds a failing request is retried.
    """

    def __init__(self, credentials: access.Credentials, patience: float) -> None:
        self.server = credentials.server
        self._patience = patience
        # Half, so that a request whose reply is lost is sent again.
        self._answer_timeout = min(max(patience / 2, _SHORTEST_ANSWER_TIMEOUT), _ANSWER_TIMEOUT)
        self._credentials = credentials
        self._root = "http://localhost" if credentials.socket_path else self.server
        self._session: aiohttp.ClientSession | None = None
        self._calls = asyncio.Semaphore(_MOST_CALLS_AT_ONCE)
        self._outages: dict[str, tuple[float, float]] = {}
        self.is_embedded = False
        self._most_patience: float = _PATIENCE_AT_FIRST_CONTACT

    async def close(self) -> None:
        self._credentials.close()
        if self._session is not None:
            await self._session.close()

    async def call(
        self, method: str, path: str, body: object = None, query: Mapping[str, str] | None = None
    ) -> Object:
        return (await self.exchange(method, path, body, query)).body

    async def call_slow(self, path: str, body: Object, *, seconds: float) -> Object:
        """Posts a request that may rightly go unanswered for that long."""
        return (await self._exchange(_Request("POST", path, None, body, seconds))).body

    async def find(self, path: str) -> Object | None:
        """Gets an object that may not exist."""
        try:
            return await self.call("GET", path)
        except _errors.ApiError as error:
            if error.code == http.HTTPStatus.NOT_FOUND:
                return None
            raise

    async def list(
        self, resource: resources.Resource, namespace: str, query: Mapping[str, str]
    ) -> Object:
        """Returns a whole list, read in pages, whose items name their kind."""
        path = resource.path(namespace)
        last, found = await self.collect(path, query, lambda page: objects.items(page, "items"))
        kind = {"apiVersion": resource.api_version, "kind": resource.kind}
        return {**last, "items": [kind | item for item in found]}

    async def collect(
        self,
        path: str,
        query: Mapping[str, str],
        take: Callable[[Object], Sequence[_T]],
        *,
        accept: str = _JSON,
    ) -> tuple[Object, Sequence[_T]]:
        """Reads a list in pages. Returns the last page, and what was taken from them all."""
        paged = {**query, "limit": str(_PAGE_SIZE)}
        page = await self.get_as(accept, path, paged)
        found = [*take(page)]
        while token := objects.text(page, "metadata", "continue"):
            try:
                page = await self.get_as(accept, path, {**paged, "continue": token})
            except _errors.ApiError as error:
                if error.code != http.HTTPStatus.GONE:
                    raise
                page, found = await self.get_as(accept, path, query), []
            found += take(page)
        return page, found

    async def get_as(self, accept: str, path: str, query: Mapping[str, str]) -> Object:
        return (
            await self._exchange(_Request("GET", path, query, None, self._silence, accept))
        ).body

    async def exchange(
        self, method: str, path: str, body: object = None, query: Mapping[str, str] | None = None
    ) -> Answer:
        """Sends a request. A write whose reply is lost is sent again, so it may land twice."""
        return await self._exchange(_Request(method, path, query, body, self._silence))

    @property
    def _silence(self) -> float:
        is_first = self._most_patience == _PATIENCE_AT_FIRST_CONTACT
        return min(self._answer_timeout, _FIRST_ANSWER_TIMEOUT if is_first else math.inf)

    async def _exchange(self, request: _Request) -> Answer:
        async with self._calls:
            response = await self._send(request, whole=True)
            content = await response.read()
        try:
            parsed = orjson.loads(content or b"{}")
        except orjson.JSONDecodeError:
            parsed = None
        if not isinstance(parsed, dict):
            problem = (
                f"answered {request.method} {request.path} with something other than a JSON object"
            )
            raise _errors.ClusterError(f"{self.server} {problem}. Is it a Kubernetes API server?")
        headers = response.headers.getall("Warning", ())
        warnings = (match[1].replace('\\"', '"') for match in map(_WARNING.match, headers) if match)
        return Answer(parsed, response.headers, tuple(warnings))

    @contextlib.asynccontextmanager
    async def stream(
        self, path: str, query: Mapping[str, str], *, silence: float
    ) -> AsyncIterator[aiohttp.StreamReader]:
        """Opens a watch or a log. Reading raises one of BROKEN after `silence` seconds of it.

        Only throttling and an expired token are retried: the caller knows how to resume.
        """
        async with await self._send(
            _Request("GET", path, query, None, silence), whole=False
        ) as got:
            yield got.content

    async def _send(self, request: _Request, *, whole: bool) -> aiohttp.ClientResponse:
        renewals = 0
        for attempt in itertools.count():
            pause, sent_at = backoff(attempt), time.monotonic()
            try:
                current = await self._credentials.current(request.silence)
                response = await self._send_once(request, current)
                if whole or not response.ok:
                    content = await response.read()
            except (access.Outage, *BROKEN) as error:
                failure = error if isinstance(error, access.Outage) else self._unreachable(error)
                is_hopeful, failing = whole and is_transient(failure), self.server
            else:
                failing = f"{request.method} {request.path} {whole=}"
                self._outages.pop(self.server, None)
                if response.status < http.HTTPStatus.MULTIPLE_CHOICES:
                    self._outages.pop(failing, None)
                    return response
                failure = self._refusal(
                    request, response.status, content if not response.ok else b""
                )
                response.release()
                is_throttled = response.status == http.HTTPStatus.TOO_MANY_REQUESTS
                is_hopeful = is_throttled or (whole and is_transient(failure))
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = max(pause, min(int(asked), self._patience, self._most_patience))
                if response.status == http.HTTPStatus.UNAUTHORIZED:
                    self._credentials.forget(current)
                    renewals += 1
                    is_hopeful = renewals <= _MOST_RENEWALS
            patience = min(self._patience, self._most_patience)
            if not is_hopeful or (
                self._length_of_outage(failing, sent_at, pause) > patience and attempt > 0
            ):
                break
            await asyncio.sleep(pause)
        raise failure

    def _length_of_outage(self, failing: str, sent_at: float, pause: float) -> float:
        """Counts across requests, so that each new one does not wait out the same outage again."""
        now = time.monotonic()
        began, over_at = self._outages.get(failing, (sent_at, now))
        began = began if now <= over_at else sent_at
        self._outages[failing] = (began, now + pause + _ANSWER_TIMEOUT + _CONNECT_TIMEOUT)
        return now - began

    async def _send_once(self, request: _Request, current: access.Access) -> aiohttp.ClientResponse:
        credentials = self._credentials
        headers = [("Accept", request.accept), ("User-Agent", "dist-test")]
        headers += current.headers
        if request.body is not None:
            patch = "json-patch+" if isinstance(request.body, list) else "merge-patch+"
            form = "apply-patch+yaml" if "force" in (request.query or {}) else f"{patch}json"
            form = form if request.method == "PATCH" else "json"
            headers.append(("Content-Type", f"application/{form}"))
        self._session = self._session or _open_session(credentials)
        response = await self._session.request(
            request.method,
            self._root + request.path,
            params=request.query,
            data=None if request.body is None else orjson.dumps(request.body),
            ssl=current.tls,
            server_hostname=credentials.tls_server_name
            if self._root.startswith("https:")
            else None,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT, sock_read=request.silence),
            **proxies.request_options(credentials.proxy, self._root, headers),
        )
        self.is_embedded |= EMBEDDED_HEADER in response.headers
        earned = math.inf if response.ok else _PATIENCE_BEFORE_A_SUCCESS
        self._most_patience = (
            _PATIENCE_WHEN_EMBEDDED if self.is_embedded else max(self._most_patience, earned)
        )
        return response

    def _unreachable(self, error: BaseException) -> _errors.ClusterError:
        cause = getattr(error, "os_error", error)
        reason, is_final = str(cause) or "no answer", isinstance(error, aiohttp.InvalidURL)
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            reason, is_final = str(error.certificate_error), True
        elif isinstance(error, aiohttp.ClientHttpProxyError):
            reason = f"the proxy answers {error.status} {error.message}"
            is_final = error.status not in _RETRIED_CODES
        elif isinstance(cause, ConnectionRefusedError | FileNotFoundError):
            reason = "connection refused"
        elif isinstance(error, TimeoutError):
            reason = "no answer"
        through = f" through {proxy.url}" if (proxy := self._credentials.proxy) else ""
        message = f"Cannot reach the cluster at {self.server}{through}: {reason}"
        return _errors.ClusterError(message) if is_final else access.Outage(message)

    def _refusal(self, request: _Request, code: int, content: bytes) -> _errors.ApiError:
        try:
            status = objects.mapping(orjson.loads(content))
        except orjson.JSONDecodeError:
            status = {}
        message = objects.text(status, "message") or content[:300].decode(errors="replace").strip()
        if code == http.HTTPStatus.UNAUTHORIZED:
            message = f"{self.server} refuses the credentials (401 Unauthorized). Log in again."
        elif code in _RETRIED_CODES or not status:
            message = (
                f"{self.server} answers {request.method} {request.path} with {code}: {message}"
            )
        return _errors.ApiError(message, code, status)


def is_transient(error: BaseException) -> bool:
    """Tells an outage, which is worth waiting out, from a final refusal."""
    if isinstance(error, _errors.ApiError):
        return error.code in _RETRIED_CODES
    return isinstance(error, access.Outage)


def backoff(failures: int) -> float:
    """Returns how long to pause after that many failures in a row, counted from 0."""
    return min(0.05 * 2.0 ** min(failures, 10), _LONGEST_PAUSE)


def _open_session(credentials: access.Credentials) -> aiohttp.ClientSession:
    connector = (
        aiohttp.UnixConnector(str(credentials.socket_path), limit=0)
        if credentials.socket_path
        else proxies.connector(credentials.proxy)
    )
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())

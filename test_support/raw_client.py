"""A bare HTTP client for any cluster, which shows answers exactly as they came.

It only waits out a real server that is still filling its cache, as for a new or changed CRD.
"""

import base64
import contextlib
import dataclasses
import functools
import http.client
import json
import ssl
import time
import urllib.parse
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

_TIMEOUT_SECONDS = 60
_POLL_SECONDS = 60  # The real garbage collector looks for new kinds every 30 s.


@dataclasses.dataclass(frozen=True)
class Answer:
    code: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


class RawClient:
    """Talks to the first cluster of a kubeconfig, with the first user's token."""

    def __init__(self, kubeconfig: str | Path) -> None:
        config = yaml.load(Path(kubeconfig).read_text(), yaml.CSafeLoader)
        cluster = config["clusters"][0]["cluster"]
        self._address = urllib.parse.urlsplit(cluster["server"]).netloc
        token = config["users"][0]["user"]["token"]
        self.headers = {"Authorization": f"Bearer {token}", "User-Agent": "raw-client"}
        self._tls = _trusting(cluster["certificate-authority-data"])
        self._kept: http.client.HTTPSConnection | None = None

    @contextlib.contextmanager
    def keeping_alive(self) -> Iterator[None]:
        """Saves a handshake for each call of `request`. They must then come one at a time."""
        with contextlib.closing(self.connect()) as self._kept:
            try:
                yield
            finally:
                self._kept = None

    def request(
        self, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Answer:
        """Sends bytes as they are and any other body as JSON. No status is an error."""
        with contextlib.ExitStack() as stack:
            connection = self._kept or stack.enter_context(contextlib.closing(self.connect()))
            response = stack.enter_context(self._send(connection, method, path, body, headers))
            return Answer(response.status, response.headers, response.read())

    @contextlib.contextmanager
    def open(
        self, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        """Like `request`, but leaves the response to be read as a stream."""
        with (
            contextlib.closing(self.connect()) as connection,
            self._send(connection, method, path, body, headers) as response,
        ):
            yield response

    def connect(self) -> http.client.HTTPSConnection:
        """Returns a connection for the caller to keep alive. Its requests need `headers`."""
        return http.client.HTTPSConnection(
            self._address, context=self._tls, timeout=_TIMEOUT_SECONDS
        )

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Returns the JSON answer of a request that must succeed."""
        answer = self.request(method, path, body)
        if answer.code >= http.HTTPStatus.BAD_REQUEST:
            raise AssertionError(f"{method} {path}: {answer.code} {answer.body!r}")
        return answer.json

    def poll(
        self,
        done: Callable[[Answer], object],
        method: str,
        path: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> Answer:
        """Repeats a harmless request until `done` holds, as real servers work through caches."""
        deadline, pause = time.monotonic() + _POLL_SECONDS, 0.005
        while not done(answer := self.request(method, path, body, headers)):
            if time.monotonic() > deadline:
                raise TimeoutError(f"Gave up on {path}; last: {answer.code} {answer.body!r}")
            time.sleep(pause)
            pause = min(pause * 2, 0.25)
        return answer

    def _send(
        self,
        connection: http.client.HTTPSConnection,
        method: str,
        path: str,
        body: object,
        headers: Mapping[str, str] | None,
    ) -> http.client.HTTPResponse:
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        all_headers = dict(self.headers)
        if payload is not None:
            all_headers["Content-Type"] = (
                "application/merge-patch+json" if method == "PATCH" else "application/json"
            )
        deadline = time.monotonic() + _POLL_SECONDS
        while True:
            connection.request(method, path, payload, {**all_headers, **(headers or {})})
            response = connection.getresponse()
            if not _is_too_early(response) or time.monotonic() > deadline:
                return response
            response.read()
            time.sleep(0.05)


@functools.cache  # The embedded clusters of a process share their certificate.
def _trusting(authority_data: str) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=base64.b64decode(authority_data).decode())


def _is_too_early(response: http.client.HTTPResponse) -> bool:
    is_refused = response.status == http.HTTPStatus.TOO_MANY_REQUESTS
    return is_refused and b"storage is (re)initializing" in response.peek()

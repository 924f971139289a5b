"""What it takes to be let in by a server, and how that is kept fresh."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import functools
import math
import os
import ssl
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dist_test import _errors
from dist_test._api import proxies

# How often files that may be rotated, such as a pod's token, are read again, as in client-go.
REREAD_SECONDS = 60
_LONGEST_PAUSE_AFTER_A_FAILURE = 10


class Outage(_errors.ClusterError):
    """The server cannot be reached, or a source of credentials that has worked now fails."""


@dataclasses.dataclass(frozen=True, eq=False)
class Access:
    """What a request presents, until `expires` in seconds since the epoch."""

    tls: ssl.SSLContext
    headers: Sequence[tuple[str, str]] = dataclasses.field(repr=False)
    expires: float

    def __post_init__(self) -> None:
        for name, value in self.headers:
            if not value.isprintable():
                raise _errors.ClusterError(f"The credentials put a control character in {name}.")


@dataclasses.dataclass(eq=False)
class Credentials:
    """The way to one server, and access to it that is renewed when it expires or is refused.

    The first access is fetched at once, so that a login prompt comes before any other output
    and a broken setup fails fast. Later failures count as outages.

    Attributes:
        fetch: Gets new access or raises ClusterError. It may run a program or use the network.
        socket_path: Of a Unix socket on which the same server speaks plain HTTP.
        close: Ends a `fetch` that is under way.
    """

    server: str
    fetch: Callable[[], Access]
    proxy: proxies.Proxy | None
    tls_server_name: str | None = None
    socket_path: Path | None = None
    close: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        self._access = self.fetch()
        self._refused: Access | None = None
        self._renewal: concurrent.futures.Future[str | None] | None = None
        self._failures = 0
        self._next_renewal = 0.0

    async def current(self, timeout: float) -> Access:
        """Returns valid access or raises Outage. Requests that need a renewal share one."""
        if self._access is not self._refused and time.time() < self._access.expires:
            return self._access
        if self._renewal is None or time.monotonic() >= self._next_renewal:
            self._renewal, self._next_renewal = concurrent.futures.Future(), math.inf
            self._renewal.set_running_or_notify_cancel()  # So that no one waiter can cancel it.
            # An executor's thread would keep the process from exiting while a plugin hangs.
            threading.Thread(target=self._renew, args=[self._renewal], daemon=True).start()
        try:
            failure = await asyncio.wait_for(asyncio.wrap_future(self._renewal), timeout)
        except TimeoutError:
            failure = f"The credentials for {self.server} are still being renewed."
        if failure is not None:
            raise Outage(failure)
        return self._access

    def forget(self, refused: Access) -> None:
        """Marks access that got a 401 for renewal, unless it has been replaced already."""
        if refused is self._access:
            self._refused = refused

    def _renew(self, renewal: concurrent.futures.Future[str | None]) -> None:
        try:
            self._access = self.fetch()
        except Exception as error:
            self._failures += 1
            pause = min(0.1 * self._failures**2, _LONGEST_PAUSE_AFTER_A_FAILURE)
            self._next_renewal = time.monotonic() + pause
            renewal.set_result(str(error))
        else:
            self._failures, self._next_renewal = 0, 0.0
            renewal.set_result(None)


def tls_builder() -> Callable[..., ssl.SSLContext]:
    """Returns a `tls_context` that keeps its last result, as connections are pooled by context."""

    @functools.lru_cache(maxsize=1)
    def build(
        authority: bytes, certificate: bytes = b"", key: bytes = b"", *, verify: bool = True
    ) -> ssl.SSLContext:
        if authority and verify and not certificate:
            return _trusting(authority)
        return tls_context(authority, certificate, key, verify=verify)

    return build


@functools.lru_cache(maxsize=1)
def _trusting(authority: bytes) -> ssl.SSLContext:
    """It holds no secret and reads no file, so one test's connection can leave it to the next."""
    return tls_context(authority)


def tls_context(
    authority: bytes, certificate: bytes = b"", key: bytes = b"", *, verify: bool = True
) -> ssl.SSLContext:
    """Builds a context from PEM texts. With no authority it trusts the system's."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Go trusts any certificate that it is given. OpenSSL by default trusts only a root.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if not verify:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif authority:
            tls.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        else:
            tls.load_default_certs()
    except (ValueError, ssl.SSLError):
        raise _errors.ClusterError("The certificate-authority is no PEM certificate.") from None
    if certificate:
        try:
            with _nameless_file(certificate) as chain, _nameless_file(key) as private:
                tls.load_cert_chain(chain, private, password="")  # With none, OpenSSL prompts.
        except OSError as error:
            problem = "are not a matching pair in PEM, with no passphrase"
            raise _errors.ClusterError(
                f"The client certificate and its key {problem}: {error}"
            ) from None
    return tls


@contextlib.contextmanager
def _nameless_file(content: bytes) -> Iterator[str]:
    """Yields a path for `ssl`, which reads keys only from files. No crash leaves it behind."""
    with (
        os.fdopen(os.memfd_create("pem"), "w+b")
        if hasattr(os, "memfd_create")
        else tempfile.TemporaryFile()
    ) as file:
        file.write(content)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"

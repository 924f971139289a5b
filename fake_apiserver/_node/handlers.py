"""Carries out the handler of a probe or a lifecycle hook, on a container that really runs."""

import asyncio
import contextlib
import errno
import os
import socket
import ssl
import urllib.parse

from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import runtime

_MOST_OUTPUT_BYTES = 10 * 1024
_MOST_REDIRECTS = 10


class Errored(Exception):
    """A probe's command could not be started. The try counts neither way."""


class Handlers:
    """Each method returns the kubelet's words for a failure, or None."""

    def __init__(self, access: runtime.Access, container: Object, pod_ip: str) -> None:
        self._access = access
        self._container = container
        self._pod_ip = pod_ip

    async def probe(self, probe: Object) -> str | None:
        try:
            async with asyncio.timeout(probe["timeoutSeconds"]):
                if "exec" in probe:
                    code, output = await self._exec(probe["exec"])
                    return output if code else None
                if "httpGet" not in probe:
                    (await self._connect(*address_of(probe, self._container, self._pod_ip))).close()
                    return None
                status = await self._get(probe)
                return (
                    None if 200 <= status < 400 else f"HTTP probe failed with statuscode: {status}"
                )
        except TimeoutError:
            return complaint(probe, self._container, self._pod_ip, None)
        except (OSError, ValueError) as error:
            if "exec" in probe:
                raise Errored(getattr(error, "strerror", error)) from error
            return complaint(probe, self._container, self._pod_ip, error)

    async def hook(self, hook: Object) -> str | None:
        """Any answer to a GET will do, whatever its status."""
        try:
            if "sleep" in hook:
                await asyncio.sleep(hook["sleep"]["seconds"])
            elif "httpGet" in hook:
                await self._get(hook)
            elif "exec" not in hook:
                return "a hook cannot be a tcpSocket"
            elif (result := await self._exec(hook["exec"]))[0]:
                command = " ".join(hook["exec"]["command"])
                return f"command '{command}' exited with {result[0]}: {result[1].rstrip()}"
        except (OSError, ValueError) as error:
            return complaint(hook, self._container, self._pod_ip, error)
        return None

    async def _exec(self, action: Object) -> tuple[int, str]:
        output = bytearray()

        def keep(data: bytes) -> None:
            output.extend(data[: _MOST_OUTPUT_BYTES - len(output)])

        code = await self._access.exec(action["command"], on_output=keep)
        return code, output.decode(errors="replace")

    async def _connect(self, host: str, port: int | str) -> socket.socket:
        if isinstance(port, str):
            raise ValueError(f'the container has no port named "{port}"')
        return await self._access.connect(host, port)

    async def _get(self, handler: Object) -> int:
        action, (host, port) = (
            handler["httpGet"],
            address_of(handler, self._container, self._pod_ip),
        )
        headers = {"Host": f"{host}:{port}", "User-Agent": "kube-probe", "Accept": "*/*"}
        headers |= {each["name"].title(): each["value"] for each in action.get("httpHeaders", ())}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        path = "/" + action["path"].removeprefix("/")
        for _ in range(_MOST_REDIRECTS):
            target = urllib.parse.quote(path, safe="/?&=%:,+@;")
            request = f"GET {target} HTTP/1.1\r\n{lines}Connection: close\r\n\r\n"
            connection = await self._connect(host, port)
            status, location = await _exchange(connection, request, action["scheme"] == "HTTPS")
            moved = urllib.parse.urlsplit(urllib.parse.urljoin(path, location))
            if not (300 <= status < 400 and location) or moved.netloc not in ("", headers["Host"]):
                return status
            path = moved._replace(scheme="", netloc="").geturl()
        raise ValueError(f"stopped after {_MOST_REDIRECTS} redirects")


def address_of(handler: Object, container: Object, pod_ip: str) -> tuple[str, int | str]:
    action = handler.get("httpGet") or handler.get("tcpSocket") or handler["grpc"]
    named = {port.get("name"): port["containerPort"] for port in container.get("ports", ())}
    return action.get("host") or pod_ip, named.get(action["port"], action["port"])


def complaint(handler: Object, container: Object, pod_ip: str, error: Exception | None) -> str:
    """Words a handler's error, or with None its timeout, as the kubelet does."""
    timeout = f"{handler.get('timeoutSeconds')}s"
    if "exec" in handler:
        command = " ".join(handler["exec"].get("command", ()))
        return str(error or f'command timed out: "{command}" timed out after {timeout}')
    address = "{}:{}".format(*address_of(handler, container, pod_ip))
    if "grpc" in handler:
        failure = f'failed to connect service "{address}" within {timeout}'
        return f"timeout: {failure}: context deadline exceeded"
    cause = str(error)
    if isinstance(error, OSError) and error.errno in (errno.ECONNREFUSED, errno.EHOSTUNREACH):
        cause = f"dial tcp {address}: connect: {os.strerror(error.errno).lower()}"
    if "tcpSocket" in handler:
        return cause if error else f"dial tcp {address}: i/o timeout"
    action = handler["httpGet"]
    url = f"{action['scheme'].lower()}://{address}/{action['path'].removeprefix('/')}"
    silent = "context deadline exceeded (Client.Timeout exceeded while awaiting headers)"
    return f'Get "{url}": {cause if error else silent}'


async def _exchange(connection: socket.socket, request: str, is_secure: bool) -> tuple[int, str]:
    """Returns the answer's status and its Location."""
    context = None
    if is_secure:  # The kubelet does not check a pod's certificate either.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    reader, writer = await asyncio.open_connection(
        sock=connection, ssl=context, server_hostname="" if is_secure else None
    )
    try:
        writer.write(request.encode())
        words = (await reader.readline()).split()
        if len(words) < 2 or not words[0].startswith(b"HTTP/") or not words[1].isdigit():
            raise ValueError("malformed HTTP response" if words else "EOF")
        headers = {}
        while line := (await reader.readline()).strip():
            name, _, value = line.decode(errors="replace").partition(":")
            headers[name.lower()] = value.strip()
        # A server whose answer is left unread would log a broken pipe.
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            length = int(headers.get("content-length", _MOST_OUTPUT_BYTES))
            await reader.readexactly(min(length, _MOST_OUTPUT_BYTES))
        return int(words[1]), headers.get("location", "")
    finally:
        writer.transport.abort()

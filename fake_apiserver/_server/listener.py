"""The HTTP server: who may ask, what is logged, and which faults strike."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Mapping
from pathlib import Path

from aiohttp import web

from _dist_test_formats import durations
from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import errors, workqueue
from fake_apiserver._scenario.faults import ApiFault
from fake_apiserver._server import calls, controls, fault_plan, request_log, routing, tls

_logger = logging.getLogger(__name__)

_HEADER_BYTES = 1 << 20
_BACKLOG = 1024


class Listener:
    """Serves TLS on loopback, and plain HTTP on a Unix socket for dist-test's own clients.

    Attributes:
        socket_path: None if the folder's path is too long for a socket.
    """

    def __init__(self, clock: clocks.Clock, work: workqueue.Dispatcher) -> None:
        self.token = secrets.token_hex(16)
        self.operator_token = secrets.token_hex(16)
        self.faults = fault_plan.FaultPlan()
        self.requests = request_log.RequestLog()
        self.socket_path: Path | None = None
        self._refusal: errors.ApiError | None = None
        self._clock = clock
        self._work = work
        self._tls, self.certificate_pem = tls.identity()

    async def start(self, router: routing.Router, private_folder: Path) -> None:
        self._router = router
        self._http = web.Server(
            self._handle,
            handler_cancellation=True,
            access_log=None,
            logger=logging.Logger(__name__, logging.CRITICAL),  # Malformed HTTP gets its 400.
            auto_decompress=False,
            max_line_size=_HEADER_BYTES,
            max_field_size=_HEADER_BYTES,
        )
        loop = asyncio.get_running_loop()
        over_tls = await loop.create_server(
            self._http, tls.HOST, 0, ssl=self._tls, backlog=_BACKLOG
        )
        self._servers = [over_tls]
        port = over_tls.sockets[0].getsockname()[1]
        self.url = f"https://{tls.HOST}:{port}"
        path = private_folder / f"dist-test-{port}.sock"
        with contextlib.suppress(OSError):
            self._servers.append(await loop.create_unix_server(self._http, path, backlog=_BACKLOG))
            self.socket_path = path

    async def stop(self) -> None:
        for server in self._servers:
            server.close()
        self._hang_up()
        await asyncio.sleep(0)
        await self._http.shutdown(timeout=1)

    def refuse_all(self, refusal: errors.ApiError) -> None:
        """Gives every further request this answer, and makes watchers ask again."""
        self._refusal = refusal
        self._hang_up()

    def _hang_up(self) -> None:
        for connection in self._http.connections:
            if connection.transport is not None:
                connection.transport.abort()  # A polite close would wait for the client.

    async def exchange(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, bytes]:
        """Answers a request for one object as it would over a connection, at half the cost."""
        call = calls.Call(method, path, headers)
        call.body = body
        response = await self._answer(call)
        if call.is_hung_up:
            raise ConnectionResetError("Server disconnected")
        assert isinstance(response, web.Response)
        assert isinstance(response.body, bytes)
        return response.status, response.body

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        call = calls.Call(request.method, request.raw_path, request.headers, request)
        return call.refuse(self._refusal) if self._refusal else await self._answer(call)

    async def _answer(self, call: calls.Call) -> web.StreamResponse:
        try:
            from_user = self._authenticate(call)
            await call.read_body()
        except errors.ApiError as refusal:
            return call.refuse(refusal)
        fault = self.faults.draw(call, from_user=from_user)
        if from_user and not call.path.startswith(controls.PREFIX):
            entry = self.requests.add(call, self._clock.now())
            entry.fault = fault.effect if fault else None
            call.on_answer = entry.set_code
            if call.verb == "create" and call.route and call.route.plural == "pods":
                self._work.note_create()
        try:
            if fault is None:
                return await self._router.answer(call)
            return await self._answer_faultily(call, fault)
        except errors.ApiError as refusal:
            return call.refuse(refusal)
        except ConnectionError:
            return web.Response()  # The client left in the middle of a stream.
        except Exception as bug:
            _logger.exception("%s %s failed.", call.method, call.path)
            return call.refuse(errors.internal(f"a bug in dist-test's fake cluster: {bug!r}"))

    def _authenticate(self, call: calls.Call) -> bool:
        """Returns whether the caller is the user, and not the embedded operator."""
        scheme, _, token = call.header("Authorization").partition(" ")
        from_user = secrets.compare_digest(token.encode(), self.token.encode())
        known = from_user or secrets.compare_digest(token.encode(), self.operator_token.encode())
        if scheme.lower() != "bearer":
            raise errors.unauthorized()
        if not known:
            call.user, from_user = self._router.gate.authenticate(token), True
        if call.impersonates:
            self._router.gate.impersonate(call)
        return from_user

    async def _answer_faultily(self, call: calls.Call, fault: ApiFault) -> web.StreamResponse:
        if refusal := fault_plan.refusal_of(fault):
            raise refusal
        if fault.effect == "latency" and fault.real_time:
            await self._router.lease.delay(durations.parse(fault.delay))
        elif fault.effect == "latency":
            await self._router.lease.sleep(call, durations.parse(fault.delay))
        elif fault.effect == "lost_reply":
            call.hang_up()  # The handler runs on, up to its first wait.
        else:
            call.fault = fault
        return await self._router.answer(call)

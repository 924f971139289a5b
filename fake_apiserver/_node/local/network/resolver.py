"""The cluster's name server. Names outside the cluster are resolved as this machine would."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Callable

from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import layout, not_modelled
from fake_apiserver._node.local.network import dns, services

# A real pod takes longer to start than its controller takes to make its Service, and a process
# does not. It is less than the five seconds after which a resolver asks again.
_WAIT_FOR_A_SERVICE = 3.0
_REVERSE = ".in-addr.arpa"
_MOST_ALIASES = 8


class Resolver:
    def __init__(
        self, api: component.Api, server: socket.socket, pod_at: Callable[[str], Object | None]
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._api = api
        self._server = server
        self._pod_at = pod_at
        self._tasks: set[asyncio.Task[None]] = set()
        self._deadlines: dict[tuple[str, str], float] = {}
        self._new_service = asyncio.Event()
        api.subscribe("services", self._note_service)
        server.setblocking(False)
        server.bind((layout.GATEWAY, 53))
        self._loop.add_reader(server, self._read)

    async def close(self) -> None:
        self._loop.remove_reader(self._server)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._server.close()

    def _note_service(self, _change: component.Change) -> None:
        self._new_service.set()
        self._new_service.clear()

    def _read(self) -> None:
        with contextlib.suppress(OSError):
            message, sender = self._server.recvfrom(4096)
            if (question := dns.parse(message)) and (pod := self._pod_at(sender[0])):
                task = self._loop.create_task(self._answer(question, pod, sender))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    async def _answer(self, question: dns.Question, pod: Object, sender: tuple[str, int]) -> None:
        try:
            if question.kind == dns.PTR:
                address = ".".join(reversed(question.name.removesuffix(_REVERSE).split(".")))
                values = list(services.names_of(self._api, address))
            else:
                values = await self._addresses(question, pod)
            code = dns.NO_ERROR if values else dns.NO_SUCH_NAME
        except socket.gaierror as error:
            values = []
            code = dns.SERVER_FAILURE if error.errno == socket.EAI_AGAIN else dns.NO_SUCH_NAME
        if question.kind not in (dns.A, dns.PTR):
            values = []
        with contextlib.suppress(OSError):  # The pod is gone.
            self._server.sendto(dns.answer(question, code, values), sender)

    async def _addresses(self, question: dns.Question, pod: Object) -> list[str]:
        name = question.name
        if question.kind not in (dns.A, dns.AAAA):
            note = "dist-test's DNS has only A and PTR records, and a pod asked for another type"
            not_modelled.record(self._api, pod, note)
        for _ in range(_MOST_ALIASES):
            if name == layout.MACHINE_NAME:
                return [layout.MACHINE_ADDRESS]
            if not name.endswith(f".{layout.DOMAIN}"):
                return [] if _is_internal(name, pod) else await self._ask_this_machine(name)
            if not services.uses_cluster_dns(pod):
                return []
            await self._wait_for_service(name, pod)
            if isinstance(found := services.addresses_of(self._api, name), list):
                if not found and question.kind == dns.A:
                    self._explain(name, pod)
                return found
            name = found
        return []

    async def _wait_for_service(self, name: str, pod: Object) -> None:
        if missing := services.awaited_by(self._api, pod, name):
            deadline = self._deadlines.setdefault(missing, self._loop.time() + _WAIT_FOR_A_SERVICE)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    while not self._api.get("services", *missing):
                        await self._new_service.wait()

    def _explain(self, name: str, pod: Object) -> None:
        if why := services.why_unknown(self._api, pod, name):
            message = f"{name} does not resolve: {why}"
            self._api.record_event(
                pod, source="dist-test", reason="NameNotResolved", message=message, warning=True
            )

    async def _ask_this_machine(self, name: str) -> list[str]:
        result: asyncio.Future[list[str] | socket.gaierror] = self._loop.create_future()

        def deliver(outcome: list[str] | socket.gaierror) -> None:
            if not result.cancelled():
                result.set_result(outcome)

        def look_up() -> None:
            outcome: list[str] | socket.gaierror
            try:
                found = socket.getaddrinfo(name, None, socket.AF_INET, socket.SOCK_STREAM)
                outcome = [str(each[4][0]) for each in found]
            except socket.gaierror as error:
                outcome = error
            except (OSError, ValueError):
                outcome = []
            with contextlib.suppress(RuntimeError):  # The cluster has stopped.
                self._loop.call_soon_threadsafe(deliver, outcome)

        # Not the loop's executor: the cluster would wait for a slow name server as it stops.
        threading.Thread(target=look_up, daemon=True).start()
        if isinstance(found := await result, socket.gaierror):
            raise found
        return [layout.MACHINE_ADDRESS if each.startswith("127.") else each for each in found]


def _is_internal(name: str, pod: Object) -> bool:
    """This machine must not answer for a name that was meant for the cluster."""
    *rest, last = name.split(".")
    return not rest or last in ("svc", "default", pod["spec"].get("subdomain"))

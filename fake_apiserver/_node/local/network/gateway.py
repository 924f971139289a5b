"""The bridge that joins the pods, with the name server and the relay behind it."""

import asyncio
import contextlib
import dataclasses
import errno
import ipaddress
import itertools
import os
import socket
from pathlib import Path

from fake_apiserver._machinery import component, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import layout, not_modelled, runtime
from fake_apiserver._node.local import namespaces
from fake_apiserver._node.local.network import netlink, packets, relay, resolver, services
from fake_apiserver._node.local.network.packets import Address

_BRIDGE = (2, "cni0")
_ETH0 = (2, "eth0")
_LISTENING = "0A"


@dataclasses.dataclass
class _Member:
    pod: Object
    descriptors: list[int]
    tap: socket.socket
    refused: set[int] = dataclasses.field(default_factory=set)


class Gateway:
    def __init__(
        self, api: component.Api, spaces: namespaces.Namespaces, server: runtime.ApiServer
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._api = api
        self._spaces = spaces
        self._server = server
        self._members: dict[str, _Member] = {}
        self._indexes = itertools.count(_BRIDGE[0] + 1)
        self._turns = itertools.count()
        with contextlib.ExitStack() as on_failure:
            connection = spaces.new_socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
            self._routing = netlink.Routing(on_failure.enter_context(connection))
            self._routing.set_up(netlink.LOOPBACK)
            self._routing.add_bridge(*_BRIDGE)
            self._routing.add_address(_BRIDGE[0], layout.GATEWAY, layout.PODS)
            self._routing.receive_all()
            dns = spaces.new_socket(socket.AF_INET, socket.SOCK_DGRAM, 0)
            on_failure.enter_context(dns)
            self._relay = relay.Relay(
                spaces.new_socket, _BRIDGE[1], dial=self._dial, on_udp=self._note_udp
            )
            self._resolver = resolver.Resolver(api, dns, self._pod_at)
            on_failure.pop_all()

    def join(self, pod: Object, hostname: str, *, hides_metadata: bool) -> list[int]:
        """Returns the descriptors of the pod's namespaces, which are made at the first call."""
        address = pod["status"]["podIP"]
        if address not in self._members:
            descriptors, connection, tap = self._spaces.new_pod(hostname)
            member = self._members[address] = _Member(pod, descriptors, tap)
            with connection, contextlib.ExitStack() as on_failure:
                on_failure.callback(self.leave, pod)
                self._routing.add_veth(
                    next(self._indexes), bridge=_BRIDGE[0], peer=_ETH0, namespace=descriptors[0]
                )
                inside = netlink.Routing(connection)
                inside.set_up(netlink.LOOPBACK)
                inside.set_up(_ETH0[0])
                inside.add_address(_ETH0[0], address, layout.PODS)
                inside.add_default_route(layout.GATEWAY)
                if hides_metadata:  # The address is then the pod's own, where nothing listens.
                    alone = ipaddress.IPv4Network(layout.METADATA_ADDRESS)
                    inside.add_address(netlink.LOOPBACK, layout.METADATA_ADDRESS, alone)
                packets.capture(tap, "lo", packets.REFUSALS)
                self._loop.add_reader(tap, self._note_refusal, member)
                on_failure.pop_all()
        return self._members[address].descriptors

    def leave(self, pod: Object) -> bool:
        """Returns whether the pod had namespaces."""
        member = self._members.get(pod["status"].get("podIP"))
        if member is None or member.pod["metadata"]["uid"] != pod["metadata"]["uid"]:
            return False
        del self._members[pod["status"]["podIP"]]
        self._loop.remove_reader(member.tap)
        member.tap.close()
        for each in member.descriptors:
            os.close(each)
        return True

    async def connect(self, address: Address) -> socket.socket:
        """Connects to a pod, a Service, this machine or the world, as a pod's address means it."""
        host, port = address
        if ipaddress.IPv4Address(host) in layout.SERVICES:
            host, port = self._behind_service(host, port)
        if ipaddress.IPv4Address(host) in layout.PODS:
            connection = self._spaces.new_socket(socket.AF_INET, socket.SOCK_STREAM, 0)
        else:
            connection = socket.socket()
            host = layout.LOOPBACK if host == layout.MACHINE_ADDRESS else host
        return await connected(connection, (host, port))

    async def close(self) -> None:
        await self._relay.close()
        await self._resolver.close()
        for member in list(self._members.values()):
            self.leave(member.pod)
        self._routing.close()

    def _pod_at(self, address: str) -> Object | None:
        return member.pod if (member := self._members.get(address)) else None

    async def _dial(self, destination: Address) -> socket.socket:
        # The kernel answers for the gateway's own address, and for pods there is no relay.
        if ipaddress.IPv4Address(destination[0]) in layout.PODS:
            raise ConnectionRefusedError(errno.ECONNREFUSED, "it is no address of a Service")
        return await self.connect(destination)

    def _service_at(self, address: str) -> Object | None:
        found = (e for e in self._api.list("services") if e["spec"].get("clusterIP") == address)
        return next(found, None)

    def _behind_service(self, address: str, port: int) -> Address:
        service = self._service_at(address)
        if service and _is_the_api(service) and port == service["spec"]["ports"][0]["port"]:
            return layout.MACHINE_ADDRESS, int(self._server.url.rpartition(":")[2])
        if not (backends := service and services.backends(self._api, service, port)):
            raise ConnectionRefusedError(errno.ECONNREFUSED, "the Service has no ready endpoint")
        if service and service["spec"].get("sessionAffinity") == "ClientIP":
            return min(backends)
        return backends[next(self._turns) % len(backends)]

    def _note_udp(self, packet: packets.Packet) -> None:
        destination = ipaddress.IPv4Address(packet.destination[0])
        is_direct = destination in layout.PODS or destination.is_multicast
        if not is_direct and (pod := self._pod_at(packet.source[0])):
            note = "dist-test carries UDP only from pod to pod, and dropped what went elsewhere"
            not_modelled.record(self._api, pod, note)

    def _note_refusal(self, member: _Member) -> None:
        if not (packet := packets.read(member.tap)) or not packet.source[0].startswith("127."):
            return
        port = packet.source[1]
        if port not in member.refused:
            member.refused.add(port)
            if port in _ports_of_this_machine():
                message = (
                    f"Nothing in the pod listens on localhost:{port}, but something on this "
                    f"machine does. A pod reaches that at {layout.MACHINE_NAME}:{port}"
                )
                self._api.record_event(
                    member.pod,
                    source="dist-test",
                    reason="OwnLocalhost",
                    message=message,
                    warning=True,
                )


async def connected(connection: socket.socket, address: Address) -> socket.socket:
    """Returns the socket once it is connected, and closes it if it cannot be."""
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(connection).setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, address)
        on_failure.pop_all()
    return connection


def _is_the_api(service: Object) -> bool:
    return objects.key_of(service) == ("default", "kubernetes")


def _ports_of_this_machine() -> set[int]:
    ports = set()
    for name in ("tcp", "tcp6"):
        with contextlib.suppress(OSError):
            rows = map(str.split, Path("/proc/self/net", name).read_text().splitlines())
            ports |= {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == _LISTENING}
    return ports

"""Has sockets and selectors, and so asyncio, tell the scheduler when they wait.

A read from the cluster counts as a wait, since the cluster answers what it can before it jumps.
Any other server cannot say whether it is at work, so a read from it holds the clock.
"""

from __future__ import annotations

import contextlib
import enum
import os
import re
import select
import selectors
import socket
import ssl
import stat
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

from dist_test._fast_forward import patches as patching
from dist_test._fast_forward import scheduler as schedulers
from dist_test._fast_forward import waits
from dist_test._fast_forward.patches import Function

# Real seconds. Most answers come sooner, and then the scheduler need not ask the cluster.
_USUAL_ANSWER = 0.002
# Where the network is simulated, more reads than this at one instant are taken for a busy loop.
# Each further one takes a little longer than the last.
_MOST_INSTANT_REQUESTS = 300
_FIRST_DELAY = 0.01
_DELAY_GROWTH = 1.05
_WRITE = re.compile(rb"(POST|PUT|PATCH|DELETE) /api")
_POLL_EVENTS = {
    selectors.EVENT_READ: select.POLLIN,
    selectors.EVENT_WRITE: select.POLLOUT,
    selectors.EVENT_READ | selectors.EVENT_WRITE: select.POLLIN | select.POLLOUT,
}
_ANY_EVENT = select.POLLIN | select.POLLPRI | select.POLLOUT


class _Peer(enum.Enum):
    CLUSTER = enum.auto()
    OTHER_SERVER = enum.auto()
    NO_SERVER = enum.auto()  # A pipe, a socket pair, or the code under test's own server.


def install(patches: patching.Patches, scheduler: schedulers.Scheduler) -> None:
    sockets = _Sockets(scheduler)
    for name in ("recv", "recv_into"):
        patches.attribute(socket.socket, name, sockets.reading)
    patches.attribute(ssl.SSLSocket, "read", sockets.reading)
    if scheduler.simulates_network:
        patches.attribute(ssl.SSLSocket, "sendall", sockets.sending)
        patches.attribute(ssl.SSLSocket, "send", sockets.writing)
        patches.attribute(ssl.SSLObject, "write", sockets.writing)  # That of asyncio.
    patches.attribute(socket.socket, "accept", sockets.accepting)
    for name in ("EpollSelector", "KqueueSelector"):  # The others call the two functions below.
        if hasattr(selectors, name):
            patches.attribute(getattr(selectors, name), "select", sockets.selecting)
    patches.builtin(select.select, sockets.selecting_lists)
    patches.builtin(
        select.poll, lambda real: lambda: _Poller(sockets, real()) if scheduler.member() else real()
    )


class _Sockets:
    def __init__(self, scheduler: schedulers.Scheduler) -> None:
        self._scheduler = scheduler
        self._accepted: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._instant = self._instant_requests = 0

    def sending(self, real: Function) -> Function:
        def send(sock: socket.socket, data: Any, *args: Any) -> Any:
            if data[:4] == b"GET " and (member := self._scheduler.member()):
                self._slow_a_busy_loop(member)
            return real(sock, data, *args)

        return send

    def writing(self, real: Function) -> Function:
        def write(tls: object, data: Any, *args: Any, **kwargs: Any) -> Any:
            if self._scheduler.member() and (request := _WRITE.match(data)):
                self._scheduler.note_write(request[1].decode())
            return real(tls, data, *args, **kwargs)

        return write

    def _slow_a_busy_loop(self, member: waits.Member) -> None:
        is_same_instant = self._scheduler.now() == self._instant
        self._instant_requests = self._instant_requests + 1 if is_same_instant else 0
        if (excess := self._instant_requests - _MOST_INSTANT_REQUESTS) > 0:
            deadline = self._scheduler.deadline(_FIRST_DELAY * _DELAY_GROWTH**excess)
            self._scheduler.park(member, waits.Wait(deadline=deadline))
        self._instant = self._scheduler.now()

    def reading(self, real: Function) -> Function:
        def read(sock: socket.socket, *args: Any, **kwargs: Any) -> Any:
            if self._would_block(sock) and (peer := self._peer(sock)) is not _Peer.OTHER_SERVER:
                self._await_data(sock, peer)
            return real(sock, *args, **kwargs)

        return read

    def accepting(self, real: Function) -> Function:
        def accept(sock: socket.socket) -> Any:
            if self._would_block(sock):
                self._await_data(sock, _Peer.NO_SERVER)
            connection, address = real(sock)
            self._accepted[connection.fileno()] = connection
            return connection, address

        return accept

    def selecting(self, real: Function) -> Function:
        def select_keys(selector: selectors.BaseSelector, timeout: float | None = None) -> Any:
            if self._scheduler.member() is None:
                return real(selector, timeout)
            if (ready := real(selector, 0)) or (timeout is not None and timeout <= 0):
                return ready
            files = {key.fd: _POLL_EVENTS[key.events] for key in selector.get_map().values()}
            return real(selector, self.await_files(files, timeout))

        return select_keys

    def selecting_lists(self, real: Function) -> Function:
        def select_lists(
            read: Iterable[Any], write: Iterable[Any], urgent: Iterable[Any], timeout: Any = None
        ) -> Any:
            lists = list(read), list(write), list(urgent)
            if self._scheduler.member() is None or (timeout is not None and timeout <= 0):
                return real(*lists, timeout)
            if any(ready := real(*lists, 0)):
                return ready
            files: dict[int, int] = {}
            for index, event in enumerate((select.POLLIN, select.POLLOUT, select.POLLPRI)):
                for descriptor in map(_descriptor, lists[index]):
                    files[descriptor] = files.get(descriptor, 0) | event
            return real(*lists, self.await_files(files, timeout))

        return select_lists

    def await_files(self, files: Mapping[int, int], timeout: float | None) -> float | None:
        """Returns the real seconds for which the caller has still to wait."""
        if (member := self._scheduler.member()) is None:
            return timeout
        wait = waits.Wait(files=files, deadline=self._scheduler.deadline(timeout), is_selector=True)
        peers = set(map(self._peer_of_file, files))
        wait.is_in_flight, wait.reads_cluster = _Peer.OTHER_SERVER in peers, _Peer.CLUSTER in peers
        return 0 if self._scheduler.park(member, wait) else self._scheduler.left(wait.deadline)

    def _would_block(self, sock: socket.socket) -> bool:
        if self._scheduler.member() is None or sock.gettimeout() == 0 or sock.fileno() < 0:
            return False
        if isinstance(sock, ssl.SSLSocket) and sock.pending():
            return False
        return not waits.poll({sock.fileno(): select.POLLIN}, _USUAL_ANSWER)

    def _await_data(self, sock: socket.socket, peer: _Peer) -> None:
        member, timeout = self._scheduler.member(), sock.gettimeout()
        wait = waits.Wait(files={sock.fileno(): select.POLLIN}, reads_cluster=peer is _Peer.CLUSTER)
        if wait.reads_cluster and self._scheduler.simulates_network:
            wait.deadline = self._scheduler.deadline(timeout)
        elif timeout is not None:
            wait.real_deadline = waits.real_monotonic() + timeout
        if member and not self._scheduler.park(member, wait) and self._scheduler.is_running:
            raise socket.timeout("timed out")  # noqa: UP041 - No TimeoutError before Python 3.10.

    def _peer(self, sock: socket.socket) -> _Peer:
        accepted = self._accepted.get(sock.fileno())
        if accepted is not None and accepted.fileno() == sock.fileno():
            return _Peer.NO_SERVER
        try:
            peer = sock.getpeername()
        except OSError:
            with contextlib.suppress(OSError):
                if sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                    return _Peer.NO_SERVER
            return _Peer.OTHER_SERVER  # It is still connecting, or sends datagrams.
        if not peer:
            return _Peer.NO_SERVER
        return _Peer.CLUSTER if peer[:2] == self._scheduler.cluster_address else _Peer.OTHER_SERVER

    def _peer_of_file(self, descriptor: int) -> _Peer:
        try:
            if not stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                return _Peer.NO_SERVER
            was_blocking = os.get_blocking(descriptor)
            sock = socket.socket(fileno=descriptor)
            try:
                return self._peer(sock)
            finally:
                sock.detach()
                os.set_blocking(descriptor, was_blocking)  # A default timeout changes it.
        except OSError:
            return _Peer.OTHER_SERVER


class _Poller:
    """Stands in for the object of `select.poll`, which does not tell what it polls."""

    def __init__(self, sockets: _Sockets, real: Any) -> None:
        self._sockets = sockets
        self._real = real
        self._files: dict[int, int] = {}

    def register(self, file: Any, events: int = _ANY_EVENT) -> None:
        self._real.register(file, events)
        self._files[_descriptor(file)] = events

    def modify(self, file: Any, events: int) -> None:
        self._real.modify(file, events)
        self._files[_descriptor(file)] = events

    def unregister(self, file: Any) -> None:
        self._real.unregister(file)
        del self._files[_descriptor(file)]

    def poll(self, milliseconds: float | None = None) -> Any:
        if (ready := self._real.poll(0)) or milliseconds == 0:
            return ready
        timeout = None if milliseconds is None or milliseconds < 0 else milliseconds / 1000
        left = self._sockets.await_files(dict(self._files), timeout)
        return self._real.poll(None if left is None else left * 1000)


def _descriptor(file: Any) -> int:
    return file if isinstance(file, int) else int(file.fileno())

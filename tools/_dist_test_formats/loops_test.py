"""No connection outlives its loop, whatever state it is in."""

import asyncio
import socket

from _dist_test_formats import loops


def test_an_open_connection_is_ended_and_one_that_has_drained_is_passed_over():
    async def work(loop, idle, draining, reader):
        await loop.create_connection(asyncio.Protocol, sock=idle)
        transport, _ = await loop.create_connection(asyncio.Protocol, sock=draining)
        transport.write(bytes(4 << 20))
        transport.close()
        reader.setblocking(False)
        while await loop.sock_recv(reader, 1 << 20):
            pass
        loop.abort_connections()

    (idle, peer), (draining, reader) = socket.socketpair(), socket.socketpair()
    with peer, reader:
        with asyncio.Runner(loop_factory=loops.EventLoop) as runner:
            runner.run(work(runner.get_loop(), idle, draining, reader))
        assert idle.fileno() == -1

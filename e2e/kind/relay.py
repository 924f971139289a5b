"""The one way into the sandbox. Usage: relay.py DESCRIPTOR PORT.

It runs inside, accepts on a socket that was opened on the host's loopback, and passes each
connection on to PORT on its own loopback. So Bazel's server, which is older than the sandbox,
reaches the API server, and nothing inside can open a connection to the outside.
"""

import contextlib
import socket
import sys
import threading


def serve(listener: socket.socket, port: int) -> None:
    while True:
        client, _ = listener.accept()
        threading.Thread(target=_connect, args=(client, port), daemon=True).start()


def _connect(client: socket.socket, port: int) -> None:
    with (
        client,
        contextlib.suppress(ConnectionError),
        socket.create_connection(("127.0.0.1", port)) as server,
    ):
        answers = threading.Thread(target=_copy, args=(server, client), daemon=True)
        answers.start()
        _copy(client, server)
        answers.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]))

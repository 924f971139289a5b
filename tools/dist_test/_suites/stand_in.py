"""Stands in for a training framework. The text of this file is the command of a container.

Usage: python3 -c TEXT report|train. It may use the standard library alone, of Python 3.8 on.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import sys
import time

SAMPLES = 1000

_PATIENCE_SECONDS = 3600


def _report() -> None:
    names = ("TF_CONFIG", "MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE")
    print("environment", json.dumps({name: os.environ.get(name) for name in names}), flush=True)
    time.sleep(_PATIENCE_SECONDS)


def _share(rank: int, size: int) -> int:
    return sum(sample**2 for sample in range(rank, SAMPLES, size))


def _announce(total: int, size: int) -> None:
    print("result", json.dumps({"total": total, "size": size}), flush=True)


def _listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    return socket.create_server((host if host.startswith("127.") else "", int(port)))


def _connect(address: str) -> socket.socket:
    """Tries until the peer's name resolves and it listens."""
    host, _, port = address.rpartition(":")
    deadline, last_complaint = time.monotonic() + _PATIENCE_SECONDS, ""
    while time.monotonic() < deadline:
        try:
            connection = socket.create_connection((host, int(port)), timeout=5)
        except OSError as error:
            if str(error) != last_complaint:
                last_complaint = str(error)
                print(f"waiting for {address}: {error}", flush=True)
            time.sleep(0.2)
        else:
            connection.settimeout(None)
            return connection
    sys.exit(f"could not reach {address}")


def _send(connection: socket.socket, number: int) -> None:
    connection.sendall(number.to_bytes(8, "big"))


def _receive(connection: socket.socket) -> int:
    data = connection.recv(8, socket.MSG_WAITALL)
    if not data:
        sys.exit("Connection closed by peer")
    return int.from_bytes(data, "big")


def _train_in_a_ring(config: str) -> None:
    """Passes the sum round all the tasks of TF_CONFIG twice, so that every address is used."""
    cluster, task = (json.loads(config)[key] for key in ("cluster", "task"))
    ring = [address for role in sorted(cluster) for address in cluster[role]]
    rank = ring.index(cluster[task["type"]][task["index"]])
    with _listen(ring[rank]) as listener, _connect(ring[(rank + 1) % len(ring)]) as onward:
        inward, _ = listener.accept()
        _send(onward, _share(rank, len(ring)) + (_receive(inward) if rank else 0))
        total = _receive(inward)
        _announce(total, len(ring))
        _send(onward, total)
        if rank == 0:  # The chief, whose end is the job's, goes last.
            _receive(inward)


def _train_in_a_star(master: str, rank: int, size: int) -> None:
    if rank:
        with _connect(master) as connection:
            _send(connection, _share(rank, size))
            _announce(_receive(connection), size)
        return
    with _listen(master) as listener:
        workers = [listener.accept()[0] for _ in range(size - 1)]
    total = _share(rank, size) + sum(map(_receive, workers))
    _announce(total, size)
    for worker in workers:
        _send(worker, total)
        worker.recv(1)  # Returns once the worker has hung up.


def _train() -> None:
    env = os.environ
    if "TF_CONFIG" in env:
        _train_in_a_ring(env["TF_CONFIG"])
    elif "RANK" in env:
        master = f"{env['MASTER_ADDR']}:{env['MASTER_PORT']}"
        _train_in_a_star(master, int(env["RANK"]), int(env["WORLD_SIZE"]))
    else:  # A TrainJob sets only what torchrun reads.
        master = f"{env['PET_MASTER_ADDR']}:{env['PET_MASTER_PORT']}"
        _train_in_a_star(master, int(env["PET_NODE_RANK"]), int(env["PET_NNODES"]))


if __name__ == "__main__":
    # Process 1 of a container ignores the signals that it does not handle.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    {"report": _report, "train": _train}[sys.argv[1]]()

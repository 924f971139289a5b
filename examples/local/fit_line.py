"""Fits y = 3x + 1 across replicas, with nothing but the standard library.

Rank 0 averages the gradients. Like the frameworks that it stands in for, it finds its peers
through TF_CONFIG, or else through MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE.
"""

import argparse
import json
import os
import socket
import statistics
import time
from typing import TextIO

LEARNING_RATE = 0.5
CONNECT_SECONDS = 60


def find_peers() -> tuple[int, int, tuple[str, int]]:
    """Returns this replica's rank, the number of replicas, and the address of rank 0."""
    env = os.environ
    if "TF_CONFIG" in env:
        config = json.loads(env["TF_CONFIG"])
        workers = config["cluster"]["worker"]
        host, port = workers[0].split(":")
        return config["task"]["index"], len(workers), (host, int(port))
    return int(env["RANK"]), int(env["WORLD_SIZE"]), (env["MASTER_ADDR"], int(env["MASTER_PORT"]))


def connect(rank: int, size: int, leader: tuple[str, int]) -> list[TextIO]:
    if rank == 0:
        with socket.create_server(leader) as server:
            return [server.accept()[0].makefile("rw") for _ in range(size - 1)]
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            return [socket.create_connection(leader).makefile("rw")]
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def send(peer: TextIO, values: list[float]) -> None:
    print(json.dumps(values), file=peer, flush=True)


def receive(peer: TextIO) -> list[float]:
    if not (line := peer.readline()):
        raise ConnectionError("Connection closed by peer")
    return json.loads(line)


def average(values: list[float], rank: int, peers: list[TextIO]) -> list[float]:
    if rank > 0:
        send(peers[0], values)
        return receive(peers[0])
    means = [statistics.fmean(column) for column in zip(values, *map(receive, peers), strict=True)]
    for peer in peers:
        send(peer, means)
    return means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--seconds_per_step", type=float, default=0)
    flags = parser.parse_args()
    rank, size, leader = find_peers()
    peers = connect(rank, size, leader)
    inputs = [n / 30 - 1 for n in range(rank, 60, size)]
    slope = offset = 0.0
    for step in range(flags.steps):
        errors = [slope * x + offset - (3 * x + 1) for x in inputs]
        own = [
            statistics.fmean(error * error for error in errors),
            statistics.fmean(error * x for error, x in zip(errors, inputs, strict=True)),
            statistics.fmean(errors),
        ]
        loss, slope_gradient, offset_gradient = average(own, rank, peers)
        slope -= LEARNING_RATE * slope_gradient
        offset -= LEARNING_RATE * offset_gradient
        if step % 10 == 0:
            print(f"step {step} loss {loss:.6f}", flush=True)
        time.sleep(flags.seconds_per_step)
    print(f"rank {rank} of {size} weights {slope:.3f} {offset:.3f}")


if __name__ == "__main__":
    main()

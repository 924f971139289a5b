"""Learns label = weight * x from a file of samples, of which each rank reads its own share.

It needs only Python. As under PyTorch, the ranks meet at MASTER_ADDR and add up their gradients
at each step, so when one of them dies, all the others lose their connections.
"""

import json
import os
import socket
import struct
import sys
import time
from pathlib import Path

RANK, WORLD_SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
MASTER = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])


def rendezvous() -> list[socket.socket]:
    if RANK == 0:
        with socket.create_server(MASTER) as server:
            return [server.accept()[0] for _ in range(WORLD_SIZE - 1)]
    while True:
        try:
            return [socket.create_connection(MASTER)]
        except OSError:
            time.sleep(0.05)


def receive(peer: socket.socket) -> float:
    try:
        return struct.unpack("d", peer.recv(8, socket.MSG_WAITALL))[0]
    except (struct.error, ConnectionResetError):
        raise RuntimeError("Connection closed by peer") from None


def all_reduce(value: float, peers: list[socket.socket]) -> float:
    if RANK == 0:
        value += sum(map(receive, peers))
    for peer in peers:
        peer.sendall(struct.pack("d", value))
    return value if RANK == 0 else receive(peers[0])


peers = rendezvous()
weight = 0.0
for step, line in enumerate(Path(sys.argv[1]).read_text().splitlines()[RANK::WORLD_SIZE]):
    sample = json.loads(line)
    error = weight * sample["x"] - sample["label"]
    weight -= all_reduce(error * sample["x"], peers) / WORLD_SIZE
    print(f"step {step} loss {error**2:.4f}", flush=True)
print(f"weight {weight:.2f}")

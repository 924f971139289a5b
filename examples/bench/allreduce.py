"""Times a ring all-reduce over TCP, with nothing but the standard library.

The ranks meet at MASTER_ADDR:MASTER_PORT, as PyTorch's do. Each step computes a stand-in for a
gradient and sums it around the ring. Rank 0 prints the throughput of the whole job.
"""

import argparse
import array
import concurrent.futures
import json
import operator
import os
import socket
import time

CONNECT_SECONDS = 60
SAMPLES_PER_STEP = 64


def dial(address: tuple[str, int]) -> socket.socket:
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            return socket.create_connection(address)
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def join_ring(rank: int, size: int) -> tuple[socket.socket, socket.socket]:
    """Returns the connections to the next rank and from the one before."""
    master = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    meeting = socket.create_server(master) if rank == 0 else None
    with dial(master) as line, socket.create_server((line.getsockname()[0], 0)) as own:
        line.sendall(json.dumps([rank, own.getsockname()]).encode() + b"\n")
        if meeting:
            lines = [meeting.accept()[0] for _ in range(size)]
            addresses = dict(json.loads(one.makefile().readline()) for one in lines)
            for one in lines:
                one.sendall(json.dumps([addresses[r] for r in range(size)]).encode() + b"\n")
        host, port = json.loads(line.makefile().readline())[(rank + 1) % size]
        onward = dial((host, port))
        onward.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return onward, own.accept()[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--floats", type=int, default=20_000)
    flags = parser.parse_args()
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    onward, inward = join_ring(rank, size)
    sender, incoming = concurrent.futures.ThreadPoolExecutor(1), inward.makefile("rb")

    def pass_on(chunk: array.array) -> array.array:
        sending = sender.submit(onward.sendall, chunk)  # At once, or full buffers would deadlock.
        received = array.array("d")
        received.fromfile(incoming, len(chunk))
        sending.result()
        return received

    length = flags.floats // size
    began = time.perf_counter()
    for _ in range(flags.steps):
        sum(n * n for n in range(SAMPLES_PER_STEP * 2000))
        chunks = [array.array("d", [rank + 1.0]) * length for _ in range(size)]
        for turn in range(size - 1):
            received, target = pass_on(chunks[(rank - turn) % size]), (rank - turn - 1) % size
            chunks[target] = array.array("d", map(operator.add, chunks[target], received))
        for turn in range(size - 1):
            chunks[(rank - turn) % size] = pass_on(chunks[(rank - turn + 1) % size])
        if {chunk[0] for chunk in chunks} != {size * (size + 1) / 2}:
            raise SystemExit("the sum is wrong")
    seconds = time.perf_counter() - began
    if rank == 0:
        print(json.dumps({"samples_per_second": size * flags.steps * SAMPLES_PER_STEP / seconds}))
        print(f"step time: {1000 * seconds / flags.steps:.2f} ms")


if __name__ == "__main__":
    main()

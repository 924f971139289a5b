"""Measures what `dist-test run --local` adds to starting the same three processes by hand.

Usage, in the repository's root: python -m e2e.benchmarks.local_overhead [--runs N]
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

_MANIFEST = "examples/local/light-pytorchjob.yaml"
_COMMAND = ("python", "examples/local/fit_line.py")
_REPLICAS = 3


def _by_hand() -> None:
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(_REPLICAS)}
    shared |= {"PATH": os.environ["PATH"], "PYTHONUNBUFFERED": "1"}
    ranks = [
        subprocess.Popen(_COMMAND, env={**shared, "RANK": str(rank)}, stdout=subprocess.DEVNULL)
        for rank in range(_REPLICAS)
    ]
    codes = [rank.wait() for rank in ranks]
    if any(codes):
        sys.exit(f"The processes that were started by hand exited with {codes}.")


def _through_dist_test() -> None:
    command = [sys.executable, "-m", "dist_test", "run", _MANIFEST, "--local"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode:
        sys.exit(f"dist-test exited with {run.returncode}:\n{run.stdout}{run.stderr}")


def _seconds(run: Callable[[], None]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    runs = parser.parse_args().runs
    # The two sides take turns, so that a change of load hits both. The first pair warms up.
    pairs = [(_seconds(_by_hand), _seconds(_through_dist_test)) for _ in range(runs + 1)][1:]
    by_hand, through = (statistics.median(side) for side in zip(*pairs, strict=True))
    overheads = [ours - theirs for theirs, ours in pairs]
    print(f"by hand                 {by_hand:.2f} s")
    print(f"dist-test run --local   {through:.2f} s")
    print(
        f"overhead                {statistics.median(overheads):.2f} s "
        f"(median of {runs}; from {min(overheads):.2f} to {max(overheads):.2f})"
    )


if __name__ == "__main__":
    main()

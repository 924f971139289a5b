"""Runs a job on each of many clusters in a row, and counts what they leave in this process."""

import argparse
import gc
import os
import tempfile
import time
from pathlib import Path

from e2e.benchmarks import measuring, small_jobs


def _held() -> dict[str, int]:
    time.sleep(1)  # The kernel still lists a thread for a moment after Python has joined it.
    places = {
        "Threads": "/proc/self/task",
        "Open files and sockets": "/proc/self/fd",
        "Temporary files": tempfile.gettempdir(),
    }
    return {what: len(list(Path(place).iterdir())) for what, place in places.items()}


def _heap() -> dict[str, int]:
    gc.collect()
    memory = round(measuring.megabytes(os.getpid(), peak=False))
    return {"Python objects": len(gc.get_objects()), "Memory, MB": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=500)
    clusters = parser.parse_args().clusters
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        small_jobs.run_on_own_cluster()
        held_before, heap_before = _held(), _heap()
        for _ in range(clusters):
            small_jobs.run_on_own_cluster()
        # Counted before a collection, which would close what had been forgotten.
        held_after, heap_after = _held(), _heap()
    before, after = held_before | heap_before, held_after | heap_after
    measuring.print_table(
        ("", "After one cluster", f"After {clusters} more"),
        ((what, f"{before[what]:,}", f"{after[what]:,}") for what in before),
    )
    if any(held_after[what] > count for what, count in held_before.items()):
        raise SystemExit("Something leaks.")


if __name__ == "__main__":
    main()

"""Churns jobs on one cluster with faults on, and follows the memory of cluster and client together.

A watcher of all pods stays connected, and never reads.
"""

import argparse
import gc
import itertools
import os
import time
from collections.abc import Iterator

import dist_test
import fake_apiserver
from e2e.benchmarks import measuring, mixed_faults
from test_support import raw_client

_JOBS_AT_ONCE = 10
_SAMPLES = 10
# Histories and the request log fill up in the first half.
_MOST_GROWTH_IN_SECOND_HALF = 1.05


def _churn(fake: fake_apiserver.FakeCluster, cluster: "dist_test.Cluster") -> Iterator[int]:
    """Yields the number of jobs so far, each time that all have been judged and deleted."""
    for first in itertools.count(0, _JOBS_AT_ONCE):
        mixed_faults.inject_api_faults(fake)
        numbers = range(first, first + _JOBS_AT_ONCE)
        jobs = [mixed_faults.submit(cluster, each, fails=each % 2 == 1) for each in numbers]
        for job in jobs:
            with job:
                mixed_faults.judge(job)
        yield numbers.stop


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    minutes = parser.parse_args().minutes
    memory = []

    def samples(churn: Iterator[int]) -> Iterator[list[str]]:
        started = time.monotonic()
        for sample in range(1, _SAMPLES + 1):
            due = started + 60 * minutes * sample / _SAMPLES
            jobs = next(count for count in churn if time.monotonic() >= due)
            gc.collect()
            memory.append(measuring.megabytes(os.getpid(), peak=False))
            minute, objects = (time.monotonic() - started) / 60, len(gc.get_objects())
            yield [f"{minute:.1f}", f"{jobs:,}", f"{objects:,}", f"{memory[-1]:.0f} MB"]

    with (
        mixed_faults.new_cluster() as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
        raw_client.RawClient(fake.kubeconfig).open("GET", "/api/v1/pods?watch=true"),
    ):
        head = ("Minute", "Jobs", "Python objects", "Memory")
        measuring.print_table(head, samples(_churn(fake, cluster)))
    if (growth := memory[-1] / memory[_SAMPLES // 2 - 1]) > _MOST_GROWTH_IN_SECOND_HALF:
        raise SystemExit(f"Memory grew by {growth - 1:.0%} in the second half.")


if __name__ == "__main__":
    main()

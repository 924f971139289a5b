"""Adds the numbers from 1 to $UP_TO, with an actor on each of a Ray cluster's CPUs."""

import os
import socket

import ray


@ray.remote(num_cpus=1)
class Adder:
    def add(self, numbers: range) -> tuple[str, int]:
        return socket.gethostname(), sum(numbers)


ray.init()
count, end = int(ray.cluster_resources()["CPU"]), int(os.environ["UP_TO"]) + 1
adders = [Adder.remote() for _ in range(count)]
parts = ray.get([adder.add.remote(range(first, end, count)) for first, adder in enumerate(adders)])
print(f"sum {sum(part for _, part in parts)} from {len({host for host, _ in parts})} hosts")

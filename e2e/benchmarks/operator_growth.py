"""How the cost of a training job grows with its size, and with the number of jobs at once."""

import argparse
import resource
import time

import fake_apiserver
from test_support import training_jobs


def seconds_for(jobs: int, workers: int) -> float:
    """Runs jobs on a new cluster, with a failing worker in every second one, to their verdicts."""
    start = time.perf_counter()
    with fake_apiserver.FakeCluster(simulated_time=True) as fake:
        bench = training_jobs.Bench(fake)
        fake.script(job="bad-*", role="worker", index=0, outcome=fake_apiserver.Exit(1))
        for number in range(jobs):
            name = f"{'bad' if number % 2 else 'good'}-{number}"
            roles = {"Master": 1, "Worker": workers}
            job = training_jobs.job("PyTorchJob", roles, name=name, restart="Never")
            bench.client.call("POST", training_jobs.path("pytorchjobs"), job)
        fake.advance("10s")
        finished = bench.get("pytorchjobs")["items"]
        elapsed = time.perf_counter() - start
    for job in finished:
        name, verdict = job["metadata"]["name"], job["status"]["conditions"][-1]["type"]
        if verdict != ("Failed" if name.startswith("bad") else "Succeeded"):
            raise AssertionError(f"{name} is {verdict}")
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=500, help="workers, and then jobs")
    size = parser.parse_args().size
    seconds_for(1, 2)  # Pays for the imports.
    print(f"a cluster and a 3-replica job: {min(seconds_for(1, 2) for _ in range(10)):.3f} s")
    small, large = seconds_for(1, size), seconds_for(1, 10 * size)
    print(f"{size} workers: {small:.2f} s")
    print(f"{10 * size} workers: {large:.2f} s, {large / small:.1f} times as long")
    print(f"{size} jobs of 3 replicas at once: {seconds_for(size, 2):.2f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    main()

"""Measures how the cost of `dist-test run --fake` grows with a job, and runs many jobs at once."""

import argparse

import dist_test
import fake_apiserver
from e2e.benchmarks import measuring
from test_support import workloads


def _run_at_once(count: int) -> None:
    """Submits all before time moves. In every second job, a worker fails."""
    with (
        fake_apiserver.FakeCluster(simulated_time=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        fake.script(job="bad-*", role="worker", index=1, outcome=fake_apiserver.Exit(1))
        names = [f"{'bad' if number % 2 else 'good'}-{number}" for number in range(count)]
        for job in [cluster.submit(workloads.pytorch_job(name=name)) for name in names]:
            if job.name.startswith("good-"):
                job.wait()
            elif not (first := workloads.unhappy(job).first_failure) or first.replica != "worker-1":
                raise SystemExit(f"{job.name} has the wrong first failure: {first}")


def _cost_of_job(launcher: measuring.Launcher, replicas: int) -> measuring.Cost:
    """One replica is the master. The job succeeds only once all its pods have run."""
    spec = launcher.write("job.json", workloads.pytorch_job(replicas - 1))
    return launcher.dist_test("run", "--fake", spec)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000, help="replicas of the smaller job")
    parser.add_argument("--jobs", type=int, default=500, help="how many run at once")
    options = parser.parse_args()
    size, jobs = options.size, options.jobs
    with measuring.launcher() as launcher:
        _cost_of_job(launcher, 2)
        costs = {replicas: _cost_of_job(launcher, replicas) for replicas in (size, 10 * size)}
    measuring.print_table(
        ("PyTorchJob", "From launch to exit", "Peak memory", "Ratio of times", "Of memory"),
        (
            (
                f"{replicas:,} replicas",
                measuring.duration(cost.seconds),
                f"{cost.peak_megabytes:.0f} MB",
                f"{cost.seconds / costs[size].seconds:.1f}x",
                f"{cost.peak_megabytes / costs[size].peak_megabytes:.1f}x",
            )
            for replicas, cost in costs.items()
        ),
    )
    elapsed = measuring.duration(measuring.seconds(lambda: _run_at_once(jobs)))
    print(f"\n{jobs} jobs of 3 replicas at once, each with the right verdict: {elapsed}")


if __name__ == "__main__":
    main()

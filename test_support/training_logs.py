"""Judges the logs of the training programs in examples/local."""

import re

import dist_test


def assert_job_trains(cluster: dist_test.Cluster, job: dist_test.Job, *, ranks: int) -> None:
    """Waits for a kubeflow.org/v1 job, and for the workers that outlast its verdict."""
    job.wait()
    pods = cluster.pods(f"training.kubeflow.org/job-name={job.name}", count=ranks)
    pods.wait()
    assert_trained(pods.logs(), ranks=ranks)


def assert_trained(log: str, *, ranks: int) -> None:
    """Checks that the loss fell tenfold, and that every rank ended with the same weights."""
    losses = {int(step): float(loss) for step, loss in re.findall(r"step (\d+) loss (\S+)", log)}
    assert losses, log
    assert losses[max(losses)] < losses[0] / 10, log
    endings = re.findall(rf"rank (\d+) of {ranks} weights (.+)", log)
    assert sorted(int(rank) for rank, _ in endings) == list(range(ranks)), log
    assert len({weights for _, weights in endings}) == 1, log

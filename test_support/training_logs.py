"""Judges the logs of the training programs in examples/local."""

import re


def assert_trained(log: str, *, ranks: int) -> None:
    """Checks that the loss fell tenfold, and that every rank ended with the same weights."""
    losses = {int(step): float(loss) for step, loss in re.findall(r"step (\d+) loss (\S+)", log)}
    assert losses, log
    assert losses[max(losses)] < losses[0] / 10, log
    endings = re.findall(rf"rank (\d+) of {ranks} weights (.+)", log)
    assert sorted(int(rank) for rank, _ in endings) == list(range(ranks)), log
    assert len({weights for _, weights in endings}) == 1, log

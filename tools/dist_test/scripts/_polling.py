"""Waits for objects to come or go. A verdict on a job is never polled for: that is `Job.wait`."""

from collections.abc import Callable

import dist_test

_FIRST_PAUSE = 0.05
_GROWTH = 1.3


def until(
    cluster: "dist_test.Cluster", holds: Callable[[], bool], timeout: float, longest_pause: float
) -> bool:
    """Returns whether `holds` came true in time. It looks at once, and then ever less often."""
    deadline, pause = cluster.now() + timeout, _FIRST_PAUSE
    while not holds():
        if (remaining := deadline - cluster.now()) <= 0:
            return False
        cluster.sleep(max(_FIRST_PAUSE, min(pause, longest_pause, remaining)))
        pause *= _GROWTH
    return True

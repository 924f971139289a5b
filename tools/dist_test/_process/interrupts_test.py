import concurrent.futures
import signal
import threading

import pytest

from dist_test._process import interrupts


def test_a_wait_for_results_ends_at_a_signal_that_reaches_another_thread():
    def signal_itself():
        released.wait(0.2)  # By now the main thread usually waits.
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        return released.wait(100)

    released = threading.Event()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with pytest.raises(interrupts.Interrupted, match="SIGTERM"), interrupts.raised():
            list(interrupts.as_completed([future := pool.submit(signal_itself)]))
        released.set()
    assert future.result()


def test_a_signal_that_comes_twice_at_once_counts_once():
    seen = []
    with interrupts.handled_by(interrupts.without_echoes(seen.append)):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
    assert seen == [signal.SIGINT]

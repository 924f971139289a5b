import asyncio
import signal
import threading

import pytest

from dist_test._api import background
from dist_test._process import interrupts


def test_a_wait_ends_at_a_signal_that_reaches_another_thread():
    async def signal_itself():
        await asyncio.sleep(0.1)  # By now the main thread usually waits.
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        await asyncio.sleep(60)
        finished.append(True)

    finished = []
    running = background.Background(lambda: asyncio.sleep(0))
    with pytest.raises(KeyboardInterrupt), interrupts.raised():
        running.run(signal_itself())
    running.close(wait=True)
    assert not finished

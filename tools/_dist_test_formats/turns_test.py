import asyncio
import contextlib
import threading
import time

from _dist_test_formats import turns

_BACKSTOP = 60


@contextlib.contextmanager
def running_loop(turn):
    loop = asyncio.SelectorEventLoop(turns.Selector(turn))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def start(loop, work):
    return asyncio.run_coroutine_threadsafe(work, loop)


async def answer():
    return 42


def test_a_loop_runs_until_it_has_nothing_to_do():
    turn, steps = turns.Turn(patience=2 * _BACKSTOP), []

    async def work(name):
        for _ in range(20):
            steps.append(name)
            time.sleep(0.001)
            await asyncio.sleep(0)

    with running_loop(turn) as one, running_loop(turn) as other:
        for each in [start(one, work("a")), start(other, work("b"))]:
            each.result(_BACKSTOP)
    assert "".join(steps) in ("a" * 20 + "b" * 20, "b" * 20 + "a" * 20)


def test_a_loop_that_closes_passes_the_turn():
    turn = turns.Turn()
    with running_loop(turn) as loop:
        start(loop, answer()).result(_BACKSTOP)
    assert turn.holder is None


def test_a_loop_can_block_on_another():
    turn = turns.Turn()
    with running_loop(turn) as one, running_loop(turn) as other:

        async def ask():
            return start(other, answer()).result(_BACKSTOP)

        assert start(one, ask()).result(_BACKSTOP) == 42


def test_a_loop_that_never_rests_starves_no_other():
    turn, given_up = turns.Turn(), threading.Event()

    async def spin(other):
        asked = start(other, answer())
        while not (asked.done() or given_up.is_set()):
            await asyncio.sleep(0)
        return asked.result(0)

    with running_loop(turn) as one, running_loop(turn) as other:
        try:
            assert start(one, spin(other)).result(_BACKSTOP) == 42
        finally:
            given_up.set()


def test_loops_that_have_nothing_to_do_stop_passing_the_turn():
    takers = []

    class Counted(turns.Turn):
        def take(self, taker):
            takers.append(taker)
            super().take(taker)

    async def ask(other):
        asked = start(other, answer())
        time.sleep(0.01)  # The other gets in line meanwhile.
        await asyncio.wrap_future(asked)
        await asyncio.sleep(0.05)

    turn = Counted(patience=2 * _BACKSTOP)
    with running_loop(turn) as one, running_loop(turn) as other:
        start(one, ask(other)).result(_BACKSTOP)
    assert len(takers) < 30

import asyncio

import pytest

from fake_apiserver._machinery import clock as clocks


@pytest.fixture
def loop():
    loop = asyncio.new_event_loop()
    yield loop
    loop.close()


def test_simulated_time_moves_only_by_jumps_and_never_back(loop):
    clock = clocks.Clock(loop, simulated=True)
    start = clock.now()
    loop.run_until_complete(asyncio.sleep(0))
    assert clock.now() == start

    clock.jump_to(start + 3600)
    clock.jump_to(start)
    assert clock.now() == start + 3600


@pytest.mark.parametrize("simulated", [True, False])
def test_a_jump_fires_the_live_timers_that_it_passes_in_order(loop, simulated):
    clock = clocks.Clock(loop, simulated=simulated)
    start = clock.now()
    fired = []
    for name, delay in [("late", 900), ("second", 200), ("third", 200), ("first", 100)]:
        clock.call_at(start + delay, lambda name=name: fired.append(name))
    clock.call_at(start + 50, lambda: fired.append("cancelled")).cancel()
    assert clock.next_due() == start + 100

    clock.jump_to(start + 200)
    assert fired == ["first", "second", "third"]
    assert clock.next_due() == start + 900


def test_a_timer_that_fails_does_not_hold_up_the_next(loop, caplog):
    clock = clocks.Clock(loop, simulated=True)
    fired = []
    clock.call_later(1, lambda: 1 / 0)
    clock.call_later(1, lambda: fired.append("next"))
    clock.jump_to(clock.now() + 1)
    assert fired == ["next"]
    assert "ZeroDivisionError" in caplog.text


def test_in_wall_time_a_timer_fires_by_itself(loop):
    clock = clocks.Clock(loop)
    fired_at = loop.create_future()
    timer = clock.call_later(0.01, lambda: fired_at.set_result(clock.now()))
    assert loop.run_until_complete(fired_at) >= timer.when


def test_wall_time_goes_on_from_the_simulated_reading_with_its_timers(loop):
    clock = clocks.Clock(loop, simulated=True)
    tomorrow = clock.now() + 86400
    clock.jump_to(tomorrow)
    fired_at = loop.create_future()
    clock.call_later(0.01, lambda: fired_at.set_result(clock.now()))

    clock.follow_wall_time()
    assert loop.run_until_complete(fired_at) >= tomorrow + 0.01

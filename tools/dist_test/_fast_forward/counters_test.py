"""Each loop is a generator, which yields where a launcher would sleep."""

import dataclasses
import itertools
import types

import pytest

from dist_test._fast_forward import counters

DAY = 86400
polls = 0


@dataclasses.dataclass(slots=True)
class Slotted:
    tries: int = 0


def over_a_range(_clock):
    for _ in range(9):
        yield


def over_equal_delays(_clock):
    for _ in [5] * 9:
        yield


def in_an_attribute(_clock):
    launcher = types.SimpleNamespace(retry=Slotted())
    while True:
        launcher.retry.tries += 1
        yield


def in_a_global(_clock):
    global polls
    while True:
        polls += 1
        yield


def in_a_list(_clock):
    seen = []
    while True:
        seen.append(None)
        yield


def by_the_clock(clock):
    while True:
        _elapsed = next(clock)
        yield


@pytest.mark.parametrize(
    "loop", [over_a_range, over_equal_delays, in_an_attribute, in_a_global, in_a_list, by_the_clock]
)
def test_all_but_a_loop_that_reads_the_clock_count(loop):
    running = loop(itertools.count(0, DAY))
    next(running)
    before = counters.Reading([], 0)
    next(running)

    assert counters.Reading([], DAY).has_counted_since(before) == (loop is not by_the_clock)

"""Objects are found however old they are, and other threads come to no harm."""

import concurrent.futures
import datetime
import gc
import sys
import threading
import weakref

import pytest

from dist_test._fast_forward import heap

AGEINGS = {
    "new": lambda: None,
    "young": lambda: gc.collect(0),
    "middle": lambda: gc.collect(1),
    "old": gc.collect,
    "frozen": gc.freeze,
}


class Stamp(datetime.datetime):
    pass


@pytest.mark.parametrize("age", AGEINGS)
def test_each_copy_is_found_whenever_it_was_made(age):
    methods, copies = heap.DatetimeMethods(), []
    for _ in range(3):
        copies += [datetime.datetime.now, datetime.date.today, Stamp.now]
        AGEINGS[age]()
        assert set(map(id, copies)) <= set(map(id, methods.find()))


def test_what_is_newer_than_a_freeze_can_still_be_collected():
    gc.freeze()
    cycle = threading.Event()
    cycle.itself = cycle
    reference = weakref.ref(cycle)
    heap.DatetimeMethods().find()
    del cycle
    gc.collect()
    assert reference() is None


def test_a_thread_that_fills_tuples_is_not_disturbed():
    def fill():
        return sum(len(tuple(number for number in range(2000))) for _ in range(500))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor() as pool:
            filled = pool.submit(fill)
            while not filled.done():
                heap.instances(set, generation=0)
    finally:
        sys.setswitchinterval(interval)
    assert filled.result() == 1_000_000

"""The collector's settings are the process's own again after the last block."""

import gc

import pytest

from _dist_test_formats import collector

SMALL, LARGE = collector.FOR_A_SMALL_CLUSTER, collector.FOR_A_LARGE_JOB


@pytest.fixture(autouse=True)
def _restored():
    before = gc.get_threshold()
    yield
    gc.set_threshold(*before)


def test_the_threshold_is_raised_until_the_block_ends():
    gc.set_threshold(700, 7, 8)
    with collector.tuned(SMALL):
        with collector.tuned(SMALL):
            pass
        assert gc.get_threshold()[0] > 700
    assert gc.get_threshold()[:2] == (700, 7)


def test_blocks_may_end_in_the_order_in_which_they_began():
    gc.set_threshold(700)
    first, second = collector.tuned(SMALL), collector.tuned(SMALL)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert gc.get_threshold()[0] > 700
    second.__exit__(None, None, None)
    assert gc.get_threshold()[0] == 700


@pytest.mark.parametrize("own", [0, 1_000_000])
def test_a_collector_that_is_off_or_slower_is_left_alone(own):
    gc.set_threshold(own)
    with collector.tuned(SMALL):
        assert gc.get_threshold()[0] == own
    assert gc.get_threshold()[0] == own


def test_a_threshold_that_is_set_meanwhile_stays():
    gc.set_threshold(700)
    with collector.tuned(SMALL):
        gc.set_threshold(123)
    assert gc.get_threshold()[0] == 123


def test_the_latest_block_counts_until_it_ends():
    gc.set_threshold(600, 7)
    with collector.tuned(SMALL):
        with collector.tuned(LARGE):
            assert gc.get_threshold()[:2] == LARGE
        assert gc.get_threshold()[:2] == SMALL
    assert gc.get_threshold()[:2] == (600, 7)

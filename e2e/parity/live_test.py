"""The real kubelet does what was recorded, which replay_test.py holds the fake to."""

import pytest

from e2e.conformance import differences, recordings
from e2e.parity import cases, running


@pytest.fixture(scope="module")
def real():
    return running.on_real()


@pytest.mark.parametrize("name", cases.CASES)
def test_the_recording_is_current(name, real):
    recorded = recordings.load(running.RECORDING).get(name, [])
    answers = real[name].result()
    # A starved node has races of its own: its garbage collector can take `lastState` away, and its
    # runtime can miss an OOM kill. A stale recording differs every time.
    if differences.between(answers, recorded):
        answers = running.on_real([name])[name].result()
    if stale := differences.between(answers, recorded):
        pytest.fail(
            f"Stale recording. Run: {running.RECORD_COMMAND}\n"
            + differences.describe(stale, actual="recorded"),
            pytrace=False,
        )

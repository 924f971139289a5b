"""The fake kubelet does what the real one did. No real one runs here."""

import pytest

from e2e.conformance import recordings
from e2e.parity import cases, running

_RECORDED = recordings.load(running.RECORDING)


def test_exactly_the_cases_are_recorded():
    assert list(_RECORDED) == list(cases.CASES), f"Run: {running.RECORD_COMMAND}"


@pytest.mark.parametrize("name", _RECORDED)
def test_fake_does_as_recorded(name):
    if complaint := running.complaint_about_fake(name, _RECORDED[name]):
        pytest.fail(complaint, pytrace=False)

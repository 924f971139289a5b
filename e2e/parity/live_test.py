"""The real kubelet, the fake and the recording all agree."""

import pytest

from e2e.conformance import differences, recordings
from e2e.parity import cases, running


@pytest.fixture(scope="module")
def real():
    return running.on_real()


@pytest.mark.parametrize("name", cases.CASES)
def test_kubelets_agree(name, real):
    answers = real[name].result()
    if complaint := running.complaint_about_fake(name, answers):
        pytest.fail(complaint, pytrace=False)
    if stale := differences.between(answers, recordings.load(running.RECORDING).get(name, [])):
        pytest.fail(
            f"Stale recording. Run: {running.RECORD_COMMAND}\n"
            + differences.describe(stale, actual="recorded"),
            pytrace=False,
        )

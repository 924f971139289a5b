"""The fake kubelet does what the real one did. No real one runs here."""

import pytest

from e2e.conformance import recordings
from e2e.parity import cases, running
from test_support import linux_namespaces

_RECORDED = recordings.load(running.RECORDING)


def test_exactly_the_cases_are_recorded():
    assert list(_RECORDED) == list(cases.CASES), f"Run: {running.RECORD_COMMAND}"


@pytest.mark.parametrize("name", cases.SCRIPTED)
def test_a_simulated_container_does_as_recorded(name):
    if complaint := running.complaint(name, _RECORDED[name], running.on_scripted(name)):
        pytest.fail(complaint, pytrace=False)


def test_real_processes_do_as_recorded():
    linux_namespaces.require()
    complaints = [
        f"{name}: {complaint}"
        for name, seen in running.on_local().items()
        if (complaint := running.complaint(name, _RECORDED[name], seen.result()))
    ]
    if complaints:
        pytest.fail("\n".join(complaints), pytrace=False)

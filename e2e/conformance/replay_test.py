"""The fake gives the answers that the real server gave. No real server runs here."""

import functools

import pytest

from e2e.conformance import catalog, differences, recordings, running

_KNOWN = differences.known(differences.PAGE.read_text())
_load = functools.cache(recordings.load)


@pytest.mark.parametrize("case", catalog.all_cases(), ids=lambda case: case.id)
def test_fake_answers_as_recorded(case):
    recorded = _load(recordings.path_of(case.file)).get(case.name)
    if not recorded:
        pytest.fail(f"Not recorded. Run: python -m e2e.conformance.record {case.id}", pytrace=False)
    if complaint := differences.complaint(recorded, running.on_fake(case), _KNOWN.get(case.id, ())):
        pytest.fail(complaint, pytrace=False)

"""The real server, the fake and the recordings all agree."""

import pytest

from e2e.conformance import catalog, differences, recordings, running
from test_support import control_plane

_KNOWN = differences.known(differences.PAGE.read_text())


@pytest.fixture(scope="module")
def real():
    with control_plane.RealControlPlane() as started:
        yield started


@pytest.mark.parametrize("case", catalog.all_cases(), ids=lambda case: case.id)
def test_servers_agree(case, real):
    answers = running.on_real(case, real.kubeconfig)
    if complaint := differences.complaint(answers, running.on_fake(case), _KNOWN.get(case.id, ())):
        pytest.fail(complaint, pytrace=False)
    recorded = recordings.load(recordings.path_of(case.file)).get(case.name, [])
    if stale := differences.between(answers, recorded):
        pytest.fail(
            f"Stale recording. Run: python -m e2e.conformance.record {case.id}\n"
            + differences.describe(stale, actual="recorded"),
            pytrace=False,
        )

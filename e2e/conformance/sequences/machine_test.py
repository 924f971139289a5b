"""Random sequences of writes find no difference between the real server and the fake.

By default this is a short run of fixed sequences. DIST_TEST_SEQUENCE_MINUTES=10 goes on to further
seeds for that long, from DIST_TEST_SEQUENCE_SEED.
"""

import collections
import itertools
import os
import time

import hypothesis
import pytest
from hypothesis import stateful

import fake_apiserver
from e2e.conformance.sequences import machine, subjects
from e2e.conformance.session import Session
from test_support import control_plane

_MINUTES = float(os.environ.get("DIST_TEST_SEQUENCE_MINUTES", "0"))
_FIRST_SEED = int(os.environ.get("DIST_TEST_SEQUENCE_SEED", "0"))
_SETTINGS = hypothesis.settings(
    max_examples=30,
    stateful_step_count=20,
    deadline=None,
    database=None,
    # Shrinking takes minutes of requests, and a sequence is short enough to read.
    phases=[hypothesis.Phase.generate],
    verbosity=hypothesis.Verbosity.quiet,  # A failure lists its requests.
    suppress_health_check=list(hypothesis.HealthCheck),
)


@pytest.mark.timeout(600 + 60 * _MINUTES)
def test_servers_agree():
    tally = collections.Counter()
    with (
        control_plane.RealControlPlane() as real,
        fake_apiserver.FakeCluster(run_pods=False, operator=False) as fake,
        Session(real.kubeconfig) as on_real,
        Session(fake.kubeconfig) as on_fake,
    ):
        on_real.install_crd(subjects.CRD)
        on_fake.install_crd(subjects.CRD)
        deadline = time.monotonic() + 60 * _MINUTES
        for seed in itertools.count(_FIRST_SEED):
            print(f"Seed {seed}")
            new = hypothesis.seed(seed)(
                lambda: machine.Machine(real.kubeconfig, fake.kubeconfig, tally)
            )
            stateful.run_state_machine_as_test(new, settings=_SETTINGS)
            print(f"{tally.total()} requests agree so far: {dict(tally)}", flush=True)
            if time.monotonic() > deadline:
                break
    assert tally.keys() == {"GET", "POST", "PUT", "PATCH", "DELETE"}

import pytest

import dist_test
from dist_test._chaos import losses


def success(simulated=False, **states):
    replicas = tuple(
        dist_test.Replica(name=name, role=name, index=0, pod=name, node=None, state=state)
        for name, state in states.items()
    )
    return dist_test.Diagnosis(
        kind="TFJob",
        name="demo",
        namespace="default",
        verdict=dist_test.Verdict.SUCCEEDED,
        summary="",
        replicas=replicas,
        simulated=simulated,
    )


@pytest.mark.parametrize(
    ("worker", "simulated", "names"),
    [("running", False, ["worker"]), ("succeeded", False, []), ("running", True, [])],
)
def test_a_replica_that_no_longer_finishes_has_not_recovered(worker, simulated, names):
    undisturbed = success(ps="running", worker="succeeded")
    assert losses.stragglers(success(simulated, ps="running", worker=worker), undisturbed) == names

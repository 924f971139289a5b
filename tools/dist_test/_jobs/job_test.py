"""What a `Job` does as a handle: as a block, and when threads share it."""


import pytest

from fake_apiserver import Hang
from test_support import workloads

pytest_plugins = ["dist_test.pytest_plugin"]


@pytest.mark.parametrize(
    "find",
    [lambda c: c.job("pod/demo"), lambda c: c.pods("a=b")],
    ids=["by name", "by labels"],
)
def test_a_block_spares_a_job_that_was_only_found(fake_cluster, cluster, find):
    fake_cluster.script(outcome=Hang())
    cluster.submit(workloads.pod(labels={"a": "b"}))
    with find(cluster) as found:
        found.wait_for("Running")
    assert not [request for request in fake_cluster.requests if request.verb == "delete"]
    assert found.delete().deleted == ("Pod/demo",)

import re

import pytest

import dist_test
from test_support import workloads

pytest_plugins = ["dist_test.pytest_plugin"]

POD = workloads.pod(labels={"a": "b", "c": "d"})


def test_an_argument_of_the_wrong_type_is_named(cluster):
    job = cluster.submit(POD)
    for start, call in (
        (
            "overrides must be a dist_test.Overrides",
            lambda: cluster.submit(POD, overrides={"a": 1}),
        ),
        ("params must be a dict", lambda: cluster.submit(POD, ["a=1"])),
        ("name must be text", lambda: cluster.submit(POD, name=1)),
        ("reference must be text", lambda: cluster.job(job)),
        ("selector must be text", lambda: cluster.jobs(["a=b"])),
        ("selector must be text", lambda: cluster.pods(None)),
        ("An empty selector", lambda: cluster.pods({})),
        ("role must be text", lambda: job.logs(0)),
        ("index must be a whole number", lambda: job.logs("demo", "0")),
        ("index must be a whole number", lambda: list(job.follow_logs("demo", "0"))),
        ("attempt must be a whole number", lambda: job.logs(attempt="last")),
        ("patch must be a dict", lambda: job.patch([{"op": "remove", "path": "/spec"}])),
        ("condition must be a name", lambda: job.wait_for(["Running", "Failed"])),
        ("on_progress must be a function", lambda: job.wait(on_progress=True)),
    ):
        with pytest.raises(dist_test.UsageError, match=f"^{re.escape(start)}"):
            call()


def test_a_selector_may_be_a_dict_of_labels(cluster):
    batch_job = workloads.batch_job()
    batch_job["metadata"]["labels"] = {"a": "b"}
    cluster.submit(batch_job)
    cluster.submit(POD)
    assert [job.kind for job in cluster.jobs({"a": "b"})] == ["Job"]
    assert cluster.jobs({"a": "b", "c": "d"}) == []
    assert [each.name for each in cluster.pods({"a": "b", "c": "d"}).wait().replicas] == ["demo"]

"""When a wait for a peer's name is given up. The tests write the name server's Event."""

import json

import pytest

from dist_test import Verdict
from dist_test._api import objects
from dist_test._cli import main
from fake_apiserver import Exit, Hang, Print
from test_support import workloads

pytest_plugins = ["dist_test.pytest_plugin"]

NO_SERVICE = 'w-0.peers does not resolve: there is no Service "peers"'
NOT_READY = "w-0.peers does not resolve: its pod is not ready"
TRIES = ["waiting for w-0.peers", "Server:\t\t10.96.0.10", "", "w-0: Name or service not known"]


def asking(fake_cluster, cluster, *, lines=(), message=NO_SERVICE, seconds=25):
    """Returns a pod that asks for a name for so many seconds, and succeeds after 5 minutes."""
    log = [Print(f"{each}\n", every="2s", times=140) for each in lines]
    fake_cluster.script(outcome=Exit(0, after="5m", log=log))
    job = cluster.submit(workloads.pod())
    cluster.sleep("5s")
    event = {
        "metadata": {"name": "asked"},
        "involvedObject": {"kind": "Pod", "name": job.name, "namespace": "default"},
        "type": "Warning",
        "reason": "NameNotResolved",
        "message": message,
        "firstTimestamp": objects.timestamp(cluster.now()),
        "lastTimestamp": objects.timestamp(cluster.now() + seconds),
    }
    event["involvedObject"]["uid"] = objects.uid(job.objects()[0])
    cluster.request("POST", "/api/v1/namespaces/default/events", event)
    return job


@pytest.mark.parametrize("lines", [[], TRIES])
def test_a_job_that_does_nothing_but_ask_is_stuck(fake_cluster, cluster, lines):
    diagnosis = workloads.unhappy(asking(fake_cluster, cluster, lines=lines))
    assert (diagnosis.verdict, diagnosis.cause) == (Verdict.STUCK, "unresolved_name")
    assert NO_SERVICE in diagnosis.summary


@pytest.mark.parametrize(
    ("how", "limits"),
    [
        ({"lines": ["step 9 loss 0.31", *TRIES]}, {}),
        ({"message": NOT_READY}, {}),
        ({"seconds": 10}, {}),
        ({}, {"stall_timeout": "10m"}),
    ],
    ids=["it trains", "time may cure it", "it stops asking", "the user allows silence"],
)
def test_any_other_is_waited_for(fake_cluster, cluster, how, limits):
    assert asking(fake_cluster, cluster, **how).wait(**limits).verdict is Verdict.SUCCEEDED


def test_advice_names_a_limit_as_the_user_would_give_it(fake_cluster, cluster, tmp_path, capsys):
    fake_cluster.script(outcome=Hang())
    diagnosis = workloads.unhappy(cluster.submit(workloads.pod()), run_timeout="1m")
    assert "raise `run_timeout`" in diagnosis.advice[0]
    (spec := tmp_path / "job.json").write_text(json.dumps(workloads.pod("other")))
    flags = [f"--kubeconfig={fake_cluster.kubeconfig}", "--run_timeout=1m"]
    assert main.PROGRAM.main(["run", str(spec), *flags]) == 3
    assert "raise `--run_timeout`" in "".join(capsys.readouterr())

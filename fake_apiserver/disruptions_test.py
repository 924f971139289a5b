"""A scenario's shortages, deletions and run time, as `FakeCluster.record` shows them."""

import pytest

import dist_test
from fake_apiserver import Deletion, FakeCluster, Scenario, Shortage, load_scenario

POD = {"restartPolicy": "Never", "containers": [{"name": "pytorch", "image": "trainer"}]}


def job(name):
    roles = {role: {"replicas": 1, "template": {"spec": POD}} for role in ("Master", "Worker")}
    head = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": name}}
    return head | {"spec": {"pytorchReplicaSpecs": roles}}


def run(*names, gang_scheduler=None, **scenario):
    """Returns when each pod first was in each phase, or was gone, and what never struck."""
    with (
        FakeCluster(
            Scenario(**scenario), simulated_time=True, gang_scheduler=gang_scheduler
        ) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        changes, began = fake.record(), fake.now().timestamp()
        for name in names:
            cluster.submit(job(name), keep_name=True)
            fake.settle()
        fake.advance("1h")
        seen = {}
        for change in (each for each in changes if each.resource == "pods"):
            status = change.object["status"]
            reasons = [each.get("reason") for each in status.get("conditions", ())]
            for state in ("gone" if change.type == "DELETED" else status["phase"], *reasons):
                key = change.object["metadata"]["name"], state
                seen.setdefault(key, round(change.time - began))
        return seen, fake.why_rules_are_unmatched


@pytest.mark.parametrize("gang_scheduler", [None, "volcano"])
def test_a_shortage_passes(gang_scheduler):
    shortages = [Shortage(lasts="20m", skip=2)]

    seen, unmatched = run("a", "b", gang_scheduler=gang_scheduler, shortages=shortages)

    assert (seen["a-master-0", "Running"], seen["b-master-0", "Running"]) == (0, 1200)
    assert seen["b-master-0", "Unschedulable"] < 1200
    assert unmatched == []


def test_a_deletion_takes_one_job_and_its_pods():
    seen, unmatched = run(
        "a", "b", run_time="10m", deletions=[Deletion("pytorchjobs", after="5m", skip=1)]
    )

    assert seen["a-master-0", "Succeeded"] == 600
    assert 300 <= seen["b-worker-0", "gone"] < 310
    assert unmatched == []


def test_what_never_strikes_is_reported():
    _, (shortage, deletion) = run(
        "a", shortages=[Shortage(skip=2)], deletions=[Deletion("pytorchjob")]
    )

    assert "never began" in shortage
    assert "deleted nothing" in deletion


def test_a_mistake_in_a_file_has_its_line(tmp_path):
    (file := tmp_path / "s.yaml").write_text("version: 1\ndeletions:\n- {resource: a, skip: -1}")

    with pytest.raises(ValueError, match=r"s\.yaml:3.*must not be negative"):
        load_scenario(file)

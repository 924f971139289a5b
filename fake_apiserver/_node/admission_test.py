"""Pods that their node rejects. The wording is that of the kubelet's source."""

import pytest

from fake_apiserver import Exit, Nodes, Reject, Rule, Run
from test_support import pod_rig, training_jobs, workloads
from test_support.pod_rig import container

PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}
SHORT = "Node didn't have enough resource:"


def asking(**limits):
    return {"resources": {"limits": limits}}


@pytest.fixture
def rig():
    with pod_rig.start(nodes=[Nodes(cpu=4, memory="1Gi", gpus=2, labels={"pool": "a"})]) as started:
        yield started


@pytest.mark.parametrize(
    ("main", "reason", "message"),
    [
        (asking(cpu="3"), "OutOfcpu", f"{SHORT} cpu, requested: 3000, used: 3000, capacity: 4000"),
        (
            asking(memory="1Gi"),
            "OutOfmemory",
            f"{SHORT} memory, requested: {2**30}, used: {2**30}, capacity: {2**30}",
        ),
        (
            asking(cpu="3", **{"nvidia.com/gpu": "2"}),
            "UnexpectedAdmissionError",
            "Allocate failed due to requested number of devices unavailable for nvidia.com/gpu. "
            "Requested: 2, Available: 0, which is unexpected",
        ),
        (
            PORT,
            "NodePorts",
            "Predicate NodePorts failed: "
            "node(s) didn't have free ports for the requested pod ports",
        ),
    ],
)
def test_a_pod_that_names_a_full_node_fails_until_there_is_room(rig, main, reason, message):
    rig.add_pod("first", main)
    rig.add_pod("p", main, nodeName="node-0")
    rig.fake.advance(1)
    status = rig.status()
    assert (status["phase"], status["reason"]) == ("Failed", reason)
    assert status["message"] == f"Pod was rejected: {message}"
    assert "containerStatuses" not in status
    assert rig.events() == [f"{reason}: {message}"]

    rig.add_pod("later", main, nodeName="node-0")
    assert rig.state(pod="later") == "running"
    rig.delete_pod()
    assert "p" not in rig.pods()


def test_pods_that_name_a_node_share_a_host_port_on_different_addresses(rig):
    for name, address in {"a": "10.0.0.1", "b": "10.0.0.2", "c": "0.0.0.0"}.items():
        port = {"containerPort": 80, "hostPort": 80, "hostIP": address}
        rig.add_pod(name, {"ports": [port]}, nodeName="node-0")
    rig.fake.advance(1)
    assert rig.phases() == {"a": "Succeeded", "b": "Succeeded", "c": "Failed"}


def test_a_kubelet_heeds_selectors_but_no_cordon(rig):
    rig.patch("/api/v1/nodes/node-0", {"spec": {"unschedulable": True}})
    for pool in "ab":
        rig.add_pod(pool, nodeName="node-0", nodeSelector={"pool": pool})
    rig.fake.advance(1)
    assert rig.phases() == {"a": "Succeeded", "b": "Failed"}
    assert rig.status("b")["reason"] == "NodeAffinity"


def test_a_device_that_the_node_lacks_is_overlooked_with_a_note(rig):
    rig.add_pod(main=asking(**{"amd.com/gpu": "1"}), nodeName="node-0")
    assert rig.state() == "running"
    assert "gets no amd.com/gpu" in rig.events()[0]


def test_the_default_cluster_suits_any_pod_that_names_its_node():
    with pod_rig.start() as rig:
        for pool in "ab":
            rig.add_pod(pool, asking(cpu="96"), nodeName="gke-7", nodeSelector={"pool": pool})
        assert set(rig.phases().values()) == {"Running"}


WINDOWS = {"kubernetes.io/os": "windows"}


@pytest.mark.parametrize(
    ("labels", "system", "spec", "is_rejected"),
    [
        ({}, "windows", {}, True),
        ({}, "windows", {"nodeName": "node-0"}, True),
        ({}, "linux", {}, False),
        (WINDOWS, "windows", {}, False),
        (WINDOWS, "linux", {}, True),
        (None, "windows", {}, True),
        (None, "windows", {"nodeSelector": WINDOWS}, False),
        (None, "windows", {"nodeSelector": {"pool": "win"}}, False),
        (None, "windows", {"nodeName": "win-7"}, False),
        (None, "linux", {}, False),
        (None, "linux", {"nodeSelector": WINDOWS}, True),
    ],
)
def test_a_pod_needs_a_node_of_its_operating_system(labels, system, spec, is_rejected):
    with pod_rig.start(nodes=[] if labels is None else [Nodes(labels=labels)]) as rig:
        rig.add_pod(os={"name": system}, **spec)
        rig.fake.advance(1)
        expected = ("Failed", "PodOSNotSupported") if is_rejected else ("Succeeded", None)
        assert (rig.status()["phase"], rig.status().get("reason")) == expected


def test_a_scripted_rejection_comes_before_any_container_and_counts_as_an_attempt():
    with pod_rig.start(Rule(outcome=[Reject("GPU is lost", times=2), Run()])) as rig:
        template = workloads.template(initContainers=[container("fetch")])
        training_jobs.Bench(rig.fake).create(workloads.batch_job(template=template))
        rig.fake.advance("5m")
        rejected = [name for name, phase in rig.phases().items() if phase == "Failed"]
        assert (len(rejected), len(rig.pods())) == (2, 3)
        assert rig.events(rejected[0])[1:] == [
            "UnexpectedAdmissionError: Allocate failed due to GPU is lost, which is unexpected"
        ]


def test_a_rejection_in_place_of_a_restart_fails_the_pod():
    with pod_rig.start(Rule(outcome=[Exit(1), Reject()])) as rig:
        rig.add_pod(restartPolicy="OnFailure")
        rig.fake.advance("1m")
        status = rig.status()
        assert (status["phase"], status["reason"]) == ("Failed", "UnexpectedAdmissionError")


def test_time_passes_while_a_controller_replaces_rejected_pods():
    with pod_rig.start(Rule(outcome=Reject())) as rig:
        training_jobs.Bench(rig.fake).create(workloads.replication_controller())
        rig.fake.advance(3)
        assert sorted(rig.phases().values()) == ["Failed", "Failed", "Failed", "Pending"]

"""The pods of a snapshot. `e2e/snapshot` compares what they keep out with the real scheduler."""

import re

import pytest
import yaml

from fake_apiserver import FakeCluster, Hang, Nodes, Rule
from fake_apiserver._scenario import model
from fake_apiserver._scenario.other_pods import AffinityTerm, LabelSelector, OtherPods
from test_support import pod_rig, workloads
from test_support.constraints import HOST, apart, near, term

HIGH = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}}
PORT = {"ports": [{"containerPort": 9400, "hostPort": 9400}]}
ONE_CPU = {"resources": {"requests": {"cpu": 1}}}


def start(nodes=1, on=("node-0",), namespace="default", gang_scheduler=None, **fields):
    others = OtherPods(name="db", namespace=namespace, nodes=on, **fields)
    return pod_rig.start(
        Rule(outcome=Hang()),
        gang_scheduler=gang_scheduler,
        nodes=[Nodes(count=nodes, cpu=1)] if nodes else [],
        snapshot=model.Snapshot(pods=[others]),
        objects=[HIGH | {"value": 1}, workloads.claim() | {"status": {"phase": "Bound"}}],
    )


def node_of(rig, pod="p"):
    return rig.pods()[pod]["spec"].get("nodeName")


def why(rig, pod="p"):
    return rig.condition("PodScheduled", pod)["message"]


def test_each_has_its_own_labels():
    with start(3, on=["node-0", "node-2"], labels={"app": ["a", "b"], "tier": ["db"]}) as rig:
        rig.add_pod("follower", **near(term("b")))
        rig.add_pod(
            "loner",
            **apart({"topologyKey": HOST, "labelSelector": {"matchLabels": {"tier": "db"}}}),
        )
        assert (node_of(rig, "follower"), node_of(rig, "loner")) == ("node-2", "node-1")


def test_one_in_an_unread_namespace_is_picked_by_its_name():
    by_name = {"matchLabels": {"kubernetes.io/metadata.name": "web"}}
    with start(namespace="web", labels={"app": ["db"]}) as rig:
        rig.add_pod(**apart(term("db", namespaceSelector=by_name)))
        assert "didn't match pod anti-affinity" in why(rig)


def test_an_empty_selector_of_theirs_shuns_every_pod():
    with start(
        anti_affinity=[AffinityTerm(topology_key=HOST, label_selector=LabelSelector())]
    ) as rig:
        rig.add_pod()
        assert "existing pods anti-affinity" in why(rig)


def test_one_that_is_preempted_is_named_and_comes_back():
    with start(requests={"cpu": "1"}) as rig:
        rig.add_pod("db")  # It only shares the name.
        rig.add_pod(main=ONE_CPU, priorityClassName="high")
        assert rig.phases() == {"db": "Running", "p": "Running"}
        assert any("preempted a pod of default/db" in event for event in rig.events())
        rig.delete_pod(query="gracePeriodSeconds=0")
        rig.add_pod("next", ONE_CPU)
        assert "Insufficient cpu" in why(rig, "next")


def test_a_gang_preempts_them():
    nodes = ["node-0", "node-1"]
    with start(2, nodes, gang_scheduler="scheduler-plugins", requests={"cpu": "1"}) as rig:
        group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup"}
        group |= {"metadata": {"name": "g"}, "spec": {"minMember": 2}}
        rig.client.call("POST", f"/apis/{group['apiVersion']}/namespaces/default/podgroups", group)
        member = {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}
        for name in "ab":
            rig.add_pod(name, ONE_CPU, member, priorityClassName="high")
        assert rig.phases() == {"a": "Running", "b": "Running"}


@pytest.mark.parametrize(("main", "reason"), [(PORT, "NodePorts"), (ONE_CPU, "OutOfcpu")])
def test_a_kubelet_counts_them_against_a_pod_that_names_its_node(main, reason):
    with start(requests={"cpu": "1"}, host_ports=["9400/TCP"]) as rig:
        rig.add_pod(main=main, nodeName="node-0")
        rig.fake.advance(10)
        assert rig.status()["reason"] == reason


def test_they_keep_a_disk_on_their_node():
    with start(2, claims=["checkpoints"]) as rig:
        rig.add_pod("away", nodeSelector={HOST: "node-1"}, **workloads.mounting())
        rig.add_pod("beside", nodeSelector={HOST: "node-0"}, **workloads.mounting())
        assert "Volume is already used by pod(s) db" in "".join(rig.events("away"))
        assert (rig.phases()["away"], rig.phases()["beside"]) == ("Pending", "Running")


def test_they_go_with_their_node():
    with start(2, requests={"cpu": "1"}, labels={"app": ["db"]}) as rig:
        rig.client.call("DELETE", "/api/v1/nodes/node-0")
        rig.add_pod(**near(term("db", "kubernetes.io/os")))
        assert "didn't match pod affinity" in why(rig)


def test_their_nodes_are_made_up_if_the_snapshot_has_none():
    with start(0, on=["unread"], labels={"app": ["db"]}, host_ports=["9400/TCP"]) as rig:
        rig.add_pod("follower", **near(term("db")))
        rig.add_pod(main=PORT)
        assert node_of(rig, "follower") == "unread"
        assert node_of(rig) not in (None, "unread")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"labels": {"app": ["a", "b"]}}, "the label app needs one value, or one for each"),
        ({"nodes": ["A_"]}, "node name 'A_' is invalid"),
        ({"requests": {"cpu": "much"}}, "'much' is not an amount"),
        ({"host_ports": [80]}, "'80' is not a host port"),
        ({"anti_affinity": [{}]}, "the key 'topology_key' is missing"),
    ],
)
def test_a_mistake_is_told_with_its_place(tmp_path, fields, complaint):
    entry = {"name": "db", "namespace": "lab", "nodes": ["a"], **fields}
    (path := tmp_path / "s.yaml").write_text(
        yaml.safe_dump({"version": 1, "snapshot": {"pods": [entry]}})
    )
    with pytest.raises(ValueError, match=rf"snapshot\.pods\[0\].*{re.escape(complaint)}"):
        FakeCluster(path)

"""Placement, and what becomes of pods when their node does not last."""

import pytest

from fake_apiserver import Exit, Hang, LoseNode, Nodes, Quota, Rule
from test_support import constraints, pod_rig
from test_support.constraints import ZONE, apart, mounting, near, spread, term
from test_support.pod_rig import CORE

NODES = "/api/v1/nodes"
HANG = Rule(outcome=Hang())
WORKER = {"labels": {"app": "w"}}


def asking(**amounts):
    return {
        "resources": {"limits": {k.replace("gpu", "nvidia.com/gpu"): v for k, v in amounts.items()}}
    }


def requiring(key, operator, *values):
    only = {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [only]}}
    return {"nodeAffinity": required}


def node_of(rig, pod="p"):
    return rig.pods()[pod]["spec"].get("nodeName")


def why(rig, pod="p"):
    condition = rig.condition("PodScheduled", pod)
    assert (condition["status"], condition["reason"]) == ("False", "Unschedulable")
    assert rig.events(pod)[-1] == f"FailedScheduling: {condition['message']}"
    return condition["message"]


@pytest.mark.parametrize(
    "spec",
    [
        {"main": asking(gpu=8, cpu=96, memory="2Ti")},
        {"main": asking(cpu=10**7, memory="1Ei")},
        {
            "main": {
                "resources": {"limits": {"google.com/tpu": 4, "hugepages-2Mi": "2Gi", "cpu": 1}}
            }
        },
        {"main": {"ports": [{"containerPort": 80, "hostPort": 80}]}},
        {"nodeSelector": {"pool": "a100"}},
        {"affinity": requiring("cores", "Gt", "8")},
        {"nodeName": "gke-pool-7"},
    ],
)
def test_with_no_scenario_every_pod_fits(spec):
    with pod_rig.start() as rig:
        rig.add_pod("a", **spec)
        rig.add_pod("b", **spec)
        assert rig.phases() == {"a": "Running", "b": "Running"}


def binding(address, protocol="TCP"):
    port = {"containerPort": 80, "hostPort": 80, "hostIP": address, "protocol": protocol}
    return {"ports": [port]}


@pytest.mark.parametrize(
    ("first", "second", "phase"),
    [
        (binding("10.0.0.1"), binding("10.0.0.2"), "Running"),
        (binding("10.0.0.1"), binding("10.0.0.1"), "Pending"),
        (binding("10.0.0.1"), binding("0.0.0.0"), "Pending"),
        (binding(""), binding("10.0.0.1"), "Pending"),
        (binding(""), binding("", "UDP"), "Running"),
        (binding("::"), binding("10.0.0.1"), "Running"),
    ],
)
def test_pods_share_a_host_port_only_on_different_addresses(first, second, phase):
    with pod_rig.start(nodes=[Nodes()]) as rig:
        rig.add_pod("first", first)
        rig.add_pod("second", second)
        assert rig.phases() == {"first": "Running", "second": phase}


def test_a_refusal_for_one_address_does_not_hold_for_another():
    with pod_rig.start(nodes=[Nodes()]) as rig:
        for name, address in (("a", "10.0.0.1"), ("p", "10.0.0.1"), ("b", "10.0.0.2")):
            rig.add_pod(name, binding(address))
        assert rig.phases() == {"a": "Running", "p": "Pending", "b": "Running"}
        assert "1 node(s) didn't have free ports" in why(rig)


def test_a_cordon_is_not_undone_by_a_new_node():
    with pod_rig.start() as rig:
        rig.patch(f"{NODES}/node-0", {"spec": {"unschedulable": True}})
        rig.add_pod()
        assert why(rig).startswith("0/1 nodes are available: 1 node(s) were unschedulable.")
        rig.patch(f"{NODES}/node-0", {"spec": {"unschedulable": None}})
        assert node_of(rig) == "node-0"


def test_the_message_counts_each_objection():
    nodes = [Nodes(count=2, cpu=4), Nodes(name="gpu", gpus=8, taints=["dedicated=ml:NoSchedule"])]
    with pod_rig.start(nodes=nodes) as rig:
        rig.add_pod(main=asking(cpu=8, gpu=1))
        assert why(rig) == (
            "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient cpu, "
            "2 Insufficient nvidia.com/gpu. no new claims to deallocate, preemption: "
            "0/3 nodes are available: 3 Preemption is not helpful for scheduling."
        )
        rig.add_pod(
            "q", main=asking(cpu=8, gpu=1), tolerations=[{"key": "dedicated", "value": "ml"}]
        )
        assert node_of(rig, "q") == "gpu-0"


@pytest.mark.parametrize(
    ("nodes", "main", "objection"),
    [
        (Nodes(gpus=2), asking(gpu=2), "Insufficient nvidia.com/gpu"),
        (Nodes(memory="1Gi"), asking(memory="600Mi"), "Insufficient memory"),
        (Nodes(cpu="1500m"), asking(cpu=1), "Insufficient cpu"),
        (Nodes(pods=1), {}, "Too many pods"),
    ],
)
def test_pods_take_turns_for_scarce_room(nodes, main, objection):
    with pod_rig.start(Rule(outcome=Exit(after="1m")), nodes=[nodes]) as rig:
        for name in "abc":
            rig.add_pod(name, main=main)
        assert f"1 {objection}." in why(rig, "b")
        assert why(rig, "b").endswith("1 No preemption victims found for incoming pod.")
        rig.fake.advance("1m")
        assert rig.phases() == {"a": "Succeeded", "b": "Running", "c": "Pending"}
        rig.delete_pod("b")
        assert rig.phases()["c"] == "Running"


def test_the_pod_of_higher_priority_gets_the_next_turn():
    with pod_rig.start(HANG, nodes=[Nodes(pods=1)]) as rig:
        rig.add_pod("first", priorityClassName="system-node-critical")
        rig.add_pod("low")
        rig.add_pod("high", priorityClassName="system-node-critical")
        rig.delete_pod("first")
        assert rig.phases() == {"low": "Pending", "high": "Running"}


@pytest.mark.parametrize(
    ("spec", "node"),
    [
        ({"nodeSelector": {"zone": "b"}}, "b-0"),
        ({"nodeSelector": {"zone": "c"}}, None),
        ({"affinity": requiring("zone", "NotIn", "a")}, "b-0"),
        ({"affinity": requiring("zone", "In", "a", "c")}, "a-0"),
        ({"affinity": requiring("cores", "Gt", "8")}, "b-0"),
        ({"affinity": requiring("cores", "Lt", "8")}, None),
        ({"affinity": requiring("cores", "DoesNotExist")}, "a-0"),
        ({"affinity": requiring("cores", "Exists"), "nodeSelector": {"zone": "a"}}, None),
    ],
)
def test_selectors_and_affinity(spec, node):
    nodes = [
        Nodes(name="a", labels={"zone": "a"}),
        Nodes(name="b", labels={"zone": "b", "cores": "16"}),
    ]
    with pod_rig.start(nodes=nodes) as rig:
        rig.add_pod(**spec)
        assert node_of(rig) == node
        assert node or "2 node(s) didn't match Pod's node affinity/selector" in why(rig)


def test_a_pod_waits_for_its_gates_and_then_for_its_claim():
    with pod_rig.start() as rig:
        volume = {"name": "v", "persistentVolumeClaim": {"claimName": "data"}}
        rig.add_pod(schedulingGates=[{"name": "example.com/quota"}], volumes=[volume])
        assert (rig.condition("PodScheduled")["reason"], rig.events()) == ("SchedulingGated", [])
        rig.patch(f"{CORE}/pods/p", {"spec": {"schedulingGates": None}})
        assert 'persistentvolumeclaim "data" not found.' in why(rig)
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        rig.create("persistentvolumeclaims", "data", spec=claim)
        assert rig.status()["phase"] == "Running"


def test_a_pod_for_an_absent_scheduler_is_told_what_to_do():
    with pod_rig.start(schedulers=["kai"]) as rig:
        for name in ("volcano", "yunikorn", "kai"):
            rig.add_pod(name, schedulerName=name)
        assert rig.phases() == {"volcano": "Pending", "yunikorn": "Pending", "kai": "Running"}
        rig.fake.advance("3h")
        assert "--gang_scheduler volcano" in rig.events("volcano")[0]
        assert "schedulers: [yunikorn]" in rig.events("yunikorn")[0]


@pytest.mark.parametrize("nodes", [[], [Nodes()]])
@pytest.mark.parametrize(
    ("claim", "spec", "ignored"),
    [
        ({}, {"resourceClaims": [{"name": "a", "resourceClaimName": "a"}]}, "its resourceClaims"),
        ({"volumeName": "nfs"}, {}, "the PersistentVolume nfs, which does not exist here"),
        ({"selector": {}}, {}, "which existing PersistentVolume its claim data would get"),
    ],
)
def test_a_constraint_that_is_not_modelled_is_named(nodes, claim, spec, ignored):
    with pod_rig.start(nodes=nodes) as rig:
        rig.create(
            "persistentvolumeclaims", "data", spec=constraints.claim("ReadWriteMany", **claim)
        )
        rig.add_pod(**mounting("data"), **spec)
        assert rig.events()[1].endswith(f"without regard to {ignored}")


@pytest.mark.parametrize("nodes", [[], [Nodes()]])
def test_a_preference_is_said_to_be_ignored_only_among_described_nodes(nodes):
    with pod_rig.start(nodes=nodes) as rig:
        rig.add_pod(**spread("w", whenUnsatisfiable="ScheduleAnyway"))
        assert rig.events()[1].startswith("NotModelled") == bool(nodes)


def test_a_free_local_volume_is_said_to_be_ignored():
    with pod_rig.start() as rig:
        affinity = requiring(ZONE, "In", "a")["nodeAffinity"][constraints.REQUIRED]
        spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
        spec |= {"local": {"path": "/mnt"}, "nodeAffinity": {"required": affinity}}
        volume = {"metadata": {"name": "disk"}, "spec": spec}
        rig.client.call("POST", "/api/v1/persistentvolumes", volume)
        rig.create("persistentvolumeclaims", "data", spec=constraints.claim("ReadWriteOnce"))
        rig.add_pod(**mounting("data"))
        assert "which existing PersistentVolume" in rig.events()[1]


def test_a_pod_follows_a_peer_that_comes_later():
    with pod_rig.start(HANG, nodes=[Nodes(count=3)]) as rig:
        rig.add_pod(**near(term("w")))
        assert "3 node(s) didn't match pod affinity rules" in why(rig)
        rig.add_pod("peer", metadata=WORKER, nodeName="node-2")
        assert node_of(rig) == "node-2"


def test_a_pod_that_was_too_many_for_its_zone_goes_once_the_other_catches_up():
    nodes = [Nodes(name=zone, labels={ZONE: zone}) for zone in "ab"]
    with pod_rig.start(HANG, nodes=nodes) as rig:
        rig.add_pod("first", metadata=WORKER, nodeName="a-0")
        in_a = {"nodeSelector": {ZONE: "a"}, **spread("w", ZONE, nodeAffinityPolicy="Ignore")}
        rig.add_pod(metadata=WORKER, **in_a)
        assert "topology spread" in why(rig)
        rig.add_pod("other", metadata=WORKER, nodeName="b-0")
        assert node_of(rig) == "a-0"


@pytest.mark.parametrize(
    ("path", "labels"),
    [
        (f"{CORE}/pods/p", {"app": None}),
        (CORE, {"team": "ml"}),
        (f"{NODES}/node-0", {ZONE: None}),
    ],
)
def test_a_change_of_labels_lets_a_shunned_pod_in(path, labels):
    others = {"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]}
    with pod_rig.start(HANG, nodes=[Nodes(labels={ZONE: "a"})]) as rig:
        rig.add_pod("hermit", **apart(term("w", ZONE, namespaceSelector=others)))
        rig.add_pod(metadata=WORKER)
        assert "existing pods anti-affinity" in why(rig)
        rig.patch(path, {"metadata": {"labels": labels}})
        assert node_of(rig) == "node-0"


def test_a_shunned_pod_does_not_hold_up_those_behind_it():
    with pod_rig.start(HANG, nodes=[Nodes(cpu=1)]) as rig:
        rig.add_pod("first", asking(cpu=1))
        rig.add_pod("shunned", asking(cpu=1), WORKER)
        rig.add_pod("next", asking(cpu=1))
        rig.add_pod("hermit", **apart(term("w")))
        rig.delete_pod("first")
        assert rig.phases() == {"shunned": "Pending", "next": "Running", "hermit": "Running"}


def test_quotas_reach_namespaces_that_are_made_later():
    with pod_rig.start(quotas=[Quota({"pods": 0}, namespace="lab")]) as rig:
        rig.client.call("POST", "/api/v1/namespaces", {"metadata": {"name": "lab"}})
        rig.add_pod()
        pod = {"metadata": {"name": "p"}, "spec": {"containers": [pod_rig.container("c")]}}
        refusal = rig.client.request("POST", "/api/v1/namespaces/lab/pods", pod)
        assert "exceeded quota: quota, requested: pods=1" in refusal.json["message"]


def test_a_lost_node_goes_through_the_real_stages():
    lose = Rule(name="p", outcome=LoseNode(after="10s"))
    with pod_rig.start(HANG, lose, nodes=[Nodes()]) as rig:
        rig.add_pod()
        rig.add_pod("neighbour")
        rig.fake.advance(59)
        assert rig.condition("Ready")["status"] == "True"
        assert "no route to host" in rig.log_answer().json["message"]

        rig.fake.advance(1)
        node = rig.client.call("GET", f"{NODES}/node-0")
        assert node["status"]["conditions"][-1]["status"] == "Unknown"
        assert (rig.state(), rig.condition("Ready", "neighbour")["status"]) == ("running", "False")
        assert rig.events()[-1] == "NodeNotReady: Node is not ready"
        rig.add_pod("latecomer")
        assert "untolerated taint" in why(rig, "latecomer")

        rig.fake.advance(299)
        assert "deletionTimestamp" not in rig.pods()["p"]["metadata"]
        rig.fake.advance(1)
        assert "deletionTimestamp" in rig.pods()["p"]["metadata"]
        assert rig.condition("DisruptionTarget")["reason"] == "DeletionByTaintManager"

        rig.fake.advance("5m")
        assert rig.phases() == {"latecomer": "Running"}
        assert node_of(rig, "latecomer") == "node-1"


def test_with_no_scenario_nodes_a_lost_node_takes_only_its_own_pod():
    with pod_rig.start(HANG, Rule(name="p", outcome=LoseNode())) as rig:
        for name in ("before", "p", "after"):
            rig.add_pod(name)
        rig.fake.advance("1h")
        assert rig.phases() == {"before": "Running", "after": "Running"}
        rig.add_pod()
        rig.delete_pod()
        assert len(rig.client.call("GET", NODES)["items"]) == 1


def test_a_taint_that_evicts_spares_the_pods_that_tolerate_it():
    with pod_rig.start(HANG) as rig:
        rig.add_pod("plain")
        rig.add_pod("patient", tolerations=[{"key": "x", "operator": "Exists"}])
        rig.patch(f"{NODES}/node-0", {"spec": {"taints": [{"key": "x", "effect": "NoExecute"}]}})
        assert rig.phases() == {"patient": "Running"}


def test_the_pods_of_a_deleted_node_are_collected():
    with pod_rig.start(HANG) as rig:
        rig.add_pod(metadata={"finalizers": ["example.com/hold"]})
        rig.client.call("DELETE", f"{NODES}/node-0")
        rig.fake.advance("1m")
        assert rig.status()["phase"] == "Failed"
        assert rig.condition("DisruptionTarget")["reason"] == "DeletionByPodGC"
        rig.add_pod("next")
        assert rig.phases()["next"] == "Running"

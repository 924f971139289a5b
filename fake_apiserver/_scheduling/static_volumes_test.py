"""Claims of a class that has no provisioner. `e2e/snapshot` has the real scheduler's refusals."""

import pytest

from fake_apiserver import Hang, Nodes, Rule
from fake_apiserver._scenario import model, other_pods
from test_support import constraints, pod_rig, workloads
from test_support.constraints import HOST, mounting

CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "local"},
    "provisioner": "kubernetes.io/no-provisioner",
    "volumeBindingMode": "WaitForFirstConsumer",
}
EXACT = model.Snapshot(listed={"persistentvolumes": ["*"]})
NONE_FREE = "didn't find available persistent volumes to bind"


def disk(node, size="1Gi"):
    terms = [{"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}]
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "local": {"path": "/d"},
    }
    spec |= {
        "storageClassName": "local",
        "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
    }
    metadata = {"name": f"{node}-{size.lower()}"}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}


def start(*disks, snapshot=EXACT, **sizes):
    claims = [workloads.claim(name, size, storageClassName="local") for name, size in sizes.items()]
    objects = [CLASS, *disks, *claims]
    return pod_rig.start(
        Rule(outcome=Hang()), nodes=[Nodes(count=3)], objects=objects, snapshot=snapshot
    )


def volume_of(rig, claim):
    return rig.client.call("GET", f"{pod_rig.CORE}/persistentvolumeclaims/{claim}")["spec"][
        "volumeName"
    ]


def test_each_claim_takes_a_volume_of_its_pods_node_until_none_is_left():
    with start(disk("node-0"), disk("node-2"), a="1Gi", b="1Gi", c="1Gi") as rig:
        for name in "abc":
            rig.add_pod(name, **mounting(name))
        for name in "ab":
            assert volume_of(rig, name) == f"{rig.pods()[name]['spec']['nodeName']}-1gi"
        assert NONE_FREE in rig.condition("PodScheduled", "c")["message"]
        rig.client.call("POST", "/api/v1/persistentvolumes", disk("node-1"))
        rig.fake.settle()
        assert rig.pods()["c"]["spec"]["nodeName"] == "node-1"


def test_a_pod_goes_where_there_are_volumes_for_all_its_claims():
    disks = (
        disk("node-0", "9Gi"),
        disk("node-1", "2Gi"),
        disk("node-1", "9Gi"),
        disk("node-2", "9Gi"),
    )
    with start(*disks, small="1Gi", large="5Gi") as rig:
        rig.add_pod(**mounting("small", "large"))
        assert (volume_of(rig, "small"), volume_of(rig, "large")) == ("node-1-2gi", "node-1-9gi")


@pytest.mark.parametrize(
    ("disks", "said"), [([], NONE_FREE), ([disk("node-1")], "how many volumes")]
)
def test_an_ephemeral_volume_needs_one_too(disks, said):
    template = {"spec": constraints.claim("ReadWriteOnce", storageClassName="local")}
    with start(*disks) as rig:
        rig.add_pod(volumes=[{"name": "v", "ephemeral": {"volumeClaimTemplate": template}}])
        assert said in "".join(rig.events())


def test_without_a_snapshot_a_volume_is_taken_to_exist():
    with start(snapshot=None, a="1Gi") as rig:
        rig.add_pod(**mounting("a"))
        assert rig.phases() == {"p": "Running"}
        assert "which existing PersistentVolume its claim a would get" in "".join(rig.events())


@pytest.mark.parametrize(
    ("sizes", "disks", "said"),
    [
        (["2Gi", "1Gi"], [], ""),
        (["2Gi", "2Gi"], [], "no room for all the new volumes"),
        (["3Gi"], [], "3 node(s) did not have enough free storage"),
        (["3Gi"], [disk("node-1", "3Gi")], "Successfully assigned"),
    ],
)
def test_a_new_volume_needs_the_room_that_its_driver_has_published(sizes, disks, said):
    room = model.StorageCapacity(
        node_topology=other_pods.LabelSelector(match_labels={HOST: "node-1"}),
        capacity="3Gi",
        maximum_volume_size="2Gi",
    )
    snapshot = model.Snapshot(storage={"local": [room]})
    objects = [CLASS | {"provisioner": "lvm"}, *disks]
    specs = (workloads.claim("c", size, storageClassName="local")["spec"] for size in sizes)
    volumes = [
        {"name": f"v{index}", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}
        for index, spec in enumerate(specs)
    ]
    with pod_rig.start(nodes=[Nodes(count=3)], objects=objects, snapshot=snapshot) as rig:
        rig.add_pod("earlier", volumes=volumes)
        rig.client.call("DELETE", f"{pod_rig.CORE}/pods/earlier?gracePeriodSeconds=0")
        rig.add_pod(volumes=volumes)
        events = "".join(rig.events())
        assert said in events
        assert said or ("to node-1" in events and "without regard" not in events)


@pytest.mark.parametrize("is_free", [True, False])
def test_a_free_volume_that_was_there_from_the_start_is_warned_of(is_free):
    old = disk("node-1")
    if not is_free:
        old["spec"]["claimRef"] = {"namespace": "unread", "name": "old"}
    objects = [CLASS | {"provisioner": "lvm"}, old, workloads.claim("a", storageClassName="local")]
    with pod_rig.start(objects=objects) as rig:
        rig.add_pod(**mounting("a"))
        assert ("which existing PersistentVolume" in "".join(rig.events())) == is_free


@pytest.mark.parametrize(
    ("driver", "spec", "is_doubted"),
    [
        ("ebs.csi.aws.com", {}, True),
        ("ebs.csi.aws.com", {"volumeMode": "Block"}, False),
        ("ebs.csi.aws.com", {"accessModes": ["ReadWriteOnce"]}, False),
        ("efs.csi.aws.com", {}, False),
    ],
)
def test_a_driver_of_disks_makes_no_shared_file_system(driver, spec, is_doubted):
    spec = {"storageClassName": "local", "accessModes": ["ReadWriteMany"]} | spec
    objects = [CLASS | {"provisioner": driver}, workloads.claim("a", **spec)]
    with pod_rig.start(objects=objects) as rig:
        rig.add_pod(**mounting("a"))
        assert ("can make no ReadWriteMany" in "".join(rig.events())) == is_doubted


def test_a_claim_cannot_have_the_volume_of_another():
    taken = disk("node-0")
    taken["spec"]["claimRef"] = {"namespace": "lab", "name": "other"}
    claim = workloads.claim("a", storageClassName="local", volumeName="node-0-1gi")
    with pod_rig.start(objects=[taken, claim]) as rig:
        rig.add_pod(**mounting("a"))
        assert "unbound immediate" in rig.condition("PodScheduled")["message"]


@pytest.mark.parametrize(
    ("kind", "spec", "said"),
    [
        ("ResourceQuota", {"hard": {"requests.storage": "1Mi"}}, "exceeded quota: cap"),
        (
            "LimitRange",
            {"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "1Mi"}}]},
            "maximum storage usage",
        ),
        ("ResourceQuota", {"hard": {"requests.storage": "1Ti"}}, "volumes use of the quota cap"),
    ],
)
def test_the_claim_of_an_ephemeral_volume_must_be_admitted(kind, spec, said):
    cap = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "cap"}, "spec": spec}
    template = {"spec": workloads.claim()["spec"]}
    with pod_rig.start(Rule(outcome=Hang()), objects=[cap]) as rig:
        rig.add_pod(volumes=[{"name": "v", "ephemeral": {"volumeClaimTemplate": template}}])
        assert said in "".join(rig.events())
        assert rig.phases() == {"p": "Running" if "1Ti" in str(spec) else "Pending"}
        rig.client.call("DELETE", f"{pod_rig.CORE}/{kind.lower()}s/cap")
        rig.fake.settle()
        assert rig.phases() == {"p": "Running"}

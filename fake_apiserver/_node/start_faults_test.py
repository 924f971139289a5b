"""Containers that cannot start. The wording is that of a real 1.34 kubelet."""

import pytest

from fake_apiserver import Exit, PullError, Run, SlowPull
from fake_apiserver._node import images
from test_support import pod_rig
from test_support.pod_rig import CORE


@pytest.fixture
def rig():
    with pod_rig.start() as started:
        yield started


def waiting_message(rig):
    return rig.container_status()["state"]["waiting"]["message"]


def test_a_missing_image_alternates_between_error_and_back_off(rig):
    rig.fake.script(outcome=PullError())
    rig.add_pod()
    assert rig.state() == "waiting ErrImagePull"
    assert waiting_message(rig).endswith("docker.io/library/trainer:1: not found")
    states = []
    for _ in range(6):
        rig.fake.advance(5)
        states.append(rig.state().split()[1])
    pull, back_off = "ErrImagePull", "ImagePullBackOff"
    assert states == [back_off, pull, pull, back_off, back_off, pull]
    assert rig.status()["phase"] == "Pending"
    assert rig.events()[-3:] == [
        "Failed: Error: ErrImagePull",
        'BackOff: Back-off pulling image "trainer:1"',
        "Failed: Error: ImagePullBackOff",
    ]


def test_a_throttled_pull_recovers(rig):
    rig.fake.script(outcome=[PullError("throttled", times=2), Run()])
    rig.add_pod()
    assert "429 Too Many Requests" in waiting_message(rig)
    rig.fake.advance(30)
    assert (rig.state(), rig.container_status()["restartCount"]) == ("running", 0)


def test_an_image_that_may_not_be_pulled(rig):
    rig.fake.script(outcome=PullError())
    rig.add_pod(main={"imagePullPolicy": "Never"})
    assert rig.state() == "waiting ErrImageNeverPull"


@pytest.mark.parametrize(("then", "phase"), [([], "Succeeded"), ([Exit(1)], "Failed")])
def test_a_slow_pull_delays_the_next_outcome(rig, then, phase):
    rig.fake.script(outcome=[SlowPull("5m30s"), *then])
    rig.add_pod()
    rig.fake.advance("5m29s")
    assert rig.state() == "waiting ContainerCreating"
    assert rig.events()[-1] == 'Pulling: Pulling image "trainer:1"'
    rig.fake.advance(2)
    assert rig.status()["phase"] == phase
    assert 'Pulled: Successfully pulled image "trainer:1" in 5m30s' in rig.events()[2]


def test_an_invalid_image_name_can_be_mended(rig):
    rig.add_pod(main={"image": "Not/Valid:1:2"})
    assert rig.state() == "waiting InvalidImageName"
    assert waiting_message(rig) == (
        'Failed to apply default image tag "Not/Valid:1:2": couldn\'t parse image name '
        '"Not/Valid:1:2": invalid reference format: repository name (Valid) must be lowercase'
    )
    patch = [{"op": "replace", "path": "/spec/containers/0/image", "value": "valid"}]
    rig.client.request(
        "PATCH", f"{CORE}/pods/p", patch, {"Content-Type": "application/json-patch+json"}
    )
    rig.fake.settle()
    assert rig.state() == "running"


@pytest.mark.parametrize(
    "image",
    [
        "a",
        "a_b__c--d.e",
        "localhost:5000/a/b:V1.0_x",
        "GCR.io/a",
        "[::1]:5/a",
        f"a:1@sha256:{'0' * 64}",
    ],
)
def test_valid_image_names(image):
    assert images.problem(image) is None


@pytest.mark.parametrize(
    "image",
    ["A", "a:", "a b", "a//b", "a:{{tag}}", "${IMAGE}", "https://a.io/b", "a@sha256:0", "a" * 256],
)
def test_invalid_image_names(image):
    assert "couldn't parse image name" in images.problem(image)


def from_key(kind, **more):
    return {"env": [{"name": "A", "valueFrom": {kind: {"name": "cfg", "key": "lr", **more}}}]}


@pytest.mark.parametrize(
    ("main", "resource", "message"),
    [
        (
            {"envFrom": [{"configMapRef": {"name": "cfg"}}]},
            "configmaps",
            'configmap "cfg" not found',
        ),
        ({"envFrom": [{"secretRef": {"name": "cfg"}}]}, "secrets", 'secret "cfg" not found'),
        (from_key("configMapKeyRef"), "configmaps", 'configmap "cfg" not found'),
        (from_key("secretKeyRef"), "secrets", 'secret "cfg" not found'),
    ],
)
def test_a_container_waits_for_the_source_of_a_variable(rig, main, resource, message):
    rig.add_pod(main=main)
    assert (rig.state(), waiting_message(rig)) == ("waiting CreateContainerConfigError", message)
    assert rig.events()[-1] == f"Failed: Error: {message}"
    rig.create(resource, "cfg", data={"lr": "MC4x"})
    assert rig.state() == "running"


@pytest.mark.parametrize(
    ("kind", "field"), [("ConfigMap", "configMapKeyRef"), ("Secret", "secretKeyRef")]
)
def test_a_missing_key(rig, kind, field):
    rig.create(f"{kind.lower()}s", "cfg")
    rig.add_pod(main=from_key(field))
    rig.add_pod("lenient", main=from_key(field, optional=True))
    assert waiting_message(rig) == f"couldn't find key lr in {kind} default/cfg"
    assert rig.state(pod="lenient") == "running"


ITEMS = [{"key": "lr", "path": "lr"}]


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ({"configMap": {"name": "absent"}}, 'configmap "absent" not found'),
        ({"secret": {"secretName": "absent"}}, 'secret "absent" not found'),
        ({"projected": {"sources": [{"secret": {"name": "absent"}}]}}, 'secret "absent" not found'),
        (
            {"configMap": {"name": "cfg", "items": ITEMS}},
            "configmap references non-existent config key: lr",
        ),
        (
            {"secret": {"secretName": "cfg", "items": ITEMS}},
            "references non-existent secret key: lr",
        ),
    ],
)
def test_a_volume_that_cannot_be_mounted_keeps_saying_so(rig, source, why):
    rig.create("configmaps", "cfg")
    rig.create("secrets", "cfg")
    mounts = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    rig.add_pod(main=mounts, volumes=[{"name": "v", **source}])
    rig.fake.advance("3h")
    assert rig.state() == "waiting ContainerCreating"
    assert rig.events() == [f'FailedMount: MountVolume.SetUp failed for volume "v" : {why}']


def test_a_volume_is_mounted_as_soon_as_it_can_be_and_an_unused_one_never(rig):
    volumes = [{"name": name, "configMap": {"name": name}} for name in ("used", "unused")]
    rig.add_pod(main={"volumeMounts": [{"name": "used", "mountPath": "/v"}]}, volumes=volumes)
    assert "podIP" not in rig.status()
    rig.create("configmaps", "used")
    assert rig.state() == "running"


def test_a_pod_that_never_started_can_be_deleted(rig):
    rig.fake.script(outcome=PullError())
    rig.add_pod(metadata={"finalizers": ["example.com/hold"]})
    rig.delete_pod()
    assert (rig.status()["phase"], rig.state()) == (
        "Failed",
        "terminated ContainerStatusUnknown 137",
    )

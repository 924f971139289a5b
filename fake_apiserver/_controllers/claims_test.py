import pytest

import fake_apiserver
from test_support import raw_client

_CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
_PODS = "/api/v1/namespaces/default/pods"
_VOLUMES = "/api/v1/persistentvolumes"
_MODES = {"accessModes": ["ReadWriteOnce"]}


@pytest.fixture
def call():
    with fake_apiserver.FakeCluster(simulated_time=True, operator=False) as fake:
        client = raw_client.RawClient(fake.kubeconfig)

        def settled_call(*request):
            fake.settle()
            return client.call(*request)

        yield settled_call


def _claim(**spec):
    size = {"resources": {"requests": {"storage": "1Gi"}}}
    return {"metadata": {"name": "data"}, "spec": _MODES | size | spec}


def _start_a_pod(call):
    spec = {
        "containers": [{"name": "train", "image": "train:1"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }
    call("POST", _PODS, {"metadata": {"name": "worker"}, "spec": spec})


def test_claim_is_bound_when_a_pod_uses_it(call):
    call("POST", _CLAIMS, _claim())
    assert call("GET", f"{_CLAIMS}/data")["status"]["phase"] == "Pending"

    _start_a_pod(call)
    assert call("GET", f"{_CLAIMS}/data")["status"]["phase"] == "Bound"


def test_claim_of_an_immediate_class_gets_a_volume_that_goes_with_it(call):
    storage_class = {"metadata": {"name": "fast"}, "provisioner": "example.com/disks"}
    call("POST", "/apis/storage.k8s.io/v1/storageclasses", storage_class)
    call("POST", _CLAIMS, _claim(storageClassName="fast"))
    claim = call("GET", f"{_CLAIMS}/data")
    assert claim["status"] == {"phase": "Bound", "capacity": {"storage": "1Gi"}, **_MODES}
    assert call("GET", f"{_VOLUMES}/{claim['spec']['volumeName']}")["status"]["phase"] == "Bound"

    call("DELETE", f"{_CLAIMS}/data")
    assert call("GET", _CLAIMS)["items"] == call("GET", _VOLUMES)["items"] == []


def test_claim_waits_for_the_volume_that_it_names(call):
    call("POST", _CLAIMS, _claim(volumeName="disk"))
    assert call("GET", f"{_CLAIMS}/data")["status"]["phase"] == "Pending"

    spec = _MODES | {"capacity": {"storage": "5Gi"}, "hostPath": {"path": "/data"}}
    call("POST", _VOLUMES, {"metadata": {"name": "disk"}, "spec": spec})
    assert call("GET", f"{_CLAIMS}/data")["status"]["capacity"] == {"storage": "5Gi"}

    call("DELETE", f"{_CLAIMS}/data")
    assert call("GET", f"{_VOLUMES}/disk")["status"]["phase"] == "Released"


@pytest.mark.parametrize(
    ("wish", "phase"),
    [
        ({"resources": {"requests": {"storage": "6Gi"}}}, "Pending"),
        ({"accessModes": ["ReadWriteMany"]}, "Pending"),
        ({"storageClassName": "fast"}, "Pending"),
        ({"selector": {"matchLabels": {"tier": "gold"}}}, "Bound"),
    ],
)
def test_a_named_volume_must_suit_the_claim(call, wish, phase):
    spec = _MODES | {"capacity": {"storage": "5Gi"}, "hostPath": {"path": "/data"}}
    call("POST", _VOLUMES, {"metadata": {"name": "disk"}, "spec": spec})
    call("POST", _CLAIMS, _claim(volumeName="disk", **wish))
    assert call("GET", f"{_CLAIMS}/data")["status"]["phase"] == phase


def test_claim_takes_the_smallest_volume_that_suits_it(call):
    offers = {
        "large": {"capacity": {"storage": "9Gi"}},
        "right": {"capacity": {"storage": "2Gi"}},
        "small": {"capacity": {"storage": "1Mi"}},
        "classless": {"storageClassName": ""},
        "read-only": {"accessModes": ["ReadOnlyMany"]},
        "promised": {"claimRef": {"namespace": "default", "name": "other"}},
    }
    usual = _MODES | {"capacity": {"storage": "1Gi"}, "storageClassName": "manual"}
    for name, spec in offers.items():
        spec = usual | {"hostPath": {"path": "/data"}} | spec
        call("POST", _VOLUMES, {"metadata": {"name": name}, "spec": spec})
    call("POST", _CLAIMS, _claim(storageClassName="manual"))
    _start_a_pod(call)
    assert call("GET", f"{_CLAIMS}/data")["spec"]["volumeName"] == "right"


def test_deleted_claim_stays_while_a_pod_uses_it(call):
    call("POST", _CLAIMS, _claim())
    _start_a_pod(call)
    call("DELETE", f"{_CLAIMS}/data")
    assert "deletionTimestamp" in call("GET", f"{_CLAIMS}/data")["metadata"]

    call("DELETE", f"{_PODS}/worker?gracePeriodSeconds=0")
    assert call("GET", _CLAIMS)["items"] == []

"""A pod is not taken for valid because one like it was."""

import pytest

from fake_apiserver._kinds.pods import defaults, outlines, validation
from fake_apiserver._schema import codecs

_TOKEN = "kube-api-access-b2c4d"
_FROM_FIELD = {"fieldRef": {"fieldPath": "metadata.name"}}


def _pod(*, volumes=(_TOKEN,), mount=_TOKEN, hostname="worker-0", **variable):
    container = {
        "name": "main",
        "image": "trainer",
        "env": [{"name": "RANK", **variable}],
        "volumeMounts": [{"name": mount, "mountPath": "/token"}],
    }
    spec = {"containers": [container], "volumes": [{"name": name} for name in volumes]}
    pod = codecs.built_in("v1", "Pod").canonical({"spec": spec | {"hostname": hostname}})
    defaults.apply_to_pod(pod["spec"])
    return pod


def test_replicas_have_one_outline():
    other = "kube-api-access-zzzzz"
    second = _pod(volumes=[other], mount=other, hostname="worker-1", value="1")
    assert outlines.of(second["spec"]) == outlines.of(_pod(value="0")["spec"]) is not None


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"hostname": "Worker"}, "spec.hostname"),
        ({"name": "A=B"}, "spec.containers[0].env[0].name"),
        ({"value": "1", "valueFrom": _FROM_FIELD}, "spec.containers[0].env[0].valueFrom"),
        ({"mount": "kube-api-access-zzzzz"}, "spec.containers[0].volumeMounts[0].name"),
        ({"mount": "kube-api-access-00000"}, "spec.containers[0].volumeMounts[0].name"),
        ({"volumes": [_TOKEN, _TOKEN]}, "spec.volumes[1].name"),
        ({"volumes": [_TOKEN, "kube-api-access-UPPER"]}, "spec.volumes[1].name"),
    ],
)
def test_a_fault_is_found_after_valid_pods(change, path):
    for valid in (_pod(value="0"), _pod(valueFrom=_FROM_FIELD)):
        assert not list(validation.check_pod(valid))
    assert [error.path for error in validation.check_pod(_pod(**change))] == [path]

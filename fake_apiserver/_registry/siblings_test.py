"""A new object is stored the same, whichever was created before it."""

import itertools

from fake_apiserver._machinery import objects
from fake_apiserver._registry import siblings, strategy
from fake_apiserver._schema import managed_fields

_PODS = strategy.ServedResource(
    group="", version="v1", kind="Pod", plural="pods", strategy=strategy.Strategy()
)


def _pod(metadata=None, **container):
    env = [{"name": "RANK", "value": "0"}]
    containers = [{"name": "main", "image": "trainer", "env": env} | container]
    metadata = {"name": "a", "labels": {"index": "0"}} | (metadata or {})
    return _PODS.codec.canonical({"metadata": metadata, "spec": {"containers": containers}})


_VARIANTS = [
    _pod(),
    _pod({"name": "b", "labels": {"index": "1"}}, env=[{"name": "RANK", "value": "1"}]),
    _pod({"labels": {"index": ""}}),
    _pod({"labels": {"role": "0"}}),
    _pod({"finalizers": ["x.io/a"]}),
    _pod({"finalizers": ["x.io/b"]}),
    _pod({"managedFields": []}),
    _pod(name="other"),
    _pod(name=""),
    _pod(env=[{"name": "RANK"}]),
    _pod(env=[{"name": "SIZE", "value": "0"}]),
    _pod(env=[{"name": "RANK", "value": "0"}, {"name": "RANK", "value": "1"}]),
    _pod(env=[{"name": "RANK", "value": "0"}, {"name": "SIZE", "value": "1"}]),
    _pod(ports=[{"containerPort": 1, "protocol": "TCP"}]),
    _pod(ports=[{"containerPort": 1, "protocol": "UDP"}]),
    _pod(ports=[{"containerPort": 2, "protocol": "TCP"}]),
    _pod(command=["a"]),
    _pod(command=["b", "c"]),
]


def _created(kin, pod, author):
    new = objects.clone(pod)
    kin.track(_PODS, new, author)
    kin.share(_PODS, new)
    return new


def test_ownership_is_what_the_codec_alone_would_find():
    first, second = (managed_fields.FieldManager(name, now) for name, now in (("a", 0), ("b", 9)))
    for earlier, pod in itertools.product(_VARIANTS, repeat=2):
        kin, alone = siblings.Siblings(), objects.clone(pod)
        _PODS.codec.track(alone, None, second)
        _created(kin, earlier, first)
        assert _created(kin, pod, second) == alone


def test_replicas_share_their_ownership():
    kin, author = siblings.Siblings(), managed_fields.FieldManager("operator", now=0)
    one, other = (_created(kin, pod, author)["metadata"] for pod in _VARIANTS[:2])
    assert one["managedFields"] is other["managedFields"]

"""How pods are counted against nodes and quotas."""

import pytest

from dist_test._api import quantities
from dist_test._snapshot import usage


def asking(cpu, **more):
    return {"resources": {"requests": {"cpu": cpu}}, **more}


def usage_of(**spec):
    return usage.of_pod({"metadata": {"namespace": "lab"}, "spec": spec})


@pytest.mark.parametrize(
    ("resource", "given", "spelt"),
    [
        ("cpu", "0.25", "250m"),
        ("cpu", "2e3", "2000"),
        ("memory", "1.5Gi", "1536Mi"),
        ("memory", "1E", "976562500000000Ki"),
        ("memory", "100m", "1"),
        ("pods", "1024", "1024"),
    ],
)
def test_quantities(resource, given, spelt):
    assert usage.spell(resource, quantities.parse(given)) == spelt


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({"initContainers": [asking("2")]}, "3"),
        ({"initContainers": [asking("4")]}, "4"),
        ({"initContainers": [asking("1", restartPolicy="Always"), asking("4")]}, "5"),
        ({"initContainers": [asking("1", restartPolicy="Always")]}, "4"),
        ({"overhead": {"cpu": "250m"}}, "3250m"),
        (asking("8"), "8"),
    ],
)
def test_a_pod_takes_its_peak(spec, cpu):
    pod = usage_of(containers=[asking("1"), asking("2")], **spec)
    assert pod.requests == {"cpu": quantities.parse(cpu), "pods": 1}


def test_only_pods_in_a_quotas_scope_give_room_back():
    term = {"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}
    quota = {
        "metadata": {"namespace": "lab"},
        "spec": {"scopeSelector": {"matchExpressions": [term]}},
        "status": {"used": {"requests.cpu": "5", "pods": "2", "secrets": "3"}},
    }
    leaving = [
        usage_of(containers=[asking("2")], priorityClassName=name) for name in ("high", "low")
    ]
    assert usage.of_quota(quota, leaving) == {"requests.cpu": "3", "pods": "1", "secrets": "3"}
    assert usage.of_quota(quota, None) == {"secrets": "3"}


def test_a_pod_whose_affinity_crosses_namespaces_gives_room_back_in_that_scope():
    quota = {
        "metadata": {"namespace": "lab"},
        "spec": {"scopes": ["CrossNamespacePodAffinity"]},
        "status": {"used": {"pods": "3"}},
    }
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    terms = ({"namespaces": ["other"]}, {"namespaceSelector": {}}, {})
    leaving = [usage_of(affinity={"podAffinity": {required: [term]}}) for term in terms]
    assert usage.of_quota(quota, leaving) == {"pods": "1"}


@pytest.mark.parametrize(
    ("wanted", "reason", "counted"), [("1", "", 4), ("9", "Deferred", 9), ("9", "Infeasible", 4)]
)
def test_a_pod_that_is_being_resized_takes_the_larger_size_that_it_can_get(wanted, reason, counted):
    status = {
        "containerStatuses": [asking("4", name="main")],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    pod = {"metadata": {}, "spec": {"containers": [asking(wanted, name="main")]}, "status": status}
    assert usage.of_pod(pod).requests["cpu"] == counted

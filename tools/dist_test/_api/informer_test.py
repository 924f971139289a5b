import pytest

from test_support import workloads

pytest_plugins = ["dist_test.pytest_plugin"]


@pytest.mark.parametrize("name", ["PLAIN", "a]", "}]}", '}]},"spec":{', '"managedFields":['])
def test_a_pod_is_watched_whatever_its_managed_fields_hold(fake_cluster, cluster, name):
    pod = workloads.pod()
    pod["spec"]["containers"][0]["env"] = [{"name": name, "value": "1"}]
    assert cluster.submit(pod).wait().succeeded
    verbs = [each.verb for each in fake_cluster.requests if each.resource == "pods"]
    assert verbs.count("watch") == 1

"""Normal Events are held back until they are asked for. No client can tell."""

import pytest

import fake_apiserver
from test_support import raw_client, workloads

NAMESPACE = "/api/v1/namespaces/default"
START = ["Scheduled", "Pulling", "Pulled", "Created", "Started"]


@pytest.fixture
def fake():
    with fake_apiserver.FakeCluster(simulated_time=True, operator=False) as started:
        yield started


@pytest.fixture
def client(fake):
    return raw_client.RawClient(fake.kubeconfig)


def run_pod(fake, client, name="a", namespace=NAMESPACE):
    client.call("POST", f"{namespace}/pods", workloads.pod(name))
    fake.settle()


def events(client, path=f"{NAMESPACE}/events"):
    return client.call("GET", path)["items"]


@pytest.mark.parametrize("path", ["/api/v1/events", "/apis/events.k8s.io/v1/events"])
def test_a_late_reader_gets_them_with_their_own_times(fake, client, path):
    run_pod(fake, client)
    began = client.call("GET", f"{NAMESPACE}/pods/a")["status"]["startTime"]
    assert events(client, f"{path}?fieldSelector=type%3DWarning") == []
    fake.advance("50m")

    found = events(client, path)

    assert [each["reason"] for each in found] == START
    assert {each["metadata"]["creationTimestamp"] for each in found} == {began}


@pytest.mark.parametrize("read_after", ["0s", "59m"])
def test_they_expire_an_hour_after_they_happened(fake, client, read_after):
    run_pod(fake, client)
    fake.advance("30s")
    client.call("POST", f"{NAMESPACE}/events", {"metadata": {"name": "mine"}, "reason": "Mine"})
    fake.advance(read_after)
    assert len(events(client)) == len(START) + 1

    fake.advance("59m40s" if read_after == "0s" else "40s")

    assert [each["reason"] for each in events(client)] == ["Mine"]


def test_those_that_nobody_read_in_time_are_gone(fake, client):
    run_pod(fake, client)
    fake.advance("61m")

    assert events(client) == []


def test_a_warning_is_stored_after_what_led_to_it(fake, client):
    fake.script(outcome=fake_apiserver.PullError())
    run_pod(fake, client)

    stored = sorted(events(client), key=lambda each: int(each["metadata"]["resourceVersion"]))

    assert [each["reason"] for each in stored[:3]] == ["Scheduled", "Pulling", "Failed"]


def test_they_go_with_their_namespace(fake, client):
    path = "/api/v1/namespaces"
    client.call("POST", path, {"metadata": {"name": "brief"}})
    run_pod(fake, client, namespace=f"{path}/brief")
    client.call("DELETE", f"{path}/brief")
    fake.advance("5m")
    client.call("POST", path, {"metadata": {"name": "brief"}})

    assert events(client, f"{path}/brief/events") == []

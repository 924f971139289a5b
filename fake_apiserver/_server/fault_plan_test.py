"""API faults and the request log, as a client meets them."""

import concurrent.futures
import http.client
import json

import pytest

import fake_apiserver
from fake_apiserver import ApiFault
from fake_apiserver._server import request_log
from test_support import kubectl, raw_client, training_jobs

NAMESPACE = "/api/v1/namespaces/default"
SECRETS, PODS = f"{NAMESPACE}/secrets", f"{NAMESPACE}/pods"
BROKEN = (http.client.IncompleteRead, ConnectionError)


@pytest.fixture
def fake():
    with fake_apiserver.FakeCluster(simulated_time=True) as started:
        yield started


@pytest.fixture
def client(fake):
    return raw_client.RawClient(fake.kubeconfig)


def create(client, name):
    return client.request("POST", SECRETS, {"metadata": {"name": name}})


def stored(client):
    return [item["metadata"]["name"] for item in client.call("GET", SECRETS)["items"]]


def test_an_error_hits_its_turn_and_changes_nothing(fake, client):
    fake.inject(ApiFault("error", verb="create", code=503, skip=1, times=2))

    answers = [create(client, name) for name in "abcd"]

    assert [answer.code for answer in answers] == [201, 503, 503, 201]
    assert answers[1].json["reason"] == "ServiceUnavailable"
    assert stored(client) == ["a", "d"]


@pytest.mark.parametrize(
    ("selectors", "is_hit"),
    [
        ({"resource": "jobs.batch"}, True),
        ({"resource": "jobs"}, True),
        ({"verb": "get", "namespace": "default", "name": "train-*"}, True),
        ({"resource": "jobs/status"}, False),
        ({"resource": "pods"}, False),
        ({"verb": "list"}, False),
        ({"namespace": "other"}, False),
        ({"name": "train"}, False),
    ],
)
def test_selectors(fake, client, selectors, is_hit):
    fault = ApiFault("error", **selectors)
    fake.inject(fault)

    answer = client.request("GET", "/apis/batch/v1/namespaces/default/jobs/train-1")

    assert answer.code == (500 if is_hit else 404)
    assert fake.unmatched_faults == ([] if is_hit else [fault])


def test_faults_take_turns_in_the_order_given(fake, client):
    fake.inject(ApiFault("throttle", retry_after=7))
    fake.inject(ApiFault("expired_token"))

    throttled, expired, served = (client.request("GET", SECRETS) for _ in range(3))

    assert (throttled.code, throttled.headers["Retry-After"]) == (429, "7")
    assert (expired.code, served.code) == (401, 200)


def test_discovery_and_the_clock_are_spared(fake, client):
    fake.inject(ApiFault("error", times=None))

    codes = [client.request("GET", path).code for path in ("/api", "/dist-test/v1/clock", SECRETS)]

    assert codes == [200, 200, 500]


def test_kubectl_retries_when_throttled(fake):
    fake.inject(ApiFault("throttle", resource="secrets", retry_after=0))

    kubectl.run(fake.kubeconfig, "get", "secrets")

    assert [r.code for r in fake.requests if r.resource == "secrets"] == [429, 200]


def test_latency_holds_up_one_request_and_no_other(fake, client):
    fake.inject(ApiFault("latency", verb="create", delay="1h"))

    with concurrent.futures.ThreadPoolExecutor() as pool:
        slow = pool.submit(create, client, "a")
        while fake.unmatched_faults:
            client.call("GET", SECRETS)

        assert stored(client) == []
        assert not slow.done()
        fake.close()


def test_a_delayed_request_is_served_in_the_end(fake, client):
    fake.inject(ApiFault("latency", delay=0.01))

    assert create(client, "a").code == 201


def test_a_lost_reply_hides_a_write_that_landed(fake, client):
    fake.inject(ApiFault("lost_reply"))
    assert stored(client) == []

    with pytest.raises(BROKEN):
        create(client, "a")

    assert create(client, "a").code == 409
    assert [(r.code, r.fault) for r in fake.requests[1:]] == [(201, "lost_reply"), (409, None)]


def test_a_dropped_watch_breaks_after_its_events(fake, client):
    fake.inject(ApiFault("drop_watch", after_events=1))
    create(client, "a")
    create(client, "b")

    with (
        client.open("GET", f"{SECRETS}?watch=true") as events,
        pytest.raises(http.client.IncompleteRead) as broken,
    ):
        events.read()

    assert json.loads(broken.value.partial)["object"]["metadata"]["name"] == "a"
    assert not fake.unmatched_faults


def test_an_expired_watch_ends_with_410(fake, client):
    fake.inject(ApiFault("expire_watch"))

    event = client.call("GET", f"{SECRETS}?watch=true")

    assert (event["type"], event["object"]["code"]) == ("ERROR", 410)


def test_a_silent_watch_stays_open_and_says_nothing(fake, client):
    fake.inject(ApiFault("silent_watch"))

    with (
        client.open("GET", f"{SECRETS}?watch=true") as silent,
        client.open("GET", f"{SECRETS}?watch=true") as healthy,
    ):
        create(client, "a")
        assert healthy.readline()
        fake.close()

        with pytest.raises(BROKEN) as broken:
            silent.read()
    assert not getattr(broken.value, "partial", b"")


def test_a_cut_log_breaks_after_its_bytes(fake, client):
    fake.script(outcome=fake_apiserver.Exit(0, log="one\ntwo\n"))
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox"}]}
    client.call("POST", PODS, {"metadata": {"name": "a"}, "spec": spec})
    fake.advance("1m")
    fake.inject(ApiFault("cut_log", after_bytes=5))

    with pytest.raises(http.client.IncompleteRead) as broken:
        client.request("GET", f"{PODS}/a/log")

    assert broken.value.partial == b"one\nt"
    assert not fake.unmatched_faults
    assert client.request("GET", f"{PODS}/a/log").body == b"one\ntwo\n"


def test_a_fault_is_unmatched_if_its_stream_is_refused_or_ends_first(fake, client):
    faults = [ApiFault("cut_log"), ApiFault("drop_watch", after_events=2)]
    for fault in faults:
        fake.inject(fault)
    create(client, "a")

    assert client.request("GET", f"{PODS}/absent/log").code == 404
    with client.open("GET", f"{SECRETS}?watch=true") as events:
        assert events.readline()

    assert fake.unmatched_faults == faults


@pytest.mark.parametrize("clients", ["user", "all"])
def test_the_operator_is_hit_only_on_request_and_never_logged(fake, client, clients):
    fake.inject(ApiFault("error", verb="create", resource="pods", times=None, clients=clients))

    client.call("POST", training_jobs.path("tfjobs"), training_jobs.job("TFJob", {"Worker": 1}))
    fake.settle()

    assert [request.resource for request in fake.requests] == ["tfjobs.kubeflow.org"]
    assert bool(client.call("GET", PODS)["items"]) == (clients == "user")


def test_the_log_tells_what_was_asked_and_answered(fake, client):
    client.request("PATCH", f"{PODS}/a/status?dryRun=All", {"status": {}})

    (request,) = fake.requests
    assert (request.verb, request.resource, request.code) == ("patch", "pods/status", 404)
    assert (request.namespace, request.name, request.query) == ("default", "a", {"dryRun": "All"})
    assert (json.loads(request.body), request.user_agent) == ({"status": {}}, "raw-client")
    assert request.time == fake.now().timestamp()


def test_the_log_forgets_the_oldest_requests(fake, client):
    for name in "abcd":
        client.request("PUT", f"{SECRETS}/{name}", b" " * (request_log.MOST_BYTES // 3))

    assert [request.name for request in fake.requests] == ["c", "d"]


@pytest.mark.parametrize(
    ("effect", "arguments", "complaint"),
    [
        ("eror", {}, "effect must be one of"),
        ("error", {"verb": "post"}, "verb must be one of"),
        ("error", {"code": 200}, "code must be from 400 to 599"),
        ("error", {"times": 0}, "times must be at least 1"),
        ("drop_watch", {"verb": "list"}, "hits only watches"),
        ("cut_log", {"resource": "secrets"}, "hits only pods/log"),
        ("latency", {"code": 503}, "code has no meaning for latency"),
    ],
)
def test_a_fault_that_could_not_work_is_refused(effect, arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        ApiFault(effect, **arguments)

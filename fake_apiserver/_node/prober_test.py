"""Probes that a scenario fails. The timing is that of the kubelet's source."""

import pytest

from fake_apiserver import FailProbe, Hang, Rule, Run, SlowStart
from test_support import pod_rig
from test_support.pod_rig import CORE, container

HTTP = {"httpGet": {"path": "/health", "port": 8080}}
URL = 'Get "http://10.244.0.2:8080/health"'


@pytest.fixture
def rig():
    with pod_rig.start() as started:
        yield started


def flags(rig):
    status = rig.container_status()
    return status["started"], status["ready"], rig.condition("Ready")["status"]


def failed_tries(rig):
    events = rig.client.call("GET", f"{CORE}/events")["items"]
    return sum(event["count"] for event in events if event["reason"] == "Unhealthy")


@pytest.mark.parametrize(
    ("outcome", "timing", "killed_at"),
    [
        (FailProbe(), {}, 30),
        (FailProbe(), {"initialDelaySeconds": 60, "periodSeconds": 5, "failureThreshold": 2}, 65),
        (FailProbe(after=3601), {}, 3630),
        (FailProbe(), {"failureThreshold": 1000}, 10_000),
        (SlowStart("5m"), {}, 30),
    ],
)
def test_a_liveness_probe_kills_after_its_delay_period_and_threshold(
    rig, outcome, timing, killed_at
):
    rig.fake.script(outcome=outcome)
    rig.add_pod(main={"livenessProbe": HTTP | timing})
    rig.fake.advance(killed_at - 1)
    assert (rig.state(), flags(rig)) == ("running", (True, True, "True"))
    rig.fake.advance(1)
    assert (rig.status()["phase"], rig.state()) == ("Failed", "terminated Error 143")
    assert rig.events()[-1] == "Killing: Stopping container main"
    assert rig.fake.unmatched_rules == []


def test_a_killed_container_gets_the_probes_own_grace_and_is_restarted(rig):
    rig.fake.script(outcome=[FailProbe(ignore_sigterm=True), Run()])
    probe = HTTP | {"terminationGracePeriodSeconds": 5}
    rig.add_pod(main={"livenessProbe": probe}, restartPolicy="OnFailure")
    rig.fake.advance(34)
    assert rig.events()[-2:] == [
        f"Unhealthy: Liveness probe failed: {URL}: "
        "dial tcp 10.244.0.2:8080: connect: connection refused",
        "Killing: Container main failed liveness probe, will be restarted",
    ]
    assert (rig.state(), failed_tries(rig)) == ("running", 3)
    rig.fake.advance(3)
    assert rig.status()["phase"] == "Succeeded"
    assert pod_rig.brief(rig.container_status()["lastState"]) == "terminated Error 137"


def test_a_stall_below_the_threshold_is_survived(rig):
    rig.fake.script(outcome=FailProbe(after=65, lasts=20))
    rig.add_pod(main={"livenessProbe": HTTP})
    rig.fake.advance(86)
    assert (rig.status()["phase"], failed_tries(rig)) == ("Succeeded", 2)
    assert f"{URL}: context deadline exceeded" in rig.events()[-1]


@pytest.mark.parametrize(("takes", "end"), [(299, "Completed 0"), (300, "Error 143")])
def test_a_startup_probe_holds_off_the_others_for_as_long_as_it_allows(rig, takes, end):
    rig.fake.script(outcome=SlowStart(takes))
    startup = HTTP | {"failureThreshold": 30}
    rig.add_pod(main={"startupProbe": startup, "livenessProbe": HTTP, "readinessProbe": HTTP})
    rig.fake.advance(299)
    assert (rig.state(), flags(rig)) == ("running", (False, False, "False"))
    rig.fake.advance(2)
    assert rig.state() == f"terminated {end}"
    assert not any("Liveness" in event or "Readiness" in event for event in rig.events())


@pytest.mark.parametrize("probes", [{}, {"livenessProbe": HTTP | {"initialDelaySeconds": 3600}}])
def test_a_slow_start_that_no_probe_sees_only_delays_the_end(rig, probes):
    rig.fake.script(outcome=SlowStart("5m"))
    rig.add_pod(main=probes)
    rig.fake.advance("5m")
    assert rig.state() == "running"
    rig.fake.advance(1)
    assert rig.status()["phase"] == "Succeeded"


def test_a_readiness_probe_takes_a_pod_out_and_back_by_its_thresholds(rig):
    rig.fake.script(outcome=FailProbe("readiness", after=5, lasts=60))
    rig.add_pod(main={"readinessProbe": HTTP | {"successThreshold": 2}})
    seen = []
    for step in (29, 1, 49, 1):
        rig.fake.advance(step)
        seen.append(flags(rig))
    ready, unready = (True, True, "True"), (True, False, "False")
    assert seen == [ready, unready, unready, ready]


def test_a_day_without_readiness_kills_nothing_and_takes_few_events(rig):
    rig.fake.script(outcome=FailProbe("readiness"))
    rig.add_pod(main={"readinessProbe": HTTP})
    assert rig.condition("Ready")["message"] == "containers with unready status: [main]"
    rig.fake.advance("24h")
    assert (rig.state(), flags(rig)) == ("running", (True, False, "False"))
    assert failed_tries(rig) == 25 + 287


def test_a_later_rule_fails_a_probe_from_now_and_another_mends_it(rig):
    rig.fake.script(outcome=Hang())
    rig.add_pod(main={"readinessProbe": HTTP})
    rig.fake.advance(1001)
    rig.fake.script(outcome=FailProbe("readiness"))
    rig.fake.advance(28)
    assert flags(rig) == (True, True, "True")
    rig.fake.advance(1)
    assert flags(rig) == (True, False, "False")
    rig.fake.script(outcome=Hang())
    rig.fake.settle()
    assert flags(rig) == (True, True, "True")


def test_a_sidecar_that_is_slow_to_start_holds_up_the_pod(rig):
    rig.fake.script(container="proxy", outcome=SlowStart(15))
    rig.add_pod(initContainers=[container("proxy", restartPolicy="Always", startupProbe=HTTP)])
    rig.fake.advance(19)
    assert rig.state() == "waiting PodInitializing"
    rig.fake.advance(1)
    assert (rig.state(), rig.state("proxy")) == ("running", "running")


@pytest.mark.parametrize(
    ("handler", "words"),
    [
        ({"tcpSocket": {"port": "web"}}, "dial tcp 10.244.0.2:80: i/o timeout"),
        ({"exec": {"command": ["cat", "/up"]}}, 'command timed out: "cat /up" timed out after 1s'),
        ({"grpc": {"port": 9}}, 'timeout: failed to connect service "10.244.0.2:9" within 1s'),
    ],
)
def test_each_handler_fails_in_its_own_words(rig, handler, words):
    rig.fake.script(outcome=FailProbe(after=1))
    rig.add_pod(main={"livenessProbe": handler, "ports": [{"name": "web", "containerPort": 80}]})
    rig.fake.advance(10)
    assert rig.events()[-1].startswith(f"Unhealthy: Liveness probe failed: {words}")


def test_a_probe_that_the_container_lacks_is_an_error(rig):
    rig.fake.script(outcome=FailProbe("startup"))
    rig.add_pod(main={"livenessProbe": HTTP})
    assert "has no startupProbe" in rig.container_status()["state"]["waiting"]["message"]


def test_a_real_process_is_killed_too():
    probe = HTTP | {"periodSeconds": 1, "failureThreshold": 1}
    with pod_rig.start(Rule(outcome=FailProbe()), local=True) as rig:
        main = {"command": ["sleep", "600"], "livenessProbe": probe}
        rig.add_pod(main=main, terminationGracePeriodSeconds=1)
        assert rig.wait_for_end() == "terminated Error 137"
        assert "Killing: Stopping container main" in rig.events()

"""The life of a pod whose containers start. The wording is that of a real 1.34 kubelet."""

import datetime

import pytest

from fake_apiserver import Evict, Exit, Hang, Kill, OOMKill, Preempt, Rule, Run
from test_support import pod_rig
from test_support.pod_rig import CORE, container

SIDECAR = container("proxy", restartPolicy="Always")


@pytest.fixture
def rig():
    with pod_rig.start() as started:
        yield started


def seconds(timestamp):
    return datetime.datetime.fromisoformat(timestamp).timestamp()


def conditions(rig):
    return [(c["type"], c["status"], c.get("reason")) for c in rig.status()["conditions"]]


def test_an_unscripted_pod_is_seen_running_and_then_succeeds(rig):
    rig.add_pod()
    assert (rig.status()["phase"], rig.state()) == ("Running", "running")
    assert rig.status()["podIP"].startswith("10.244.")
    assert {status for _, status, _ in conditions(rig)} == {"True"}

    rig.fake.advance(1)
    assert (rig.status()["phase"], rig.state()) == ("Succeeded", "terminated Completed 0")
    assert conditions(rig) == [
        ("PodReadyToStartContainers", "False", None),
        ("Initialized", "True", "PodCompleted"),
        ("Ready", "False", "PodCompleted"),
        ("ContainersReady", "False", "PodCompleted"),
        ("PodScheduled", "True", None),
    ]
    assert rig.events() == [
        "Scheduled: Successfully assigned default/p to node-0",
        'Pulled: Container image "trainer:1" already present on machine',
        "Created: Created container: main",
        "Started: Started container main",
    ]


def test_a_pod_costs_three_writes(rig):
    revision = rig.client.call("GET", f"{CORE}/pods")["metadata"]["resourceVersion"]
    rig.add_pod()
    rig.fake.advance("1m")
    rig.delete_pod()
    with rig.client.open("GET", f"{CORE}/pods?watch=true&resourceVersion={revision}") as events:
        before_deletion = next(n for n, line in enumerate(events) if b"deletionTimestamp" in line)
    assert before_deletion == 1 + 3


@pytest.mark.parametrize(
    ("outcome", "state"),
    [
        (Exit(3, after="10m"), "terminated Error 3"),
        (Exit(137, reason="OOMKilled", after="10m"), "terminated OOMKilled 137"),
        (OOMKill(after="10m"), "terminated OOMKilled 137"),
        (Kill("SEGV", after="10m"), "terminated Error 139"),
    ],
)
def test_a_container_ends_as_and_when_it_is_told(rig, outcome, state):
    rig.fake.script(outcome=outcome)
    rig.add_pod()
    rig.fake.advance("9m59s")
    assert rig.state() == "running"
    rig.fake.advance(1)
    assert (rig.status()["phase"], rig.state()) == ("Failed", state)
    ended = rig.container_status()["state"]["terminated"]
    assert seconds(ended["finishedAt"]) - seconds(ended["startedAt"]) == 600
    assert rig.condition("Ready")["reason"] == "PodFailed"


@pytest.mark.parametrize(
    ("policy", "code", "phase", "restarts"),
    [
        ("Never", 0, "Succeeded", 0),
        ("Never", 1, "Failed", 0),
        ("OnFailure", 0, "Succeeded", 0),
        ("OnFailure", 1, "Running", 1),
        ("Always", 0, "Running", 1),
        ("Always", 1, "Running", 1),
    ],
)
def test_restart_policies(rig, policy, code, phase, restarts):
    rig.fake.script(outcome=[Exit(code), Hang()])
    rig.add_pod(restartPolicy=policy)
    rig.fake.advance("1m")
    assert (rig.status()["phase"], rig.container_status()["restartCount"]) == (phase, restarts)
    if restarts:
        assert rig.container_status()["lastState"]["terminated"]["exitCode"] == code


def test_back_off_doubles_from_ten_seconds_to_five_minutes(rig):
    rig.fake.script(outcome=Exit(1, after=5))
    rig.add_pod(restartPolicy="OnFailure")
    for restarts, back_off in enumerate([1, 10, 20, 40, 80, 160, 300, 300], 1):
        rig.fake.advance(5)
        assert rig.state() == "terminated Error 1"
        rig.fake.advance(back_off - 0.5)
        assert rig.state() == ("waiting CrashLoopBackOff" if back_off > 1 else "terminated Error 1")
        waiting = rig.container_status()["state"].get("waiting")
        rig.fake.advance(0.5)
        assert (rig.state(), rig.container_status()["restartCount"]) == ("running", restarts)
    assert waiting["message"].startswith(
        "back-off 5m0s restarting failed container=main pod=p_default("
    )


def test_a_long_run_resets_the_back_off(rig):
    rig.fake.script(outcome=[Exit(1, times=3), Exit(1, after="1h"), Hang()])
    rig.add_pod(restartPolicy="OnFailure")
    rig.fake.advance("2h")
    status = rig.container_status()
    ended = seconds(status["lastState"]["terminated"]["finishedAt"])
    assert seconds(status["state"]["running"]["startedAt"]) - ended == 1


def test_the_termination_message_can_fall_back_to_the_log(rig):
    rig.fake.script(outcome=Exit(1, log="KeyError: 'lr'"))
    rig.add_pod(main={"terminationMessagePolicy": "FallbackToLogsOnError"})
    rig.fake.advance(1)
    assert rig.container_status()["state"]["terminated"]["message"] == "KeyError: 'lr'\n"


def test_init_containers_run_one_by_one(rig):
    rig.add_pod(initContainers=[container("a"), container("b")])
    waiting, done = "waiting PodInitializing", "terminated Completed 0"
    assert [rig.state(name) for name in ("a", "b", "main")] == ["running", waiting, waiting]
    assert rig.condition("Initialized")["message"] == "containers with incomplete status: [a b]"
    rig.fake.advance(1)
    assert [rig.state(name) for name in ("a", "b", "main")] == [done, "running", waiting]
    assert rig.status()["phase"] == "Pending"
    rig.fake.advance(1)
    assert (rig.status()["phase"], rig.state()) == ("Running", "running")


def test_a_failed_init_container_fails_a_pod_that_never_restarts(rig):
    rig.fake.script(init=True, outcome=Exit(2))
    rig.add_pod(initContainers=[container("a")])
    rig.fake.advance(1)
    assert rig.status()["phase"] == "Failed"
    assert (rig.state("a"), rig.state()) == ("terminated Error 2", "waiting PodInitializing")


def test_a_failed_init_container_is_otherwise_tried_again(rig):
    rig.fake.script(init=True, outcome=[Exit(2, times=2), Run()])
    rig.add_pod(initContainers=[container("a")], restartPolicy="OnFailure")
    rig.fake.advance(10)
    assert (rig.status()["phase"], rig.state("a")) == ("Pending", "waiting CrashLoopBackOff")
    rig.fake.advance(10)
    assert (rig.status()["phase"], rig.container_status("a")["restartCount"]) == ("Succeeded", 2)


def test_a_native_sidecar_restarts_and_is_stopped_after_the_main_container(rig):
    rig.fake.script(container="proxy", outcome=[Exit(1), Run()])
    rig.fake.script(outcome=Exit(0, after="1m"))
    rig.add_pod(initContainers=[SIDECAR])
    rig.fake.advance(30)
    assert (rig.state("proxy"), rig.container_status("proxy")["restartCount"]) == ("running", 1)
    rig.fake.advance(30)
    assert (rig.status()["phase"], rig.state("proxy")) == ("Succeeded", "terminated Error 143")


def test_a_plain_sidecar_holds_its_pod(rig):
    rig.fake.script(container="proxy", outcome=Hang())
    rig.add_pod(containers=[container("main"), container("proxy")])
    rig.fake.advance("1h")
    assert (rig.status()["phase"], rig.state()) == ("Running", "terminated Completed 0")
    assert rig.condition("Ready")["message"] == "containers with unready status: [main]"


def test_a_deleted_pod_reports_its_end_before_it_goes(rig):
    rig.fake.script(outcome=Hang())
    rig.add_pod(metadata={"finalizers": ["example.com/hold"]})
    rig.delete_pod()
    assert (rig.status()["phase"], rig.state()) == ("Failed", "terminated Error 143")
    assert rig.events()[-1] == "Killing: Stopping container main"
    rig.patch(f"{CORE}/pods/p", {"metadata": {"finalizers": None}})
    assert not rig.pods()


@pytest.mark.parametrize(("query", "grace"), [("", 45), ("gracePeriodSeconds=5", 5)])
def test_a_container_that_ignores_sigterm_gets_its_grace_period(rig, query, grace):
    rig.fake.script(outcome=Hang(ignore_sigterm=True))
    rig.add_pod(initContainers=[SIDECAR], terminationGracePeriodSeconds=45)
    rig.delete_pod(query=query)
    rig.fake.advance(grace - 1)
    assert (rig.state(), rig.state("proxy")) == ("running", "running")
    rig.fake.advance(1)
    assert not rig.pods()


def test_a_pod_deleted_in_back_off_shows_its_last_end(rig):
    rig.fake.script(outcome=Exit(7))
    rig.add_pod(restartPolicy="Always", metadata={"finalizers": ["example.com/hold"]})
    rig.fake.advance(10)
    assert rig.state() == "waiting CrashLoopBackOff"
    rig.delete_pod()
    assert (rig.status()["phase"], rig.state()) == ("Failed", "terminated Error 7")


def test_a_pod_made_again_under_the_same_name_starts_afresh(rig):
    rig.fake.script(outcome=[Hang(ignore_sigterm=True), Exit(0, after=10)])
    rig.add_pod()
    rig.delete_pod(query="gracePeriodSeconds=0")
    rig.add_pod()
    rig.fake.advance(5)
    assert rig.state() == "running"
    rig.fake.advance(5)
    assert rig.state() == "terminated Completed 0"


def test_the_deadline_of_a_pod(rig):
    rig.fake.script(outcome=Hang())
    rig.add_pod(activeDeadlineSeconds=7200)
    rig.fake.advance(7199)
    assert rig.status()["phase"] == "Running"
    rig.fake.advance(1)
    status = rig.status()
    assert (status["phase"], status["reason"]) == ("Failed", "DeadlineExceeded")
    assert f"DeadlineExceeded: {status['message']}" in rig.events()
    assert rig.state() == "terminated Error 143"


def test_eviction_fails_a_pod_whatever_its_restart_policy(rig):
    rig.fake.script(outcome=Evict(resource="ephemeral-storage", after="1m"))
    rig.add_pod(restartPolicy="Always")
    rig.fake.advance("5m")
    status = rig.status()
    assert (status["phase"], status["reason"]) == ("Failed", "Evicted")
    assert status["message"].startswith("The node was low on resource: ephemeral-storage.")
    assert rig.condition("DisruptionTarget")["reason"] == "TerminationByKubelet"


def test_preemption_marks_the_pod_and_deletes_it(rig):
    rig.fake.script(outcome=Preempt(after="1m"))
    rig.add_pod(metadata={"finalizers": ["example.com/hold"]})
    rig.fake.advance("1m")
    assert "deletionTimestamp" in rig.pods()["p"]["metadata"]
    assert rig.condition("DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert any(event.startswith("Preempted: Preempted by pod ") for event in rig.events())


def test_a_readiness_gate_holds_back_ready(rig):
    rig.fake.script(outcome=Hang())
    rig.add_pod(readinessGates=[{"conditionType": "example.com/warm"}])
    assert rig.condition("Ready")["reason"] == "ReadinessGatesNotReady"
    opened = [*rig.status()["conditions"], {"type": "example.com/warm", "status": "True"}]
    rig.patch(f"{CORE}/pods/p/status", {"status": {"conditions": opened}})
    assert rig.condition("Ready")["status"] == "True"


def test_a_container_can_be_ended_from_outside():
    with pod_rig.start(Rule(outcome=Hang())) as rig:
        rig.add_pod()
        route = "/dist-test/v1/namespaces/default/pods/{}/exit"
        assert rig.client.request("POST", route.format("q"), {"code": 1}).code == 404
        refusal = rig.client.request("POST", route.format("p"), {"code": 1, "container": "x"})
        assert refusal.json["message"] == 'pod "p" has no running container "x"'
        rig.fake.end_container("default", "p", 130)
        rig.fake.settle()
        assert rig.state() == "terminated Error 130"


def test_in_wall_time_a_deleted_bare_pod_takes_a_second_to_go(rig):
    rig.fake.script(outcome=Hang())
    rig.add_pod()
    rig.fake.use_wall_time()
    with rig.client.open("GET", f"{pod_rig.CORE}/pods?watch=true") as events:
        deleted_at = rig.fake.now()
        rig.client.call("DELETE", f"{pod_rig.CORE}/pods/p")
        next(line for line in events if b'"DELETED"' in line)
    assert (rig.fake.now() - deleted_at).total_seconds() >= 1

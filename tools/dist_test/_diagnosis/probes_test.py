import datetime

import pytest

from dist_test._api import containers
from dist_test._diagnosis import probes

START = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)


def at(seconds):
    return (START + datetime.timedelta(seconds=seconds)).isoformat()


@pytest.mark.parametrize(
    ("about", "last_event", "stopped", "is_to_blame"),
    [
        ("main", 600, 600, True),
        ("main", 250, 630, True),  # The kubelet has dropped the later repeats.
        ("main", 20, 40, False),  # It started in time, and something else killed it.
        ("main", 250, 3600, False),
        ("proxy", 600, 600, False),
    ],
)
def test_a_startup_probe_is_blamed_only_for_a_stop_when_its_time_was_up(
    about, last_event, stopped, is_to_blame
):
    ended = {"terminated": {"exitCode": 137, "startedAt": at(0), "finishedAt": at(stopped)}}
    pod = {
        "spec": {"containers": [{"name": "main", "startupProbe": {"failureThreshold": 60}}]},
        "status": {"containerStatuses": [{"name": "main", "state": ended}]},
    }
    history = probes.ProbeHistory()
    history.observe(
        {
            "message": "Startup probe failed: connection refused",
            "involvedObject": {"fieldPath": f"spec.containers{{{about}}}"},
            "lastTimestamp": at(last_event),
        }
    )
    (attempt,) = containers.attempts(pod)
    assert bool(history.behind(pod, attempt, START.timestamp() + stopped)) is is_to_blame


@pytest.mark.parametrize(
    ("policy", "others", "is_to_blame"),
    [("Never", [], True), ("Never", [{"name": "proxy"}], True), ("OnFailure", [], False)],
)
def test_a_pod_that_is_stopped_whole_has_its_own_grace_period(policy, others, is_to_blame):
    ended = {"terminated": {"exitCode": 137, "startedAt": at(0), "finishedAt": at(400)}}
    main = {"name": "main", "livenessProbe": {"terminationGracePeriodSeconds": 1}}
    spec = {"restartPolicy": policy, "terminationGracePeriodSeconds": 300}
    pod = {
        "spec": {**spec, "containers": [main, *others]},
        "status": {"containerStatuses": [{"name": "main", "state": ended}]},
    }
    history = probes.ProbeHistory()
    history.observe({"message": "Liveness probe failed: 500", "lastTimestamp": at(100)})
    (attempt,) = containers.attempts(pod)
    assert bool(history.behind(pod, attempt, START.timestamp() + 400)) is is_to_blame

"""A starved kubelet is compared once it has got over that. The messages are a real one's."""

from e2e.parity import cases, observation

MISSING = 'configmap "absent" not found'
SLOW = "failed to sync configmap cache: timed out waiting for the condition"


def seen(case, event_messages, **waiting):
    (moment,) = cases.CASES[case].moments
    container = {
        "name": "main",
        "restartCount": 0,
        "state": {"waiting": {"reason": moment.name, **waiting}},
        "lastState": {},
    }
    status = {"phase": "Pending", "conditions": [], "containerStatuses": [container]}
    events = [{"type": "Warning", "reason": moment.event, "message": m} for m in event_messages]
    return observation.at_moment(moment, status, events)


def test_a_slow_cache_is_not_the_event_that_is_waited_for():
    assert seen("missing_volume", [SLOW]) is None
    assert seen("missing_volume", [SLOW, MISSING])["events"] == {"Warning FailedMount": [MISSING]}


def test_a_slow_cache_is_not_the_state_that_is_waited_for():
    assert seen("missing_config_map", [SLOW, MISSING], message=SLOW) is None
    assert seen("missing_config_map", [SLOW, MISSING], message=MISSING) is not None


def test_any_other_event_is_compared():
    events = seen("missing_volume", [MISSING, "disk full"])["events"]
    assert events == {"Warning FailedMount": [MISSING, "disk full"]}

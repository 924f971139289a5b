"""A starved kubelet is compared once it has got over that. The messages are a real one's."""

from e2e.parity import cases, observation

MISSING = 'configmap "absent" not found'
SLOW = "failed to sync configmap cache: timed out waiting for the condition"
MOUNT = 'MountVolume.SetUp failed for volume "settings" : '


def seen(case, event_messages, **waiting):
    (moment,) = cases.CASES[case].moments
    container = {
        "name": "main",
        "restartCount": 0,
        "state": {"waiting": {"reason": moment.name, **waiting}},
        "lastState": {},
    }
    status = {"phase": "Pending", "conditions": [], "containerStatuses": [container]}
    events = [{"type": "Warning", "reason": "Any", "message": each} for each in event_messages]
    step = observation.at_moment(moment, status, events)
    return step and step["events"]["Warning Any"]


def test_a_slow_cache_is_not_the_event_that_is_waited_for():
    assert seen("missing_volume", [MOUNT + SLOW]) is None
    assert seen("missing_volume", [MOUNT + SLOW, MOUNT + MISSING]) == [MOUNT + MISSING]


def test_a_slow_cache_is_not_the_state_that_is_waited_for():
    events = [f"Error: {SLOW}", f"Error: {MISSING}"]
    assert seen("missing_config_map", events, message=SLOW) is None
    assert seen("missing_config_map", events, message=MISSING) == [f"Error: {MISSING}"]


def test_the_last_event_is_waited_for_although_one_of_its_reason_has_come():
    assert seen("bad_image", ["Error: ErrImagePull"]) is None
    assert seen("bad_image", ["Error: ErrImagePull", "Error: ImagePullBackOff"])


def test_any_other_event_is_compared():
    assert seen("missing_volume", [MOUNT + MISSING, "disk full"]) == [MOUNT + MISSING, "disk full"]

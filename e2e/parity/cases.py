"""The pods. Each container says what it does twice: as a command, and as the fake's outcome.

A simulated container runs for a fixed time. A real one waits for its turn, which an annotation
gives it, so that no state is missed on a busy machine.
"""

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Object = dict[str, Any]

_TURNS = "dist-test.dev/turns"
_AWAIT_TURN = """\
trap 'exit 143' TERM
echo up
taken=$(ls /scratch | wc -l)
until read -r given </control/turns; [ "${given:-0}" -gt "$taken" ]; do sleep 1 & wait; done
mkdir /scratch/$taken
"""
_TURNS_FILE = {"path": "turns", "fieldRef": {"fieldPath": f"metadata.annotations['{_TURNS}']"}}
_VOLUMES = (
    {"name": "control", "downwardAPI": {"items": [_TURNS_FILE]}},
    {"name": "scratch", "emptyDir": {}},
)
_SIMULATED_RUN = {"after": "6s", "log": "up"}


@dataclasses.dataclass(frozen=True)
class Container:
    script: str
    outcome: object
    fields: Mapping[str, object] = dataclasses.field(default_factory=dict)

    def spec(self, name: str, image: str, volumes: Sequence[Object]) -> Object:
        return {
            "name": name,
            "image": image,
            "command": ["sh", "-c", self.script],
            "volumeMounts": [{"name": v["name"], "mountPath": f"/{v['name']}"} for v in volumes],
            **self.fields,
        }


@dataclasses.dataclass(frozen=True)
class Moment:
    """A state that lasts long enough to be compared.

    Attributes:
        event: Words of the last event on the way to it. Events can lag behind the status.
        request: The method and body of what is then done to the pod.
    """

    name: str
    reached: Callable[[Object], object]
    event: str
    request: tuple[str, object] | None = None

    def then(self, method: str, body: object = None) -> "Moment":
        return dataclasses.replace(self, request=(method, body))

    def then_turns(self, total: int) -> "Moment":
        """Lets the pod's containers end this often, counted from its start."""
        return self.then("PATCH", {"metadata": {"annotations": {_TURNS: str(total)}}})


@dataclasses.dataclass(frozen=True)
class Case:
    main: Container
    moments: Sequence[Moment]
    init: Container | None = None
    spec: Mapping[str, object] = dataclasses.field(default_factory=dict)
    volumes: Sequence[Object] = _VOLUMES

    def pod(self, image: str) -> Object:
        outcomes = {"main": self.main.outcome}
        spec = {
            "restartPolicy": "Never",
            "containers": [self.main.spec("main", image, self.volumes)],
            "volumes": list(self.volumes),
            **self.spec,
        }
        if self.init:
            outcomes["init"] = self.init.outcome
            spec["initContainers"] = [self.init.spec("init", image, self.volumes)]
        metadata = {
            "name": "subject",
            "annotations": {"simulate.dist-test.dev/outcomes": json.dumps(outcomes)},
            "finalizers": ["dist-test.dev/parity"],  # Keeps the last state of a deleted pod.
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _exits(code: int, **fields: object) -> Container:
    return Container(f"{_AWAIT_TURN}exit {code}", {"exit": code, **_SIMULATED_RUN}, fields)


def _serves(**fields: object) -> Container:
    script = "trap 'exit 143' TERM; echo up; sleep 3600 & wait"
    return Container(script, {"hang": {"log": "up"}}, fields)


def _main(status: Object) -> Object:
    return dict(status.get("containerStatuses", [{"state": {}, "restartCount": 0}])[0])


def _waiting(reason: str, event: str, restarts: int = 0) -> Moment:
    def reached(status: Object) -> bool:
        main = _main(status)
        waits_for = main["state"].get("waiting", {}).get("reason")
        return bool(waits_for == reason and main["restartCount"] == restarts)

    return Moment(reason, reached, event)


def _has(status: Object, condition: str, value: str) -> bool:
    return any((c["type"], c["status"]) == (condition, value) for c in status.get("conditions", ()))


def _has_ended(status: Object) -> bool:
    # The kubelet takes the pod's sandbox down a moment after it reports the phase.
    is_down = _has(status, "PodReadyToStartContainers", "False")
    return status["phase"] in ("Succeeded", "Failed") and is_down


_INIT_STARTED, _MAIN_STARTED = "Started container init", "Started container main"
_INITIALIZING = Moment(
    "initializing",
    lambda status: any(each["started"] for each in status.get("initContainerStatuses", ())),
    _INIT_STARTED,
)
_RUNNING = Moment("running", lambda status: _has(status, "Ready", "True"), _MAIN_STARTED)
_RESTARTED = Moment(
    "restarted",
    lambda status: _main(status)["restartCount"] == 1 and _has(status, "Ready", "True"),
    _MAIN_STARTED,
)
_ENDED = Moment("ended", _has_ended, "Started container")
_STOPPED = Moment("stopped", _has_ended, "Stopping container")
_ONE_RUN = (_RUNNING.then_turns(1), _ENDED)

CASES: Mapping[str, Case] = {
    "success": Case(_exits(0), _ONE_RUN),
    "failure": Case(
        Container(
            f"{_AWAIT_TURN}printf 'no data' >/dev/termination-log; exit 3",
            {"exit": 3, "message": "no data", **_SIMULATED_RUN},
        ),
        _ONE_RUN,
    ),
    "restart": Case(
        Container(f"{_AWAIT_TURN}exit $((taken ? 0 : 7))", [_exits(7).outcome, _exits(0).outcome]),
        [_RUNNING.then_turns(1), _RESTARTED.then_turns(2), _ENDED],
        spec={"restartPolicy": "OnFailure"},
    ),
    "crash_loop": Case(
        _exits(1),
        # The earlier back-offs are nearly over by the time that the kubelet reports them.
        [_RUNNING.then_turns(99), _waiting("CrashLoopBackOff", "Back-off restarting", restarts=3)],
        spec={"restartPolicy": "OnFailure"},
    ),
    "out_of_memory": Case(
        Container(
            f"{_AWAIT_TURN}exec python3 -c 'b\"x\" * (1 << 28)'",
            {"oom_kill": _SIMULATED_RUN},
            {"resources": {"limits": {"memory": "48Mi"}}},
        ),
        _ONE_RUN,
    ),
    "init_failure": Case(_exits(0), [_INITIALIZING.then_turns(1), _ENDED], init=_exits(2)),
    "init_success": Case(
        _exits(0), [_INITIALIZING.then_turns(1), _RUNNING.then_turns(2), _ENDED], init=_exits(0)
    ),
    "sidecar": Case(
        _exits(0), [_RUNNING.then_turns(1), _STOPPED], init=_serves(restartPolicy="Always")
    ),
    "bad_image": Case(
        # Nothing listens there, on the node's own loopback.
        Container("", {"pull_error": "unreachable"}, {"image": "localhost:1/absent:1"}),
        [_waiting("ImagePullBackOff", "Error: ImagePullBackOff")],
    ),
    "invalid_image_name": Case(
        Container("", "run", {"image": "Not/Valid:1:2"}),
        [_waiting("InvalidImageName", "Error: InvalidImageName")],
    ),
    "never_pulled": Case(
        Container("", "pull_error", {"image": "localhost:1/absent:1", "imagePullPolicy": "Never"}),
        [_waiting("ErrImageNeverPull", "Error: ErrImageNeverPull")],
    ),
    "missing_config_map": Case(
        _exits(0, envFrom=[{"configMapRef": {"name": "absent"}}]),
        [_waiting("CreateContainerConfigError", "Error: ")],
    ),
    "missing_volume": Case(
        _exits(0),
        [_waiting("ContainerCreating", "MountVolume")],
        volumes=[{"name": "settings", "configMap": {"name": "absent"}}],
    ),
    "unschedulable": Case(
        _exits(0, resources={"requests": {"cpu": "100000000"}}),
        [
            Moment(
                "refused",
                lambda status: _has(status, "PodScheduled", "False"),
                "nodes are available",
            )
        ],
    ),
    "deadline": Case(
        _serves(), [_RUNNING.then("PATCH", {"spec": {"activeDeadlineSeconds": 1}}), _STOPPED]
    ),
    "deletion": Case(_serves(), [_RUNNING.then("DELETE"), _STOPPED]),
    "deletion_by_force": Case(
        Container("echo up; exec sleep 3600", {"hang": {"log": "up", "ignore_sigterm": True}}),
        [_RUNNING.then("DELETE"), _STOPPED],
        spec={"terminationGracePeriodSeconds": 3},
    ),
}

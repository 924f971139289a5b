"""The pods. Each container says what it does twice: as a command, and as the fake's outcome.

A simulated container runs for a fixed time. A real one waits for its turn, which an annotation
gives it, so that no state is missed on a busy machine. Under `--local` no turn ever comes, as
volumes are filled once, so the cases that run there too are moved on by their probes and hooks.
"""

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Object = dict[str, Any]

_TURNS = "dist-test.dev/turns"
_OUTCOMES = "simulate.dist-test.dev/outcomes"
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
    """`outcome` is None if no scenario can say what it does."""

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
    peer: Container | None = None
    spec: Mapping[str, object] = dataclasses.field(default_factory=dict)
    volumes: Sequence[Object] = _VOLUMES
    runs_locally: bool = False

    def pod(self, image: str, *, is_scripted: bool) -> Object:
        outcomes = {"main": self.main.outcome}
        spec = {
            "restartPolicy": "Never",
            "containers": [self.main.spec("main", image, self.volumes)],
            "volumes": list(self.volumes),
            **self.spec,
        }
        if self.peer:
            outcomes["peer"] = self.peer.outcome
            spec["containers"] = [
                self.main.spec("main", image, self.volumes),
                self.peer.spec("peer", image, self.volumes),
            ]
        if self.init:
            outcomes["init"] = self.init.outcome
            spec["initContainers"] = [self.init.spec("init", image, self.volumes)]
        metadata = {
            "name": "subject",
            "annotations": {_OUTCOMES: json.dumps(outcomes)} if is_scripted else {},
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
_DELETED = (_RUNNING.then("DELETE"), _STOPPED)

# A probe or a hook waits for this file, so that no signal comes before its handler.
_UP = "echo up; touch /scratch/up"
_AWAIT_UP = "until [ -e /scratch/up ]; do sleep 0.2; done"
# Its termination message tells what its hooks did before SIGTERM came.
_CHECKPOINTS = f"""\
trap 'echo saved >>/dev/termination-log; exit 7' TERM
{_UP}; sleep 3600 & wait
"""
_ENDS_ON_SIGTERM = f"trap 'exit 143' TERM; {_UP}; sleep 3600 & wait"
_LISTENS = f"""exec python3 -uc '
import os, signal, socket, sys
signal.signal(signal.SIGTERM, lambda *_: os._exit(143))
server = socket.create_server(("", 8080))
os.system("{_UP}")
while answer := os.environ.get("ANSWER"):
    with server.accept()[0] as client:
        client.recv(4096)
        client.sendall(answer.encode())
signal.pause()'
"""


def _run(script: str) -> Object:
    return {"exec": {"command": ["sh", "-c", script]}}


def _probe(handler: Object, **fields: int) -> Object:
    return {**handler, "periodSeconds": 2, "timeoutSeconds": 200, "failureThreshold": 1, **fields}


def _fails(probe: str, **options: object) -> Object:
    return {"fail_probe": probe, "log": "up", **options}


def _fails_once(said: str) -> Object:
    fail = f"touch /scratch/tried; echo {said}; exit 1"
    return _probe(_run(f"{_AWAIT_UP}; [ -e /scratch/tried ] || {{ {fail}; }}"))


def _once_up(script: str, outcome: object = None, **fields: Object) -> Container:
    """It is not probed, nor seen Running, until it is up."""
    hooks = {"postStart": _run(_AWAIT_UP), **fields.pop("lifecycle", {})}
    return Container(script, outcome, {"lifecycle": hooks, **fields})


def _unready(event: str) -> Moment:
    return Moment("unready", lambda status: _main(status).get("started"), event)


def _local(main: Container, *moments: Moment, **spec: object) -> Case:
    return Case(main, moments, spec=spec, runs_locally=True)


_GET = {"httpGet": {"port": 8080, "path": "/healthz"}}
_SLEEP = {"exec": {"command": ["sleep", "3600"]}}
_PRE_STOP_FAILED = (_RUNNING.then("DELETE"), dataclasses.replace(_STOPPED, event="PreStopHook"))
_PROBES_AND_HOOKS = {
    "readiness_refused": _local(
        _once_up(_ENDS_ON_SIGTERM, _fails("readiness"), readinessProbe=_probe(_GET)),
        _unready("Readiness probe failed"),
    ),
    "readiness_passes_later": _local(
        Container(
            _ENDS_ON_SIGTERM,
            None,
            {"readinessProbe": _fails_once("loading")},
        ),
        dataclasses.replace(_RUNNING, event="Readiness probe failed"),
    ),
    "liveness_restarts": _local(
        Container(
            _ENDS_ON_SIGTERM,
            [_fails("liveness", message="stuck\n"), {"hang": {"log": "up"}}],
            {"livenessProbe": _fails_once("stuck")},
        ),
        dataclasses.replace(_RESTARTED, event="will be restarted"),
        restartPolicy="OnFailure",
    ),
    "liveness_bad_status": _local(
        Container(
            _LISTENS,
            None,
            {
                "env": [{"name": "ANSWER", "value": "HTTP/1.0 503 Busy\r\n\r\n"}],
                "lifecycle": {"postStart": _run(_AWAIT_UP)},
                "livenessProbe": _probe(_GET),
            },
        ),
        _STOPPED,
    ),
    "liveness_no_answer": _local(
        _once_up(
            _LISTENS, _fails("liveness", after="1s"), livenessProbe=_probe(_GET, timeoutSeconds=2)
        ),
        _STOPPED,
    ),
    "liveness_command_hangs": _local(
        _once_up(
            _ENDS_ON_SIGTERM, _fails("liveness"), livenessProbe=_probe(_SLEEP, timeoutSeconds=2)
        ),
        _STOPPED,
    ),
    "liveness_command_missing": _local(
        _once_up(_ENDS_ON_SIGTERM, livenessProbe=_probe({"exec": {"command": ["absent"]}})),
        dataclasses.replace(_RUNNING, event="Liveness probe"),
    ),
    "liveness_exits_with_0": _local(
        Container(
            f"trap 'exit 0' TERM; {_UP}; sleep 3600 & wait",
            None,
            {"livenessProbe": _fails_once("stuck")},
        ),
        _STOPPED,
    ),
    "startup_refused": Case(
        _once_up(
            f"{_UP}; exec sleep 3600",
            _fails("startup", ignore_sigterm=True),
            startupProbe=_probe({"tcpSocket": {"port": 8080}}, terminationGracePeriodSeconds=2),
        ),
        [Moment("killed", lambda status: "terminated" in _main(status)["state"], "failed startup")],
        peer=_serves(),
        spec={"terminationGracePeriodSeconds": 3600},
        runs_locally=True,
    ),
    "post_start_hangs": _local(
        Container(_ENDS_ON_SIGTERM, None, {"lifecycle": {"postStart": _run("sleep 600")}}),
        _waiting("ContainerCreating", _MAIN_STARTED),
    ),
    "post_start_fails": _local(
        _once_up(
            _CHECKPOINTS,
            lifecycle={
                "postStart": _run(f"{_AWAIT_UP}; echo no; exit 3"),
                "preStop": _run("echo hook >>/dev/termination-log"),
            },
        ),
        dataclasses.replace(_STOPPED, event="FailedPostStartHook"),
    ),
    "pre_stop_fails": _local(
        _once_up(
            _CHECKPOINTS, lifecycle={"preStop": _run("echo hook >>/dev/termination-log; exit 3")}
        ),
        *_PRE_STOP_FAILED,
        terminationGracePeriodSeconds=200,
    ),
    "pre_stop_hangs": _local(
        _once_up(_CHECKPOINTS, lifecycle={"preStop": _SLEEP}),
        *_PRE_STOP_FAILED,
        terminationGracePeriodSeconds=3,
    ),
    "shell_keeps_sigterm": _local(
        _once_up(f"({_CHECKPOINTS}); echo done"), *_DELETED, terminationGracePeriodSeconds=3
    ),
    "shared_processes": _local(
        _once_up(f"{_UP}; exec sleep 3600"), *_DELETED, shareProcessNamespace=True
    ),
    "process_1": _local(
        # The kubelet turns $$ into $.
        Container("echo up as $$$$; kill 1; kill -KILL 1; exit 5", None),
        _ENDED,
    ),
    "over_the_limit": _local(
        # A runtime misses a kill that comes just after the start, so this waits to be probed.
        Container(
            f"echo up; {_AWAIT_UP}; sleep 2; "
            "exec python3 -c 'import time; b = b\"x\" * (1 << 28); time.sleep(3600)'",
            None,
            {"resources": {"limits": {"memory": "48Mi"}}, "startupProbe": _probe(_run(_UP))},
        ),
        _ENDED,
    ),
}

_OWN_NAME = {"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}
_NAME_VOLUMES = [{"name": name, "downwardAPI": {"items": [_OWN_NAME]}} for name in ("one", "two")]
_NOT_STARTED = [Moment("ended", _has_ended, "Error: ")]


def _mounting(script: str, *mounts: Object, **fields: object) -> Container:
    return Container(script, "run", {"volumeMounts": list(mounts), **fields})


def _sub_path_from(value: str) -> Case:
    mount = {"name": "scratch", "mountPath": "/scratch", "subPathExpr": "$(RUN)"}
    main = _mounting("true", mount, env=[{"name": "RUN", "value": value}])
    return Case(main, [_waiting("CreateContainerConfigError", "Error: ")])


def _in_a_filled_volume(inner: Object, moments: Sequence[Moment], **options: Any) -> Case:
    main = _mounting("test -d /one/name", {"name": "one", "mountPath": "/one"}, inner)
    main = dataclasses.replace(main, **options)
    return Case(main, moments, volumes=[*_VOLUMES, *_NAME_VOLUMES], runs_locally=True)


_REFUSED_BY_THE_NODE = {
    "other_system": Case(
        _exits(0),
        [Moment("rejected", lambda status: status["phase"] == "Failed", "OS field")],
        spec={"os": {"name": "windows"}},
    ),
    "long_full_name": Case(
        _exits(0),
        [_waiting("ContainerCreating", "FQDN")],
        spec={"hostname": "a" * 16, "subdomain": "b" * 14, "setHostnameAsFQDN": True},
    ),
    "longest_full_name": Case(
        _exits(0),
        _ONE_RUN,
        spec={"hostname": "a" * 15, "subdomain": "b" * 14, "setHostnameAsFQDN": True},
    ),
    "absolute_sub_path": _sub_path_from("/runs/1"),
    "sub_path_leads_up": _sub_path_from("runs/../1"),
    "relative_working_folder": Case(_exits(0, workingDir="."), _NOT_STARTED, runs_locally=True),
    "binary_variable": Case(_exits(0, env=[{"name": "KEY", "value": "a\0b"}]), _NOT_STARTED),
    "file_in_a_filled_volume": _in_a_filled_volume(
        {"name": "two", "mountPath": "/one/other", "subPath": "name"}, _NOT_STARTED
    ),
    "folder_over_a_key": _in_a_filled_volume(
        {"name": "scratch", "mountPath": "/one/name"}, [_ENDED], outcome=None
    ),
}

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
    "deletion": Case(_serves(), _DELETED),
    "deletion_by_force": Case(
        Container("echo up; exec sleep 3600", {"hang": {"log": "up", "ignore_sigterm": True}}),
        _DELETED,
        spec={"terminationGracePeriodSeconds": 3},
        runs_locally=True,
    ),
    **_PROBES_AND_HOOKS,
    **_REFUSED_BY_THE_NODE,
}
SCRIPTED = [name for name, case in CASES.items() if case.main.outcome is not None]
LOCAL = [name for name, case in CASES.items() if case.runs_locally]

"""Takes a case's pod through its moments on any cluster, and notes what is to be seen at each."""

import contextlib
import re
import secrets
from collections.abc import Iterator
from typing import Any

import dist_test
from e2e.conformance.session import Transcript
from e2e.parity import cases
from e2e.parity.cases import Object

_PATIENCE_SECONDS = 240
_STAND_INS = (
    (r"parity-[0-9a-f]{8}", "<ns>"),
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "<uid>"),
    (r"\b10(\.\d+){3}\b", "<pod IP>"),
    (r"(probe errored[^:]*: ).*", r"\1<the runtime's error>"),
    # The rest tells of this cluster's nodes, or is the container runtime's own wording.
    (r"0/\d+ nodes are available: .*?\d+ (Insufficient \w+).*", r"0/N nodes are available: \1"),
    (r"(: ErrImagePull: ).*", r"\1<the runtime's error>"),
    (r'(Failed to pull image "[^"]*": ).*', r"\1<the runtime's error>"),
    (r"failed to create containerd task: .*?(?=Cwd|environment|error mounting)|: unknown$", ""),
    (r"(error mounting ).*( to rootfs at \"[^\"]*\").*(: not a directory)", r"\1<volume>\2\3"),
    (r"(can't contain null).*", r"\1"),
    (r"(Successfully assigned \S+ to ).*", r"\1<node>"),
)
# Whether there are these depends on what the node has pulled before.
_PULL_EVENTS = ("Pulling", "Pulled")
_OWN_EVENTS = ("RunningLocally", "NotModelled", "HookFailed", "SigtermIgnored")
# A busy kubelet gives up on a token, or on its cache of ConfigMaps, and then tries again.
_FIRST_TRY = re.compile(r"kube-api-access-|failed to sync \w+ cache")


def observe(
    cluster: dist_test.Cluster, case: cases.Case, image: str, *, is_scripted: bool = False
) -> Transcript:
    with _namespace(cluster) as namespace:
        pod = case.pod(image, is_scripted=is_scripted)
        job = cluster.submit(pod, namespace=namespace, keep_name=True)
        try:
            transcript = [_step(cluster, job, moment) for moment in case.moments]
            transcript.append({"step": "diagnosis", **_diagnosis(job)})
        finally:
            # A kubelet does not stop a pod whose postStart hook still runs.
            path = f"/api/v1/namespaces/{namespace}/pods/{job.name}"
            cluster.request("DELETE", path, {"gracePeriodSeconds": 0})
            job.patch({"metadata": {"finalizers": None}})
            job.delete()
    return [_normalised(step) for step in transcript]


def at_moment(moment: cases.Moment, status: Object, events: list[Object]) -> Object | None:
    """Returns what there is to compare, or None if the pod has not come to rest there yet."""
    if not moment.reached(status):
        return None
    state, messages = _pod_status(status), _events(events)
    if _FIRST_TRY.search(str(state)) or moment.event not in str(messages.values()):
        return None
    return {"step": moment.name, **state, "events": messages}


def _step(cluster: dist_test.Cluster, job: dist_test.Job, moment: cases.Moment) -> Object:
    root = f"/api/v1/namespaces/{job.namespace}"
    pod = f"{root}/pods/{job.name}"
    deadline = cluster.now() + _PATIENCE_SECONDS
    while True:
        status = cluster.request("GET", pod)["status"]
        events = cluster.request("GET", f"{root}/events")["items"]
        if step := at_moment(moment, status, events):
            break
        if cluster.now() > deadline:
            seen = f"its events are {_events(events)}, and it is {status}"
            raise AssertionError(f"The pod never came to {moment.name!r}; {seen}")
        cluster.sleep(2)
    if moment.request:
        method, body = moment.request
        cluster.request(method, pod, body)
    return step


@contextlib.contextmanager
def _namespace(cluster: dist_test.Cluster) -> Iterator[str]:
    name = f"parity-{secrets.token_hex(4)}"
    path = f"/api/v1/namespaces/{name}"
    cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    try:
        # A pod that comes before these is refused, or fails to mount its token at first.
        for plural in ("serviceaccounts", "configmaps"):
            while not cluster.request("GET", f"{path}/{plural}")["items"]:
                cluster.sleep(0.2)
        yield name
    finally:
        cluster.request("DELETE", path)


def _pod_status(status: Object) -> Object:
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    return {
        **_only(status, "phase", "reason", "message", "qosClass"),
        "conditions": {
            condition["type"]: _only(condition, "status", "reason", "message")
            for condition in status.get("conditions", ())
        },
        "containers": {
            container["name"]: {
                **_only(container, "ready", "started", "restartCount"),
                **{key: _state(container[key]) for key in ("state", "lastState")},
            }
            for container in containers
        },
    }


def _state(state: Object) -> Object:
    return {name: _only(fields, "reason", "exitCode", "message") for name, fields in state.items()}


def _events(events: list[Object]) -> dict[str, list[str]]:
    """Returns the distinct messages under each type and reason."""
    found: dict[str, set[str]] = {}
    for event in events:
        is_compared = event["reason"] not in (*_PULL_EVENTS, *_OWN_EVENTS)
        if is_compared and not _FIRST_TRY.search(event["message"]):
            key = f"{event['type']} {event['reason']}"
            found.setdefault(key, set()).add(_normalised(event["message"]))
    return {key: sorted(found[key]) for key in sorted(found)}


def _diagnosis(job: dist_test.Job) -> Object:
    try:
        found = job.wait(timeout="10s")
    except dist_test.JobError as error:
        found = error.diagnosis
    failure = found.first_failure
    return {
        # Which of the two it is depends on how long the machine took to get here.
        "verdict": "stuck or timed out"
        if found.verdict in ("stuck", "timed_out")
        else found.verdict.value,
        "cause": found.cause,
        "first_failure": failure and _only(vars(failure), "container", "exit_code", "reason"),
        "log_tail": found.log_tail,
    }


def _only(mapping: Object, *keys: str) -> Object:
    return {key: mapping[key] for key in keys if key in mapping}


def _normalised(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _normalised(item) for key, item in value.items()}
    if isinstance(value, str):
        for pattern, stand_in in _STAND_INS:
            value = re.sub(pattern, stand_in, value)
    return value

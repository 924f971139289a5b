"""Spells the state of a pod's containers as the status that a kubelet reports."""

from collections.abc import Sequence
from typing import NamedTuple

from fake_apiserver._machinery import conditions, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import admission, attempts, containers, images, pod_conditions, runtime

_KUBELETS_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")


class RuntimeStatus(NamedTuple):
    """All that the kubelet knows of a pod, beyond the object itself.

    Attributes:
        verdict: The reason and message with which the kubelet itself fails the pod.
        is_over: Nothing runs, and nothing will be started.
    """

    init: Sequence[containers.Container]
    regular: Sequence[containers.Container]
    has_sandbox: bool
    is_initialized: bool
    is_over: bool
    verdict: tuple[str, str] | None


def build(pod: Object, view: RuntimeStatus, now: float) -> Object:
    phase = _phase(view)
    status = {
        **pod["status"],
        "observedGeneration": pod["metadata"].get("generation", 1),
        "phase": phase,
        "conditions": _conditions(pod, view, phase, now),
    }
    if view.is_over and view.verdict:
        status["reason"], status["message"] = view.verdict
    if view.init:
        status["initContainerStatuses"] = [_container(each, view) for each in view.init]
    by_name = sorted(view.regular, key=lambda container: container.name)
    status["containerStatuses"] = [_container(each, view) for each in by_name]
    return status


def rejected(pod: Object, rejection: admission.Rejection) -> Object:
    """A pod that was never admitted has no conditions, address or containers to report."""
    kept = {key: pod["status"][key] for key in ("qosClass", "startTime") if key in pod["status"]}
    message = f"Pod was rejected: {rejection.message}"
    return {**kept, "phase": "Failed", "reason": rejection.reason, "message": message}


def _phase(view: RuntimeStatus) -> str:
    if view.is_over:
        has_succeeded = view.verdict is None and all(each.has_succeeded for each in view.regular)
        return "Succeeded" if has_succeeded else "Failed"
    return "Running" if all(map(_reported_starts, view.regular)) else "Pending"


def _reported_starts(container: containers.Container) -> int:
    return container.starts - container.awaits_hook


def _conditions(pod: Object, view: RuntimeStatus, phase: str, now: float) -> list[Object]:
    completed = "PodCompleted" if phase == "Succeeded" else ""
    initialized = (completed, "")
    if not view.is_initialized:
        names = " ".join(each.name for each in view.init if not _is_ready(each))
        initialized = ("ContainersNotInitialized", f"containers with incomplete status: [{names}]")
    serving = [*(each for each in view.init if each.is_sidecar), *view.regular]
    unready: tuple[str, ...] = ()
    if view.is_over:
        unready = (completed or "PodFailed",)
    elif names := " ".join(each.name for each in serving if not each.is_ready):
        unready = ("ContainersNotReady", f"containers with unready status: [{names}]")
    held_back = unready or _closed_gates(pod)
    others = [
        c for c in pod["status"].get("conditions", ()) if c["type"] not in _KUBELETS_CONDITIONS
    ]
    return [
        *(condition for condition in others if condition["type"] != "PodScheduled"),
        pod_conditions.build(
            pod, "PodReadyToStartContainers", view.has_sandbox and not view.is_over, now
        ),
        pod_conditions.build(pod, "Initialized", view.is_initialized, now, *initialized),
        pod_conditions.build(pod, "Ready", not held_back, now, *held_back),
        pod_conditions.build(pod, "ContainersReady", not unready, now, *unready),
        pod_conditions.build(pod, "PodScheduled", True, now),
    ]


def _closed_gates(pod: Object) -> tuple[str, ...]:
    problems = []
    for gate in pod["spec"].get("readinessGates", ()):
        kind = gate["conditionType"]
        status = conditions.find(pod["status"], kind).get("status")
        if status is None:
            problems.append(
                f'corresponding condition of pod readiness gate "{kind}" does not exist.'
            )
        elif status != "True":
            problems.append(
                f'the status of pod readiness gate "{kind}" is not "True", but {status}'
            )
    return ("ReadinessGatesNotReady", ", ".join(problems)) if problems else ()


def _is_ready(container: containers.Container) -> bool:
    is_step = container.is_init and not container.is_sidecar
    return container.has_succeeded if is_step else container.is_ready


def _container(container: containers.Container, view: RuntimeStatus) -> Object:
    spec, latest = container.spec, container.reported or container.previous
    # Once the pod is over, one that was to be restarted is shown by its last end.
    shown = latest if view.is_over else container.reported
    previous = None if shown is container.previous else container.previous
    status: Object = {
        "name": container.name,
        "state": _state(shown) if shown else _unstarted(container, view),
        "lastState": _state(previous) if previous else {},
        "ready": _is_ready(container),
        "restartCount": max(0, _reported_starts(container) - 1),
        "image": spec.get("image", ""),
        "imageID": "",
        "started": container.has_started,
    }
    if latest is not None:
        status["image"] = images.full_name(spec["image"])
        status["imageID"] = images.id_of(spec["image"])
        status["containerID"] = latest.id
        status["resources"] = resources = spec.get("resources", {})
        if "requests" in resources:
            status["allocatedResources"] = resources["requests"]
    if mounts := spec.get("volumeMounts"):
        status["volumeMounts"] = [_mount(mount) for mount in mounts]
    return status


def _mount(mount: Object) -> Object:
    shown = {"name": mount["name"], "mountPath": mount["mountPath"]}
    if mount.get("readOnly"):
        shown |= {"readOnly": True, "recursiveReadOnly": "Disabled"}
    return shown


def _unstarted(container: containers.Container, view: RuntimeStatus) -> Object:
    if view.is_over and view.is_initialized:
        return {
            "terminated": {
                "exitCode": runtime.KILLED,
                "reason": "ContainerStatusUnknown",
                "message": "The container could not be located when the pod was terminated",
                "startedAt": None,
                "finishedAt": None,
            }
        }
    if container.waiting is not None:
        return {"waiting": dict(zip(("reason", "message"), container.waiting, strict=True))}
    return {"waiting": {"reason": "PodInitializing" if view.init else "ContainerCreating"}}


def _state(attempt: attempts.Attempt) -> Object:
    started_at, ending = objects.format_time(attempt.started_at), attempt.ending
    if ending is None:
        return {"running": {"startedAt": started_at}}
    terminated = {
        "exitCode": ending.code,
        "reason": ending.reason or ("Error" if ending.code else "Completed"),
        "startedAt": objects.format_time(0) if ending.reason == "StartError" else started_at,
        "finishedAt": objects.format_time(attempt.finished_at),
        "containerID": attempt.id,
    }
    if ending.message:
        terminated["message"] = ending.message
    return {"terminated": terminated}

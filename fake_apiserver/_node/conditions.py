"""The conditions of a pod, whichever component sets them."""

from fake_apiserver._machinery import component, objects
from fake_apiserver._machinery.objects import Object


def find(pod: Object, kind: str) -> Object:
    """Returns the condition of that type, or an empty one."""
    conditions: list[Object] = pod.get("status", {}).get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == kind), {})


def build(
    pod: Object, kind: str, holds: bool, now: str, reason: str = "", message: str = ""
) -> Object:
    """Returns a condition, which keeps its time unless its status changes."""
    status, before = str(holds), find(pod, kind)
    condition = {
        "type": kind,
        "observedGeneration": pod["metadata"].get("generation", 1),
        "status": status,
        "lastProbeTime": None,
        "lastTransitionTime": before["lastTransitionTime"]
        if before.get("status") == status
        else now,
    }
    if reason:
        condition["reason"] = reason
    if message:
        condition["message"] = message
    return condition


def publish(
    context: component.Context,
    pod: Object,
    kind: str,
    holds: bool,
    reason: str = "",
    message: str = "",
) -> Object:
    """Writes one condition, and returns the pod as it then is."""
    new = build(pod, kind, holds, objects.format_time(context.clock.now()), reason, message)
    old = find(pod, kind)
    if new == old:
        return pod
    status = pod.get("status", {})
    conditions = [new if each is old else each for each in status.get("conditions", ())]
    return context.api.set_status(
        "pods", pod, {**status, "conditions": conditions if old else [*conditions, new]}
    )

"""The conditions of a pod, whichever component sets them."""

import functools

from fake_apiserver._machinery import component, conditions
from fake_apiserver._machinery.objects import Object


def build(pod: Object, condition_type: str, value: bool, now: float, *why: str) -> Object:
    """Returns a condition in the form that pods have. `why` is its reason, then its message."""
    since = conditions.since(pod["status"], condition_type, value, now)
    return _condition(condition_type, value, since, pod["metadata"].get("generation", 1), *why)


@functools.lru_cache(256)  # The pods of a job pass through the same conditions, and share them.
def _condition(condition_type: str, value: bool, since: str, generation: int, *why: str) -> Object:
    condition = conditions.spell(condition_type, value, since, *why)
    return condition | {"observedGeneration": generation, "lastProbeTime": None}


def was_scheduled(pod: Object) -> bool:
    """Tells a pod that was bound from one that came with `nodeName`, until its kubelet reports."""
    return conditions.holds(pod["status"], "PodScheduled")


def publish(
    context: component.ControllerContext, pod: Object, condition_type: str, value: bool, *why: str
) -> Object:
    """Writes one condition, and returns the pod as it then is."""
    condition = build(pod, condition_type, value, context.clock.now(), *why)
    status = conditions.put(pod["status"], condition)
    return pod if status == pod["status"] else context.api.set_status("pods", pod, status)

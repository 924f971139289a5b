"""Keeps as many pods as each ReplicaSet or ReplicationController asks for."""

from collections.abc import Sequence

from fake_apiserver._controllers.workloads import ownership, pacing, pods
from fake_apiserver._machinery import component, conditions, errors, objects, selectors
from fake_apiserver._machinery.objects import Object

# The kind, the source of its Events, and how its selector is read.
_VARIANTS = {
    "replicasets.apps": ("ReplicaSet", "replicaset-controller", selectors.from_label_selector),
    "replicationcontrollers": (
        "ReplicationController",
        "replication-controller",
        selectors.from_labels,
    ),
}


class ReplicationManager:
    def __init__(self, context: component.ControllerContext, resource: str) -> None:
        self._api = context.api
        self._clock = context.clock
        self._resource = resource
        kind, source, self._read_selector = _VARIANTS[resource]
        self._pacing = pacing.Pacing(context, resource, kind)
        self._pods = pods.PodControl(
            context, resource=resource, kind=kind, source=source, reconcile=self._reconcile
        )

    def _reconcile(self, key: ownership.Key) -> None:
        owner = self._api.get(self._resource, *key)
        if owner is None:
            return
        claimed = self._pods.claim(owner, self._read_selector(owner["spec"]["selector"]))
        active = [pod for pod in claimed if pods.is_active(pod)]
        status = self._status(owner, active)
        try:
            if not objects.is_deleting(owner):
                self._scale(owner, active)
        except errors.ApiError as refusal:
            why = "FailedCreate", refusal.message
            failure = conditions.build(None, "ReplicaFailure", True, self._clock.now(), *why)
            status["conditions"] = owner["status"].get("conditions") or [failure]
            raise
        finally:
            if status != owner["status"]:
                self._api.set_status(self._resource, owner, status)

    def _scale(self, owner: Object, active: Sequence[Object]) -> None:
        spec = owner["spec"]
        surplus = len(active) - spec["replicas"]
        if not surplus:
            return
        if surplus > 0:
            for pod in pods.most_expendable_first(active)[:surplus]:
                self._pods.delete(owner, pod)
        elif due := self._pacing.pause_until(owner):
            self._pods.queue.add_at(objects.key_of(owner), due)
        else:
            for _ in range(min(-surplus, pods.BURST)):
                self._pods.create(owner, spec["template"], f"{owner['metadata']['name']}-")

    def _status(self, owner: Object, active: Sequence[Object]) -> Object:
        labels = selectors.from_labels(owner["spec"]["template"]["metadata"].get("labels", {}))
        counts = {
            "fullyLabeledReplicas": sum(
                labels.matches(p["metadata"].get("labels")) for p in active
            ),
            "readyReplicas": sum(pods.ready_since(pod) is not None for pod in active),
            "availableReplicas": self._pods.count_available(owner, active),
            "observedGeneration": owner["metadata"]["generation"],
        }
        return {"replicas": len(active), **{name: n for name, n in counts.items() if n}}

"""The counts and conditions of a Deployment."""

from collections.abc import Sequence

from fake_apiserver._controllers.workloads import rollouts
from fake_apiserver._machinery import conditions, objects
from fake_apiserver._machinery.objects import Object

_PROGRESSING = "Progressing"
_COMPLETE = "NewReplicaSetAvailable"
_TIMED_OUT = "ProgressDeadlineExceeded"
_PAUSED = "DeploymentPaused"
_NO_DEADLINE = 2**31 - 1


class DeploymentStatus:
    """Builds the next status of one Deployment, in `value`."""

    def __init__(self, deployment: Object, now: float) -> None:
        self.value = objects.clone(deployment["status"])
        self._deployment = deployment
        self._spec = deployment["spec"]
        self._now = now

    @property
    def is_complete(self) -> bool:
        counts = ("replicas", "updatedReplicas", "availableReplicas")
        return all(self.value.get(count, 0) == self._spec["replicas"] for count in counts)

    @property
    def deadline(self) -> float | None:
        """When the rollout will have stood still for too long."""
        progress = conditions.find(self.value, _PROGRESSING)
        if "lastUpdateTime" not in progress or self._reason in (_COMPLETE, _TIMED_OUT, _PAUSED):
            return None
        seconds: int = self._spec["progressDeadlineSeconds"]
        return objects.parse_time(progress["lastUpdateTime"]) + seconds

    def note_pause(self) -> None:
        if self._spec.get("paused") and self._reason not in (_PAUSED, _TIMED_OUT):
            self._progress("Unknown", _PAUSED, "Deployment is paused")
        elif not self._spec.get("paused") and self._reason == _PAUSED:
            self._progress("Unknown", "DeploymentResumed", "Deployment is resumed")

    def note_new(self, name: str, *, is_created: bool) -> None:
        if is_created:
            self._progress("True", "NewReplicaSetCreated", f'Created new replica set "{name}"')
        elif not conditions.find(self.value, _PROGRESSING):
            self._progress("True", "FoundNewReplicaSet", f'Found new replica set "{name}"')

    def note_refusal(self, message: str) -> None:
        self._progress("False", "ReplicaSetCreateError", message)

    def count(self, new: Object | None, everything: Sequence[Object]) -> None:
        available = rollouts.total(everything, "availableReplicas")
        self.value |= {
            "observedGeneration": self._deployment["metadata"]["generation"],
            "replicas": rollouts.total(everything, "replicas"),
            "updatedReplicas": rollouts.total([new] if new else [], "replicas"),
            "readyReplicas": rollouts.total(everything, "readyReplicas"),
            "availableReplicas": available,
            "unavailableReplicas": max(sum(map(rollouts.size, everything)) - available, 0),
        }
        self.value = {field: value for field, value in self.value.items() if value}
        if available >= rollouts.fewest_available(self._spec):
            message = "Deployment has minimum availability."
            self._set("Available", "True", "MinimumReplicasAvailable", message)
        else:
            message = "Deployment does not have minimum availability."
            self._set("Available", "False", "MinimumReplicasUnavailable", message)

    def judge_rollout(self, new: Object | None, everything: Sequence[Object]) -> None:
        """Says, after `count`, whether the rollout is over, moves on or is stuck."""
        named = new or self._deployment
        subject = f'{named["kind"]} "{named["metadata"]["name"]}"'
        if self._spec["progressDeadlineSeconds"] == _NO_DEADLINE:
            self._remove(_PROGRESSING)
        elif self._reason == _COMPLETE and not _outdated(self.value):
            pass  # Pods that come and go after a rollout do not start it again.
        elif self.is_complete:
            self._progress("True", _COMPLETE, f"{subject} has successfully progressed.")
        elif self._has_moved:
            self._progress("True", "ReplicaSetUpdated", f"{subject} is progressing.", refresh=True)
        elif self.deadline is not None and self._now >= self.deadline:
            self._progress("False", _TIMED_OUT, f"{subject} has timed out progressing.")
        failures = (conditions.find(each["status"], "ReplicaFailure") for each in everything[::-1])
        if failure := next(filter(None, failures), None):
            why = failure.get("reason", ""), failure.get("message", "")
            self._set("ReplicaFailure", failure["status"], *why)
        else:
            self._remove("ReplicaFailure")

    @property
    def _reason(self) -> str:
        return str(conditions.find(self.value, _PROGRESSING).get("reason", ""))

    @property
    def _has_moved(self) -> bool:
        before, counts = self._deployment["status"], ("updated", "ready", "available")
        return _outdated(self.value) < _outdated(before) or any(
            self.value.get(f"{count}Replicas", 0) > before.get(f"{count}Replicas", 0)
            for count in counts
        )

    def _progress(self, status: str, reason: str, message: str, *, refresh: bool = False) -> None:
        if self._spec["progressDeadlineSeconds"] != _NO_DEADLINE:
            self._set(_PROGRESSING, status, reason, message, refresh=refresh)

    def _set(
        self, kind: str, status: str, reason: str, message: str, refresh: bool = False
    ) -> None:
        """A condition that changes goes to the end. With `refresh`, so does an unchanged one."""
        old, now = conditions.find(self.value, kind), objects.format_time(self._now)
        if (old.get("status"), old.get("reason")) == (status, reason) and not refresh:
            return
        since = old.get("lastTransitionTime", now) if old.get("status") == status else now
        condition = {"type": kind, "status": status, "lastUpdateTime": now}
        condition |= {"lastTransitionTime": since, "reason": reason, "message": message}
        self._remove(kind)
        self.value["conditions"].append(condition)

    def _remove(self, kind: str) -> None:
        present = self.value.get("conditions", ())
        self.value["conditions"] = [each for each in present if each["type"] != kind]


def _outdated(status: Object) -> int:
    return int(status.get("replicas", 0) - status.get("updatedReplicas", 0))

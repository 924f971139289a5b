"""The pods of a scenario's own workloads, which are there only to take room.

Their commands may be a stranger's, so `--local` must not run them.
"""

import orjson

from fake_apiserver._job_kinds import table
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import rules, runtime
from fake_apiserver._registry.registry import Registry
from fake_apiserver._registry.strategy import ServedResource

_CRON_JOBS = "cronjobs.batch"
# The pods of any other kind are made by a controller of the user's, and so are under test.
WORKLOADS = {
    "deployments.apps": "Deployment",
    "replicasets.apps": "ReplicaSet",
    "statefulsets.apps": "StatefulSet",
    "replicationcontrollers": "ReplicationController",
    "jobs.batch": "Job",
    _CRON_JOBS: "CronJob",
    **{kind.resource.name: kind.resource.kind for kind in table.KINDS},
}


class Bystanders:
    def __init__(self, registry: Registry) -> None:
        self._writer = registry.writer
        # By the UID of a listed workload, or of what that controls: whether its pods never end.
        self._stays: dict[str, bool] = {}

    def add(self, resource: str, listed: Object) -> None:
        """Takes an object as it was stored, before any controller has seen it."""
        if resource not in WORKLOADS:
            return
        if not self._stays:
            self._writer.before_create.append(self._mark_pod)
            self._writer.after_create.append(self._note_dependent)
        self._stays[listed["metadata"]["uid"]] = resource != _CRON_JOBS  # Its pods would pile up.

    def _mark_pod(self, resource: ServedResource, obj: Object) -> None:
        if resource.name == "pods" and (owner := _controller_uid(obj)) in self._stays:
            mark(obj, stays=self._stays[owner])

    def _note_dependent(self, resource: ServedResource, obj: Object) -> None:
        if resource.name in WORKLOADS and (owner := _controller_uid(obj)) in self._stays:
            self._stays[obj["metadata"]["uid"]] = self._stays[owner]


def mark(pod: Object, *, stays: bool = True) -> None:
    added = {runtime.SIMULATED: "true"}
    if stays and (spec := pod.get("spec")):
        script: Object = {each["name"]: "hang" for each in spec.get("containers") or ()}
        for each in spec.get("initContainers", ()):
            script[each["name"]] = "hang" if each.get("restartPolicy") == "Always" else {"exit": 0}
        added[rules.ANNOTATION] = orjson.dumps(script).decode()
    pod["metadata"]["annotations"] = added | (pod["metadata"].get("annotations") or {})


def _controller_uid(obj: Object) -> str:
    return str((objects.controller_of(obj) or {}).get("uid"))

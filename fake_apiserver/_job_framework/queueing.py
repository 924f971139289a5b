"""All that a queue knows of a kind of job."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from fake_apiserver._job_framework.resources import Lookup
from fake_apiserver._machinery import conditions
from fake_apiserver._machinery.objects import Object


class PodSet(NamedTuple):
    """The pods of a job that share a template. `template` is the job's own, not a copy."""

    name: str
    pods: int
    template: Object


class Ending(NamedTuple):
    has_succeeded: bool
    message: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Queueable:
    """Reads a job for the queue.

    Attributes:
        policy_key: The key of the spec under which `suspend` is; "" for the spec itself.
        is_active: Whether the job's status still counts pods.
        is_ready: Whether all its pods are ready or have succeeded.
        place: Writes templates, by pod set, to a job that holds none of its own.
    """

    policy_key: str = ""
    pod_sets: Callable[[Object, Lookup], Sequence[PodSet]]
    ending: Callable[[Object], Ending | None]
    is_active: Callable[[Object], bool]
    is_ready: Callable[[Object], bool]
    place: Callable[[Object, Mapping[str, Object]], None] = lambda _job, _templates: None

    def is_suspended(self, job: Object) -> bool:
        spec = job.get("spec", {})
        return bool((spec.get(self.policy_key, {}) if self.policy_key else spec).get("suspend"))

    def set_suspended(self, job: Object, value: bool) -> None:
        spec = job.setdefault("spec", {})
        (spec.setdefault(self.policy_key, {}) if self.policy_key else spec)["suspend"] = value


def ending_by(success: str) -> Callable[[Object], Ending | None]:
    """Returns the reader for a kind that ends with the condition `success`, or with Failed."""

    def read(job: Object) -> Ending | None:
        for name in ("Failed", success):
            if (condition := conditions.find(job.get("status"), name)).get("status") == "True":
                return Ending(name == success, condition.get("message", ""))
        return None

    return read

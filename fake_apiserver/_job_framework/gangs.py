"""PodGroups, by which a gang scheduler places all of a job's pods or none."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from fake_apiserver._accounting import pod_resources
from fake_apiserver._job_framework import decisions, resources, schemas
from fake_apiserver._job_framework.schemas import INT32, STRING, TIME, record
from fake_apiserver._machinery.objects import Object


@dataclasses.dataclass(frozen=True)
class PodGroupApi:
    """The PodGroups of one gang scheduler."""

    resource: resources.ApiResource
    scheduler_names: tuple[str, ...]  # The operator gives pods the first.
    # Where a pod names its group.
    mark_field: str
    mark_key: str
    # Whether pods are made only once the scheduler has admitted their group.
    admits_groups: bool

    def mark(self, metadata: Object, group_name: str) -> None:
        """Enrols a pod, or the pods of a template. Changes `metadata`."""
        metadata[self.mark_field] = {**metadata.get(self.mark_field, {}), self.mark_key: group_name}

    def group_of(self, pod: Object) -> str | None:
        name: str | None = pod["metadata"].get(self.mark_field, {}).get(self.mark_key)
        return name

    def holds_back(self, group: Object | None) -> bool:
        phase = (group or {}).get("status", {}).get("phase")
        return self.admits_groups and phase in (None, "", "Pending")


VOLCANO = PodGroupApi(
    resources.ApiResource("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups"),
    ("volcano",),
    "annotations",
    "scheduling.k8s.io/group-name",
    admits_groups=True,
)
COSCHEDULING = PodGroupApi(
    resources.ApiResource("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups"),
    ("scheduler-plugins-scheduler", "scheduler-plugins"),
    "labels",
    "scheduling.x-k8s.io/pod-group",
    admits_groups=False,
)
VOLCANO_TASK = "volcano.sh/task-spec"
EXCLUSIVE_TOPOLOGY = "alpha.jobset.sigs.k8s.io/exclusive-topology"
SCHEDULERS: Mapping[str, PodGroupApi] = {"volcano": VOLCANO, "scheduler-plugins": COSCHEDULING}


def exclusive_wish(pod: Object) -> tuple[str, str] | None:
    """Returns the pod's group and a node label, if the group wants a value of it to itself."""
    marks = pod["metadata"].get("annotations", {})
    key = marks.get(EXCLUSIVE_TOPOLOGY)
    return (marks.get("jobset.sigs.k8s.io/job-key", ""), key) if key else None


def total_requests(pod_specs: Iterable[Object]) -> dict[str, str]:
    """Sums what pods ask for. A container with no requests counts with its limits."""
    total: dict[str, str] = {}
    for spec in pod_specs:
        for container in spec["containers"]:
            declared = container.get("resources", {})
            amounts = declared.get("requests") or declared.get("limits") or {}
            pod_resources.add_to(total, {name: str(amount) for name, amount in amounts.items()})
    return total


def by_policy(job: Object, scheduler: PodGroupApi, pod_specs: Sequence[Object]) -> Object:
    """Returns the PodGroup of a job that has Kubeflow's `runPolicy.schedulingPolicy`."""
    policy = job["spec"].get("runPolicy", {}).get("schedulingPolicy", {})
    members = policy.get("minAvailable", len(pod_specs))
    requests = policy.get("minResources")
    if requests is None:
        requests = total_requests(pod_specs[: max(members, 0)])
    spec = {"minMember": members, "minResources": requests}
    if scheduler is VOLCANO:
        spec["queue"] = policy.get("queue") or "default"
        spec["priorityClassName"] = policy.get("priorityClass")
    else:
        spec["scheduleTimeoutSeconds"] = policy.get("scheduleTimeoutSeconds")
    name, annotations = job["metadata"]["name"], job["metadata"].get("annotations")
    group = decisions.child_of(job, scheduler.resource, name, annotations=annotations)
    return group | {"spec": {key: value for key, value in spec.items() if value}}


def definition(scheduler: PodGroupApi) -> Object:
    """Returns the CRD of a scheduler's PodGroups."""
    spec = {"minResources": schemas.map_of(schemas.QUANTITY)}
    status = {"phase": STRING, "running": INT32, "succeeded": INT32, "failed": INT32}
    if scheduler is VOLCANO:
        spec |= {"minMember": INT32, "minTaskMember": schemas.map_of(INT32)}
        spec |= {"priorityClassName": STRING, "queue": STRING}
        spec["networkTopology"] = record(highestTierAllowed={"type": "integer"}, mode=STRING)
        texts = dict.fromkeys(("type", "status", "reason", "message", "transitionID"), STRING)
        status["conditions"] = schemas.list_of(record(lastTransitionTime=TIME, **texts))
    else:
        spec |= {"minMember": INT32 | {"minimum": 1}, "scheduleTimeoutSeconds": INT32}
        status |= {"occupiedBy": STRING, "scheduleStartTime": TIME}
    return schemas.definition(
        scheduler.resource,
        {"spec": record(**spec), "status": record(**status)},
        subresources={} if scheduler is VOLCANO else {"status": {}},
        columns=[
            ("Phase", "string", ".status.phase"),
            ("MinMember", "integer", ".spec.minMember"),
            ("Running", "integer", ".status.running"),
            schemas.AGE,
        ],
        short_names=["pg"],
    )

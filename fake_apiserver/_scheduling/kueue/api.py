"""Kueue's resources and labels."""

import functools
from collections.abc import Sequence

import orjson

from fake_apiserver._job_framework import schemas
from fake_apiserver._job_framework.resources import ApiResource
from fake_apiserver._job_framework.schemas import INT32, STRING, list_of, map_of, one_of, record
from fake_apiserver._machinery.objects import Object

GROUP = "kueue.x-k8s.io"
QUEUE_LABEL = f"{GROUP}/queue-name"
PRIORITY_LABEL = f"{GROUP}/priority-class"


def _resource(kind: str, plural: str, *, namespaced: bool = False) -> ApiResource:
    return ApiResource(f"{GROUP}/v1beta2", kind, plural, namespaced=namespaced)


WORKLOADS = _resource("Workload", "workloads", namespaced=True)
LOCAL_QUEUES = _resource("LocalQueue", "localqueues", namespaced=True)
CLUSTER_QUEUES = _resource("ClusterQueue", "clusterqueues")
FLAVORS = _resource("ResourceFlavor", "resourceflavors")
PRIORITY_CLASSES = _resource("WorkloadPriorityClass", "workloadpriorityclasses")
COHORTS = _resource("Cohort", "cohorts")
TOPOLOGIES = _resource("Topology", "topologies")
# Manifests bring these along. They are stored, and their specs have no effect.
_INERT = (
    _resource("AdmissionCheck", "admissionchecks"),
    COHORTS,
    TOPOLOGIES,
)
_NOT_MODELLED = ("admissionChecks", "admissionChecksStrategy", "admissionScope", "fairSharing")
_IGNORED_MARKS = (
    f"{GROUP}/max-exec-time-seconds",
    f"{GROUP}/job-min-parallelism",
    f"{GROUP}/elastic-job",
    f"{GROUP}/prebuilt-workload-name",
    f"{GROUP}/podset-required-topology",
    f"{GROUP}/podset-slice-required-topology",
)

_ANY = schemas.unchecked("")
_STOP_POLICY = one_of("None", "Hold", "HoldAndDrain")
_COUNTS = [
    ("Pending Workloads", "integer", ".status.pendingWorkloads"),
    ("Admitted Workloads", "integer", ".status.admittedWorkloads"),
]


def ignored_marks(job: Object) -> list[str]:
    """Returns Kueue's labels and annotations on a job or its pods that are not modelled."""
    text = orjson.dumps(
        [job["metadata"].get("labels"), job["metadata"].get("annotations"), job["spec"]]
    )
    return [mark for mark in _IGNORED_MARKS if f'"{mark}":'.encode() in text]


def ignored_fields(queue: Object, cohorts: Sequence[Object]) -> list[str]:
    spec = queue.get("spec", {})
    ignored = [field for field in _NOT_MODELLED if field in spec]
    if spec.get("preemption", {}).get("borrowWithinCohort", {}).get("policy", "Never") != "Never":
        ignored.append("borrowWithinCohort")
    has_a_choice = any(len(group["flavors"]) > 1 for group in spec.get("resourceGroups", ()))
    if has_a_choice and spec.get("flavorFungibility"):
        ignored.append("flavorFungibility")
    own = spec.get("cohortName") or spec.get("cohort")
    if any(each["metadata"]["name"] == own and each.get("spec") for each in cohorts):
        ignored.append("Cohort object")
    return ignored


@functools.cache
def definitions() -> Sequence[Object]:
    local = record(clusterQueue=STRING, stopPolicy=_STOP_POLICY, fairSharing=_ANY)
    flavor = record(
        nodeLabels=map_of(STRING),
        nodeTaints=list_of(record("key", "effect", key=STRING, value=STRING, effect=STRING)),
        tolerations=list_of(_ANY),
        topologyName=STRING,
    )
    admitted = ".status.conditions[?(@.type=='Admitted')].status"
    return [
        _with_status(
            WORKLOADS,
            _ANY | record(active=schemas.BOOLEAN, priority=INT32, queueName=STRING),
            "wl",
            [("Queue", "string", ".spec.queueName"), ("Admitted", "string", admitted), schemas.AGE],
        ),
        _also_v1beta1(_with_status(LOCAL_QUEUES, local, "lq", _COUNTS)),
        _also_v1beta1(_with_status(CLUSTER_QUEUES, _cluster_queue(), "cq", _COUNTS)),
        _plain(FLAVORS, {"spec": flavor}),
        _plain(PRIORITY_CLASSES, {"value": INT32, "description": STRING}, "value"),
        *(_plain(resource, {"spec": _ANY}) for resource in _INERT),
    ]


def _cluster_queue() -> Object:
    amounts = dict.fromkeys(("nominalQuota", "borrowingLimit", "lendingLimit"), schemas.QUANTITY)
    quotas = list_of(record("name", "nominalQuota", name=STRING, **amounts))
    flavors = list_of(record("name", "resources", name=STRING, resources=quotas))
    group = record("coveredResources", "flavors", coveredResources=list_of(STRING), flavors=flavors)
    preemption = record(
        borrowWithinCohort=_ANY,
        reclaimWithinCohort=one_of("Never", "LowerPriority", "Any"),
        withinClusterQueue=one_of("Never", "LowerPriority", "LowerOrNewerEqualPriority"),
    )
    return record(
        cohort=STRING,  # Its name in v1beta1.
        cohortName=STRING,
        flavorFungibility=_ANY,
        namespaceSelector=schemas.label_selector(),
        preemption=preemption,
        queueingStrategy=one_of("BestEffortFIFO", "StrictFIFO") | {"default": "BestEffortFIFO"},
        resourceGroups=list_of(group),
        stopPolicy=_STOP_POLICY,
        **dict.fromkeys(_NOT_MODELLED, _ANY) | {"admissionChecks": list_of(STRING)},
    )


def _with_status(
    resource: ApiResource, spec: Object, short_name: str, columns: Sequence[tuple[str, str, str]]
) -> Object:
    return schemas.definition(
        resource,
        {"spec": spec, "status": _ANY},
        subresources={"status": {}},
        columns=columns,
        short_names=[short_name],
    )


def _plain(resource: ApiResource, properties: Object, *required: str) -> Object:
    crd = schemas.definition(resource, properties, subresources={}, required=required)
    return _also_v1beta1(crd)


def _also_v1beta1(crd: Object) -> Object:
    versions = crd["spec"]["versions"]
    versions.append(versions[0] | {"name": "v1beta1", "storage": False})
    return crd

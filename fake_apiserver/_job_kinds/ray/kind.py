"""The kinds RayJob and RayCluster: their CRDs, and the part that each of their pods plays."""

import dataclasses
import functools
from collections.abc import Iterator

from fake_apiserver._job_framework import (
    decisions,
    job_kind,
    queueing,
    replicas,
    resources,
    schemas,
)
from fake_apiserver._job_framework.schemas import (
    BOOLEAN,
    INT32,
    STRING,
    TIME,
    list_of,
    map_of,
    one_of,
    record,
)
from fake_apiserver._job_kinds.ray import children, local, model
from fake_apiserver._machinery.objects import Object

_ANY = schemas.unchecked("")
_MANAGER = one_of(model.THIS_OPERATOR, "kueue.x-k8s.io/multikueue")
_NO_EFFECT = (
    *("authOptions", "autoscalerOptions", "gcsFaultToleranceOptions", "historyServerOptions"),
    *("networkPolicy", "tlsOptions", "upgradeStrategy"),
)


def _cluster_spec(built_in: schemas.BuiltIn) -> Object:
    node = dict.fromkeys(("labels", "rayStartParams", "resources"), map_of(STRING))
    node["template"] = built_in(f"{schemas.CORE}.PodTemplateSpec")
    head = record(
        "template",
        enableIngress=BOOLEAN,
        headService=_ANY,
        ingressOptions=_ANY,
        serviceType=STRING,
        **node,
    )
    counts = {"replicas": 0, "minReplicas": 0, "maxReplicas": 2**31 - 1, "numOfHosts": 1}
    group = record(
        *("groupName", "template"),
        groupName=STRING,
        idleTimeoutSeconds=INT32,
        priority=INT32,
        scaleStrategy=record(workersToDelete=list_of(STRING)),
        suspend=BOOLEAN,
        **{name: INT32 | {"default": count} for name, count in counts.items()},
        **node,
    )
    return record(
        "headGroupSpec",
        enableInTreeAutoscaling=BOOLEAN,
        headGroupSpec=head,
        headServiceAnnotations=map_of(STRING),
        managedBy=_MANAGER,
        rayVersion=STRING,
        suspend=BOOLEAN,
        workerGroupSpecs=list_of(group),
        **dict.fromkeys(_NO_EFFECT, _ANY),
    )


def _cluster_definitions(built_in: schemas.BuiltIn) -> Iterator[Object]:
    yield schemas.definition(
        model.RAY_CLUSTERS,
        {"spec": _cluster_spec(built_in), "status": _ANY},
        subresources={"status": {}},
        columns=[
            ("desired workers", "integer", ".status.desiredWorkerReplicas"),
            ("available workers", "integer", ".status.availableWorkerReplicas"),
            ("status", "string", ".status.state"),
            schemas.AGE,
        ],
        required=["spec"],
    )


def _job_definitions(built_in: schemas.BuiltIn) -> Iterator[Object]:
    policy = one_of("DeleteCluster", "DeleteWorkers", "DeleteSelf", "DeleteNone")
    when = record(
        jobStatus=one_of("SUCCEEDED", "FAILED"),
        jobDeploymentStatus=one_of("Failed"),
        ttlSeconds=INT32,
    )
    strategy = record(
        deletionRules=list_of(record("condition", "policy", condition=when, policy=policy)),
        **dict.fromkeys(("onSuccess", "onFailure"), record(policy=policy)),
    )
    modes = one_of("K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode")
    texts = ("entrypoint", "entrypointResources", "jobId", "runtimeEnvYAML")
    spec = record(
        deletionStrategy=strategy,
        managedBy=_MANAGER,
        rayClusterSpec=_cluster_spec(built_in),
        submissionMode=modes | {"default": "K8sJobMode"},
        submitterConfig=record(backoffLimit=INT32),
        submitterPodTemplate=built_in(f"{schemas.CORE}.PodTemplateSpec"),
        **dict.fromkeys(texts, STRING),
        **dict.fromkeys(("activeDeadlineSeconds", "preRunningDeadlineSeconds"), INT32),
        **dict.fromkeys(("backoffLimit", "ttlSecondsAfterFinished"), INT32 | {"default": 0}),
        **dict.fromkeys(("clusterSelector", "metadata"), map_of(STRING)),
        **{key: {"type": "number"} for key in ("entrypointNumCpus", "entrypointNumGpus")},
        **dict.fromkeys(("shutdownAfterJobFinishes", "suspend"), BOOLEAN),
    )
    said = ("jobId", "rayClusterName", "dashboardURL", "jobStatus", "jobDeploymentStatus")
    times = dict.fromkeys(("startTime", "endTime"), TIME)
    status = record(
        rayClusterStatus=_ANY,
        rayJobInfo=record(**times),
        **dict.fromkeys((*said, "reason", "message"), STRING),
        **dict.fromkeys(("succeeded", "failed"), INT32 | {"default": 0}),
        **times,
    )
    yield schemas.definition(
        model.RAY_JOBS,
        {"spec": spec, "status": status},
        subresources={"status": {}},
        columns=[
            ("job status", "string", ".status.jobStatus"),
            ("deployment status", "string", ".status.jobDeploymentStatus"),
            ("ray cluster name", "string", ".status.rayClusterName"),
            schemas.AGE,
        ],
        required=["spec"],
    )


def _identify_node(pod: Object, lookup: resources.Lookup) -> replicas.Replica | None:
    if (cluster := replicas.controller_of(pod, model.RAY_CLUSTERS, lookup)) is None:
        return None
    labels, role, index = pod["metadata"]["labels"], "head", 0
    if labels.get(model.TYPE_LABEL) != "head":
        role = labels.get(model.GROUP_LABEL, "")
        groups = (g for g in model.groups_of(cluster["spec"]) if g["groupName"] == role)
        index = replicas.number(labels.get(model.REPLICA_LABEL)) or 0
        index *= next(groups, {}).get("numOfHosts", 1)
        index += replicas.number(labels.get(model.HOST_LABEL)) or 0
    names = [container["name"] for container in pod["spec"]["containers"]]
    job = replicas.controller_of(cluster, model.RAY_JOBS, lookup)
    return dataclasses.replace(
        _replica(job or cluster, role.lower(), index, submitter=model.SUBMITTER),
        main_container=model.SUBMITTER if model.SUBMITTER in names else names[0],
        servers=tuple(name for name in names if name != model.SUBMITTER),
        injected=("wait-gcs-ready",),
    )


def _identify_submitter(pod: Object, lookup: resources.Lookup) -> replicas.Replica | None:
    if "ray.io/originated-from-crd" not in pod["metadata"].get("labels", ()):
        return None
    submitter = replicas.controller_of(pod, resources.JOBS, lookup)
    job = replicas.controller_of(submitter, model.RAY_JOBS, lookup) if submitter else None
    name = pod["spec"]["containers"][0]["name"]
    return _replica(job, "submitter", 0, submitter=name) if job else None


def _replica(owner: Object, role: str, index: int, *, submitter: str) -> replicas.Replica:
    """The driver ends once every node of its own cluster runs."""
    spec, quorum = owner["spec"], None
    if "rayClusterSpec" in spec and not spec.get("clusterSelector"):
        quorum = 1 + model.worker_count(spec["rayClusterSpec"])
        quorum += spec["submissionMode"] == "K8sJobMode"
    return replicas.Replica(
        jobs=(owner["metadata"]["name"],),
        job_uid=owner["metadata"]["uid"],
        slot=f"{role}-{index}",
        role=role,
        index=index,
        quorum=quorum,
        why_not_local=local.why_not_local,
        local_setup=functools.partial(local.setup, submitter=submitter),
    )


def _pod_sets(job: Object, _lookup: resources.Lookup) -> list[queueing.PodSet]:
    if not (spec := job["spec"].get("rayClusterSpec")):
        return []
    workers = [
        queueing.PodSet(group["groupName"].lower(), model.pods_of(group), group["template"])
        for group in model.groups_of(spec)
    ]
    sets = [queueing.PodSet("head", 1, spec["headGroupSpec"]["template"]), *workers]
    if job["spec"]["submissionMode"] == "K8sJobMode":
        sets.append(queueing.PodSet("submitter", 1, children.submitter_template(job, spec)))
    return sets


def _ending(job: Object) -> queueing.Ending | None:
    if model.state_of(job) not in model.ENDED:
        return None
    status = job["status"]
    return queueing.Ending(status.get("jobStatus") == "SUCCEEDED", status.get("message", ""))


def _is_ready(job: Object) -> bool:
    return bool(job.get("status", {}).get("rayClusterStatus", {}).get("state") == "ready")


def _decide_job(snapshot: decisions.Snapshot) -> decisions.Decision:
    from fake_apiserver._job_kinds.ray import jobs  # Kept out of a cluster's start-up.

    return jobs.decide(snapshot)


def _decide_cluster(snapshot: decisions.Snapshot) -> decisions.Decision:
    from fake_apiserver._job_kinds.ray import clusters  # Likewise.

    return clusters.decide(snapshot)


KINDS = (
    job_kind.JobKind(
        resource=model.RAY_JOBS,
        definitions=_job_definitions,
        decide=_decide_job,
        foresee=children.foresee,
        owns=[model.RAY_CLUSTERS, resources.JOBS, resources.SERVICES],
        identify=_identify_submitter,
        is_embedded_only=True,
        queueing=queueing.Queueable(
            pod_sets=_pod_sets,
            ending=_ending,
            is_active=lambda job: model.state_of(job) not in ("", "Suspended"),
            is_ready=_is_ready,
        ),
    ),
    job_kind.JobKind(
        resource=model.RAY_CLUSTERS,
        definitions=_cluster_definitions,
        decide=_decide_cluster,
        foresee=children.foresee_cluster,
        owns=[resources.PODS, resources.SERVICES],
        identify=_identify_node,
        is_embedded_only=True,
    ),
)

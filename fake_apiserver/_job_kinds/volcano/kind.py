"""Volcano's Job: its CRDs, and the part that each of its pods plays."""

from collections.abc import Iterator

from fake_apiserver._job_framework import (
    decisions,
    gangs,
    job_kind,
    reencoding,
    replicas,
    resources,
    schemas,
    ssh,
)
from fake_apiserver._job_framework.schemas import INT32, STRING, list_of, map_of, one_of, record
from fake_apiserver._job_kinds.volcano import children, model, plugins, validation
from fake_apiserver._machinery.objects import Object

_ANY = schemas.unchecked("")
_COUNT = INT32 | {"minimum": 0}
_DEFAULT_QUEUE = {
    "apiVersion": model.QUEUES.api_version,
    "kind": model.QUEUES.kind,
    "metadata": {"name": "default"},
    "spec": {"weight": 1, "reclaimable": True},
    "status": {"state": "Open"},
}


def _definitions(built_in: schemas.BuiltIn) -> Iterator[Object]:
    event = one_of(
        *("*", "PodFailed", "PodEvicted", "PodPending", "TaskCompleted", "TaskFailed"),
        *("Unknown", "JobUpdated"),
    )
    action = one_of(
        *("AbortJob", "CompleteJob", "ResumeJob", "TerminateJob"),
        *("RestartJob", "RestartTask", "RestartPod", "RestartPartition"),
    )
    policy = record(
        action=action, event=event, events=list_of(event), exitCode=INT32, timeout=STRING
    )
    sizes = dict.fromkeys(("partitionSize", "totalPartitions"), INT32 | {"minimum": 1})
    partitions = record(*sizes, minPartitions=_COUNT, networkTopology=_ANY, **sizes)
    task = record(
        dependsOn=record(name=list_of(STRING), iteration=STRING),
        maxRetry=INT32,
        minAvailable=_COUNT,
        name=STRING,
        partitionPolicy=partitions,
        policies=list_of(policy),
        replicas=_COUNT,
        template=built_in(f"{schemas.CORE}.PodTemplateSpec"),
        topologyPolicy=STRING,
    )
    volume = record("mountPath", mountPath=STRING, volumeClaim=_ANY, volumeClaimName=STRING)
    spec = record(
        maxRetry=_COUNT | {"default": 3},
        minSuccess=INT32 | {"minimum": 1},
        networkTopology=_ANY,
        plugins=map_of(list_of(STRING)),
        policies=list_of(policy),
        queue=STRING | {"default": "default"},
        tasks=list_of(task),
        volumes=list_of(volume),
        **dict.fromkeys(("minAvailable", "ttlSecondsAfterFinished"), _COUNT),
        **dict.fromkeys(("priorityClassName", "runningEstimate", "schedulerName"), STRING),
    )
    yield schemas.definition(
        model.JOBS,
        {"spec": spec, "status": _ANY},
        subresources={"status": {}},
        columns=[
            ("Status", "string", ".status.state.phase"),
            ("minAvailable", "integer", ".status.minAvailable"),
            ("Runnings", "integer", ".status.running"),
            schemas.AGE,
        ],
        short_names=["vcjob", "vj"],
    )
    yield schemas.definition(
        model.QUEUES, {"spec": _ANY, "status": _ANY}, subresources={"status": {}}, short_names=["q"]
    )
    yield gangs.definition(gangs.VOLCANO)


def _identify(pod: Object, lookup: resources.Lookup) -> replicas.Replica | None:
    if (obj := replicas.controller_of(pod, model.JOBS, lookup)) is None:
        return None
    job, labels = model.Job(obj), pod["metadata"].get("labels", {})
    role = labels.get(model.TASK_LABEL, "")
    leaders = [task.name for task in job.tasks.values() if _completes_the_job(task)]
    return replicas.Replica(
        jobs=(job.name,),
        job_uid=obj["metadata"]["uid"],
        slot=pod["metadata"]["name"],
        role=role,
        index=replicas.number(labels.get(model.INDEX_LABEL)),
        serves=plugins.serves(job, role),
        quorum=job.min_available if leaders or "minSuccess" in job.spec else None,
        meets=(obj["metadata"]["uid"], job.min_available) if "svc" in job.plugins else None,
        leads=role in leaders,
        may_hang=True,
        why_not_local=ssh.why_not_local,
    )


def _completes_the_job(task: model.Task) -> bool:
    return (model.policy_for(task, "TaskCompleted") or {}).get("action") == "CompleteJob"


def _decide(snapshot: decisions.Snapshot) -> decisions.Decision:
    from fake_apiserver._job_kinds.volcano import lifecycle  # Kept out of a cluster's start-up.

    return lifecycle.decide(snapshot)


KIND = job_kind.JobKind(
    resource=model.JOBS,
    definitions=_definitions,
    presets={model.QUEUES: [_DEFAULT_QUEUE]},
    admissions={model.JOBS: validation.admit},
    mutate=reencoding.mutator(model.lacks_a_default),
    decide=_decide,
    foresee=children.foresee,
    controller_name="vc-controller-manager",
    owns=[
        resources.PODS,
        resources.SERVICES,
        resources.CONFIG_MAPS,
        resources.SECRETS,
        gangs.VOLCANO.resource,
    ],
    reads=[model.QUEUES],
    identify=_identify,
    is_embedded_only=True,
)

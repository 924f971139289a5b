"""The JobSet kind: its CRD, and the part that each of its pods plays."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from fake_apiserver._job_framework import (
    decisions,
    job_kind,
    queueing,
    reencoding,
    replicas,
    resources,
    schemas,
    ssh,
)
from fake_apiserver._job_framework.schemas import BOOLEAN, INT32, STRING, list_of, one_of, record
from fake_apiserver._job_kinds import batch_job
from fake_apiserver._job_kinds.jobset import children, model, validation
from fake_apiserver._machinery.objects import Object

_COUNTS = ("active", "failed", "ready", "succeeded", "suspended")


def _definitions(built_in: schemas.BuiltIn) -> Iterator[Object]:
    status = record(
        conditions=schemas.conditions(),
        replicatedJobsStatus=tallies_schema(),
        restarts=INT32,
        restartsCountTowardsMax=INT32,
        terminalState=STRING,
    )
    yield schemas.definition(
        model.JOBSETS,
        {"spec": spec_schema(built_in), "status": status},
        subresources={"status": {}},
        columns=[
            ("TerminalState", "string", ".status.terminalState"),
            ("Restarts", "string", ".status.restarts"),
            ("Completed", "string", '.status.conditions[?(@.type=="Completed")].status'),
            ("Suspended", "string", ".spec.suspend"),
            schemas.AGE,
        ],
    )


def tallies_schema() -> Object:
    return list_of(
        record("name", *_COUNTS, name=STRING, **dict.fromkeys(_COUNTS, INT32)), key="name"
    )


def spec_schema(built_in: schemas.BuiltIn) -> Object:
    texts, integer = list_of(STRING), {"type": "integer"}
    dependency = record("name", "status", name=STRING, status=one_of("Ready", "Complete"))
    member = record(
        *("name", "template"),
        name=STRING,
        groupName=STRING | {"default": "default"},
        replicas=INT32 | {"default": 1},
        dependsOn=list_of(dependency, key="name") | {"maxItems": 5},
        template=built_in("io.k8s.api.batch.v1.JobTemplateSpec"),
    )
    claims = record(
        retentionPolicy=record(whenDeleted=one_of("Delete", "Retain") | {"default": "Delete"}),
        templates=list_of(built_in(f"{schemas.CORE}.PersistentVolumeClaim")),
    )
    fixed = {
        "failurePolicy": _failure_policy(),
        "network": record(
            enableDNSHostnames=BOOLEAN, publishNotReadyAddresses=BOOLEAN, subdomain=STRING
        ),
        "startupPolicy": record(
            "startupPolicyOrder", startupPolicyOrder=one_of("AnyOrder", "InOrder")
        ),
        "successPolicy": record(
            "operator", operator=one_of("All", "Any"), targetReplicatedJobs=texts
        ),
        "volumeClaimPolicies": list_of(claims) | {"maxItems": 50},
    }
    return record(
        replicatedJobs=list_of(member, key="name"),
        coordinator=record(
            "replicatedJob", replicatedJob=STRING, jobIndex=integer, podIndex=integer
        ),
        managedBy=STRING,
        suspend=BOOLEAN,
        ttlSecondsAfterFinished=INT32 | {"minimum": 0},
        **{name: schemas.immutable(schema, "Value is immutable") for name, schema in fixed.items()},
    )


def _failure_policy() -> Object:
    restarts = [
        f"Restart{what}{how}" for what in ("JobSet", "Job") for how in ("", "AndIgnoreMaxRestarts")
    ]
    rule = record(
        "action",
        name=STRING,
        action=one_of("FailJobSet", *restarts),
        onJobFailureMessagePatterns=list_of(STRING),
        onJobFailureReasons=list_of(STRING),
        targetReplicatedJobs=list_of(STRING),
    )
    strategy = one_of("Recreate", "BlockingRecreate", "InPlaceRestart") | {"default": "Recreate"}
    return record(maxRestarts=INT32, restartStrategy=strategy, rules=list_of(rule))


def _identify(pod: Object, lookup: resources.Lookup) -> replicas.Replica | None:
    labels = pod["metadata"].get("labels", {})
    if model.NAME_LABEL not in labels:
        return None
    replica, role = replicas.plain(pod), labels.get(model.MEMBER_LABEL)
    replica = dataclasses.replace(
        replica,
        jobs=(labels[model.NAME_LABEL], *replica.jobs),
        job_uid=labels.get(f"{model.PREFIX}/jobset-uid", ""),
        role=role,
        serves=role == "ps",
        why_not_local=ssh.why_not_local if _has_ssh_keys(pod) else replica.why_not_local,
    )
    job = replicas.controller_of(pod, resources.JOBS, lookup)
    if job is None:
        return replica
    position = replicas.number(job["metadata"].get("labels", {}).get(f"{model.PREFIX}/job-index"))
    first_index = (position or 0) * batch_job.size(job["spec"])
    replica = dataclasses.replace(replica, first_index=first_index)
    obj = replicas.controller_of(job, model.JOBSETS, lookup)
    if obj is None:
        return replica
    jobset = model.JobSet(obj)
    if pod["spec"].get("subdomain") and batch_job.is_a_gang(job["spec"]):
        replica = dataclasses.replace(replica, meets=_gang_of(role, jobset))
    return _among_peers(replica, jobset, job["spec"])


def _gang_of(role: str | None, jobset: model.JobSet) -> tuple[str, int]:
    """Where some replicated jobs wait for others to complete, each is a gang by itself."""
    members = [member for member in jobset.members if batch_job.is_a_gang(member.job_spec)]
    name = jobset.obj["metadata"]["uid"]
    if jobset.must_complete_first:
        members, name = [member for member in members if member.name == role], f"{name}/{role}"
    return name, sum(member.replicas * batch_job.size(member.job_spec) for member in members)


def _has_ssh_keys(pod: Object) -> bool:
    return any(volume["name"] == "mpi-ssh-auth" for volume in pod["spec"].get("volumes", ()))


def _among_peers(
    replica: replicas.Replica, jobset: model.JobSet, job_spec: Object
) -> replicas.Replica:
    """Has the replicas finish together, if a success policy does not wait for them all."""
    policy = jobset.spec.get("successPolicy", {})
    names = {member.name for member in jobset.members}
    targets = set(policy.get("targetReplicatedJobs") or names)
    # A Job with a success policy of its own may complete with pods that never succeed.
    whole = [member for member in jobset.members if "successPolicy" not in member.job_spec]
    if targets == names and policy.get("operator") != "Any" and len(whole) == len(names):
        return replica
    return dataclasses.replace(
        replica,
        job_uid=jobset.obj["metadata"]["uid"],
        quorum=sum(member.replicas * batch_job.size(member.job_spec) for member in whole),
        leads=replica.role in targets,
        ends_alone=replica.role in jobset.must_complete_first or batch_job.runs_in_waves(job_spec),
        may_hang=True,
    )


def pod_sets(obj: Object) -> list[queueing.PodSet]:
    return [
        queueing.PodSet(
            member.name,
            member.replicas * batch_job.pods_at_once(member.job_spec),
            member.job_spec.get("template", {}),
        )
        for member in model.JobSet(obj).members
    ]


def queueable(success: str, tallies_field: str, **fields: Any) -> queueing.Queueable:
    """For a kind whose status counts the Jobs of each replicated job."""

    def tallies(job: Object) -> list[Object]:
        return list(job.get("status", {}).get(tallies_field, ()))

    def is_ready(job: Object) -> bool:
        is_up = any(each["ready"] or each["succeeded"] for each in tallies(job))
        return is_up and all(each["ready"] >= each["active"] for each in tallies(job))

    return queueing.Queueable(
        ending=queueing.ending_by(success),
        is_active=lambda job: any(each["active"] for each in tallies(job)),
        is_ready=is_ready,
        **fields,
    )


def _decide(snapshot: decisions.Snapshot) -> decisions.Decision:
    from fake_apiserver._job_kinds.jobset import lifecycle  # Kept out of a cluster's start-up.

    return lifecycle.decide(snapshot)


KIND = job_kind.JobKind(
    resource=model.JOBSETS,
    definitions=_definitions,
    admissions={model.JOBSETS: validation.admit},
    mutate=reencoding.mutator(model.lacks_a_default),
    decide=_decide,
    foresee=children.foresee,
    controller_name="jobset",
    owns=[resources.JOBS, resources.SERVICES],
    identify=_identify,
    queueing=queueable("Completed", "replicatedJobsStatus", pod_sets=lambda obj, _: pod_sets(obj)),
)

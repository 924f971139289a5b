"""The kind MPIJob `v2beta1`: its CRD, and the part that each of its pods plays."""

import dataclasses
from collections.abc import Iterator

from fake_apiserver._job_framework import (
    decisions,
    job_kind,
    queueing,
    replicas,
    resources,
    schemas,
    ssh,
    webhooks,
)
from fake_apiserver._job_framework.schemas import BOOLEAN, INT32, STRING, one_of, record
from fake_apiserver._job_kinds.kubeflow import frameworks
from fake_apiserver._job_kinds.kubeflow import kind as kubeflow
from fake_apiserver._job_kinds.kubeflow.model import ROLE_LABEL
from fake_apiserver._job_kinds.mpijob import children, model
from fake_apiserver._machinery import errors
from fake_apiserver._machinery.objects import Object

_NEW_FIELDS = {
    "launcherCreationPolicy": STRING | {"default": "AtStartup"},
    "mpiImplementation": one_of("OpenMPI", "Intel", "MPICH") | {"default": "OpenMPI"},
    "runLauncherAsWorker": BOOLEAN | {"default": False},
    "sshAuthMountPath": STRING | {"default": "/root/.ssh"},
}


def _definitions(built_in: schemas.BuiltIn) -> Iterator[Object]:
    spec = record(
        "mpiReplicaSpecs",
        mpiReplicaSpecs=kubeflow.roles_schema(built_in),
        runPolicy=kubeflow.run_policy_schema(frameworks.MPI),
        slotsPerWorker=INT32 | {"default": 1},
        **_NEW_FIELDS,
    )
    properties = {"spec": spec, "status": kubeflow.status_schema()}
    yield schemas.definition(model.MPI_JOBS, properties, subresources={"status": {}})


def _admit_v1(review: webhooks.Review) -> None:
    """Refuses `v2beta1`'s fields in a `v1` job. That schema has them only so as to store them."""
    new = sorted(_NEW_FIELDS.keys() & review.obj.get("spec", {}).keys())
    if new and not (review.old and model.is_v2beta1(review.old)):
        message = f'unknown field "spec.{new[0]}": it needs apiVersion {model.MPI_JOBS.api_version}'
        raise errors.ApiError(400, "BadRequest", message)


def _identify(pod: Object, lookup: resources.Lookup) -> replicas.Replica | None:
    role = pod["metadata"].get("labels", {}).get(ROLE_LABEL)
    if role not in ("launcher", "worker"):
        return None
    child = replicas.controller_of(pod, resources.JOBS, lookup) or pod
    obj = replicas.controller_of(child, model.MPI_JOBS, lookup)
    if obj is None:
        return None
    job, name = model.MPIJob(obj), child["metadata"]["name"]
    return replicas.Replica(
        jobs=(job.name,),
        job_uid=obj["metadata"]["uid"],
        slot=name,
        role=role,
        index=replicas.number(name.rpartition("-")[2]) or 0,
        serves=role == "worker",
        quorum=1 + job.worker_count,
        leads=role == "launcher",
        why_not_local=ssh.why_not_local,
    )


def _pod_sets(obj: Object, _lookup: resources.Lookup) -> list[queueing.PodSet]:
    roles = model.MPIJob(obj).roles.items()
    return [queueing.PodSet(name.lower(), r["replicas"], r["template"]) for name, r in roles]


def _decide(snapshot: decisions.Snapshot) -> decisions.Decision:
    from fake_apiserver._job_kinds.mpijob import lifecycle  # Kept out of a cluster's start-up.

    return lifecycle.decide(snapshot)


KIND = job_kind.JobKind(
    resource=model.MPI_JOBS,
    definitions=_definitions,
    admissions={frameworks.MPI.resource: _admit_v1},
    decide=_decide,
    foresee=children.foresee,
    controller_name="mpi-job-controller",
    owns=[
        resources.PODS,
        resources.JOBS,
        resources.SERVICES,
        resources.CONFIG_MAPS,
        resources.SECRETS,
    ],
    claims=model.is_v2beta1,
    identify=_identify,
    queueing=dataclasses.replace(kubeflow.queueable(frameworks.MPI), pod_sets=_pod_sets),
)
V1 = dataclasses.replace(kubeflow.of(frameworks.MPI), claims=lambda job: not model.is_v2beta1(job))

"""Decides what a training job needs next, from the job, what it owns and the time."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from fake_apiserver._machinery import objects, pod_phases
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import gangs, plans, resources, webhooks
from fake_apiserver._operator.settings import Settings
from fake_apiserver._operator.training import (
    census,
    companions,
    kinds,
    mpi,
    replicas,
    validation,
    verdicts,
)
from fake_apiserver._operator.training.model import Job, Kind, Replica
from fake_apiserver._operator.training.status import Status


def owned_resources(kind: Kind) -> Sequence[resources.Resource]:
    return [resources.PODS, *(mpi.OWNED if kind is kinds.MPI else [resources.SERVICES])]


def decide(kind: Kind, settings: Settings, view: plans.View) -> plans.Plan:
    if problems := list(validation.problems(kind, view.obj)):
        return webhooks.failed_validation(kind.name, problems)
    job = Job(kind, view.obj, settings)
    if job.run_policy.get("managedBy", validation.THIS_OPERATOR) != validation.THIS_OPERATOR:
        return plans.Plan()
    status = Status(job, view.now)
    if status.is_finished:
        return _clean_up(job, status, view)
    status.set("Created", f"{kind.name} {job.name} is created.")
    if job.run_policy.get("suspend"):
        return _suspend(job, status, view)
    if status.holds("Suspended"):
        if any(map(objects.is_deleting, view.children[resources.PODS].values())):
            return plans.Plan()  # The pods that the suspension stops would count as failures.
        status.announce(
            "Suspended", f"{kind.name} {job.name} is resumed.", holds=False, why="Resumed"
        )
        status.fields.pop("startTime", None)
    return _run(job, status, view)


def _run(job: Job, status: Status, view: plans.View) -> plans.Plan:
    pods = view.children[resources.PODS]
    roles = census.take(job, pods)
    status.events += census.observations(job, roles)
    verdicts.enforce_limits(job, status, roles, view.now)
    if status.is_finished:
        return plans.Plan(status=status.fields, events=status.events)
    group_writes, is_held_back = _sync_pod_group(job, view)
    if is_held_back:
        status.fields.setdefault("lastReconcileTime", status.timestamp)
        return plans.Plan(
            status=status.fields,
            events=status.events,
            writes=group_writes,
            wake_at=verdicts.deadline(job, status),
        )
    is_starting = "startTime" not in status.fields
    status.fields.setdefault("startTime", status.timestamp)
    status.fields["replicaStatuses"] = {each.role.name: each.replica_status(job) for each in roles}
    doomed = verdicts.judge(job, status, roles)
    if status.is_finished:
        return plans.Plan(status=status.fields, events=status.events)
    status.events += _template_warnings(job)
    scalers = companions.autoscaler(job) if is_starting else ()
    writes = itertools.chain(
        group_writes,
        mpi.support(job, view) if job.kind is kinds.MPI else (),
        _deletions(resources.PODS, doomed),
        _sync_replicas(job, view),
        (plans.Create(resources.AUTOSCALERS, scaler, may_exist=True) for scaler in scalers),
    )
    wake_at = verdicts.deadline(job, status)
    return plans.Plan(status=status.fields, events=status.events, writes=writes, wake_at=wake_at)


def _sync_pod_group(job: Job, view: plans.View) -> tuple[list[plans.Write], bool]:
    """Returns the writes, and whether the job's pods must wait for the scheduler."""
    if not job.settings.gang_scheduler:
        return [], False
    scheduler = gangs.SCHEDULERS[job.settings.gang_scheduler]
    group = view.children[scheduler.resource].get(job.name)
    writes = plans.converge(scheduler.resource, companions.pod_group(job, scheduler), group)
    return writes, scheduler.holds_back(group) and not view.children[resources.PODS]


def _sync_replicas(job: Job, view: plans.View) -> Iterator[plans.Write]:
    wanted = {
        name: (role, index)
        for role in job.roles.values()
        for index, name in enumerate(job.pod_names(role))
    }
    for resource, build in ((resources.PODS, replicas.pod), (resources.SERVICES, replicas.service)):
        if (existing := view.children.get(resource)) is None:
            continue
        yield from _deletions(resource, [existing[name] for name in existing if name not in wanted])
        for name, (role, index) in wanted.items():
            if name not in existing:
                yield _creation(job, resource, build(Replica(job, role, index)))


def _creation(job: Job, resource: resources.Resource, obj: Object) -> plans.Create:
    name = obj["metadata"]["name"]
    done = plans.Event(
        f"SuccessfulCreate{resource.kind}", f"Created {resource.kind.lower()}: {name}"
    )
    if job.kind is kinds.MPI and name == f"{job.name}-launcher":
        done = plans.Event("MPIJobRunning", f"launcher pod created success: {name}")
    elif job.kind is kinds.MPI:
        done = plans.Event(done.reason, f"Created worker pod: {name}")
    return plans.Create(resource, obj, done, f"FailedCreate{resource.kind}")


def _deletions(resource: resources.Resource, doomed: Iterable[Object]) -> Iterator[plans.Delete]:
    noun = resource.kind if resource.group else resource.kind.lower()
    for obj in doomed:
        if not objects.is_deleting(obj):
            message = f"Deleted {noun}: {obj['metadata']['name']}"
            done = plans.Event(f"SuccessfulDelete{resource.kind}", message)
            yield plans.Delete(resource, obj, done, f"FailedDelete{resource.kind}")


def _template_warnings(job: Job) -> Iterator[plans.Event]:
    specs = [role.template["spec"] for role in job.roles.values()]
    if any(spec.get("restartPolicy") for spec in specs):
        message = (
            "Restart policy in pod template will be overwritten by restart policy in replica spec"
        )
        yield plans.Event("SetPodTemplateRestartPolicy", message, warning=True, once_per="job")
    if job.settings.gang_scheduler:
        ours = gangs.SCHEDULERS[job.settings.gang_scheduler].scheduler_name
        if any(spec.get("schedulerName") not in (None, "", ours) for spec in specs):
            message = (
                "Another scheduler is specified when gang-scheduling is enabled "
                "and it will not be overwritten"
            )
            yield plans.Event("SetPodTemplateSchedulerName", message, warning=True, once_per="job")


def _suspend(job: Job, status: Status, view: plans.View) -> plans.Plan:
    message = f"{job.kind.name} {job.name} is suspended."
    writes = list(_teardown(job, status, view, spared=()))
    if not status.holds("Suspended"):
        writes += [plans.Delete(resources.AUTOSCALERS, each) for each in companions.autoscaler(job)]
    for counts in status.fields.get("replicaStatuses", {}).values():
        counts.pop("active", None)
    if status.holds("Running"):
        status.set("Running", message, holds=False, why="Suspended")
    status.announce("Suspended", message)
    return plans.Plan(status=status.fields, events=status.events, writes=writes)


def _clean_up(job: Job, status: Status, view: plans.View) -> plans.Plan:
    if status.holds("Succeeded"):
        for counts in status.fields.get("replicaStatuses", {}).values():
            if active := counts.pop("active", 0):
                counts["succeeded"] = counts.get("succeeded", 0) + active
    pods = view.children[resources.PODS]
    policy = job.run_policy.get("cleanPodPolicy", job.spec.get("cleanPodPolicy", "None"))
    spared: Iterable[str] = ()
    if policy == "None":
        spared = [*pods, *view.children.get(resources.SERVICES, ())]
    elif policy == "Running":
        spared = [n for n, pod in pods.items() if pod_phases.is_terminal(pod)]
    writes = list(_teardown(job, status, view, spared))
    expiry = None
    ttl = job.run_policy.get("ttlSecondsAfterFinished")
    if ttl is not None and "completionTime" in status.fields:
        expiry = objects.parse_time(status.fields["completionTime"]) + ttl
        if view.now >= expiry:
            done = plans.Event("SuccessfulDeleteJob", f"Deleted job: {job.name}")
            writes.append(plans.Delete(job.kind.resource, job.obj, done, "FailedDeleteJob"))
            expiry = None
    return plans.Plan(status=status.fields, events=status.events, writes=writes, wake_at=expiry)


def _teardown(
    job: Job, status: Status, view: plans.View, spared: Iterable[str]
) -> Iterator[plans.Write]:
    """Yields the deletion of the PodGroup, and of the pods and Services that are not spared."""
    kept = set(spared)
    for resource in (resources.PODS, resources.SERVICES):
        existing = view.children.get(resource, {})
        yield from _deletions(resource, [existing[name] for name in existing if name not in kept])
    if job.settings.gang_scheduler:
        resource = gangs.SCHEDULERS[job.settings.gang_scheduler].resource
        for deletion in _deletions(resource, view.children[resource].values()):
            message = "Job has been terminated. Deleting PodGroup"
            status.events.append(plans.Event("JobTerminated", message))
            yield deletion

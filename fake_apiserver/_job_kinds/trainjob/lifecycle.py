"""Decides what a TrainJob needs next, from the job, what it owns and the time."""

import dataclasses

from fake_apiserver._job_framework import decisions, webhooks
from fake_apiserver._job_kinds.jobset.model import JOBSETS
from fake_apiserver._job_kinds.trainjob import mpi, rendering, runtimes, validation
from fake_apiserver._machinery import conditions, objects
from fake_apiserver._machinery.objects import Object

_CREATION_FAILED = "TrainJobResourcesCreationFailed"
_ENDINGS = {"Completed": "Complete", "Failed": "Failed"}


def decide(snapshot: decisions.Snapshot) -> decisions.Decision:
    job, now = snapshot.obj, snapshot.now
    if job["spec"].get("managedBy", validation.THIS_CONTROLLER) != validation.THIS_CONTROLLER:
        return decisions.Decision()
    status = objects.clone(job.get("status", {}))
    jobset = snapshot.children[JOBSETS].get(job["metadata"]["name"])
    if jobset:
        _mirror(jobset.get("status", {}), status, now)
    if _has_ended(status):
        is_overdue = conditions.find(status, "Failed").get("reason") == "DeadlineExceeded"
        doomed = [jobset] if jobset and is_overdue else []
        return decisions.Decision(status=status, writes=[*decisions.deletions(JOBSETS, doomed)])
    is_suspended = job["spec"].get("suspend", False)
    word = "Suspended" if is_suspended else "Resumed"
    conditions.turn(status, "Suspended", is_suspended, now, word, f"TrainJob is {word.lower()}")
    deadline = None if is_suspended else _deadline(job, status)
    if runtimes.resource_of(job) is None:
        message = "unsupported runtime: {kind}.{apiGroup}".format_map(job["spec"]["runtimeRef"])
        conditions.turn(status, "Failed", True, now, "TrainingRuntimeNotSupported", message)
    elif deadline is not None and now >= deadline:
        message = "TrainJob exceeded its active deadline"
        conditions.turn(status, "Failed", True, now, "DeadlineExceeded", message)
    if _has_ended(status):
        return decisions.Decision(status=status)
    return dataclasses.replace(_provide(snapshot, jobset), status=status, wake_at=deadline)


def _provide(snapshot: decisions.Snapshot, jobset: Object | None) -> decisions.Decision:
    """Makes the JobSet, or passes a suspension or its end on to it."""
    job = snapshot.obj
    is_suspended = job["spec"].get("suspend", False)
    if jobset and jobset["spec"].get("suspend", False) == is_suspended:
        return decisions.Decision()
    if jobset and is_suspended:
        stopped = {**jobset, "spec": {**jobset["spec"], "suspend": True}}
        return decisions.Decision(
            writes=[decisions.Replace(JOBSETS, stopped, None, _CREATION_FAILED)]
        )
    runtime = runtimes.find(job, snapshot.lookup)
    if runtime is None:  # It may be on its way, so this is no verdict.
        message = f"TrainJob resources reconciliation failed: {validation.missing_runtime(job)}"
        return decisions.Decision(
            events=[decisions.JobEvent(_CREATION_FAILED, message, True, once_per=message)]
        )
    if problems := list(validation.problems(snapshot.flags, job, runtime)):
        return webhooks.failed_validation("TrainJob", problems)
    wanted = rendering.jobset(job, runtime)
    policy = mpi.policy_of(runtime)
    writes: list[decisions.Write] = [] if policy is None else [*mpi.support(job, policy, wanted)]
    if scheduler := rendering.scheduler_of(runtime):
        group = rendering.pod_group(job, runtime, scheduler, wanted)
        existing = snapshot.children[scheduler.resource].get(job["metadata"]["name"])
        writes += decisions.converge(scheduler.resource, group, existing)
    writes += decisions.converge(JOBSETS, wanted, jobset)
    return decisions.Decision(
        writes=[dataclasses.replace(write, failure_reason=_CREATION_FAILED) for write in writes]
    )


def _mirror(jobset_status: Object, status: Object, now: float) -> None:
    if tallies := jobset_status.get("replicatedJobsStatus"):
        status["jobsStatus"] = tallies
    for theirs, ours in _ENDINGS.items():
        ending = conditions.find(jobset_status, theirs)
        if ending.get("status") == "True" and not _has_ended(status):
            conditions.turn(status, ours, True, now, ending["reason"], ending["message"])


def _has_ended(status: Object) -> bool:
    return conditions.holds(status, *_ENDINGS.values())


def _deadline(job: Object, status: Object) -> float | None:
    seconds: int | None = job["spec"].get("activeDeadlineSeconds")
    if not seconds:
        return None
    resumption = conditions.find(status, "Suspended")
    start = resumption["lastTransitionTime"] if resumption else job["metadata"]["creationTimestamp"]
    return objects.parse_time(start) + seconds

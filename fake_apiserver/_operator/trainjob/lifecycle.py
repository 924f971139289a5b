"""Decides what a TrainJob needs next, from the job, what it owns and the time."""

import dataclasses

from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import conditions, plans, resources, webhooks
from fake_apiserver._operator.settings import Settings
from fake_apiserver._operator.trainjob import rendering, runtimes, validation

_CREATION_FAILED = "TrainJobResourcesCreationFailed"
_ENDINGS = {"Completed": "Complete", "Failed": "Failed"}


def decide(settings: Settings, view: plans.View) -> plans.Plan:
    job, now = view.obj, view.now
    if job["spec"].get("managedBy", validation.THIS_CONTROLLER) != validation.THIS_CONTROLLER:
        return plans.Plan()
    status = objects.clone(job.get("status", {}))
    jobset = view.children[resources.JOBSETS].get(job["metadata"]["name"])
    if jobset:
        _mirror(jobset.get("status", {}), status, now)
    if _has_ended(status):
        is_overdue = (conditions.find(status, "Failed") or {}).get("reason") == "DeadlineExceeded"
        doomed = [jobset] if jobset and is_overdue and not objects.is_deleting(jobset) else []
        return plans.Plan(
            status=status, writes=[plans.Delete(resources.JOBSETS, j) for j in doomed]
        )
    is_suspended = job["spec"].get("suspend", False)
    word = "Suspended" if is_suspended else "Resumed"
    conditions.put(status, "Suspended", is_suspended, word, f"TrainJob is {word.lower()}", now)
    deadline = None if is_suspended else _deadline(job, status)
    if runtimes.resource_of(job) is None:
        message = "unsupported runtime: {kind}.{apiGroup}".format_map(job["spec"]["runtimeRef"])
        conditions.put(status, "Failed", True, "TrainingRuntimeNotSupported", message, now)
    elif deadline is not None and now >= deadline:
        message = "TrainJob exceeded its active deadline"
        conditions.put(status, "Failed", True, "DeadlineExceeded", message, now)
    if _has_ended(status):
        return plans.Plan(status=status)
    return dataclasses.replace(_provide(settings, view, jobset), status=status, wake_at=deadline)


def _provide(settings: Settings, view: plans.View, jobset: Object | None) -> plans.Plan:
    """Makes the JobSet, or passes a suspension or its end on to it."""
    job = view.obj
    is_suspended = job["spec"].get("suspend", False)
    if jobset and jobset["spec"].get("suspend", False) == is_suspended:
        return plans.Plan()
    if jobset and is_suspended:
        stopped = {**jobset, "spec": {**jobset["spec"], "suspend": True}}
        return plans.Plan(
            writes=[plans.Replace(resources.JOBSETS, stopped, None, _CREATION_FAILED)]
        )
    runtime = runtimes.find(job, view.lookup)
    if runtime is None:  # It may be on its way, so this is no verdict.
        message = f"TrainJob resources reconciliation failed: {validation.missing_runtime(job)}"
        return plans.Plan(events=[plans.Event(_CREATION_FAILED, message, True, once_per=message)])
    if problems := list(validation.problems(settings, job, runtime)):
        return webhooks.failed_validation("TrainJob", problems)
    wanted = rendering.jobset(job, runtime)
    writes = []
    if scheduler := rendering.scheduler_of(runtime):
        group = rendering.pod_group(job, runtime, scheduler, wanted)
        existing = view.children[scheduler.resource].get(job["metadata"]["name"])
        writes += plans.converge(scheduler.resource, group, existing)
    writes += plans.converge(resources.JOBSETS, wanted, jobset)
    return plans.Plan(
        writes=[dataclasses.replace(write, failure_reason=_CREATION_FAILED) for write in writes]
    )


def _mirror(jobset_status: Object, status: Object, now: float) -> None:
    if tallies := jobset_status.get("replicatedJobsStatus"):
        status["jobsStatus"] = tallies
    for theirs, ours in _ENDINGS.items():
        ending = conditions.find(jobset_status, theirs)
        if ending and ending["status"] == "True" and not _has_ended(status):
            conditions.put(status, ours, True, ending["reason"], ending["message"], now)


def _has_ended(status: Object) -> bool:
    return any(conditions.holds(status, ending) for ending in _ENDINGS.values())


def _deadline(job: Object, status: Object) -> float | None:
    seconds: int | None = job["spec"].get("activeDeadlineSeconds")
    if not seconds:
        return None
    resumption = conditions.find(status, "Suspended")
    start = resumption["lastTransitionTime"] if resumption else job["metadata"]["creationTimestamp"]
    return objects.parse_time(start) + seconds

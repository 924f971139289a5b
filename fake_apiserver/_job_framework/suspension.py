"""Suspends and resumes a batch Job."""

from fake_apiserver._job_framework import decisions, resources
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object

# The parts of a pod's spec that may change while its Job is suspended.
PLACEMENT_FIELDS = ("nodeSelector", "tolerations", "schedulingGates")


def suspend(job: Object) -> decisions.Replace:
    return decisions.Replace(resources.JOBS, {**job, "spec": {**job["spec"], "suspend": True}})


def unstarted_status(job: Object) -> Object | None:
    """The template of a Job that has ever started is immutable, until it gets this status."""
    if "startTime" not in job.get("status", ()):
        return None
    return {key: value for key, value in job["status"].items() if key != "startTime"}


def resume(job: Object, template: Object, *, merges: bool = False) -> decisions.Replace:
    """Returns the next write on the way to a Job that runs, placed as the pod template says.

    With `merges` the Job also keeps its earlier placement, as under JobSet's controller.
    """
    if (status := unstarted_status(job)) is not None:
        return decisions.Replace(resources.JOBS, {**job, "status": status}, subresource="status")
    resumed = objects.clone(job)
    resumed["spec"]["suspend"] = False
    pod, wanted = resumed["spec"]["template"], template["spec"]
    for field in ("labels", "annotations"):
        pod["metadata"].setdefault(field, {}).update(template.get("metadata", {}).get(field, {}))
    for key in PLACEMENT_FIELDS:
        earlier, value = pod["spec"].pop(key, None), wanted.get(key)
        if merges and isinstance(earlier, dict):
            value = earlier | (value or {})
        elif merges and earlier:
            value = [*earlier, *(each for each in value or () if each not in earlier)]
        if value:
            pod["spec"][key] = value
    return decisions.Replace(resources.JOBS, resumed)

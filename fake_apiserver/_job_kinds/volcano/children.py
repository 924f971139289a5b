"""The pods, the PodGroup and the claims of a Volcano Job."""

import functools
from collections.abc import Iterator

from fake_apiserver._job_framework import decisions, gangs, outlook, resources
from fake_apiserver._job_kinds.volcano import model, plugins
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object


def foresee(obj: Object, _lookup: resources.Lookup) -> Iterator[Object | outlook.Copies]:
    job = model.Job(obj)
    for task in job.tasks.values():
        yield outlook.Copies(task.name, task.replicas, functools.partial(pod, job, task, status={}))
    if "svc" in job.plugins:
        yield from (plugins.host_lists(job), plugins.service(job))
    yield from claims(job)


def pod(job: model.Job, task: model.Task, index: int, status: Object) -> Object:
    template = objects.clone(task.spec["template"])
    metadata, spec = template.setdefault("metadata", {}), template["spec"]
    marks = {
        f"{model.PREFIX}/job-name": job.name,
        f"{model.PREFIX}/queue-name": job.queue,
        model.TASK_LABEL: task.name,
        model.INDEX_LABEL: str(index),
    }
    namespace = {f"{model.PREFIX}/job-namespace": job.obj["metadata"]["namespace"]}
    run = {
        model.VERSION: str(status.get("version", 0)),
        f"{model.PREFIX}/job-retry-count": str(status.get("retryCount", 0)),
    }
    metadata["labels"] = metadata.get("labels", {}) | marks | namespace
    metadata["annotations"] = metadata.get("annotations", {}) | marks | run
    gangs.VOLCANO.mark(metadata, job.group_name)
    spec["schedulerName"] = spec.get("schedulerName") or job.spec.get("schedulerName") or "volcano"
    if "priorityClassName" in job.spec:
        spec.setdefault("priorityClassName", job.spec["priorityClassName"])
    for position, volume in enumerate(job.spec.get("volumes", ())):
        claim = {"claimName": volume.get("volumeClaimName") or _claim_name(job, position)}
        source = {"name": f"volcano-{position}", "persistentVolumeClaim": claim}
        decisions.mount(spec, source, volume["mountPath"], spec["containers"])
    plugins.apply(job, task, index, spec)
    return decisions.pod_from(job.obj, job.pod_name(task, index), template)


def pod_group(job: model.Job) -> Object:
    tasks = job.tasks.values()
    needed = [task.spec["template"]["spec"] for task in tasks for _ in range(task.min_available)]
    spec = {
        "minMember": job.min_available,
        "minResources": gangs.total_requests(needed[: job.min_available]),
        "minTaskMember": {task.name: task.min_available for task in tasks},
        "queue": job.queue,
    }
    return decisions.child_of(job.obj, gangs.VOLCANO.resource, job.group_name) | {"spec": spec}


def claims(job: model.Job) -> Iterator[Object]:
    for position, volume in enumerate(job.spec.get("volumes", ())):
        if "volumeClaim" in volume:
            head = decisions.child_of(job.obj, resources.CLAIMS, _claim_name(job, position))
            yield head | {"spec": volume["volumeClaim"]}


def _claim_name(job: model.Job, position: int) -> str:
    return f"{job.name}-pvc-{job.obj['metadata']['uid'][:8]}{position}"

"""What Volcano's webhook refuses in a Job, and what in one is not modelled."""

import graphlib
from collections.abc import Iterator, Sequence

from _dist_test_formats import durations
from fake_apiserver._job_framework import webhooks
from fake_apiserver._job_framework.replicas import MOST_REPLICAS
from fake_apiserver._job_kinds.volcano import model, plugins
from fake_apiserver._machinery import errors, names, objects
from fake_apiserver._machinery.objects import Object


def admit(review: webhooks.Review) -> None:
    job = model.Job(review.obj)
    found = list(_problems(job))
    if review.old is None:
        found += _queue_problems(job, review)
    elif _fixed_part(review.obj) != _fixed_part(review.old):
        found.append("only minAvailable, priorityClassName and the tasks' replicas may change")
    if found:
        message = (
            f'admission webhook "validatejob.volcano.sh" denied the request: {"; ".join(found)}'
        )
        raise errors.ApiError(400, "BadRequest", message)


def not_modelled(job: model.Job, queue: Object) -> Iterator[str]:
    """Names the features that a job or its queue uses and that have no effect here."""
    for limit in ("capability", "deserved", "guarantee"):
        if queue.get("spec", {}).get(limit):
            yield f"the {limit} of the queue {job.queue}"
    if "kueue.x-k8s.io/queue-name" in job.obj["metadata"].get("labels", ()):
        yield "Kueue's label on a Volcano Job"
    tasks = job.tasks.values()
    partitions = (task.spec.get("partitionPolicy", {}) for task in tasks)
    if any("networkTopology" in holder for holder in (job.spec, *partitions)):
        yield "network topology"
    if any(task.spec.get("topologyPolicy", "none") not in ("", "none") for task in tasks):
        yield "a task's topologyPolicy"
    events = {
        each for task in tasks for policy in task.policies for each in model.events_of(policy)
    }
    yield from (f"the event {each}" for each in sorted(events & {"Unknown", "JobUpdated"}))
    for plugin in sorted(job.plugins.keys() & {"ray", "hcclrank"}):
        yield f"what the plugin {plugin} adds to the pods"


def _queue_problems(job: model.Job, review: webhooks.Review) -> Iterator[str]:
    """A queue of any name is assumed to exist, until a scenario or a client defines one."""
    queues = {queue["metadata"]["name"]: queue for queue in review.list(model.QUEUES)}
    is_parent = any(each.get("spec", {}).get("parent") == job.queue for each in queues.values())
    if is_parent or job.queue == "root":
        yield f"the queue {job.queue} has child queues, and only a leaf takes jobs"
    elif job.queue not in queues and (
        list(queues) != ["default"] or review.flags.are_queues_described
    ):
        yield f'unable to find job queue: queue.scheduling.volcano.sh "{job.queue}" not found'
    elif (state := queues.get(job.queue, {}).get("status", {}).get("state", "Open")) != "Open":
        yield f"the queue {job.queue} is {state}"


def _problems(job: model.Job) -> Iterator[str]:
    if not job.tasks:
        yield "No task specified in job spec"
    if len(job.tasks) < len(job.listed_tasks()):
        yield "duplicated task name"
    if job.min_available > job.size:
        yield "job 'minAvailable' should not be greater than total replicas in tasks"
    if job.size > MOST_REPLICAS:
        yield f"dist-test's operator makes at most {MOST_REPLICAS} pods for a job"
    yield from _policy_problems(job.spec.get("policies", ()))
    for task in job.tasks.values():
        yield from (f"{problem} in task: {task.name}" for problem in _task_problems(job, task))
    for volume in job.spec.get("volumes", ()):
        if ("volumeClaim" in volume) == ("volumeClaimName" in volume):
            yield "either VolumeClaim or VolumeClaimName must be specified"
    paths = [volume["mountPath"] for volume in job.spec.get("volumes", ())]
    if "" in paths or len(set(paths)) < len(paths):
        yield "each volume needs a mountPath of its own"
    try:
        graphlib.TopologicalSorter(
            {task.name: _awaited(task) for task in job.tasks.values()}
        ).prepare()
    except graphlib.CycleError as cycle:
        yield f"tasks depend on each other in a circle: {', '.join(cycle.args[1])}"
    yield from plugins.problems(job)


def _task_problems(job: model.Job, task: model.Task) -> Iterator[str]:
    if task.min_available > task.replicas:
        yield "'minAvailable' is greater than 'replicas'"
    yield from names.dns_label(task.name)
    pod = job.pod_name(task, max(task.replicas - 1, 0))
    yield from (f"pod name {pod}: {fault}" for fault in names.qualified_name(pod))
    if not task.spec.get("template", {}).get("spec", {}).get("containers"):
        yield "template.spec.containers: Required value"
    if not set(_awaited(task)) <= job.tasks.keys():
        yield "dependsOn must name other tasks"
    if "partitionPolicy" in task.spec:
        count, size = map(task.spec["partitionPolicy"].get, ("totalPartitions", "partitionSize"))
        if count * size != task.replicas:
            yield "'replicas' must be totalPartitions times partitionSize"
    yield from _policy_problems(task.spec.get("policies", ()))


def _awaited(task: model.Task) -> Sequence[str]:
    return list(task.spec.get("dependsOn", {}).get("name", ()))


def _policy_problems(policies: Sequence[Object]) -> Iterator[str]:
    seen: list[object] = []
    for policy in policies:
        events = model.events_of(policy)
        if bool(events) == ("exitCode" in policy):
            yield "a policy needs either an event or an exitCode"
        if events and "action" not in policy:
            yield "a policy for an event needs an action"
        if policy.get("exitCode") == 0:
            yield "0 is not a valid error code"
        for trigger in dict.fromkeys(events or [policy.get("exitCode", 0)]):
            if trigger in seen:
                yield f"duplicate {trigger} across different policy"
            seen.append(trigger)
        try:
            durations.parse(policy.get("timeout", 0))
        except ValueError as error:
            yield f"timeout: {error}"
    if "*" in seen and any(isinstance(each, str) and each != "*" for each in seen):
        yield "if there's * here, no other policy should be here"


def _fixed_part(obj: Object) -> Object:
    spec: Object = objects.clone(obj.get("spec", {}))
    for holder in (spec, *spec.get("tasks", ())):
        for key in ("minAvailable", "replicas", "priorityClassName"):
            holder.pop(key, None)
    return spec

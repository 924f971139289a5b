"""What a job as a whole owns: its PodGroup, and an elastic job's autoscaler."""

import itertools
from collections.abc import Iterator

from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import gangs, plans, resources
from fake_apiserver._operator.training import environments, kinds
from fake_apiserver._operator.training.model import Job


def pod_group(job: Job, scheduler: gangs.Scheduler) -> Object:
    policy = job.run_policy.get("schedulingPolicy", {})
    members = policy.get("minAvailable", job.total_replicas)
    pod_specs = (role.template["spec"] for role in job.roles.values() for _ in range(role.replicas))
    requests = policy.get("minResources")
    if requests is None:
        requests = gangs.total_requests(itertools.islice(pod_specs, max(members, 0)))
    spec = {"minMember": members, "minResources": requests}
    if scheduler is gangs.VOLCANO:
        spec["queue"] = policy.get("queue") or "default"
        spec["priorityClassName"] = policy.get("priorityClass")
    else:
        spec["scheduleTimeoutSeconds"] = policy.get("scheduleTimeoutSeconds")
    annotations = job.obj["metadata"].get("annotations")
    group = plans.child_of(job.obj, scheduler.resource, job.name, annotations=annotations)
    return group | {"spec": {key: value for key, value in spec.items() if value}}


def autoscaler(job: Job) -> Iterator[Object]:
    """Yields the HorizontalPodAutoscaler, if the job asks for one."""
    metrics = job.spec.get("elasticPolicy", {}).get("metrics")
    if job.kind is kinds.PYTORCH and metrics:
        least, most = environments.elastic_range(job)
        target = {"apiVersion": job.obj["apiVersion"], "kind": job.kind.name, "name": job.name}
        spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
        yield plans.child_of(job.obj, resources.AUTOSCALERS, job.name) | {
            "spec": spec | {"metrics": metrics}
        }

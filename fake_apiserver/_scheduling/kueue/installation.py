"""Puts Kueue, and the queues of a scenario, into a cluster."""

import functools
from collections.abc import Callable, Sequence
from typing import Protocol

from fake_apiserver._job_framework import schemas
from fake_apiserver._job_framework.resources import ApiResource
from fake_apiserver._machinery import component, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._scenario import model
from fake_apiserver._scheduling.kueue import api as kueue
from fake_apiserver._scheduling.kueue import jobs, scheduler, validation

_FLAVOR = "default"


class HostCluster(Protocol):
    context: component.ControllerContext

    def install_crd(self, crd: Object) -> None: ...

    def install_mutator(self, resource: str, mutate: Callable[[Object], None]) -> None: ...

    def install_validator(
        self, resource: str, validate: Callable[[Object, Object | None], None]
    ) -> None: ...


def install(plane: HostCluster, queues: Sequence[model.Queue], *, is_described: bool) -> None:
    """Unless `is_described`, a cluster with no queues admits a job to any queue that it names."""
    for crd in kueue.definitions():
        plane.install_crd(schemas.as_ours(crd))
    reconciler = jobs.JobReconciler(plane.context, expects_labels=bool(queues))
    for resource in reconciler.resources.values():
        plane.install_mutator(resource, functools.partial(reconciler.suspend_if_queued, resource))
        plane.install_validator(resource, functools.partial(validation.admit_job, resource))
    plane.install_validator(kueue.LOCAL_QUEUES.name, validation.admit_local_queue)
    plane.install_validator(kueue.CLUSTER_QUEUES.name, validation.admit_cluster_queue)
    scheduler.Scheduler(plane.context, queues, is_described=is_described)
    if queues:
        _describe(plane.context, queues)


def _describe(context: component.ControllerContext, queues: Sequence[model.Queue]) -> None:
    """Each becomes a ClusterQueue, and a LocalQueue in every namespace."""
    api = context.api

    def create(resource: ApiResource, namespace: str, name: str, spec: Object) -> None:
        if api.get(resource.name, namespace, name) is None:
            head = {"apiVersion": resource.api_version, "kind": resource.kind, "spec": spec}
            api.create(resource.name, head | {"metadata": {"name": name, "namespace": namespace}})

    def supply(namespace: str) -> None:
        if (stored := api.get("namespaces", "", namespace)) and not objects.is_deleting(stored):
            for queue in queues:
                create(kueue.LOCAL_QUEUES, namespace, queue.name, {"clusterQueue": queue.name})

    for queue in queues:
        if queue.quota:
            create(kueue.FLAVORS, "", _FLAVOR, {})
        create(kueue.CLUSTER_QUEUES, "", queue.name, _spec_of(queue))
    namespaces = context.work.queue(supply)
    api.subscribe("namespaces", lambda change: namespaces.add(change.obj["metadata"]["name"]))
    for namespace in api.list("namespaces"):
        supply(namespace["metadata"]["name"])


def _spec_of(queue: model.Queue) -> Object:
    quotas = [{"name": name, "nominalQuota": str(amount)} for name, amount in queue.quota.items()]
    group = {
        "coveredResources": [*queue.quota],
        "flavors": [{"name": _FLAVOR, "resources": quotas}],
    }
    return {
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [group] if quotas else [],
    }

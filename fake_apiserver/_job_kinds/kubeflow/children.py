"""The Pod and the Service of one replica."""

import functools
from collections.abc import Iterator

from fake_apiserver._job_framework import decisions, gangs, outlook, resources
from fake_apiserver._job_kinds.kubeflow import environments, frameworks, model, mpi, validation
from fake_apiserver._job_kinds.kubeflow.model import TrainingJob, TrainingReplica
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object

_MASTER_LOOKUPS = 100


def foresee(
    framework: model.Framework, obj: Object, _lookup: resources.Lookup
) -> Iterator[Object | outlook.Copies]:
    def pod_of(role: model.ReplicaSpec, index: int) -> Object:
        return pod(TrainingReplica(job, role, index))

    outlook.require_valid(obj, validation.problems(framework, obj))
    job = TrainingJob(framework, obj, outlook.FLAGS)
    for role in job.roles.values():
        yield outlook.Copies(role.label, role.replicas, functools.partial(pod_of, role))
        if framework is not frameworks.MPI:
            yield from (service(TrainingReplica(job, role, n)) for n in range(role.replicas))
    if framework is frameworks.MPI:
        yield mpi.config_map(job, running=[])


def pod(replica: TrainingReplica) -> Object:
    job, role = replica.job, replica.role
    template = objects.clone(role.template)
    metadata, spec = template.get("metadata", {}), template["spec"]
    is_launcher = job.framework is frameworks.MPI and role.name == "Launcher"
    labels = job.labels(role, None if is_launcher else replica.index)
    if replica.is_master:
        labels[model.ROLE_LABEL] = "master"
    metadata["labels"] = metadata.get("labels", {}) | labels
    spec["restartPolicy"] = "Never" if role.restart_policy == "ExitCode" else role.restart_policy
    _connect(replica, spec)
    if job.flags.gang_scheduler:
        _enrol(replica, gangs.SCHEDULERS[job.flags.gang_scheduler], metadata, spec)
    return decisions.pod_from(job.obj, replica.name, {"metadata": metadata, "spec": spec})


def service(replica: TrainingReplica) -> Object:
    job, role = replica.job, replica.role
    labels = job.labels(role, replica.index)
    ports = {port.get("name", ""): port["containerPort"] for port in role.ports}
    spec = {
        "clusterIP": "None",
        "selector": labels,
        # A Service with several ports is refused unless each has a name and a number of its own.
        "ports": [
            {"name": name or f"port-{number}", "port": number}
            for number, name in {number: name for name, number in ports.items()}.items()
        ],
    }
    return decisions.child_of(job.obj, resources.SERVICES, replica.name, labels=labels) | {
        "spec": spec
    }


def pod_group(job: TrainingJob, scheduler: gangs.PodGroupApi) -> Object:
    pod_specs = [role.template["spec"] for role in job.roles.values() for _ in range(role.replicas)]
    return gangs.by_policy(job.obj, scheduler, pod_specs)


def autoscaler(job: TrainingJob) -> Iterator[Object]:
    """Yields the HorizontalPodAutoscaler, if the job asks for one."""
    metrics = job.spec.get("elasticPolicy", {}).get("metrics")
    if job.framework is frameworks.PYTORCH and metrics:
        least, most = environments.elastic_range(job)
        target = {"apiVersion": job.obj["apiVersion"], "kind": job.framework.name, "name": job.name}
        spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
        yield decisions.child_of(job.obj, resources.AUTOSCALERS, job.name) | {
            "spec": spec | {"metrics": metrics}
        }


def _connect(replica: TrainingReplica, spec: Object) -> None:
    """Adds what lets the replica reach its peers."""
    job, framework = replica.job, replica.job.framework
    containers = spec["containers"]
    if framework is frameworks.MPI:
        mpi.equip(replica, spec)
        containers = containers[:1]
    else:
        main = next(
            container for container in containers if container["name"] == framework.container
        )
        main["ports"] = list(replica.role.ports)
        if framework is frameworks.TF:
            containers = [main]
    if environment := framework.environment(replica):
        for container in containers:
            container["env"] = [*container.get("env", ()), *environment]
    if framework is frameworks.PYTORCH and replica.role.name == "Worker" and "Master" in job.roles:
        spec.setdefault("initContainers", []).append(_waiter_for_master(job))


def _waiter_for_master(job: model.TrainingJob) -> Object:
    # BusyBox's nslookup fails if any domain of the search path lacks the name.
    script = (
        f"for try in $(seq {_MASTER_LOOKUPS}); do "
        f"nslookup {job.pod_name(job.roles['Master'], 0)} 2>/dev/null | grep -q ^Name: && exit 0; "
        "echo waiting for master; sleep 2; done; exit 1"
    )
    return {
        "name": "init-pytorch",
        "image": job.flags.init_container_image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", script],
        "resources": {
            "limits": {"cpu": "100m", "memory": "20Mi"},
            "requests": {"cpu": "50m", "memory": "10Mi"},
        },
    }


def _enrol(
    replica: TrainingReplica, scheduler: gangs.PodGroupApi, metadata: Object, spec: Object
) -> None:
    scheduler.mark(metadata, replica.job.name)
    if scheduler is gangs.VOLCANO:
        metadata["annotations"][gangs.VOLCANO_TASK] = replica.role.label
    if not spec.get("schedulerName"):
        spec["schedulerName"] = scheduler.scheduler_names[0]

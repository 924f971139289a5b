"""The Pod and the Service of one replica."""

from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import gangs, plans, resources
from fake_apiserver._operator.training import kinds, model, mpi
from fake_apiserver._operator.training.model import Replica

_MASTER_LOOKUPS = 100


def pod(replica: Replica) -> Object:
    job, role = replica.job, replica.role
    template = objects.clone(role.template)
    metadata, spec = template.get("metadata", {}), template["spec"]
    is_launcher = job.kind is kinds.MPI and role.name == "Launcher"
    labels = job.labels(role, None if is_launcher else replica.index)
    if replica.is_master:
        labels[model.ROLE_LABEL] = "master"
    metadata["labels"] = metadata.get("labels", {}) | labels
    spec["restartPolicy"] = "Never" if role.restart_policy == "ExitCode" else role.restart_policy
    _connect(replica, spec)
    if job.settings.gang_scheduler:
        _enrol(replica, gangs.SCHEDULERS[job.settings.gang_scheduler], metadata, spec)
    kept = {key: metadata.get(key) for key in ("labels", "annotations", "finalizers")}
    return plans.child_of(job.obj, resources.PODS, replica.name, **kept) | {"spec": spec}


def service(replica: Replica) -> Object:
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
    return plans.child_of(job.obj, resources.SERVICES, replica.name, labels=labels) | {"spec": spec}


def _connect(replica: Replica, spec: Object) -> None:
    """Adds what lets the replica reach its peers."""
    job, kind = replica.job, replica.job.kind
    containers = spec["containers"]
    if kind is kinds.MPI:
        mpi.equip(replica, spec)
        containers = containers[:1]
    else:
        main = next(container for container in containers if container["name"] == kind.container)
        main["ports"] = list(replica.role.ports)
        if kind is kinds.TF:
            containers = [main]
    if environment := kind.environment(replica):
        for container in containers:
            container["env"] = [*container.get("env", ()), *environment]
    if kind is kinds.PYTORCH and replica.role.name == "Worker" and "Master" in job.roles:
        spec.setdefault("initContainers", []).append(_waiter_for_master(job))


def _waiter_for_master(job: model.Job) -> Object:
    # BusyBox's nslookup fails if any domain of the search path lacks the name.
    script = (
        f"for try in $(seq {_MASTER_LOOKUPS}); do "
        f"nslookup {job.pod_name(job.roles['Master'], 0)} 2>/dev/null | grep -q ^Name: && exit 0; "
        "echo waiting for master; sleep 2; done; exit 1"
    )
    return {
        "name": "init-pytorch",
        "image": job.settings.init_container_image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", script],
        "resources": {
            "limits": {"cpu": "100m", "memory": "20Mi"},
            "requests": {"cpu": "50m", "memory": "10Mi"},
        },
    }


def _enrol(replica: Replica, scheduler: gangs.Scheduler, metadata: Object, spec: Object) -> None:
    scheduler.mark(metadata, replica.job.name)
    if scheduler is gangs.VOLCANO:
        metadata["annotations"]["volcano.sh/task-spec"] = replica.role.label
    if not spec.get("schedulerName"):
        spec["schedulerName"] = scheduler.scheduler_name

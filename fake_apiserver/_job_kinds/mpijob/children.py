"""An MPIJob's launcher Job, worker pods, Service, host files and PodGroup."""

from collections.abc import Iterable, Iterator

from fake_apiserver._job_framework import decisions, gangs, outlook, resources, ssh
from fake_apiserver._job_kinds.kubeflow import model as kubeflow
from fake_apiserver._job_kinds.mpijob import model
from fake_apiserver._job_kinds.mpijob.model import MPIJob
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object

_FILE_MODES = {"hostfile": 0o444, "discover_hosts.sh": 0o555}
_PASSED_TO_THE_JOB = ("activeDeadlineSeconds", "backoffLimit", "ttlSecondsAfterFinished")


def foresee(obj: Object, _lookup: resources.Lookup) -> Iterator[Object | outlook.Copies]:
    job, flags = MPIJob(obj), outlook.FLAGS
    outlook.require_valid(obj, model.problems(job))
    yield outlook.Copies("launcher", 1, lambda _: launcher(job, flags))
    yield outlook.Copies("worker", job.worker_count, lambda index: worker(job, index, flags))
    yield from (service(job), config_map(job, [], flags))


def worker(job: MPIJob, index: int, flags: decisions.OperatorFlags) -> Object:
    name = job.worker_name(index)
    template = _template(job, "Worker", name, index + job.launcher_is_worker, flags)
    spec, container = template["spec"], template["spec"]["containers"][0]
    searches = spec.setdefault("dnsConfig", {}).setdefault("searches", [])
    searches.append(f"{job.name}.{job.namespace}.svc.cluster.local")
    if not container.get("command") and not container.get("args"):
        container["command"] = ["/usr/sbin/sshd", "-De"]
    return decisions.pod_from(job.obj, name, template)


def launcher(job: MPIJob, flags: decisions.OperatorFlags) -> Object:
    index = 0 if job.launcher_is_worker else None
    template = _template(job, "Launcher", job.launcher_name, index, flags)
    container = template["spec"]["containers"][0]
    container["env"] += _launcher_env(job)
    items = [{"key": name, "path": name, "mode": mode} for name, mode in _FILE_MODES.items()]
    volume = {"name": "mpi-job-config", "configMap": {"name": f"{job.name}-config", "items": items}}
    decisions.mount(template["spec"], volume, "/etc/mpi", [container])
    spec = {key: job.run_policy[key] for key in _PASSED_TO_THE_JOB if key in job.run_policy}
    spec |= {"template": template, "podReplacementPolicy": "Failed", "suspend": job.is_suspended}
    return _child(job, resources.JOBS, job.launcher_name) | {"spec": spec}


def service(job: MPIJob) -> Object:
    spec = {"clusterIP": "None", "selector": job.selector}
    return _child(job, resources.SERVICES, job.name) | {
        "spec": spec | {"publishNotReadyAddresses": job.launcher_is_worker}
    }


def config_map(job: MPIJob, running: Iterable[str], flags: decisions.OperatorFlags) -> Object:
    domain = ".".join(filter(None, (job.name, job.namespace, "svc", flags.cluster_domain)))
    first = [job.launcher_name] if job.launcher_is_worker else []
    separator = " slots=" if job.spec["mpiImplementation"] == "OpenMPI" else ":"
    slots = f"{separator}{job.spec.get('slotsPerWorker', 1)}"
    data = {
        "hostfile": "".join(f"{pod}.{domain}{slots}\n" for pod in first + job.worker_names),
        "discover_hosts.sh": "#!/bin/sh\n"
        + "".join(f"echo {pod}.{domain}\n" for pod in first + sorted(running)),
    }
    return _child(job, resources.CONFIG_MAPS, f"{job.name}-config") | {"data": data}


def pod_group(job: MPIJob, scheduler: gangs.PodGroupApi) -> Object:
    roles = job.roles.values()
    pod_specs = [role["template"]["spec"] for role in roles for _ in range(role["replicas"])]
    return gangs.by_policy(job.obj, scheduler, pod_specs)


def _child(job: MPIJob, resource: resources.ApiResource, name: str) -> Object:
    return decisions.child_of(job.obj, resource, name, labels={"app": job.name})


def _template(
    job: MPIJob, role: str, host: str, index: int | None, flags: decisions.OperatorFlags
) -> Object:
    template: Object = objects.clone(job.roles[role]["template"])
    metadata, spec = template.setdefault("metadata", {}), template["spec"]
    labels = metadata.setdefault("labels", {})
    labels |= job.selector | {kubeflow.ROLE_LABEL: role.lower()}
    if index is not None:
        labels[f"{kubeflow.LABEL_PREFIX}/replica-index"] = str(index)
    spec.update(hostname=host, subdomain=job.name, restartPolicy=job.roles[role]["restartPolicy"])
    if spec.get("hostNetwork"):
        spec["dnsPolicy"] = "ClusterFirstWithHostNet"
    container, path = spec["containers"][0], job.spec.get("sshAuthMountPath", "/root/.ssh")
    container["env"] = [*container.get("env", ()), *decisions.env(K_MPI_JOB_ROLE=role.lower())]
    decisions.mount(spec, ssh.volume("ssh-auth", f"{job.name}-ssh", path), path, [container])
    if flags.gang_scheduler:
        scheduler = gangs.SCHEDULERS[flags.gang_scheduler]
        scheduler.mark(metadata, job.name)
        spec["schedulerName"] = scheduler.scheduler_names[0]
    return template


def _launcher_env(job: MPIJob) -> list[Object]:
    hosts, ssh_flag = ssh.HOST_FILE, ssh.RETRY_FLAG
    slots = job.spec.get("slotsPerWorker", 1)
    by_implementation = {
        "OpenMPI": ssh.open_mpi_env(slots),
        "Intel": decisions.env(
            I_MPI_HYDRA_HOST_FILE=hosts,
            I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=ssh_flag,
            I_MPI_PERHOST=slots,
        ),
        "MPICH": decisions.env(HYDRA_HOST_FILE=hosts, HYDRA_LAUNCH_EXTRA_ARGS=ssh_flag),
    }
    env = by_implementation[job.spec["mpiImplementation"]]
    if job.launcher_is_worker:
        return env
    return env + decisions.env(NVIDIA_VISIBLE_DEVICES="", NVIDIA_DRIVER_CAPABILITIES="")

"""The plugins of a Volcano Job, which give its pods their peers' names, ranks and SSH keys."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping

from fake_apiserver._job_framework import decisions, resources, ssh
from fake_apiserver._job_kinds.volcano import model
from fake_apiserver._machinery.objects import Object

_DEFAULTS: Mapping[str, Mapping[str, str]] = {
    "mpi": {"master": "master", "worker": "worker"},
    "pytorch": {"master": "master", "worker": "worker", "port": "23456"},
    "ray": {"head": "head", "worker": "worker"},
    "ssh": {"ssh-key-file-path": "/root/.ssh"},
    "svc": {"publish-not-ready-addresses": "false", "inject-hosts-env": "true"},
    "tensorflow": {role: role for role in ("ps", "worker", "chief", "evaluator")}
    | {"port": "2222"},
}


def problems(job: model.Job) -> Iterator[str]:
    for name in sorted(job.plugins.keys() - _PLUGINS.keys()):
        yield f"unable to find job plugin: {name}"
    if "mpi" in job.plugins and _options(job, "mpi")["master"] not in job.tasks:
        yield "The specified mpi master task was not found"


def apply(job: model.Job, task: model.Task, index: int, pod_spec: Object) -> None:
    """Changes `pod_spec` as each of the job's plugins would."""
    containers = [*pod_spec.get("initContainers", ()), *pod_spec["containers"]]
    for name in sorted(job.plugins):
        env = _PLUGINS[name](job, task, index)
        for container in containers if env else ():
            container["env"] = [*container.get("env", ()), *env]
    if "svc" in job.plugins:
        pod_spec["hostname"] = pod_spec.get("hostname") or job.pod_name(task, index)
        pod_spec["subdomain"] = pod_spec.get("subdomain") or job.name
        volume = {"name": f"{job.name}-svc", "configMap": {"name": f"{job.name}-svc"}}
        decisions.mount(pod_spec, volume, "/etc/volcano", containers)
    if "ssh" in job.plugins:
        name, path = f"{job.name}-ssh", _options(job, "ssh")["ssh-key-file-path"]
        decisions.mount(pod_spec, ssh.volume(name, name, path), path, containers)


def sync(job: model.Job, snapshot: decisions.Snapshot) -> Iterator[decisions.Write]:
    """Yields the writes for the objects that the plugins need."""
    owned = snapshot.children
    if "ssh" in job.plugins and not owned[resources.SECRETS]:
        yield decisions.Create(resources.SECRETS, ssh.secret(job.obj, f"{job.name}-ssh"))
    if "svc" not in job.plugins:
        return
    wanted = host_lists(job)
    known = owned[resources.CONFIG_MAPS].get(wanted["metadata"]["name"])
    yield from decisions.converge(resources.CONFIG_MAPS, wanted, known)
    if not owned[resources.SERVICES]:
        yield decisions.Create(resources.SERVICES, service(job), may_exist=True)


def host_lists(job: model.Job) -> Object:
    data = {}
    for task in job.tasks.values():
        hosts, key = _hosts(job, task), task.name.replace("-", "_")
        data[f"{key}.host"] = "\n".join(hosts)
        data[f"VC_{key.upper()}_HOSTS"] = ",".join(hosts)
        data[f"VC_{key.upper()}_NUM"] = str(len(hosts))
    return decisions.child_of(job.obj, resources.CONFIG_MAPS, f"{job.name}-svc") | {"data": data}


def service(job: model.Job) -> Object:
    is_early = _options(job, "svc")["publish-not-ready-addresses"] == "true"
    spec = {"clusterIP": "None", "selector": {f"{model.PREFIX}/job-name": job.name}}
    head = decisions.child_of(job.obj, resources.SERVICES, job.name)
    return head | {"spec": spec | {"publishNotReadyAddresses": is_early}}


def serves(job: model.Job, task_name: str) -> bool:
    """Tells whether a task runs until it is stopped."""
    roles = (("mpi", "worker"), ("tensorflow", "ps"), ("ray", "head"), ("ray", "worker"))
    named = (_options(job, plugin)[role] for plugin, role in roles if plugin in job.plugins)
    return task_name in ("ps", *named)


def _options(job: model.Job, plugin: str) -> Mapping[str, str]:
    """Reads Go's flags: `--name=value`, `--name value`, or `--name` for true."""
    options = dict(_DEFAULTS[plugin])
    for word, following in itertools.pairwise([*job.plugins[plugin], "-"]):
        if word.startswith("-"):
            name, _, value = word.lstrip("-").partition("=")
            options[name] = value or ("true" if following.startswith("-") else following)
    return options


def _hosts(job: model.Job, task: model.Task | None) -> list[str]:
    if task is None:
        return []
    spec = task.spec["template"]["spec"]
    names = [spec["hostname"]] if spec.get("hostname") else job.pod_names(task)
    return [f"{name}.{spec.get('subdomain') or job.name}" for name in names]


def _svc(job: model.Job, _task: model.Task, _index: int) -> list[Object]:
    if _options(job, "svc")["inject-hosts-env"] != "true":
        return []
    prefixes = [f"VC_{name.replace('-', '_').upper()}" for name in job.tasks]
    return [
        {"name": key, "valueFrom": {"configMapKeyRef": {"name": f"{job.name}-svc", "key": key}}}
        for key in (f"{prefix}_{what}" for prefix in prefixes for what in ("HOSTS", "NUM"))
    ]


def _pytorch(job: model.Job, task: model.Task, index: int) -> list[Object]:
    options = _options(job, "pytorch")
    master, worker = (job.tasks.get(options[role]) for role in ("master", "worker"))
    if not (hosts := _hosts(job, master)):
        return []  # As upstream, which only logs it.
    return decisions.env(
        MASTER_ADDR=hosts[0],
        MASTER_PORT=options["port"],
        WORLD_SIZE=sum(each.replicas for each in (master, worker) if each),
        RANK={options["master"]: 0, options["worker"]: index + 1}.get(task.name),
    )


def _tensorflow(job: model.Job, task: model.Task, index: int) -> list[Object]:
    if job.size <= 1:  # A lone pod is not distributed.
        return []
    options = _options(job, "tensorflow")
    roles = {options[role]: role for role in ("ps", "worker", "chief", "evaluator")}
    cluster = {
        role: [f"{host}:{options['port']}" for host in _hosts(job, job.tasks[name])]
        for name, role in roles.items()
        if name in job.tasks
    }
    config = {"cluster": cluster, "task": {"type": roles.get(task.name, task.name), "index": index}}
    return decisions.env(TF_CONFIG=json.dumps(config, separators=(",", ":")))


def _mpi(job: model.Job, task: model.Task, _index: int) -> list[Object]:
    options = _options(job, "mpi")
    if task.name != options["master"]:
        return []
    return decisions.env(MPI_HOST=",".join(_hosts(job, job.tasks.get(options["worker"]))))


# Each gives the variables of one pod.
_PLUGINS: Mapping[str, Callable[[model.Job, model.Task, int], list[Object]]] = {
    "env": lambda _job, _task, index: decisions.env(VK_TASK_INDEX=index, VC_TASK_INDEX=index),
    "svc": _svc,
    "pytorch": _pytorch,
    "tensorflow": _tensorflow,
    "mpi": _mpi,
    **dict.fromkeys(("ssh", "ray", "hcclrank"), lambda _job, _task, _index: []),
}

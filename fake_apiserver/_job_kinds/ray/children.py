"""The pods and the Service of a RayCluster, and the cluster and the submitter of a RayJob."""

import functools
from collections.abc import Iterator

from fake_apiserver._job_framework import decisions, outlook, resources
from fake_apiserver._job_kinds.ray import commands, model
from fake_apiserver._machinery import errors, objects
from fake_apiserver._machinery.objects import Object

_PORTS = {"client": 10001, "dashboard": 8265, "gcs-server": 6379, "metrics": 8080, "serve": 8000}
_AGENT_PORT = "dashboard-agent-listen-port"
_NODE_OPTIONS = {"metrics-export-port": str(_PORTS["metrics"]), _AGENT_PORT: "52365"}
_OVERWRITE_COMMAND = "ray.io/overwrite-container-cmd"
_SHELL = ["/bin/bash", "-c", "--"]
# A simulated submitter stands for the driver, so its exit is the job's and is not retried.
# A deletion's SIGTERM, 143, is, since a real driver would run on in the head.
_DRIVER_POLICY = [
    {"action": "Count", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
    {
        "action": "FailJob",
        "onExitCodes": {"operator": "NotIn", "values": [0, 143]},
    },
]


def foresee(job: Object, _lookup: resources.Lookup) -> Iterator[Object | outlook.Copies]:
    from fake_apiserver._job_kinds.ray import validation  # It loads YAML, which slows the start.

    name = job["metadata"]["name"]
    for problem in (*validation.name_problems(name), *validation.job_problems(job)):
        raise errors.bad_request(problem)
    if "rayClusterSpec" not in job["spec"]:
        return
    status = {"jobId": name, "rayClusterName": name}
    cluster = cluster_for(job, status)
    cluster["metadata"]["uid"] = job["metadata"]["uid"]
    yield from _nodes_and_service(cluster)
    if job["spec"]["submissionMode"] == "K8sJobMode":
        status["dashboardURL"] = dashboard(cluster)
        yield outlook.Copies("submitter", 1, lambda _: submitter(job, cluster, status))


def foresee_cluster(
    cluster: Object, _lookup: resources.Lookup
) -> Iterator[Object | outlook.Copies]:
    from fake_apiserver._job_kinds.ray import validation  # It loads YAML, which slows the start.

    for problem in validation.cluster_problems(cluster["spec"], cluster["metadata"]):
        raise errors.bad_request(problem)
    yield from _nodes_and_service(cluster)


def _nodes_and_service(cluster: Object) -> Iterator[Object | outlook.Copies]:
    def worker_of(group: Object, number: int) -> Object:
        return worker(cluster, group, *divmod(number, group.get("numOfHosts", 1)))

    yield outlook.Copies("head", 1, lambda _: head(cluster))
    for group in model.groups_of(cluster["spec"]):
        make = functools.partial(worker_of, group)
        yield outlook.Copies(group["groupName"], model.pods_of(group), make)
    yield head_service(cluster, cluster["metadata"]["name"])


def head_host(cluster: Object) -> str:
    namespace, name = objects.key_of(cluster)
    return f"{name}-head-svc.{namespace}.svc.cluster.local"


def dashboard(cluster: Object) -> str:
    return f"{head_host(cluster)}:{_dashboard_port(cluster['spec'])}"


def head_service(owner: Object, cluster_name: str) -> Object:
    selector = {model.CLUSTER_LABEL: cluster_name, model.TYPE_LABEL: "head"}
    ports = [{"name": name, "port": port} for name, port in _PORTS.items()]
    name = f"{owner['metadata']['name']}-head-svc"
    head = decisions.child_of(owner, resources.SERVICES, name, labels=selector | model.CREATED_BY)
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True}
    return head | {"spec": spec | {"selector": selector, "ports": ports}}


def head(cluster: Object) -> Object:
    params = {"head": "true", "dashboard-host": "0.0.0.0"}
    return _node(cluster, cluster["spec"]["headGroupSpec"], "head", params, {})


def worker(cluster: Object, group: Object, replica: int, host: int) -> Object:
    labels = {model.REPLICA_LABEL: str(replica)}
    if group.get("numOfHosts", 1) > 1:
        labels[model.HOST_LABEL] = str(host)
    address = f"{head_host(cluster)}:{_gcs_port(cluster)}"
    pod = _node(cluster, group, "worker", {"address": address}, labels)
    ray = pod["spec"]["containers"][0]
    waiter = {
        "name": "wait-gcs-ready",
        "image": ray.get("image", ""),
        "command": _SHELL,
        "args": [f"until ray health-check --address {address} 2>/dev/null; do sleep 5; done"],
        "env": ray["env"],
        "volumeMounts": ray["volumeMounts"],
    }
    pod["spec"].setdefault("initContainers", []).append(waiter)
    return pod


def cluster_for(job: Object, status: Object) -> Object:
    spec, metadata = objects.clone(job["spec"]["rayClusterSpec"]), job["metadata"]
    annotations = dict(metadata.get("annotations", {}))
    if job["spec"]["submissionMode"] == "SidecarMode":
        annotations[model.ONE_HEAD_ONLY] = "true"
        pod = spec["headGroupSpec"]["template"]["spec"]
        pod["restartPolicy"] = "Never"
        sidecar = _submitter_container(spec)
        _instruct(sidecar, job, status["jobId"], f"127.0.0.1:{_dashboard_port(spec)}")
        pod["containers"].append(sidecar)
    labels = metadata.get("labels", {}) | _origin(job)
    name = status["rayClusterName"]
    return decisions.child_of(
        job, model.RAY_CLUSTERS, name, labels=labels, annotations=annotations
    ) | {"spec": spec}


def submitter_template(job: Object, cluster_spec: Object) -> Object:
    usual = {"containers": [_submitter_container(cluster_spec)], "restartPolicy": "Never"}
    return job["spec"].get("submitterPodTemplate") or {"spec": usual}


def submitter(job: Object, cluster: Object, status: Object) -> Object:
    template = objects.clone(submitter_template(job, cluster["spec"]))
    _instruct(template["spec"]["containers"][0], job, status["jobId"], status["dashboardURL"])
    labels = _origin(job) | model.CREATED_BY
    watched = {resources.OPERATOR_LABEL: "rayjob-controller"}  # For the report of a real submitter.
    template.setdefault("metadata", {}).setdefault("labels", {}).update(labels | watched)
    retries = job["spec"].get("submitterConfig", {}).get("backoffLimit", 2)
    spec = {"backoffLimit": retries, "template": template}
    if template["spec"].get("restartPolicy") == "Never":
        spec["podFailurePolicy"] = {"rules": _DRIVER_POLICY}
    name = job["metadata"]["name"]
    return decisions.child_of(job, resources.JOBS, name, labels=labels) | {"spec": spec}


def _origin(job: Object) -> dict[str, str]:
    name = job["metadata"]["name"]
    return {"ray.io/originated-from-cr-name": name, "ray.io/originated-from-crd": "RayJob"}


def _submitter_container(cluster_spec: Object) -> Object:
    head_spec = cluster_spec["headGroupSpec"]["template"].get("spec", {})
    image = (head_spec.get("containers") or [{}])[0].get("image", "")
    amounts = {
        "limits": {"cpu": "1", "memory": "1Gi"},
        "requests": {"cpu": "500m", "memory": "200Mi"},
    }
    return {"name": model.SUBMITTER, "image": image, "resources": amounts}


def _instruct(container: Object, job: Object, job_id: str, address: str) -> None:
    if not container.get("command"):
        container.update(command=_SHELL, args=[commands.submit(job["spec"], job_id, address)])
    container["env"] = container.get("env", []) + decisions.env(
        PYTHONUNBUFFERED=1, RAY_DASHBOARD_ADDRESS=address, RAY_JOB_SUBMISSION_ID=job_id
    )


def _node(
    cluster: Object, group: Object, node_type: str, params: dict[str, str], labels: dict[str, str]
) -> Object:
    name, group_name = cluster["metadata"]["name"], group.get("groupName", "headgroup")
    template = objects.clone(group["template"])
    template.setdefault("metadata", {}).setdefault("labels", {}).update(
        labels
        | model.CREATED_BY
        | {model.CLUSTER_LABEL: name, model.TYPE_LABEL: node_type, model.GROUP_LABEL: group_name}
        | {"ray.io/is-ray-node": "yes", "ray.io/identifier": f"{name}-{node_type}"}
        | {"app.kubernetes.io/name": "kuberay"}
    )
    container = template["spec"]["containers"][0]
    start = commands.start(group, params | _NODE_OPTIONS)
    own = " ".join([*container.get("command", ()), *container.get("args", ())])
    annotations = cluster["metadata"].get("annotations", {})
    annotations = annotations | template["metadata"].get("annotations", {})
    if "ray start" not in own and annotations.get(_OVERWRITE_COMMAND, "").lower() != "true":
        script = " && ".join(filter(None, (own, f"ulimit -n 65536; {start}")))
        container.update(command=_SHELL, args=[script])
    container.setdefault("readinessProbe", _readiness_probe(group))
    if all(each.get("mountPath") != "/dev/shm" for each in container.get("volumeMounts", ())):
        volume = {"name": "shared-mem", "emptyDir": {"medium": "Memory"}}
        decisions.mount(template["spec"], volume, "/dev/shm", [container])
    host, port = "127.0.0.1" if node_type == "head" else head_host(cluster), _gcs_port(cluster)
    defaults = decisions.env(RAY_PORT=port, RAY_ADDRESS=f"{host}:{port}")
    given = {each.get("name") for each in container.get("env", ())}
    pod_name = {"fieldRef": {"fieldPath": "metadata.name"}}
    container["env"] = [
        *container.get("env", ()),
        *(each for each in defaults if each["name"] not in given),
        *decisions.env(
            FQ_RAY_IP=host,
            RAY_CLUSTER_NAME=name,
            RAY_CLUSTER_NAMESPACE=cluster["metadata"]["namespace"],
            RAY_NODE_TYPE_NAME=group_name,
            KUBERAY_GEN_RAY_START_CMD=start,
        ),
        {"name": "RAY_CLOUD_INSTANCE_ID", "valueFrom": pod_name},
    ]
    pod = decisions.pod_from(cluster, "", template)
    role = "head" if node_type == "head" else f"{group_name.lower()}-worker"
    pod["metadata"]["generateName"] = f"{name}-{role}-"
    return pod


def _readiness_probe(group: Object) -> Object:
    """Passes once the node has joined. KubeRay asks the same with wget, which may not be here."""
    port = group.get("rayStartParams", {}).get(_AGENT_PORT, "")
    number = int(port if port.isdecimal() else _NODE_OPTIONS[_AGENT_PORT])
    timing = {"initialDelaySeconds": 10, "periodSeconds": 5, "timeoutSeconds": 5}
    get = {"path": "/api/local_raylet_healthz", "port": number}
    return {"httpGet": get, "failureThreshold": 10, **timing}


def _gcs_port(cluster: Object) -> object:
    params = cluster["spec"]["headGroupSpec"].get("rayStartParams", {})
    return params.get("port", _PORTS["gcs-server"])


def _dashboard_port(cluster_spec: Object) -> object:
    ports = cluster_spec["headGroupSpec"]["template"]["spec"]["containers"][0].get("ports", ())
    named = {each.get("name"): each.get("containerPort") for each in ports}
    return named.get("dashboard", _PORTS["dashboard"])

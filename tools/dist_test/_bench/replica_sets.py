"""Workers and parameter servers as plain Pods, each behind a Service of its own name."""

import dataclasses
from collections.abc import Mapping

from dist_test._values import Object

_ROLES = ("worker", "ps")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplicaSet:
    """What TensorFlow's benchmark tooling ran.

    Attributes:
        prefix: Starts each name, and is the pods' label `name-prefix`.
        args: Become `--KEY=VALUE`, after the arguments that describe the cluster.
        volumes: From a volume's name to its path on the node and its path in the container.
        cluster_spec: Passes `--cluster_spec`, and not `--worker_hosts` and `--ps_hosts`.
        gpus: For each worker.
    """

    prefix: str
    image: str
    workers: int
    parameter_servers: int
    port: int = 5000
    args: Mapping[str, object] = dataclasses.field(default_factory=dict)
    env: Mapping[str, object] = dataclasses.field(default_factory=dict)
    volumes: Mapping[str, tuple[str, str]] = dataclasses.field(default_factory=dict)
    cluster_spec: bool = False
    load_balancer: bool = False
    gpus: int = 0

    def objects(self) -> list[Object]:
        return [
            obj
            for role in _ROLES
            for index in range(self._count(role))
            for obj in (self._pod(role, index), self._service(role, index))
        ]

    def _count(self, role: str) -> int:
        return self.workers if role == "worker" else self.parameter_servers

    def _metadata(self, role: str, index: int) -> Object:
        labels = {"name-prefix": self.prefix, "job": role, f"tf-{role}": str(index)}
        return {"name": f"{self.prefix}-{role}{index}", "labels": labels}

    def _addresses(self) -> dict[str, str]:
        hosts = {
            role: [f"{self.prefix}-{role}{i}:{self.port}" for i in range(self._count(role))]
            for role in _ROLES
        }
        if self.cluster_spec:
            return {"cluster_spec": ",".join(f"{r}|{';'.join(hosts[r])}" for r in _ROLES)}
        return {f"{role}_hosts": ",".join(hosts[role]) for role in _ROLES}

    def _pod(self, role: str, index: int) -> Object:
        args = {"job_name": role, "task_index": index, **self._addresses(), **self.args}
        container: Object = {
            "name": f"tf-{role}{index}",
            "image": self.image,
            "args": [f"--{name}={value}" for name, value in args.items()],
            "ports": [{"containerPort": self.port}],
        }
        # A replica that has restarted would spoil the measurement.
        spec: Object = {"restartPolicy": "Never", "containers": [container]}
        if self.env:
            container["env"] = [{"name": n, "value": str(v)} for n, v in self.env.items()]
        if self.gpus and role == "worker":
            container["resources"] = {"limits": {"nvidia.com/gpu": self.gpus}}
        for name, (on_node, in_container) in self.volumes.items():
            spec.setdefault("volumes", []).append({"name": name, "hostPath": {"path": on_node}})
            mount = {"name": name, "mountPath": in_container}
            container.setdefault("volumeMounts", []).append(mount)
        metadata = self._metadata(role, index)
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _service(self, role: str, index: int) -> Object:
        spec = {
            **({"type": "LoadBalancer"} if self.load_balancer else {}),
            "ports": [{"port": self.port, "targetPort": self.port}],
            # With the prefix, or two benchmarks at once would reach each other's replicas.
            "selector": self._metadata(role, index)["labels"],
        }
        metadata = self._metadata(role, index)
        return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}

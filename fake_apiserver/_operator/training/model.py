"""A kind of training job, and one job of it with the defaults filled in."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import resources
from fake_apiserver._operator.settings import Settings

_LABEL_PREFIX = "training.kubeflow.org"
ROLE_LABEL = f"{_LABEL_PREFIX}/job-role"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Kind:
    name: str
    specs_field: str
    roles: tuple[str, ...]  # In the order in which their pods are made.
    deciders: tuple[str, ...]  # The first of these that a job has decides its success.
    container: str
    port_name: str
    port: int
    environment: Callable[["Replica"], Sequence[Object]]
    restart_policy: str = "Never"
    # The restart policies under which the job outlives the loss of a whole pod.
    forgiving_policies: tuple[str, ...] = ("OnFailure", "Always", "ExitCode")
    # Whose pods are labelled as master; if the job has none of them, worker 0 may be.
    masters: tuple[str, ...] = ("Master",)
    worker_may_be_master: bool = False
    single_roles: tuple[str, ...] = ()  # Must have exactly one replica.
    required_role: str | None = None
    allows_other_roles: bool = False
    has_webhook: bool = True
    has_scale: bool = False

    @functools.cached_property
    def resource(self) -> resources.Resource:
        return resources.Resource("kubeflow.org/v1", self.name, f"{self.name.lower()}s")

    @property
    def controller_name(self) -> str:
        return f"{self.name.lower()}-controller"

    def canonical_role(self, spelling: str) -> str:
        return next((role for role in self.roles if role.lower() == spelling.lower()), spelling)


@dataclasses.dataclass(frozen=True)
class Role:
    """One replica type."""

    name: str
    replicas: int
    restart_policy: str
    template: Object
    ports: Sequence[Object]  # Of the kind's container, with the kind's own port among them.
    port: int

    @functools.cached_property
    def label(self) -> str:
        return self.name.lower()


class Job:
    """The defaults live here alone: like upstream, the operator never writes a spec."""

    def __init__(self, kind: Kind, obj: Object, settings: Settings) -> None:
        self.kind = kind
        self.obj = obj
        self.settings = settings
        self.name: str = obj["metadata"]["name"]
        self.namespace: str = obj["metadata"]["namespace"]
        self.spec: Object = obj["spec"]
        self.run_policy: Object = self.spec.get("runPolicy", {})
        specs = {
            kind.canonical_role(key): spec for key, spec in self.spec[kind.specs_field].items()
        }
        order = dict.fromkeys([*kind.roles, *sorted(specs)])
        self.roles: Mapping[str, Role] = {
            name: _role(kind, name, specs[name]) for name in order if name in specs
        }
        self.total_replicas = sum(role.replicas for role in self.roles.values())

    @property
    def decider(self) -> Role:
        return next(self.roles[r] for r in (*self.kind.deciders, *self.roles) if r in self.roles)

    def replicas_of(self, role_name: str) -> int:
        return self.roles[role_name].replicas if role_name in self.roles else 0

    def pod_name(self, role: Role, index: int) -> str:
        if role.name == "Launcher" and self.kind.name == "MPIJob":
            return f"{self.name}-launcher"
        return f"{self.name}-{role.label}-{index}".replace("/", "-")

    def pod_names(self, role: Role) -> list[str]:
        return [self.pod_name(role, index) for index in range(role.replicas)]

    def labels(self, role: Role | None = None, index: int | None = None) -> dict[str, str]:
        labels = {
            f"{_LABEL_PREFIX}/job-name": self.name,
            resources.OPERATOR_LABEL: self.kind.controller_name,
        }
        if role is not None:
            labels[f"{_LABEL_PREFIX}/replica-type"] = role.label
        if index is not None:
            labels[f"{_LABEL_PREFIX}/replica-index"] = str(index)
        return labels


@dataclasses.dataclass(frozen=True, slots=True)
class Replica:
    job: Job
    role: Role
    index: int

    @property
    def name(self) -> str:
        return self.job.pod_name(self.role, self.index)

    @property
    def is_master(self) -> bool:
        kind = self.job.kind
        if any(name in self.job.roles for name in kind.masters):
            return self.role.name in kind.masters
        return kind.worker_may_be_master and (self.role.name, self.index) == ("Worker", 0)


def _role(kind: Kind, name: str, spec: Object) -> Role:
    containers = spec["template"]["spec"]["containers"]
    main = next((c for c in containers if c["name"] == kind.container), containers[0])
    ports = list(main.get("ports", ()))
    own_port = next((port for port in ports if port.get("name") == kind.port_name), None)
    if own_port is None:
        own_port = {"name": kind.port_name, "containerPort": kind.port}
        ports.append(own_port)
    return Role(
        name=name,
        replicas=spec.get("replicas", 0 if (kind.name, name) == ("MPIJob", "Worker") else 1),
        restart_policy=spec.get("restartPolicy") or kind.restart_policy,
        template=spec["template"],
        ports=ports,
        port=own_port["containerPort"],
    )

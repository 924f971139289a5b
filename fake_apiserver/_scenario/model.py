"""A scenario: the rules for containers, the cluster's nodes and objects, and API faults."""

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from _dist_test_formats import documents, durations, errors
from fake_apiserver._machinery import names, quantities
from fake_apiserver._scenario.container_rules import Rule
from fake_apiserver._scenario.faults import ApiFault
from fake_apiserver._scenario.other_pods import LabelSelector, OtherPods
from fake_apiserver._scenario.outcomes import Duration
from fake_apiserver._scenario.replies import Reply

MOST_NODES = 5000
EVERY = "*"

_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_QUOTA_NAMES = (
    *("pods", "services", "services.nodeports", "services.loadbalancers", "configmaps", "secrets"),
    *("persistentvolumeclaims", "replicationcontrollers", "resourcequotas", "requests.storage"),
    *(side + name for side in ("", "requests.", "limits.") for name in _COMPUTE),
)
_OTHER_QUOTA_NAMES = re.compile(r"count/|(requests\.)?hugepages-|requests\..+/|.+\.storageclass\.")
_TAINT = re.compile(r"([^=:]+)(?:=([^=:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Member:
    """What sets one node of a group apart.

    Attributes:
        used: What pods that the scenario does not have take of it, by resource.
    """

    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    used: Mapping[str, str | int] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_quantities({name: str(amount) for name, amount in self.used.items()})
        _check_labels(self.labels)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Nodes:
    """A group of like nodes. Those that are not `members` are named `NAME-0`, `NAME-1` and so on.

    Attributes:
        gpus: Short for the resource `nvidia.com/gpu`.
        pods: How many pods fit on one node.
        resources: Further resources of each node, by name.
        taints: As kubectl spells them: `dedicated=ml:NoSchedule`.
        members: Nodes with names of their own. They are a part of `count`.
    """

    name: str = "node"
    count: int = 1
    cpu: str | float = 64
    memory: str | int = "256Gi"
    gpus: int = 0
    pods: int = 110
    resources: Mapping[str, str | int] = dataclasses.field(default_factory=dict)
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    taints: Sequence[str] = ()
    members: Mapping[str, Member] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 <= self.count <= MOST_NODES:
            raise ValueError(f"count must be from 0 to {MOST_NODES}, not {self.count!r}")
        _check("name", self.name, names.dns_label(f"{self.name}-{self.count}"))
        _check_quantities(self._capacity)
        _check_labels(self.labels)
        if len(self.members) > self.count:
            raise ValueError(f"count is {self.count}, but there are {len(self.members)} members")
        for name in self.members:
            _check("node name", name, names.dns_subdomain(name))
        for taint in self._parsed_taints:
            _check("taint", taint["key"], _label_problems(taint["key"], taint.get("value", "")))

    @property
    def _capacity(self) -> dict[str, str]:
        amounts = {"cpu": self.cpu, "memory": self.memory, "pods": self.pods}
        amounts |= {"ephemeral-storage": "1Ti", **self.resources}
        if self.gpus:
            amounts["nvidia.com/gpu"] = self.gpus
        return {name: str(amount) for name, amount in amounts.items()}

    @property
    def _parsed_taints(self) -> list[dict[str, str]]:
        taints = [self.taints] if isinstance(self.taints, str) else self.taints
        return [_parse_taint(taint) for taint in taints]

    def _each_node(self) -> Iterator[tuple[str, "Nodes"]]:
        """Yields each node's name, if it has one, and a group of nodes just like it."""
        for name, member in self.members.items():
            free = self._capacity
            for resource in free.keys() & member.used.keys():
                left = quantities.subtract(free[resource], str(member.used[resource]))
                free[resource] = left if quantities.parse(left) > 0 else "0"
            labels = {**self.labels, **member.labels}
            yield name, Nodes(name=self.name, resources=free, labels=labels, taints=self.taints)
        for _ in range(self.count - len(self.members)):
            yield "", self


@dataclasses.dataclass(frozen=True)
class Quota:
    """A ResourceQuota: `Quota({"pods": 0})`. With no namespace, each namespace gets it."""

    hard: Mapping[str, str | float]
    _: dataclasses.KW_ONLY
    namespace: str | None = None
    name: str = "quota"

    def __post_init__(self) -> None:
        _check("name", self.name, names.dns_subdomain(self.name))
        if self.namespace is not None:
            _check("namespace", self.namespace, names.dns_label(self.namespace))
        _check_quantities({name: str(amount) for name, amount in self.hard.items()})
        for name in self.hard:
            if name not in _QUOTA_NAMES and not _OTHER_QUOTA_NAMES.match(name):
                choices = [f"requests.{name}"] if "/" in name else _QUOTA_NAMES
                raise ValueError(f"no quota counts {name!r}; {errors.suggestion(name, choices)}")


@dataclasses.dataclass(frozen=True)
class Queue:
    """A queue of Kueue's, in every namespace: `Queue("research", full_for="2h")`.

    Attributes:
        quota: What its jobs may ask for together. Any other resource is unlimited.
        full_for: How long each job waits before there is room for it.
        preempt_after: How long after its admission each job is preempted.
        times: How often one job is.
        back_after: How long it then waits.
    """

    name: str
    _: dataclasses.KW_ONLY
    quota: Mapping[str, str | float] = dataclasses.field(default_factory=dict)
    full_for: Duration = 0
    preempt_after: Duration | None = None
    times: int = 1
    back_after: Duration = "1m"

    def __post_init__(self) -> None:
        _check("name", self.name, names.dns_label(self.name))
        _check_quantities({name: str(amount) for name, amount in self.quota.items()})
        for duration in (self.full_for, self.preempt_after or 0, self.back_after):
            durations.parse(duration)
        if self.times < 1:
            raise ValueError(f"times must be at least 1, not {self.times!r}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Shortage:
    """A spell in which no new pod finds room: `Shortage(lasts="20m")`.

    Attributes:
        lasts: By default, for ever.
        skip: How many pods are made before the one with which it begins.
    """

    lasts: Duration | None = None
    skip: int = 0

    def __post_init__(self) -> None:
        durations.parse(self.lasts or 0)
        _check_skip(self.skip)


@dataclasses.dataclass(frozen=True)
class Deletion:
    """Someone else deletes one object, with all it owns: `Deletion("pytorchjobs", after="1h")`.

    Attributes:
        resource: The plural, with or without its group.
        name: `*` and `?` are wildcards.
        after: How long after its creation.
        skip: How many matching objects are spared first.
    """

    resource: str
    _: dataclasses.KW_ONLY
    name: str = "*"
    after: Duration = 0
    skip: int = 0

    def __post_init__(self) -> None:
        durations.parse(self.after)
        _check_skip(self.skip)


@dataclasses.dataclass(frozen=True)
class Image:
    """What stands in for an image on this machine, when containers run as processes.

    Attributes:
        image: The image, with or without its tag; `*` and `?` are wildcards.
        command: Its ENTRYPOINT, for a container that has no `command`.
        args: Its CMD, for a container that has neither `command` nor `args`.
        workdir: The folder of this machine in which it starts.
        paths: Paths in the container, and the paths of this machine to put in their place.
        env: Its ENV.
    """

    image: str
    _: dataclasses.KW_ONLY
    command: Sequence[str] = ()
    args: Sequence[str] = ()
    workdir: str | os.PathLike[str] | None = None
    paths: Mapping[str, str | os.PathLike[str]] = dataclasses.field(default_factory=dict)
    env: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.command, str) or isinstance(self.args, str):
            raise TypeError('command and args are lists of words: ["python", "train.py"]')
        for path in self.paths:
            if not path.startswith("/") or not path.strip("/"):
                raise ValueError(f"paths: {path!r} must be an absolute path below /")


@dataclasses.dataclass(frozen=True, kw_only=True)
class StorageCapacity:
    """The fields of a CSIStorageCapacity."""

    node_topology: LabelSelector
    capacity: str = ""
    maximum_volume_size: str = ""

    def __post_init__(self) -> None:
        for amount in filter(None, (self.capacity, self.maximum_volume_size)):
            quantities.parse(amount)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Snapshot:
    """How much of a real cluster a scenario shows. Whatever it does not show is assumed.

    Attributes:
        listed: By resource, such as "secrets": the namespaces of which the scenario has all
            its objects, or "*".
        kinds: By apiVersion, the kinds that the cluster serves, or "*".
        policies: The names of its admission webhooks and policies, which are not modelled.
        pods: The pods that are on its nodes. None if only the room that they take is known.
        storage: By StorageClass, the room for new volumes. Other classes have no limit.
    """

    listed: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    kinds: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    policies: Sequence[str] = ()
    pods: Sequence[OtherPods] | None = None
    storage: Mapping[str, Sequence[StorageCapacity]] = dataclasses.field(default_factory=dict)

    def lists(self, resource: str, namespace: str = "") -> bool:
        places = self.listed.get(resource, ())
        return EVERY in places or namespace in places

    def serves(self, api_version: str, kind: str) -> bool:
        served = self.kinds.get(api_version, ())
        return not self.kinds or EVERY in served or kind in served


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scenario:
    """Everything that a cluster is told to do.

    Attributes:
        nodes: With none, there is room for every pod.
        objects: What exists from the start: whole objects, or names such as "secret/hf-token".
            With no namespace of its own, each namespace gets one.
        namespace: The namespace of the cluster's kubeconfig. It exists from the start.
        schedulers: Further values of `schedulerName` that the default scheduler answers to.
        max_processes: How many containers may run as processes at one time.
        isolate_pods: Whether those get Linux namespaces, where the system allows it.
        nccl_on_gloo: Whether their PyTorch uses gloo and the CPU when it asks for nccl and CUDA.
        run_time: How long a pod's main container runs if it is simulated and no rule ends it.
    """

    rules: Sequence[Rule] = ()
    nodes: Sequence[Nodes] = ()
    quotas: Sequence[Quota] = ()
    queues: Sequence[Queue] = ()
    objects: Sequence[str | Mapping[str, Any] | documents.Node] = ()
    namespace: str = "default"
    snapshot: Snapshot | None = None
    faults: Sequence[ApiFault] = ()
    images: Sequence[Image] = ()
    schedulers: Sequence[str] = ()
    max_processes: int = 64
    isolate_pods: bool = True
    nccl_on_gloo: bool = False
    seed: int = 0
    replies: Sequence[Reply] = ()
    run_time: Duration = 1
    shortages: Sequence[Shortage] = ()
    deletions: Sequence[Deletion] = ()

    def __post_init__(self) -> None:
        shapes = {
            "rules": Rule,
            "replies": Reply,
            "nodes": Nodes,
            "quotas": Quota,
            "queues": Queue,
            "faults": ApiFault,
            "shortages": Shortage,
            "deletions": Deletion,
        }
        for key, shape in {**shapes, "images": Image, "schedulers": str}.items():
            given = getattr(self, key)
            if not isinstance(given, list | tuple) or not all(isinstance(e, shape) for e in given):
                raise TypeError(f"{key} is a list of {shape.__name__}, not {given!r}")
        if not isinstance(self.objects, list | tuple):
            raise TypeError(f"objects is a list of objects and names, not {self.objects!r}")
        _check("namespace", self.namespace, names.dns_label(self.namespace))
        durations.parse(self.run_time)
        if self.max_processes < 1:
            raise ValueError(f"max_processes must be at least 1, not {self.max_processes!r}")
        _check_unique("groups of nodes", [group.name for group in self.nodes])
        _check_unique("nodes", [name for group in self.nodes for name in group.members])
        _check_unique("quotas", [quota.name for quota in self.quotas])
        _check_unique("queues", [queue.name for queue in self.queues])
        if sum(group.count for group in self.nodes) > MOST_NODES:
            raise ValueError(f"the limit is {MOST_NODES} nodes in all")


def _parse_taint(text: str) -> dict[str, str]:
    if not (match := _TAINT.fullmatch(text)):
        raise ValueError(f"{text!r} is not a taint; write one like dedicated=ml:NoSchedule")
    parts = zip(("key", "value", "effect"), match.groups(), strict=True)
    return {key: part for key, part in parts if part}


def _label_problems(key: str, value: str) -> Sequence[str]:
    return [*names.qualified_name(key), *names.label_value(value)]


def _check(what: str, value: str, problems: Sequence[str]) -> None:
    if problems:
        raise ValueError(f"{what} {value!r} is invalid: {problems[0]}")


def _check_skip(skip: int) -> None:
    if skip < 0:
        raise ValueError("skip must not be negative")


def _check_labels(labels: Mapping[str, str]) -> None:
    for key, value in labels.items():
        _check("label", f"{key}={value}", _label_problems(key, value))


def _check_quantities(amounts: Mapping[str, str]) -> None:
    for name, amount in amounts.items():
        _check("resource", name, names.qualified_name(name))
        try:
            is_amount = quantities.parse(amount) >= 0
        except ValueError:
            is_amount = False
        if not is_amount:
            raise ValueError(f"{name}: {amount!r} is not an amount; write one like 4, 500m or 32Gi")
        if not name.endswith((*_COMPUTE, "storage")) and quantities.parse(amount).denominator != 1:
            raise ValueError(f"{name}: {amount!r} must be a whole number")


def _check_unique(what: str, given: Sequence[str]) -> None:
    seen = set()
    for name in given:
        if name in seen:
            raise ValueError(f"two {what} are named {name!r}; give each a name of its own")
        seen.add(name)

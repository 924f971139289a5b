"""What a decision is made from, and what it asks for. Nothing here does I/O."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from fake_apiserver._job_framework.resources import OPERATOR_LABEL, PODS, ApiResource, Lookup
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object


@dataclasses.dataclass(frozen=True, kw_only=True)
class OperatorFlags:
    """The command-line flags of the operator."""

    gang_scheduler: str | None = None  # A key of `gangs.SCHEDULERS`.
    # Those that jobs may ask for by name, although the operator gives no other job to them.
    further_gang_schedulers: tuple[str, ...] = ()
    # If not, a job may name any queue for as long as no queue has been created.
    are_queues_described: bool = False
    init_container_image: str = "alpine:3.10"  # Waits in PyTorch workers for the master's name.
    kubectl_delivery_image: str = "kubeflow/kubectl-delivery:latest"
    cluster_domain: str = ""  # Appended to the host names in TF_CONFIG.
    is_local: bool = False  # Containers really run, so nothing may be taken to have run.

    @property
    def gang_schedulers(self) -> list[str]:
        return [*dict.fromkeys(filter(None, (self.gang_scheduler, *self.further_gang_schedulers)))]


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """One object and what it owns, at one moment. None of it may be changed."""

    obj: Object
    children: Mapping[ApiResource, Mapping[str, Object]]  # By resource, then by name.
    now: float
    lookup: Lookup
    owned_by: Callable[[ApiResource, Object], Mapping[str, Object]]  # A child's own children.
    flags: OperatorFlags


@dataclasses.dataclass(frozen=True, slots=True)
class JobEvent:
    """An Event on the object that is being decided about."""

    reason: str
    message: str
    warning: bool = False
    # For a lasting state, which each reconcile finds again: it is recorded once for this key.
    once_per: str | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class Create:
    resource: ApiResource
    obj: Object
    done: JobEvent | None = None
    failure_reason: str = "FailedCreate"
    may_exist: bool = False  # An existing object of this name is no error.
    failure_prefix: str = "Error creating"


@dataclasses.dataclass(frozen=True, slots=True)
class Replace:
    resource: ApiResource
    obj: Object
    done: JobEvent | None = None
    failure_reason: str = "FailedUpdate"
    subresource: str = ""
    failure_prefix: str = "Error updating"


@dataclasses.dataclass(frozen=True, slots=True)
class Delete:
    resource: ApiResource
    obj: Object
    done: JobEvent | None = None
    failure_reason: str = "FailedDelete"
    propagation: str = "Background"
    failure_prefix: str = "Error deleting"


Write: TypeAlias = Create | Replace | Delete


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decision:
    """Carried out in this order, up to the first refusal: status, events, writes.

    The status goes first because its write fails if the object has changed meanwhile.
    """

    status: Object | None = None
    events: Sequence[JobEvent] = ()
    writes: Iterable[Write] = ()
    wake_at: float | None = None


def controller_name(kind: str) -> str:
    return f"{kind.lower()}-controller"


def not_modelled(feature: str) -> JobEvent:
    """Returns the Event that a client prints beside the verdict."""
    note = f"dist-test does not model {feature}."
    return JobEvent("NotModelled", note, warning=True, once_per=note)


def child_of(owner: Object, resource: ApiResource, name: str, **metadata: Any) -> Object:
    """Starts an object that `owner` controls. Empty parts of its metadata are left out."""
    if resource.label:
        labels = metadata.get("labels") or {}
        metadata["labels"] = {OPERATOR_LABEL: controller_name(owner["kind"]), **labels}
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {
            "name": name,
            "namespace": owner["metadata"]["namespace"],
            **{key: value for key, value in metadata.items() if value},
            "ownerReferences": [objects.controller_reference(owner)],
        },
    }


def pod_from(owner: Object, name: str, template: Object) -> Object:
    kept = {k: template.get("metadata", {}).get(k) for k in ("labels", "annotations", "finalizers")}
    return child_of(owner, PODS, name, **kept) | {"spec": template["spec"]}


def mount(pod_spec: Object, volume: Object, path: str, containers: Iterable[Object]) -> None:
    """Adds a volume to a pod, and mounts it in some of its containers."""
    pod_spec.setdefault("volumes", []).append(volume)
    for container in containers:
        container.setdefault("volumeMounts", []).append({"name": volume["name"], "mountPath": path})


def deletions(
    resource: ApiResource, doomed: Iterable[Object], propagation: str = "Background"
) -> Iterator[Delete]:
    staying = (obj for obj in doomed if not objects.is_deleting(obj))
    return (Delete(resource, obj, propagation=propagation) for obj in staying)


def converge(resource: ApiResource, wanted: Object, existing: Object | None) -> list[Write]:
    """Returns the write, if any, after which a child has the wanted content."""
    if existing is None:
        return [Create(resource, wanted)]
    content = {key: value for key, value in wanted.items() if key != "metadata"}
    if all(existing.get(key) == value for key, value in content.items()):
        return []
    return [Replace(resource, {**existing, **content})]


def env(**values: object) -> list[Object]:
    """Returns an entry of a container's `env` for each value that is not None."""
    return [{"name": name, "value": str(v)} for name, v in values.items() if v is not None]


def env_from_field(name: str, field_path: str) -> Object:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": field_path}}}

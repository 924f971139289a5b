"""What is wrong with a training job, in the words of upstream's webhooks and controllers."""

from collections.abc import Iterator

from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import webhooks
from fake_apiserver._operator.training import kinds
from fake_apiserver._operator.training.model import Kind

THIS_OPERATOR = "kubeflow.org/training-operator"
_MANAGERS = (THIS_OPERATOR, "kueue.x-k8s.io/multikueue")
_MANAGED_BY = "spec.runPolicy.managedBy"
_MOST_REPLICAS = 50_000


def admit(kind: Kind, job: Object, old: Object | None) -> None:
    """Refuses an invalid job, as the webhook of its kind does."""
    found = list(problems(kind, job))
    if old is not None and kind is not kinds.JAX and _manager(job) != _manager(old):
        found.insert(0, fields.immutable(_MANAGED_BY, _manager(job)))
    webhooks.deny_if_any(f"validator.{kind.name.lower()}.training-operator.kubeflow.org", found)


def _manager(job: Object) -> str | None:
    manager: str | None = job.get("spec", {}).get("runPolicy", {}).get("managedBy")
    return manager


def problems(kind: Kind, job: Object) -> Iterator[FieldError]:
    name, spec = job["metadata"]["name"], job.get("spec", {})
    if kind is not kinds.MPI and (faults := names.dns_1035_label(name)):
        yield fields.invalid("metadata.name", name, f"should match: {','.join(faults)}")
    if kind.has_webhook and kind is not kinds.JAX and _manager(job) not in (None, *_MANAGERS):
        yield fields.not_supported(_MANAGED_BY, _manager(job), _MANAGERS)
    path, specs = f"spec.{kind.specs_field}", spec.get(kind.specs_field) or {}
    if kind is kinds.PYTORCH and "elasticPolicy" in spec:
        yield from _elastic_problems(spec, path)
    if not specs:
        yield fields.required(path, "must be required")
    for role, role_spec in specs.items():
        yield from _role_problems(kind, role, role_spec or {}, f"{path}[{role}]")
    roles = [kind.canonical_role(role).lower() for role in specs]
    if kind is kinds.TF and "chief" in roles and "master" in roles:
        yield fields.forbidden(path, "must not have more than 1 Chief or Master role")
    if len(set(roles)) < len(roles):
        yield fields.forbidden(path, "must not have two roles that differ only in case")
    if kind.required_role and kind.required_role not in specs:
        yield fields.required(f"{path}[{kind.required_role}]", "must be present")


def _elastic_problems(spec: Object, path: str) -> Iterator[FieldError]:
    if "Worker" not in spec.get(kinds.PYTORCH.specs_field, ()):
        yield fields.required(f"{path}[Worker]", "must be configured if elastic policy is used")
    if "nProcPerNode" in spec["elasticPolicy"] and "nprocPerNode" in spec:
        detail = "must not be used with spec.nprocPerNode"
        yield fields.forbidden("spec.elasticPolicy.nProcPerNode", detail)


def _role_problems(kind: Kind, role: str, spec: Object, path: str) -> Iterator[FieldError]:
    if not kind.allows_other_roles and role not in kind.roles:
        yield fields.not_supported(path, role, sorted(kind.roles))
    containers = spec.get("template", {}).get("spec", {}).get("containers") or []
    yield from _container_problems(kind, containers, f"{path}.template.spec.containers")
    count = spec.get("replicas")
    if role in kind.single_roles:
        if count != 1 and (count is not None or kind.has_webhook):
            yield fields.forbidden(f"{path}.replicas", "must be 1")
    elif count is not None and count < (least := 1 if kind is kinds.PYTORCH else 0):
        yield fields.forbidden(f"{path}.replicas", f"must be at least {least}")
    elif count is not None and count > _MOST_REPLICAS:
        detail = f"dist-test's operator runs at most {_MOST_REPLICAS} replicas of a role"
        yield fields.forbidden(f"{path}.replicas", detail)


def _container_problems(kind: Kind, containers: list[Object], path: str) -> Iterator[FieldError]:
    if not containers:
        yield fields.required(path, "must be specified")
    for position, container in enumerate(containers):
        if not container.get("image"):
            yield fields.required(f"{path}[{position}].image", "must be required")
    if kind is not kinds.MPI and all(c.get("name") != kind.container for c in containers):
        name = fields.quote(kind.container) if kind is kinds.PADDLE else kind.container
        yield fields.required(path, f"must have at least one container with name {name}")

"""Checks a pod's containers of all three sorts."""

from collections.abc import Iterable, Mapping

from fake_apiserver._kinds import checks
from fake_apiserver._kinds.pods import defaults, environment, mounts, probes, resources, security
from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.objects import Object

_PULL_POLICIES = ("Always", "IfNotPresent", "Never")
_MESSAGE_POLICIES = ("File", "FallbackToLogsOnError")
_NOT_FOR_EPHEMERAL = (
    *("ports", "resources", "resizePolicy", "restartPolicy"),
    *(*defaults.PROBES, "lifecycle"),
)


def check(path: str, spec: Object, volumes: Mapping[str, Object]) -> checks.Errors:
    if not spec["containers"]:
        yield fields.required(f"{path}.containers")
    seen: set[str] = set()
    for container, at in checks.each(spec, "containers", path):
        yield from _common(at, container, spec, volumes)
        if checks.is_repeat(container["name"], seen):
            yield fields.duplicate(f"{at}.name", container["name"])
        yield from probes.check(at, container, spec)
    yield from _host_port_conflicts(checks.each(spec, "containers", path))
    if "initContainers" in spec:
        yield from _init_containers(path, spec, volumes, seen)
    if "ephemeralContainers" in spec:
        yield from _ephemeral_containers(path, spec, volumes, seen)


def check_image_padding(path: str, container: Object) -> checks.Errors:
    """Applies to pods alone: a template with this fault is accepted, and its pods are not."""
    image = container.get("image", "")
    if image != image.strip():
        yield fields.invalid(f"{path}.image", image, "must not have leading or trailing whitespace")


def _init_containers(
    path: str, spec: Object, volumes: Mapping[str, Object], seen: set[str]
) -> checks.Errors:
    for container, at in checks.each(spec, "initContainers", path):
        yield from _common(at, container, spec, volumes)
        if container["name"] and checks.is_repeat(container["name"], seen):
            yield fields.duplicate(f"{at}.name", container["name"])
        yield from _host_port_conflicts([(container, f"{path}.initContainers[0]")])
        if container.get("restartPolicy") == "Always":
            yield from probes.check(at, container, spec)
        else:
            yield from probes.forbid(at, container)


def _ephemeral_containers(
    path: str, spec: Object, volumes: Mapping[str, Object], seen: set[str]
) -> checks.Errors:
    targets = frozenset(seen)
    detail = "cannot be set for an Ephemeral Container"
    for container, at in checks.each(spec, "ephemeralContainers", path):
        yield from _common(at, container, spec, volumes)
        yield from check_image_padding(at, container)
        if checks.is_repeat(container["name"], seen):
            yield fields.duplicate(f"{at}.name", container["name"])
        if (target := container.get("targetContainerName")) and target not in targets:
            yield fields.not_found(f"{at}.targetContainerName", target)
        for key in filter(container.get, _NOT_FOR_EPHEMERAL):
            yield fields.forbidden(f"{at}.{key}", detail)
        for mount, mount_path in checks.each(container, "volumeMounts", at):
            for key in filter(mount.get, ("subPath", "subPathExpr")):
                yield fields.forbidden(f"{mount_path}.{key}", detail)


def _common(
    path: str, container: Object, spec: Object, volumes: Mapping[str, Object]
) -> checks.Errors:
    yield from checks.required_name(f"{path}.name", container["name"], names.dns_label)
    if "image" not in container:
        yield fields.required(f"{path}.image")
    if (policy := container["terminationMessagePolicy"]) not in _MESSAGE_POLICIES:
        yield fields.not_supported(f"{path}.terminationMessagePolicy", policy, _MESSAGE_POLICIES)
    if "ports" in container:
        yield from _ports(path, container)
    yield from environment.check(path, container)
    yield from mounts.check(path, container, volumes)
    if (policy := container["imagePullPolicy"]) not in _PULL_POLICIES:
        yield fields.not_supported(f"{path}.imagePullPolicy", policy, _PULL_POLICIES)
    if container["resources"]:
        yield from resources.check_container(f"{path}.resources", container["resources"], spec)
    if "resizePolicy" in container:
        yield from _resize_policy(f"{path}.resizePolicy", container["resizePolicy"], spec)
    if context := container.get("securityContext"):
        yield from security.check_container(f"{path}.securityContext", context, spec)


def _ports(path: str, container: Object) -> checks.Errors:
    seen: set[str] = set()
    for port, at in checks.each(container, "ports", path):
        if problems := checks.named(f"{at}.name", port.get("name"), names.port_name):
            yield from problems
        elif "name" in port and checks.is_repeat(port["name"], seen):
            yield fields.duplicate(f"{at}.name", port["name"])
        yield from checks.present(port, at, "containerPort")
        yield from checks.port_number(f"{at}.containerPort", port["containerPort"] or None)
        yield from checks.port_number(f"{at}.hostPort", port.get("hostPort"))
        yield from checks.one_of(f"{at}.protocol", port["protocol"], checks.PROTOCOLS)


def _host_port_conflicts(containers: Iterable[tuple[Object, str]]) -> checks.Errors:
    seen: set[str] = set()
    for container, path in containers:
        for port, at in checks.each(container, "ports", path):
            if "hostPort" in port:
                key = f"{port['protocol']}/{port.get('hostIP', '')}/{port['hostPort']}"
                if checks.is_repeat(key, seen):
                    yield fields.duplicate(f"{at}.hostPort", key)


def _resize_policy(path: str, policies: Iterable[Object], spec: Object) -> checks.Errors:
    seen: set[str] = set()
    for index, policy in enumerate(policies):
        name, restart = policy["resourceName"], policy["restartPolicy"]
        if checks.is_repeat(name, seen):
            yield fields.duplicate(f"{path}[{index}]", name)
        yield from checks.required_one_of(path, name, ("cpu", "memory"))
        yield from checks.required_one_of(path, restart, ("NotRequired", "RestartContainer"))
        if spec["restartPolicy"] == "Never" and restart != "NotRequired":
            detail = "must be 'NotRequired' when `restartPolicy` is 'Never'"
            yield fields.invalid(path, restart, detail)

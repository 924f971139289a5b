"""The annotations that named seccomp and AppArmor profiles before pods had fields for them."""

from collections.abc import Iterator, Mapping

from fake_apiserver._kinds import base, checks
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.objects import Object

_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
_POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
_CONTAINER_SECCOMP = "container.seccomp.security.alpha.kubernetes.io/"
_LOCALHOST = "localhost/"
_TYPES = {"runtime/default": "RuntimeDefault", "unconfined": "Unconfined"}


def check(path: str, annotations: Mapping[str, str], spec: Object) -> checks.Errors:
    for key, value in annotations.items():
        if key == _POD_SECCOMP or key.startswith(_CONTAINER_SECCOMP):
            if value.startswith(_LOCALHOST):
                yield from checks.descending_path(f"{path}.{key}", value.removeprefix(_LOCALHOST))
            elif value not in (*_TYPES, "docker/default"):
                yield fields.invalid(f"{path}.{key}", value, "must be a valid seccomp profile")
    for key, value in annotations.items():
        if key.startswith(_APP_ARMOR):
            name = key.removeprefix(_APP_ARMOR)
            if all(container["name"] != name for container in _containers(spec)):
                yield fields.invalid(f"{path}[{key}]", name, "container not found")
            if value and _profile(value) is None:
                detail = f"invalid AppArmor profile name: {fields.quote(value)}"
                yield fields.invalid(f"{path}[{key}]", value, detail)


def copy_to_fields(pod: Object) -> None:
    for container, _, profile in _differing_from_the_pod(pod):
        if profile:
            container.setdefault("securityContext", {}).setdefault("appArmorProfile", profile)


def advise(pod: Object, prefix: str) -> Iterator[str]:
    for _, key, _ in _differing_from_the_pod(pod):
        yield (
            f"{prefix}metadata.annotations[{key}]: deprecated since v1.30; "
            'use the "appArmorProfile" field instead'
        )


def _differing_from_the_pod(pod: Object) -> Iterator[tuple[Object, str, Object | None]]:
    """Yields each container that an annotation gives its own profile, with the key and profile."""
    annotations, spec = base.annotations_of(pod), pod["spec"]
    for container in _containers(spec) if annotations else ():
        if (key := _APP_ARMOR + container["name"]) in annotations:
            profile = _profile(annotations[key])
            if profile is None or profile != spec["securityContext"].get("appArmorProfile"):
                yield container, key, profile


def _containers(spec: Object) -> Iterator[Object]:
    for key in ("initContainers", "containers", "ephemeralContainers"):
        yield from spec.get(key) or ()


def _profile(value: str) -> Object | None:
    if value.startswith(_LOCALHOST):
        return {"type": "Localhost", "localhostProfile": value.removeprefix(_LOCALHOST)}
    return {"type": _TYPES[value]} if value in _TYPES else None

"""Checks how a container mounts the pod's volumes."""

from collections.abc import Mapping

from fake_apiserver._kinds import checks
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.objects import Object

_PROPAGATIONS = ("Bidirectional", "HostToContainer", "None")


def check(path: str, container: Object, volumes: Mapping[str, Object]) -> checks.Errors:
    """`volumes` holds the valid volumes by name: a mount of a faulty one is not found."""
    devices = container.get("volumeDevices", ())
    seen: set[str] = set()
    for mount, at in checks.each(container, "volumeMounts", path):
        name, mount_path = mount["name"], mount["mountPath"]
        if name not in volumes:
            yield from checks.present(mount, at, "name")
            yield fields.not_found(f"{at}.name", name)
        if not mount_path:
            yield fields.required(f"{at}.mountPath")
        if checks.is_repeat(mount_path, seen):
            yield fields.invalid(f"{at}.mountPath", mount_path, "must be unique")
        if any(device["name"] == name for device in devices):
            yield fields.invalid(f"{at}.name", name, "must not already exist in volumeDevices")
        if any(device["devicePath"] == mount_path for device in devices):
            detail = "must not already exist as a path in volumeDevices"
            yield fields.invalid(f"{at}.mountPath", mount_path, detail)
        yield from _options(f"{path}.volumeMounts", at, mount, container)
    if devices:
        yield from _devices(path, container, volumes)


def _options(path: str, at: str, mount: Object, container: Object) -> checks.Errors:
    # The real server leaves the index out of most of these paths.
    if "subPath" in mount:
        yield from checks.descending_path(f"{path}.subPath", mount["subPath"])
    if expression := mount.get("subPathExpr"):
        if "subPath" in mount:
            detail = "subPathExpr and subPath are mutually exclusive"
            yield fields.invalid(f"{at}.subPathExpr", expression, detail)
        yield from checks.descending_path(f"{path}.subPathExpr", expression)
    propagation = mount.get("mountPropagation", "None")
    if propagation not in _PROPAGATIONS:
        yield fields.not_supported(f"{path}.mountPropagation", propagation, _PROPAGATIONS)
    if propagation == "Bidirectional" and not container.get("securityContext", {}).get(
        "privileged"
    ):
        detail = "Bidirectional mount propagation is available only to privileged containers"
        yield fields.forbidden(f"{path}.mountPropagation", detail)
    if "recursiveReadOnly" in mount:
        yield from _recursive_read_only(f"{path}.recursiveReadOnly", mount)


def _recursive_read_only(path: str, mount: Object) -> checks.Errors:
    mode = mount["recursiveReadOnly"]
    yield from checks.one_of(path, mode, ("Disabled", "Enabled", "IfPossible"))
    if mode in ("Enabled", "IfPossible"):
        if not mount.get("readOnly"):
            yield fields.forbidden(path, "may only be specified when readOnly is true")
        if mount.get("mountPropagation", "None") != "None":
            detail = "may only be specified when mountPropagation is None or not specified"
            yield fields.forbidden(path, detail)


def _devices(path: str, container: Object, volumes: Mapping[str, Object]) -> checks.Errors:
    mounts = container.get("volumeMounts", ())
    seen_names: set[str] = set()
    seen_paths: set[str] = set()
    for device, at in checks.each(container, "volumeDevices", path):
        name, device_path = device["name"], device["devicePath"]
        yield from checks.present(device, at, "name")
        if name and checks.is_repeat(name, seen_names):
            yield fields.invalid(f"{at}.name", name, "must be unique")
        if name not in volumes:
            yield fields.not_found(f"{at}.name", name)
        elif volumes[name].keys().isdisjoint(("persistentVolumeClaim", "ephemeral")):
            kinds = "PersistentVolumeClaim or Ephemeral"
            detail = f"can only use volume source type of {kinds} for block mode"
            yield fields.invalid(f"{at}.name", name, detail)
        yield from checks.present(device, at, "devicePath")
        if ".." in device_path.split("/"):
            yield fields.invalid(
                f"{at}.devicePath", device_path, "can not contain backsteps ('..')"
            )
        elif checks.is_repeat(device_path, seen_paths):
            yield fields.invalid(f"{at}.devicePath", device_path, "must be unique")
        if any(mount["name"] == name for mount in mounts):
            yield fields.invalid(f"{at}.name", name, "must not already exist in volumeMounts")
        if any(mount["mountPath"] == device_path for mount in mounts):
            detail = "must not already exist as a path in volumeMounts"
            yield fields.invalid(f"{at}.devicePath", device_path, detail)

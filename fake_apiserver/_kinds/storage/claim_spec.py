"""The spec of a claim, which pods and StatefulSets also hold as a template."""

from fake_apiserver._kinds import checks, resource_names
from fake_apiserver._machinery import fields, names, quantities
from fake_apiserver._machinery.objects import Object

VOLUME_MODES = ("Block", "Filesystem")

_ACCESS_MODES = ("ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod")


def apply_defaults(spec: Object) -> None:
    spec.setdefault("volumeMode", "Filesystem")
    resource_names.round_up(spec["resources"], "limits", "requests")


def check(path: str, spec: Object) -> checks.Errors:
    if "accessModes" not in spec:
        yield fields.required(f"{path}.accessModes", "at least 1 access mode is required")
    yield from checks.label_selector(f"{path}.selector", spec.get("selector"))
    yield from check_access_modes(path, spec)
    if (size := requested_size(spec)) is None:
        yield fields.required(f"{path}.resources[storage]")
    elif quantities.parse(size) <= 0:
        yield fields.invalid(f"{path}.resources[storage]", size, "must be greater than zero")
    storage_class = spec.get("storageClassName") or None
    yield from checks.named(f"{path}.storageClassName", storage_class, names.dns_subdomain)
    yield from checks.one_of(f"{path}.volumeMode", spec["volumeMode"], VOLUME_MODES)
    for key in filter(spec.get, ("dataSource", "dataSourceRef")):
        source = spec[key]
        yield from checks.present(source, f"{path}.{key}", "name", "kind")
        if not source.get("apiGroup") and source["kind"] != "PersistentVolumeClaim":
            detail = "must be 'PersistentVolumeClaim' when referencing the default apiGroup"
            yield fields.invalid(f"{path}.{key}", source["kind"], detail)
        group = source.get("apiGroup") or None
        yield from checks.named(f"{path}.{key}.apiGroup", group, names.dns_subdomain)
    both = spec.get("dataSource"), spec.get("dataSourceRef")
    if all(both) and both[0] != both[1]:
        yield fields.invalid(path, {}, "must match dataSourceRef")
    attributes = spec.get("volumeAttributesClassName") or None
    yield from checks.named(f"{path}.volumeAttributesClassName", attributes, names.dns_subdomain)


def check_access_modes(path: str, spec: Object) -> checks.Errors:
    modes = spec.get("accessModes", ())
    for mode in modes:
        yield from checks.one_of(f"{path}.accessModes", mode, _ACCESS_MODES)
    if "ReadWriteOncePod" in modes and any(mode in modes for mode in _ACCESS_MODES[:3]):
        detail = "may not use ReadWriteOncePod with other access modes"
        yield fields.forbidden(f"{path}.accessModes", detail)


def requested_size(spec: Object) -> str | None:
    size: str | None = spec["resources"].get("requests", {}).get("storage")
    return size


def abbreviate(modes: list[str]) -> str:
    short = {
        "ReadWriteOnce": "RWO",
        "ReadOnlyMany": "ROX",
        "ReadWriteMany": "RWX",
        "ReadWriteOncePod": "RWOP",
    }
    return ",".join(letters for mode, letters in short.items() if mode in modes)

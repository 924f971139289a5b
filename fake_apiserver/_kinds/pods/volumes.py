"""Checks a pod's volumes."""

from collections.abc import Iterable

from fake_apiserver._kinds import checks
from fake_apiserver._kinds.pods import environment
from fake_apiserver._kinds.storage import claim_spec, sources
from fake_apiserver._machinery import fields, names, quantities, string_maps
from fake_apiserver._machinery.objects import Object

# Of several sources, the one that comes first here is checked and the others are refused.
_SOURCES = (
    *("emptyDir", "hostPath", "gitRepo", "gcePersistentDisk", "awsElasticBlockStore", "secret"),
    *("nfs", "iscsi", "glusterfs", "flocker", "persistentVolumeClaim", "rbd", "cinder", "cephfs"),
    *("quobyte", "downwardAPI", "fc", "flexVolume", "configMap", "azureFile", "vsphereVolume"),
    *("photonPersistentDisk", "portworxVolume", "azureDisk", "storageos", "projected", "scaleIO"),
    *("csi", "ephemeral"),
)
_PROJECTIONS = ("secret", "configMap", "downwardAPI", "serviceAccountToken")
_SHORTEST_TOKEN_SECONDS = 600


def check(path: str, spec: Object) -> tuple[dict[str, Object], list[fields.FieldError]]:
    """Returns the valid volumes by name, and what is wrong with the others."""
    valid: dict[str, Object] = {}
    errors: list[fields.FieldError] = []
    for volume, at in checks.each(spec, "volumes", path):
        name = volume["name"]
        found = [*_sources(at, volume), *checks.required_name(f"{at}.name", name, names.dns_label)]
        if name in valid:
            found.append(fields.duplicate(f"{at}.name", name))
        if not found:
            valid[name] = volume
        errors += found
    return valid, errors


def _sources(path: str, volume: Object) -> checks.Errors:
    kinds = sorted(volume.keys() - {"name"}, key=_SOURCES.index)
    if not kinds:
        yield fields.required(path, "must specify a volume type")
        return
    yield from _source(f"{path}.{kinds[0]}", kinds[0], volume[kinds[0]])
    for kind in kinds[1:]:
        yield fields.forbidden(f"{path}.{kind}", "may not specify more than 1 volume type")


def _source(path: str, kind: str, source: Object) -> checks.Errors:
    match kind:
        case "emptyDir":
            if quantities.parse(source.get("sizeLimit", "0")) < 0:
                detail = "SizeLimit field must be a valid resource quantity"
                yield fields.forbidden(f"{path}.sizeLimit", detail)
        case "secret" | "configMap":
            yield from checks.present(source, path, "secretName" if kind == "secret" else "name")
            yield from _mode(path, source, "defaultMode")
            yield from _keys_to_paths(path, source)
        case "downwardAPI":
            yield from _mode(path, source, "defaultMode")
            yield from _downward_files(path, source)
        case "projected":
            yield from _mode(path, source, "defaultMode")
            yield from _projected(path, source)
        case "ephemeral":
            if template := source.get("volumeClaimTemplate"):
                yield from _claim_template(f"{path}.volumeClaimTemplate", template)
            else:
                yield fields.required(f"{path}.volumeClaimTemplate")
        case "csi" if (secret := source.get("nodePublishSecretRef")) is not None:
            yield from sources.check(path, kind, source)
            yield from checks.present(secret, f"{path}.nodePublishSecretRef", "name")
            yield from checks.named(f"{path}.name", secret.get("name"), names.dns_subdomain)
        case _:
            yield from sources.check(path, kind, source)


def _claim_template(path: str, template: Object) -> checks.Errors:
    metadata, at = template.get("metadata", {}), f"{path}.metadata"
    yield from string_maps.check_annotations(f"{at}.annotations", metadata.get("annotations", {}))
    yield from string_maps.check_labels(f"{at}.labels", metadata.get("labels"))
    for key in sorted(metadata.keys() - {"annotations", "labels"}):
        yield fields.forbidden(f"{at}.{key}", "cannot be set")
    yield from claim_spec.check(f"{path}.spec", template["spec"])


def _projected(path: str, projected: Object) -> checks.Errors:
    seen: set[str] = set()
    for projection, at in checks.each(projected, "sources", path):
        kinds = [kind for kind in _PROJECTIONS if kind in projection]
        for kind in kinds:
            source = projection[kind]
            yield from _projection(path, f"{at}.{kind}", kind, source)
            for item in source.get("items", ()):
                if item["path"] and checks.is_repeat(item["path"], seen):
                    shown = item["path"] if kind == "downwardAPI" else source.get("name", "")
                    yield fields.invalid(path, shown, "conflicting duplicate paths")
        if len(kinds) > 1:
            yield fields.forbidden(at, "may not specify more than 1 volume type per source")


def _projection(volume_path: str, path: str, kind: str, source: Object) -> checks.Errors:
    if kind == "downwardAPI":
        yield from _downward_files(path, source)
    elif kind == "serviceAccountToken":
        seconds = source["expirationSeconds"]
        if not _SHORTEST_TOKEN_SECONDS <= seconds <= 2**32:
            bound = "larger than 2^32 seconds" if seconds > 2**32 else "less than 10 minutes"
            detail = f"may not specify a duration {bound}"
            yield fields.invalid(f"{path}.expirationSeconds", seconds, detail)
        yield from _file_path(volume_path, source)
    else:
        yield from checks.present(source, path, "name")
        yield from _keys_to_paths(path, source)


def _keys_to_paths(path: str, source: Object) -> checks.Errors:
    for item, at in checks.each(source, "items", path):
        yield from checks.present(item, at, "key")
        yield from _file_path(at, item)
        yield from _mode(at, item, "mode")


def _downward_files(path: str, source: Object) -> checks.Errors:
    for item in source.get("items", ()):
        yield from _file_path(path, item)
        if "fieldRef" in item:
            yield from environment.check_field_reference(
                f"{path}.fieldRef", item["fieldRef"], environment.VOLUME_FIELDS
            )
            if "resourceFieldRef" in item:
                detail = "fieldRef and resourceFieldRef can not be specified simultaneously"
                yield fields.invalid(path, "resource", detail)
        elif "resourceFieldRef" in item:
            yield from environment.check_resource_reference(
                f"{path}.resourceFieldRef", item["resourceFieldRef"], in_volume=True
            )
        else:
            yield fields.required(path, "one of fieldRef and resourceFieldRef is required")
        yield from _mode(path, item, "mode")


def _file_path(path: str, item: Object) -> checks.Errors:
    file_path = item["path"]
    if not file_path:
        yield fields.required(f"{path}.path")
    elif ".." in file_path or file_path.startswith("/"):
        yield from checks.descending_path(f"{path}.path", file_path)
        if file_path.startswith("..") and not file_path.startswith("../"):
            yield fields.invalid(f"{path}.path", file_path, "must not start with '..'")


def _mode(path: str, holder: Object, key: str) -> Iterable[fields.FieldError]:
    if 0 <= holder.get(key, 0) <= 0o777:
        return ()
    detail = "must be a number between 0 and 0777 (octal), both inclusive"
    return [fields.invalid(f"{path}.{key}", holder[key], detail)]

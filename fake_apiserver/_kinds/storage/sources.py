"""The sources of storage that pods' volumes and PersistentVolumes have in common."""

from fake_apiserver._kinds import checks
from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.objects import Object

_FILE_MODE = 0o644
_LONGEST_DRIVER = 63
_DEFAULTS: dict[str, Object] = {
    "azureDisk": {
        "cachingMode": "ReadWrite",
        "fsType": "ext4",
        "readOnly": False,
        "kind": "Shared",
    },
    "configMap": {"defaultMode": _FILE_MODE},
    "downwardAPI": {"defaultMode": _FILE_MODE},
    "hostPath": {"type": ""},
    "iscsi": {"iscsiInterface": "default"},
    "projected": {"defaultMode": _FILE_MODE},
    "rbd": {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
    "scaleIO": {"storageMode": "ThinProvisioned", "fsType": "xfs"},
    "secret": {"defaultMode": _FILE_MODE},
}
_REQUIRED = {
    "awsElasticBlockStore": ("volumeID",),
    "azureDisk": ("diskName", "diskURI"),
    "azureFile": ("secretName", "shareName"),
    "cephfs": ("monitors",),
    "cinder": ("volumeID",),
    "csi": ("driver",),
    "flexVolume": ("driver",),
    "gcePersistentDisk": ("pdName",),
    "gitRepo": ("repository",),
    "glusterfs": ("endpoints", "path"),
    "hostPath": ("path",),
    "iscsi": ("targetPortal", "iqn"),
    "local": ("path",),
    "nfs": ("server", "path"),
    "persistentVolumeClaim": ("claimName",),
    "portworxVolume": ("volumeID",),
    "rbd": ("monitors", "image"),
    "vsphereVolume": ("volumePath",),
}
_HOST_PATH_TYPES = (
    *("", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate"),
    *("File", "FileOrCreate", "Socket"),
)


def apply_defaults(holder: Object) -> None:
    for kind in holder.keys() & _DEFAULTS.keys():
        holder[kind] = _DEFAULTS[kind] | holder[kind]


def check(path: str, kind: str, source: Object) -> checks.Errors:
    path = path.replace("gcePersistentDisk", "persistentDisk")  # The real server's spelling.
    yield from checks.present(source, path, *_REQUIRED.get(kind, ()))
    if kind in ("hostPath", "local") and source["path"]:
        yield from checks.no_backsteps(f"{path}.path", source["path"])
        yield from checks.one_of(f"{path}.type", source.get("type"), _HOST_PATH_TYPES)
    elif kind == "nfs" and not source["path"].startswith("/"):
        yield fields.invalid(f"{path}.path", source["path"], "must be an absolute path")
    elif kind in ("awsElasticBlockStore", "gcePersistentDisk"):
        yield from checks.in_range(f"{path}.partition", source.get("partition"), 1, 255)
    elif kind == "csi":
        driver = source["driver"]
        if len(driver) > _LONGEST_DRIVER:
            yield fields.too_long(f"{path}.driver", _LONGEST_DRIVER)
        yield from fields.invalid_each(
            f"{path}.driver", driver, names.dns_subdomain(driver.lower())
        )

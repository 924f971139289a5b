"""The strategies of PersistentVolumes and StorageClasses."""

from collections.abc import Iterable, Sequence

from fake_apiserver._kinds import base, checks, resource_names, tables
from fake_apiserver._kinds.pods import scheduling
from fake_apiserver._kinds.storage import claim_spec, sources
from fake_apiserver._machinery import fields, names, objects, quantities
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Write

_RECLAIM = "persistentVolumeReclaimPolicy"
_NOT_SOURCES = (
    *("accessModes", "capacity", "claimRef", "mountOptions", "nodeAffinity", _RECLAIM),
    *("storageClassName", "volumeAttributesClassName", "volumeMode"),
)


class Volumes(base.BuiltIn):
    columns = tables.columns(
        *("Capacity", "Access Modes", "Reclaim Policy", "Status", "Claim", "StorageClass"),
        *("VolumeAttributesClass", "Reason", "Age"),
        wide=["VolumeMode"],
    )

    def default(self, obj: Object) -> None:
        base.fill(obj["spec"], persistentVolumeReclaimPolicy="Retain", volumeMode="Filesystem")
        sources.apply_defaults(obj["spec"])
        resource_names.round_up(obj["spec"], "capacity")
        obj.setdefault("status", {}).setdefault("phase", "Pending")

    def admit(self, obj: Object, write: Write) -> None:
        if write.old is None:
            base.add_finalizer(obj, "kubernetes.io/pv-protection")

    def prepare(self, obj: Object, write: Write) -> None:
        if write.old is None:
            since = objects.format_time(write.now)
            obj["status"] = {"phase": "Pending", "lastPhaseTransitionTime": since}

    def check(self, obj: Object) -> checks.Errors:
        spec = obj["spec"]
        yield from checks.present(spec, "spec", "accessModes")
        yield from claim_spec.check_access_modes("spec", spec)
        yield from checks.present(spec, "spec", "capacity")
        capacity = spec.get("capacity", {})
        if list(capacity) != ["storage"]:
            yield fields.not_supported("spec.capacity", checks.sort_keys(capacity), ["storage"])
        for name, amount in capacity.items():
            if quantities.parse(amount) <= 0:
                yield fields.invalid(f"spec.capacity[{name}]", amount, "must be greater than zero")
        yield from checks.one_of(
            f"spec.{_RECLAIM}", spec[_RECLAIM], ("Delete", "Recycle", "Retain")
        )
        if required := spec.get("nodeAffinity", {}).get("required"):
            yield from scheduling.check_node_selector("spec.nodeAffinity.required", required)
        yield from _source(spec)
        storage_class = spec.get("storageClassName")
        yield from checks.named("spec.storageClassName", storage_class, names.dns_subdomain)
        yield from checks.one_of("spec.volumeMode", spec["volumeMode"], claim_spec.VOLUME_MODES)

    def check_update(self, obj: Object, old: Object) -> checks.Errors:
        yield from self.check(obj)
        before, after = (base.without(each["spec"], *_NOT_SOURCES) for each in (old, obj))
        if before != after:
            detail = "spec.persistentvolumesource is immutable after creation\n"
            detail += checks.difference(before, after)
            yield fields.forbidden("spec.persistentvolumesource", detail)
        yield from checks.unchanged(obj["spec"], old["spec"], "", "volumeMode")

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        spec, status = obj["spec"], obj["status"]
        claim = spec.get("claimRef")
        return (
            base.name_of(obj),
            spec["capacity"]["storage"],
            claim_spec.abbreviate(spec["accessModes"]),
            spec[_RECLAIM],
            "Terminating" if objects.is_deleting(obj) else status["phase"],
            f"{claim.get('namespace', '')}/{claim.get('name', '')}" if claim else "",
            spec.get("storageClassName", ""),
            spec.get("volumeAttributesClassName", tables.UNSET),
            status.get("reason", ""),
            tables.age(obj, now),
            spec["volumeMode"],
        )


class StorageClasses(base.BuiltIn):
    columns = tables.columns(
        "Provisioner", "ReclaimPolicy", "VolumeBindingMode", "AllowVolumeExpansion", "Age"
    )

    def default(self, obj: Object) -> None:
        obj.setdefault("reclaimPolicy", "Delete")
        obj.setdefault("volumeBindingMode", "Immediate")

    def check(self, obj: Object) -> checks.Errors:
        provisioner = obj["provisioner"].lower()
        yield from checks.required_name("provisioner", provisioner, names.qualified_name)
        yield from checks.one_of(
            "reclaimPolicy", obj["reclaimPolicy"] or None, ("Delete", "Retain")
        )
        modes = ("Immediate", "WaitForFirstConsumer")
        yield from checks.one_of("volumeBindingMode", obj["volumeBindingMode"], modes)

    def check_update(self, obj: Object, old: Object) -> checks.Errors:
        yield from self.check(obj)
        if obj.get("parameters") != old.get("parameters"):
            yield fields.immutable("parameters", checks.sort_keys(obj.get("parameters")))
        yield from checks.unchanged(
            obj, old, "", "provisioner", "reclaimPolicy", "volumeBindingMode"
        )

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return (
            base.name_of(obj) + (" (default)" if _is_default(obj) else ""),
            obj["provisioner"],
            obj["reclaimPolicy"],
            obj["volumeBindingMode"],
            obj.get("allowVolumeExpansion", False),
            tables.age(obj, now),
        )


def default_class(storage_classes: Iterable[Object]) -> str | None:
    """Returns the name of the newest class that is marked as the default."""
    marked = sorted(filter(_is_default, storage_classes), key=base.name_of)
    newest = max(marked, key=lambda each: each["metadata"]["creationTimestamp"], default=None)
    return base.name_of(newest) if newest else None


def _is_default(storage_class: Object) -> bool:
    annotations = base.annotations_of(storage_class)
    prefixes = ("storageclass.kubernetes.io", "storageclass.beta.kubernetes.io")
    return any(annotations.get(f"{prefix}/is-default-class") == "true" for prefix in prefixes)


def _source(spec: Object) -> checks.Errors:
    kinds = list(base.without(spec, *_NOT_SOURCES))
    if not kinds:
        yield fields.required("spec", "must specify a volume type")
        return
    yield from sources.check(f"spec.{kinds[0]}", kinds[0], spec[kinds[0]])
    if kinds[0] == "csi":
        yield from checks.present(spec["csi"], "spec.csi", "volumeHandle")
    if kinds[0] == "local" and "nodeAffinity" not in spec:
        yield fields.required("spec.nodeAffinity", "Local volume requires node affinity")
    for kind in kinds[1:]:
        yield fields.forbidden(f"spec.{kind}", "may not specify more than 1 volume type")

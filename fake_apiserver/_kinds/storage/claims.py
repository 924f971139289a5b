"""The strategy of PersistentVolumeClaims."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._kinds.pods import advice, limits
from fake_apiserver._kinds.storage import claim_spec, volumes
from fake_apiserver._machinery import fields, objects, quantities
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Write

_CLASSES = "storageclasses.storage.k8s.io"
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


_OLD_SOURCES = (("", "PersistentVolumeClaim"), ("snapshot.storage.k8s.io", "VolumeSnapshot"))


class Claims(base.WithStatus):
    columns = tables.columns(
        *("Status", "Volume", "Capacity", "Access Modes", "StorageClass"),
        *("VolumeAttributesClass", "Age"),
        wide=["VolumeMode"],
    )
    first_status: ClassVar[Object] = {"phase": "Pending"}

    def default(self, obj: Object) -> None:
        claim_spec.apply_defaults(obj["spec"])
        obj.setdefault("status", {}).setdefault("phase", "Pending")

    def admit(self, obj: Object, write: Write) -> None:
        if write.old is not None:
            return
        if _class_of(obj) is None and (name := volumes.default_class(write.cluster.list(_CLASSES))):
            obj["spec"]["storageClassName"] = name
        base.add_finalizer(obj, "kubernetes.io/pvc-protection")

    def prepare(self, obj: Object, write: Write) -> None:
        super().prepare(obj, write)
        spec = obj["spec"]
        if spec.get("dataSourceRef", {}).get("namespace"):
            del spec["dataSourceRef"]  # Sources in other namespaces are switched off.
        old_style = spec.get("dataSource") if "dataSourceRef" not in spec else None
        if old_style and (old_style.get("apiGroup") or "", old_style["kind"]) not in _OLD_SOURCES:
            del spec["dataSource"]
        if source := spec.get("dataSource") or spec.get("dataSourceRef"):
            spec.setdefault("dataSource", base.without(source, "namespace"))
            spec["dataSourceRef"] = base.without(spec.get("dataSourceRef", source), "namespace")

    def check(self, obj: Object) -> checks.Errors:
        return claim_spec.check("spec", obj["spec"])

    def check_update(self, obj: Object, old: Object) -> checks.Errors:
        yield from self.check(obj)
        spec, before = obj["spec"], objects.clone(old["spec"])
        size, old_size = _size(obj), _size(old)
        for key in ("volumeName", "storageClassName"):
            if key in spec and key not in before:
                before[key] = spec[key]
        is_bound = old["status"]["phase"] == "Bound"
        if is_bound or quantities.parse(size) == quantities.parse(old_size):
            before["resources"]["requests"]["storage"] = size
        if is_bound:
            base.put(before, "volumeAttributesClassName", spec.get("volumeAttributesClassName"))
        if spec != before:
            yield fields.forbidden(
                "spec",
                "spec is immutable after creation except resources.requests and "
                f"volumeAttributesClassName for bound claims\n{checks.difference(before, spec)}",
            )
        capacity = quantities.parse(old["status"].get("capacity", {}).get("storage", "0"))
        if quantities.parse(old_size) > quantities.parse(size) <= capacity:
            detail = "field can not be less than status.capacity"
            yield fields.forbidden("spec.resources.requests.storage", detail)
        yield from checks.unchanged(spec, old["spec"], "", "volumeMode")

    def approve(self, obj: Object, write: Write) -> None:
        if write.subresource:
            return
        limits.approve_claim(obj, write.cluster.list("limitranges", obj["metadata"]["namespace"]))
        if write.old and quantities.parse(_size(obj)) > quantities.parse(_size(write.old)):
            storage_class = write.cluster.get(_CLASSES, "", _class_of(obj) or "") or {}
            if not storage_class.get("allowVolumeExpansion"):
                raise base.refusal(
                    "persistentvolumeclaims",
                    obj,
                    "only dynamically provisioned pvc can be resized and the storageclass that "
                    "provisions the pvc must support resize",
                )

    def advise(self, obj: Object, old: Object | None) -> Iterator[str]:
        if _CLASS_ANNOTATION in base.annotations_of(obj):
            yield (
                f"metadata.annotations[{_CLASS_ANNOTATION}]: deprecated since v1.8; "
                'use "storageClassName" attribute instead'
            )
        yield from advice.about_claim("spec", obj["spec"])

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        spec, status = obj["spec"], obj["status"]
        has_volume = "volumeName" in spec
        return (
            base.name_of(obj),
            "Terminating" if objects.is_deleting(obj) else status["phase"],
            spec.get("volumeName", ""),
            status.get("capacity", {}).get("storage", "0") if has_volume else "",
            claim_spec.abbreviate(status.get("accessModes", [])) if has_volume else "",
            _class_of(obj) or "",
            spec.get("volumeAttributesClassName", tables.UNSET),
            tables.age(obj, now),
            spec["volumeMode"],
        )


def _size(claim: Object) -> str:
    return claim_spec.requested_size(claim["spec"]) or "0"


def _class_of(claim: Object) -> str | None:
    return base.annotations_of(claim).get(_CLASS_ANNOTATION, claim["spec"].get("storageClassName"))

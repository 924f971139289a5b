"""The strategy of Namespaces."""

import re
from collections.abc import Mapping, Sequence

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._kinds.pods import standards
from fake_apiserver._machinery import errors, fields, names, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Write

_NAME_LABEL = "kubernetes.io/metadata.name"
_IMMORTAL = ("default", "kube-system", "kube-public")
_STANDARD_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion")
_SECURITY_MODES = ("enforce", "audit", "warn")


class Namespaces(base.BuiltIn):
    columns = tables.columns("Status", "Age")

    def default(self, obj: Object) -> None:
        if name := base.name_of(obj):
            obj["metadata"].setdefault("labels", {})[_NAME_LABEL] = name
        obj.setdefault("status", {}).setdefault("phase", "Active")

    def prepare(self, obj: Object, write: Write) -> None:
        if write.old is None:
            obj["status"] = {}
            self.default(obj)  # A generated name is known only now.
            finalizers = obj.setdefault("spec", {}).setdefault("finalizers", [])
            if "kubernetes" not in finalizers:
                finalizers.append("kubernetes")
        elif write.subresource == "finalize":
            obj["status"] = write.old["status"]
        else:
            obj["spec"] = write.old["spec"]

    def name_problems(self, name: str, *, prefix: bool) -> Sequence[str]:
        return names.dns_label(name, prefix=prefix)

    def check(self, obj: Object) -> checks.Errors:
        for finalizer in obj["spec"].get("finalizers", ()):
            yield from checks.named("spec.finalizers", finalizer, names.qualified_name)
            if "/" not in finalizer and finalizer not in _STANDARD_FINALIZERS:
                detail = "name is neither a standard finalizer name nor is it fully qualified"
                yield fields.invalid("spec.finalizers", finalizer, detail)

    def check_status(self, obj: Object, old: Object) -> checks.Errors:
        is_deleted = objects.is_deleting(obj)
        phase, state = ("Terminating", "not empty") if is_deleted else ("Active", "empty")
        if obj["status"]["phase"] != phase:
            detail = f"may only be '{phase}' if `deletionTimestamp` is {state}"
            yield fields.invalid("status.Phase", obj["status"]["phase"], detail)

    def approve(self, obj: Object, write: Write) -> None:
        if problems := list(_security_labels(base.labels_of(obj))):
            raise errors.invalid("Namespace", base.name_of(obj), problems)

    def why_undeletable(self, name: str) -> str | None:
        return "this namespace may not be deleted" if name in _IMMORTAL else None

    def selectable_fields(self, obj: Object) -> Mapping[str, str]:
        return {"status.phase": obj.get("status", {}).get("phase", "")}

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return base.name_of(obj), obj["status"]["phase"], tables.age(obj, now)


def _security_labels(labels: Mapping[str, str]) -> checks.Errors:
    for mode in _SECURITY_MODES:
        key = standards.LABEL_PREFIX + mode
        if labels.get(key) not in (None, "privileged", "baseline", "restricted"):
            detail = "must be one of privileged, baseline, restricted"
            yield fields.invalid(f"metadata.labels[{key}]", labels[key], detail)
        key += "-version"
        if not re.fullmatch(r"latest|v1\.(0|[1-9][0-9]*)", labels.get(key, "latest")):
            yield fields.invalid(
                f"metadata.labels[{key}]", labels[key], 'must be "latest" or "v1.x"'
            )

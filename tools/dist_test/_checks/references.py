"""Finds a slip in the name of a ConfigMap, a Secret or a claim that the manifest itself has."""

import difflib
from collections.abc import Iterator

from dist_test._api import objects
from dist_test._checks import pods
from dist_test._checks.findings import Mistake, Spot
from dist_test._values import Object

# The fields of a pod that refer to an object, and its kind.
_KINDS = {
    **dict.fromkeys(("configMap", "configMapRef", "configMapKeyRef"), "ConfigMap"),
    **dict.fromkeys(("secret", "secretRef", "secretKeyRef"), "Secret"),
    "persistentVolumeClaim": "PersistentVolumeClaim",
}
_NAME_FIELDS = ("name", "secretName", "claimName")
_LIKENESS = 0.75


def check(pod: pods.Pod) -> Iterator[Mistake]:
    """Only a warning, as the cluster may have an object of that name too."""
    workload = pod.workload
    for kind, field, name, reference in _references(pod.spec):
        if reference.get("optional") or workload.find(kind, name):
            continue
        names = {objects.name(each) for each in workload.neighbours if each["kind"] == kind}
        here = [each for each in names if workload.find(kind, each)]
        for meant in difflib.get_close_matches(name, here, n=1, cutoff=_LIKENESS):
            if not _is_used(kind, meant, workload):
                reason = f"the spec has no {kind} {name}, but has {meant}, which nothing uses."
                yield Mistake("object-name", reason, "Make the names agree.", Spot(field, name))


def _references(obj: Object) -> Iterator[tuple[str, str, str, Object]]:
    """Yields each reference's kind, the field that has the name, the name, and the reference."""
    for holder in objects.all_mappings(obj):
        for key, kind in _KINDS.items():
            reference = objects.mapping(holder, key)
            for field in _NAME_FIELDS:
                if name := objects.text(reference, field):
                    yield kind, field, name, reference


def _is_used(kind: str, name: str, workload: pods.Workload) -> bool:
    for obj in workload.neighbours:
        if any((its_kind, its) == (kind, name) for its_kind, _, its, _ in _references(obj)):
            return True
        for holder in objects.all_mappings(obj) if kind == "Secret" else ():
            if name in (each.get("name") for each in objects.items(holder, "imagePullSecrets")):
                return True
    return False

"""The rules for the metadata of every kind."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from fake_apiserver._machinery import fields, names, objects, string_maps
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import ServedResource

ORPHAN = "orphan"
FOREGROUND = "foregroundDeletion"

_STANDARD_FINALIZERS = frozenset({"kubernetes", ORPHAN, FOREGROUND})
_IMMUTABLE = ("name", "namespace", "uid", "deletionTimestamp", "deletionGracePeriodSeconds")
_OWNERS = "metadata.ownerReferences"
# The validation of these groups is not built on that of the core group.
_GROUPS_WITH_FREE_FINALIZERS = frozenset(
    {"apiextensions.k8s.io", "admissionregistration.k8s.io", "coordination.k8s.io"}
)


class _NameCheck(Protocol):
    def __call__(self, name: str, /, *, prefix: bool) -> Sequence[str]: ...


def identity(random_bits: int, now: float) -> Object:
    """Returns the metadata that tells a new object from an earlier one of its name."""
    digits = f"{random_bits:032x}"
    uid = f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
    return {"uid": uid, "creationTimestamp": objects.format_time(now)}


def check_new(metadata: Object, resource: ServedResource) -> list[FieldError]:
    problems = _check(metadata, resource.strategy.name_problems)
    return [*problems, *_check_bare_finalizers(metadata, resource)]


def check_update(
    metadata: Object, old: Object, resource: ServedResource, subresource: str
) -> list[FieldError]:
    """Returns most errors several times over, as the real server's layers each report them."""
    changes = [*_check_changes(metadata, old), *_check_maps_and_owners(metadata)]
    problems = [*_check(metadata, names.path_segment), *changes, *changes]
    problems += _check_bare_finalizers(metadata, resource)
    if not resource.custom and not subresource and resource.name != "services":
        problems += check_new(metadata, resource)
    return problems


def drop_duplicate_owners(metadata: Object) -> list[str]:
    """Changes `metadata`, and returns the warning about it."""
    kept: list[Object] = []
    dropped = []
    for reference in metadata.get("ownerReferences", ()):
        if reference in kept:
            dropped.append(reference["uid"])
        else:
            kept.append(reference)
    if not dropped:
        return []
    metadata["ownerReferences"] = kept
    return [
        f".{_OWNERS} contains duplicate entries; API server dedups owner references in 1.20+, and "
        "may reject such requests as early as 1.24; please fix your requests; duplicate UID(s) "
        f"observed: {', '.join(dropped)}"
    ]


def with_finalizers(obj: Object, finalizers: Sequence[str]) -> Object:
    return with_fields(obj, finalizers=list(finalizers) or None)


def without_finalizer(obj: Object, finalizer: str) -> Object:
    finalizers = obj["metadata"].get("finalizers", ())
    return with_finalizers(obj, [each for each in finalizers if each != finalizer])


def with_fields(obj: Object, **changes: object) -> Object:
    """Returns a copy with other metadata, which shares the rest. None removes a field."""
    merged = {**obj["metadata"], **changes}
    return {**obj, "metadata": {key: value for key, value in merged.items() if value is not None}}


def _check(metadata: Object, name_problems: _NameCheck) -> list[FieldError]:
    problems = []
    if prefix := metadata.get("generateName"):
        found = name_problems(prefix, prefix=True)
        problems += fields.invalid_each("metadata.generateName", prefix, found)
    if name := metadata.get("name"):
        problems += fields.invalid_each("metadata.name", name, name_problems(name, prefix=False))
    else:
        problems.append(fields.required("metadata.name", "name or generateName is required"))
    if (generation := metadata.get("generation", 0)) < 0:
        detail = "must be greater than or equal to 0"
        problems.append(fields.invalid("metadata.generation", generation, detail))
    problems += _check_maps_and_owners(metadata)
    if finalizers := metadata.get("finalizers"):
        problems += _check_finalizers(finalizers)
    return problems


def _check_bare_finalizers(metadata: Object, resource: ServedResource) -> Iterator[FieldError]:
    if resource.custom or resource.group in _GROUPS_WITH_FREE_FINALIZERS:
        return
    for index, finalizer in enumerate(metadata.get("finalizers", ())):
        if "/" not in finalizer and finalizer not in _STANDARD_FINALIZERS:
            detail = "name is neither a standard finalizer name nor is it fully qualified"
            yield fields.invalid(f"metadata.finalizers[{index}]", finalizer, detail)


def _check_changes(metadata: Object, old: Object) -> Iterator[FieldError]:
    if "deletionTimestamp" in old and (
        added := sorted({*metadata.get("finalizers", ())} - {*old.get("finalizers", ())})
    ):
        yield fields.forbidden(
            "metadata.finalizers",
            "no new finalizers can be added if the object is being deleted, found new finalizers "
            f"[]string{{{', '.join(map(fields.quote, added))}}}",
        )
    for key in _IMMUTABLE:
        if metadata.get(key) != old.get(key):
            yield fields.immutable(f"metadata.{key}", metadata.get(key))


def _check_maps_and_owners(metadata: Object) -> Iterator[FieldError]:
    yield from string_maps.check_labels("metadata.labels", metadata.get("labels"))
    if annotations := metadata.get("annotations"):
        yield from string_maps.check_annotations("metadata.annotations", annotations)
    if references := metadata.get("ownerReferences"):
        yield from _check_owners(references)


def _check_owners(references: Sequence[Object]) -> Iterator[FieldError]:
    controller = ""
    for reference in references:
        api_version = reference["apiVersion"]
        if api_version.count("/") > 1 or not api_version.rpartition("/")[2]:
            yield fields.invalid(f"{_OWNERS}.apiVersion", api_version, "version must not be empty")
        for key in ("kind", "name", "uid"):
            if not reference[key]:
                yield fields.invalid(f"{_OWNERS}.{key}", "", "must not be empty")
        if (api_version, reference["kind"]) == ("v1", "Event"):
            detail = "/v1, Kind=Event is disallowed from being an owner"
            yield fields.invalid(_OWNERS, reference, detail)
        if reference.get("controller"):
            this = f"{reference['kind']}/{reference['name']}"
            if controller:
                yield fields.invalid(
                    _OWNERS,
                    references,
                    'Only one reference can have Controller set to true. Found "true" in '
                    f"references for {controller} and {this}",
                )
            controller = controller or this


def _check_finalizers(finalizers: Sequence[str]) -> Iterator[FieldError]:
    for finalizer in finalizers:
        found = names.qualified_name(finalizer)
        yield from fields.invalid_each("metadata.finalizers", finalizer, found)
    if ORPHAN in finalizers and FOREGROUND in finalizers:
        detail = f"finalizer {ORPHAN} and {FOREGROUND} cannot be both set"
        yield fields.invalid("metadata.finalizers", finalizers, detail)

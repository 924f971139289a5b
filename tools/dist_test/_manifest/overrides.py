"""Changes that are made to a manifest's objects, and never to its files."""

import copy
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from _dist_test_formats import errors
from _dist_test_formats.errors import FormatError

_Object = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Overrides:
    """What `kustomize edit` would set, for a kustomize folder or any other spec.

    An override that matches nothing is an error, since the test would run on the wrong settings.

    Attributes:
        namespace: Moves every object to this namespace.
        images: From an image's name, with no tag, to the whole image to use in its place.
        replicas: From a role ("worker", in any case) to its count. 0 leaves the role out.
        literals: From a ConfigMap's name to the keys and values to set in it.
    """

    namespace: str | None = None
    images: Mapping[str, str] = dataclasses.field(default_factory=dict)
    replicas: Mapping[str, int] = dataclasses.field(default_factory=dict)
    literals: Mapping[str, Mapping[str, object]] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        for role, count in self.replicas.items():
            if type(count) is not int or count < 0:
                raise ValueError(f"the count of {role!r} must be 0 or more, not {count!r}")
        for name, values in self.literals.items():
            if not isinstance(values, Mapping):
                raise TypeError(f"literals go by ConfigMap: {{'my-map': {{{name!r}: ...}}}}")


def apply(changes: Overrides, objects: Sequence[_Object], source: str) -> tuple[_Object, ...]:
    """Returns `objects` with the changes made, or raises FormatError."""
    if changes == Overrides():
        return tuple(objects)
    objects = copy.deepcopy(objects)
    try:
        if changes.namespace:
            _set_namespace(objects, changes.namespace)
        _set_images(objects, changes.images)
        for role, count in changes.replicas.items():
            _set_replicas(objects, role, count)
        for name, values in changes.literals.items():
            _set_literals(objects, name, values)
    except LookupError as error:
        raise FormatError(source, None, error.args[0]) from None
    return tuple(objects)


def _set_namespace(objects: Sequence[_Object], namespace: str) -> None:
    accounts = {obj["metadata"].get("name") for obj in objects if obj["kind"] == "ServiceAccount"}
    for obj in objects:
        if obj["kind"] == "Namespace":
            obj["metadata"]["name"] = namespace
        elif not obj["kind"].startswith("Cluster"):
            obj["metadata"]["namespace"] = namespace
        for subject in _mappings(obj.get("subjects")):
            if subject.get("kind") == "ServiceAccount" and subject.get("name") in accounts:
                subject["namespace"] = namespace


def _set_images(objects: Sequence[_Object], images: Mapping[str, str]) -> None:
    by_name: dict[str, list[_Object]] = {}
    for holder in _mappings([obj.get("spec") for obj in objects]):
        if isinstance(image := holder.get("image"), str):
            for name in {image, re.sub(r"(:[^/@]*)?(@.*)?$", "", image, count=1)}:
                by_name.setdefault(name, []).append(holder)
    for name, image in images.items():
        if name not in by_name:
            raise LookupError(f"it has no image {name!r}; {errors.suggestion(name, by_name)}")
        for holder in by_name[name]:
            holder["image"] = image


def _set_replicas(objects: Sequence[_Object], role: str, count: int) -> None:
    roles = [found for obj in objects for found in _roles(obj)]
    picked = [found for found in roles if found.name.lower() == role.lower()]
    if not picked:
        names = dict.fromkeys(found.name for found in roles)
        raise LookupError(f"it has no role {role!r}; {errors.suggestion(role, names)}")
    for found in picked:
        found.fields.update(dict.fromkeys(found.keys, count))
        if count == 0 and found.listed_in is not None:
            del found.listed_in[found.name]


@dataclasses.dataclass(frozen=True)
class _Role:
    name: str
    fields: _Object
    keys: Sequence[str] = ("replicas",)
    listed_in: _Object | None = None


def _roles(obj: _Object) -> Iterator[_Role]:
    if not isinstance(spec := obj.get("spec"), dict):
        return
    for key, specs in spec.items():
        if key.endswith("ReplicaSpecs") and isinstance(specs, dict):
            listed = ((name, fields) for name, fields in specs.items() if isinstance(fields, dict))
            yield from (_Role(name, fields, listed_in=specs) for name, fields in listed)
    name = obj["metadata"].get("name") or obj["metadata"]["generateName"]
    match obj["kind"], spec:
        case "JobSet", {"replicatedJobs": list(jobs)}:
            yield from (_Role(str(job.get("name")), job) for job in jobs if isinstance(job, dict))
        case "TrainJob", {"trainer": dict(trainer)}:
            yield _Role("node", trainer, ["numNodes"])
        case "Job", _:
            yield _Role(name, spec, ["parallelism", "completions"])
        case "ReplicationController" | "Deployment" | "StatefulSet", _:
            yield _Role(name, spec)


def _set_literals(objects: Sequence[_Object], name: str, values: Mapping[str, object]) -> None:
    maps = {obj["metadata"].get("name", ""): obj for obj in objects if obj["kind"] == "ConfigMap"}
    if name not in maps:
        raise LookupError(f"it has no ConfigMap {name!r}; {errors.suggestion(name, maps)}")
    data = maps[name].get("data")
    texts = {key: str(value) for key, value in values.items()}
    maps[name]["data"] = (data if isinstance(data, dict) else {}) | texts


def _mappings(value: object) -> Iterator[_Object]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _mappings(item)

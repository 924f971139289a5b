"""Tells what a cluster would make of a manifest, without running one."""

import asyncio
import contextlib
import dataclasses
import functools
import random
from collections.abc import Callable, Iterator, Sequence

import orjson

from fake_apiserver._controllers import definitions, namespaces
from fake_apiserver._controllers.workloads import indexes, pods
from fake_apiserver._crds import definitions as definition_kind
from fake_apiserver._job_framework import gangs, outlook, resources, webhooks
from fake_apiserver._job_kinds import batch_job, table
from fake_apiserver._kinds import catalog
from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import errors, objects, workqueue
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import options, registry, stand_ins
from fake_apiserver._registry.resources import RequestTarget
from fake_apiserver._schema import structural

# These name objects that a cluster may well have, and a pod is refused without them.
_REFERENCES = ("serviceAccountName", "serviceAccount", "priorityClassName", "runtimeClassName")


@dataclasses.dataclass(frozen=True, eq=False)
class PodSet:
    """The pods of one role.

    Attributes:
        at_once: How many of them exist at one time.
        in_a_row: How many in a row belong to one Job, where the role has several Jobs.
        pod: Makes the pod of that number, as its controller would.
    """

    role: str
    count: int
    at_once: int
    in_a_row: int
    pod: Callable[[int], Object]


@dataclasses.dataclass(frozen=True)
class Preview:
    """What comes of one object.

    Attributes:
        is_known: The embedded cluster has its kind, and a controller for it if it has pods.
        refusal: The Status with which it, or one of its pods, would be refused.
        objects: What its controller makes beside the pods, such as Services.
        is_partial: It builds on an object of the cluster's, such as a training runtime. A usual one
            stood in for that, so the real pods may have more to them.
    """

    is_known: bool = True
    refusal: Object | None = None
    pod_sets: Sequence[PodSet] = ()
    objects: Sequence[Object] = ()
    is_partial: bool = False


def preview(manifest: Sequence[Object]) -> list[Preview]:
    """Returns, for each object, whether it would be admitted and which pods it would get.

    What the objects name but do not include is taken to exist.
    """
    with contextlib.closing(asyncio.new_event_loop()) as loop:  # It never runs.
        return _DryRun(loop).of(manifest)


class _DryRun:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        clock = clocks.Clock(loop, simulated=True)
        built_in = (*catalog.RESOURCES, definition_kind.RESOURCE)
        self._registry = registry.Registry(built_in, clock, random.Random(0))
        work = workqueue.Dispatcher(loop, clock)
        namespaces.NamespaceController(self._registry, work, "")
        controller = definitions.DefinitionController(self._registry, work)
        for crd in table.definitions(table.KINDS, structural.of, outlook.FLAGS):
            controller.install(crd)
        for kind in table.KINDS:
            if kind.mutate:
                self._registry.writer.mutators[kind.resource.name] = [kind.mutate]
        self._admitted: list[Object] = []
        self._stood_in = False

    def of(self, manifest: Sequence[Object]) -> list[Preview]:
        answers: list[Object | Preview] = []
        for obj in manifest:
            try:
                answers.append(self._admit(obj) or Preview(is_known=False))
            except errors.ApiError as error:
                answers.append(Preview(refusal=error.to_status()))
        self._admitted = [each for each in answers if not isinstance(each, Preview)]
        return [each if isinstance(each, Preview) else self._foresee(each) for each in answers]

    def _admit(self, obj: Object) -> Object | None:
        """Returns the object with its defaults, or None if its kind is not known."""
        resource = self._registry.resources.of_kind(obj["apiVersion"], obj["kind"])
        if resource is None:
            return None
        fresh = resource.codec.decode(orjson.dumps(obj), "application/json", "Strict").obj
        namespace = fresh["metadata"].pop("namespace", "") or "default"
        if not self._registry.get("namespaces", "", namespace):
            self._registry.create("namespaces", {"metadata": {"name": namespace}})
        for key in _REFERENCES if obj["kind"] == "Pod" else ():
            fresh.get("spec", {}).pop(key, None)
        target = RequestTarget(resource, namespace if resource.namespaced else "")
        try:
            made = self._registry.writer.create(target, fresh, options.WriteOptions("", True)).obj
        except errors.ApiError as error:
            if error.code not in (400, 422):  # Any other answer depends on what the cluster holds.
                return None
            raise
        return {**made, "apiVersion": obj["apiVersion"]}

    def _foresee(self, obj: Object) -> Preview:
        self._stood_in = False
        try:
            parts = list(self._parts_of(obj))
            pod_sets = [found for part in parts if (found := self._pod_set(part))]
            for each in pod_sets:
                self._admit(each.pod(0))
        except errors.ApiError as error:
            is_sure = not self._stood_in and webhooks.NOT_MODELLED not in error.message
            return Preview(is_known=is_sure, refusal=error.to_status() if is_sure else None)
        others = [part for part in parts if not isinstance(part, outlook.Copies)]
        return Preview(pod_sets=pod_sets, objects=others, is_partial=self._stood_in)

    def _parts_of(self, obj: Object) -> Iterator[Object | outlook.Copies]:
        lookup = functools.partial(self._lookup, obj)
        for kind in table.KINDS:
            for resource, admit in kind.admissions.items():
                if _is_of(obj, resource):
                    _review(obj, admit, lookup)
        for kind in table.KINDS:
            if kind.foresee and _is_of(obj, kind.resource):
                yield from kind.foresee(obj, lookup)
        if _is_of(obj, resources.PODS) or _is_of(obj, resources.JOBS):
            yield outlook.Copies("", 1, lambda _: obj)
        elif obj["kind"] in ("Deployment", "ReplicationController", "StatefulSet"):
            yield outlook.Copies("", obj["spec"]["replicas"], functools.partial(_replica, obj))

    def _pod_set(self, part: Object | outlook.Copies) -> PodSet | None:
        if not isinstance(part, outlook.Copies) or part.count < 1:
            return None
        if part.make(0)["kind"] == "Pod":
            return PodSet(part.role, part.count, part.count, part.count, part.make)

        @functools.cache
        def job(number: int) -> Object:
            made = part.make(number)
            return made if "uid" in made["metadata"] else self._admit(made) or made

        def pod(number: int) -> Object:
            return _pod_of_job(job(number // size), number % size)

        if not (size := batch_job.size(spec := job(0)["spec"])):
            return None
        at_once = part.count * batch_job.pods_at_once(spec)
        return PodSet(part.role, part.count * size, at_once, size, pod)

    def _lookup(
        self, job: Object, resource: resources.ApiResource, namespace: str, name: str
    ) -> Object | None:
        """Finds what a run with `assume_existing` would: the manifest's, a preset or a blank."""
        for obj in self._admitted:
            if _is_of(obj, resource) and objects.key_of(obj) == (namespace, name):
                return obj
        readers = (kind for kind in table.KINDS if resource in kind.reads)
        if (reader := next((kind for kind in readers if _is_of(job, kind.resource)), None)) is None:
            return None
        from fake_apiserver._existing import blanks, references  # Most kinds look nothing up.

        named = references.of(reader.resource.name, job)
        needs = next((each.needs for each in named if each.resource == resource.name), {})
        self._stood_in |= bool(needs)
        for preset in _presets(resource):
            if preset["metadata"]["name"] == name:
                return preset
        try:
            blank = blanks.make(self._registry, resource.name, namespace, name, stand_ins.ASSUMED)
        except ValueError:
            return None
        return blanks.fill(self._registry, resource.name, blank, needs)


def _review(obj: Object, admit: webhooks.Admit, lookup: resources.Lookup) -> None:
    """Refuses only what would be refused whichever gang scheduler the cluster has."""
    refusals = []
    for name in gangs.SCHEDULERS:
        flags = dataclasses.replace(outlook.FLAGS, gang_scheduler=name)
        try:
            return admit(webhooks.Review(obj, None, lookup, _presets, flags))
        except errors.ApiError as error:
            refusals.append(error)
    raise min(refusals, key=lambda error: len(error.message))


def _presets(resource: resources.ApiResource) -> Sequence[Object]:
    return [obj for kind in table.KINDS for obj in kind.presets.get(resource, ())]


def _is_of(obj: Object, resource: resources.ApiResource) -> bool:
    return (obj["apiVersion"], obj["kind"]) == (resource.api_version, resource.kind)


def _pod_of_job(job: Object, index: int) -> Object:
    template, name = objects.clone(job["spec"]["template"]), job["metadata"]["name"]
    prefix = f"{name}-"
    if job["spec"].get("completionMode") == "Indexed":
        template.setdefault("metadata", {})
        indexes.stamp(template, name, index)
        prefix = indexes.name_prefix(name, index)
    return pods.from_template(job, template, prefix)


def _replica(owner: Object, index: int) -> Object:
    template = objects.clone(owner["spec"]["template"])
    if owner["kind"] != "StatefulSet":
        return pods.from_template(owner, template, f"{owner['metadata']['name']}-")
    from fake_apiserver._controllers.workloads import stateful_sets  # Kept out of start-up.

    ordinal = index + owner["spec"].get("ordinals", {}).get("start", 0)
    return stateful_sets.member(owner, ordinal, template)

"""Creates and updates, in the real server's order of steps."""

import dataclasses
import random
from collections.abc import Callable

from fake_apiserver._accounting import quota_admission
from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import component, errors, fields, names, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import (
    deletion,
    metadata,
    preconditions,
    resources,
    siblings,
    stand_ins,
)
from fake_apiserver._registry.options import WriteOptions
from fake_apiserver._registry.resources import RequestTarget, Resources
from fake_apiserver._registry.strategy import ServedResource, Write
from fake_apiserver._schema import managed_fields
from fake_apiserver._storage.records import Record
from fake_apiserver._storage.store import Store

_SYSTEM_FIELDS = (
    "uid",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
)
_SUFFIX_LENGTH = 5
_LONGEST_PREFIX = 63 - _SUFFIX_LENGTH


class Writer:
    """Takes objects that are decoded and the caller's to give away, and changes them."""

    def __init__(
        self,
        store: Store,
        served: Resources,
        clock: clocks.Clock,
        rng: random.Random,
        cluster: component.Api,
    ) -> None:
        self._store = store
        self._resources = served
        self._clock = clock
        self._rng = rng
        self._cluster = cluster
        # By resource: what must be done for a new object before any other request sees it.
        self.follow_ups: dict[str, Callable[[Object], None]] = {}
        # By resource: the stand-ins for mutating webhooks, which may change a new object.
        self.mutators: dict[str, list[Callable[[Object], None]]] = {}
        # By resource: those for validating webhooks, which get an object and the one it replaces.
        self.validators: dict[str, Callable[[Object, Object | None], None]] = {}
        # Each sees every new object: as it comes, before any check, and once it is stored.
        self.before_create: list[Callable[[ServedResource, Object], None]] = []
        self.after_create: list[Callable[[ServedResource, Object], None]] = []
        # The revisions of objects that came with the cluster, and give way to a user's create.
        self.stand_ins: set[int] = set()
        self._siblings = siblings.Siblings()

    def create(
        self, target: RequestTarget, obj: Object, options: WriteOptions, *, applied: bool = False
    ) -> Record:
        """`applied` says that server-side apply has already set the field ownership."""
        resource, meta = target.resource, obj["metadata"]
        hooks = resource.strategy
        write = Write(None, target.subresource, self._clock.now(), options.dry_run, self._cluster)
        preconditions.adopt_namespace(target, meta)
        for key in _SYSTEM_FIELDS:
            meta.pop(key, None)
        self._fill_in(target, obj, write, options, applied)
        for prepare in self.before_create:
            prepare(resource, obj)
        preconditions.require_room(self._cluster, target, meta)
        hooks.admit(obj, write)
        for mutate in self.mutators.get(resource.name, ()):
            mutate(obj)
        meta = obj["metadata"]
        meta.update(self.identity())
        if not meta.get("name") and meta.get("generateName"):
            meta["name"] = self._generate_name(target, meta["generateName"])
        if resource.has_generation:
            meta["generation"] = 1
        if resource.custom and resource.has_status:
            obj.pop("status", None)
        hooks.prepare(obj, write)
        _approve(resource, obj, write, metadata.check_new(obj["metadata"], resource), options)
        if validate := self.validators.get(resource.name):
            validate(obj, None)
        unsettled = hooks.read_back(obj) or bool(options.residue)
        name = obj["metadata"]["name"]
        if meta.get("resourceVersion", "0") != "0" and meta["resourceVersion"].isdigit():
            raise errors.unclassified("resourceVersion should not be set on objects to be created")
        if existing := self._resources.collection(resource).get(target.namespace, name):
            if existing.revision not in self.stand_ins and not stand_ins.mark_of(existing.obj):
                # A full quota is reported first.
                self._charge(resource, obj, dataclasses.replace(write, dry_run=True))
                raise preconditions.name_taken(resource, existing.obj)
            meta["uid"] = existing.obj["metadata"]["uid"]  # Watchers see a change, not a new one.
        self._charge(resource, obj, write)
        if options.dry_run:
            obj["metadata"].pop("resourceVersion", None)
            return Record(resources.as_stored(resource, obj), 0)
        self._siblings.share(resource, obj)
        record = self._put(resource, obj, existing, unsettled)
        self._follow_up(resource, record.obj)
        return record

    def update(
        self,
        target: RequestTarget,
        obj: Object,
        current: Record,
        options: WriteOptions,
        *,
        applied: bool = False,
    ) -> Record:
        resource = target.resource
        old = resources.as_served(resource, current.obj)
        # A Scale is written as its parent would be, and only ownership tells them apart.
        subresource = "" if target.subresource == "scale" else target.subresource
        write = Write(old, subresource, self._clock.now(), options.dry_run, self._cluster)
        preconditions.require_named(target, obj)
        self._fill_in(target, obj, write, options, applied)
        resource.strategy.admit(obj, write)
        preconditions.require_current(target, obj["metadata"], current)
        obj = _carry_over(resource, obj, old, subresource)
        resource.strategy.prepare(obj, write)
        if not subresource:
            stand_ins.unmark_if_rewritten(obj, old)
        if (
            resource.has_generation
            and subresource != "status"
            and resource.strategy.changes_generation(obj, old)
        ):
            obj["metadata"]["generation"] = old["metadata"].get("generation", 0) + 1
        problems = metadata.check_update(obj["metadata"], old["metadata"], resource, subresource)
        _approve(resource, obj, write, problems, options)
        if not subresource and (validate := self.validators.get(resource.name)):
            validate(obj, old)
        self._charge(resource, obj, write)
        if deletion.is_finished(resource, obj, old):
            if not options.dry_run:
                self._store.remove(resources.storage_name(resource), current)
            obj["metadata"].update(options.residue or {})  # This answer was never in storage.
            return Record(resources.as_stored(resource, obj), current.revision)
        unsettled = resource.strategy.read_back(obj) or bool(options.residue)
        if options.dry_run:
            return Record(resources.as_stored(resource, obj), current.revision)
        if not unsettled and _changes_nothing(resource, obj, old, current):
            return current
        return self._put(resource, obj, current, unsettled)

    def overwrite(self, resource: ServedResource, obj: Object, current: Record | None) -> Record:
        """Stores an object unchecked, for the cluster's own components. Does not change it."""
        name = resources.storage_name(resource)
        if current is not None:
            if obj == current.obj:
                return current
            if deletion.is_finished(resource, obj, current.obj):
                return self._store.remove(name, current)
        return self._store.put(name, self._store.draft(obj), current)

    def identity(self) -> Object:
        return metadata.identity(self._rng.getrandbits(128), self._clock.now())

    def _fill_in(
        self, target: RequestTarget, obj: Object, write: Write, options: WriteOptions, applied: bool
    ) -> None:
        resource = target.resource
        resource.strategy.default(obj)
        if options.permit:
            options.permit(obj, write.old)
        options.warnings.extend(metadata.drop_duplicate_owners(obj["metadata"]))
        if applied:
            return
        author = author_of(target, options, write.now)
        if write.old is None:
            self._siblings.track(resource, obj, author)
        else:
            resource.codec.track(obj, write.old, author)

    def _follow_up(self, resource: ServedResource, new: Object) -> None:
        if follow_up := self.follow_ups.get(resource.name):
            follow_up(new)
        for notice in self.after_create:
            notice(resource, new)

    def _charge(self, resource: ServedResource, obj: Object, write: Write) -> None:
        if resource.namespaced and not write.subresource:
            quota_admission.charge(
                self._cluster, resource.name, obj, write.old, dry_run=write.dry_run
            )

    def _generate_name(self, target: RequestTarget, prefix: str) -> str:
        collection = self._resources.collection(target.resource)
        while True:
            suffix = "".join(self._rng.choices(names.SUFFIX_ALPHABET, k=_SUFFIX_LENGTH))
            if collection.get(target.namespace, name := prefix[:_LONGEST_PREFIX] + suffix) is None:
                return name

    def _put(
        self, resource: ServedResource, obj: Object, current: Record | None, unsettled: bool
    ) -> Record:
        draft = self._store.draft(resources.as_stored(resource, obj))
        draft = preconditions.fit_into_etcd(resource, draft)
        if unsettled:
            draft = resources.Unsettled(draft.obj, draft.revision)
        return self._store.put(resources.storage_name(resource), draft, current)


def author_of(
    target: RequestTarget, options: WriteOptions, now: float
) -> managed_fields.FieldManager:
    return managed_fields.FieldManager(
        options.manager, now, subresource=target.subresource, has_status=target.resource.has_status
    )


def _changes_nothing(resource: ServedResource, obj: Object, old: Object, current: Record) -> bool:
    if isinstance(current, resources.Unsettled):
        return False
    if resource.custom:
        # Its CRD may have gained a default, or another storage version, since it was stored.
        return managed_fields.is_no_op(resources.as_stored(resource, obj), current.obj)
    return managed_fields.is_no_op(obj, old)


def _carry_over(resource: ServedResource, obj: Object, old: Object, subresource: str) -> Object:
    """Returns `obj` with those parts of `old` that this write cannot change."""
    meta, old_meta = obj["metadata"], old["metadata"]
    if subresource == "status":
        rest = objects.clone({key: value for key, value in old.items() if key != "status"})
        if resource.custom:
            meta = metadata.with_fields(rest, managedFields=meta.get("managedFields"))["metadata"]
        obj = {**rest, "metadata": meta, **({"status": obj["status"]} if "status" in obj else {})}
    elif resource.has_status:
        obj.pop("status", None)
        if "status" in old:
            obj["status"] = objects.clone(old["status"])
    meta.pop("generation", None)
    meta.pop("selfLink", None)
    for key in ("resourceVersion", "generation", "creationTimestamp", "deletionTimestamp"):
        if key in old_meta:
            meta[key] = old_meta[key]
    for key in ("uid", "deletionGracePeriodSeconds"):
        if key in old_meta:
            meta.setdefault(key, old_meta[key])
    return obj


def _approve(
    resource: ServedResource,
    obj: Object,
    write: Write,
    metadata_problems: list[fields.FieldError],
    options: WriteOptions,
) -> None:
    hooks = resource.strategy
    if problems := [*metadata_problems, *hooks.validate(obj, write)]:
        name = obj["metadata"].get("name", "")
        raise errors.invalid(resources.qualified_kind(resource), name, problems)
    if options.wants_advice:
        options.warnings.extend(hooks.warnings(obj, write))
    hooks.approve(obj, write)

"""Creates and updates, in the real server's order of steps."""

import functools
import random
from collections.abc import Callable

import orjson

from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import component, errors, fields, objects, quota_admission
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import deletion, metadata, resources
from fake_apiserver._registry import options as option_readers
from fake_apiserver._registry.options import WriteOptions
from fake_apiserver._registry.resources import Resources, Target
from fake_apiserver._registry.strategy import Resource, Write
from fake_apiserver._schema import managed_fields
from fake_apiserver._storage import records
from fake_apiserver._storage.records import Record
from fake_apiserver._storage.store import Store

_SYSTEM_FIELDS = (
    "uid",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
)
_SUFFIX_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_SUFFIX_LENGTH = 5
_LONGEST_PREFIX = 63 - _SUFFIX_LENGTH
_FIELD_SETS_SHARED = 64
_ETCD_REQUEST_BYTES = 3 << 19
_ETCD_MESSAGE_BYTES = 2 << 20
_ETCD_FOLDERS = {
    "nodes": "minions",
    "replicationcontrollers": "controllers",
    "services": "services/specs",
}
_MODIFIED = (
    "the object has been modified; please apply your changes to the latest version and try again"
)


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
        # The pods of a job are owned alike, and ownership is a third of a pod's memory.
        self._shared_field_set = functools.lru_cache(_FIELD_SETS_SHARED)(orjson.loads)

    def create(
        self, target: Target, obj: Object, options: WriteOptions, *, applied: bool = False
    ) -> Record:
        """`applied` says that server-side apply has already set the field ownership."""
        resource, meta = target.resource, obj["metadata"]
        hooks = resource.strategy
        write = Write(None, "", self._clock.now(), options.dry_run, self._cluster)
        _adopt_namespace(target, meta)
        for key in _SYSTEM_FIELDS:
            meta.pop(key, None)
        self._fill_in(target, obj, write, options, applied)
        self._require_room(target, meta)
        hooks.admit(obj, write)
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
        name = obj["metadata"]["name"]
        if meta.get("resourceVersion", "0") != "0" and meta["resourceVersion"].isdigit():
            raise errors.unclassified("resourceVersion should not be set on objects to be created")
        if existing := self._resources.collection(resource).get(target.namespace, name):
            raise _name_taken(resource, existing.obj)
        self._charge(resource, obj, write)
        if options.dry_run:
            obj["metadata"].pop("resourceVersion", None)
            return Record(resources.as_stored(resource, obj), 0)
        for entry in managed_fields.entries_of(obj):
            entry["fieldsV1"] = self._shared_field_set(orjson.dumps(entry["fieldsV1"]))
        record = self._put(resource, obj, None)
        if follow_up := self.follow_ups.get(resource.name):
            follow_up(record.obj)
        return record

    def update(
        self,
        target: Target,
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
        require_named(target, obj)
        self._fill_in(target, obj, write, options, applied)
        resource.strategy.admit(obj, write)
        _require_current(target, obj["metadata"], current)
        obj = _carry_over(resource, obj, old, subresource)
        resource.strategy.prepare(obj, write)
        if (
            resource.has_generation
            and subresource != "status"
            and resource.strategy.changes_generation(obj, old)
        ):
            obj["metadata"]["generation"] = old["metadata"].get("generation", 0) + 1
        problems = metadata.check_update(obj["metadata"], old["metadata"], resource, subresource)
        _approve(resource, obj, write, problems, options)
        self._charge(resource, obj, write)
        finished = deletion.is_finished(resource, obj, old)
        if finished and not options.dry_run:
            self._store.remove(resources.storage_name(resource), current)
        if finished or options.dry_run:
            return Record(resources.as_stored(resource, obj), current.revision)
        if managed_fields.is_no_op(obj, old):
            return current
        return self._put(resource, obj, current)

    def overwrite(self, resource: Resource, obj: Object, current: Record | None) -> Record:
        """Stores an object unchecked, for the cluster's own components. Does not change it."""
        name = resources.storage_name(resource)
        if current is not None:
            if obj == current.obj:
                return current
            if deletion.is_finished(resource, obj, current.obj):
                return self._store.remove(name, current)
        return self._store.put(name, self._store.draft(obj), current)

    def identity(self) -> Object:
        """Returns the metadata that tells a new object from an earlier one of its name."""
        digits = f"{self._rng.getrandbits(128):032x}"
        uid = f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
        return {"uid": uid, "creationTimestamp": objects.format_time(self._clock.now())}

    def _fill_in(
        self, target: Target, obj: Object, write: Write, options: WriteOptions, applied: bool
    ) -> None:
        resource = target.resource
        resource.strategy.default(obj)
        options.warnings.extend(metadata.drop_duplicate_owners(obj["metadata"]))
        if not applied:
            resource.codec.track(obj, write.old, author_of(target, options, write.now))

    def _charge(self, resource: Resource, obj: Object, write: Write) -> None:
        if resource.namespaced and not write.subresource:
            quota_admission.charge(
                self._cluster, resource.name, obj, write.old, dry_run=write.dry_run
            )

    def _require_room(self, target: Target, meta: Object) -> None:
        """Refuses a new object whose namespace or definition is absent, or on its way out."""
        resource = target.resource
        if resource.custom:
            definition = self._cluster.get(resources.DEFINITIONS, "", resource.name)
            if definition and "deletionTimestamp" in definition["metadata"]:
                why = "create not allowed while custom resource definition is terminating"
                raise errors.forbidden(resource.name, meta.get("name", ""), why)
        if not resource.namespaced:
            return
        namespace = self._cluster.get("namespaces", "", target.namespace)
        if namespace is None:
            raise errors.not_found("namespaces", target.namespace)
        if "deletionTimestamp" in namespace["metadata"]:
            raise errors.forbidden(
                resource.name,
                meta.get("name") or meta.get("generateName") or "Unknown",
                f"unable to create new content in namespace {target.namespace} because it is "
                "being terminated",
                [
                    {
                        "reason": "NamespaceTerminating",
                        "message": f"namespace {target.namespace} is being terminated",
                        "field": "metadata.namespace",
                    }
                ],
            )

    def _generate_name(self, target: Target, prefix: str) -> str:
        collection = self._resources.collection(target.resource)
        while True:
            suffix = "".join(self._rng.choices(_SUFFIX_ALPHABET, k=_SUFFIX_LENGTH))
            if collection.get(target.namespace, name := prefix[:_LONGEST_PREFIX] + suffix) is None:
                return name

    def _put(self, resource: Resource, obj: Object, current: Record | None) -> Record:
        draft = self._store.draft(resources.as_stored(resource, obj))
        if _is_too_large(resource, draft):
            # The real server gives up the field ownership before it gives up the write.
            draft = records.at_revision(
                metadata.with_fields(draft.obj, managedFields=None), draft.revision
            )
            if _is_too_large(resource, draft):
                raise _refusal_of_etcd(len(draft.encoded))
        return self._store.put(resources.storage_name(resource), draft, current)


def author_of(target: Target, options: WriteOptions, now: float) -> managed_fields.Writer:
    return managed_fields.Writer(
        options.manager, now, subresource=target.subresource, has_status=target.resource.has_status
    )


def require_named(target: Target, obj: Object) -> None:
    """Refuses a body that is not about the object in the path."""
    _adopt_namespace(target, obj["metadata"])
    if not (name := obj["metadata"].get("name")):
        raise errors.bad_request(
            f"the name of the object ({target.name} based on URL) was undeterminable: "
            "name must be provided"
        )
    if name != target.name:
        raise errors.bad_request(
            f"the name of the object ({name}) does not match the name on the URL ({target.name})"
        )


def require_same_uid(target: Target, obj: Object, current: Record | None) -> None:
    """Refuses a replacement that was read from an earlier object of the same name."""
    wanted = obj["metadata"].get("uid")
    found = current.obj["metadata"]["uid"] if current else ""
    if wanted and wanted != found:
        resource = target.resource
        plural = _ETCD_FOLDERS.get(resource.name, resource.plural)
        folder = f"{resource.group}/{plural}" if resource.custom else plural
        raise errors.conflict(
            resource.name,
            target.name,
            "StorageError: invalid object, Code: 4, "
            f"Key: /registry/{folder}/{records.key_of(target.namespace, target.name)}, "
            "ResourceVersion: 0, AdditionalErrorMsg: Precondition failed: "
            f"UID in precondition: {wanted}, UID in object meta: {found}",
        )


def _adopt_namespace(target: Target, meta: Object) -> None:
    if not target.resource.namespaced:
        meta.pop("namespace", None)
    elif meta.setdefault("namespace", target.namespace) != target.namespace:
        raise errors.bad_request(
            "the namespace of the provided object does not match the namespace sent on the request"
        )


def _require_current(target: Target, meta: Object, current: Record) -> None:
    resource = target.resource
    try:
        revision = option_readers.parse_revision(meta.get("resourceVersion", ""))
    except ValueError as problem:
        raise errors.unclassified(str(problem)) from None
    if not revision and resource.update_needs_version:
        missing = fields.invalid("metadata.resourceVersion", 0, "must be specified for an update")
        raise errors.invalid(resource.name, target.name, [missing])
    if revision and revision != current.revision:
        raise errors.conflict(resource.name, target.name, _MODIFIED)


def _carry_over(resource: Resource, obj: Object, old: Object, subresource: str) -> Object:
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
    resource: Resource,
    obj: Object,
    write: Write,
    metadata_problems: list[fields.FieldError],
    options: WriteOptions,
) -> None:
    hooks = resource.strategy
    if problems := [*metadata_problems, *hooks.validate(obj, write)]:
        name = obj["metadata"].get("name", "")
        raise errors.invalid(resources.qualified_kind(resource), name, problems)
    options.warnings.extend(hooks.warnings(obj, write))
    hooks.approve(obj, write)
    hooks.canonicalize(obj)


def _name_taken(resource: Resource, existing: Object) -> errors.ApiError:
    refusal = errors.already_exists(resource.name, existing["metadata"]["name"])
    if "deletionTimestamp" in existing["metadata"]:
        refusal.message = f"object is being deleted: {refusal.message}"
    return refusal


def _refusal_of_etcd(size: int) -> errors.ApiError:
    if size <= _ETCD_MESSAGE_BYTES:
        return errors.unclassified("etcdserver: request is too large")
    return errors.unclassified(
        "rpc error: code = ResourceExhausted desc = trying to send message larger than max "
        f"({size} vs. {_ETCD_MESSAGE_BYTES})"
    )


def _is_too_large(resource: Resource, draft: Record) -> bool:
    # Built-in kinds are stored as protobuf, without JSON's escapes and base64. Those that can
    # hold much have smaller limits of their own.
    return len(draft.encoded) > _ETCD_REQUEST_BYTES and resource.name not in (
        "configmaps",
        "secrets",
    )

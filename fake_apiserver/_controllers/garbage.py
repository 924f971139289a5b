"""The garbage collector: dependents follow their owners, as each deletion's policy says."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from fake_apiserver._machinery import component, objects, workqueue
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import metadata, resources
from fake_apiserver._registry.registry import Registry
from fake_apiserver._registry.strategy import ServedResource

_Key: TypeAlias = tuple[str, str, str]  # A resource, a namespace and a name.


class GarbageCollector:
    def __init__(self, registry: Registry, work: workqueue.Dispatcher) -> None:
        self._registry = registry
        self._queue: workqueue.WorkQueue[_Key] = work.queue(self._reconcile)
        # The owners in foreground deletion, by UID, whom a dependent's change may set free.
        self._waiting: dict[str, _Key] = {}
        # The owners that each queued dependent was seen to lose, with their resources by UID.
        self._lost_owners: dict[_Key, dict[str, str]] = {}
        # Spares each deletion a search of the many resources that never have an owner.
        self._owned_resources: set[str] = set()
        registry.subscribe(None, self._notice)

    def _notice(self, change: component.Change) -> None:
        meta = change.obj["metadata"]
        old = change.old["metadata"] if change.old else {}
        gone = change.type == "DELETED"
        references_changed = meta.get("ownerReferences") != old.get("ownerReferences")
        if references_changed:
            self._owned_resources.add(change.resource)
        if gone:
            self._waiting.pop(meta["uid"], None)
            for resource, dependent in self._dependents(meta["uid"]):
                key = (resource, *objects.key_of(dependent))
                self._lost_owners.setdefault(key, {})[meta["uid"]] = change.resource
                self._queue.add(key)
        elif references_changed or _policy_of(meta):
            self._queue.add((change.resource, *objects.key_of(change.obj)))
        if gone or references_changed:
            for reference in old.get("ownerReferences", ()):
                if owner := self._waiting.get(reference["uid"]):
                    self._queue.add(owner)

    def _reconcile(self, key: _Key) -> None:
        lost_owners = self._lost_owners.pop(key, {})
        obj = self._registry.get(*key)
        if obj is None:
            return
        meta = obj["metadata"]
        match _policy_of(meta):
            case metadata.ORPHAN:
                for resource, dependent in self._dependents(meta["uid"]):
                    self._drop_owners(resource, dependent, [meta["uid"]])
                self._drop_finalizer(key, metadata.ORPHAN)
            case metadata.FOREGROUND:
                self._delete_in_foreground(key, meta["uid"])
            case _ if "deletionTimestamp" not in meta:
                self._collect_if_abandoned(key[0], obj, lost_owners)

    def _delete_in_foreground(self, key: _Key, uid: str) -> None:
        if uid not in self._waiting:
            self._waiting[uid] = key
            for resource, dependent in self._dependents(uid):
                self._queue.add((resource, *objects.key_of(dependent)))
            self._queue.add(key)  # It goes after its dependents, even those that do not block it.
        elif not any(_blocks(dependent, uid) for _, dependent in self._dependents(uid)):
            del self._waiting[uid]
            self._drop_finalizer(key, metadata.FOREGROUND)

    def _collect_if_abandoned(
        self, resource: str, obj: Object, lost_owners: dict[str, str]
    ) -> None:
        references = obj["metadata"].get("ownerReferences", ())
        absent, waiting = [], []
        for reference in references:
            lost = lost_owners.get(reference["uid"])
            if lost and self._registry.resources.named(lost) is None:  # It went with its CRD.
                absent.append(reference["uid"])
                continue
            kind = self._kind_of(reference)
            namespace = obj["metadata"].get("namespace", "")
            if kind is None or (kind.namespaced and not namespace):
                return  # The real collector cannot look such an owner up, and keeps trying.
            owner = self._registry.get(
                resources.storage_name(kind),
                namespace if kind.namespaced else "",
                reference["name"],
            )
            if owner is None or owner["metadata"]["uid"] != reference["uid"]:
                absent.append(reference["uid"])
            elif _policy_of(owner["metadata"]) == metadata.FOREGROUND:
                waiting.append(reference["uid"])
        if not absent and not waiting:
            return
        if len(absent) + len(waiting) < len(references):
            self._drop_owners(resource, obj, absent + waiting)
        else:
            self._delete(resource, obj, awaited=bool(waiting))

    def _kind_of(self, reference: Object) -> ServedResource | None:
        """The real collector also knows each kind in lower case."""
        served, named = self._registry.resources, (reference["apiVersion"], reference["kind"])
        lowered = (each for each in served if (each.api_version, each.kind.lower()) == named)
        return served.of_kind(*named) or next(lowered, None)

    def _delete(self, resource: str, obj: Object, *, awaited: bool) -> None:
        finalizers = obj["metadata"].get("finalizers", ())
        dependents = self._dependents(obj["metadata"]["uid"]) if awaited else ()
        policies = [_policy_of(dependent["metadata"]) for _, dependent in dependents]
        if metadata.FOREGROUND in policies:
            # Perhaps a cycle, in which each would wait for the other for ever.
            references = obj["metadata"]["ownerReferences"]
            unblocked = [reference | {"blockOwnerDeletion": False} for reference in references]
            self._registry.overwrite(resource, metadata.with_fields(obj, ownerReferences=unblocked))
        if policies or metadata.FOREGROUND in finalizers:
            propagation = "Foreground"
        else:
            propagation = "Orphan" if metadata.ORPHAN in finalizers else "Background"
        self._registry.delete(resource, obj, propagation=propagation)

    def _dependents(self, uid: str) -> Iterator[tuple[str, Object]]:
        for name in sorted(self._owned_resources):
            for obj in self._registry.owned_by(name, uid):
                yield name, obj

    def _drop_owners(self, resource: str, obj: Object, uids: Sequence[str]) -> None:
        kept = [each for each in obj["metadata"]["ownerReferences"] if each["uid"] not in uids]
        self._registry.overwrite(resource, metadata.with_fields(obj, ownerReferences=kept or None))

    def _drop_finalizer(self, key: _Key, finalizer: str) -> None:
        if obj := self._registry.get(*key):
            self._registry.overwrite(key[0], metadata.without_finalizer(obj, finalizer))


def _policy_of(meta: Object) -> str | None:
    """Returns the finalizer by which a deleted object waits for this controller."""
    if "deletionTimestamp" not in meta:
        return None
    ours = (metadata.ORPHAN, metadata.FOREGROUND)
    return next((finalizer for finalizer in ours if finalizer in meta.get("finalizers", ())), None)


def _blocks(dependent: Object, owner_uid: str) -> bool:
    return any(
        reference["uid"] == owner_uid and reference.get("blockOwnerDeletion")
        for reference in dependent["metadata"]["ownerReferences"]
    )

"""Carries out decisions."""

from fake_apiserver._job_framework import decisions
from fake_apiserver._job_framework.job_kind import JobKind
from fake_apiserver._job_framework.resources import ApiResource
from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import errors, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import cache as caches
from fake_apiserver._operator import client as clients
from fake_apiserver._operator import recorder


class Executor:
    """Writes one object at a time: their order decides which pod gets the last free GPU."""

    def __init__(
        self,
        client: clients.Client,
        cache: caches.Cache,
        events: recorder.Recorder,
        clock: clocks.Clock,
    ) -> None:
        self._client = client
        self._cache = cache
        self._events = events
        self._clock = clock

    async def carry_out(self, kind: JobKind, obj: Object, decision: decisions.Decision) -> bool:
        """Tells whether it has deleted anything. Raises `ApiError` at the first refusal."""
        source = kind.controller_name or decisions.controller_name(kind.resource.kind)
        has_deleted = False
        if decision.status is not None and decision.status != obj.get("status", {}):
            updated = {**obj, "status": decision.status}
            await self._perform(decisions.Replace(kind.resource, updated, subresource="status"))
        for event in decision.events:
            await self._events.record(obj, source, event)
        for write in decision.writes:
            try:
                is_done = await self._perform(write)
            except errors.ApiError as refusal:
                if refusal.reason != "Conflict":
                    message = f"{write.failure_prefix}: {refusal.message}"
                    failure = decisions.JobEvent(write.failure_reason, message, warning=True)
                    await self._events.record(obj, source, failure)
                raise
            if is_done and write.done:
                await self._events.record(obj, source, write.done)
            has_deleted |= isinstance(write, decisions.Delete)
            if not self._is_alive(kind.resource, obj):
                break
        return has_deleted

    def _is_alive(self, resource: ApiResource, obj: Object) -> bool:
        latest = self._cache.get(resource, *objects.key_of(obj))
        if latest is None or latest["metadata"]["uid"] != obj["metadata"]["uid"]:
            return False
        return not objects.is_deleting(latest)

    async def _perform(self, write: decisions.Write) -> bool:
        """Returns False if it turns out that there is nothing to do."""
        if isinstance(write, decisions.Create):
            return await self._create(write)
        if isinstance(write, decisions.Delete):
            return await self._delete(write)
        path = write.resource.path(*objects.key_of(write.obj))
        path += f"/{write.subresource}" if write.subresource else ""
        await self._write(write.resource, "PUT", path, write.obj)
        return True

    async def _create(self, write: decisions.Create) -> bool:
        namespace, name = objects.key_of(write.obj)
        if namesake := self._cache.get(write.resource, namespace, name):
            if objects.is_deleting(namesake) or _have_like_named_owners(namesake, write.obj):
                return False  # A leftover of a deleted job. Its end will wake this one.
            if write.resource.label and not objects.controller_of(namesake):
                await self._adopt(write, namesake)
                return False
        if await self._client.create_directly(write.resource, write.obj):
            return True
        try:
            await self._write(write.resource, "POST", write.resource.path(namespace), write.obj)
        except errors.ApiError as refusal:
            if write.may_exist and refusal.reason == "AlreadyExists":
                return False
            raise
        return True

    async def _adopt(self, write: decisions.Create, orphan: Object) -> None:
        metadata = orphan["metadata"]
        owners = metadata.get("ownerReferences", []) + write.obj["metadata"]["ownerReferences"]
        change = {"resourceVersion": metadata["resourceVersion"], "ownerReferences": owners}
        path = write.resource.path(*objects.key_of(orphan))
        await self._write(write.resource, "PATCH", path, {"metadata": change})

    async def _delete(self, write: decisions.Delete) -> bool:
        options: Object = {"propagationPolicy": write.propagation}
        if uid := write.obj["metadata"].get("uid"):
            options["preconditions"] = {"uid": uid}
        path = write.resource.path(*objects.key_of(write.obj))
        try:
            await self._client.request("DELETE", path, options)
        except errors.ApiError as refusal:
            if refusal.reason not in ("NotFound", "Conflict"):
                raise
            return False
        self._cache.mark_deleting(write.resource, write.obj, objects.format_time(self._clock.now()))
        return True

    async def _write(self, resource: ApiResource, method: str, path: str, body: Object) -> None:
        stored = await self._client.request(method, path, body)
        if self._cache.has_listed([resource]) and resource.selects(stored):
            self._cache.put(resource, caches.trimmed(stored))


def _have_like_named_owners(first: Object, second: Object) -> bool:
    one, other = objects.controller_of(first), objects.controller_of(second)
    return bool(one and other and (one["kind"], one["name"]) == (other["kind"], other["name"]))

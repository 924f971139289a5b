"""The reconcile loop: changes queue jobs, and the queued jobs are decided about in rounds."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from fake_apiserver._job_framework import decisions
from fake_apiserver._job_framework.job_kind import JobKind
from fake_apiserver._job_framework.resources import ApiResource
from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import objects, workqueue
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import cache as caches
from fake_apiserver._operator import client as clients
from fake_apiserver._operator import executor, recorder

_logger = logging.getLogger(__name__)
_Key: TypeAlias = tuple[str, str, str, str]  # A job's apiVersion, kind, namespace and name.

_FIRST_RETRY_DELAY = 0.25
# A job may have this many reconciles that delete something at once, and then one a second.
# Without a limit, replacing pods that fail at once would stop simulated time for ever.
_DELETION_BURST = 20


class Engine:
    """Runs the controllers of all job kinds. It is the informer's sink, and lives on its loop."""

    def __init__(
        self,
        kinds: Sequence[JobKind],
        flags: decisions.OperatorFlags,
        client: clients.Client,
        clock: clocks.Clock,
    ) -> None:
        self._kinds = {(kind.resource.api_version, kind.resource.kind): kind for kind in kinds}
        self._readers = {
            read: [each for each in kinds if read in each.reads]
            for kind in kinds
            for read in kind.reads
        }
        self._flags = flags
        self._clock = clock
        self._cache = caches.Cache(self._on_change)
        self._events = recorder.Recorder(client, clock)
        self._executor = executor.Executor(client, self._cache, self._events, clock)
        self._queue = workqueue.WorkQueue(clock, self._note_work, _FIRST_RETRY_DELAY)
        self._burst_restored_at: dict[_Key, float] = {}
        self._has_work = asyncio.Event()
        self.seconds_to_decide = 0.0  # Of processor time, in the latest round.
        self.idle = asyncio.Event()
        self.idle.set()

    def on_list(self, resource: ApiResource, items: Sequence[Object], revision: int) -> None:
        self._cache.replace(resource, items, revision)
        for kind in self._kinds.values():
            if resource in kind.watched:
                self._add_all(kind.resource)

    def on_event(self, resource: ApiResource, obj: Object, *, deleted: bool) -> None:
        (self._cache.remove if deleted else self._cache.put)(resource, obj)

    async def run(self, before_round: Callable[[], Awaitable[None]]) -> None:
        """Runs until it is cancelled."""
        while True:
            await self._has_work.wait()
            await before_round()
            await self._round()
            if not self._queue.waiting:
                self._has_work.clear()
                self.idle.set()

    def _on_change(self, resource: ApiResource, old: Object | None, new: Object | None) -> None:
        is_owned_alike = old and new and objects.controller_of(old) == objects.controller_of(new)
        for obj in filter(None, (new,) if is_owned_alike else (old, new)):
            namespace, name = objects.key_of(obj)
            self._add((resource.api_version, resource.kind, namespace, name))
            self._add_owners(obj)
        if old and (new is None or new["metadata"]["uid"] != old["metadata"]["uid"]):
            self._events.forget(old)
        for kind in self._readers.get(resource, ()):
            self._add_all(kind.resource)

    def _add_owners(self, obj: Object) -> None:
        """Goes by name, so that the leftovers of a deleted job wake a new job of its name."""
        namespace = obj["metadata"].get("namespace", "")
        if owner := objects.controller_of(obj):
            self._add((owner["apiVersion"], owner["kind"], namespace, owner["name"]))
            kind = self._kinds.get((owner["apiVersion"], owner["kind"]))
            part = self._cache.get(kind.resource, namespace, owner["name"]) if kind else None
            if whole := objects.controller_of(part) if part else None:
                self._add((whole["apiVersion"], whole["kind"], namespace, whole["name"]))

    def _add_all(self, resource: ApiResource) -> None:
        for namespace, name in self._cache.keys(resource):
            self._add((resource.api_version, resource.kind, namespace, name))

    def _add(self, key: _Key) -> None:
        if key[:2] in self._kinds:
            self._queue.add(key)

    def _note_work(self, _: _Key) -> None:
        self._has_work.set()
        self.idle.clear()

    async def _round(self) -> None:
        due, began = [], time.thread_time()
        for key in list(self._queue.waiting):
            self._queue.take(key)
            kind = self._kinds[key[:2]]
            job = self._cache.get(kind.resource, *key[2:])
            if job is None or objects.is_deleting(job) or (kind.claims and not kind.claims(job)):
                self._queue.forget(key)
                self._burst_restored_at.pop(key, None)
            elif self._cache.has_listed(kind.watched):
                due.append((key, job, self._decide(kind, job)))
        self.seconds_to_decide = time.thread_time() - began
        # All decisions come before any write, and the writes go in the order of the changes,
        # so that the outcome does not depend on how fast the watches are.
        for key, job, decision in sorted(due, key=lambda entry: caches.revision_of(entry[1])):
            await self._carry_out(key, job, decision)

    def _decide(self, kind: JobKind, job: Object) -> decisions.Decision:
        owned = {resource: self._cache.children(resource, job) for resource in kind.owns}
        now, cache = self._clock.now(), self._cache
        snapshot = decisions.Snapshot(job, owned, now, cache.get, cache.children, self._flags)
        try:
            return kind.decide(snapshot)
        except Exception as error:
            # A CRD laxer than ours lets anything in, and one odd object must not stop the rest.
            _logger.exception("Deciding about %s %s failed.", job["kind"], objects.key_of(job))
            message = f"The operator cannot make sense of this object: {error!r}"
            event = decisions.JobEvent("InternalError", message, warning=True, once_per=message)
            return decisions.Decision(events=[event])

    async def _carry_out(self, key: _Key, job: Object, decision: decisions.Decision) -> None:
        now = self._clock.now()
        restored_at = self._burst_restored_at.get(key, now)
        if (allowed_at := restored_at - _DELETION_BURST) > now:
            self._queue.add_at(key, allowed_at)
            return
        try:
            if await self._executor.carry_out(self._kinds[key[:2]], job, decision):
                self._burst_restored_at[key] = max(restored_at, now) + 1
        except Exception as error:
            self._queue.retry(key, error)
        else:
            self._queue.forget(key)
        if decision.wake_at is not None:
            self._queue.add_at(key, decision.wake_at)

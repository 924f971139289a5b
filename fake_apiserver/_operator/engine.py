"""The reconcile loop: changes mark objects, and marked objects are decided about in rounds."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Callable, Sequence
from typing import TypeAlias

from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import errors, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import cache as caches
from fake_apiserver._operator import client as clients
from fake_apiserver._operator import executor, plans, recorder
from fake_apiserver._operator.resources import Resource

_logger = logging.getLogger(__name__)
_Key: TypeAlias = tuple[plans.Controller, str, str]

_FIRST_RETRY_DELAY = 0.25
_LONGEST_RETRY_DELAY = 60.0
# And then one a second. Replacing pods that fail at once must not stop simulated time for ever.
_DELETING_PASSES_AT_ONCE = 20


class Engine:
    """Is the informer's sink, and lives on the informer's loop."""

    def __init__(
        self, controllers: Sequence[plans.Controller], client: clients.Client, clock: clocks.Clock
    ) -> None:
        self._controllers = controllers
        self._by_kind = {(c.resource.api_version, c.resource.kind): c for c in controllers}
        self._clock = clock
        self._cache = caches.Cache(self._on_change)
        self._events = recorder.Recorder(client, clock)
        self._executor = executor.Executor(client, self._cache, self._events, clock)
        self._marked: set[_Key] = set()
        self._timers: dict[_Key, clocks.Timer] = {}
        self._retry_delays: dict[_Key, float] = {}
        self._calm_at: dict[_Key, float] = {}
        self._has_work = asyncio.Event()
        self.idle = asyncio.Event()
        self.idle.set()

    def on_list(self, resource: Resource, items: Sequence[Object], revision: int) -> None:
        self._cache.replace(resource, items, revision)
        for controller in self._controllers:
            if resource in controller.watched:
                self._mark_all(controller)

    def on_event(self, resource: Resource, obj: Object, *, deleted: bool) -> None:
        if deleted:
            self._cache.remove(resource, obj)
        else:
            self._cache.put(resource, obj)

    async def run(self, turn: Callable[[], contextlib.AbstractAsyncContextManager[None]]) -> None:
        """Runs until it is cancelled, each round inside a `turn`."""
        try:
            while True:
                await self._has_work.wait()
                async with turn():
                    await self._round()
                if not self._marked:
                    self._has_work.clear()
                    self.idle.set()
        finally:
            for timer in self._timers.values():
                timer.cancel()

    def _on_change(self, resource: Resource, old: Object | None, new: Object | None) -> None:
        for obj in filter(None, (old, new)):
            namespace, name = objects.key_of(obj)
            if controller := self._by_kind.get((resource.api_version, resource.kind)):
                self._mark((controller, namespace, name))
            # By name, so that the leftovers of a deleted job wake a new job of its name.
            owner = objects.controller_of(obj)
            if owner and (controller := self._by_kind.get((owner["apiVersion"], owner["kind"]))):
                self._mark((controller, namespace, owner["name"]))
        if old and (new is None or new["metadata"]["uid"] != old["metadata"]["uid"]):
            self._events.forget(old)
        for controller in self._controllers:
            if resource in controller.reads:
                self._mark_all(controller)

    def _mark_all(self, controller: plans.Controller) -> None:
        for namespace, name in self._cache.keys(controller.resource):
            self._mark((controller, namespace, name))

    def _mark(self, key: _Key) -> None:
        self._marked.add(key)
        self._has_work.set()
        self.idle.clear()

    async def _round(self) -> None:
        due = []
        for key in self._marked:
            controller, namespace, name = key
            if timer := self._timers.pop(key, None):
                timer.cancel()
            obj = self._cache.get(controller.resource, namespace, name)
            if obj is None or objects.is_deleting(obj):
                self._retry_delays.pop(key, None)
                self._calm_at.pop(key, None)
            elif self._cache.has_listed(controller.watched):
                due.append((key, obj))
        self._marked.clear()
        # All decisions come before any write, and the writes go in the order of the changes,
        # so that the outcome does not depend on how fast the watches are.
        due.sort(key=lambda entry: caches.revision_of(entry[1]))
        for key, obj, plan in [(key, obj, self._decide(key[0], obj)) for key, obj in due]:
            await self._carry_out(key, obj, plan)

    def _decide(self, controller: plans.Controller, obj: Object) -> plans.Plan:
        children = {resource: self._cache.children(resource, obj) for resource in controller.owns}
        try:
            return controller.decide(plans.View(obj, children, self._clock.now(), self._cache.get))
        except Exception as error:
            # A CRD laxer than ours lets anything in, and one odd object must not stop the rest.
            _logger.exception("Deciding about %s %s failed.", obj["kind"], objects.key_of(obj))
            message = f"The operator cannot make sense of this object: {error!r}"
            return plans.Plan(events=[plans.Event("InternalError", message, True, message)])

    async def _carry_out(self, key: _Key, obj: Object, plan: plans.Plan) -> None:
        now = self._clock.now()
        calm_at = self._calm_at.get(key, now)
        if (allowed_at := calm_at - _DELETING_PASSES_AT_ONCE) > now:
            self._wake(key, allowed_at)
            return
        wake_times = [] if plan.wake_at is None else [plan.wake_at]
        try:
            if await self._executor.carry_out(key[0], obj, plan):
                self._calm_at[key] = max(calm_at, now) + 1
        except Exception as error:
            level = logging.DEBUG if isinstance(error, errors.ApiError) else logging.ERROR
            _logger.log(level, "A write for %s %s failed.", obj["kind"], key[1:], exc_info=True)
            delay = self._retry_delays.get(key, _FIRST_RETRY_DELAY)
            self._retry_delays[key] = min(2 * delay, _LONGEST_RETRY_DELAY)
            wake_times.append(self._clock.now() + delay)
        else:
            self._retry_delays.pop(key, None)
        if wake_times:
            self._wake(key, min(wake_times))

    def _wake(self, key: _Key, when: float) -> None:
        self._timers[key] = self._clock.call_at(when, functools.partial(self._mark, key))

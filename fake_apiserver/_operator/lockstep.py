"""Keeps the embedded operator in step with its cluster."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Sequence

from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import client as clients
from fake_apiserver._operator import engine, informer, plans
from fake_apiserver._operator import ledger as ledgers
from fake_apiserver._operator.resources import Resource

# Real seconds.
_LONGEST_WAIT_IN_WALL_TIME = 0.25
_FIRST_PATIENCE_WITH_SILENCE = 2.0

# Changes to what jobs own, between one round and the next. kopf spends a millisecond on each.
_FLOOD = 200


class Lockstep:
    """Lets the operator decide only when the cluster is at rest and it has seen everything.

    What happens in one instant of simulated time is then always judged together.

    From the first flood of changes on, kopf brings only the jobs, and their pods and the like come
    straight from the cluster's store: a second copy of each would double a large job's cost.
    """

    def __init__(
        self,
        controllers: Sequence[plans.Controller],
        endpoint: clients.Endpoint,
        ledger: ledgers.Ledger,
        cluster: component.Context,
    ) -> None:
        self._ledger = ledger
        self._cluster = cluster
        self._client = clients.Client(endpoint)
        self._engine = engine.Engine(controllers, self._client, cluster.clock)
        self._informer = informer.Informer(self._client, self, follow_crds=False)
        self._watched: Collection[Resource] = ()
        self._owed = 0
        self._is_flooded = False

    def watch(self, resources: Collection[Resource]) -> None:
        """Starts afresh on these resources."""
        self._watched = resources
        read = [each for each in resources if self._is_read_from_store(each)]
        self._informer.watch([each for each in resources if each not in read])
        api = self._cluster.api
        for resource in read:
            self.on_list(
                resource, [*filter(resource.selects, api.list(resource.name))], api.revision
            )

    def expect(self, resource: Resource, change: component.Change) -> None:
        """Is told of each change that a watch of the resource shows, as it is stored."""
        if self._is_read_from_store(resource):
            is_gone = change.type == "DELETED" or not resource.selects(change.obj)
            self._engine.on_event(resource, change.obj, deleted=is_gone)
            return
        self._ledger.expect(resource, change.obj)
        self._owed += resource.label is not None
        if self._owed > _FLOOD and not self._is_flooded:
            self._is_flooded = True
            self.watch(self._watched)

    def on_list(self, resource: Resource, items: Sequence[Object], revision: int) -> None:
        self._engine.on_list(resource, items, revision)
        self._ledger.tick_list(resource, revision)

    def on_event(self, resource: Resource, obj: Object, *, deleted: bool) -> None:
        self._engine.on_event(resource, obj, deleted=deleted)
        self._ledger.tick(resource, obj)

    async def settle(self) -> None:
        while not (self._ledger.is_clear and self._engine.idle.is_set()):
            await self._ledger.cleared()
            await self._engine.idle.wait()

    async def run(self) -> None:
        """Runs until it is cancelled."""
        with informer.muted_in_this_thread():
            async with contextlib.aclosing(self._client), asyncio.TaskGroup() as tasks:
                tasks.create_task(self._informer.run())
                tasks.create_task(self._engine.run(self._turn))
                tasks.create_task(self._end_silent_watches())

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        # In wall time a busy cluster may never be at rest.
        limit = None if self._cluster.clock.simulated else _LONGEST_WAIT_IN_WALL_TIME
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(limit):
                await self._cluster_at_rest()
                await self._ledger.cleared()
        self._owed = 0
        yield

    def _is_read_from_store(self, resource: Resource) -> bool:
        return self._is_flooded and resource.label is not None

    async def _cluster_at_rest(self) -> None:
        clock, work = self._cluster.clock, self._cluster.work
        while not work.is_idle or (clock.next_due() or float("inf")) <= clock.now():
            await work.idle()
            await asyncio.sleep(0)

    async def _end_silent_watches(self) -> None:
        """Lists anew if changes are owed and none arrive; kopf would wait for over a minute."""
        patience = _FIRST_PATIENCE_WITH_SILENCE
        while True:
            arrivals, was_clear = self._ledger.arrivals, self._ledger.is_clear
            await asyncio.sleep(patience)
            if self._ledger.is_clear:
                patience = _FIRST_PATIENCE_WITH_SILENCE
            elif not was_clear and self._ledger.arrivals == arrivals:
                self.watch(self._watched)
                patience *= 2  # The machine may just be slow.

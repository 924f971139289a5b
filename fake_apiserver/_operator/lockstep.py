"""The embedded operator's own thread, which keeps in step with the cluster's."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Iterator, Sequence

from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import client as clients
from fake_apiserver._operator import engine, informer, plans
from fake_apiserver._operator import ledger as ledgers
from fake_apiserver._operator.resources import Resource

# Real seconds.
_LONGEST_WAIT_IN_WALL_TIME = 0.25
_FIRST_PATIENCE_WITH_SILENCE = 2.0

_SMALLEST_FLOOD = 200
_LISTED_FOR_THE_PRICE_OF_AN_EVENT = 20


class Lockstep:
    """Lets the operator decide only when the cluster is at rest and it has seen everything.

    What happens in one instant of simulated time is then always judged together.
    """

    def __init__(
        self,
        controllers: Sequence[plans.Controller],
        endpoint: clients.Endpoint,
        ledger: ledgers.Ledger,
        cluster: component.Context,
        cluster_loop: asyncio.AbstractEventLoop,
    ) -> None:
        self._ledger = ledger
        self._cluster = cluster
        self._cluster_loop = cluster_loop
        self._client = clients.Client(endpoint)
        self._engine = engine.Engine(controllers, self._client, cluster.clock)
        self._informer = informer.Informer(self._client, self, follow_crds=False)
        self._watched: Collection[Resource] = ()
        self._streamed = 0
        self._expects_changes = False
        self._is_paused = False

    def watch(self, resources: Collection[Resource]) -> None:
        self._watched, self._streamed, self._is_paused = resources, 0, False
        self._informer.watch(resources)

    def on_list(self, resource: Resource, items: Sequence[Object], revision: int) -> None:
        self._engine.on_list(resource, items, revision)
        self._ledger.tick_list(resource, revision)

    def on_event(self, resource: Resource, obj: Object, *, deleted: bool) -> None:
        self._engine.on_event(resource, obj, deleted=deleted)
        self._ledger.tick(resource, obj)
        self._streamed += 1
        flood = _SMALLEST_FLOOD + self._engine.objects_known // _LISTED_FOR_THE_PRICE_OF_AN_EVENT
        if self._streamed > flood and not self._is_paused:
            self._sit_out_flood()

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
                with self._expecting_changes():
                    rest = self._cluster_at_rest()
                    await asyncio.wrap_future(
                        asyncio.run_coroutine_threadsafe(rest, self._cluster_loop)
                    )
                await self._ledger.cleared()
        self._streamed = 0
        with self._expecting_changes():
            yield

    @contextlib.contextmanager
    def _expecting_changes(self) -> Iterator[None]:
        self._expects_changes = True
        try:
            yield
        finally:
            self._expects_changes = False
            if self._is_paused:
                self.watch(self._watched)

    def _sit_out_flood(self) -> None:
        """Gives up on following each change, for one list once they have all been made."""
        if self._expects_changes:
            self._is_paused = True
            # Jobs stay watched, so that no more pods are made for one that is deleted.
            self._informer.watch([each for each in self._watched if each.label is None])
        else:
            self.watch(self._watched)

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
            if self._ledger.is_clear or self._is_paused:
                patience = _FIRST_PATIENCE_WITH_SILENCE
            elif not was_clear and self._ledger.arrivals == arrivals:
                self.watch(self._watched)
                patience *= 2  # The machine may just be slow.

"""The operator as a part of the embedded cluster."""

import asyncio
import contextlib
import functools
import logging
import ssl
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from _dist_test_formats import forks
from fake_apiserver._job_framework import resources, schemas, webhooks
from fake_apiserver._job_framework.decisions import JobEvent, OperatorFlags
from fake_apiserver._job_framework.resources import ApiResource
from fake_apiserver._job_kinds import table
from fake_apiserver._machinery import component, errors
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import backlog, client, loading

if TYPE_CHECKING:
    from fake_apiserver._operator import engine, informer

_logger = logging.getLogger(__name__)

# The operator's writes never wait for a socket, so it must yield to the loop now and then.
_REQUESTS_IN_A_ROW = 32
# A round looks at every pod of a job, so a large job on a busy cluster gets fewer rounds.
_WAIT_PER_SECOND_OF_DECIDING = 40
# Real seconds.
_WAIT_IN_WALL_TIME = 0.25
_LONGEST_WAIT_IN_WALL_TIME = 5.0
_FIRST_SILENCE_LIMIT = 2.0


class _Reader(Protocol):
    def get(self, resource: str, namespace: str, name: str) -> Object | None: ...

    def list(self, resource: str) -> Sequence[Object]: ...


_Webhook: TypeAlias = Callable[[Object, Object | None, _Reader], None]


class HostCluster(Protocol):
    """What the operator needs of the cluster that it is embedded in."""

    context: component.ControllerContext
    certificate_pem: str
    operator_token: str

    @property
    def url(self) -> str: ...

    @property
    def socket_path(self) -> Path | None: ...

    @property
    def exchange(self) -> client.Exchange: ...

    @property
    def has_faults_for_the_operator(self) -> bool: ...

    def create_as(self, manager: str, resource: str, obj: Object) -> None: ...

    def install_webhook(self, resource: str, version: str, admit: _Webhook) -> None: ...

    def install_mutator(self, resource: str, mutate: Callable[[Object], None]) -> None: ...

    def install_crd(self, crd: Object) -> None: ...

    def install_object(self, resource: str, obj: Object) -> None: ...

    def break_down(self, why: str) -> None: ...


class EmbeddedOperator:
    """Runs the operator from the first job on. All methods are for the cluster's loop.

    kopf brings the jobs, of the kinds in use. All else comes straight from the store, as kopf
    spends a millisecond on each event. A round of decisions begins only once the cluster is at
    rest and kopf has brought every change, so one instant of simulated time is judged as a whole.
    """

    def __init__(self, plane: HostCluster, flags: OperatorFlags) -> None:
        self._plane = plane
        self._api = plane.context.api
        self._flags = flags
        self._kinds = {kind.resource: kind for kind in table.controlled(table.KINDS, flags)}
        self._in_use: set[ApiResource] = set()
        self._watched: set[ApiResource] = set()  # Those in use that a CRD serves.
        self._backlog = backlog.Backlog()
        self._running: asyncio.Task[None] | None = None
        self._engine: engine.Engine | None = None
        self._informer: informer.Informer | None = None
        self._requests = 0
        self._is_started = self._is_stopped = False

    def install(self, built_in: schemas.BuiltIn) -> None:
        """Installs the job kinds, and looks out for their first object."""
        for kind in self._kinds.values():
            for resource, admit in kind.admissions.items():
                review = _webhook(admit, self._flags)
                self._plane.install_webhook(resource.name, resource.version, review)
            if kind.mutate:
                self._plane.install_mutator(kind.resource.name, kind.mutate)
        for crd in table.definitions(table.KINDS, built_in, self._flags):
            self._plane.install_crd(schemas.as_ours(crd))
        for kind in self._kinds.values():
            for resource, presets in kind.presets.items():
                for preset in presets:
                    self._plane.install_object(resource.name, schemas.as_ours(preset))
            self._api.subscribe(
                kind.resource.name, functools.partial(self._note_job, kind.resource)
            )
        self._api.subscribe(resources.CRDS.name, lambda _: self._update_watches())

    def start(self) -> None:
        """Takes up any jobs that came with the cluster, now that it serves requests."""
        self._is_started = True
        self._update_watches()

    async def settle(self) -> None:
        """Returns once the operator has seen every write so far and has nothing left to do."""
        if self._running is None:
            return
        catching_up = asyncio.create_task(self._catch_up())
        try:
            await asyncio.wait([catching_up, self._running], return_when=asyncio.FIRST_COMPLETED)
        finally:
            catching_up.cancel()
        if self._running.done() and not self._is_stopped:
            self._running.result()

    async def stop(self) -> None:
        self._is_stopped = True
        if self._running is not None:
            self._running.cancel()
            await asyncio.wait([self._running])
            if not self._running.cancelled():
                self._running.result()

    def on_list(self, resource: ApiResource, items: Sequence[Object], revision: int) -> None:
        if self._engine:
            self._engine.on_list(resource, items, revision)
        self._backlog.note_list(resource, revision)

    def on_event(self, resource: ApiResource, obj: Object, *, deleted: bool) -> None:
        if self._engine:
            self._engine.on_event(resource, obj, deleted=deleted)
        self._backlog.note_event(resource, obj)

    def _note_job(self, resource: ApiResource, change: component.Change) -> None:
        if resource in self._watched:
            self._backlog.expect_event(resource, change.obj)
        if needed := (self._kinds.keys() & self._kinds[resource].watched) - self._in_use:
            self._in_use |= needed
            self._update_watches()

    def _update_watches(self) -> None:
        served = set(filter(self._is_served, self._in_use))
        if served == self._watched or self._is_stopped or not self._is_started:
            return
        for resource in served - self._watched:
            self._backlog.expect_list(resource)
        for resource in self._watched - served:
            self.on_list(resource, [], self._api.revision)
        self._watched = served
        if self._running is None:
            self._running = asyncio.create_task(self._run())
            self._running.add_done_callback(self._report_crash)
        elif self._informer:
            self._informer.watch(served)

    def _is_served(self, resource: ApiResource) -> bool:
        crd = self._api.get(resources.CRDS.name, "", resource.name)
        versions = crd["spec"]["versions"] if crd else ()
        return any(each["name"] == resource.version and each["served"] for each in versions)

    async def _run(self) -> None:
        if loading.INFORMER not in sys.modules:  # Requests must not wait as long as kopf takes.
            await forks.to_thread(loading.import_informer)
        from fake_apiserver._operator import engine, informer

        kinds, api_client = list(self._kinds.values()), client.Client(self._endpoint())
        self._engine = engine.Engine(kinds, self._flags, api_client, self._plane.context.clock)
        for resource in dict.fromkeys(each for kind in kinds for each in kind.watched):
            if resource not in self._kinds:
                self._follow_in_store(resource)
        self._informer = informer.Informer(api_client, self, follow_crds=False)
        self._informer.watch(self._watched)
        with informer.muted_in_this_thread():
            async with contextlib.aclosing(api_client), asyncio.TaskGroup() as tasks:
                tasks.create_task(self._informer.run())
                tasks.create_task(self._engine.run(self._await_rest))
                tasks.create_task(self._restart_silent_watches(self._informer))

    def _report_crash(self, running: asyncio.Task[None]) -> None:
        """In wall time nobody calls `settle`, and jobs would stand still until their timeouts."""
        if not (running.cancelled() or self._is_stopped):
            _logger.error("The embedded operator has crashed.", exc_info=running.exception())
            self._plane.break_down(f"its operator has crashed: {running.exception()!r}")

    def _follow_in_store(self, resource: ApiResource) -> None:
        def forward(change: component.Change) -> None:
            is_selected = resource.selects(change.obj)
            if self._engine and (is_selected or (change.old and resource.selects(change.old))):
                is_gone = change.type == "DELETED" or not is_selected
                self._engine.on_event(resource, change.obj, deleted=is_gone)

        items = list(filter(resource.selects, self._api.list(resource.name)))
        self.on_list(resource, items, self._api.revision)
        self._api.subscribe(resource.name, forward)

    async def _catch_up(self) -> None:
        await self._backlog.empty.wait()
        while self._engine and not (self._backlog.empty.is_set() and self._engine.idle.is_set()):
            await self._backlog.empty.wait()
            await self._engine.idle.wait()

    async def _await_rest(self) -> None:
        clock, work = self._plane.context.clock, self._plane.context.work
        # In wall time a busy cluster may never be at rest.
        earned = _WAIT_PER_SECOND_OF_DECIDING * (
            self._engine.seconds_to_decide if self._engine else 0
        )
        limit = min(max(earned, _WAIT_IN_WALL_TIME), _LONGEST_WAIT_IN_WALL_TIME)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if clock.simulated else limit):
                while not work.is_idle or (clock.next_due() or float("inf")) <= clock.now():
                    await work.idle()
                    await asyncio.sleep(0)
                while not self._backlog.empty.is_set():
                    await self._backlog.empty.wait()

    async def _restart_silent_watches(self, watcher: "informer.Informer") -> None:
        """Lists anew if changes are due and none arrives; kopf would wait for over a minute."""
        limit = _FIRST_SILENCE_LIMIT
        while True:
            arrivals, was_empty = self._backlog.arrivals, self._backlog.empty.is_set()
            await asyncio.sleep(limit)
            if self._backlog.empty.is_set():
                limit = _FIRST_SILENCE_LIMIT
            elif not was_empty and self._backlog.arrivals == arrivals:
                watcher.watch(self._watched)
                limit *= 2  # The machine may just be slow.

    def _endpoint(self) -> client.Endpoint:
        plane = self._plane
        headers = {"Authorization": f"Bearer {plane.operator_token}"}
        shortcuts = self._exchange, self._create, self._record
        if plane.socket_path is not None:
            return client.Endpoint("http://localhost", plane.socket_path, headers, *shortcuts)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(cadata=plane.certificate_pem)
        return client.Endpoint(plane.url, tls, headers, *shortcuts)

    async def _exchange(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, bytes]:
        await self._take_turn()
        return await self._plane.exchange(method, path, headers, body)

    async def _create(self, resource: ApiResource, obj: Object) -> bool:
        """Spares the commonest objects the trip through JSON. A refusal is left to a request."""
        if resource not in (resources.PODS, resources.SERVICES):
            return False
        await self._take_turn()
        if self._plane.has_faults_for_the_operator:
            return False
        try:
            self._plane.create_as(client.USER_AGENT, resource.name, obj)
        except errors.ApiError:
            return False
        return True

    def _record(self, about: Object, source: str, event: JobEvent) -> bool:
        """Leaves an Event to the cluster's recorder, which holds back those that nobody reads."""
        if self._plane.has_faults_for_the_operator:
            return False
        self._api.record_event(
            about, source=source, reason=event.reason, message=event.message, warning=event.warning
        )
        return True

    async def _take_turn(self) -> None:
        self._requests += 1
        if not self._requests % _REQUESTS_IN_A_ROW:
            await asyncio.sleep(0)


@functools.cache
def _webhook(admit: webhooks.Admit, flags: OperatorFlags) -> _Webhook:
    """It refers to no cluster, so that all can share the resource that it guards."""

    def review(obj: Object, old: Object | None, cluster: _Reader) -> None:
        def lookup(resource: ApiResource, namespace: str, name: str) -> Object | None:
            return cluster.get(resource.name, namespace, name)

        admit(webhooks.Review(obj, old, lookup, lambda r: cluster.list(r.name), flags))

    return review

"""The operator as a part of the embedded cluster."""

import asyncio
import concurrent.futures
import contextlib
import ssl
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import client, controllers, installation, resources, schemas
from fake_apiserver._operator import ledger as ledgers
from fake_apiserver._operator.resources import Resource
from fake_apiserver._operator.settings import Settings
from fake_apiserver._operator.trainjob import runtimes

if TYPE_CHECKING:
    from fake_apiserver._operator.lockstep import Lockstep

# With no manager on record, every field would conflict with a server-side apply of upstream's CRD.
_CLAIM_TO_THE_GROUP_ALONE = {
    "manager": "dist-test",
    "operation": "Update",
    "apiVersion": resources.CRDS.api_version,
    "fieldsType": "FieldsV1",
    "fieldsV1": {"f:spec": {"f:group": {}}},
}


class Host(Protocol):
    """The control plane that the operator is embedded in."""

    context: component.Context
    certificate_pem: str
    operator_token: str

    @property
    def url(self) -> str: ...

    def install_crd(self, crd: Object, admission: installation.Admission | None) -> None: ...


class EmbeddedOperator:
    """Runs the operator in a thread from the first job on, and watches only the kinds in use.

    The operator gets objects over HTTP alone. The host's context serves to tell when to start,
    what time it is, and whether the operator has caught up. All methods are for the host's loop.
    """

    def __init__(self, host: Host, settings: Settings) -> None:
        self._host = host
        self._cluster = host.context
        self._settings = settings
        self._controllers = controllers.build(settings)
        self._needs = controllers.needs(self._controllers)
        self._ledger = ledgers.Ledger()
        self._watched: dict[str, Resource] = {}
        self._uninstalled: set[str] = set()
        self._thread: _Thread | None = None
        self._is_stopped = False

    def install(self, built_in: schemas.BuiltIn) -> None:
        """Installs the job kinds, and looks out for their first object."""
        api = self._cluster.api
        admissions = installation.admissions(
            self._settings, lambda resource, *key: api.get(resource.name, *key)
        )
        for crd in installation.crds(built_in, self._settings.gang_scheduler):
            crd["metadata"]["managedFields"] = [_CLAIM_TO_THE_GROUP_ALONE]
            self._host.install_crd(crd, admissions.get(crd["metadata"]["name"]))
        for runtime in runtimes.built_in():
            api.create(resources.CLUSTER_RUNTIMES.name, runtime)
        for resource in {r.name: r for c in self._controllers for r in c.watched}:
            api.subscribe(resource, self._on_change)
        api.subscribe(resources.CRDS.name, self._on_definition_change)

    async def settle(self) -> None:
        """Returns once the operator has seen every write so far and has nothing left to do."""
        if self._thread is not None:
            await self._thread.settle()

    async def stop(self) -> None:
        self._is_stopped = True
        if thread := self._thread:
            self._thread = None
            await thread.stop()

    def _on_change(self, change: component.Change) -> None:
        if resource := self._watched.get(change.resource):
            if resource.selects(change.obj) or (change.old and resource.selects(change.old)):
                self._ledger.expect(resource, change.obj)
        elif needed := self._needs.get(change.resource):
            self._watch(needed)

    def _on_definition_change(self, change: component.Change) -> None:
        name = change.obj["metadata"]["name"]
        if change.type == "DELETED":
            self._uninstalled.add(name)
            if (resource := self._watched.pop(name, None)) and self._thread:
                revision, watched = self._cluster.api.revision, tuple(self._watched.values())
                self._thread.call(lambda operator: operator.watch(watched))
                self._thread.call(lambda operator: operator.on_list(resource, [], revision))
        elif name in self._uninstalled:
            self._uninstalled.remove(name)
            for watched_name in list(self._watched):
                self._watch(self._needs.get(watched_name, []))

    def _watch(self, needed: list[Resource]) -> None:
        missing = [r for r in needed if r.name not in self._watched.keys() | self._uninstalled]
        if not missing or self._is_stopped:
            return
        for resource in missing:
            self._watched[resource.name] = resource
            self._ledger.expect_list(resource)
        if self._thread is None:
            cluster_loop = asyncio.get_running_loop()
            self._thread = _Thread(lambda: self._build(cluster_loop))
        watched = tuple(self._watched.values())
        self._thread.call(lambda operator: operator.watch(watched))

    def _build(self, cluster_loop: asyncio.AbstractEventLoop) -> "Lockstep":
        from fake_apiserver._operator import lockstep  # Loads kopf, which takes half a second.

        host = self._host
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(cadata=host.certificate_pem)
        endpoint = client.Endpoint(
            host.url, tls, {"Authorization": f"Bearer {host.operator_token}"}
        )
        return lockstep.Lockstep(
            self._controllers, endpoint, self._ledger, self._cluster, cluster_loop
        )


class _Thread:
    """A loop of its own for one operator. Calls reach it in the order in which they were made."""

    _operator: "Lockstep"

    def __init__(self, build: Callable[[], "Lockstep"]) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._main = self._loop.create_task(self._serve(build))
        self._thread = threading.Thread(target=self._run, name="dist-test-operator", daemon=True)
        self._thread.start()

    def call(self, function: Callable[["Lockstep"], None]) -> None:
        self._send(lambda: function(self._operator))

    async def settle(self) -> None:
        if not self._ended.done():
            settled = asyncio.run_coroutine_threadsafe(self._settle(), self._loop)
            try:
                await asyncio.wrap_future(settled)
                return
            except asyncio.CancelledError:
                if not self._main.done():
                    raise
        await self._wait_for_end()
        raise RuntimeError("The embedded operator has stopped.")

    async def stop(self) -> None:
        self._send(self._main.cancel)
        try:
            await self._wait_for_end()
        finally:
            self._thread.join()

    def _send(self, callback: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # It has crashed, as `settle` and `stop` will tell.
            self._loop.call_soon_threadsafe(callback)

    async def _wait_for_end(self) -> None:
        await asyncio.shield(asyncio.wrap_future(self._ended))

    async def _settle(self) -> None:
        await self._operator.settle()

    async def _serve(self, build: Callable[[], "Lockstep"]) -> None:
        self._operator = build()
        await self._operator.run()

    def _run(self) -> None:
        try:
            with self._runner, contextlib.suppress(asyncio.CancelledError):
                self._loop.run_until_complete(self._main)
        except BaseException as error:
            self._ended.set_exception(error)
        else:
            self._ended.set_result(None)

"""The operator as a part of the embedded cluster."""

import asyncio
import importlib
import ssl
import sys
from collections.abc import Mapping
from pathlib import Path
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

_LOCKSTEP = "fake_apiserver._operator.lockstep"
# No request of the operator's waits for a socket, so it must let others have their turn.
_REQUESTS_IN_A_ROW = 32


class Host(Protocol):
    """The control plane that the operator is embedded in."""

    context: component.Context
    certificate_pem: str
    operator_token: str

    @property
    def url(self) -> str: ...

    @property
    def socket_path(self) -> Path | None: ...

    @property
    def exchange(self) -> client.Exchange: ...

    def install_crd(self, crd: Object, admission: installation.Admission | None) -> None: ...

    def install_object(self, resource: str, obj: Object) -> None: ...


class EmbeddedOperator:
    """Runs the operator from the first job on, and watches only the kinds in use.

    The host's context tells when to start, what time it is, and whether the operator has caught up.
    All methods are for the host's loop.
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
        self._running: asyncio.Task[None] | None = None
        self._lockstep: Lockstep | None = None
        self._requests = 0
        self._is_stopped = False

    def install(self, built_in: schemas.BuiltIn) -> None:
        """Installs the job kinds, and looks out for their first object."""
        api = self._cluster.api
        admissions = installation.admissions(
            self._settings, lambda resource, *key: api.get(resource.name, *key)
        )
        for crd in installation.crds(built_in, self._settings.gang_scheduler):
            self._host.install_crd(_as_ours(crd, "group"), admissions.get(crd["metadata"]["name"]))
        for runtime in runtimes.built_in():
            self._host.install_object(
                resources.CLUSTER_RUNTIMES.name, _as_ours(runtime, "mlPolicy")
            )
        for resource in {r.name: r for c in self._controllers for r in c.watched}:
            api.subscribe(resource, self._on_change)
        api.subscribe(resources.CRDS.name, self._on_definition_change)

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

    def _on_change(self, change: component.Change) -> None:
        if resource := self._watched.get(change.resource):
            # Until the operator runs, its first list is owed, and that will show the change.
            if self._lockstep and any(
                map(resource.selects, filter(None, (change.obj, change.old)))
            ):
                self._lockstep.expect(resource, change)
        elif needed := self._needs.get(change.resource):
            self._watch(needed)

    def _on_definition_change(self, change: component.Change) -> None:
        name = change.obj["metadata"]["name"]
        if change.type == "DELETED":
            self._uninstalled.add(name)
            if resource := self._watched.pop(name, None):
                self._forget(resource)
        elif name in self._uninstalled:
            self._uninstalled.remove(name)
            for watched_name in list(self._watched):
                self._watch(self._needs.get(watched_name, []))

    def _forget(self, resource: Resource) -> None:
        revision = self._cluster.api.revision
        if self._lockstep is None:
            self._ledger.tick_list(resource, revision)
        else:
            self._lockstep.watch(tuple(self._watched.values()))
            self._lockstep.on_list(resource, [], revision)

    def _watch(self, needed: list[Resource]) -> None:
        missing = [r for r in needed if r.name not in self._watched.keys() | self._uninstalled]
        if not missing or self._is_stopped:
            return
        for resource in missing:
            self._watched[resource.name] = resource
            self._ledger.expect_list(resource)
        if self._running is None:
            self._running = asyncio.create_task(self._run())
        elif self._lockstep is not None:
            self._lockstep.watch(tuple(self._watched.values()))

    async def _run(self) -> None:
        if _LOCKSTEP not in sys.modules:  # It loads kopf, and requests must not wait that long.
            await asyncio.to_thread(importlib.import_module, _LOCKSTEP)
        from fake_apiserver._operator import lockstep

        self._lockstep = lockstep.Lockstep(
            self._controllers, self._endpoint(), self._ledger, self._cluster
        )
        self._lockstep.watch(tuple(self._watched.values()))
        await self._lockstep.run()

    async def _catch_up(self) -> None:
        await self._ledger.cleared()
        if self._lockstep is not None:
            await self._lockstep.settle()

    def _endpoint(self) -> client.Endpoint:
        host = self._host
        headers = {"Authorization": f"Bearer {host.operator_token}"}
        if host.socket_path is not None:
            return client.Endpoint("http://localhost", host.socket_path, headers, self._exchange)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(cadata=host.certificate_pem)
        return client.Endpoint(host.url, tls, headers, self._exchange)

    async def _exchange(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, bytes]:
        self._requests += 1
        if not self._requests % _REQUESTS_IN_A_ROW:
            await asyncio.sleep(0)
        return await self._host.exchange(method, path, headers, body)


def _as_ours(obj: Object, field: str) -> Object:
    """With no manager on record, every field would conflict with an apply of upstream's object."""
    claim = {
        "manager": "dist-test",
        "operation": "Update",
        "apiVersion": obj["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:spec": {f"f:{field}": {}}},
    }
    return obj | {"metadata": obj["metadata"] | {"generation": 1, "managedFields": [claim]}}

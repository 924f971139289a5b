"""The API server, with the controllers that every cluster has."""

import asyncio
import http
import random
from collections.abc import Callable, Sequence
from pathlib import Path

from fake_apiserver._auth.least_role import LeastRole
from fake_apiserver._controllers import (
    claims,
    definitions,
    event_expiry,
    garbage,
    namespaces,
    on_demand,
    quota,
)
from fake_apiserver._controllers.workloads import jobs
from fake_apiserver._crds import custom_kind
from fake_apiserver._crds import definitions as definition_kind
from fake_apiserver._kinds import catalog, initial
from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import component, errors, objects, streams, workqueue
from fake_apiserver._machinery.logs import LogSource
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import registry
from fake_apiserver._scenario.faults import ApiFault
from fake_apiserver._server import access, listener, routing
from fake_apiserver._server.controls import ControlHooks
from fake_apiserver._server.request_log import ApiRequest

_TOKEN_SECRET = "kubernetes.io/service-account-token"


class ControlPlane:
    """Lives on one loop. Only the properties may be read from other threads."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, clock: clocks.Clock, rng: random.Random
    ) -> None:
        built_in = (*catalog.RESOURCES, definition_kind.RESOURCE)
        self._registry = registry.Registry(built_in, clock, rng)
        work = workqueue.Dispatcher(loop, clock)
        self._listener = listener.Listener(clock, work)
        self.token = self._listener.token
        self.gate = access.Gate(self._registry, work, self.token)
        self.operator_token = self._listener.operator_token
        self.certificate_pem = self._listener.certificate_pem
        self.exchange = self._listener.exchange
        self.context = component.ControllerContext(self._registry, clock, work)
        self.catching_up = self._registry.store.catching_up
        self._definitions = definitions.DefinitionController(self._registry, work)
        garbage.GarbageCollector(self._registry, work)
        namespaces.NamespaceController(self._registry, work, self.certificate_pem)
        for resource, obj in initial.objects():
            self._registry.create(resource, obj)
        event_expiry.EventExpiry(self.context)
        quota.QuotaController(self.context)
        claims.StorageProtection(self.context)
        jobs.JobController(self.context)
        on_demand.install(self._registry, self.context)
        self._token_secrets = work.queue(self._fill_token_secret)
        self._registry.subscribe("secrets", self._notice_secret)
        self._not_modelled: dict[str, None] = {}  # Kept here, since Events expire.
        self._registry.subscribe("events", self._notice_event)

    @property
    def url(self) -> str:
        return self._listener.url

    @property
    def socket_path(self) -> Path | None:
        return self._listener.socket_path

    @property
    def requests(self) -> list[ApiRequest]:
        """The latest requests of the user's clients, oldest first."""
        return self._listener.requests.read()

    @property
    def unmatched_faults(self) -> Sequence[ApiFault]:
        return self._listener.faults.unmatched

    @property
    def has_faults_for_the_operator(self) -> bool:
        return self._listener.faults.may_hit_the_operator

    @property
    def not_modelled(self) -> list[str]:
        return list(self._not_modelled)

    async def start(
        self,
        private_folder: Path,
        logs: LogSource | None,
        hooks: ControlHooks,
        node: Callable[[], streams.Node] | None,
    ) -> None:
        router = routing.Router(self._registry, self.gate, logs, hooks, node)
        await self._listener.start(router, private_folder)

    async def stop(self) -> None:
        await self._listener.stop()

    def break_down(self, why: str) -> None:
        """Refuses all requests from now on, with a code that clients do not wait out."""
        message = f"a bug in dist-test's fake cluster: {why}"
        code = http.HTTPStatus.FAILED_DEPENDENCY.value
        self._listener.refuse_all(errors.ApiError(code, "FailedDependency", message))

    def least_role(self, user: str) -> LeastRole:
        return self.gate.least_role(user, self._listener.requests)

    def token_of(self, pod: Object) -> str:
        """Returns a token of the pod's ServiceAccount, which lasts as long as the pod."""
        return self.gate.authority.tokens.for_pod(pod)

    def keep_first_requests(self) -> None:
        self._listener.requests.keep_first()

    def inject(self, fault: ApiFault) -> None:
        self._listener.faults.add(fault)

    def create_as(self, manager: str, resource: str, obj: Object) -> None:
        self._registry.create(resource, obj, manager)

    def install_webhook(self, resource: str, version: str, admit: custom_kind.Admission) -> None:
        """Lets `admit` refuse writes at one version of a CRD that is yet to be installed."""
        self._definitions.webhooks.setdefault(resource, {})[version] = admit

    def install_mutator(self, resource: str, mutate: Callable[[Object], None]) -> None:
        """Lets `mutate` change each new object, before it is validated."""
        self._registry.writer.mutators.setdefault(resource, []).append(mutate)

    def install_validator(
        self, resource: str, validate: Callable[[Object, Object | None], None]
    ) -> None:
        """Lets `validate` refuse writes to any resource, after the resource's own checks."""
        self._registry.writer.validators[resource] = validate

    def install_crd(self, crd: Object) -> None:
        """Serves a CRD that is known to be valid."""
        self._definitions.install(crd)

    def install_object(self, resource: str, obj: Object) -> None:
        """Stores an object that is known to be valid, and gives way to a user's of its name."""
        self._registry.stand_in(resource, obj)

    def forget_objects(self) -> None:
        """Frees most of its memory. The loop must have ended."""
        self._registry.clear()

    def _notice_event(self, change: component.Change) -> None:
        if change.obj.get("reason") == "NotModelled" and (note := change.obj.get("message")):
            self._not_modelled[note] = None

    def _notice_secret(self, change: component.Change) -> None:
        if change.type == "ADDED" and change.obj.get("type") == _TOKEN_SECRET:
            self._token_secrets.add(objects.key_of(change.obj))

    def _fill_token_secret(self, key: tuple[str, str]) -> None:
        from fake_apiserver._auth import token_secrets

        if (secret := self._registry.get("secrets", *key)) and secret["type"] == _TOKEN_SECRET:
            token_secrets.fill(self.gate.authority, self.certificate_pem, secret)

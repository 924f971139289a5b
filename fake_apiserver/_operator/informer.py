"""Lists and watches resources with kopf. No other module imports it.

Only `on.event` handlers that return nothing are used: every other kind of handler leaves a
finalizer, an annotation or a status field on the user's object.
"""

import asyncio
import contextlib
import logging
import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Protocol

import aiohttp
import kopf
import orjson

from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import client as clients
from fake_apiserver._operator.resources import Resource

_logger = logging.getLogger(__name__)

# Real seconds: a watch is no part of what simulated time models.
_REQUEST_BACKOFFS = (0.01, 0.05, 0.25, 1.0)
_RECONNECT_PAUSE = 0.02
_RESTART_PAUSE = 0.25


class Sink(Protocol):
    def on_list(self, resource: Resource, items: Sequence[Object], revision: int) -> None: ...

    def on_event(self, resource: Resource, obj: Object, *, deleted: bool) -> None: ...


class Informer:
    def __init__(self, client: clients.Client, sink: Sink, *, follow_crds: bool) -> None:
        """With `follow_crds`, a resource that is not installed is watched once it is."""
        self._client = client
        self._sink = sink
        self._follow_crds = follow_crds
        self._resources: Collection[Resource] = ()
        self._outdated = asyncio.Event()

    def watch(self, resources: Collection[Resource]) -> None:
        """Starts afresh on these resources, with a list of each."""
        self._resources = resources
        self._outdated.set()

    async def run(self) -> None:
        await self._outdated.wait()
        while True:
            self._outdated.clear()
            await self._run_kopf()
            if not self._outdated.is_set():
                await asyncio.sleep(_RESTART_PAUSE)

    async def _run_kopf(self) -> None:
        """Returns once the resources have changed, or kopf has given up."""
        async with contextlib.AsyncExitStack() as sessions:
            # Not `kopf.operator`, which on its way out cancels every other task of the loop.
            tasks = await kopf.spawn_tasks(
                registry=self._registry(sessions),
                settings=self._settings(),
                standalone=True,
                clusterwide=True,
                identity="dist-test",  # type: ignore[arg-type]
            )
            tasks = [*tasks, asyncio.create_task(self._outdated.wait())]
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                await _outlast_cancellation(tasks)

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.scanning.disabled = not self._follow_crds
        settings.process.ultimate_exiting_timeout = None  # It would SIGKILL the process.
        settings.networking.error_backoffs = _REQUEST_BACKOFFS
        settings.watching.reconnect_backoff = _RECONNECT_PAUSE
        for resource in self._resources:
            if resource.label:
                selector = (resource.group, resource.version, resource.plural)
                settings.watching.label_selectors[selector] = resource.label
        return settings

    def _registry(self, sessions: contextlib.AsyncExitStack) -> kopf.OperatorRegistry:
        # The default registry is global, and logs in with the user's own kubeconfig.
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            session = self._client.open_session([self._list_trace()])
            sessions.push_async_callback(session.close)
            return kopf.AiohttpSession(server=self._client.url, aiohttp_session=session)

        for resource in self._resources:
            register = kopf.on.event(
                resource.group, resource.version, resource.plural, registry=registry
            )
            register(self._handler(resource))
        return registry

    def _handler(self, resource: Resource) -> Callable[..., Any]:
        async def forward(event: Any, **_: Any) -> None:
            if event["type"] is not None:  # Else it is an item of a list, which the sink has had.
                self._sink.on_event(resource, event["object"], deleted=event["type"] == "DELETED")

        return forward

    def _list_trace(self) -> aiohttp.TraceConfig:
        """Reads kopf's lists: it tells no handler that one is complete, or what is not in it."""
        by_path = {self._client.url + resource.path(): resource for resource in self._resources}

        async def on_reply(_: object, __: object, call: aiohttp.TraceRequestEndParams) -> None:
            resource = by_path.get(str(call.url.with_query(None)))
            if resource and call.response.ok and "watch" not in call.url.query:
                listing = orjson.loads(await call.response.read())
                head = {"apiVersion": resource.api_version, "kind": resource.kind}
                items = [head | item for item in listing["items"]]
                self._sink.on_list(resource, items, int(listing["metadata"]["resourceVersion"]))

        trace = aiohttp.TraceConfig()
        trace.on_request_end.append(on_reply)
        return trace


async def _outlast_cancellation(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Waits for tasks that are ending. kopf leaks its own if it is cancelled a second time."""
    ending = asyncio.gather(*tasks, return_exceptions=True)
    try:
        await asyncio.shield(ending)
    finally:
        for outcome in await ending:
            if isinstance(outcome, Exception):
                _logger.debug("kopf stopped: %r", outcome)


def endpoint_from(kubeconfig: str) -> clients.Endpoint:
    """Reads the current context, with a token or a client certificate. Sets KUBECONFIG."""
    os.environ["KUBECONFIG"] = kubeconfig  # kopf has no other way to be told.
    try:
        if login := kopf.login_with_kubeconfig(settings=kopf.OperatorSettings()):
            return clients.Endpoint(login.server, login.as_ssl_context(), login.as_http_headers())
    except Exception as error:  # It reports a malformed file by whatever that trips over.
        raise ValueError(f"Cannot use {kubeconfig} as a kubeconfig: {error!r}") from error
    raise ValueError(f"{kubeconfig} names no cluster")


@contextlib.contextmanager
def muted_in_this_thread() -> Iterator[None]:
    """Keeps kopf out of the host's logs, but not a kopf that the host runs itself."""
    thread = threading.get_ident()

    def is_foreign(record: logging.LogRecord) -> bool:
        return record.thread != thread

    names = [name for name in list(logging.root.manager.loggerDict) if name.startswith("kopf.")]
    names += [f"kopf.activities.{name}" for name in ("startup", "authentication", "cleanup")]
    loggers = [logging.getLogger(name) for name in names]
    for logger in loggers:
        logger.addFilter(is_foreign)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_foreign)

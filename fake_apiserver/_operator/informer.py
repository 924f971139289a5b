"""Lists and watches resources with kopf. No other module imports it.

Only `on.event` handlers that return nothing are used: every other kind of handler leaves a
finalizer, an annotation or a status field on the user's object.
"""

import asyncio
import contextlib
import contextvars
import logging
import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Protocol

import kopf

from fake_apiserver._job_framework.resources import ApiResource
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import cache, session
from fake_apiserver._operator import client as clients

_logger = logging.getLogger(__name__)

# Real seconds: a watch is no part of what simulated time models.
_REQUEST_BACKOFFS = (0.01, 0.05, 0.25, 1.0)
_RECONNECT_PAUSE = 0.02
_RESTART_PAUSE = 0.25
_TIME_TO_STOP = 0.25
_PAGE_SIZE = 250


class Sink(Protocol):
    def on_list(self, resource: ApiResource, items: Sequence[Object], revision: int) -> None: ...

    def on_event(self, resource: ApiResource, obj: Object, *, deleted: bool) -> None: ...


class _NoDiffBase(kopf.DiffBaseStorage):
    """Spares kopf a deep copy for each event, which only the handlers that we avoid would need."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class Informer:
    def __init__(self, client: clients.Client, sink: Sink, *, follow_crds: bool) -> None:
        """With `follow_crds`, a resource that is not installed is watched once it is.

        Without it, the caller names only resources that are served.
        """
        self._client = client
        self._sink = sink
        self._follow_crds = follow_crds
        self._resources: Collection[ApiResource] = ()
        self._outdated = asyncio.Event()
        self._is_kopfs = contextvars.ContextVar("is_kopfs", default=False)
        self._kopfs_tasks: dict[asyncio.Task[Any], None] = {}

    def watch(self, resources: Collection[ApiResource]) -> None:
        """Starts afresh on these resources, with a list of each."""
        self._resources = resources
        self._outdated.set()

    async def run(self) -> None:
        """Runs until it is cancelled, on a loop whose task factory it may replace."""
        asyncio.get_running_loop().set_task_factory(self._new_task)
        self._is_kopfs.set(True)
        await self._outdated.wait()
        while True:
            self._outdated.clear()
            await self._run_kopf()
            if not self._outdated.is_set():
                await asyncio.sleep(_RESTART_PAUSE)

    async def _run_kopf(self) -> None:
        """Returns once the resources have changed, or kopf has given up."""
        async with contextlib.AsyncExitStack() as sessions, contextlib.AsyncExitStack() as first:
            # Not `kopf.operator`, which on its way out cancels every other task of the loop.
            spawning = asyncio.create_task(
                kopf.spawn_tasks(
                    registry=self._registry(sessions),
                    settings=self._settings(),
                    standalone=True,
                    clusterwide=True,
                    identity="dist-test",  # type: ignore[arg-type]
                )
            )
            first.push_async_callback(self._cancel_strays)
            try:
                # Shielded, since its tasks can only be stopped all together.
                roots = await asyncio.shield(spawning)
                outdated = asyncio.create_task(self._outdated.wait())
                await asyncio.wait([*roots, outdated], return_when=asyncio.FIRST_COMPLETED)
            finally:
                await _cancel(await spawning)

    async def _cancel_strays(self) -> None:
        """Ends what kopf has lost track of. Oldest first: a watcher needs its helpers to stop."""
        try:
            this = asyncio.current_task()
            while strays := [t for t in self._kopfs_tasks if t is not this and not t.done()]:
                await _cancel(strays[:1])
        except asyncio.CancelledError:
            await self._cancel_strays()
            raise

    def _new_task(self, loop: asyncio.AbstractEventLoop, coro: Any, **options: Any) -> Any:
        task: asyncio.Task[Any] = asyncio.Task(coro, loop=loop, **options)
        if self._is_kopfs.get():
            self._kopfs_tasks[task] = None
            task.add_done_callback(self._note_end)
        return task

    def _note_end(self, task: asyncio.Task[Any]) -> None:
        del self._kopfs_tasks[task]
        if not task.cancelled() and (failure := task.exception()):
            _logger.debug("A task of kopf has failed: %r", failure)

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.persistence.diffbase_storage = _NoDiffBase()
        settings.scanning.disabled = not self._follow_crds
        settings.process.ultimate_exiting_timeout = None  # It would SIGKILL the process.
        settings.networking.error_backoffs = _REQUEST_BACKOFFS
        settings.watching.chunk_size = _PAGE_SIZE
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
            url, opened = self._client.url, self._client.open_session()
            sessions.push_async_callback(opened.close)
            diverting = session.Session(
                opened, url, self._resources, self._sink.on_list, are_served=not self._follow_crds
            )
            return kopf.AiohttpSession(server=url, aiohttp_session=diverting)  # type: ignore[arg-type]

        @kopf.on.cleanup(registry=registry)
        async def before_the_session_closes(**_: Any) -> None:
            await self._cancel_strays()

        for resource in self._resources:
            register = kopf.on.event(
                resource.group, resource.version, resource.plural, registry=registry
            )
            register(self._handler(resource))
        return registry

    def _handler(self, resource: ApiResource) -> Callable[..., Any]:
        async def forward(event: Any, **_: Any) -> None:
            obj = cache.trimmed(event["object"])
            self._sink.on_event(resource, obj, deleted=event["type"] == "DELETED")

        return forward


async def _cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    """Ends tasks and waits for them, even if it is cancelled itself meanwhile."""
    try:
        await _keep_cancelling(tasks)
    finally:
        await _keep_cancelling(tasks)


async def _keep_cancelling(tasks: Collection[asyncio.Task[Any]]) -> None:
    """kopf swallows a cancellation that comes just as one of its watches ends."""
    while pending := [task for task in tasks if not task.done()]:
        for task in pending:
            task.cancel()
        await asyncio.wait(pending, timeout=_TIME_TO_STOP)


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
    asyncio.get_running_loop().set_exception_handler(_ignore_abandoned_streams)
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


def _ignore_abandoned_streams(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # A cancelled kopf leaves nested generators, which the loop may close in the wrong order.
    if "asyncgen" not in context:
        loop.default_exception_handler(context)

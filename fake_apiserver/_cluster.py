"""A whole cluster, on an event loop in a thread of its own."""

import asyncio
import base64
import concurrent.futures
import contextlib
import json
import os
import random
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from _dist_test_formats import durations
from fake_apiserver import _control_plane, _time_travel
from fake_apiserver._machinery import clock as clocks
from fake_apiserver._node import pool
from fake_apiserver._operator import embedded, schemas
from fake_apiserver._operator.settings import Settings
from fake_apiserver._scenario import files, model, outcomes
from fake_apiserver._scenario.faults import ApiFault
from fake_apiserver._server.controls import Extras
from fake_apiserver._server.request_log import ApiRequest

_Result = TypeVar("_Result")
_CONTEXT = "dist-test"


class FakeCluster:
    """An embedded Kubernetes cluster. Use it as a context manager, or call `close`."""

    def __init__(
        self,
        scenario: model.Scenario | str | os.PathLike[str] | None = None,
        *,
        local: bool = False,
        gang_scheduler: str | None = None,
        simulated_time: bool = False,
        run_pods: bool = True,
        operator: bool = True,
    ) -> None:
        if isinstance(scenario, str | os.PathLike):
            scenario = files.load(scenario)
        self._scenario = scenario or model.Scenario()
        self._local = local
        self._gang_scheduler = gang_scheduler
        self._simulated_time = simulated_time and not local
        self._run_pods = run_pods
        self._with_operator = operator
        started: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._run(started)), name="fake-cluster", daemon=True
        )
        self._thread.start()
        started.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def requests(self) -> list[ApiRequest]:
        """The latest requests of the user's clients, oldest first."""
        return self._control_plane.requests

    @property
    def unmatched_rules(self) -> list[model.Rule]:
        """The rules that have picked no container so far."""
        return self._pool.unmatched_rules

    def script(
        self, *, outcome: outcomes.Outcome | Sequence[outcomes.Outcome], **selectors: Any
    ) -> None:
        """Adds a `Rule`, which holds from each container's next attempt on."""
        rule = model.Rule(outcome=outcome, **selectors)
        self._call(lambda: self._pool.add_rule(rule))

    def end_container(
        self, namespace: str, pod: str, code: int = 0, container: str | None = None
    ) -> None:
        """Ends a running container, by default the pod's main one."""
        self._call(lambda: self._pool.end_container(namespace, pod, code, container))

    def advance(self, duration: outcomes.Duration) -> None:
        """Lets that much time pass, with all that would happen in it."""
        passing = self._time_travel.advance(durations.parse(duration))
        asyncio.run_coroutine_threadsafe(passing, self._loop).result()

    def inject(self, fault: ApiFault) -> None:
        """Makes the API server misbehave."""
        self._call(lambda: self._control_plane.inject(fault))

    def settle(self) -> None:
        """Returns once nothing more happens until time passes or a client writes."""
        asyncio.run_coroutine_threadsafe(self._time_travel.settle(), self._loop).result()

    def write_kubeconfig(self, path: str | os.PathLike[str]) -> None:
        plane = self._control_plane
        authority = base64.b64encode(plane.certificate_pem.encode()).decode()
        cluster = {"server": plane.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": _CONTEXT, "cluster": cluster}],
            "users": [{"name": _CONTEXT, "user": {"token": plane.token}}],
            "contexts": [{"name": _CONTEXT, "context": {"cluster": _CONTEXT, "user": _CONTEXT}}],
            "current-context": _CONTEXT,
        }
        Path(path).touch(0o600)
        Path(path).write_text(json.dumps(config, indent=2))

    def close(self) -> None:
        """Stops the cluster and removes its files."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()

    def _call(self, function: Callable[[], _Result]) -> _Result:
        async def on_loop() -> _Result:
            return function()

        return asyncio.run_coroutine_threadsafe(on_loop(), self._loop).result()

    async def _run(self, started: concurrent.futures.Future[None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._closing = asyncio.Event()
        async with contextlib.AsyncExitStack() as stack:
            try:
                await self._start(stack)
            except BaseException as failure:
                started.set_exception(failure)
                return
            started.set_result(None)
            await self._closing.wait()

    async def _start(self, stack: contextlib.AsyncExitStack) -> None:
        clock = clocks.Clock(self._loop, simulated=self._simulated_time)
        plane = self._control_plane = _control_plane.ControlPlane(
            self._loop, clock, random.Random(self._scenario.seed)
        )
        operator = embedded.EmbeddedOperator(plane, Settings(gang_scheduler=self._gang_scheduler))
        if self._with_operator:
            operator.install(schemas.unchecked)
        self._time_travel = _time_travel.TimeTravel(plane.context, operator.settle)
        for fault in self._scenario.faults:
            plane.inject(fault)
        nodes = self._pool = pool.NodePool(
            plane.context, self._scenario, local=self._local, gang_scheduler=self._gang_scheduler
        )
        if self._run_pods:
            nodes.start()
        extras = Extras(self._local, self._time_travel.step, nodes.end_container)
        await plane.start(logs=nodes.logs if self._run_pods else None, extras=extras)
        stack.push_async_callback(plane.stop)
        stack.push_async_callback(nodes.stop)
        stack.push_async_callback(operator.stop)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="dist-test-"))
        self.kubeconfig = Path(folder, "kubeconfig")
        self.write_kubeconfig(self.kubeconfig)

"""Runs the probes of a container that is a real process."""

import asyncio
import itertools
import math
from collections.abc import Iterator

from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import handlers, prober
from fake_apiserver._scenario import outcomes

# A kubelet also tries an unready container whenever it reports on the pod, as after a start.
_EARLY_READINESS_TRY = 1.0


class LiveProber:
    """Probes one attempt from now on, with the timing of `prober.Prober`.

    Unless `is_new`, the container has started and is ready. Nothing is tried until `after` is done.
    """

    def __init__(
        self,
        runner: handlers.Handlers,
        listener: prober.Listener,
        container: Object,
        *,
        is_new: bool,
        after: asyncio.Task[None] | None,
    ) -> None:
        self._runner = runner
        self._listener = listener
        self._container = container
        self._loop = asyncio.get_running_loop()
        self._started_at = self._loop.time()
        self.has_started = not (is_new and "startupProbe" in container)
        self.is_ready = not (is_new and "readinessProbe" in container)
        self._task = self._loop.create_task(self._run(after))

    def stop(self) -> None:
        self._task.cancel()

    async def _run(self, after: asyncio.Task[None] | None) -> None:
        if after is not None:
            await asyncio.wait([after])
        if not self.has_started:
            await self._repeat("startup")
        kinds: tuple[outcomes.Probe, ...] = ("readiness", "liveness")
        given = [kind for kind in kinds if f"{kind}Probe" in self._container]
        await asyncio.gather(*map(self._repeat, given if self.has_started else ()))

    async def _repeat(self, kind: outcomes.Probe) -> None:
        probe, passes, failures = self._container[f"{kind}Probe"], 0, 0
        for age in self._ages(kind, probe):
            await asyncio.sleep(self._started_at + age - self._loop.time())
            try:
                complaint = await self._runner.probe(probe)
            except handlers.Errored as error:
                what = "probe errored and resulted in unknown state"
                self._listener.on_failure(f"{kind.title()} {what}: {error}")
                continue
            passes, failures = (passes + 1, 0) if complaint is None else (0, failures + 1)
            if complaint is not None:
                self._listener.on_failure(f"{kind.title()} probe failed: {complaint}")
            if passes < probe["successThreshold"] and failures < probe["failureThreshold"]:
                continue
            if kind == "readiness" and self.is_ready != bool(passes):
                self.is_ready = bool(passes)
                self._listener.on_change()
            elif kind != "readiness" and failures:
                self.stop()
                self._listener.on_fatal(kind)
                return
            elif kind == "startup":
                self.has_started = True
                self._listener.on_change()
                return

    def _ages(self, kind: outcomes.Probe, probe: Object) -> Iterator[float]:
        """Yields when each try is due. Those that a slow one has overrun are left out."""
        delay, period = probe.get("initialDelaySeconds", 0), probe["periodSeconds"]
        if kind == "readiness" and delay <= _EARLY_READINESS_TRY:
            yield _EARLY_READINESS_TRY
        for number in itertools.count(prober.first_try(probe, 0)):
            if number >= math.ceil((self._loop.time() - self._started_at) / period):
                yield number * period

"""Runs a container's probes through a span in which a scenario has them fail."""

import dataclasses
import errno
import functools
import math
from collections.abc import Callable

from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import handlers
from fake_apiserver._scenario import outcomes

# A kubelet sends a burst of like Events, and then one in so many seconds.
_EVENT_BURST = 25
_EVENT_PERIOD = 300


@dataclasses.dataclass(frozen=True, kw_only=True)
class Listener:
    """What the prober tells the container.

    Attributes:
        on_failure: One try has failed. It is given the message of the Event.
        on_change: `has_started` or `is_ready` has changed.
        on_fatal: A startup or liveness probe has reached its threshold, and probing has stopped.
        on_recovery: The span is over, and every probe has passed since.
    """

    on_failure: Callable[[str], None]
    on_change: Callable[[], None]
    on_fatal: Callable[[outcomes.Probe], None]
    on_recovery: Callable[[], None]


class Prober:
    """Probes one attempt. The probes that the outcome leaves alone pass at once.

    A probe's tries are numbered: try N is due N periods after the container's start. Only those
    that change something or record an Event take a timer, so a long span costs little.
    """

    def __init__(
        self,
        clock: clocks.Clock,
        listener: Listener,
        outcome: outcomes.Unhealthy,
        *,
        container: Object,
        pod_ip: str,
        started_at: float,
        is_new: bool,
    ) -> None:
        self._clock = clock
        self._listener = listener
        self._outcome = outcome
        self._container = container
        self._pod_ip = pod_ip
        self._started_at = started_at
        self._probes = {
            kind: container[f"{kind}Probe"]
            for kind in outcome._probes
            if f"{kind}Probe" in container
        }
        # In seconds since the container's start.
        age = 0 if is_new else clock.now() - started_at
        self._begins, self._ends = (age + each for each in outcome._span)
        self._timers: dict[str, clocks.Timer] = {}
        self._is_doomed = False
        self.has_started = "startup" not in self._probes
        self.is_ready = "readiness" not in self._probes or not is_new or self._begins > 0
        if self._ends < math.inf:
            self._set("span", self._ends, lambda: None)
        self._begin(*(self._probes if self.has_started else ["startup"]))

    @property
    def next_turn(self) -> float:
        """When the next try is due, or 0 if all that is left is to stay unready for ever."""
        is_final = self._ends == math.inf and not self.is_ready and self.has_started
        return 0 if is_final else clocks.last_due(*self._timers.values())

    def stop(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
        self._timers.clear()

    def _begin(self, *kinds: outcomes.Probe) -> None:
        for kind in kinds:
            first = first_try(self._probes[kind], self._begins)
            self._plan(kind, first, first)

    def _plan(self, kind: outcomes.Probe, number: int, first: int) -> None:
        age = number * self._probes[kind]["periodSeconds"]
        if kind != "liveness" or age <= self._ends:  # Its pass would change nothing.
            self._set(kind, age, functools.partial(self._try, kind, number, first))

    def _set(self, name: str, age: float, action: Callable[[], None]) -> None:
        def fire() -> None:
            del self._timers[name]
            action()
            if not self._timers and not self._is_doomed:
                self._listener.on_recovery()

        self._timers[name] = self._clock.call_at(self._started_at + age, fire)

    def _try(self, kind: outcomes.Probe, number: int, first: int) -> None:
        """`first` is the number of the first try in the span."""
        probe = self._probes[kind]
        period, fatal = probe["periodSeconds"], first + probe["failureThreshold"] - 1
        if number * period > self._ends:
            self._pass(kind, number)
            return
        self._listener.on_failure(f"{kind.title()} probe failed: {self._complaint(probe)}")
        if number == fatal and kind != "readiness":
            self.stop()
            self._is_doomed = True
            self._listener.on_fatal(kind)
            return
        if number == fatal:
            self._set_ready(False)
        following = number + (1 if number - first + 1 < _EVENT_BURST else _EVENT_PERIOD // period)
        if number < fatal:
            following = min(following, fatal)
        if self._ends < math.inf:
            following = min(following, int(self._ends // period) + 1)
        self._plan(kind, max(following, number + 1), first)

    def _pass(self, kind: outcomes.Probe, number: int) -> None:
        probe = self._probes[kind]
        if kind == "startup":
            self.has_started = True
            self._listener.on_change()
            self._begins = number * probe["periodSeconds"]
            self._begin(*(each for each in self._probes if each != "startup"))
        else:
            age = (number + probe["successThreshold"] - 1) * probe["periodSeconds"]
            self._set(kind, age, lambda: self._set_ready(True))

    def _set_ready(self, is_ready: bool) -> None:
        self.is_ready = is_ready
        self._listener.on_change()

    def _complaint(self, probe: Object) -> str:
        """A program that has yet to start refuses a connection; one that has hung is silent."""
        if self._outcome.message:
            return self._outcome.message
        is_hung = self._outcome._span[0] > 0 or "exec" in probe
        error = None if is_hung else OSError(errno.ECONNREFUSED, "")
        return handlers.complaint(probe, self._container, self._pod_ip, error)


def first_try(probe: Object, age: float) -> int:
    """Returns the number of the first try that is due at or after an age of the container."""
    return int(
        max(1, math.ceil(max(probe.get("initialDelaySeconds", 0), age) / probe["periodSeconds"]))
    )

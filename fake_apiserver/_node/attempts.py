"""One run of a container: its hooks, its probes, its scripted end, and how it is stopped."""

import asyncio
import dataclasses
import functools
import hashlib
import signal
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from _dist_test_formats import durations
from fake_apiserver._job_framework import replicas
from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import (
    container_log,
    handlers,
    live_prober,
    prober,
    rules,
    runtime,
    scripted,
    start_errors,
)
from fake_apiserver._scenario import outcomes

SHORTEST_GRACE = 2

# Else most runs would end with a wait of 30 s for processes that were never told to stop.
_GRACE_IN_A_CLEAN_UP = 1
_FALLBACK_MESSAGE_LINES = 80
_FALLBACK_MESSAGE_BYTES = 2048


class Host(Protocol):
    """The pod, as one of its containers sees it."""

    pod: Object
    replica: replicas.Replica

    def wake(self, when: float | None = None) -> None:
        """Asks for a sync, at once or at a time."""

    def record(
        self, reason: str, message: str, *, warning: bool = False, path: str = ""
    ) -> None: ...

    def disrupt(self, attempt: "Attempt", outcome: outcomes.Disruption) -> None: ...

    def reject(self, outcome: outcomes.Reject) -> None: ...

    def grace(self, probe: Object | None = None) -> float:
        """Returns the seconds from SIGTERM to SIGKILL, which a probe may have its own of."""

    def stop_if_last(self, container: str) -> bool:
        """Stops the whole pod, and says so, if it has no use once this container is killed."""


class Attempt:
    """`number` counts the container's earlier ones, and `record` makes an Event about it."""

    def __init__(
        self,
        spec: Object,
        number: int,
        *,
        is_init: bool,
        host: Host,
        context: component.ControllerContext,
        rule_book: rules.RuleBook,
        record: Callable[..., None],
    ) -> None:
        self.spec = spec
        self._name: str = spec["name"]
        self._is_init = is_init
        self._host = host
        self._api = context.api
        self._clock = context.clock
        self._rules = rule_book
        self._record = record
        identity = f"{host.pod['metadata']['uid']}/{self._name}/{number}"
        self.id = f"containerd://{hashlib.sha256(identity.encode()).hexdigest()}"
        self.started_at = self._clock.now()
        self.log = container_log.ContainerLog(self._clock)
        self.loses_log = False
        self.failed_a_probe = False
        self.execution: runtime.Execution | None = None
        self.ending: runtime.Ending | None = None
        self.finished_at = 0.0
        self._planned_end: clocks.Timer | None = None
        self._probes: prober.Prober | live_prober.LiveProber | None = None
        self._post_start: asyncio.Task[None] | None = None
        self._pre_stop: asyncio.Task[None] | None = None
        self._is_stopping = False
        self._sigterm_at: float | None = None

    @property
    def awaits_hook(self) -> bool:
        """Tells whether it runs, but its postStart hook has yet to succeed."""
        return self.ending is None and self._post_start is not None

    @property
    def has_started(self) -> bool:
        """Tells whether it runs, and is past its postStart hook and its startup probe."""
        is_up = self.ending is None and not self.awaits_hook
        return is_up and (self._probes is None or self._probes.has_started)

    @property
    def is_ready(self) -> bool:
        return self.has_started and (self._probes is None or self._probes.is_ready)

    @property
    def planned_until(self) -> float:
        """When its outcome is to end it, or its scripted probes to turn; else 0."""
        turn = self._probes.next_turn if isinstance(self._probes, prober.Prober) else 0
        return max(clocks.last_due(self._planned_end), turn)

    def start(self, on: runtime.Runtime, env: Mapping[str, str], outcome: outcomes.Outcome) -> bool:
        """Returns whether a real process was started. Raises `runtime.CannotCreate`."""
        launch = runtime.Launch(
            pod=self._host.pod,
            replica=self._host.replica,
            container=self.spec,
            is_init=self._is_init,
            env=env,
            outcome=outcome,
            log=self.log,
            on_end=self._note_end,
        )
        if refusal := start_errors.of(self._api, launch.pod, self.spec, env):
            self._note_end(refusal)
            self._record_start()
            return False
        execution = on.start(launch)
        self._record_start()
        if self.ending is None:
            self.execution = execution
            if self._has_hook("postStart"):
                self._post_start = asyncio.create_task(self._run_post_start())
            self._arrange(execution, outcome, is_new=True)
        return execution.access is not None

    def follow(self, outcome: outcomes.Logged) -> None:
        """Takes on a script in mid-run."""
        if execution := self.execution:
            execution.follow(outcome)
            self._arrange(execution, outcome, is_new=False)

    def stop(self, *, force: bool, is_clean_up: bool) -> None:
        """Asks it to end along with its pod, or makes it."""
        if not self._is_stopping:
            self._is_stopping = True
            if self._probes:
                self._probes.stop()
            self._record("Killing", f"Stopping container {self._name}")
            if not force:
                self._terminate(is_clean_up=is_clean_up)
        if force:
            self._kill()

    def strike(self, number: int) -> None:
        """Sends a signal that ends it if it has no handler, although it is process 1."""
        if self.execution:
            self.execution.signal(number, functools.partial(self.end, runtime.Ending(128 + number)))

    def end(self, ending: runtime.Ending) -> None:
        if self.execution:
            self.execution.end(ending)

    def _record_start(self) -> None:
        self._record("Created", f"Created container: {self._name}")
        if self.ending is not None and self.ending.reason == "StartError":
            self._record("Failed", f"Error: {self.ending.message}", warning=True)
        else:
            self._record("Started", f"Started container {self._name}")

    def _arrange(
        self, execution: runtime.Execution, outcome: outcomes.Outcome, *, is_new: bool
    ) -> None:
        """Sets up the probes and the end that an outcome calls for."""

        def after(delay: outcomes.Duration, action: Callable[[], None]) -> None:
            def strike() -> None:
                self._note_strike(outcome)
                action()

            self._planned_end = self._clock.call_later(durations.parse(delay), strike)

        if self._planned_end is not None:
            self._planned_end.cancel()
        is_scripted = isinstance(outcome, outcomes.Unhealthy)
        if self._probes and (is_scripted or isinstance(self._probes, prober.Prober)):
            self._probes.stop()
            self._probes = None
            self._host.wake()
        if self._probes is None and not is_scripted and not self._is_stopping:
            self._probe_for_real(execution, is_new=is_new)
        if isinstance(outcome, outcomes.Unhealthy):
            self._probes = prober.Prober(
                self._clock,
                self._probe_listener(execution, outcome),
                outcome,
                container=self.spec,
                pod_ip=self._host.pod["status"]["podIP"],
                started_at=self.started_at,
                is_new=is_new,
            )
        elif isinstance(outcome, outcomes.Exit):
            self.loses_log = outcome.lose_log
            ending = runtime.Ending(outcome.code, outcome.reason, outcome.message)
            after(outcome.after, functools.partial(self.end, ending))
        elif isinstance(outcome, outcomes.Disruption):
            disrupt = functools.partial(self._host.disrupt, self, outcome)
            execution.when_logged(outcome.on_log, functools.partial(after, outcome.after, disrupt))

    def _note_strike(self, outcome: outcomes.Outcome) -> None:
        self._rules.note_scripted_end(self._host.pod, self._host.replica, self.spec, outcome)

    def _probe_for_real(self, execution: runtime.Execution, *, is_new: bool) -> None:
        if execution.access and any(key.endswith("Probe") for key in self.spec):
            self._probes = live_prober.LiveProber(
                self._handlers(),
                self._probe_listener(execution, None),
                self.spec,
                is_new=is_new,
                after=self._post_start,
            )

    def _probe_listener(
        self, execution: runtime.Execution, outcome: outcomes.Unhealthy | None
    ) -> prober.Listener:
        def note_strike() -> None:
            if outcome and outcomes.ends_in_a_fault(outcome):
                self._note_strike(outcome)

        def complain(message: str) -> None:
            note_strike()
            self._record("Unhealthy", message, warning=True)

        def go_on() -> None:
            note_strike()  # The span may have fitted between two tries.
            execution.follow(outcomes.Run())
            self._probe_for_real(execution, is_new=False)

        return prober.Listener(
            on_failure=complain, on_change=self._host.wake, on_fatal=self._fail, on_recovery=go_on
        )

    def _fail(self, probe: outcomes.Probe) -> None:
        self.failed_a_probe = True
        message = f"Container {self._name} failed {probe} probe"
        if self._is_init:
            message = f"Init container {self._name} failed {probe} probe"
        elif self._host.pod["spec"].get("restartPolicy") != "Never":
            message += ", will be restarted"
        elif self._host.stop_if_last(self._name):
            return
        self._record("Killing", message)
        self._kill_within(self._host.grace(self.spec[f"{probe}Probe"]))

    def _has_hook(self, name: str) -> bool:
        """A simulated container's do not run."""
        is_real = self.execution is not None and self.execution.access is not None
        return is_real and name in self.spec.get("lifecycle", {})

    def _handlers(self) -> handlers.Handlers:
        access = self.execution.access if self.execution else None
        assert access is not None
        return handlers.Handlers(access, self.spec, self._host.pod["status"]["podIP"])

    async def _run_hook(self, name: str) -> bool:
        """Returns whether it succeeded. A real kubelet keeps the cause out of its Event."""
        if failure := await self._handlers().hook(self.spec["lifecycle"][name]):
            title = f"{name[0].upper()}{name[1:]}Hook"
            self._record(f"Failed{title}", f"{title} failed", warning=True)
            self._explain("HookFailed", f"The {name} hook of container {self._name}: {failure}")
        return not failure

    async def _run_post_start(self) -> None:
        if await self._run_hook("postStart"):
            self._post_start = None
            self._host.wake()
        elif not self._is_stopping:
            self._record("Killing", "FailedPostStartHook")
            self._kill_within(self._host.grace())

    async def _run_pre_stop(self) -> None:
        await self._run_hook("preStop")
        self._send_sigterm()

    def _kill_within(self, grace: float) -> None:
        if self._probes is not None:
            self._probes.stop()
        self._plan_end(self._clock.now() + grace, self._kill)
        self._terminate()

    def _terminate(self, *, is_clean_up: bool = False) -> None:
        # A hook may be what tells the process to stop, so with one it has all its time.
        if not self._has_hook("preStop"):
            self._send_sigterm(is_clean_up=is_clean_up)
        elif self._pre_stop is None:
            self._pre_stop = asyncio.create_task(self._run_pre_stop())

    def _send_sigterm(self, *, is_clean_up: bool = False) -> None:
        if self.execution is None or self._sigterm_at is not None:
            return
        self._sigterm_at, spec = self._clock.now(), self._host.pod["spec"]
        if spec.get("shareProcessNamespace") or spec.get("hostPID"):  # Another is process 1 there.
            self.strike(signal.SIGTERM)
        else:
            on_dropped = functools.partial(self._note_dropped_sigterm, is_clean_up=is_clean_up)
            self.execution.signal(signal.SIGTERM, on_dropped)

    def _note_dropped_sigterm(self, *, is_clean_up: bool) -> None:
        message = (
            f"SIGTERM does nothing to container {self._name}: its main process is process 1 and "
            "has no handler. If that is a shell, start the program with `exec`"
        )
        if is_clean_up:
            message += f". dist-test kills it after {_GRACE_IN_A_CLEAN_UP} s; a real node waits"
            self._plan_end(self._clock.now() + _GRACE_IN_A_CLEAN_UP, self._kill)
        self._explain("SigtermIgnored", message)

    def _kill(self) -> None:
        """Ends the grace period. However much of it a preStop hook took, SIGTERM gets a moment."""
        kill = functools.partial(self.end, runtime.Ending(runtime.KILLED))
        if self._pre_stop is None or self.execution is None:
            kill()
            return
        self._send_sigterm()
        assert self._sigterm_at is not None
        self._plan_end(self._sigterm_at + SHORTEST_GRACE, kill)

    def _plan_end(self, when: float, action: Callable[[], None]) -> None:
        if self._planned_end is not None:
            self._planned_end.cancel()
        self._planned_end = self._clock.call_at(when, action)

    def _note_end(self, ending: runtime.Ending) -> None:
        self.log.close()
        falls_back = self.spec.get("terminationMessagePolicy") == "FallbackToLogsOnError"
        if falls_back and ending.code and not ending.message:
            tail = self.log.tail(_FALLBACK_MESSAGE_LINES, _FALLBACK_MESSAGE_BYTES)
            ending = dataclasses.replace(ending, message=tail.decode(errors="replace"))
        if self.execution is not None:  # Else it has ended as it started, in the middle of a sync.
            self._host.wake()
        self.ending, self.finished_at, self.execution = ending, self._clock.now(), None
        if self._probes is not None:
            self._probes.stop()
        if self._planned_end is not None:
            self._planned_end.cancel()
        for hook in filter(None, (self._post_start, self._pre_stop)):
            hook.cancel()

    def _explain(self, reason: str, message: str) -> None:
        """Records what a real kubelet would leave the user to find out."""
        self._api.record_event(
            self._host.pod, source="dist-test", reason=reason, message=message, warning=True
        )


def last_scripted_end(of_job: Iterable[Attempt]) -> float:
    """Returns until when a job's simulated containers are to run, or 0 if no end is planned.

    Beside a scripted hang only faults count, as the others' success would hide it.
    """
    runs = [(run, e) for e in of_job if isinstance(run := e.execution, scripted.Simulation)]
    if any(run.hangs for run, _ in runs):
        runs = [(run, attempt) for run, attempt in runs if run.is_doomed]
    return max((max(run.own_end, attempt.planned_until) for run, attempt in runs), default=0)

"""The runtime in which a container's command really runs, unless a rule scripts it."""

import asyncio
import contextlib
import dataclasses
import functools
import signal
from collections.abc import Callable

from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import not_modelled, runtime
from fake_apiserver._node.local import commands, execution, folders, isolation, namespaces, remedies
from fake_apiserver._scenario import model, outcomes

# Real seconds that a kubelet can take to notice an end. So long may a container seem to run while
# nobody has asked for its log, or its pod could be deleted before any client had the chance.
_RELIST_PERIOD = 1
_MOST_NOTES = 20
_STOPPED = (runtime.KILLED, 128 + signal.SIGTERM)


class ProcessRuntime:
    """Starts containers as processes, up to the scenario's limit."""

    def __init__(
        self,
        context: component.ControllerContext,
        scenario: model.Scenario,
        simulator: runtime.Runtime,
        server: runtime.ApiServer,
        *,
        on_room: Callable[[], None],
    ) -> None:
        self._api = context.api
        self._clock = context.clock
        self._scenario = scenario
        self._simulator = simulator
        self._on_room = on_room
        self._folders = folders.Folders(context.api)
        self._machine = commands.Machine(scenario, self._folders)
        self._server = server
        self._spaces: namespaces.Namespaces | None = None
        self._why_no_namespaces = "the scenario has `isolate_pods: false`"
        self._running: set[execution.Execution] = set()
        self._last_report: asyncio.Task[None] | None = None
        self._is_stopped = False

    def prepare(self) -> None:
        """Starts what the first pod would otherwise wait for."""
        try:
            self._spaces = namespaces.Namespaces() if self._scenario.isolate_pods else None
        except OSError as error:
            self._why_no_namespaces = str(error.strerror)

    def addresses(self, pod: Object, pod_ip: str) -> tuple[str, str]:
        return self._planner.addresses(pod, pod_ip)

    def start(self, launch: runtime.Launch) -> runtime.Execution:
        is_injected = launch.is_init and launch.replica.is_injected(launch.container["name"])
        is_left_out = is_injected and launch.replica.local_setup is None
        is_left_out |= runtime.SIMULATED in (launch.pod["metadata"].get("annotations") or {})
        if is_left_out or isinstance(launch.outcome, outcomes.Exit | outcomes.Hang):
            return self._simulator.start(launch)
        if self._is_stopped:
            raise runtime.CannotCreate("the cluster is shutting down")
        if len(self._running) >= self._scenario.max_processes:
            raise runtime.CannotCreate(
                f"--local runs at most {self._scenario.max_processes} containers at a time; "
                "use fewer replicas, or raise `max_processes` in a scenario"
            )
        try:
            plan = self._planner.plan(launch)
            started = self._spawn(plan, launch)
        except OSError as error:
            raise runtime.CannotCreate(f"--local cannot start it: {error}") from error
        self._announce(launch, plan)
        return started

    def release(self, pod: Object) -> None:
        self._simulator.release(pod)
        self._planner.release(pod)
        self._folders.release(pod)

    async def stop(self) -> None:
        self._is_stopped = True
        for each in self._running:
            each.end(runtime.Ending(runtime.KILLED))
        await asyncio.gather(*(each.ended for each in self._running))
        if self._last_report is not None:
            await self._last_report
        spaces, self._spaces = self._spaces, None  # A cluster with no pods need not open them now.
        await self._planner.close()
        if spaces is not None:
            spaces.close()
        self._folders.close()

    @functools.cached_property
    def _planner(self) -> commands.Planner:
        if self._spaces is not None:
            try:
                self._spaces.open()
                return isolation.Isolation(
                    self._api, self._machine, self._folders, self._spaces, self._server
                )
            except OSError as error:
                self._why_no_namespaces = f"this system forbids them: {error.strerror}"
        from fake_apiserver._node.local import rewriting  # Its patterns take long to compile.

        return rewriting.Rewriting(self._api, self._machine, self._folders, self._why_no_namespaces)

    def _spawn(self, plan: commands.Plan, launch: runtime.Launch) -> execution.Execution:
        def note_output(data: bytes) -> None:
            launch.log.write(data)
            # Not only at its end, as a program may try a name again until the run times out.
            if not plan.process.namespaces:
                self._suggest(launch, remedies.for_no_namespaces(data))

        def note_end(ending: runtime.Ending) -> None:
            self._running.remove(started)
            if ending.code:
                tail = launch.log.tail(remedies.LINES, remedies.BYTES)
                if ending.code not in _STOPPED:
                    self._suggest(launch, remedies.for_no_image(tail, plan))
                if not self._scenario.nccl_on_gloo:
                    self._suggest(launch, remedies.for_no_gpu(tail))
            message = ending.message or self._folders.message(launch.pod, launch.container)
            ending = dataclasses.replace(ending, message=message)
            self._last_report = asyncio.create_task(report(ending, after=self._last_report))

        async def report(ending: runtime.Ending, *, after: asyncio.Task[None] | None) -> None:
            """Keeps the order of the ends, by which the first failure is told."""
            with hold:
                if after is not None:
                    await asyncio.wait([after])
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(0 if self._is_stopped else noticed_by):
                        await launch.log.is_asked_for.wait()
            launch.on_end(ending)
            self._on_room()

        noticed_by = asyncio.get_running_loop().time() + _RELIST_PERIOD
        started = execution.Execution(
            plan,
            on_output=note_output,
            on_end=note_end,
            stdin=launch.container.get("stdin", False),
            tty=launch.container.get("tty", False),
        )
        self._running.add(started)
        hold = contextlib.ExitStack()
        hold.enter_context(self._clock.hold())
        return started

    def _suggest(self, launch: runtime.Launch, remedy: str | None) -> None:
        if remedy:
            not_modelled.record(self._api, launch.pod, remedy)

    def _announce(self, launch: runtime.Launch, plan: commands.Plan) -> None:
        notes = plan.notes
        if len(notes) > _MOST_NOTES:
            notes = [f"{len(notes) - _MOST_NOTES} more addresses", *notes[-_MOST_NOTES:]]
        message = f"Container {launch.container['name']} runs in {plan.process.cwd}, with: "
        self._api.record_event(
            launch.pod,
            source="dist-test",
            reason="RunningLocally",
            message=message + "; ".join(notes),
        )

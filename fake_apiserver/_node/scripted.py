"""The runtime in which no command runs: a container does what its outcome says."""

import signal
from collections.abc import Callable

from _dist_test_formats import durations
from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import container_log, crews, runtime
from fake_apiserver._scenario import outcomes


class ScriptedRuntime:
    def __init__(self, context: component.Context) -> None:
        self._clock = context.clock
        self._crews = crews.Crews(context)
        # Each crew member's pod as it was at the start, since its owner can be taken from it.
        self._members: dict[str, Object] = {}

    def start(self, launch: runtime.Launch) -> runtime.Execution:
        replica, name = launch.replica, launch.container["name"]
        in_crew = replica.kubeflow_kind is not None
        if in_crew and name == replica.main_container:
            self._members[launch.pod["metadata"]["uid"]] = launch.pod
        if not (isinstance(launch.outcome, outcomes.Logged) and launch.outcome.log):
            notice = f"dist-test simulates container {name}: no command ran.\n"
            launch.log.append(container_log.Burst(notice.encode(), self._clock.now()))
        simulation = _Simulation(launch, self._clock, self._crews if in_crew else None)
        if isinstance(launch.outcome, outcomes.Logged):
            simulation.follow(launch.outcome)
        else:
            simulation.run_unscripted()
        return simulation

    def release(self, pod: Object) -> None:
        if member := self._members.pop(pod["metadata"]["uid"], None):
            self._crews.mark(member)


class _Simulation:
    def __init__(
        self, launch: runtime.Launch, clock: clocks.Clock, crew: crews.Crews | None
    ) -> None:
        self._launch = launch
        self._clock = clock
        is_main = launch.container["name"] == launch.replica.main_container
        self._crew = crew if is_main else None
        self._crew_of_pod = crew
        self._is_doomed = False
        self._serves_others = "restartPolicy" in launch.container or (
            is_main and launch.replica.serves_others
        )
        self._own_end: clocks.Timer | None = None
        self._ignores_sigterm = False
        self._has_ended = False

    def run_unscripted(self) -> None:
        launch = self._launch
        if self._crew is not None:
            finish = None if self._serves_others else self._succeed
            self._crew.mark(launch.pod, sound=True, finish=finish)
        elif launch.is_init and launch.replica.is_injected(launch.container["name"]):
            self._succeed()
        elif not self._serves_others:
            self._own_end = self._clock.call_later(crews.BRIEF_RUN, self._succeed)

    def follow(self, outcome: outcomes.Logged) -> None:
        if self._own_end is not None:
            self._own_end.cancel()
        is_hang = isinstance(outcome, outcomes.Hang)
        self._ignores_sigterm = isinstance(outcome, outcomes.Hang) and outcome.ignore_sigterm
        _write(self._launch.log, outcome.log, self._clock.now())
        if self._crew is not None:
            is_idle = is_hang and (self._serves_others or self._launch.replica.role == "evaluator")
            self._crew.mark(self._launch.pod, sound=is_idle, busy=not is_idle)
        else:
            self._doom(outcomes.ends_in_a_fault(outcome))

    def signal(self, number: int) -> None:
        if number != signal.SIGTERM or not self._ignores_sigterm:
            self.end(runtime.Ending(128 + number))

    def end(self, ending: runtime.Ending) -> None:
        if self._has_ended:
            return
        self._has_ended = True
        if self._own_end is not None:
            self._own_end.cancel()
        if self._crew is not None:
            self._crew.mark(self._launch.pod, sound=ending.code == 0)
        self._doom(False)
        self._launch.on_end(ending)

    def when_logged(self, text: str, callback: Callable[[], None]) -> None:
        callback()  # The text is the real command's, so one scenario serves both runtimes.

    def _doom(self, is_doomed: bool) -> None:
        if self._crew_of_pod is not None and is_doomed != self._is_doomed:
            self._is_doomed, launch = is_doomed, self._launch
            self._crew_of_pod.mark_sidecar(launch.pod, launch.container["name"], doomed=is_doomed)

    def _succeed(self) -> None:
        self.end(runtime.Ending(0))


def _write(log: container_log.ContainerLog, script: outcomes.Log, now: float) -> None:
    log.drop_what_lies_ahead()
    earliest = now
    for piece in outcomes.pieces_of(script):
        data = piece.text
        if isinstance(data, str):
            data = (data.removesuffix("\n") + "\n").encode(errors="backslashreplace")
        at, every = max(earliest, now + durations.parse(piece.at)), durations.parse(piece.every)
        log.append(container_log.Burst(data, at, piece.times, every))
        earliest = at + (piece.times - 1) * every

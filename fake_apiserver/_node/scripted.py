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
        replica, outcome, name = launch.replica, launch.outcome, launch.container["name"]
        is_main = name == replica.main_container
        in_crew = is_main and replica.kubeflow_kind is not None
        is_service = "restartPolicy" in launch.container or (is_main and replica.serves_others)
        simulation = _Simulation(launch, self._crews if in_crew else None)
        _write_log(launch, self._clock.now())
        if in_crew:
            self._members[launch.pod["metadata"]["uid"]] = launch.pod
            is_idle = isinstance(outcome, outcomes.Run) or (
                isinstance(outcome, outcomes.Hang) and (is_service or replica.role == "evaluator")
            )
            self._crews.mark(launch.pod, sound=is_idle, busy=not is_idle)
        if isinstance(outcome, outcomes.Exit):
            ending = runtime.Ending(outcome.code, outcome.reason, outcome.message)
            after = durations.parse(outcome.after)
            simulation.timer = self._clock.call_later(after, lambda: simulation.end(ending))
        elif isinstance(outcome, outcomes.Run) and not is_service:
            if launch.is_init and replica.is_injected(name):
                simulation.succeed()
            elif in_crew:
                self._crews.finish_with_peers(launch.pod, simulation.succeed)
            else:
                simulation.timer = self._clock.call_later(crews.BRIEF_RUN, simulation.succeed)
        return simulation

    def release(self, pod: Object) -> None:
        if member := self._members.pop(pod["metadata"]["uid"], None):
            self._crews.mark(member)


class _Simulation:
    def __init__(self, launch: runtime.Launch, crew: crews.Crews | None) -> None:
        self.timer: clocks.Timer | None = None
        self._launch: runtime.Launch | None = launch
        self._crew = crew
        self._ignores_sigterm = (
            isinstance(launch.outcome, outcomes.Hang) and launch.outcome.ignore_sigterm
        )

    def succeed(self) -> None:
        self.end(runtime.Ending(0))

    def signal(self, number: int) -> None:
        if number != signal.SIGTERM or not self._ignores_sigterm:
            self.end(runtime.Ending(128 + number))

    def end(self, ending: runtime.Ending) -> None:
        launch, self._launch = self._launch, None
        if launch is None:
            return
        if self.timer is not None:
            self.timer.cancel()
        if self._crew is not None:
            self._crew.note_end(launch.pod, sound=ending.code == 0)
        launch.on_end(ending)

    def when_logged(self, text: str, callback: Callable[[], None]) -> None:
        callback()  # The text is the real command's, so one scenario serves both runtimes.


def _write_log(launch: runtime.Launch, started_at: float) -> None:
    outcome = launch.outcome
    pieces = outcomes.pieces_of(outcome.log) if isinstance(outcome, outcomes.Logged) else ()
    if not pieces:
        notice = f"dist-test simulates container {launch.container['name']}: no command ran.\n"
        launch.log.append(container_log.Burst(notice.encode(), started_at))
    earliest = started_at
    for piece in pieces:
        data = piece.text
        if isinstance(data, str):
            data = (data.removesuffix("\n") + "\n").encode(errors="backslashreplace")
        at = max(earliest, started_at + durations.parse(piece.at))
        every = durations.parse(piece.every)
        launch.log.append(container_log.Burst(data, at, piece.times, every))
        earliest = at + (piece.times - 1) * every

"""The runtime in which no command runs: a container does what its outcome says."""

import signal
from collections.abc import Callable

from _dist_test_formats import durations
from fake_apiserver._job_framework import replicas
from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import container_log, peer_groups, rendezvous, runtime
from fake_apiserver._scenario import outcomes

_BRIEF_RUN = 1.0  # Of any container but a pod's main one.


class ScriptedRuntime:
    def __init__(
        self,
        context: component.ControllerContext,
        identify: Callable[[Object], replicas.Replica],
        run_time: float,
    ) -> None:
        self._run_time = run_time
        self._clock = context.clock
        self._peers = peer_groups.PeerGroups(context, identify, run_time)
        self._rendezvous = rendezvous.Rendezvous(context.clock, identify)
        # By pod UID, the main container's latest launch. Its success counts until the pod is gone.
        self._members: dict[str, runtime.Launch] = {}

    def start(self, launch: runtime.Launch) -> runtime.Execution:
        name, has_peers = launch.container["name"], launch.replica.quorum is not None
        if has_peers and name == launch.replica.main_container:
            self._members[launch.pod["metadata"]["uid"]] = launch
        if not (isinstance(launch.outcome, outcomes.Logged) and launch.outcome.log):
            notice = f"dist-test simulates container {name}: no command ran.\n"
            launch.log.append(container_log.Burst(notice.encode(), self._clock.now()))
        if name == launch.replica.main_container:
            self._rendezvous.arrive(launch)
        peers = self._peers if has_peers else None
        simulation = Simulation(launch, self._clock, peers, self._rendezvous, self._run_time)
        if isinstance(launch.outcome, outcomes.Logged):
            simulation.follow(launch.outcome)
        else:
            simulation.run_unscripted()
        return simulation

    def release(self, pod: Object) -> None:
        self._rendezvous.release(pod)
        if member := self._members.pop(pod["metadata"]["uid"], None):
            self._peers.mark(member)


class Simulation:
    """One simulated container. Beside the main one, peers wait only for a scripted fault.

    Attributes:
        hangs: It is scripted to hang, and does not stand for a server.
        is_doomed: It is scripted to meet a fault.
    """

    access = None

    def __init__(
        self,
        launch: runtime.Launch,
        clock: clocks.Clock,
        peers: peer_groups.PeerGroups | None,
        meeting: rendezvous.Rendezvous,
        run_time: float,
    ) -> None:
        self._launch = launch
        self._clock = clock
        self._peers = peers
        self._meeting = meeting
        self._is_scripted = False
        self.hangs = self.is_doomed = False
        self._is_main = launch.container["name"] == launch.replica.main_container
        self._run_time = run_time if self._is_main else _BRIEF_RUN
        is_sidecar = "restartPolicy" in launch.container
        is_named = launch.container["name"] in launch.replica.servers
        self._serves = is_sidecar or is_named or (self._is_main and launch.replica.serves)
        self._has_fault_ahead = False
        self._own_end: clocks.Timer | None = None
        self._ignores_sigterm = False
        self._has_ended = False

    @property
    def own_end(self) -> float:
        """When its `run_time` is over, or that of its peers; 0 if that is not counting down."""
        with_peers = self._peers.finish_at(self._launch) if self._peers else 0
        return max(clocks.last_due(self._own_end), with_peers)

    def run_unscripted(self) -> None:
        launch, waits, self._is_scripted = self._launch, False, False
        if self._peers and self._is_main:
            waits = not (self._serves or launch.replica.ends_alone)
            self._peers.mark(launch, healthy=True, finish=self._succeed if waits else None)
        if launch.is_init and launch.replica.is_injected(launch.container["name"]):
            self._succeed()
        elif self._serves or waits:
            return
        elif self._is_main:
            self._meeting.wait(launch, self._run_briefly)
        else:
            self._run_briefly()

    def follow(self, outcome: outcomes.Logged | outcomes.Run) -> None:
        self._is_scripted = True
        self.hangs, self.is_doomed = False, outcomes.ends_in_a_fault(outcome)
        if self._own_end is not None:
            self._own_end.cancel()
        self._ignores_sigterm = (
            isinstance(outcome, outcomes.Hang | outcomes.Unhealthy) and outcome.ignore_sigterm
        )
        if isinstance(outcome, outcomes.Run):
            self._tell_peers(True, False, False)
            self.run_unscripted()
            return
        is_hang = isinstance(outcome, outcomes.Hang)
        _write(self._launch.log, outcome.log, self._clock.now())
        is_idle = is_hang and (self._serves or self._launch.replica.may_hang)
        self.hangs = is_hang and self._is_main and not is_idle
        self._tell_peers(is_idle, not is_idle, self.is_doomed)

    def signal(self, number: int, on_dropped: Callable[[], None] | None = None) -> None:
        if number != signal.SIGTERM or not self._ignores_sigterm:
            self.end(runtime.Ending(128 + number))

    def end(self, ending: runtime.Ending) -> None:
        if self._has_ended:
            return
        self._has_ended = True
        if self._own_end is not None:
            self._own_end.cancel()
        self._tell_peers(ending.code == 0, False, False)
        self._launch.on_end(ending)

    def when_logged(self, text: str, callback: Callable[[], None]) -> None:
        callback()  # The text is the real command's, so one scenario serves both runtimes.

    def _tell_peers(self, healthy: bool, busy: bool, has_fault_ahead: bool) -> None:
        if self._peers and self._is_main:
            self._peers.mark(self._launch, healthy=healthy, busy=busy)
        elif self._peers and has_fault_ahead != self._has_fault_ahead:
            self._has_fault_ahead = has_fault_ahead
            self._peers.mark(self._launch, busy=has_fault_ahead)

    def _run_briefly(self) -> None:
        if not self._is_scripted and not self._has_ended:
            self._own_end = self._clock.call_later(self._run_time, self._succeed)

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

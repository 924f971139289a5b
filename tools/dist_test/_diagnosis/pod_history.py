"""All that has been seen of one pod, which is more than its last status shows."""

import dataclasses
import re
from collections.abc import Collection

from dist_test._api import containers, objects
from dist_test._diagnosis import obstacles, probes
from dist_test._kinds import kind
from dist_test._log_analysis.readings import Reading
from dist_test._values import Object, State, Verdict

GOING: tuple[State, ...] = ("queued", "starting", "running", "restarting")
ENDED: frozenset[State] = frozenset({"succeeded", "failed", "stopped"})

_WELL_KNOWN_SIDECAR = re.compile(r"(^|-)(proxy|sidecar|envoy)($|-)|^(vault-agent|daprd)$")
_STOP_CODES = (137, 143)
# The reason of an end that the kubelet invents for a container that it cannot find.
_MADE_UP = "ContainerStatusUnknown"
# Seconds by which the kubelet may report a container's end ahead of its reason for stopping it.
_REASON_LAG = 15


@dataclasses.dataclass(frozen=True, eq=False)
class FailureRecord:
    """A container's bad end, or something that befell the whole pod.

    Attributes:
        attempt: The attempt that ended or was cut short, if there was one.
        disruption: Kubernetes' reason if it befell the pod; "Deleted" for a plain deletion.
        order: Orders failures with the same timestamp.
        explains: The containers' ends that turn out to have been part of this disruption.
    """

    history: "PodHistory"
    attempt: containers.Attempt | None
    at: float
    order: int
    revision: int
    disruption: str = ""
    message: str = ""
    explains: tuple["FailureRecord", ...] = ()

    @property
    def exit_code(self) -> int | None:
        """The attempt's exit code, which can be reported after the disruption that caused it."""
        if self.attempt is None:
            return None
        latest = self.history.attempts[self.attempt.container, self.attempt.number]
        return latest.exit_code if latest.has_ended and latest.reason != _MADE_UP else None

    @property
    def log(self) -> Reading | None:
        """What the attempt's log comes to; None if it has not been read."""
        return self.history.log_of(self.attempt)

    @property
    def is_its_own(self) -> bool:
        """Whether a container's end is plainly not the result of a disruption."""
        is_out_of_memory = self.attempt is not None and self.attempt.reason == "OOMKilled"
        return not self.disruption and (is_out_of_memory or bool(self.log and self.log.own))

    @property
    def lost_a_peer(self) -> bool:
        return bool(self.log and self.log.suffered and not self.log.own)

    @property
    def failed_probe(self) -> probes.Complaint | None:
        """The kubelet's complaint, if it stopped the container for a probe."""
        was_stopped = self.exit_code in _STOP_CODES or bool(self.log and self.log.was_stopped)
        if self.attempt is None or not was_stopped:
            return None
        return self.history.probes.behind(self.history.pod, self.attempt, self.at)

    @property
    def ran_for(self) -> float:
        began = self.attempt and objects.moment(self.attempt.state, "startedAt")
        return max(self.at - began, 0) if began else 0


def in_time(failure: FailureRecord) -> tuple[object, ...]:
    return failure.at, failure.order, failure.history.sort_key


class PodHistory:
    """One pod, with the attempts and failures that its status has shown over time.

    Args:
        own_containers: Those of the job's template, so that others were injected; if known.

    Attributes:
        by_first_exit: Its containers' first exits are its outcome, although they restart.
        was_missed: It was found gone, so it may have ended in any way.
        runs: The main container's attempts that count, in order.
        cut_at: When its deletion or disruption began.
        output: The last line of the container that is at work, and its time, if that was read.
        last_obstacle: The latest one, even if it has passed.
    """

    def __init__(
        self,
        pod: Object,
        identity: kind.Identity,
        *,
        main: str | None,
        own_containers: Collection[str] | None,
        by_first_exit: bool,
    ) -> None:
        self.uid, self.name = objects.uid(pod), objects.name(pod)
        self.identity = identity
        names = [objects.text(spec, "name") for spec in objects.items(pod, "spec", "containers")]
        self._sidecars = {
            name
            for name in names
            if name != main
            and (_WELL_KNOWN_SIDECAR.search(name) or name not in (own_containers or names))
        }
        self._workers = [name for name in names if name not in self._sidecars] or names
        self.main = main if main is not None and main in names else next(iter(self._workers), "")
        self.by_first_exit = by_first_exit
        self.is_gone = False
        self.was_missed = False
        self.state: State = "queued"
        self.detail = ""
        self.attempts: dict[tuple[str, int], containers.Attempt] = {}
        self.latest: dict[str, containers.Attempt] = {}
        self.runs: list[containers.Attempt] = []
        self.obstacle: obstacles.Obstacle | None = None
        self.last_obstacle: obstacles.Obstacle | None = None
        self.cut_at: float | None = None
        self.output: tuple[str, float] | None = None
        self.probes = probes.ProbeHistory()
        self._first_exits: dict[str, containers.Attempt] = {}
        self._disruption: FailureRecord | None = None
        self._container_failures: dict[str, FailureRecord] = {}
        self._pull_error = ""
        self._set_up_trouble: obstacles.Obstacle | None = None
        self._pull_began_at: float | None = None
        self._pull_failed_at = 0.0
        self._logs: dict[tuple[str, int], Reading] = {}
        self._read(pod)
        self._was_found_failing_to_pull = any(
            "ImagePull" in objects.text(each, "state", "waiting", "reason")
            for each in self._waiting
        )

    @property
    def scheduled_at(self) -> float | None:
        condition = objects.conditions(self.pod).get("PodScheduled")
        at = objects.moment(condition, "lastTransitionTime")
        at = at or objects.moment(self.pod, "status", "startTime")
        return at or (objects.created_at(self.pod) if self.node else None)

    @property
    def sort_key(self) -> tuple[str, int, str]:
        return self.identity.role, self.identity.index or 0, self.identity.replica

    @property
    def is_hopeless(self) -> bool:
        """Whether it never started, and would not have."""
        obstacle = self.obstacle if self.state in GOING else self.last_obstacle
        return not self.runs and obstacle is not None and obstacle.verdict is not Verdict.TIMED_OUT

    @property
    def repeated_run(self) -> containers.Attempt | None:
        """The last run, if the main container keeps exiting with 0 and being started again."""
        ended = [run for run in self.runs[-3:] if run.has_ended][-2:]
        is_repeated = len(ended) > 1 and not any(run.has_failed for run in ended)
        return ended[-1] if is_repeated else None

    def running(self) -> list[containers.Attempt]:
        return [] if self.is_gone else [a for a in self.latest.values() if not a.has_ended]

    def is_work(self, attempt: containers.Attempt) -> bool:
        """Tells the job's work from sidecars, and from init containers that retry as they wait."""
        if not attempt.is_init:
            return attempt.container in self._workers
        return attempt.number == 0 and not self.is_native_sidecar(attempt)

    def is_native_sidecar(self, attempt: containers.Attempt) -> bool:
        spec = containers.spec_of(self.pod, attempt.container)
        return attempt.is_init and spec.get("restartPolicy") == "Always"

    @property
    def at_work(self) -> containers.Attempt | None:
        """The main container's latest attempt, or before that an init container's."""
        return self.latest.get(self.main) or next(reversed(self.latest.values()), None)

    @property
    def addresses(self) -> frozenset[str]:
        fields = (("spec", "hostname"), ("status", "podIP"))
        return frozenset({self.name, *(objects.text(self.pod, *path) for path in fields)})

    def log_of(self, attempt: containers.Attempt | None) -> Reading | None:
        return self._logs.get((attempt.container, attempt.number) if attempt else ("", 0))

    def observe_log(self, attempt: containers.Attempt | None, log: Reading) -> None:
        self._logs[(attempt.container, attempt.number) if attempt else ("", 0)] = log

    def observe_output(self, line: str, at: float | None) -> None:
        started = objects.moment(self.at_work.state, "startedAt") if self.at_work else None
        if since := at or started:
            self.output = line, since

    def update(
        self, pod: Object, *, gone: bool, was_missed: bool, now: float, order: int
    ) -> tuple[list[containers.Attempt], list[FailureRecord]]:
        """Returns the attempts that have begun or ended, and the new failures."""
        were_waiting = self._waiting
        self._read(pod)
        if _has_failed_to_pull(self._waiting) and not _has_failed_to_pull(were_waiting):
            self._pull_failed_at = max(self._pull_failed_at, now)
        self.is_gone, self.was_missed = gone, was_missed
        changed = [attempt for attempt in containers.attempts(pod) if self._record(attempt)]
        failures: list[FailureRecord] = []
        if self.by_first_exit and self.state in ENDED:
            return changed, failures

        def add(
            attempt: containers.Attempt | None, at: float, why: str = "", text: str = ""
        ) -> None:
            failures.append(
                FailureRecord(self, attempt, at, order, objects.revision(pod), why, text)
            )

        cut_at, was_disrupted = self._deleted_at(now), self._disruption is not None
        # Until then, a DisruptionTarget is an intention, which can be taken back.
        may_be_cut = self.state not in ENDED and (self._phase == "Failed" or self._is_terminating)
        if self._disruption is None and may_be_cut and (found := _disruption(pod)):
            reason, message, at = found
            # In simulated time, `now` can still be the time before the jump that brought this.
            cut_at = min(filter(None, (self._start_of_disruption(at), cut_at)), default=now)
            add(self.latest.get(self.main), cut_at, reason, message)
            failures[-1] = self._disruption = self._with_explained(failures[-1])
        self.cut_at = cut_at = self._disruption.at if self._disruption else self.cut_at or cut_at
        for attempt in changed:
            at = objects.moment(attempt.state, "finishedAt") or cut_at or now
            if attempt.has_failed and not self._was_stopped(attempt, at, was_disrupted):
                add(attempt, at, text=objects.text(attempt.state, "message"))
                self._container_failures[attempt.container] = failures[-1]
        was_going = self.state not in ENDED
        self._review()
        if was_going and self.state == "stopped" and not was_missed:
            add(self.latest.get(self.main), cut_at or now, "Deleted")
        elif was_going and self.state == "failed" and not self._is_explained:
            add(self.latest.get(self.main), now, "Failed", objects.text(pod, "status", "message"))
        return changed, failures

    def observe_event(self, event: Object) -> None:
        reason, message = objects.text(event, "reason"), objects.text(event, "message")
        at = objects.last_seen_at(event) or 0
        if reason == "Failed" and message.startswith("Failed to pull image"):
            self._pull_error = message.partition(": ")[2]
            self._pull_failed_at = max(self._pull_failed_at, at)
        elif reason == "Unhealthy":
            self.probes.observe(event)
        elif reason == "FailedScheduling" and self.last_obstacle is None:
            self.last_obstacle = obstacles.of_scheduler(message, self.pod)
        elif reason == "Pulling":
            self._pull_began_at = max(self._pull_began_at or 0, at)
        trouble = obstacles.of_set_up_event(event)
        # The kubelet follows a precise mount error with a vague one.
        if trouble and (trouble.patience or not self._set_up_trouble):
            self._set_up_trouble = trouble
        self._review()

    def _read(self, pod: Object) -> None:
        self.pod = pod
        self.node = objects.text(pod, "spec", "nodeName") or None
        self._phase = objects.text(pod, "status", "phase")
        self._is_terminating = objects.is_terminating(pod)
        statuses = [status for status, _ in containers.statuses(pod)]
        self._has_statuses = bool(statuses)
        self._waiting = [each for each in statuses if objects.field(each, "state", "waiting")]

    @property
    def _is_pulling_again(self) -> bool:
        return (self._pull_began_at or 0) > self._pull_failed_at

    @property
    def _is_explained(self) -> bool:
        return bool(self._container_failures) or self._disruption is not None

    def _start_of_disruption(self, reported_at: float | None) -> float | None:
        """The kubelet stops the containers first. A deadline has no time of its own at all."""
        main = self.latest.get(self.main)
        ended_at = main and objects.moment(main.state, "finishedAt")
        if ended_at and (reported_at is None or 0 < reported_at - ended_at <= _REASON_LAG):
            return ended_at
        return reported_at

    def _with_explained(self, disruption: FailureRecord) -> FailureRecord:
        explained = tuple(
            each
            for container, each in self._container_failures.items()
            if each.attempt is self.latest[container]
            and self.latest[container].reason != "OOMKilled"
            and each.at >= disruption.at - _REASON_LAG
        )
        at = min(each.at for each in (disruption, *explained))
        return dataclasses.replace(disruption, at=at, explains=explained)

    def _record(self, attempt: containers.Attempt) -> bool:
        key = (attempt.container, attempt.number)
        known, latest = self.attempts.get(key), self.latest.get(attempt.container)
        if known is not None and (known.has_ended or not attempt.has_ended):
            return False
        if known is None and attempt.reason == _MADE_UP:
            return False  # It never ran.
        is_identified = "containerID" in attempt.state and attempt.is_previous
        if is_identified and latest is not None and latest.state == attempt.state:
            return False  # The count went up before the next attempt began.
        self.attempts[key] = attempt
        if latest is None or attempt.number >= latest.number:
            self.latest[attempt.container] = attempt
        if attempt.container == self.main:
            if self.runs and self.runs[-1].number == attempt.number:
                self.runs[-1] = attempt
            elif not self.runs or (
                self.runs[-1].number < attempt.number and not self.by_first_exit
            ):
                self.runs.append(attempt)
            elif len(self.runs) > 1 and self.runs[-2].number == attempt.number:
                self.runs[-2] = attempt
        if attempt.has_ended:
            self._first_exits.setdefault(attempt.container, attempt)
        return True

    def _deleted_at(self, now: float) -> float | None:
        if self._is_terminating and (
            due := objects.moment(self.pod, "metadata", "deletionTimestamp")
        ):
            return due - objects.number(
                self.pod, "metadata", "deletionGracePeriodSeconds", default=0
            )
        return now if self.is_gone else None

    def _was_stopped(self, attempt: containers.Attempt, at: float, is_late: bool) -> bool:
        """`is_late`: a busy kubelet reports a disruption before the earlier ends that it caused."""
        if attempt.reason in ("OOMKilled", "RestartingAllContainers"):
            return attempt.reason != "OOMKilled"
        if self.cut_at is not None and at >= self.cut_at - (_REASON_LAG if is_late else 0):
            return True
        if is_late and attempt.exit_code in _STOP_CODES:
            return True
        main = self.latest.get(self.main)
        return self.is_native_sidecar(attempt) and (
            attempt.exit_code in _STOP_CODES or bool(main and main.has_ended)
        )

    def _review(self) -> None:
        if self.state in ENDED:
            return
        self.obstacle = None
        self.state, self.detail = self._ending() or self._standing()
        is_hopeless = self.obstacle is not None and self.obstacle.verdict is Verdict.STUCK
        if self.obstacle and is_hopeless and self._was_found_failing_to_pull and not self.attempts:
            # It began before we looked. Only a short grace may be cut short on that guess.
            self.obstacle = dataclasses.replace(self.obstacle, since=self.scheduled_at)
        self.last_obstacle = self.obstacle or self.last_obstacle

    def _ending(self) -> tuple[State, str] | None:
        phase, is_leaving = self._phase, self.is_gone or self._is_terminating
        if not (is_leaving or self.by_first_exit or phase in ("Failed", "Succeeded")):
            return None
        if self._disruption is not None and (is_leaving or phase == "Failed"):
            return "failed", self._disruption.disruption
        exits = self._final_exits()
        failed = next((each for each in exits if each.has_failed), None)
        # Otherwise only the phase, a second later, tells an exit from a deadline or an eviction.
        is_over = self.by_first_exit and len(exits) == len(self._workers)
        if is_leaving and not (failed and self._container_failures):
            # A program that catches SIGTERM may exit with 0 before its work is done.
            ends = (objects.moment(each.state, "finishedAt") or 0 for each in exits)
            was_done = phase == "Succeeded" and max(ends, default=0) <= (self.cut_at or 0)
            return ("succeeded", "") if was_done else ("stopped", "deleted")
        if failed:
            return (
                "failed",
                "OOMKilled" if failed.reason == "OOMKilled" else f"exit code {failed.exit_code}",
            )
        if phase == "Failed":
            return "failed", objects.text(self.pod, "status", "reason")
        return ("succeeded", "") if phase == "Succeeded" or is_over else None

    def _awaited(self) -> list[str]:
        return self._workers if self.by_first_exit else [*self._workers, *self._sidecars]

    def _final_exits(self) -> list[containers.Attempt]:
        """Returns the exits that no restart will undo."""
        if self.by_first_exit:
            return [self._first_exits[name] for name in self._workers if name in self._first_exits]
        policy = objects.text(self.pod, "spec", "restartPolicy")
        is_over = self._phase in ("Succeeded", "Failed")
        return [
            attempt
            for name, attempt in self.latest.items()
            if attempt.has_ended
            and not attempt.is_previous
            and (is_over or policy == "Never" or (policy == "OnFailure" and not attempt.exit_code))
            and containers.spec_of(self.pod, name).get("restartPolicy", "Never") == "Never"
        ]

    def _standing(self) -> tuple[State, str]:
        is_running = self._phase == "Running"
        if not (self.node or self._has_statuses or is_running):
            self.obstacle = obstacles.of_queued_pod(self.pod)
            condition = objects.conditions(self.pod, "False").get("PodScheduled")
            return "queued", objects.text(condition, "reason")
        waiting = self._find_waiting()
        main = self.latest.get(self.main)
        if main is None:
            is_past_set_up = self.attempts or is_running or self._pull_began_at is not None
            if not (self.obstacle or is_past_set_up):
                self.obstacle = self._set_up_trouble
            if init := next(filter(self.is_work, self.running()), None):
                waiting = f"in init container {init.container}"
            return (
                ("running", "") if is_running and not self._has_statuses else ("starting", waiting)
            )
        if not main.has_ended:
            return "running", ""
        if main not in self._final_exits():
            return "restarting", waiting or f"exit code {main.exit_code}"
        holders = sorted(
            name
            for name in self._awaited()
            if name not in {e.container for e in self._final_exits()}
        )
        if not holders:
            return "running", ""
        if not self.by_first_exit:
            endless = self._sidecars.issuperset(holders)
            self.obstacle = obstacles.of_sidecars(main, holders, are_endless=endless)
        return "running", f"waits for {', '.join(holders)}"

    def _find_waiting(self) -> str:
        """Sets the obstacle, if a container meets one, and returns the most telling reason."""
        reasons = []
        for status in self._waiting:
            waiting = objects.mapping(status, "state", "waiting")
            if waiting.get("reason") == "ErrImagePull":
                self._pull_error = objects.text(waiting, "message")
            # The kubelet writes no status while it pulls, so the last failure still shows.
            if "ImagePull" in objects.text(waiting, "reason") and self._is_pulling_again:
                reasons.append("Pulling")
            else:
                reasons.append(objects.text(waiting, "reason"))
                self.obstacle = obstacles.of_waiting_container(self.pod, status, self._pull_error)
                if self.obstacle is not None:
                    return reasons[-1]
        return next(iter(reasons), "")


def _has_failed_to_pull(statuses: list[Object]) -> bool:
    return "ErrImagePull" in [objects.text(each, "state", "waiting", "reason") for each in statuses]


def _disruption(pod: Object) -> tuple[str, str, float | None] | None:
    """Returns why the cluster ends a failed or terminating pod: reason, message and time."""
    status = objects.mapping(pod, "status")
    condition = objects.conditions(pod).get("DisruptionTarget")
    at = objects.moment(condition, "lastTransitionTime")
    if status.get("phase") == "Failed" and status.get("reason"):
        return objects.text(status, "reason"), objects.text(status, "message"), at
    if condition:
        return objects.text(condition, "reason"), objects.text(condition, "message"), at
    return None

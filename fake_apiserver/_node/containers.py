"""The life of one container of a pod: from a pull to a start, and back after an end."""

import dataclasses
from collections.abc import Callable, Mapping

from fake_apiserver._job_framework import replicas
from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import (
    attempts,
    back_off,
    images,
    not_modelled,
    pulls,
    references,
    rules,
    runtime,
)
from fake_apiserver._scenario import container_rules, outcomes

_RUN_THAT_RESETS_BACK_OFF = 600.0
_TIME_TO_NOTICE_AN_EXIT = 1.0


@dataclasses.dataclass(frozen=True)
class KubeletDeps:
    """What all the containers of a cluster share."""

    context: component.ControllerContext
    rules: rules.RuleBook
    runtime: runtime.Runtime
    identify: Callable[[Object], replicas.Replica]


class Container:
    """One container, across its restarts.

    Attributes:
        attempt: The one that runs or has just ended; None while the container waits.
        previous: The attempt before that.
        waiting: The reason and message of a container that waits for a cause of its own.
    """

    def __init__(
        self, spec: Object, host: attempts.Host, deps: KubeletDeps, *, is_init: bool
    ) -> None:
        self.spec = spec
        self.name: str = spec["name"]
        self.is_init = is_init
        self.is_sidecar = is_init and spec.get("restartPolicy") == "Always"
        self.attempt: attempts.Attempt | None = None
        self.previous: attempts.Attempt | None = None
        self.starts = 0
        self.waiting: tuple[str, str] | None = None
        self._host = host
        self._deps = deps
        self._clock = deps.context.clock
        self._crash_back_off = 0.0
        self._puller = pulls.Puller(self, self._clock.now)
        self._pause: back_off.Pause | None = None
        self._outcome: outcomes.Outcome | None = None

    @property
    def is_running(self) -> bool:
        return self.attempt is not None and self.attempt.ending is None

    @property
    def awaits_hook(self) -> bool:
        return self.attempt is not None and self.attempt.awaits_hook

    @property
    def has_started(self) -> bool:
        return self.attempt is not None and self.attempt.has_started

    @property
    def is_ready(self) -> bool:
        return self.attempt is not None and self.attempt.is_ready

    @property
    def reported(self) -> attempts.Attempt | None:
        """The attempt that clients know of: a kubelet reports none until its hook is done."""
        return None if self.awaits_hook else self.attempt

    @property
    def ending(self) -> runtime.Ending | None:
        return self.attempt.ending if self.attempt else None

    @property
    def has_succeeded(self) -> bool:
        return self.ending is not None and self.ending.code == 0

    @property
    def is_finished(self) -> bool:
        """Tells whether it has ended, and its restart policy leaves it at that."""
        if self.attempt is None or self.ending is None or self.is_sidecar:
            return False
        is_done = self.has_succeeded and not self.attempt.failed_a_probe
        return self._policy == "Never" or (is_done and (self.is_init or self._policy != "Always"))

    @property
    def _policy(self) -> str:
        return str(self._host.pod["spec"].get("restartPolicy", "Always"))

    @property
    def _pod_title(self) -> str:
        metadata = self._host.pod["metadata"]
        return f"{metadata['name']}_{metadata['namespace']}({metadata['uid']})"

    @property
    def lacks_something(self) -> bool:
        return self.waiting is not None and self.waiting[0].startswith("CreateContainer")

    def advance(self) -> None:
        """Takes every step towards running that is due."""
        while not self.is_running and not self.is_finished:
            if self._pause is not None:
                if self._clock.now() < self._pause.until:
                    self._host.wake(self._pause.until)
                    return
                self._pause = self._pause.then()
            elif self.attempt is not None:
                noticed_at = self.attempt.finished_at + _TIME_TO_NOTICE_AN_EXIT
                self._pause = back_off.Pause(noticed_at, self._back_off)
            elif not self._try_to_start():
                return

    def apply_rule(self, rule: container_rules.Rule) -> None:
        """Lets a rule that was just added take over the attempt that is running."""
        attempt, host = self.attempt, self._host
        if attempt is None or attempt.execution is None or attempt.failed_a_probe:
            return
        if outcome := self._deps.rules.take_over(rule, host.pod, host.replica, self.spec):
            attempt.follow(outcome)

    def end(self, ending: runtime.Ending) -> None:
        if self.attempt:
            self.attempt.end(ending)

    def close(self) -> None:
        """Lets go of what refers back to it."""
        self.attempt = self.previous = self._pause = None
        del self._puller

    def record(self, reason: str, message: str, *, warning: bool = False) -> None:
        path = f"spec.{'initContainers' if self.is_init else 'containers'}{{{self.name}}}"
        self._host.record(reason, message, warning=warning, path=path)

    def _back_off(self) -> back_off.Pause | None:
        ended = self.attempt
        assert ended is not None
        is_fresh = ended.finished_at - ended.started_at > _RUN_THAT_RESETS_BACK_OFF
        delay = 0.0 if is_fresh else self._crash_back_off
        self._crash_back_off = back_off.doubled(delay)
        if not delay:
            self.attempt, self.previous = None, ended
            return None
        pod, what = self._pod_title, "restarting failed container"
        self.record("BackOff", f"Back-off {what} {self.name} in pod {pod}", warning=True)

        def show() -> None:
            self.attempt, self.previous = None, ended
            message = f"back-off {back_off.go_duration(delay)} {what}={self.name} pod={pod}"
            self.waiting = ("CrashLoopBackOff", message)

        return back_off.sit_out(ended.finished_at, delay, show)

    def _try_to_start(self) -> bool:
        """Returns False if only a change to the cluster can help."""
        image = self.spec.get("image", "")
        if problem := images.problem(image):
            if self.waiting != ("InvalidImageName", problem):
                self.record("InspectFailed", problem, warning=True)
                self.record("Failed", "Error: InvalidImageName", warning=True)
                self.waiting = ("InvalidImageName", problem)
            return False
        try:
            if self._outcome is None:
                self._pull()
            elif isinstance(self._outcome, outcomes.Reject):
                self._host.reject(self._outcome)
                return False
            else:
                self._start(self._outcome)
        except (references.Unresolved, rules.BadScript, runtime.CannotCreate) as error:
            is_own = isinstance(error, runtime.CannotCreate)
            waiting = (
                "CreateContainerError" if is_own else "CreateContainerConfigError",
                str(error),
            )
            if self.waiting != waiting:
                self.record("Failed", f"Error: {error}", warning=True)
                self.waiting = waiting
            return False
        return True

    def _pull(self) -> None:
        outcome = self._deps.rules.next_outcome(self._host.pod, self._host.replica, self.spec)
        self._pause = None if isinstance(outcome, outcomes.Reject) else self._puller.pull(outcome)
        self._outcome = None if self._pause else outcome

    def _start(self, outcome: outcomes.Outcome) -> None:
        pod, api = self._host.pod, self._deps.context.api
        env = references.environment(api, pod, self.spec)
        self._check_config(env, outcome)
        attempt = attempts.Attempt(
            self.spec,
            self.starts,
            is_init=self.is_init,
            host=self._host,
            context=self._deps.context,
            rule_book=self._deps.rules,
            record=self.record,
        )
        is_real = attempt.start(self._deps.runtime, env, outcome)
        self.attempt, self.waiting, self._outcome = attempt, None, None
        self.starts += 1
        notes = not_modelled.of_container(pod, self.spec, outcome, is_real=is_real)
        for note in notes if self.starts == 1 else ():
            not_modelled.record(api, pod, note)

    def _check_config(self, env: Mapping[str, str], outcome: outcomes.Outcome) -> None:
        references.check_sub_paths(self.spec, env)
        context = not_modelled.security_context(self._host.pod, self.spec)
        if context.get("runAsNonRoot") and context.get("runAsUser") == 0:
            where = f'(pod: "{self._pod_title}", container: {self.name})'
            raise references.Unresolved(f"container's runAsUser breaks non-root policy {where}")
        if isinstance(outcome, outcomes.FailProbe) and f"{outcome.probe}Probe" not in self.spec:
            raise runtime.CannotCreate(f"it has no {outcome.probe}Probe to fail in a scenario")

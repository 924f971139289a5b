"""What a pod's Events say of its probes, and what to try about one that fails."""

import dataclasses
import math
import re

from _dist_test_formats import durations
from dist_test._api import containers, objects
from dist_test._values import Object

_FAILED = re.compile(r"(Startup|Liveness|Readiness) probe ")
_CONTAINER = re.compile(r"\{(.*)\}")
# Seconds by which a container's end may follow that of its grace period.
_LAG = 15


@dataclasses.dataclass(frozen=True, slots=True)
class Complaint:
    """One failed try of a probe.

    Attributes:
        kind: "startup", "liveness" or "readiness".
        container: Empty if the Event names none.
    """

    kind: str
    container: str
    message: str
    at: float


@dataclasses.dataclass(frozen=True)
class _Timing:
    """In seconds. `patience` is for how long the probe must fail in a row."""

    delay: int
    period: int
    patience: int
    grace: int

    @property
    def earliest_kill(self) -> int:
        """The age of a container that never passes, when it is told to stop."""
        return self.delay + self.patience - self.period

    @property
    def latest_end(self) -> int:
        return self.delay + self.patience + self.period + self.grace


class ProbeHistory:
    """The complaints about one pod. Each attempt of a crash loop has its own."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], Complaint] = {}
        self._fatal: list[Complaint] = []

    def observe(self, event: Object) -> None:
        message, at = objects.text(event, "message"), objects.last_seen_at(event) or 0
        if failed := _FAILED.match(message):
            named = _CONTAINER.search(objects.text(event, "involvedObject", "fieldPath"))
            complaint = Complaint(failed[1].lower(), named[1] if named else "", message, at)
            key = complaint.kind, complaint.container
            if at >= self._latest.get(key, complaint).at:
                self._latest[key] = complaint
            if complaint.kind != "readiness":
                self._fatal.append(complaint)

    def behind(self, pod: Object, attempt: containers.Attempt, ended_at: float) -> Complaint | None:
        """Returns the complaint for which an attempt that was stopped seems to have been."""
        began, name = objects.moment(attempt.state, "startedAt") or 0, attempt.container
        its_own = (
            each
            for each in self._fatal
            if each.container in ("", name) and began <= each.at <= ended_at + 1
        )
        last = max(its_own, key=lambda each: each.at, default=None)
        if last is None:
            return None
        timing = _timing(pod, name, last.kind)
        fits = ended_at - last.at <= timing.grace + _LAG
        if last.kind == "startup" and began and "startupProbe" in containers.spec_of(pod, name):
            # A kubelet drops most repeats of an Event, and a healthy start has failed tries too.
            ran_for = ended_at - began
            fits = timing.earliest_kill - 1 <= ran_for and (fits or ran_for <= timing.latest_end)
        return dataclasses.replace(last, container=name) if fits else None

    def ongoing(self, pod: Object) -> Complaint | None:
        """Returns why a container has yet to start up, or runs and is not ready."""
        for status, is_init in containers.statuses(pod):
            kind = "startup" if status.get("started") is False else "readiness"
            complaint = self._latest.get((kind, objects.text(status, "name")))
            # The kills of a sidecar count as no failures, so only this tells of its crash loop.
            matters = is_init or "running" in objects.mapping(status, "state")
            if complaint and matters and not status.get("ready"):
                return complaint
        return None


def advice(complaint: Complaint, pod: Object, ran_for: float = math.inf) -> str:
    whose = f"The {complaint.kind}Probe of container {complaint.container}"
    if complaint.kind == "readiness":
        return (
            f"{whose} keeps the pod out of its Service, so that peers may not find it. "
            "Check the probe's port, path or command, or find in the log why it gets no answer."
        )
    timing = _timing(pod, complaint.container, complaint.kind)
    allows = f"{whose} gives it about {durations.text(timing.delay + timing.patience)} to start."
    if complaint.kind == "startup":
        return f"{allows} Raise its failureThreshold, or check its port, path or command."
    has_none = "startupProbe" not in containers.spec_of(pod, complaint.container)
    if has_none and ran_for <= timing.latest_end:
        return f"{allows} If it needs longer, add a startupProbe; else check what the probe asks."
    return (
        f"{whose} allows about {durations.text(timing.patience)} without an answer. Raise its "
        "timeoutSeconds and failureThreshold, or find why the container hangs."
    )


def _timing(pod: Object, container: str, kind: str) -> _Timing:
    probe = objects.mapping(containers.spec_of(pod, container), f"{kind}Probe")
    period = objects.number(probe, "periodSeconds", default=10)
    return _Timing(
        delay=objects.number(probe, "initialDelaySeconds", default=0),
        period=period,
        patience=period * objects.number(probe, "failureThreshold", default=3),
        grace=_longest_grace(pod, container, probe),
    )


def _longest_grace(pod: Object, container: str, probe: Object) -> int:
    """A kubelet that has no container left to run stops the whole pod, by the pod's period."""
    key, spec = "terminationGracePeriodSeconds", objects.mapping(pod, "spec")
    of_the_pod = objects.number(spec, key, default=30)
    own = objects.number(probe, key, default=of_the_pod)
    names = [each.get("name") for each in objects.items(spec, "containers")]
    if spec.get("restartPolicy") != "Never" or container not in names:
        return own
    return of_the_pod if len(names) == 1 else max(own, of_the_pod)

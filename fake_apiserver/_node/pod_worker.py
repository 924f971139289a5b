"""The life of one pod on its node: volumes, the order of its containers, and its end."""

import uuid
from collections.abc import Callable

from fake_apiserver._accounting import pod_phases
from fake_apiserver._machinery import conditions, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import (
    admission,
    attachments,
    attempts,
    containers,
    host_names,
    not_modelled,
    pod_conditions,
    pod_status,
    references,
    runtime,
)
from fake_apiserver._scenario import outcomes

_DEFAULT_GRACE = 30
_TIME_TO_NOTICE_DELETION = 0.5
_TIME_TO_TEAR_DOWN = 1.0
# Keeps a controller that replaces each rejected pod from doing so for ever in one instant.
_TIME_TO_REJECT = 1.0
# Only keeps the event, the one trace of the fault, from expiring: a new object is seen at once.
_MOUNT_RETRY_PERIOD = 1200


class PodWorker:
    """Runs one pod.

    Attributes:
        pod: The stored pod, with the addresses and start time that its status is to have.
        rejection: Why its node does not admit it.
    """

    def __init__(
        self,
        pod: Object,
        deps: containers.KubeletDeps,
        *,
        addresses: tuple[str, str],
        volumes: attachments.Attachments,
        rejection: admission.Rejection | None,
        wake: Callable[[float | None], None],
        lose_node: Callable[[str, outcomes.LoseNode], None],
    ) -> None:
        self.pod = pod
        self.replica = deps.identify(pod)
        if scripted := None if rejection else deps.rules.rejection(pod, self.replica):
            rejection = admission.scripted(scripted, pod)
        self.rejection = rejection
        self._volumes = volumes
        self._identify = deps.identify
        self._context = deps.context
        self._host_ip, self._pod_ip = addresses
        self._wake = wake
        self._lose_node = lose_node
        spec = pod["spec"]
        self._init = [
            containers.Container(each, self, deps, is_init=True)
            for each in spec.get("initContainers", ())
        ]
        self._regular = [
            containers.Container(each, self, deps, is_init=False) for each in spec["containers"]
        ]
        self.containers = {each.name: each for each in (*self._init, *self._regular)}
        self._started_at = self._context.clock.now()
        self._has_sandbox = False
        self._steps_done = 0
        self._verdict: tuple[str, str] | None = None
        self._kill_at: float | None = None
        self._lingers = False
        self._notices_at: float | None = None
        self._remove_at: float | None = None

    @property
    def is_running(self) -> bool:
        return any(container.is_running for container in self.containers.values())

    @property
    def lacks_something(self) -> bool:
        """Tells whether it waits for an object that someone may yet create."""
        return self._kill_at is None and (
            not self._has_sandbox or any(c.lacks_something for c in self.containers.values())
        )

    def sync(self, pod: Object) -> None:
        """Moves the containers on, and reports on them."""
        if objects.is_deleting(pod) and self._is_slow_to_notice_deletion(pod):
            return
        self._take_in(pod)
        if self.rejection and not pod_phases.is_terminal(pod) and not objects.is_deleting(pod):
            self._report_rejection(self.rejection)
            return
        self._check_deadline_and_deletion()
        if self._kill_at is None and self._make_sandbox():
            self._advance()
        self._stop_containers()
        is_over = self._kill_at is not None and not self.is_running
        view = pod_status.RuntimeStatus(
            init=self._init,
            regular=self._regular,
            has_sandbox=self._has_sandbox and not self._is_held_by_first_hook(),
            is_initialized=self._steps_done == len(self._init),
            is_over=is_over,
            verdict=self._verdict,
        )
        api = self._context.api
        if not pod_phases.is_terminal(pod):
            status = pod_status.build(self.pod, view, self._context.clock.now())
            if status != pod["status"]:
                self.pod = pod = api.set_status("pods", pod, status)
        if is_over:
            self._volumes.detach(pod)
        if is_over and pod["metadata"].get("deletionGracePeriodSeconds"):
            self._remove(pod)

    def sync_deleted(self) -> None:
        """Stops the containers of a pod that was removed without waiting for them."""
        self._stop_within(attempts.SHORTEST_GRACE)
        self._stop_containers()

    def close(self) -> None:
        """Lets go of the containers, which refer back to it, so that all is freed at once."""
        for container in self.containers.values():
            container.close()
        self._init, self._regular, self.containers = [], [], {}

    def cut_power(self) -> None:
        for container in self.containers.values():
            container.end(runtime.Ending(runtime.KILLED))

    def wake(self, when: float | None = None) -> None:
        self._wake(when)

    def record(self, reason: str, message: str, *, warning: bool = False, path: str = "") -> None:
        self._context.api.record_event(
            self.pod,
            source="kubelet",
            reason=reason,
            message=message,
            warning=warning,
            field_path=path,
        )

    def disrupt(self, attempt: attempts.Attempt, outcome: outcomes.Disruption) -> None:
        pod = self._context.api.get("pods", *objects.key_of(self.pod))
        if pod is None or pod["metadata"]["uid"] != self.pod["metadata"]["uid"]:
            return
        match outcome:
            case outcomes.Kill():
                attempt.strike(outcome._number)
            case outcomes.OOMKill():
                attempt.end(runtime.Ending(runtime.KILLED, "OOMKilled"))
            case outcomes.Evict():
                self._evict(pod, attempt.spec, outcome.resource)
            case outcomes.Preempt():
                self._preempt(pod)
            case outcomes.LoseNode():
                self._lose_node(pod["spec"]["nodeName"], outcome)

    def reject(self, outcome: outcomes.Reject) -> None:
        """Fails a pod that was admitted before, as a kubelet that has restarted can."""
        rejection = admission.scripted(outcome, self.pod)
        self.record(*rejection, warning=True)
        self._verdict = (rejection.reason, f"Pod was rejected: {rejection.message}")
        self._stop_within(0)

    def grace(self, probe: Object | None = None) -> float:
        key = "terminationGracePeriodSeconds"
        seconds: int = (probe or {}).get(key, self.pod["spec"].get(key, _DEFAULT_GRACE))
        return max(attempts.SHORTEST_GRACE, seconds)

    def stop_if_last(self, container: str) -> bool:
        others = (each for each in self._regular if each.name != container)
        if not all(each.is_finished or _is_doomed(each) for each in others):
            return False
        self._stop_within(self.grace())
        self.wake()
        return True

    def _report_rejection(self, rejection: admission.Rejection) -> None:
        if self._context.clock.now() < (due := self._started_at + _TIME_TO_REJECT):
            self.wake(due)
            return
        self.record(*rejection, warning=True)
        status = pod_status.rejected(self.pod, rejection)
        self.pod = self._context.api.set_status("pods", self.pod, status)
        self._stop_within(0)

    def _is_held_by_first_hook(self) -> bool:
        """A kubelet reports nothing new, not even the sandbox, while a postStart hook runs."""
        is_held = any(each.awaits_hook for each in self.containers.values())
        return is_held and not conditions.holds(self.pod["status"], "PodReadyToStartContainers")

    def _is_slow_to_notice_deletion(self, pod: Object) -> bool:
        """Lets an operator, which holds no finalizer, see each state of a deleted pod."""
        now = self._context.clock.now()
        if self._notices_at is None:
            is_watched = self._identify(pod).lingers
            self._notices_at = now + _TIME_TO_NOTICE_DELETION if is_watched else now
            # A client that makes a pod again at once must meet the conflict that it really would.
            is_clients = not (objects.controller_of(pod) or self._context.clock.simulated)
            self._lingers = is_watched or (is_clients and self.is_running)
        if now < self._notices_at:
            self.wake(self._notices_at)
        return now < self._notices_at

    def _remove(self, pod: Object) -> None:
        now = self._context.clock.now()
        if self._remove_at is None:
            self._remove_at = now + _TIME_TO_TEAR_DOWN if self._lingers else now
        if now < self._remove_at:
            self.wake(self._remove_at)
        else:
            self._context.api.delete("pods", pod, grace_seconds=0)

    def _take_in(self, pod: Object) -> None:
        status = {**pod["status"], "hostIP": self._host_ip, "hostIPs": [{"ip": self._host_ip}]}
        status.setdefault("startTime", objects.format_time(self._started_at))
        self.pod = {**pod, "status": status}
        for spec in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]):
            container = self.containers[spec["name"]]
            if container.is_running and spec.get("image") != container.spec.get("image"):
                note = f"dist-test did not restart container {container.name} for its new image"
                not_modelled.record(self._context.api, pod, note)
            container.spec = spec

    def _check_deadline_and_deletion(self) -> None:
        metadata, deadline = self.pod["metadata"], self.pod["spec"].get("activeDeadlineSeconds")
        if "deletionTimestamp" in metadata:
            self._stop_within(
                max(attempts.SHORTEST_GRACE, metadata.get("deletionGracePeriodSeconds", 0))
            )
        elif pod_phases.is_terminal(self.pod):
            self._stop_within(self.grace())
        elif deadline and self._kill_at is None:
            if self._context.clock.now() < self._started_at + deadline:
                self.wake(self._started_at + deadline)
                return
            message = "Pod was active on the node longer than the specified deadline"
            self._verdict = ("DeadlineExceeded", message)
            self.record(*self._verdict)
            self._stop_within(self.grace())

    def _make_sandbox(self) -> bool:
        if self._has_sandbox:
            return True
        self._has_sandbox = self._volumes.attach(self.pod, self.wake)
        for volume in references.mounted_volumes(self.pod):
            try:
                references.files_of(self._context.api, self.pod, volume)
            except references.Unresolved as error:
                message = f'MountVolume.SetUp failed for volume "{volume["name"]}" : {error}'
                self._has_sandbox = False
                self.record("FailedMount", message, warning=True)
        if self._has_sandbox and (problem := host_names.problem(self.pod)):
            message = f"Failed to create pod sandbox: {problem}"
            self._has_sandbox = False
            self.record("FailedCreatePodSandBox", message, warning=True)
        if self._has_sandbox:
            self.pod["status"] |= {"podIP": self._pod_ip, "podIPs": [{"ip": self._pod_ip}]}
            for note in not_modelled.of_pod(self.pod):
                not_modelled.record(self._context.api, self.pod, note)
        else:
            self.wake(self._context.clock.now() + _MOUNT_RETRY_PERIOD)
        return self._has_sandbox

    def _advance(self) -> None:
        for position, container in enumerate(self._init):
            container.advance()
            if position < self._steps_done:
                continue
            if not (container.has_started if container.is_sidecar else container.has_succeeded):
                if container.is_finished:
                    self._stop_within(self.grace())
                return
            self._steps_done += 1
        for container in self._regular:
            container.advance()
            if container.awaits_hook:
                return
        if all(container.is_finished for container in self._regular):
            self._stop_within(self.grace())

    def _stop_within(self, seconds: float) -> None:
        when = self._context.clock.now() + seconds
        self._kill_at = when if self._kill_at is None else min(self._kill_at, when)

    def _stop_containers(self) -> None:
        """Stops the sidecars after all else, and the one that started last first."""
        if self._kill_at is None:
            return
        force = self._context.clock.now() >= self._kill_at
        is_clean_up = not (
            self._verdict
            or conditions.holds(self.pod["status"], "DisruptionTarget")
            or any(map(_is_doomed, self._regular))
        )
        others = [each for each in self.containers.values() if not each.is_sidecar]
        for group in (others, *([each] for each in reversed(self._init) if each.is_sidecar)):
            for container in group:
                if container.attempt and container.is_running:
                    container.attempt.stop(force=force, is_clean_up=is_clean_up)
            if not force and any(container.is_running for container in group):
                self.wake(self._kill_at)
                return

    def _evict(self, pod: Object, container: Object, resource: str) -> None:
        request = container.get("resources", {}).get("requests", {}).get(resource, "0")
        message = (
            f"The node was low on resource: {resource}. Threshold quantity: 100Mi, available: "
            f"51200Ki. Container {container['name']} was using more than its request of {request}."
        )
        self.record("Evicted", message, warning=True)
        pod_conditions.publish(
            self._context, pod, "DisruptionTarget", True, "TerminationByKubelet", message
        )
        self._verdict = ("Evicted", message)
        self._stop_within(0)
        self.wake()

    def _preempt(self, pod: Object) -> None:
        api, scheduler = self._context.api, pod["spec"].get("schedulerName", "default-scheduler")
        why = f"{scheduler}: preempting to accommodate a higher priority pod"
        pod = pod_conditions.publish(
            self._context, pod, "DisruptionTarget", True, "PreemptionByScheduler", why
        )
        rival = uuid.uuid5(uuid.NAMESPACE_OID, pod["metadata"]["name"])
        message = f"Preempted by pod {rival} on node {pod['spec']['nodeName']}"
        api.record_event(pod, source=scheduler, reason="Preempted", message=message)
        api.delete("pods", pod)


def _is_doomed(container: containers.Container) -> bool:
    return (
        container.is_running and container.attempt is not None and container.attempt.failed_a_probe
    )

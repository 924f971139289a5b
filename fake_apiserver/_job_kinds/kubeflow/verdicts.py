"""Whether a job runs, restarts, has succeeded or has failed."""

from collections.abc import Sequence

from fake_apiserver._job_framework import decisions
from fake_apiserver._job_kinds.kubeflow import frameworks, pod_states
from fake_apiserver._job_kinds.kubeflow.model import TrainingJob
from fake_apiserver._job_kinds.kubeflow.pod_states import RolePods
from fake_apiserver._machinery import conditions, objects
from fake_apiserver._machinery.objects import Object

_DISPLACES = {"Running": "Restarting", "Restarting": "Running"}


class Status:
    """A copy of a job's status that one decision revises, and the Events that report it."""

    def __init__(self, job: Object, now: float) -> None:
        self._kind: str = job["kind"]
        self._now = now
        self.timestamp = objects.format_time(now)
        self.fields: Object = objects.clone(job.get("status", {}))
        self.events: list[decisions.JobEvent] = []

    @property
    def is_finished(self) -> bool:
        return conditions.holds(self.fields, "Succeeded", "Failed")

    def holds(self, condition_type: str) -> bool:
        return conditions.holds(self.fields, condition_type)

    def set(self, condition_type: str, message: str, *, holds: bool = True, why: str = "") -> bool:
        """Makes a condition the last one, unless it says the same already. Tells if it did."""
        reason = self._kind + (why or condition_type)
        old = conditions.find(self.fields, condition_type)
        if (old.get("status"), old.get("reason")) == (str(holds), reason):
            return False
        new = conditions.build(self.fields, condition_type, holds, self._now, reason, message)
        new["lastUpdateTime"] = self.timestamp
        dropped = (condition_type, _DISPLACES.get(condition_type))
        kept = [c for c in self.fields.get("conditions", ()) if c["type"] not in dropped]
        self.fields["conditions"] = [*kept, new]
        return True

    def announce(
        self, condition_type: str, message: str, *, holds: bool = True, why: str = ""
    ) -> None:
        """Sets a condition, with an Event if that changes it."""
        if self.set(condition_type, message, holds=holds, why=why):
            reason = self._kind + (why or condition_type)
            self.events.append(decisions.JobEvent(reason, message, condition_type == "Restarting"))

    def finish(
        self,
        condition_type: str,
        message: str,
        *,
        why: str = "",
        reason: str = "",
        warning: bool = False,
    ) -> None:
        """`reason` takes the place of the usual one, in the condition and in the Event."""
        if running := conditions.find(self.fields, "Running"):
            running["status"] = "False"
        self.set(condition_type, message, why=why)
        if reason:
            self.fields["conditions"][-1]["reason"] = reason
        self.fields["completionTime"] = self.timestamp
        reason = reason or self._kind + condition_type
        self.events.append(decisions.JobEvent(reason, message, warning))


def deadline(job: TrainingJob, status: Status) -> float | None:
    seconds: int | None = job.run_policy.get("activeDeadlineSeconds")
    if seconds is None or "startTime" not in status.fields:
        return None
    return objects.parse_time(status.fields["startTime"]) + seconds


def enforce_limits(job: TrainingJob, status: Status, roles: Sequence[RolePods], now: float) -> None:
    """Fails a job that is past its backoff limit or its deadline."""
    due = deadline(job, status)
    if _is_past_backoff_limit(job, roles):
        why = "it has reached the specified backoff limit"
    elif due is not None and now >= due:
        why = "it was active longer than specified deadline"
    else:
        return
    status.finish("Failed", f"Job {job.name} has failed because {why}")


def judge(job: TrainingJob, status: Status, roles: Sequence[RolePods]) -> list[Object]:
    """Revises the conditions, and returns the failed pods that are to be replaced.

    A failure and a success that are seen together make a failure.
    """
    for pods in roles:
        if _fail_if_beyond_saving(job, status, pods):
            return []
    decider = next(pods for pods in roles if pods.role is job.decider)
    if _has_succeeded(job, decider):
        # However brief the run, Running is reported first. That write brings the next pass.
        if not _report_running(job, status):
            ending = "successfully completed" if _is_qualified(job) else "is successfully completed"
            status.finish("Succeeded", f"{_title(job)} {ending}.")
        return []
    restarting = [pods for pods in roles if pods.lost and _is_forgiven(job, pods)]
    if restarting:
        status.announce("Restarting", _restart_message(job, restarting[0]))
    elif decider.active:
        _report_running(job, status)
    return [pod for pods in restarting for pod in pods.failed]


def _is_past_backoff_limit(job: TrainingJob, roles: Sequence[RolePods]) -> bool:
    limit: int | None = job.run_policy.get("backoffLimit")
    if limit is None:
        return False
    restarts: int = sum(
        container.get("restartCount", 0)
        for pods in roles
        if pods.role.restart_policy != "Never"
        for pod in pods.active + pods.dying
        for container in pod_states.container_statuses(pod)
    )
    if limit == 0:
        return restarts > 0 or any(pods.failed for pods in roles)
    return restarts >= limit


def _is_forgiven(job: TrainingJob, pods: RolePods) -> bool:
    return pods.role.restart_policy in job.framework.forgiving_policies


def _fail_if_beyond_saving(job: TrainingJob, status: Status, pods: RolePods) -> bool:
    role, framework = pods.role, job.framework
    if role.restart_policy == "ExitCode" and not all(
        pod_states.is_retryable(job, pod) for pod in pods.failed
    ):
        message = f'job "{job.name}" is failing because "{role.name}" replica(s) failed.'
        status.finish("Failed", message, warning=True)
        return True
    if not pods.lost or (role.name == "Worker" and job.spec.get("enableDynamicWorker")):
        return False
    # A TFJob forgives a pod that fails, but not one that is deleted while it runs.
    is_deleted = framework is frameworks.TF and not pods.failed and not status.holds("Restarting")
    if _is_forgiven(job, pods) and not is_deleted:
        return False
    subject = f"{_title(job)} has" if framework is frameworks.TF else f"{_short_title(job)} is"
    message = f"{subject} failed because {pods.lost} {role.name} replica(s) failed."
    status.finish("Failed", message, why="MPIJobFailed" if framework is frameworks.MPI else "")
    return True


def _has_succeeded(job: TrainingJob, decider: RolePods) -> bool:
    if len(decider.succeeded) == decider.role.replicas:
        return True
    if decider.role.name != "Worker" or not decider.succeeded:
        return False
    if job.framework is frameworks.TF and job.spec.get("successPolicy") != "AllWorkers":
        return bool(decider.succeeded[0]["metadata"]["name"] == job.pod_name(decider.role, 0))
    return job.framework is frameworks.PYTORCH and "elasticPolicy" in job.spec


def _report_running(job: TrainingJob, status: Status) -> bool:
    """Sets the condition Running, and tells whether that changed it."""
    is_news = status.set("Running", f"{_title(job)} is running.")
    if is_news and job.framework is frameworks.MPI:
        message = f"MPIJob {job.namespace}/{job.name} is running"
        status.events.append(decisions.JobEvent("MPIJobRunning", message))
    return is_news


def _restart_message(job: TrainingJob, pods: RolePods) -> str:
    cause = f"{pods.role.name} replica(s) failed."
    if pods.failed and job.framework is not frameworks.MPI:
        return f"job {job.name} is restarting because {cause}"
    return f"{_short_title(job)} is restarting because {pods.lost} {cause}"


def _is_qualified(job: TrainingJob) -> bool:
    """Tells whether upstream's messages give the namespace of such a job."""
    return job.framework is frameworks.TF or (
        job.framework.has_scale and job.decider.name == "Worker"
    )


def _title(job: TrainingJob) -> str:
    return f"{job.framework.name} {job.namespace + '/' if _is_qualified(job) else ''}{job.name}"


def _short_title(job: TrainingJob) -> str:
    return f"{'mxjob' if job.framework is frameworks.MX else job.framework.name} {job.name}"

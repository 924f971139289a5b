"""Whether a job runs, restarts, has succeeded or has failed."""

from collections.abc import Sequence

from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import plans
from fake_apiserver._operator.training import census as censuses
from fake_apiserver._operator.training import kinds
from fake_apiserver._operator.training.census import Census
from fake_apiserver._operator.training.model import Job
from fake_apiserver._operator.training.status import Status


def deadline(job: Job, status: Status) -> float | None:
    seconds: int | None = job.run_policy.get("activeDeadlineSeconds")
    if seconds is None or "startTime" not in status.fields:
        return None
    return objects.parse_time(status.fields["startTime"]) + seconds


def enforce_limits(job: Job, status: Status, roles: Sequence[Census], now: float) -> None:
    """Fails a job that is past its backoff limit or its deadline."""
    due = deadline(job, status)
    if _is_past_backoff_limit(job, roles):
        why = "it has reached the specified backoff limit"
    elif due is not None and now >= due:
        why = "it was active longer than specified deadline"
    else:
        return
    status.finish("Failed", f"Job {job.name} has failed because {why}")


def judge(job: Job, status: Status, roles: Sequence[Census]) -> list[Object]:
    """Revises the conditions, and returns the failed pods that are to be replaced.

    A failure and a success that are seen together make a failure.
    """
    for census in roles:
        if _fail_if_beyond_saving(job, status, census):
            return []
    decider = next(census for census in roles if census.role is job.decider)
    if _has_succeeded(job, decider):
        # However brief the run, Running is reported first. That write brings the next pass.
        if not _report_running(job, status):
            ending = "successfully completed" if _is_qualified(job) else "is successfully completed"
            status.finish("Succeeded", f"{_title(job)} {ending}.")
        return []
    restarting = [census for census in roles if census.lost and _is_forgiven(job, census)]
    if restarting:
        status.announce("Restarting", _restart_message(job, restarting[0]))
    elif decider.active:
        _report_running(job, status)
    return [pod for census in restarting for pod in census.failed]


def _is_past_backoff_limit(job: Job, roles: Sequence[Census]) -> bool:
    limit: int | None = job.run_policy.get("backoffLimit")
    if limit is None:
        return False
    restarts: int = sum(
        container.get("restartCount", 0)
        for census in roles
        if census.role.restart_policy != "Never"
        for pod in census.active + census.dying
        for container in censuses.container_statuses(pod)
    )
    if limit == 0:
        return restarts > 0 or any(census.failed for census in roles)
    return restarts >= limit


def _is_forgiven(job: Job, census: Census) -> bool:
    return census.role.restart_policy in job.kind.forgiving_policies


def _fail_if_beyond_saving(job: Job, status: Status, census: Census) -> bool:
    role, kind = census.role, job.kind
    if role.restart_policy == "ExitCode" and not all(
        censuses.is_retryable(job, pod) for pod in census.failed
    ):
        message = f'job "{job.name}" is failing because "{role.name}" replica(s) failed.'
        status.finish("Failed", message, warning=True)
        return True
    if not census.lost or (role.name == "Worker" and job.spec.get("enableDynamicWorker")):
        return False
    # A TFJob forgives a pod that fails, but not one that is deleted while it runs.
    is_deleted = kind is kinds.TF and not census.failed and not status.holds("Restarting")
    if _is_forgiven(job, census) and not is_deleted:
        return False
    subject = f"{_title(job)} has" if kind is kinds.TF else f"{_short_title(job)} is"
    message = f"{subject} failed because {census.lost} {role.name} replica(s) failed."
    status.finish("Failed", message, why="MPIJobFailed" if kind is kinds.MPI else "")
    return True


def _has_succeeded(job: Job, decider: Census) -> bool:
    if len(decider.succeeded) == decider.role.replicas:
        return True
    if decider.role.name != "Worker" or not decider.succeeded:
        return False
    if job.kind is kinds.TF and job.spec.get("successPolicy") != "AllWorkers":
        return bool(decider.succeeded[0]["metadata"]["name"] == job.pod_name(decider.role, 0))
    return job.kind is kinds.PYTORCH and "elasticPolicy" in job.spec


def _report_running(job: Job, status: Status) -> bool:
    """Tells whether that is news."""
    is_news = status.set("Running", f"{_title(job)} is running.")
    if is_news and job.kind is kinds.MPI:
        message = f"MPIJob {job.namespace}/{job.name} is running"
        status.events.append(plans.Event("MPIJobRunning", message))
    return is_news


def _restart_message(job: Job, census: Census) -> str:
    cause = f"{census.role.name} replica(s) failed."
    if census.failed and job.kind is not kinds.MPI:
        return f"job {job.name} is restarting because {cause}"
    return f"{_short_title(job)} is restarting because {census.lost} {cause}"


def _is_qualified(job: Job) -> bool:
    """Tells whether upstream's messages give the namespace of such a job."""
    return job.kind is kinds.TF or (job.kind.has_scale and job.decider.name == "Worker")


def _title(job: Job) -> str:
    return f"{job.kind.name} {job.namespace + '/' if _is_qualified(job) else ''}{job.name}"


def _short_title(job: Job) -> str:
    return f"{'mxjob' if job.kind is kinds.MX else job.kind.name} {job.name}"

"""The controller of CronJobs. No case waits for a schedule: each backdates the last run."""

from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.operator import workloads
from e2e.conformance.session import Session

_CRON_JOB = "batch/v1/cronjobs/c"
_JOBS = "batch/v1/jobs"
_SCHEDULED_AT = "batch.kubernetes.io/cronjob-scheduled-timestamp"


def _create(s: Session, **spec: object) -> None:
    job = {"backoffLimit": 0, "template": workloads.template(restartPolicy="Never")}
    template = {"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}, "spec": job}
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": template, **spec}
    s.quiet.post("batch/v1/cronjobs", {"metadata": {"name": "c"}, "spec": spec})


def _miss_a_run(s: Session, schedule: str) -> None:
    """Suspends it until the controller has seen both changes.

    The real one never notes a Job that it made from a stale copy of the CronJob. Its copy is
    current once it has struck a missing Job off the list.
    """
    before = s.quiet.patch(_CRON_JOB, {"spec": {"suspend": True, "schedule": schedule}})["status"]
    missing = {"kind": "Job", "namespace": s.namespace, "name": "missing", "uid": "missing"}
    active = [*before.get("active", ()), missing]
    status = {"lastScheduleTime": "2020-01-01T00:00:00Z", "active": active}
    s.quiet.patch(f"{_CRON_JOB}/status", {"status": status})
    s.wait(_CRON_JOB, lambda found: missing not in found["status"].get("active", ()))
    s.quiet.patch(_CRON_JOB, {"spec": {"suspend": False}})


def _await_job(s: Session, month: int) -> Any:
    """Returns the Job of the first day of that month, once the CronJob has noted it."""

    def find(listing: Any) -> Any:
        stamps = ((job["metadata"]["annotations"][_SCHEDULED_AT], job) for job in listing["items"])
        return next((job for stamp, job in stamps if int(stamp[5:7]) == month), None)

    job = find(s.wait(_JOBS, find))
    s.alias(name := job["metadata"]["name"], f"<job-{month}>")
    s.alias(job["metadata"]["annotations"][_SCHEDULED_AT], f"<month-{month}>")
    s.wait(_CRON_JOB, lambda found: name in str(found["status"].get("active")))
    return job


def _run(s: Session, month: int) -> Any:
    _miss_a_run(s, f"0 0 1 {month} *")
    return _await_job(s, month)


def _note(s: Session, active: int) -> None:
    found = s.wait(_CRON_JOB, lambda found: len(found["status"].get("active", ())) == active)
    s.note("status", found["status"])


def case_makes_up_for_the_last_missed_run(s: Session) -> None:
    _create(s)
    s.note("job", _run(s, 1)["metadata"] | {"resourceVersion": ""})
    _note(s, active=1)
    workloads.end(s, workloads.live_pods(s, 1)[0], 0)
    _note(s, active=0)
    workloads.note_event(s, "SawCompletedJob")


def case_allows_two_at_once(s: Session) -> None:
    _create(s)
    _run(s, 1)
    _run(s, 2)
    _note(s, active=2)


def case_forbids_a_second(s: Session) -> None:
    _create(s, concurrencyPolicy="Forbid")
    _run(s, 1)
    _miss_a_run(s, "0 0 1 2 *")
    workloads.note_event(s, "JobAlreadyActive")
    workloads.end(s, workloads.live_pods(s, 1)[0], 1)
    _await_job(s, 2)
    _note(s, active=1)


def case_replaces_the_first(s: Session) -> None:
    _create(s, concurrencyPolicy="Replace")
    first = _run(s, 1)
    _run(s, 2)
    s.wait_until_gone(f"{_JOBS}/{first['metadata']['name']}")
    _note(s, active=1)


@case.table({"successful": (0, "successful"), "failed": (1, "failed")})
def case_limits_its_history(s: Session, row: tuple[int, str]) -> None:
    code, ending = row
    _create(s, **{f"{ending}JobsHistoryLimit": 0})
    job = _run(s, 1)
    workloads.end(s, workloads.live_pods(s, 1)[0], code)
    s.wait_until_gone(f"{_JOBS}/{job['metadata']['name']}")
    _note(s, active=0)
    workloads.note_event(s, "SuccessfulDelete")


@case.table(
    {
        "time-zone": ("30 9 1 Mar *", "Asia/Kolkata"),
        "summer-time": ("45/20 2-3/2 4 7 ?", "America/New_York"),
    }
)
def case_reads_its_schedule(s: Session, row: tuple[str, str]) -> None:
    _create(s, timeZone=row[1])
    _miss_a_run(s, row[0])
    (job,) = s.wait(_JOBS, lambda listing: listing["items"])["items"]
    s.note("but for the year", job["metadata"]["annotations"][_SCHEDULED_AT][4:])

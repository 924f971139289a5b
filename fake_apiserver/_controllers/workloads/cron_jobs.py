"""Starts each CronJob's Jobs on its schedule, and deletes the old ones."""

import collections
import datetime
import math
import zoneinfo
from collections.abc import Sequence

from fake_apiserver._controllers.workloads import ownership
from fake_apiserver._kinds.jobs import schedules
from fake_apiserver._machinery import component, conditions, errors, objects
from fake_apiserver._machinery.objects import Object

# A schedule never ends, so a long jump in simulated time would start Jobs without number. This
# limit allows a day of one run a minute.
MOST_SIMULATED_RUNS = 1500

_RESOURCE = "cronjobs.batch"
_JOBS = "jobs.batch"
_SCHEDULED_AT = "batch.kubernetes.io/cronjob-scheduled-timestamp"
_HISTORY_LIMITS = {"Complete": "successfulJobsHistoryLimit", "Failed": "failedJobsHistoryLimit"}


class CronJobController:
    def __init__(self, context: component.ControllerContext) -> None:
        self._api = context.api
        self._clock = context.clock
        self._runs = collections.Counter[ownership.Key]()
        self._jobs = ownership.Ownership(
            context,
            resource=_RESOURCE,
            kind="CronJob",
            source="cronjob-controller",
            reconcile=self._reconcile,
            children=_JOBS,
        )
        self._api.subscribe(_RESOURCE, self._note_cron_job)

    def _note_cron_job(self, change: component.Change) -> None:
        if change.type == "DELETED" or (change.old and change.old["spec"] != change.obj["spec"]):
            del self._runs[objects.key_of(change.obj)]

    def _reconcile(self, key: ownership.Key) -> None:
        cron_job = self._api.get(_RESOURCE, *key)
        if cron_job is None:
            return
        status = objects.clone(cron_job["status"])
        jobs = self._api.owned_by(_JOBS, cron_job["metadata"]["uid"])
        try:
            self._update_status(cron_job, status, jobs)
            self._prune_history(cron_job, jobs)
            if not (cron_job["spec"]["suspend"] or objects.is_deleting(cron_job)):
                self._follow_schedule(cron_job, status)
        finally:
            status = {field: value for field, value in status.items() if value}
            if status != cron_job["status"]:
                self._api.set_status(_RESOURCE, cron_job, status)

    def _update_status(self, cron_job: Object, status: Object, jobs: Sequence[Object]) -> None:
        by_uid = {job["metadata"]["uid"]: job for job in jobs}
        listed, status["active"] = status.get("active", ()), []
        for reference in listed:
            job, name = by_uid.get(reference.get("uid")), reference.get("name")
            if job is None:
                self._jobs.record(cron_job, "MissingJob", f"Active job went missing: {name}")
            elif ending := _ending(job):
                message = f"Saw completed job: {name}, condition: {ending}"
                self._jobs.record(cron_job, "SawCompletedJob", message)
            else:
                status["active"].append(reference)
        times = [job["status"].get("completionTime", "") for job in jobs]
        status["lastSuccessfulTime"] = max([status.get("lastSuccessfulTime", ""), *times])

    def _prune_history(self, cron_job: Object, jobs: Sequence[Object]) -> None:
        for ending, limit in _HISTORY_LIMITS.items():
            ended = [job for job in jobs if _ending(job) == ending and not objects.is_deleting(job)]
            ended.sort(key=lambda job: job["status"].get("startTime", ""))
            for job in ended[: max(len(ended) - cron_job["spec"][limit], 0)]:
                self._delete(cron_job, job)

    def _follow_schedule(self, cron_job: Object, status: Object) -> None:
        spec, key, now = cron_job["spec"], objects.key_of(cron_job), self._clock.now()
        if self._clock.simulated and self._runs[key] >= MOST_SIMULATED_RUNS:
            message = (
                f"In simulated time, dist-test stops CronJob {key[1]} after "
                f"{MOST_SIMULATED_RUNS:,} runs. A change to its spec starts it again."
            )
            self._jobs.record(cron_job, "NotModelled", message, warning=True)
            return
        try:
            zone = zoneinfo.ZoneInfo(spec["timeZone"]) if "timeZone" in spec else datetime.UTC
        except (zoneinfo.ZoneInfoNotFoundError, ValueError):
            # Without a time zone database, validation accepts any name.
            message = f"This machine does not know the time zone {spec['timeZone']}; install tzdata"
            self._jobs.record(cron_job, "UnknownTimeZone", message, warning=True)
            return
        schedule = schedules.parse(spec["schedule"], zone)
        last = status.get("lastScheduleTime") or cron_job["metadata"]["creationTimestamp"]
        since = objects.parse_time(last)
        # Of the runs that were missed, only the last is made up for.
        due = schedule.latest(since, now)
        if due is not None and now < due + spec.get("startingDeadlineSeconds", math.inf):
            if spec["concurrencyPolicy"] == "Forbid" and status["active"]:
                why = "prior execution is running and concurrency policy is Forbid"
                self._jobs.record(cron_job, "JobAlreadyActive", f"Not starting job because {why}")
                return  # The end of that Job wakes the CronJob again.
            self._start(cron_job, status, datetime.datetime.fromtimestamp(due, zone))
        elif due is not None:
            self._runs[key] += 1
        if (following := schedule.following(due or since)) < math.inf:
            self._jobs.queue.add_at(key, following)

    def _start(self, cron_job: Object, status: Object, due: datetime.datetime) -> None:
        spec, (namespace, stem) = cron_job["spec"], objects.key_of(cron_job)
        name, template = f"{stem}-{int(due.timestamp()) // 60}", spec["jobTemplate"]
        self._runs[namespace, stem] += 1
        # A Job is named for its minute, so a schedule such as "@every 10s" gets one a minute.
        if self._api.get(_JOBS, namespace, name) is None:
            if spec["concurrencyPolicy"] == "Replace":
                for reference in status["active"]:
                    self._delete(cron_job, {"metadata": reference})
                status["active"] = []
            inherited, stamp = template["metadata"], due.isoformat().replace("+00:00", "Z")
            metadata = {
                "name": name,
                "namespace": namespace,
                "labels": inherited.get("labels", {}),
                "annotations": inherited.get("annotations", {}) | {_SCHEDULED_AT: stamp},
                "ownerReferences": [objects.controller_reference(cron_job)],
            }
            try:
                job = self._api.create(_JOBS, {"metadata": metadata, "spec": template["spec"]})
            except errors.ApiError as refusal:
                message = f"Error creating job: {refusal.message}"
                self._jobs.record(cron_job, "FailedCreate", message, warning=True)
                raise
            self._jobs.record(cron_job, "SuccessfulCreate", f"Created job {name}")
            fields = ("namespace", "name", "uid", "resourceVersion")
            reference = {field: job["metadata"][field] for field in fields}
            status["active"].append({"kind": "Job", "apiVersion": "batch/v1", **reference})
        status["lastScheduleTime"] = objects.format_time(due.timestamp())

    def _delete(self, cron_job: Object, job: Object) -> None:
        self._api.delete(_JOBS, job, propagation="Background")
        self._jobs.record(cron_job, "SuccessfulDelete", f"Deleted job {job['metadata']['name']}")


def _ending(job: Object) -> str | None:
    return next((each for each in _HISTORY_LIMITS if conditions.holds(job["status"], each)), None)

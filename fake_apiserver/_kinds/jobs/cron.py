"""The strategy of CronJobs."""

from collections.abc import Sequence

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._kinds.jobs import job_spec, schedules
from fake_apiserver._kinds.pods import strategy as pods
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Column

_NAME_LIMIT = 52  # Leaves room for the suffix of each Job.
_JOB = "spec.jobTemplate.spec"


class CronJobs(pods.Templated):
    columns = tables.columns(
        "Schedule",
        "Timezone",
        Column("Suspend", type="boolean"),
        *tables.integers("Active"),
        *("Last Schedule", "Age"),
        wide=tables.TEMPLATE_COLUMNS,
    )

    def template_of(self, obj: Object) -> tuple[Object, str]:
        return obj["spec"]["jobTemplate"]["spec"]["template"], f"{_JOB}.template"

    def default(self, obj: Object) -> None:
        super().default(obj)
        base.fill(
            obj["spec"],
            concurrencyPolicy="Allow",
            suspend=False,
            successfulJobsHistoryLimit=3,
            failedJobsHistoryLimit=1,
        )
        job_spec.default_failure_policy(obj["spec"]["jobTemplate"]["spec"])

    def check(self, obj: Object) -> checks.Errors:
        spec, job = obj["spec"], obj["spec"]["jobTemplate"]["spec"]
        yield from checks.required_name("spec.schedule", spec["schedule"], _schedule_problems)
        if "TZ" in spec["schedule"]:
            detail = "cannot use TZ or CRON_TZ in schedule, use timeZone field instead"
            yield fields.invalid("spec.schedule", spec["schedule"], detail)
        yield from checks.not_negative(spec, "spec", "startingDeadlineSeconds")
        yield from checks.named("spec.timeZone", spec.get("timeZone"), _time_zone_problems)
        concurrency = ("Allow", "Forbid", "Replace")
        yield from checks.one_of("spec.concurrencyPolicy", spec["concurrencyPolicy"], concurrency)
        yield from job_spec.check(_JOB, job)
        if "selector" in job:
            detail = "`selector` will be auto-generated"
            yield fields.invalid(f"{_JOB}.selector", job["selector"], detail)
        if job.get("manualSelector"):
            yield fields.not_supported(f"{_JOB}.manualSelector", True, ("nil", "false"))
        limits = ("successfulJobsHistoryLimit", "failedJobsHistoryLimit")
        yield from checks.not_negative(spec, "spec", *limits)
        if len(name := base.name_of(obj)) > _NAME_LIMIT:
            detail = f"must be no more than {_NAME_LIMIT} characters"
            yield fields.invalid("metadata.name", name, detail)

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        spec, status = obj["spec"], obj["status"]
        last = status.get("lastScheduleTime")
        return (
            base.name_of(obj),
            spec["schedule"],
            spec.get("timeZone", tables.NONE),
            str(spec["suspend"]),
            len(status.get("active", ())),
            tables.since(last, now) if last else tables.NONE,
            tables.age(obj, now),
            *tables.containers(self.template_of(obj)[0]),
            tables.NONE,
        )


def _time_zone_problems(name: str) -> Sequence[str]:
    if not name:
        return ["timeZone must be nil or non-empty string"]
    if name.lower() == "local":
        return [
            "timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones"
        ]
    import zoneinfo  # Kept out of start-up.

    known = zoneinfo.available_timezones()  # Empty on a machine without a time zone database.
    return [f"unknown time zone {name}"] if known and name not in known else []


def _schedule_problems(schedule: str) -> Sequence[str]:
    try:
        schedules.parse(schedule)
    except ValueError as error:
        return [str(error)]
    return ()

"""Decides what a JobSet needs next, from the JobSet, what it owns and the time."""

from collections.abc import Iterable, Iterator, Sequence

from fake_apiserver._job_framework import decisions, resources, suspension, webhooks
from fake_apiserver._job_kinds.jobset import children, model, policies, validation
from fake_apiserver._machinery import conditions, objects
from fake_apiserver._machinery.objects import Object

_RESTARTING = "RestartingJobSet"


def decide(snapshot: decisions.Snapshot) -> decisions.Decision:
    jobset = model.JobSet(snapshot.obj)
    if problems := list(validation.problems(jobset)):
        return webhooks.failed_validation("JobSet", problems)
    if jobset.spec.get("managedBy", model.THIS_CONTROLLER) != model.THIS_CONTROLLER:
        return decisions.Decision()
    return _Reconcile(jobset, snapshot).decide()


class _Reconcile:
    """Works out one decision, on a copy of the status."""

    def __init__(self, jobset: model.JobSet, snapshot: decisions.Snapshot) -> None:
        self._jobset = jobset
        self._snapshot = snapshot
        self._status: Object = {"restarts": 0, **objects.clone(snapshot.obj.get("status", {}))}
        self._events: list[decisions.JobEvent] = []
        self._current: list[Object] = []
        self._outdated: list[Object] = []
        for job in snapshot.children[resources.JOBS].values():
            attempt = job["metadata"]["labels"].get(model.ATTEMPT_LABEL)
            is_current = attempt == str(self._status["restarts"])
            (self._current if is_current else self._outdated).append(job)
        self._tallies = {m.name: policies.tally(m, self._current) for m in jobset.members}
        self._status["replicatedJobsStatus"] = list(self._tallies.values())

    def decide(self) -> decisions.Decision:
        writes: Iterable[decisions.Write] = ()
        if ending := self._status.get("terminalState"):
            return self._clean_up(ending)
        if failed := [job for job in self._current if policies.has_ended(job, "Failed")]:
            self._respond_to(failed)
        elif policies.has_succeeded(self._jobset, self._tallies):
            self._finish("Completed", "AllJobsCompleted", "jobset completed successfully")
        else:
            self._report_progress()
            writes = self._run()
        return decisions.Decision(status=self._status, events=self._events, writes=writes)

    def _respond_to(self, failed: Sequence[Object]) -> None:
        status = self._status
        counted = status.get("restartsCountTowardsMax", 0)
        response = policies.response_to(self._jobset, failed, counted)
        if response.restart_reason is None:
            self._finish("Failed", response.reason, response.message)
            return
        status["restarts"] += 1
        if response.counts_towards_max:
            status["restartsCountTowardsMax"] = counted + 1
        now = self._snapshot.now
        conditions.turn(status, _RESTARTING, True, now, response.restart_reason, response.message)
        self._events.append(decisions.JobEvent(response.reason, response.message, warning=True))

    def _finish(self, ending: str, reason: str, message: str) -> None:
        if restarting := conditions.find(self._status, _RESTARTING):
            restarting.update(status="False", reason=f"JobSet{ending}", message=message)
        self._set(ending, True, reason, message)
        self._status["terminalState"] = ending

    def _report_progress(self) -> None:
        jobset = self._jobset
        if jobset.is_suspended:
            self._set(_RESTARTING, False, "JobSetSuspended", "jobset is suspended")
            self._set("Suspended", True, "SuspendedJobs", "jobset is suspended")
            return
        self._set("Suspended", False, "ResumeJobs", "jobset is resumed")
        has_started = all(policies.has_started(m, self._tallies) for m in jobset.members)
        if has_started:
            self._set(_RESTARTING, False, "JobsReady", "all jobs are ready")
        if jobset.starts_in_order:
            stage = "Completed" if has_started else "InProgress"
            message = (
                f"in order startup policy {'has completed' if has_started else 'is in progress'}"
            )
            for each in ("InProgress", "Completed"):
                reason = f"InOrderStartupPolicy{stage}"
                self._set(f"StartupPolicy{each}", each == stage, reason, message)

    def _run(self) -> Iterator[decisions.Write]:
        jobset, existing = self._jobset, self._snapshot.children[resources.JOBS]
        yield from _deletions(self._outdated)
        strategy = jobset.spec.get("failurePolicy", {}).get("restartStrategy")
        if self._outdated and strategy == "BlockingRecreate":
            return
        if jobset.has_dns and jobset.subdomain not in self._snapshot.children[resources.SERVICES]:
            service, reason = children.service(jobset), "HeadlessServiceCreationFailed"
            yield decisions.Create(resources.SERVICES, service, None, reason, may_exist=True)
        for claim in () if existing else children.claims(jobset):
            yield decisions.Create(
                resources.CLAIMS, claim, None, "PVCCreationFailed", may_exist=True
            )
        startable = {m.name: m for m in policies.startable(jobset, self._tallies)}
        for member in startable.values():
            for index in range(member.replicas):
                if jobset.job_name(member, index) not in existing:
                    job = children.job(jobset, member, index, self._status["restarts"])
                    yield decisions.Create(resources.JOBS, job, failure_reason="JobCreationFailed")
        for job in self._current:
            if not policies.has_ended(job):
                yield from self._follow_suspension(job, startable.get(policies.member_of(job)))

    def _follow_suspension(
        self, job: Object, member: model.ReplicatedJob | None
    ) -> Iterator[decisions.Write]:
        """`member` is None while it is not the Job's turn."""
        if self._jobset.is_suspended == job["spec"].get("suspend", False):
            return
        if self._jobset.is_suspended:
            yield suspension.suspend(job)
        elif member:
            yield suspension.resume(job, member.job_spec["template"], merges=True)

    def _clean_up(self, ending: str) -> decisions.Decision:
        unfinished = [job for job in self._current if not policies.has_ended(job)]
        writes = list(_deletions([*self._outdated, *unfinished]))
        ttl = self._jobset.spec.get("ttlSecondsAfterFinished")
        expiry = None
        if ttl is not None and (condition := conditions.find(self._status, ending)):
            expiry = objects.parse_time(condition["lastTransitionTime"]) + ttl
            if self._snapshot.now >= expiry:
                writes.append(decisions.Delete(model.JOBSETS, self._jobset.obj))
                expiry = None
        return decisions.Decision(status=self._status, writes=writes, wake_at=expiry)

    def _set(self, condition_type: str, value: bool, reason: str, message: str) -> None:
        if conditions.turn(
            self._status, condition_type, value, self._snapshot.now, reason, message
        ):
            self._events.append(
                decisions.JobEvent(reason, message, warning=condition_type == "Failed")
            )


def _deletions(jobs: Iterable[Object]) -> Iterator[decisions.Write]:
    # In the foreground, so that a Job's successor starts only once its pods are gone.
    return decisions.deletions(resources.JOBS, jobs, "Foreground")

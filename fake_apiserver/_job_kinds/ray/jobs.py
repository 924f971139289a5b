"""Decides what a RayJob needs next.

KubeRay asks the head's dashboard how the job is doing. Here a simulated submitter stands for the
driver, and a real one leaves a report.
"""

import hashlib
import itertools
import re
from collections.abc import Iterator

from fake_apiserver._job_framework import decisions, resources
from fake_apiserver._job_kinds.ray import children, clusters, local, model, validation
from fake_apiserver._machinery import conditions, objects
from fake_apiserver._machinery.objects import Object

_POLL_PERIOD = 3
_BRIEF_RUN = 1  # Of a driver that has no container to stand for it.
_OUTLAST_A_RUN = ("startTime", "succeeded", "failed")


def decide(snapshot: decisions.Snapshot) -> decisions.Decision:
    if snapshot.obj["spec"].get("managedBy", model.THIS_OPERATOR) != model.THIS_OPERATOR:
        return decisions.Decision()
    return _Reconcile(snapshot).decide()


class _Reconcile:
    """Takes one step of the state machine, on a copy of the status."""

    def __init__(self, snapshot: decisions.Snapshot) -> None:
        self._snapshot = snapshot
        self._job, self._spec, self._now = snapshot.obj, snapshot.obj["spec"], snapshot.now
        self._mode = self._spec["submissionMode"]
        self._status: Object = objects.clone(self._job.get("status", {}))
        self._events: list[decisions.JobEvent] = []
        self._writes: list[decisions.Write] = []
        self._wake_times: list[float] = []
        namespace, self._name = objects.key_of(self._job)
        name = self._status.get("rayClusterName", "")
        self._cluster = snapshot.lookup(model.RAY_CLUSTERS, namespace, name)

    def decide(self) -> decisions.Decision:
        state = model.state_of(self._job)
        if state in model.ENDED:
            self._writes += self._clean_up()
        elif self._is_valid():
            self._advance(state)
        return decisions.Decision(
            status=self._status,
            events=self._events,
            writes=self._writes,
            wake_at=min(self._wake_times, default=None),
        )

    def _is_valid(self) -> bool:
        parts = {
            "metadata": validation.name_problems(self._name),
            "spec": validation.job_problems(self._job),
        }
        if self._snapshot.flags.is_local:
            parts["spec"] = itertools.chain(parts["spec"], local.problems(self._mode))
        for part, problems in parts.items():
            if problem := next(problems, None):
                message = f"The RayJob {part} is invalid: {problem}"
                self._events.append(
                    decisions.JobEvent(f"InvalidRayJob{part.title()}", message, True)
                )
                self._enter("ValidationFailed", reason="ValidationFailed", message=message)
                return False
        return True

    def _advance(self, state: str) -> None:
        is_suspended = self._spec.get("suspend")
        if state in ("Suspending", "Retrying"):
            self._tear_down(then="Suspended" if state == "Suspending" else "")
        elif not state or (state == "Suspended" and not is_suspended):
            self._begin()
        elif is_suspended and state != "Waiting":
            self._enter("Suspended" if state == "Suspended" else "Suspending")
        elif self._is_overdue(state):
            return
        elif state == "Initializing":
            self._initialize()
        elif state == "Running":
            self._follow()
        elif job_id := self._spec.get("jobId"):
            self._run(jobId=job_id)

    def _begin(self) -> None:
        metadata = self._job["metadata"]
        seed = f"{metadata['uid']}/{metadata['generation']}/{self._status.get('failed')}"
        name = f"{self._name}-{hashlib.sha256(seed.encode()).hexdigest()[:5]}"
        if self._mode != "InteractiveMode":
            self._status["jobId"] = self._spec.get("jobId") or name
        cluster = self._spec.get("clusterSelector", {}).get(model.CLUSTER_LABEL, name)
        self._enter("Initializing", rayClusterName=cluster, startTime=self._timestamp)
        self._events += map(decisions.not_modelled, self._not_modelled())

    def _not_modelled(self) -> Iterator[str]:
        if not self._spec.get("clusterSelector"):
            yield from validation.not_modelled(self._spec["rayClusterSpec"], self._job["metadata"])
        if self._mode == "HTTPMode":
            yield "the driver in HTTPMode, which is taken to succeed at once"
        elif self._mode == "InteractiveMode":
            yield "the driver in InteractiveMode, which is taken to succeed once spec.jobId is set"

    def _initialize(self) -> None:
        cluster, name = self._cluster, self._status["rayClusterName"]
        if self._spec.get("clusterSelector"):
            self._wake_times.append(self._now + _POLL_PERIOD)  # Another's cluster wakes nobody.
            if cluster is None:
                message = f'the rayclusters.ray.io "{name}" of the clusterSelector is not found'
                self._events.append(decisions.JobEvent("RayClusterNotFound", message, True, name))
        elif cluster is None:
            self._create(model.RAY_CLUSTERS, children.cluster_for(self._job, self._status))
        if cluster is None:
            return
        self._status["rayClusterStatus"] = cluster.get("status", {})
        if self._status["rayClusterStatus"].get("state") != "ready" and not self._sidecars_end():
            return
        self._status["dashboardURL"] = children.dashboard(cluster)
        if self._mode == "InteractiveMode":
            self._enter("Waiting")
        elif self._mode == "K8sJobMode" and not self._snapshot.children[resources.JOBS]:
            self._create(resources.JOBS, children.submitter(self._job, cluster, self._status))
        else:
            self._run()

    def _run(self, **fields: str) -> None:
        started = {"startTime": self._timestamp}
        self._enter("Running", jobStatus="RUNNING", rayJobInfo=started, **fields)

    def _follow(self) -> None:
        cluster, started = self._cluster, self._status["rayJobInfo"]["startTime"]
        head = self._head()
        known = self._status["rayClusterStatus"].get("head", {}).get("podName")
        if not (cluster and head) or head["metadata"]["name"] != known or self._has_died(head):
            self._fail("AppFailed", "The Ray job was lost with its head pod.")
            return
        self._status["rayClusterStatus"] = cluster.get("status", {})
        if not (self._spec.get("clusterSelector") or self._snapshot.children[resources.SERVICES]):
            service = children.head_service(self._job, cluster["metadata"]["name"])
            self._writes.append(decisions.Create(resources.SERVICES, service, may_exist=True))
        if self._mode == "K8sJobMode":
            self._follow_submitter()
        elif self._mode == "SidecarMode":
            if ended := self._sidecars_end():
                self._note_end(ended["exitCode"], local.report_in(ended))
        elif self._has_passed(started, _BRIEF_RUN):
            self._note_end(0, None)

    def _head(self) -> Object | None:
        pods = self._snapshot.owned_by(resources.PODS, self._cluster) if self._cluster else {}
        return clusters.head_among(pods.values())

    def _sidecars_end(self) -> Object:
        """A sidecar does not wait for the cluster, which is never ready once it has ended."""
        head = self._head() if self._mode == "SidecarMode" else None
        return _end_of(clusters.status_of_container(head or {}, model.SUBMITTER))

    def _has_died(self, head: Object) -> bool:
        """A scenario that has every container exit with 0 ends the head along with the driver."""
        ray, since = clusters.status_of_ray(head), self._status["rayJobInfo"]["startTime"]
        ends = (ray.get(state, {}).get("terminated", {}) for state in ("state", "lastState"))
        codes = [end["exitCode"] for end in ends if end.get("finishedAt", "") > since]
        return any(codes) if conditions.holds(self._submitter_status, "Complete") else bool(codes)

    @property
    def _submitter_status(self) -> Object | None:
        return self._snapshot.children[resources.JOBS].get(self._name, {}).get("status")

    def _follow_submitter(self) -> None:
        status = self._submitter_status
        if conditions.holds(status, "Complete"):
            self._note_end(0, self._submitters_report())
        elif conditions.holds(status, "Failed"):
            reason, message = map(conditions.find(status, "Failed").get, ("reason", "message"))
            if code := re.search(r"with exit code (\d+)", message or ""):
                self._note_end(int(code[1]), self._submitters_report())
            else:
                said = f"Job submission has failed. Reason: {reason}. Message: {message}"
                self._fail("SubmissionFailed", said)

    def _submitters_report(self) -> local.Report | None:
        submitter = self._snapshot.children[resources.JOBS][self._name]
        pods = self._snapshot.owned_by(resources.PODS, submitter).values()
        reports = (local.report_in(_end_of(clusters.status_of_ray(pod))) for pod in pods)
        return next(filter(None, reports), None)

    def _note_end(self, code: int, report: local.Report | None) -> None:
        """Without a report, the submitter's exit code is the driver's."""
        if report is None and code:
            report = local.Report("FAILED", f"Job entrypoint command failed with exit code {code}")
        report = report or local.Report("SUCCEEDED", "Job finished successfully.")
        self._status["rayJobInfo"]["endTime"] = self._timestamp
        self._status["jobStatus"] = report.job_status
        if report.job_status == "FAILED":
            self._fail("AppFailed", report.message)
        elif report.code:
            self._fail("SubmissionFailed", f"The submitter failed with exit code {report.code}.")
        elif not report.job_status:
            self._fail("AppFailed", "The submitter has ended, but Ray has no job of its ID.")
        else:
            self._enter("Complete", message=report.message, succeeded=1)

    def _fail(self, reason: str, message: str) -> None:
        failed = self._status.get("failed", 0) + 1
        may_retry = failed <= self._spec.get("backoffLimit", 0) and reason != "DeadlineExceeded"
        self._enter("Retrying" if may_retry else "Failed", reason=reason, message=message)
        self._status["failed"] = failed

    def _is_overdue(self, state: str) -> bool:
        started = self._status["startTime"]
        for field, reason, is_exempt in (
            ("activeDeadlineSeconds", "DeadlineExceeded", state == "Waiting"),
            ("preRunningDeadlineSeconds", "PreRunningDeadlineExceeded", state == "Running"),
        ):
            if (
                field in self._spec
                and not is_exempt
                and self._has_passed(started, self._spec[field])
            ):
                self._fail(reason, f"The RayJob has passed the {field}. StartTime: {started}")
                return True
        return False

    def _tear_down(self, *, then: str) -> None:
        for resource, owned in self._snapshot.children.items():
            self._writes += decisions.deletions(resource, owned.values())
        if not any(self._snapshot.children.values()):
            self._status = {k: v for k, v in self._status.items() if k in _OUTLAST_A_RUN}
            self._enter(then)

    def _clean_up(self) -> Iterator[decisions.Write]:
        owned = self._snapshot.children[model.RAY_CLUSTERS].values()
        ended = self._status["endTime"]
        due = {policy for policy, ttl in self._deletion_rules() if self._has_passed(ended, ttl)}
        if "DeleteSelf" in due:
            yield decisions.Delete(model.RAY_JOBS, self._job)
        elif "DeleteCluster" in due:
            yield from decisions.deletions(model.RAY_CLUSTERS, owned)
        for cluster in owned if due - {"DeleteNone"} == {"DeleteWorkers"} else ():
            groups = [group | {"suspend": True} for group in model.groups_of(cluster["spec"])]
            if groups != model.groups_of(cluster["spec"]):
                spec = cluster["spec"] | {"workerGroupSpecs": groups}
                yield decisions.Replace(model.RAY_CLUSTERS, cluster | {"spec": spec})

    def _deletion_rules(self) -> Iterator[tuple[str, int]]:
        """Yields each policy that applies, with the seconds after which it does."""
        strategy = self._spec.get("deletionStrategy", {})
        ttl = self._spec.get("ttlSecondsAfterFinished", 0)
        if self._spec.get("clusterSelector") or model.state_of(self._job) == "ValidationFailed":
            return
        for rule in strategy.get("deletionRules", ()):
            when = rule["condition"]
            if any(when[key] == self._status.get(key) for key in when.keys() - {"ttlSeconds"}):
                yield rule["policy"], when.get("ttlSeconds", 0)
        occasion = {"SUCCEEDED": "onSuccess", "FAILED": "onFailure"}.get(
            self._status.get("jobStatus", "")
        )
        if policy := strategy.get(occasion, {}).get("policy"):
            yield policy, ttl
        if not strategy and self._spec.get("shutdownAfterJobFinishes"):
            yield "DeleteCluster", ttl

    def _create(self, resource: resources.ApiResource, obj: Object) -> None:
        what = "RayJobSubmitter" if resource is resources.JOBS else resource.kind
        title = f"{resource.kind} {'/'.join(objects.key_of(obj))}"
        done = decisions.JobEvent(f"Created{what}", f"Created {title}")
        self._writes.append(decisions.Create(resource, obj, done, f"FailedToCreate{what}"))

    def _enter(self, state: str, **fields: object) -> None:
        self._status.update(fields, jobDeploymentStatus=state)
        if state in model.ENDED:
            self._status["endTime"] = self._timestamp

    def _has_passed(self, since: str, seconds: float) -> bool:
        """If not, the job is woken when they have."""
        due = objects.parse_time(since) + seconds
        if self._now < due:
            self._wake_times.append(due)
        return self._now >= due

    @property
    def _timestamp(self) -> str:
        return objects.format_time(self._now)


def _end_of(container_status: Object) -> Object:
    return dict(container_status.get("state", {}).get("terminated", {}))

"""Decides what an MPIJob needs next. Its launcher's Job does the retrying and gives the verdict."""

from collections.abc import Iterator, Sequence

from fake_apiserver._accounting import pod_phases
from fake_apiserver._job_framework import decisions, gangs, resources, ssh, suspension, webhooks
from fake_apiserver._job_kinds.kubeflow.verdicts import Status
from fake_apiserver._job_kinds.mpijob import children, model
from fake_apiserver._machinery import conditions
from fake_apiserver._machinery.objects import Object

_COUNTED_AS = {"Running": "active", "Succeeded": "succeeded", "Failed": "failed"}
# Upstream reports a refused pod under the reason of a failed job.
_REFUSAL = "MPIJobFailed"


def decide(snapshot: decisions.Snapshot) -> decisions.Decision:
    job = model.MPIJob(snapshot.obj)
    if problems := list(model.problems(job)):
        return webhooks.failed_validation("MPIJob", problems, reason="ValidationError")
    if job.run_policy.get("managedBy", model.THIS_OPERATOR) != model.THIS_OPERATOR:
        return decisions.Decision()
    status, pods = Status(job.obj, snapshot.now), snapshot.children[resources.PODS]
    if status.is_finished:
        return decisions.Decision(writes=_clean_up(job, snapshot))
    launcher = snapshot.children[resources.JOBS].get(job.launcher_name)
    workers = [pods[name] for name in job.worker_names if name in pods]
    _update_status(job, status, launcher, workers)
    if launcher and not status.is_finished:
        _judge(job, status, snapshot, launcher)
    writes = () if status.is_finished else _sync(job, snapshot, launcher, workers)
    return decisions.Decision(status=status.fields, events=status.events, writes=writes)


def _update_status(
    job: model.MPIJob, status: Status, launcher: Object | None, workers: Sequence[Object]
) -> None:
    title = f"MPIJob {job.namespace}/{job.name}"
    status.announce("Created", f"{title} is created.")
    if job.is_suspended:
        status.announce("Suspended", "MPIJob suspended")
        status.set("Running", f"{title} is suspended.", holds=False, why="Suspended")
    elif status.holds("Suspended"):
        status.announce("Suspended", "MPIJob resumed", holds=False, why="Resumed")
        status.fields["startTime"] = status.timestamp
    else:
        status.fields.setdefault("startTime", status.timestamp)
    phases = [] if job.is_suspended else list(map(pod_phases.of, workers))
    counts = {key: phases.count(phase) for phase, key in _COUNTED_AS.items() if phase in phases}
    status.fields["replicaStatuses"] = {"Worker": counts}
    if launcher:
        own = launcher.get("status", {})
        tally = {"active": own.get("ready")} | {k: own.get(k) for k in ("succeeded", "failed")}
        status.fields["replicaStatuses"]["Launcher"] = {k: n for k, n in tally.items() if n}
        is_whole = counts.get("active", 0) == job.worker_count
        if own.get("ready") and is_whole and not job.is_suspended:
            status.announce("Running", f"{title} is running.")
    if evicted := sum(pod.get("status", {}).get("reason") == "Evicted" for pod in workers):
        message = f"{evicted}/{len(workers)} workers are evicted"
        status.finish("Failed", message, reason="MPIJobEvicted", warning=True)


def _judge(
    job: model.MPIJob, status: Status, snapshot: decisions.Snapshot, launcher: Object
) -> None:
    if conditions.holds(launcher.get("status"), "Complete"):
        status.finish("Succeeded", f"MPIJob {job.namespace}/{job.name} successfully completed.")
    elif conditions.holds(launcher.get("status"), "Failed"):
        failure = conditions.find(launcher["status"], "Failed")
        reason, message = failure.get("reason", "MPIJobFailed"), failure.get("message", "")
        failed = [
            p
            for p in snapshot.owned_by(resources.PODS, launcher).values()
            if pod_phases.of(p) == "Failed"
        ]
        if reason == "BackoffLimitExceeded" and failed:
            last = max(failed, key=lambda pod: pod["metadata"]["creationTimestamp"])["status"]
            reason += f"/{last.get('reason', '')}"
            message += f": {last.get('message', '')}"
        status.finish("Failed", message, reason=reason, warning=True)


def _sync(
    job: model.MPIJob,
    snapshot: decisions.Snapshot,
    launcher: Object | None,
    workers: Sequence[Object],
) -> Iterator[decisions.Write]:
    flags, owned = snapshot.flags, snapshot.children
    if job.name not in owned[resources.SERVICES]:
        yield decisions.Create(resources.SERVICES, children.service(job))
    running = [pod["metadata"]["name"] for pod in workers if pod_phases.of(pod) == "Running"]
    hosts = children.config_map(job, running, flags)
    known = owned[resources.CONFIG_MAPS].get(hosts["metadata"]["name"])
    yield from decisions.converge(resources.CONFIG_MAPS, hosts, known)
    if not owned[resources.SECRETS]:
        keys = ssh.secret(job.obj, f"{job.name}-ssh", {"app": job.name})
        yield decisions.Create(resources.SECRETS, keys)
    yield from _stop(snapshot, "All") if job.is_suspended else _sync_workers(job, snapshot)
    if launcher is None:
        ready = sum(conditions.holds(pod.get("status"), "Ready") for pod in workers)
        awaits_workers = job.spec.get("launcherCreationPolicy") == "WaitForWorkersReady"
        if job.is_suspended or not awaits_workers or ready == job.worker_count:
            yield _creation(resources.JOBS, children.launcher(job, flags), "launcher")
    elif job.is_suspended and not launcher["spec"].get("suspend"):
        yield suspension.suspend(launcher)
    elif not job.is_suspended and launcher["spec"].get("suspend"):
        yield suspension.resume(launcher, children.launcher(job, flags)["spec"]["template"])


def _sync_workers(job: model.MPIJob, snapshot: decisions.Snapshot) -> Iterator[decisions.Write]:
    """A worker that is deleted comes back. One that has failed does not."""
    pods, flags, wanted = snapshot.children[resources.PODS], snapshot.flags, job.worker_names
    if flags.gang_scheduler:
        scheduler = gangs.SCHEDULERS[flags.gang_scheduler]
        group = snapshot.children[scheduler.resource].get(job.name)
        yield from decisions.converge(scheduler.resource, children.pod_group(job, scheduler), group)
    surplus = sorted(pods.keys() - set(wanted))
    yield from decisions.deletions(resources.PODS, [pods[name] for name in surplus])
    for index, name in enumerate(wanted):
        if name not in pods:
            yield _creation(resources.PODS, children.worker(job, index, flags), "worker")


def _creation(resource: resources.ApiResource, obj: Object, role: str) -> decisions.Create:
    prefix = f"{role} pod created failed"
    return decisions.Create(resource, obj, failure_reason=_REFUSAL, failure_prefix=prefix)


def _clean_up(job: model.MPIJob, snapshot: decisions.Snapshot) -> Iterator[decisions.Write]:
    if (policy := job.run_policy.get("cleanPodPolicy", "None")) != "None":
        yield from _stop(snapshot, policy)


def _stop(snapshot: decisions.Snapshot, which: str) -> Iterator[decisions.Write]:
    pods = snapshot.children[resources.PODS].values()
    doomed = (pod for pod in pods if which == "All" or pod_phases.of(pod) in ("Pending", "Running"))
    yield from decisions.deletions(resources.PODS, doomed)
    if snapshot.flags.gang_scheduler:
        groups = gangs.SCHEDULERS[snapshot.flags.gang_scheduler].resource
        yield from decisions.deletions(groups, snapshot.children[groups].values())

"""The functions of Kubeflow's `tf_job_client`, for today's operator and labels.

Each takes a `kubernetes.client.ApiClient`. Waits for a condition watch, and do not poll.
"""

import datetime
import http
import logging
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import kubernetes

import dist_test
from dist_test.scripts import _polling

TF_JOB_GROUP = "kubeflow.org"
TF_JOB_PLURAL = "tfjobs"
TF_JOB_KIND = "TFJob"

_Object = dict[str, Any]
_Callback = Callable[[_Object], object] | None

_LABEL_PREFIX = "training.kubeflow.org/"
_POLLING_INTERVAL = datetime.timedelta(seconds=30)
_REPLICA_SECONDS = 240

_logger = logging.getLogger(__name__)


class JobTimeoutError(TimeoutError):
    """A wait ran out of time. `job` is the TFJob as it was last seen."""

    def __init__(self, message: str, job: _Object | None = None) -> None:
        super().__init__(message)
        self.job = job


def create_tf_job(client: Any, spec: _Object, version: str = "v1") -> _Object:
    """Creates a TFJob, in `default` unless it names a namespace, and returns it."""
    namespace = spec["metadata"].get("namespace") or "default"
    created: _Object = kubernetes.client.CustomObjectsApi(client).create_namespaced_custom_object(
        TF_JOB_GROUP, version, namespace, TF_JOB_PLURAL, spec
    )
    return created


def delete_tf_job(client: Any, namespace: str, name: str, version: str = "v1") -> _Object:
    """Starts a deletion in which the pods go first, and returns the server's answer."""
    answer: _Object = kubernetes.client.CustomObjectsApi(client).delete_namespaced_custom_object(
        TF_JOB_GROUP, version, namespace, TF_JOB_PLURAL, name, propagation_policy="Foreground"
    )
    return answer


def wait_for_condition(
    client: Any,
    namespace: str,
    name: str,
    expected_condition: str | Collection[str],
    version: str = "v1",
    timeout: datetime.timedelta = datetime.timedelta(minutes=30),
    polling_interval: datetime.timedelta = _POLLING_INTERVAL,
    status_callback: _Callback = None,
) -> _Object:
    """Returns the TFJob once one of the conditions is, or has been, true.

    `status_callback` gets each new state of the job. `version` and `polling_interval` have no
    effect: the job is watched, in the version that the cluster serves.

    Raises:
        JobTimeoutError: The time ran out.
        dist_test.JobFailed: None of the conditions can come true any more; it says why.
    """
    conditions = [expected_condition] if isinstance(expected_condition, str) else expected_condition
    reported = None

    def report(state: _Object | None) -> None:
        nonlocal reported
        if status_callback and state and state != reported:
            status_callback(reported := state)

    with dist_test.connect(api_client=client, namespace=namespace) as cluster:
        job = cluster.job(f"tfjob/{name}")
        try:
            job.wait_for(*conditions, timeout=timeout, on_progress=lambda now: report(now.job))
        except dist_test.JobTimeout as late:
            raise JobTimeoutError(str(late), job.get()) from None
        report(final := job.get())
        return final


def wait_for_job(
    client: Any,
    namespace: str,
    name: str,
    version: str = "v1",
    timeout: datetime.timedelta = datetime.timedelta(minutes=15),
    polling_interval: datetime.timedelta = _POLLING_INTERVAL,
    status_callback: _Callback = None,
) -> _Object:
    """Returns the TFJob once it has succeeded or failed; `job_succeeded` tells which."""
    ends = ["Succeeded", "Failed"]
    return wait_for_condition(
        client, namespace, name, ends, version, timeout, polling_interval, status_callback
    )


def wait_for_delete(
    client: Any,
    namespace: str,
    name: str,
    version: str = "v1",
    timeout: datetime.timedelta = datetime.timedelta(minutes=15),
    polling_interval: datetime.timedelta = _POLLING_INTERVAL,
    status_callback: _Callback = None,
) -> None:
    """Returns once the TFJob is gone, or raises JobTimeoutError."""
    with dist_test.connect(api_client=client, namespace=namespace) as cluster:

        def is_gone() -> bool:
            job = _get(cluster, name, version)
            if job and status_callback:
                status_callback(job)
            return job is None

        seconds = timeout.total_seconds()
        if not _polling.until(cluster, is_gone, seconds, polling_interval.total_seconds()):
            message = f"Timeout waiting for job {name} in namespace {namespace} to be deleted."
            raise JobTimeoutError(message, _get(cluster, name, version))


def log_status(tf_job: _Object) -> None:
    """Logs a TFJob's true conditions. It suits `status_callback`."""
    metadata = tf_job.get("metadata", {})
    where = (metadata.get(key) for key in ("name", "namespace", "uid"))
    _logger.info("Job %s in namespace %s; uid=%s; conditions=%s", *where, _conditions(tf_job))


def job_succeeded(tfjob: _Object) -> bool:
    """Tells whether a TFJob has succeeded, by its conditions or else its old `status.state`."""
    states = _conditions(tfjob) or [(tfjob.get("status") or {}).get("state", "")]
    lowered = {state.lower() for state in states}
    return "succeeded" in lowered and "failed" not in lowered


def get_creation_failures_from_tfjob(api_client: Any, namespace: str, tfjob: _Object) -> list[str]:
    """Returns a sentence for pods, and one for Services, if fewer were created than replicas.

    A cluster drops and merges events, so objects that the job still owns count as well.
    """
    uid, expected = tfjob["metadata"]["uid"], sum(_replica_counts(tfjob).values())
    selector = to_selector(get_labels(tfjob["metadata"]["name"]))
    failures = []
    with dist_test.connect(api_client=api_client, namespace=namespace) as cluster:
        events = _list(cluster, "events", fieldSelector=f"involvedObject.uid={uid}")
        said = "\n".join(event.get("message", "") for event in events)
        for kind in ("pod", "service"):
            created = set(re.findall(rf"(?i)Created {kind}: (\S+)", said)) | {
                obj["metadata"]["name"]
                for obj in _list(cluster, f"{kind}s", labelSelector=selector)
                if any(owner["uid"] == uid for owner in obj["metadata"].get("ownerReferences", ()))
            }
            if len(created) < expected:
                failures.append(
                    f"Expected {expected} {kind}s to be created "
                    f"but only got {len(created)} create events."
                )
    return failures


def get_pod_names(client: Any, namespace: str, name: str) -> set[str]:
    """Returns the names of a TFJob's pods."""
    with dist_test.connect(api_client=client, namespace=namespace) as cluster:
        return {pod["metadata"]["name"] for pod in _pods(cluster, name)}


def get_labels(
    name: str, replica_type: str | None = None, replica_index: int | str | None = None
) -> dict[str, str]:
    """Returns the labels of a TFJob's pods, or of some of them."""
    labels = {"job-name": name, "replica-type": replica_type and replica_type.lower()}
    labels["replica-index"] = None if replica_index is None else str(replica_index)
    return {_LABEL_PREFIX + key: value for key, value in labels.items() if value}


def to_selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def wait_for_replica_type_in_phases(
    api_client: Any, namespace: str, tfjob_name: str, replica_type: str, phases: Collection[str]
) -> None:
    """Returns once every replica of a type has a pod in one of the phases.

    Raises:
        JobTimeoutError: After four minutes.
    """
    with dist_test.connect(api_client=api_client, namespace=namespace) as cluster:
        count = _count_of(cluster, tfjob_name, replica_type)
        _wait_for_phases(cluster, tfjob_name, replica_type, range(count), phases)


def terminate_replicas(
    api_client: Any, namespace: str, name: str, replica: str, num_targets: int, exit_code: int = 0
) -> None:
    """Makes the first `num_targets` replicas of a type exit, once they run.

    Raises:
        dist_test.UsageError: The cluster is not the embedded one.
    """
    with dist_test.connect(api_client=api_client, namespace=namespace) as cluster:
        if cluster.mode == "real":
            raise dist_test.UsageError(
                "terminate_replicas works only on the embedded cluster: "
                "a real one has no way to make a container exit with a given code"
            )
        if num_targets > (count := _count_of(cluster, name, replica)):
            raise dist_test.UsageError(f"{name} has {count} of {replica}, not {num_targets}")
        for pod in _wait_for_phases(cluster, name, replica, range(num_targets), ["Running"]):
            path = f"/dist-test/v1/namespaces/{namespace}/pods/{pod}/exit"
            cluster.request("POST", path, {"code": exit_code, "container": "tensorflow"})


def _conditions(job: _Object) -> list[str]:
    conditions = (job.get("status") or {}).get("conditions") or ()
    return [entry["type"] for entry in conditions if entry.get("status", "True") == "True"]


def _replica_counts(job: _Object) -> dict[str, int]:
    specs = job["spec"]["tfReplicaSpecs"]
    return {role.lower(): spec.get("replicas", 1) for role, spec in specs.items() if spec}


def _count_of(cluster: "dist_test.Cluster", name: str, role: str) -> int:
    counts = _replica_counts(cluster.job(f"tfjob/{name}").get())
    if not counts.get(role.lower()):
        raise dist_test.UsageError(f"{name} has no {role} replicas, only: {', '.join(counts)}")
    return counts[role.lower()]


def _get(cluster: "dist_test.Cluster", name: str, version: str = "v1") -> _Object | None:
    path = f"/apis/{TF_JOB_GROUP}/{version}/namespaces/{cluster.namespace}/{TF_JOB_PLURAL}/{name}"
    try:
        return cluster.request("GET", path)
    except dist_test.ApiError as error:
        if error.code != http.HTTPStatus.NOT_FOUND:
            raise
        if not (error.status.get("details") or {}).get("name"):  # The path is unknown, not the job.
            raise dist_test.UsageError(f"the cluster serves no TFJobs in {version=}") from None
        return None


def _list(cluster: "dist_test.Cluster", plural: str, **query: str) -> list[_Object]:
    path = f"/api/v1/namespaces/{cluster.namespace}/{plural}"
    return list(cluster.request("GET", path, query=query)["items"])


def _pods(cluster: "dist_test.Cluster", name: str, role: str | None = None) -> list[_Object]:
    return _list(cluster, "pods", labelSelector=to_selector(get_labels(name, role)))


def _wait_for_phases(
    cluster: "dist_test.Cluster", name: str, role: str, indexes: range, phases: Collection[str]
) -> list[str]:
    """Returns the names of those pods."""
    names = [f"{name}-{role.lower()}-{index}" for index in indexes]
    seen: dict[str, str] = {}

    def have_arrived() -> bool:
        seen.clear()
        for pod in _pods(cluster, name, role):
            seen[pod["metadata"]["name"]] = pod["status"]["phase"]
        return all(seen.get(pod, "absent") in phases for pod in names)

    if not _polling.until(cluster, have_arrived, _REPLICA_SECONDS, longest_pause=1):
        message = f"Timeout waiting for the {role} pods of {name} to be in {phases}; found {seen}."
        raise JobTimeoutError(message, _get(cluster, name))
    return names

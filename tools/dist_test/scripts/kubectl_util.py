"""Starts, waits for and stops benchmark pods, by the names of TensorFlow's `kubectl_util`.

Pods are picked by their labels `name-prefix` and `job`. The cluster is the one that kubectl uses.
"""

import builtins
import dataclasses
import http
import json
import logging
import os
import subprocess
from collections.abc import Iterator
from typing import Any

import dist_test
from _dist_test_formats import terminal
from _dist_test_formats.errors import FormatError
from dist_test._api import objects, resources
from dist_test._jobs import companions
from dist_test._manifest import loading
from dist_test.scripts import _polling

__all__ = ["WAIT_PERIOD_SECONDS", "CreatePods", "DeletePods", "TimeoutError", "WaitForCompletion"]

# The longest pause between two looks at whether pods have come or gone.
WAIT_PERIOD_SECONDS = 20

_Object = dict[str, Any]

_KUBECTL = "kubectl"
_CHANGE_SECONDS = 100
_CONTROLLERS = (
    ("/api/v1", "replicationcontrollers"),
    ("/apis/apps/v1", "replicasets"),
    ("/apis/apps/v1", "statefulsets"),
    ("/apis/batch/v1", "jobs"),
)

_logger = logging.getLogger(__name__)


class TimeoutError(builtins.TimeoutError):
    """Pods did not come, finish or go in time. Python's own TimeoutError catches this too."""


def CreatePods(
    pod_name: str, yaml_file: str | os.PathLike[str], *, namespace: str | None = None
) -> None:
    """Creates a file's objects, and returns once all pods with this `name-prefix` exist.

    Raises:
        subprocess.CalledProcessError: kubectl failed.
        TimeoutError: The pods did not all appear.
    """
    _kubectl("create", f"--filename={yaml_file}", namespace=namespace)
    with dist_test.connect(namespace=namespace or _namespace_in(yaml_file, pod_name)) as cluster:

        def all_exist() -> bool:
            counts = _count_pods(cluster, pod_name)
            return counts.present >= max(1, counts.expected_at_once)

        if not _polling.until(cluster, all_exist, _CHANGE_SECONDS, WAIT_PERIOD_SECONDS):
            diagnosis = cluster.pods(_selector(pod_name)).diagnose()
            raise TimeoutError(f"Timed out waiting for {pod_name} pod to come up. {diagnosis}")


def DeletePods(
    pod_name: str,
    yaml_file: str | os.PathLike[str],
    *,
    namespace: str | None = None,
    delete_all: bool = False,
) -> None:
    """Deletes what exists of a file's objects, and returns once no pod has this `name-prefix`.

    On a real cluster, claims and cluster-scoped objects stay unless `delete_all` is set, and a
    namespace stays if it holds anything else.

    Raises:
        subprocess.CalledProcessError: kubectl failed.
        TimeoutError: Pods are still there.
    """
    selector = _selector(pod_name)
    found = _existing(yaml_file, namespace)
    with dist_test.connect(namespace=namespace or _namespace_in(yaml_file, pod_name)) as cluster:
        spares = cluster.mode == "real" and not delete_all
        doomed, namespaces = [], []
        for obj in found:
            is_namespaced = bool(objects.namespace(obj))
            resource = resources.Resource(obj["apiVersion"], obj["kind"], "", is_namespaced)
            if (obj["apiVersion"], obj["kind"]) == ("v1", "Namespace"):
                namespaces.append(obj)
            elif spares and (reason := companions.reason_to_spare(resource)):
                _logger.warning("Kept %s: %s", objects.title(obj), reason)
            else:
                doomed.append(obj)
        if doomed:
            arguments = ["--filename=-", "--ignore-not-found", "--wait=false"]
            _kubectl("delete", *arguments, namespace=None, text="".join(map(json.dumps, doomed)))
        if not _polling.until(
            cluster, lambda: not _pods(cluster, selector), _CHANGE_SECONDS, WAIT_PERIOD_SECONDS
        ):
            left = ", ".join(pod["metadata"]["name"] for pod in _pods(cluster, selector))
            raise TimeoutError(f"Timed out waiting for {pod_name} pod to terminate: {left}")
        for obj in namespaces:
            cluster._remove_namespace(obj)


def WaitForCompletion(
    pod_name_prefix: str,
    job_name: str | None = "worker",
    timeout: float = 2 * 60 * 60,
    *,
    namespace: str | None = None,
    count: int | None = None,
) -> bool:
    """Waits for the pods of one `job` to exit, and prints the log of every pod with the prefix.

    Each container is judged by its first exit. The failure of any pod with the prefix, such as a
    parameter server, ends the wait.

    Args:
        count: How many pods must finish. By default, as many as their controllers ask for.

    Returns:
        Whether they all succeeded.

    Raises:
        TimeoutError: They had not all finished after `timeout` seconds.
        ValueError: There are no such pods, and no controller that would make them.
    """
    with dist_test.connect(namespace=namespace) as cluster:
        if not (count := count or _count_pods(cluster, pod_name_prefix, job_name).expected_in_all):
            selector = _selector(pod_name_prefix, job_name)
            raise ValueError(f"Query did not match any data: no {selector} in {cluster.namespace}")
        pods = cluster.pods(_selector(pod_name_prefix), count=count, role=job_name, first_exit=True)
        try:
            pods.wait(max(0, timeout))
        except dist_test.JobFailed as failure:
            _logger.error("%s", failure)
            return False
        except dist_test.JobTimeout as late:
            waited_for = f"{pod_name_prefix} {job_name} jobs"
            raise TimeoutError(f"Timed out waiting for {waited_for} to finish. {late}") from None
        finally:
            try:
                _print_logs(pods)
            except (OSError, UnicodeError) as error:
                _logger.warning("Could not print every log: %s", error)
    return True


def _kubectl(
    *arguments: str, namespace: str | None, text: str | None = None, reads: bool = False
) -> str:
    """Runs kubectl with `text` as its input. Its output is returned if it `reads`, else shown."""
    command = [_KUBECTL, *arguments, *([f"--namespace={namespace}"] if namespace else [])]
    _logger.info("Running %s", subprocess.list2cmdline(command))
    try:
        output = subprocess.PIPE if reads else None
        return subprocess.run(
            command, input=text, stdout=output, text=True, check=True, timeout=_CHANGE_SECONDS
        ).stdout
    except subprocess.TimeoutExpired as error:
        raise TimeoutError(str(error)) from None


def _existing(yaml_file: str | os.PathLike[str], namespace: str | None) -> list[_Object]:
    arguments = [f"--filename={yaml_file}", "--ignore-not-found", "--output=json"]
    listed = json.loads(_kubectl("get", *arguments, namespace=namespace, reads=True) or "{}")
    return list(listed.get("items", [listed])) if listed else []


def _namespace_in(yaml_file: str | os.PathLike[str], prefix: str) -> str | None:
    """Returns the namespace of the pods, which the file's other objects need not share."""
    try:
        listed = list(loading.load(yaml_file).objects)
    except FormatError:  # kubectl also takes folders and URLs.
        listed = _existing(yaml_file, None)
    labelled = [
        obj
        for obj in listed
        if any(each.get("name-prefix") == prefix for each in objects.all_mappings(obj))
    ]
    return next(filter(None, map(objects.namespace, labelled or listed)), None)


def _selector(prefix: str, job_name: str | None = None) -> str:
    return f"name-prefix in ({prefix})" + (f",job in ({job_name})" if job_name else "")


def _pods(cluster: "dist_test.Cluster", selector: str) -> list[_Object]:
    path = f"/api/v1/namespaces/{cluster.namespace}/pods"
    return list(cluster.request("GET", path, query={"labelSelector": selector})["items"])


@dataclasses.dataclass(frozen=True)
class _PodCounts:
    """Counts pods. Those that controllers ask for are expected, be they there yet or not."""

    present: int
    expected_at_once: int
    expected_in_all: int


def _count_pods(
    cluster: "dist_test.Cluster", prefix: str, job_name: str | None = None
) -> _PodCounts:
    specs = dict(_controllers(cluster, prefix, job_name))
    pods = [pod["metadata"] for pod in _pods(cluster, _selector(prefix, job_name))]
    staying = [pod for pod in pods if "deletionTimestamp" not in pod]
    at_once = in_all = sum(
        not any(owner["uid"] in specs for owner in pod.get("ownerReferences", ()))
        for pod in staying
    )
    for spec in specs.values():
        width: int = spec["replicas"] if "replicas" in spec else spec["parallelism"]
        completions: int = spec.get("completions", width)
        at_once += min(width, completions)
        in_all += completions
    return _PodCounts(len(staying), at_once, in_all)


def _controllers(
    cluster: "dist_test.Cluster", prefix: str, job_name: str | None
) -> Iterator[tuple[str, _Object]]:
    """Yields the UID and spec of each controller that makes such pods."""
    for root, plural in _CONTROLLERS:
        try:
            listed = cluster.request("GET", f"{root}/namespaces/{cluster.namespace}/{plural}")
        except dist_test.ApiError as error:
            if error.code in (http.HTTPStatus.FORBIDDEN, http.HTTPStatus.NOT_FOUND):
                continue
            raise
        for controller in listed["items"]:
            labels = controller["spec"]["template"].get("metadata", {}).get("labels", {})
            if labels.get("name-prefix") == prefix and job_name in (None, "", labels.get("job")):
                yield controller["metadata"]["uid"], controller["spec"]


def _print_logs(pods: "dist_test.Job") -> None:
    """Prints the attempt that was judged, which is the first that is still to be had."""
    first: dict[tuple[str, str], dist_test.LogFile] = {}
    saved = (log for log in pods.save_logs() if log.path.exists())
    for log in sorted(saved, key=lambda log: (log.pod, bool(log.gap), log.attempt)):
        first.setdefault((log.pod, log.container), log)
    for log in first.values():
        print(f"pod/{log.pod} logs:" if log.main else f"pod/{log.pod} logs of {log.container}:")
        with log.path.open(encoding="utf-8", errors="replace") as lines:
            for line in lines:
                print(terminal.printable(line), end="")
        print()

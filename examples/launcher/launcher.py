"""A job launcher such as a platform team writes. It knows nothing of dist-test.

It runs a PyTorchJob, and runs it again with twice the memory if a replica is OOM-killed.
"""

import time
import uuid
from collections.abc import Callable
from typing import Any

import kubernetes
import urllib3

_JOBS = ("kubeflow.org", "v1")
_PLURAL = "pytorchjobs"
_OWNER = "example.com/launch"
_TRIES = 5
_RETRY_SECONDS = 2
_POLL_SECONDS = 15
_MOST_SECONDS = 6 * 3600


class TrainingError(Exception):
    """The job failed, and more memory would not help."""


class Launcher:
    def __init__(self) -> None:
        kubernetes.config.load_kube_config()
        _, context = kubernetes.config.list_kube_config_contexts()
        self._namespace = context["context"].get("namespace", "default")
        self._api = kubernetes.client.CustomObjectsApi()

    def train(self, name: str, image: str, *, workers: int, most_gib: int = 8) -> str:
        """Returns the name of the job that succeeded. If it raises, no job is left running."""
        gib = 2
        while gib <= most_gib:
            job_name = f"{name}-{gib}gi"
            if self._run(_manifest(job_name, image, workers, gib)):
                return job_name
            if "OOMKilled" not in self._exit_reasons(job_name):
                raise TrainingError(f"{job_name} failed")
            gib *= 2
        raise TrainingError(f"{name} needs more than {most_gib} GiB")

    def _run(self, manifest: dict[str, Any]) -> bool:
        name = manifest["metadata"]["name"]
        self._create(manifest)
        try:
            return self._succeeds(name)
        except BaseException:
            self._call(self._api.delete_namespaced_custom_object, name, tolerate=404)
            raise

    def _create(self, manifest: dict[str, Any]) -> None:
        """A conflict may be with our own first try, whose reply was lost."""
        name, owner = manifest["metadata"]["name"], {_OWNER: uuid.uuid4().hex}
        manifest["metadata"]["labels"] = owner
        if not self._call(self._api.create_namespaced_custom_object, manifest, tolerate=409):
            job = self._call(self._api.get_namespaced_custom_object, name)
            if job["metadata"].get("labels", {}).get(_OWNER) != owner[_OWNER]:
                raise TrainingError(f"there is a job named {name} already")

    def _succeeds(self, name: str) -> bool:
        deadline = time.monotonic() + _MOST_SECONDS
        while time.monotonic() < deadline:
            job = self._call(self._api.get_namespaced_custom_object, name)
            for condition in job.get("status", {}).get("conditions", ()):
                if condition["type"] in ("Succeeded", "Failed") and condition["status"] == "True":
                    return bool(condition["type"] == "Succeeded")
            time.sleep(_POLL_SECONDS)
        raise TrainingError(f"{name} did not finish in time")

    def _call(self, method: Callable[..., Any], argument: object, tolerate: int = 0) -> Any:
        """Retries what may pass. Returns None for the status `tolerate`."""
        for tries_left in reversed(range(_TRIES)):
            try:
                return method(*_JOBS, self._namespace, _PLURAL, argument)
            except kubernetes.client.ApiException as error:
                if error.status == tolerate:
                    break
                if not tries_left or (error.status < 500 and error.status not in (401, 429)):
                    raise
            except urllib3.exceptions.HTTPError:
                if not tries_left:
                    raise
            time.sleep(_RETRY_SECONDS)
        return None

    def _exit_reasons(self, name: str) -> set[str]:
        pods = kubernetes.client.CoreV1Api().list_namespaced_pod(
            self._namespace, label_selector=f"training.kubeflow.org/job-name={name}"
        )
        statuses = [status for pod in pods.items for status in pod.status.container_statuses or ()]
        return {status.state.terminated.reason for status in statuses if status.state.terminated}


def _manifest(name: str, image: str, workers: int, gib: int) -> dict[str, Any]:
    container = {"name": "pytorch", "image": image, "resources": {"limits": {"memory": f"{gib}Gi"}}}
    replica = {"restartPolicy": "Never", "template": {"spec": {"containers": [container]}}}
    roles = {"Master": {**replica, "replicas": 1}, "Worker": {**replica, "replicas": workers}}
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "metadata": {"name": name},
        "spec": {"pytorchReplicaSpecs": roles},
    }


if __name__ == "__main__":
    print(Launcher().train("bert", "trainer:v1", workers=2))

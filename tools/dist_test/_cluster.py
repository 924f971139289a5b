"""The way in: `connect`, and the cluster that it returns."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from dist_test import _values
from dist_test._jobs.job import Job
from dist_test._kinds import described

__all__ = ["Cluster", "Job", "connect"]


def connect(
    kubeconfig: str | os.PathLike[str] | None = None,
    *,
    context: str | None = None,
    namespace: str | None = None,
    kinds: Sequence[described.JobKind] = (),
    api_client: Any = None,
) -> "Cluster":
    """Returns a cluster, found as kubectl would find it. Sends no request yet.

    Args:
        kubeconfig: The only source of credentials, if given. Otherwise they come from
            `KUBECONFIG`, else `~/.kube/config`, else the pod that this runs in.
        context: A context other than the current one.
        namespace: Where jobs go, whatever their manifests say.
        kinds: Further kinds of job.
        api_client: A `kubernetes.client.ApiClient` whose configuration to use instead.

    Raises:
        ClusterError: No cluster is configured, or the configuration is unusable.
    """
    raise NotImplementedError


class Cluster:
    """A connection to a cluster, safe to share between threads. Closing it deletes nothing."""

    namespace: str
    server: str

    @property
    def mode(self) -> Literal["real", "simulated", "local"]:
        """Whether this is a real cluster, or the embedded one with either kind of container."""
        raise NotImplementedError

    def submit(
        self,
        spec: Any,
        params: Mapping[str, Any] | None = None,
        *,
        namespace: str | None = None,
        name: str | None = None,
        keep_name: bool | None = None,
        log_dir: str | os.PathLike[str] | None = None,
    ) -> Job:
        """Creates a manifest's job with its companion objects, and starts to observe it.

        If it fails or is interrupted, it first removes what it has created.

        Args:
            spec: A path, "-", a kustomize folder, a dict, a list of dicts or a loaded Manifest.
            params: Values for a template.
            namespace: Where the job goes, whatever the manifest says. It is made if missing.
            name: Replaces the job's name in the manifest.
            keep_name: False adds a unique suffix. By default only a real cluster gets one.
            log_dir: Where logs are written as they come; by default a temporary folder.
        """
        raise NotImplementedError

    def job(
        self,
        reference: str,
        *,
        namespace: str | None = None,
        log_dir: str | os.PathLike[str] | None = None,
    ) -> Job:
        """Returns an existing job, named as kubectl would: "tfjob/mnist". Raises JobNotFound."""
        raise NotImplementedError

    def jobs(self, selector: str | None = None, *, namespace: str | None = None) -> list[Job]:
        """Returns the jobs of every known kind with these labels, but for Pods and owned jobs."""
        raise NotImplementedError

    def pods(
        self,
        selector: str,
        *,
        count: int | None = None,
        role: str | None = None,
        first_exit: bool = False,
        namespace: str | None = None,
        log_dir: str | os.PathLike[str] | None = None,
    ) -> Job:
        """Returns the pods with these labels as one job. They need not exist yet.

        Args:
            count: How many must succeed. By default all that are seen, and at least one.
            role: Only pods of this role (their `job` label) must finish and count. Any pod's
                failure still fails the job.
            first_exit: Judge each container by its first exit, even if it is then restarted.
                One that always restarts is judged so in any case.
        """
        raise NotImplementedError

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
    ) -> _values.Object:
        """Sends any API request, with retries. PATCH is a merge patch. Raises ApiError."""
        raise NotImplementedError

    def now(self) -> float:
        """Returns the cluster's time, which may be simulated."""
        raise NotImplementedError

    def sleep(self, duration: _values.Duration) -> None:
        """Lets the cluster's time pass."""
        raise NotImplementedError

    def close(self) -> None:
        """Ends all watches, and removes temporary logs."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

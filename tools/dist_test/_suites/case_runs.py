"""What a case works with: one job, seen as the API shows it, and ways to state expectations."""

import dataclasses
import http
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import dist_test
from dist_test._suites import manifests
from dist_test._values import Object

if TYPE_CHECKING:
    from dist_test import Cluster, Job  # For `dist_test.Job`, a dataclass would import aiohttp.

_JOB_LABEL = "training.kubeflow.org/job-name"
# How long "and nothing more happens" is watched for. An operator reacts within a second.
_QUIET_SECONDS = 3
_SUSPICIOUS_SECONDS = 15


class Unmet(AssertionError):
    """The cluster did not do what the case expects."""


class Cancelled(Exception):
    """The whole run is ending."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CaseRun:
    """One run of one case. Pods and Services go by their member's name, such as "worker-1".

    Attributes:
        manifest: The job that is built from `shape`, with its name and namespace.
        patience: How many seconds one expectation may take.
        job: None in a case that sends the manifest itself.
    """

    cluster: "Cluster"
    shape: manifests.JobShape
    manifest: Object
    patience: float
    cancelled: threading.Event
    job: "Job | None" = None

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"]["namespace"])

    def send(self, manifest: Object) -> Object:
        """Creates a job that the library might refuse before the cluster has seen it."""
        return self.cluster.request("POST", self._jobs_path, manifest)

    def set_run_policy(self, **fields: object) -> None:
        patch = {"spec": {"runPolicy": fields}}
        self.cluster.request("PATCH", f"{self._jobs_path}/{self.name}", patch)

    def delete(self, propagation: str) -> None:
        options = {"propagationPolicy": propagation}
        self.cluster.request("DELETE", f"{self._jobs_path}/{self.name}", options)

    def end(self, member: str, code: int) -> None:
        """Makes a running replica exit."""
        pod = f"namespaces/{self.namespace}/pods/{self.name}-{member}"
        if self.cluster.mode == "real":
            patch = {"metadata": {"annotations": {manifests.EXIT_ANNOTATION: str(code)}}}
            self.cluster.request("PATCH", f"/api/v1/{pod}", patch)
        else:
            self.cluster.request("POST", f"/dist-test/v1/{pod}/exit", {"code": code})

    def stored_job(self) -> Object | None:
        return find(self.cluster, f"{self._jobs_path}/{self.name}")

    def exists(self) -> bool:
        return self.stored_job() is not None

    def status(self) -> Object:
        return dict((self.stored_job() or {}).get("status") or {})

    def conditions(self) -> list[str]:
        """Returns the types of the job's conditions that are true."""
        conditions = self.status().get("conditions") or ()
        return sorted(each["type"] for each in conditions if each["status"] == "True")

    def pods(self) -> dict[str, Object]:
        return self._members("pods")

    def phases(self) -> dict[str, str]:
        return {member: _phase(pod) for member, pod in self.pods().items()}

    def services(self) -> list[str]:
        return sorted(self._members("services"))

    def event_reasons(self) -> set[str]:
        uid = (self.stored_job() or {}).get("metadata", {}).get("uid")
        query = {"fieldSelector": f"involvedObject.uid={uid}"}
        events = self.cluster.request("GET", self._core_path("events"), query=query)
        return {event["reason"] for event in events["items"]}

    def expect(self, what: str, read: Callable[[], object], wanted: object) -> None:
        """Waits until `read` returns what is wanted."""
        for waited in self._polls(self.patience):
            if (seen := read()) == wanted:
                return
            if waited > _SUSPICIOUS_SECONDS:
                self._give_up_if_hopeless()
        raise Unmet(f"{what}: expected {wanted!r}, but after {self.patience:g} s it is {seen!r}")

    def expect_still(
        self, what: str, read: Callable[[], object], wanted: object, seconds: float = _QUIET_SECONDS
    ) -> None:
        """Requires `read` to return what is wanted now, and for a while."""
        for _ in self._polls(seconds):
            require(what, read(), wanted)

    def expect_running(self) -> None:
        self.expect("the pods", self.phases, dict.fromkeys(self.shape.members(), "Running"))
        self.expect_conditions("Running")

    def expect_conditions(self, *types: str) -> None:
        """Waits until the job's true conditions are Created and these."""
        self.expect("the job's conditions", self.conditions, sorted(["Created", *types]))

    def expect_nothing_left(self) -> None:
        self.expect("the pods", self.phases, {})
        self.expect("the Services", self.services, [])

    def delete_orphans(self) -> None:
        """Removes what a faulty operator has made without an owner, which nothing else would."""
        for plural in ("pods", "services"):
            for metadata in (found["metadata"] for found in self._members(plural).values()):
                if not metadata.get("ownerReferences"):
                    self.cluster.request("DELETE", f"{self._core_path(plural)}/{metadata['name']}")

    @property
    def _jobs_path(self) -> str:
        return f"/apis/kubeflow.org/v1/namespaces/{self.namespace}/{self.shape.kind.plural}"

    def _core_path(self, plural: str) -> str:
        return f"/api/v1/namespaces/{self.namespace}/{plural}"

    def _members(self, plural: str) -> dict[str, Object]:
        query = {"labelSelector": f"{_JOB_LABEL}={self.name}"}
        found = self.cluster.request("GET", self._core_path(plural), query=query)["items"]
        return {each["metadata"]["name"].removeprefix(f"{self.name}-"): each for each in found}

    def _polls(self, seconds: float) -> Iterator[float]:
        """Yields the time waited so far, with a back-off, until `seconds` have passed."""
        started, waited = self.cluster.now(), 0.0
        yield waited
        while waited < seconds:
            if self.cancelled.is_set():
                raise Cancelled
            # A long pause costs nothing in simulated time, where only the requests are slow.
            pause = max(1, waited) if self.cluster.mode == "simulated" else max(0.25, waited / 8)
            self.cluster.sleep(min(pause, seconds - waited + 0.01))
            yield (waited := self.cluster.now() - started)

    def _give_up_if_hopeless(self) -> None:
        """A wrong image should not cost every case its whole patience."""
        if self.job is None:
            return
        diagnosis = self.job.diagnose()
        # Replicas that are told how to exit may well be meant to fail the job.
        has_crashed = self.shape.program and diagnosis.verdict is dist_test.Verdict.FAILED
        if has_crashed or diagnosis.verdict is dist_test.Verdict.STUCK:
            raise dist_test.JobFailed(diagnosis)


def find(cluster: "dist_test.Cluster", path: str) -> Object | None:
    try:
        return cluster.request("GET", path)
    except dist_test.ApiError as error:
        if error.code != http.HTTPStatus.NOT_FOUND:
            raise
    return None


def require(what: str, seen: object, wanted: object) -> None:
    if seen != wanted:
        raise Unmet(f"{what}: expected {wanted!r}, but it is {seen!r}")


def _phase(pod: Object) -> str:
    return "Terminating" if "deletionTimestamp" in pod["metadata"] else str(pod["status"]["phase"])

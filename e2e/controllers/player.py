"""Takes a recording's steps on the embedded cluster, and plays the part of the kubelet."""

import collections
import fnmatch
from collections.abc import Iterator
from typing import Any

import dist_test
import fake_apiserver
from test_support import hand_played

Object = dict[str, Any]

_VERSIONS = {
    **dict.fromkeys(
        ("Pod", "Service", "ConfigMap", "ServiceAccount", "PersistentVolumeClaim"), "v1"
    ),
    **dict.fromkeys(("Role", "RoleBinding"), "rbac.authorization.k8s.io/v1"),
    "Job": "batch/v1",
    "HorizontalPodAutoscaler": "autoscaling/v2",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "Workload": "kueue.x-k8s.io/v1beta2",
}
# As in the recordings: the seconds without a change after which a step is over, and for which a
# deleted pod stays once it has stopped.
_QUIET = 2


class Player:
    """Each public method but `state` is a step that recordings name."""

    def __init__(
        self, fake: fake_apiserver.FakeCluster, cluster: dist_test.Cluster, recording: Object
    ) -> None:
        self.job: dist_test.Job | None = None
        self._fake, self._cluster, self._recording = fake, cluster, recording
        self._stage = hand_played.Stage(cluster)
        job = recording["manifest"][-1]
        self._versions = _VERSIONS | {o["kind"]: o["apiVersion"] for o in recording["manifest"]}
        self._kinds = dict.fromkeys([*_VERSIONS, job["kind"]])
        self._deleted_at: dict[str, float] = {}
        self._uids: dict[str, list[str]] = collections.defaultdict(list)

    def take(self, name: str, *arguments: Any) -> None:
        getattr(self, name)(*arguments)
        quiet, before = 0, None
        while quiet <= _QUIET:
            now, is_stopping = self._tick()
            quiet, before = 0 if now != before or is_stopping else quiet + 1, now

    def state(self) -> dict[str, Object]:
        """Returns the objects by title. A pod has `generation`, which counts those of its name."""
        found: dict[str, Object] = {}
        for kind in self._kinds:
            for obj in self._list(kind):
                metadata = obj["metadata"]
                name = f"{metadata['generateName']}#" if "generateName" in metadata else ""
                if kind == "Workload":
                    name = f"{metadata['name'][:-5]}#"
                title = f"{kind}/{name or metadata['name']}"
                if metadata["uid"] not in self._uids[title]:
                    self._uids[title].append(metadata["uid"])
                number = self._uids[title].index(metadata["uid"]) + 1
                if number > found.get(title, {}).get("generation", 0):
                    found[title] = obj | {"generation": number}
        return found

    def submit(self) -> None:
        self.job = self._cluster.submit(self._recording["manifest"], keep_name=True)

    def sleep(self, seconds: int) -> None:
        for _ in range(seconds):
            self._tick()

    def quickly(self, *steps: list[Any]) -> None:
        for name, *arguments in steps:
            getattr(self, name)(*arguments)

    def patch(self, changes: Object, title: str = "") -> None:
        job = self._recording["manifest"][-1]
        path = self._path(title or f"{job['kind']}/{job['metadata']['name']}")
        self._cluster.request("PATCH", path, changes)

    def create(self, obj: Object) -> None:
        self._stage.create(obj)

    def remove(self, title: str) -> None:
        self._cluster.request("DELETE", self._path(title), {"propagationPolicy": "Background"})

    def start(self, pattern: str) -> None:
        for pod in self._pods(pattern, "Pending"):
            name = pod["metadata"]["name"]
            binding = {"metadata": {"name": name}, "target": {"name": "node"}}
            self._cluster.request("POST", f"{self._stage.path(pod)}/binding", binding)
            self._report(pod, "Running", hand_played.running(self._cluster.now()))

    def exit(self, pattern: str, code: int, reason: str = "") -> None:
        now = self._cluster.now()
        for pod in self._pods(pattern, "Running"):
            policy, ended = pod["spec"]["restartPolicy"], hand_played.exited(code, reason, now)
            if policy == "Always" or (policy == "OnFailure" and code):
                count = pod["status"]["containerStatuses"][0]["restartCount"] + 1
                running = hand_played.running(now)
                self._report(pod, "Running", running, restartCount=count, lastState=ended)
            else:
                self._report(pod, "Failed" if code else "Succeeded", ended)

    def evict(self, pattern: str) -> None:
        for pod in self._pods(pattern, "Running"):
            ended = hand_played.exited(137, at=self._cluster.now())
            self._disrupt(pod, "TerminationByKubelet", reason="Evicted", message="Low on memory.")
            self._report(pod, "Failed", ended)

    def preempt(self, pattern: str) -> None:
        for pod in self._pods(pattern, "Running"):
            self._disrupt(pod, "PreemptionByScheduler")
        self.delete(pattern)

    def delete(self, pattern: str) -> None:
        for pod in self._pods(pattern, "Running"):
            self._cluster.request("DELETE", self._stage.path(pod))

    def _tick(self) -> tuple[str, bool]:
        """Lets a second pass. Returns the cluster's revision, and whether a pod was stopping."""
        self._fake.advance(1)
        listed = self._cluster.request("GET", self._path("Pod/").rstrip("/"))
        stopping = [pod for pod in listed["items"] if _is_deleted(pod)]
        for pod in stopping:
            self._stop(pod | {"apiVersion": "v1", "kind": "Pod"})
        return listed["metadata"]["resourceVersion"], bool(stopping)

    def _stop(self, pod: Object) -> None:
        now = self._cluster.now()
        since = now - self._deleted_at.setdefault(pod["metadata"]["uid"], now)
        stops_after = self._recording.get("stop_seconds", _QUIET)
        if since >= stops_after and pod["status"]["phase"] == "Running":
            code = self._recording.get("sigterm_code", 143)
            self._report(pod, "Failed" if code else "Succeeded", hand_played.exited(code, at=now))
        elif since >= stops_after + _QUIET:
            self._cluster.request("DELETE", self._stage.path(pod), {"gracePeriodSeconds": 0})

    def _disrupt(self, pod: Object, why: str, **status: str) -> None:
        condition = {"type": "DisruptionTarget", "status": "True", "reason": why}
        condition["lastTransitionTime"] = hand_played.stamp(self._cluster.now())
        self._stage.set_status(self._stage.path(pod), conditions=[condition], **status)

    def _report(self, pod: Object, phase: str, state: Object, **more: Any) -> None:
        if phase == "Running":
            ready = [{"type": "Ready", "status": "True"}]
            self._stage.set_status(self._stage.path(pod), conditions=ready)
        states = [state] * len(pod["spec"]["containers"])
        self._stage.report(pod["metadata"]["name"], phase, *states, **more)

    def _pods(self, pattern: str, phase: str) -> Iterator[Object]:
        for pod in self._list("Pod"):
            is_named = fnmatch.fnmatch(pod["metadata"]["name"], pattern)
            if is_named and pod["status"]["phase"] == phase and not _is_deleted(pod):
                yield pod

    def _list(self, kind: str) -> list[Object]:
        items = self._cluster.request("GET", self._path(f"{kind}/").rstrip("/"))["items"]
        return [item | {"apiVersion": self._versions[kind], "kind": kind} for item in items]

    def _path(self, title: str) -> str:
        kind, _, name = title.partition("/")
        if "*" in name:
            (name,) = fnmatch.filter((each["metadata"]["name"] for each in self._list(kind)), name)
        obj = {"apiVersion": self._versions[kind], "kind": kind, "metadata": {"name": name}}
        return self._stage.path(obj)


def _is_deleted(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]

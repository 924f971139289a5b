"""The controller of StatefulSets."""

from typing import Any

from e2e.conformance.cases.operator import workloads
from e2e.conformance.cases.operator.workloads import template
from e2e.conformance.session import Session

_SET = "apps/v1/statefulsets/db"
_REVISIONS = "apps/v1/controllerrevisions"
_CLAIM = {
    "metadata": {"name": "data", "labels": {"tier": "fast"}},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
}


def _create(s: Session, replicas: int, **spec: object) -> None:
    usual = {"selector": {"matchLabels": {"app": "a"}}, "template": template(), "serviceName": "s"}
    spec = {"replicas": replicas, **usual, **spec}
    s.quiet.post("apps/v1/statefulsets", {"metadata": {"name": "db"}, "spec": spec})


def _pod(s: Session, ordinal: int, image: str = "v1") -> Any:
    pod = s.wait(f"pods/db-{ordinal}", lambda pod: pod["spec"]["containers"][0]["image"] == image)
    revision = pod["metadata"]["labels"]["controller-revision-hash"]
    s.alias(revision.removeprefix("db-"), f"<hash-{image}>")
    return pod


def _note(s: Session, **counts: int) -> None:
    """Notes the status and the pods, once the former has these counts."""

    def is_reached(found: Any) -> bool:
        status = found["status"]
        is_seen = status.get("observedGeneration") == found["metadata"]["generation"]
        return is_seen and all(status.get(name, 0) == count for name, count in counts.items())

    s.note("status", s.wait(_SET, is_reached)["status"])
    s.get("pods", pick=lambda listing: [pod["metadata"]["name"] for pod in listing["items"]])


def _deploy(s: Session, replicas: int, **spec: object) -> None:
    _create(s, replicas, **spec)
    for ordinal in range(replicas):
        workloads.run(s, _pod(s, ordinal))
    _note(s, availableReplicas=replicas)


def case_makes_its_pods_in_order(s: Session) -> None:
    volumes = [{"name": "data", "emptyDir": {}}, {"name": "scratch", "emptyDir": {}}]
    _create(s, 2, volumeClaimTemplates=[_CLAIM], template=template(volumes=volumes))
    first = _pod(s, 0)
    s.note("pod", [first["metadata"], first["spec"]])
    _note(s, replicas=1)
    s.get("persistentvolumeclaims/data-db-0")
    s.get(_REVISIONS, pick=lambda listing: listing["items"])
    workloads.run(s, first)
    _note(s, replicas=2, availableReplicas=1)
    workloads.note_events(s, "StatefulSet", 4)


def case_makes_its_pods_at_once(s: Session) -> None:
    _create(s, 3, podManagementPolicy="Parallel", ordinals={"start": 5})
    _pod(s, 5)
    _note(s, replicas=3)
    s.quiet.patch(f"{_SET}/scale", {"spec": {"replicas": 1}})
    _note(s, replicas=1)


def case_updates_from_the_last_and_back(s: Session) -> None:
    _deploy(s, 2)
    s.quiet.patch(_SET, {"spec": {"template": template("v2")}})
    last = _pod(s, 1, "v2")
    _note(s, updatedReplicas=1, availableReplicas=1)
    workloads.run(s, last)
    workloads.run(s, _pod(s, 0, "v2"))
    _note(s, currentReplicas=2, availableReplicas=2)
    s.wait_for_cache(_SET)
    s.kubectl("rollout", "status", "statefulset/db")
    s.kubectl("rollout", "undo", "statefulset/db")
    _pod(s, 1)
    s.kubectl("rollout", "history", "statefulset/db")


def case_keeps_the_pods_below_a_partition(s: Session) -> None:
    _deploy(s, 2, updateStrategy={"type": "RollingUpdate", "rollingUpdate": {"partition": 1}})
    s.quiet.patch(_SET, {"spec": {"template": template("v2")}})
    workloads.run(s, _pod(s, 1, "v2"))
    _note(s, updatedReplicas=1, availableReplicas=2)
    s.quiet.delete("pods/db-0")
    s.note("labels", _pod(s, 0)["metadata"]["labels"])


def case_updates_on_deletion(s: Session) -> None:
    _deploy(s, 1, updateStrategy={"type": "OnDelete"})
    s.quiet.patch(_SET, {"spec": {"template": template("v2")}})
    s.wait(_SET, lambda found: "updatedReplicas" not in found["status"])
    s.note("image", _pod(s, 0)["spec"]["containers"][0]["image"])
    s.quiet.delete("pods/db-0")
    workloads.run(s, _pod(s, 0, "v2"))
    _note(s, updatedReplicas=1, availableReplicas=1)


def case_replaces_a_failed_pod(s: Session) -> None:
    _create(s, 1)
    failed = _pod(s, 0)
    workloads.end(s, failed, 1)
    fresh = s.wait("pods/db-0", lambda pod: pod["metadata"]["uid"] != failed["metadata"]["uid"])
    s.note("phase", fresh["status"]["phase"])


def case_keeps_its_claims(s: Session) -> None:
    _deploy(s, 2, volumeClaimTemplates=[_CLAIM])
    s.quiet.patch(_SET, {"spec": {"replicas": 0}})
    _note(s, replicas=0)
    s.get("persistentvolumeclaims", pick=lambda found: [c["metadata"] for c in found["items"]])


def case_deletes_its_claims_if_asked(s: Session) -> None:
    policy = {"whenScaled": "Delete", "whenDeleted": "Delete"}
    _deploy(s, 2, volumeClaimTemplates=[_CLAIM], persistentVolumeClaimRetentionPolicy=policy)
    s.quiet.patch(_SET, {"spec": {"replicas": 1}})
    s.wait_until_gone("persistentvolumeclaims/data-db-1")
    s.get("persistentvolumeclaims/data-db-0", pick=lambda c: c["metadata"]["ownerReferences"])
    s.quiet.delete(_SET)
    s.wait_until_gone("persistentvolumeclaims/data-db-0")


def case_reports_a_refused_pod(s: Session) -> None:
    _create(s, 1, template=template(serviceAccountName="x"))
    workloads.note_event(s, "FailedCreate")

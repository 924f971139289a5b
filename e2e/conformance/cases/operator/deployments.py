"""The controllers of Deployments and ReplicaSets."""

from collections.abc import Callable
from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.operator import workloads
from e2e.conformance.cases.operator.workloads import live_pods, template
from e2e.conformance.session import Session

_DEPLOYMENT = "apps/v1/deployments/d"
_SETS = "apps/v1/replicasets"
_SELECTOR = {"matchLabels": {"app": "a"}}


def _create(s: Session, replicas: int, **spec: object) -> None:
    spec = {"replicas": replicas, "selector": _SELECTOR, "template": template(), **spec}
    metadata = {"name": "d", "annotations": {"kubernetes.io/change-cause": "first"}}
    s.quiet.post("apps/v1/deployments", {"metadata": metadata, "spec": spec})


def _change(s: Session, **spec: object) -> None:
    s.quiet.patch(_DEPLOYMENT, {"spec": spec})


def _image(spec: Any) -> str:
    return str(spec["containers"][0]["image"])


def _await_sizes(s: Session, **sizes: int) -> list[Any]:
    """Waits for ReplicaSets of these images and sizes, and for their pods. Returns the former."""

    def by_image(listing: Any) -> dict[str, Any]:
        return {_image(each["spec"]["template"]["spec"]): each for each in listing["items"]}

    def is_reached(listing: Any) -> bool:
        found = by_image(listing).items()
        counts = {k: (each["spec"]["replicas"], each["status"]["replicas"]) for k, each in found}
        return counts == {image: (size, size) for image, size in sizes.items()}

    found = by_image(s.wait(_SETS, is_reached))
    for image, each in found.items():
        s.alias(each["metadata"]["labels"]["pod-template-hash"], f"<hash-{image}>")
    return [found[image] for image in sizes]


def _run(s: Session, image: str, total: int) -> None:
    for pod in live_pods(s, total):
        if _image(pod["spec"]) == image:
            workloads.run(s, pod)


def _note(s: Session, reason: str, is_reached: Callable[[Any], object] = bool) -> None:
    """Notes the Deployment once it has a condition with that reason."""

    def is_current(found: Any) -> bool:
        status = found["status"]
        reasons = [each["reason"] for each in status.get("conditions", ())]
        is_seen = status.get("observedGeneration") == found["metadata"]["generation"]
        return is_seen and reason in reasons and bool(is_reached(status))

    found = s.wait(_DEPLOYMENT, is_current)
    found["status"]["conditions"].sort(key=lambda condition: condition["type"])
    s.note("deployment", [found["metadata"].get("annotations"), found["status"]])


def _note_counts(s: Session, replicas: int, ready: int) -> None:
    """Amid a rollout, the real reason for Progressing is down to a race."""

    def is_reached(status: Any) -> bool:
        return (status["replicas"], status["readyReplicas"]) == (replicas, ready)

    status = s.wait(_DEPLOYMENT, lambda found: is_reached(found["status"]))["status"]
    conditions = {each["type"]: each["status"] for each in status["conditions"]}
    s.note("status", status | {"conditions": conditions})


def _deploy(s: Session, replicas: int, **spec: object) -> None:
    _create(s, replicas, **spec)
    _await_sizes(s, v1=replicas)
    _run(s, "v1", replicas)
    _note(s, "NewReplicaSetAvailable")


def case_makes_its_pods(s: Session) -> None:
    _deploy(s, 1)
    (replica_set,) = _await_sizes(s, v1=1)
    s.get(f"{_SETS}/{replica_set['metadata']['name']}")
    s.note("pod", live_pods(s, 1)[0]["metadata"])
    workloads.note_events(s, "Deployment", 1)
    workloads.note_events(s, "ReplicaSet", 1)


def case_reports_progress(s: Session) -> None:
    _create(s, 2)
    _await_sizes(s, v1=2)
    s.wait(_DEPLOYMENT, lambda found: found["status"].get("replicas", 0) > 1)
    workloads.run(s, live_pods(s, 2)[0])
    _note(s, "ReplicaSetUpdated", lambda status: status.get("availableReplicas"))


def case_rolls_out_and_back(s: Session) -> None:
    _deploy(s, 2)
    _change(s, template=template("v2"))
    _await_sizes(s, v1=2, v2=1)
    _note_counts(s, 3, ready=2)
    _run(s, "v2", 3)
    _await_sizes(s, v1=1, v2=2)
    _run(s, "v2", 3)
    _await_sizes(s, v1=0, v2=2)
    _note(s, "NewReplicaSetAvailable")
    workloads.note_events(s, "Deployment", 5)
    s.wait_for_cache(_DEPLOYMENT)
    s.kubectl("rollout", "status", "deployment/d")
    s.kubectl("rollout", "undo", "deployment/d")
    s.note("undone", [each["metadata"]["annotations"] for each in _await_sizes(s, v1=1, v2=2)])
    s.kubectl("rollout", "history", "deployment/d")


@case.table(
    {
        "default": ({}, 8, 5),
        "no-surge": ({"maxSurge": 0, "maxUnavailable": 3}, 7, 3),
        "rounded-to-nothing": ({"maxSurge": 0, "maxUnavailable": "1%"}, 9, 1),
        "all-at-once": ({"maxSurge": "100%", "maxUnavailable": 0}, 10, 10),
    }
)
def case_stops_at_pods_that_are_not_ready(s: Session, row: tuple[Any, int, int]) -> None:
    rolling, old, new = row
    _deploy(s, 10, strategy={"rollingUpdate": rolling})
    _change(s, template=template("v2"))
    _await_sizes(s, v1=old, v2=new)
    _note_counts(s, old + new, ready=old)


def case_scales_a_stuck_rollout_in_proportion(s: Session) -> None:
    _deploy(s, 10, strategy={"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}})
    _change(s, template=template("v2"))
    _await_sizes(s, v1=8, v2=5)
    _change(s, replicas=15)
    s.note("grown", [each["metadata"]["annotations"] for each in _await_sizes(s, v1=11, v2=7)])
    _change(s, replicas=0)
    _await_sizes(s, v1=0, v2=0)


def case_recreates(s: Session) -> None:
    _deploy(s, 2, strategy={"type": "Recreate"}, revisionHistoryLimit=0)
    _change(s, template=template("v2"))
    _await_sizes(s, v1=0, v2=2)
    _run(s, "v2", 2)
    _await_sizes(s, v2=2)
    _note(s, "NewReplicaSetAvailable")
    workloads.note_events(s, "Deployment", 3)


def case_scales_while_paused(s: Session) -> None:
    _deploy(s, 1)
    _change(s, paused=True, replicas=2, template=template("v2"))
    _await_sizes(s, v1=2)
    _note(s, "DeploymentPaused", lambda status: status["replicas"] > 1)
    _change(s, paused=False)
    s.note("resumed", _await_sizes(s, v1=2, v2=1)[1]["metadata"]["annotations"])


def case_misses_its_progress_deadline(s: Session) -> None:
    _create(s, 1, progressDeadlineSeconds=1)
    _await_sizes(s, v1=1)
    _note(s, "ProgressDeadlineExceeded", lambda status: status.get("replicas"))
    s.wait_for_cache(_DEPLOYMENT)
    s.kubectl("rollout", "status", "deployment/d")


def case_reports_a_refused_pod(s: Session) -> None:
    _create(s, 1, template=template(serviceAccountName="x"))
    listed = s.wait(_SETS, lambda listing: listing["items"])
    s.alias(listed["items"][0]["metadata"]["labels"]["pod-template-hash"], "<hash>")
    _note(s, "FailedCreate")


def case_adopts_a_replica_set(s: Session) -> None:
    spec = {"replicas": 1, "selector": _SELECTOR, "template": template()}
    s.quiet.post(_SETS, {"metadata": {"name": "stray", "labels": {"app": "a"}}, "spec": spec})
    workloads.run(s, live_pods(s, 1)[0])
    workloads.note_status(s, f"{_SETS}/stray", lambda status: status.get("availableReplicas"))
    _create(s, 1)
    _note(s, "NewReplicaSetAvailable")
    s.get(_SETS, pick=lambda listing: [each["metadata"] for each in listing["items"]])


def case_scales_down_by_deletion_cost(s: Session) -> None:
    _create(s, 3)
    cost = "controller.kubernetes.io/pod-deletion-cost"
    dear = live_pods(s, 3)[0]["metadata"]["name"]
    s.quiet.patch(f"pods/{dear}", {"metadata": {"annotations": {cost: "5"}}})
    _run(s, "v1", 3)
    _await_sizes(s, v1=3)
    _note(s, "NewReplicaSetAvailable")
    _change(s, replicas=1)
    s.note("left", live_pods(s, 1)[0]["metadata"].get("annotations"))

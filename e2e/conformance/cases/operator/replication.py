"""The controller of ReplicationControllers."""

from e2e.conformance.cases.operator import workloads
from e2e.conformance.cases.operator.workloads import live_pods, note_event, note_status
from e2e.conformance.session import Session

_RC = "replicationcontrollers/r"
_TEMPLATE = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": workloads.CONTAINERS}}
_NEEDS_AN_ACCOUNT = {
    **_TEMPLATE,
    "spec": {"containers": workloads.CONTAINERS, "serviceAccountName": "x"},
}


def _create(s: Session, replicas: int, template: object = _TEMPLATE) -> None:
    spec = {"replicas": replicas, "template": template}
    s.quiet.post("replicationcontrollers", {"metadata": {"name": "r"}, "spec": spec})


def case_keeps_its_replicas(s: Session) -> None:
    _create(s, 1)
    (pod,) = live_pods(s, 1)
    s.note("metadata", pod["metadata"] | {"resourceVersion": ""})
    note_event(s, "SuccessfulCreate")
    s.quiet.delete(f"pods/{pod['metadata']['name']}")
    workloads.run(s, live_pods(s, 1)[0])
    note_status(s, _RC, lambda status: status.get("availableReplicas"))


def case_scales_down_by_the_pod_that_is_not_ready(s: Session) -> None:
    _create(s, 2)
    workloads.run(s, live_pods(s, 2)[0])
    s.wait(_RC, lambda rc: rc["status"].get("readyReplicas"))
    s.quiet.patch(f"{_RC}/scale", {"spec": {"replicas": 1}})
    note_status(s, _RC, lambda status: status["replicas"] == 1)


def case_adopts_and_releases(s: Session) -> None:
    s.quiet.post("pods", {**_TEMPLATE, "metadata": {"name": "stray", "labels": {"app": "a"}}})
    # The controller may see its object before the stray, and must not get a pod of its own then.
    _create(s, 1, _NEEDS_AN_ACCOUNT)
    adopted = s.wait("pods/stray", lambda pod: "ownerReferences" in pod["metadata"])
    s.note("owners", adopted["metadata"]["ownerReferences"])
    s.quiet.post("serviceaccounts", {"metadata": {"name": "x"}})
    s.quiet.patch("pods/stray", {"metadata": {"labels": {"app": "b"}}})
    s.note("owned", sorted("ownerReferences" in pod["metadata"] for pod in live_pods(s, 2)))


def case_reports_a_refused_pod(s: Session) -> None:
    _create(s, 1, _NEEDS_AN_ACCOUNT)
    note_status(s, _RC, lambda status: status.get("conditions"))
    note_event(s, "FailedCreate")

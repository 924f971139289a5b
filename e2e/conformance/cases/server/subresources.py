"""Status, scale, binding, eviction and log."""

from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.server import samples
from e2e.conformance.session import APPLY_PATCH, JSON_PATCH, STRATEGIC_PATCH, Session

_UID = "11111111-2222-3333-4444-555555555555"
_SCALE = "replicationcontrollers/a/scale"


def _parts(pod: Any) -> object:
    return [pod["metadata"], pod["spec"].get("activeDeadlineSeconds"), pod["status"]]


def _placement(pod: Any) -> object:
    return [pod["metadata"], pod["spec"].get("nodeName"), pod["status"].get("conditions")]


def _wanted(scale: Any) -> object:
    return [scale["kind"], scale["apiVersion"], scale["spec"], scale["status"].get("selector")]


def case_status_and_spec_do_not_mix(s: Session) -> None:
    s.post("pods", samples.pod("a") | {"status": {"phase": "Running"}}, pick=_parts)
    change = {
        "metadata": {"labels": {"a": "b"}},
        "spec": {"activeDeadlineSeconds": 500},
        "status": {"message": "m"},
    }
    s.patch("pods/a", {"status": {"message": "ignored"}}, pick=_parts)
    s.patch("pods/a/status", change, pick=_parts)
    s.patch("pods/a", change | {"status": {"message": "ignored"}}, pick=_parts)
    s.get("pods/a/status", pick=_parts)


def case_replace_status(s: Session) -> None:
    pod = s.post("pods", samples.pod("a"), pick=_parts)
    s.put("pods/a/status", pod | {"status": {"phase": "Running"}}, pick=_parts)
    s.put("pods/a/status", pod, pick=_parts)


def case_scale(s: Session) -> None:
    s.quiet.post("replicationcontrollers", samples.replication_controller("a"))
    s.wait("replicationcontrollers/a", lambda found: found["status"].get("observedGeneration"))
    s.get(_SCALE)
    s.put(_SCALE, {"metadata": {"name": "a"}, "spec": {"replicas": 1}}, pick=_wanted)
    s.patch(_SCALE, {"spec": {"replicas": 2}}, pick=_wanted)
    s.patch(_SCALE, {"spec": {"replicas": 1}}, content_type=STRATEGIC_PATCH, pick=_wanted)
    replace = [{"op": "replace", "path": "/spec/replicas", "value": 0}]
    s.patch(_SCALE, replace, content_type=JSON_PATCH, pick=_wanted)
    s.patch(f"{_SCALE}?dryRun=All", {"spec": {"replicas": 9}}, pick=_wanted)
    s.get(
        "replicationcontrollers/a",
        pick=lambda found: [found["spec"]["replicas"], found["metadata"]["generation"]],
    )


@case.table(
    {
        "negative": {"metadata": {"name": "a"}, "spec": {"replicas": -1}},
        "stale": {"metadata": {"name": "a", "resourceVersion": "1"}, "spec": {"replicas": 1}},
        "other-name": {"metadata": {"name": "b"}},
        "other-uid": {"metadata": {"name": "a", "uid": _UID}},
    }
)
def case_bad_scale(s: Session, scale: Any) -> None:
    s.put(_SCALE, scale)
    s.quiet.post("replicationcontrollers", samples.replication_controller("a"))
    s.put(_SCALE, scale)


def case_apply_scale(s: Session) -> None:
    s.quiet.post("replicationcontrollers", samples.replication_controller("a"))
    scale = {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "a"}}
    for query in ("fieldManager=m", "fieldManager=m&force=true"):
        body = scale | {"spec": {"replicas": 1}}
        s.patch(f"{_SCALE}?{query}", body, content_type=APPLY_PATCH, pick=_wanted)


@case.table({"subresource": "pods/a/binding", "old-resource": "bindings"})
def case_binding(s: Session, path: str) -> None:
    s.quiet.post("/api/v1/nodes", {"metadata": {"name": s.namespace}})
    metadata = {"name": "a", "annotations": {"by": "me"}, "labels": {"by": "me"}}
    binding = {"metadata": metadata, "target": {"name": s.namespace}}
    s.post(path, binding)
    s.quiet.post("pods", samples.pod("a"))
    s.post(f"{path}?dryRun=All", binding)
    s.get("pods/a", pick=_placement)
    s.post(path, binding)
    s.get("pods/a", pick=_placement)
    s.post(path, binding)


@case.table(
    {
        "other-name": {"metadata": {"name": "b"}, "target": {"name": "n"}},
        "no-target": {"metadata": {"name": "a"}},
        "not-a-node": {"metadata": {"name": "a"}, "target": {"kind": "Pod", "name": "n"}},
        "other-uid": {"metadata": {"name": "a", "uid": _UID}, "target": {"name": "n"}},
        "gated": {"metadata": {"name": "a"}, "target": {"name": "n"}},
    }
)
def case_bad_binding(s: Session, binding: Any) -> None:
    s.quiet.post("pods", samples.pod("a", schedulingGates=[{"name": "wait"}]))
    s.post("pods/a/binding", binding)


@case.table(
    {
        "plain": {},
        "grace": {"deleteOptions": {"gracePeriodSeconds": 99}},
        "dry-run": {"deleteOptions": {"dryRun": ["All"]}},
        "other-uid": {"deleteOptions": {"preconditions": {"uid": _UID}}},
        "other-name": {"metadata": {"name": "b"}},
        "old-version": {"apiVersion": "policy/v1beta1"},
    }
)
def case_eviction(s: Session, more: Any) -> None:
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}} | more
    s.post("pods/a/eviction", eviction)
    s.quiet.post("pods", samples.placed_pod(s, "a"))
    s.quiet.patch("pods/a/status", {"status": {"phase": "Running"}})
    s.post("pods/a/eviction", eviction)
    s.get("pods/a", pick=_placement)


def case_log_of_an_unscheduled_pod(s: Session) -> None:
    s.get("pods/a/log")
    s.quiet.post("pods", samples.pod("a"))
    for query in ("", "?container=main", "?container=nope", "?previous=true&follow=true"):
        s.get(f"pods/a/log{query}")


def case_log_needs_a_container(s: Session) -> None:
    one, two, first = ({"name": name, "image": "busybox:1"} for name in ("one", "two", "first"))
    s.quiet.post("pods", samples.pod("a", containers=[one, two], initContainers=[first]))
    s.quiet.post("pods", samples.pod("b", containers=[one], initContainers=[first]))
    for path in ("pods/a/log", "pods/a/log?container=first", "pods/b/log"):
        s.get(path)


def case_log_on_an_absent_node(s: Session) -> None:
    s.quiet.post("pods", samples.pod("a", nodeName="absent"))
    s.get("pods/a/log")


@case.table(
    {
        "tail": ["tailLines=-1", "tailLines=x", "tailLines=0"],
        "limit": ["limitBytes=0"],
        "since": ["sinceSeconds=0", "sinceSeconds=1&sinceTime=2001-02-03T04:05:06Z"],
        "time": ["sinceTime=yesterday", "sinceTime=2001-02-03"],
        "stream": ["stream=Stdout", "stream=Nope"],
    }
)
def case_log_option(s: Session, queries: list[str]) -> None:
    s.quiet.post("pods", samples.pod("a"))
    for query in queries:
        s.get(f"pods/a/log?{query}")


def case_log_media_types(s: Session) -> None:
    s.quiet.post("pods", samples.pod("a"))
    s.get("pods/a/log", headers={"Accept": "text/plain"})


def case_scale_in_other_forms(s: Session) -> None:
    s.quiet.post("replicationcontrollers", samples.replication_controller("a"))
    s.wait("replicationcontrollers/a", lambda found: found["status"].get("observedGeneration"))
    s.get(_SCALE, headers=samples.TABLE, pick=samples.without_descriptions)
    s.get(
        _SCALE, headers={"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
    )


def case_status_cannot_change_owners_or_name(s: Session) -> None:
    s.quiet.post("pods", samples.pod("a"))
    owner = {"apiVersion": "example.com/v1", "kind": "Absent", "name": "o", "uid": _UID}
    change = {"ownerReferences": [owner], "finalizers": [samples.HOLD], "annotations": {"a": "b"}}
    s.patch("pods/a/status", {"metadata": change}, pick=samples.metadata)
    s.put("pods/a/status", samples.pod("b"))


def case_apply_status(s: Session) -> None:
    body = samples.pod("a") | {"status": {"message": "m"}}
    s.patch("pods/a/status?fieldManager=m", body, content_type=APPLY_PATCH)
    s.patch("pods/a?fieldManager=m", body, content_type=APPLY_PATCH, pick=_parts)
    s.patch("pods/a/status?fieldManager=m", body, content_type=APPLY_PATCH, pick=_parts)


def case_eviction_of_a_pending_pod(s: Session) -> None:
    s.quiet.post("pods", samples.pod("a"))
    s.post("pods/a/eviction", {"metadata": {"name": "a"}})
    s.get("pods/a")


@case.table(
    {
        "plain": {"ports": [{"port": 80}]},
        "node-port": {"type": "NodePort", "ports": [{"port": 80}]},
        "headless": {"clusterIP": "None"},
        "headless-in-full": {
            "clusterIP": "None",
            "clusterIPs": ["None"],
            "sessionAffinity": "ClientIP",
        },
    }
)
def case_status_creates_a_service(s: Session, spec: dict[str, Any]) -> None:
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}, "spec": spec}
    s.patch("services/a/status", service)
    s.put("services/a/status", service)
    s.patch("services/a", {"metadata": {"labels": {"a": "b"}}})
    s.delete("services/a")
    s.patch("services/a/status?fieldManager=m", service, content_type=APPLY_PATCH)
    s.delete("services/a")

"""What becomes of dependents and of a namespace's content."""

from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.server import samples
from e2e.conformance.cases.server.samples import HOLD, config_map, owner
from e2e.conformance.session import Session

_UID = "11111111-2222-3333-4444-555555555555"
_RELEASE = {"metadata": {"finalizers": None}}


def _create(s: Session, name: str, *owners: object, held: bool = False) -> Any:
    finalizers = [HOLD] if held else []
    return s.quiet.post(
        "configmaps", config_map(name, ownerReferences=owners, finalizers=finalizers)
    )


def _let_the_collector_catch_up(s: Session) -> None:
    _create(s, "marker", {"apiVersion": "v1", "kind": "ConfigMap", "name": "x", "uid": _UID})
    s.wait_until_gone("configmaps/marker")


def _is_deleted(obj: Any) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def case_background_cascades(s: Session) -> None:
    _create(s, "c", owner(_create(s, "b", owner(_create(s, "a")))))
    s.delete("configmaps/a")
    s.wait_until_gone("configmaps/c")
    s.get("configmaps", pick=samples.names)


def case_orphan(s: Session) -> None:
    _create(s, "b", owner(_create(s, "a")))
    _let_the_collector_catch_up(s)
    s.delete("configmaps/a", {"propagationPolicy": "Orphan"})
    s.wait_until_gone("configmaps/a")
    s.get("configmaps/b")


def case_foreground_waits_for_blockers(s: Session) -> None:
    child = _create(s, "b", owner(_create(s, "a"), blockOwnerDeletion=True))
    _create(s, "c", owner(child, blockOwnerDeletion=True), held=True)
    _let_the_collector_catch_up(s)
    s.delete("configmaps/a", {"propagationPolicy": "Foreground"})
    s.wait("configmaps/c", _is_deleted)
    for name in "abc":
        s.get(f"configmaps/{name}", pick=samples.deletion_state)
    s.quiet.patch("configmaps/c", _RELEASE)
    s.wait_until_gone("configmaps/a")
    s.get("configmaps", pick=samples.names)


def case_foreground_does_not_wait_for_others(s: Session) -> None:
    _create(s, "b", owner(_create(s, "a")), held=True)
    s.quiet.delete("configmaps/a", {"propagationPolicy": "Foreground"})
    s.wait_until_gone("configmaps/a")
    s.note("dependent", samples.deletion_state(s.wait("configmaps/b", _is_deleted)))


def case_foreground_through_a_cycle(s: Session) -> None:
    child = _create(s, "b", owner(_create(s, "a"), blockOwnerDeletion=True))
    back = {"ownerReferences": [owner(child, blockOwnerDeletion=True)]}
    s.quiet.patch("configmaps/a", {"metadata": back})
    _let_the_collector_catch_up(s)
    s.quiet.delete("configmaps/a", {"propagationPolicy": "Foreground"})
    s.wait_until_gone("configmaps/a")
    s.wait_until_gone("configmaps/b")
    s.get("configmaps", pick=samples.names)


@case.table({"background": "Background", "foreground": "Foreground"})
def case_second_owner_keeps_it(s: Session, policy: str) -> None:
    _create(s, "c", owner(_create(s, "a")), owner(_create(s, "b")))
    s.quiet.delete("configmaps/a", {"propagationPolicy": policy})
    s.wait("configmaps/c", lambda obj: len(obj["metadata"]["ownerReferences"]) == 1)
    s.get("configmaps/c")


def case_owner_with_another_uid(s: Session) -> None:
    _create(s, "b", owner(_create(s, "a")) | {"uid": _UID})
    s.wait_until_gone("configmaps/b")
    s.get("configmaps", pick=samples.names)


def case_owner_of_an_unknown_kind(s: Session) -> None:
    _create(
        s,
        "b",
        {"apiVersion": "example.com/v1", "kind": "Absent", "name": "a", "uid": _UID[:-1] + "6"},
    )
    _let_the_collector_catch_up(s)
    s.get("configmaps", pick=samples.names)


@case.table({"background": "Background", "foreground": "Foreground"})
def case_owner_in_a_wrong_version(s: Session, policy: str) -> None:
    _create(s, "b", owner(_create(s, "a")) | {"apiVersion": "core/v1"})
    _let_the_collector_catch_up(s)
    s.quiet.delete("configmaps/a", {"propagationPolicy": policy})
    s.wait_until_gone("configmaps/a")
    _let_the_collector_catch_up(s)
    s.get("configmaps", pick=samples.names)


def case_owner_of_a_kind_in_lower_case(s: Session) -> None:
    _create(s, "b", owner(_create(s, "a")) | {"kind": "configmap"})
    _let_the_collector_catch_up(s)
    s.get("configmaps", pick=samples.names)
    s.quiet.delete("configmaps/a")
    s.wait_until_gone("configmaps/b")


def case_held_owner_keeps_its_dependents(s: Session) -> None:
    _create(s, "b", owner(_create(s, "a", held=True)))
    s.quiet.delete("configmaps/a")
    _let_the_collector_catch_up(s)
    s.get("configmaps", pick=samples.names)


def case_cluster_scoped_owner(s: Session) -> None:
    node = s.quiet.post("/api/v1/nodes", {"metadata": {"name": s.namespace}})
    _create(s, "a", owner(node))
    _let_the_collector_catch_up(s)
    s.get("configmaps", pick=samples.names)
    s.delete(f"/api/v1/nodes/{s.namespace}")
    s.wait_until_gone("configmaps/a")


@case.table(
    {
        "job": ("batch/v1/jobs", samples.job("a")),
        "replication-controller": ("replicationcontrollers", samples.replication_controller("a")),
    }
)
def case_orphans_by_default(s: Session, row: tuple[str, Any]) -> None:
    path, obj = row
    _create(s, "b", owner(s.quiet.post(path, obj)))
    _let_the_collector_catch_up(s)
    s.delete(f"{path}/a", pick=samples.deletion_state)
    s.wait_until_gone(f"{path}/a")
    s.get("configmaps/b")
    s.quiet.post(path, obj)
    s.delete(f"{path}/a?propagationPolicy=Background")


def case_new_namespace(s: Session) -> None:
    s.get(f"/api/v1/namespaces/{s.namespace}")
    s.get("serviceaccounts")
    s.get("configmaps")


def case_furniture_comes_back(s: Session) -> None:
    for path in ("serviceaccounts/default", "configmaps/kube-root-ca.crt"):
        s.quiet.delete(path)
        s.note(path, s.wait(path))


def case_system_namespaces_stay(s: Session) -> None:
    for name in ("default", "kube-system", "kube-public"):
        s.delete(f"/api/v1/namespaces/{name}")


def case_namespace_precondition(s: Session) -> None:
    s.delete(f"/api/v1/namespaces/{s.namespace}", {"preconditions": {"uid": _UID}})
    s.delete(f"/api/v1/namespaces/{s.namespace}?dryRun=All")


def case_namespace_lingers(s: Session) -> None:
    s.quiet.delete(f"/api/v1/namespaces/{s.namespace}")
    s.get(f"/api/v1/namespaces/{s.namespace}")
    s.get("configmaps", pick=samples.names)


def case_terminating_namespace(s: Session) -> None:
    path = f"/api/v1/namespaces/{s.namespace}"
    _create(s, "a", held=True)
    s.quiet.post("pods", samples.pod("b"))
    s.delete(path)
    s.wait(path, lambda found: HOLD in str(found["status"]))
    s.get(path, pick=lambda found: found["status"])
    s.delete(path, pick=samples.deletion_state)
    s.post("configmaps", config_map("c"))
    s.post("configmaps", {"metadata": {"generateName": "c-"}})
    s.post("/api/v1/namespaces", {"metadata": {"name": s.namespace}})
    s.get("configmaps", pick=samples.names)
    s.patch("configmaps/a", _RELEASE, pick=samples.deletion_state)
    s.wait_until_gone(path)
    s.get("pods")


def case_namespace_finalizer_of_a_third_party(s: Session) -> None:
    path = f"/api/v1/namespaces/{s.namespace}"
    body = {"metadata": {"name": s.namespace}, "spec": {"finalizers": ["kubernetes", HOLD]}}
    s.put(path, body)
    s.put(f"{path}/finalize", body)
    s.quiet.delete(path)
    held = s.wait(path, lambda found: found["spec"]["finalizers"] == [HOLD])
    s.note("status", held["status"])
    s.put(f"{path}/finalize", held | {"spec": {}}, pick=lambda found: found["spec"])
    s.wait_until_gone(path)


def case_policy_can_change_while_held(s: Session) -> None:
    _create(s, "b", owner(_create(s, "a", held=True), blockOwnerDeletion=True), held=True)
    _let_the_collector_catch_up(s)
    for policy in ("Foreground", None, "Background"):
        s.delete("configmaps/a", {"propagationPolicy": policy}, pick=samples.deletion_state)


def case_finalizer_chooses_the_policy(s: Session) -> None:
    _create(s, "b", owner(s.quiet.post("configmaps", config_map("a", finalizers=["orphan"]))))
    _let_the_collector_catch_up(s)
    s.delete("configmaps/a")
    s.wait_until_gone("configmaps/a")
    s.get("configmaps/b")

"""Deleting one object or a collection: answers, options, finalizers and grace periods."""

from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.server import samples
from e2e.conformance.cases.server.samples import HOLD, config_map
from e2e.conformance.session import Session

_UID = "11111111-2222-3333-4444-555555555555"


@case.table(
    {
        "config-map": ("configmaps", config_map("a")),
        "account": ("serviceaccounts", {"metadata": {"name": "a"}}),
        "service": ("services", {"metadata": {"name": "a"}, "spec": {"clusterIP": "None"}}),
        "lease": ("coordination.k8s.io/v1/leases", {"metadata": {"name": "a"}}),
        "pod": ("pods", samples.pod("a")),
    }
)
def case_answer(s: Session, row: tuple[str, Any]) -> None:
    path, obj = row
    s.post(path, obj, pick=samples.metadata)
    s.delete(f"{path}/a", pick=samples.metadata)
    s.delete(f"{path}/a")


@case.table(
    {
        "wrong-uid": {"preconditions": {"uid": _UID}},
        "wrong-version": {"preconditions": {"resourceVersion": "1"}},
        "empty-uid": {"preconditions": {"uid": ""}},
        "unknown-policy": {"propagationPolicy": "background"},
        "both-policies": {"propagationPolicy": "Orphan", "orphanDependents": True},
        "orphan": {"propagationPolicy": "Orphan"},
        "old-orphan": {"orphanDependents": True},
        "foreground": {"propagationPolicy": "Foreground"},
        "grace-is-ignored": {"gracePeriodSeconds": 30},
        "bad-dry-run": {"dryRun": ["yes"]},
        "wrong-type": {"gracePeriodSeconds": "30"},
        "typed": {"kind": "DeleteOptions", "apiVersion": "meta.k8s.io/v1", "nope": 1},
        "other-kind": {"kind": "Pod", "apiVersion": "v1"},
        "not-json": b"{",
    }
)
def case_options(s: Session, options: object) -> None:
    s.post("configmaps", config_map("a"))
    s.delete("configmaps/a", options)


@case.table(
    {
        "policy": "propagationPolicy=Foreground",
        "unknown-policy": "propagationPolicy=Nope",
        "bad-grace": "gracePeriodSeconds=x",
        "uid": f"uid={_UID}",
    }
)
def case_options_in_the_query(s: Session, query: str) -> None:
    s.post("configmaps", config_map("a"))
    s.delete(f"configmaps/a?{query}")


def case_body_hides_the_query(s: Session) -> None:
    s.quiet.post("configmaps", config_map("a"))
    s.delete("configmaps/a?dryRun=All&propagationPolicy=Foreground", {})
    s.get("configmaps/a")


def case_preconditions_that_hold(s: Session) -> None:
    metadata = s.post("configmaps", config_map("a"))["metadata"]
    wanted = {key: metadata[key] for key in ("uid", "resourceVersion")}
    s.delete("configmaps/a", {"preconditions": wanted})


def case_precondition_in_a_group(s: Session) -> None:
    s.quiet.post("batch/v1/jobs", samples.job("a"))
    s.delete("batch/v1/jobs/a", {"preconditions": {"uid": _UID}})


def case_finalizers(s: Session) -> None:
    s.post("configmaps", config_map("a", finalizers=[HOLD, "example.com/other"]))
    s.delete("configmaps/a")
    s.delete("configmaps/a")
    s.delete("configmaps/a", {"orphanDependents": False, "gracePeriodSeconds": 0})
    s.patch("configmaps/a", {"metadata": {"finalizers": [HOLD, "example.com/new"]}})
    s.patch("configmaps/a", {"metadata": {"deletionTimestamp": None}, "data": {"k": "v"}})
    s.patch("configmaps/a", {"metadata": {"finalizers": [HOLD]}})
    s.patch("configmaps/a?dryRun=All", {"metadata": {"finalizers": []}})
    s.put("configmaps/a", config_map("a"))
    s.get("configmaps/a")


@case.table(
    {
        "default": [None, None],
        "chosen": [100, None, 200],
        "shortened": [100, 50],
        "forced": [100, 0],
        "at-once": [0],
        "negative": [-5],
    }
)
def case_grace(s: Session, periods: list[int | None]) -> None:
    s.post("pods", samples.placed_pod(s, "a"), pick=samples.metadata)
    for seconds in periods:
        s.delete("pods/a", {"gracePeriodSeconds": seconds}, pick=samples.metadata)
    s.get("pods/a", pick=samples.metadata)


def case_grace_of_the_pod_itself(s: Session) -> None:
    s.quiet.post("pods", samples.placed_pod(s, "a", terminationGracePeriodSeconds=77))
    s.delete("pods/a?dryRun=All", pick=samples.deletion_state)
    s.get("pods/a", pick=samples.deletion_state)
    s.delete("pods/a?gracePeriodSeconds=60", pick=samples.deletion_state)


def case_finished_pod_needs_no_grace(s: Session) -> None:
    s.quiet.post("pods", samples.placed_pod(s, "a"))
    s.quiet.patch("pods/a/status", {"status": {"phase": "Succeeded"}})
    s.delete("pods/a", pick=samples.deletion_state)
    s.get("pods/a")


def case_grace_outlasts_finalizers(s: Session) -> None:
    pod = samples.placed_pod(s, "a")
    pod["metadata"]["finalizers"] = [HOLD]
    s.quiet.post("pods", pod)
    s.delete("pods/a", pick=samples.deletion_state)
    s.patch("pods/a", {"metadata": {"finalizers": None}}, pick=samples.deletion_state)
    s.get("pods/a", pick=samples.deletion_state)


def case_finalizers_outlast_grace(s: Session) -> None:
    pod = samples.placed_pod(s, "a")
    pod["metadata"]["finalizers"] = [HOLD]
    s.quiet.post("pods", pod)
    s.delete("pods/a?gracePeriodSeconds=0", pick=samples.deletion_state)
    s.patch("pods/a", {"metadata": {"finalizers": None}}, pick=samples.deletion_state)
    s.get("pods/a")


@case.table(
    {
        "all": "",
        "by-label": "?labelSelector=tier%3Dweb",
        "by-field": "?fieldSelector=metadata.name%3Db",
        "none": "?labelSelector=absent",
        "limit": "?limit=1",
        "dry-run": "?dryRun=All",
        "bad-selector": "?labelSelector=%3D",
        "bad-policy": "?propagationPolicy=Nope",
    }
)
def case_collection(s: Session, query: str) -> None:
    s.quiet.post("secrets", {"metadata": {"name": "a", "labels": {"tier": "web"}}})
    s.quiet.post("secrets", {"metadata": {"name": "b"}})
    s.quiet.post("secrets", {"metadata": {"name": "c", "finalizers": [HOLD]}})
    s.delete(f"secrets{query}")
    s.get("secrets")


def case_collection_of_pods(s: Session) -> None:
    s.quiet.post("pods", samples.pod("a"))
    s.delete(
        "pods",
        pick=lambda listed: [samples.deletion_state(p | {"kind": "Pod"}) for p in listed["items"]],
    )
    s.get("pods")


def case_collection_of_jobs_and_custom_objects(s: Session) -> None:
    widgets = samples.install_widgets(s)
    s.quiet.post(
        widgets, samples.widget(s, "a") | {"metadata": {"name": "a", "finalizers": [HOLD]}}
    )
    s.delete(widgets)
    s.get(widgets)
    s.delete("batch/v1/jobs")


def case_collection_with_a_precondition(s: Session) -> None:
    s.post("secrets", {"metadata": {"name": "a"}})
    s.delete("secrets", {"preconditions": {"uid": _UID}})


def case_dry_run_with_a_finalizer(s: Session) -> None:
    s.post("configmaps", config_map("a", finalizers=[HOLD]))
    s.delete("configmaps/a?dryRun=All")
    s.get("configmaps/a")


def case_bad_options_for_an_absent_object(s: Session) -> None:
    s.delete("configmaps/a", {"propagationPolicy": "Nope"})
    s.delete("configmaps/a", {"preconditions": {"uid": _UID}})

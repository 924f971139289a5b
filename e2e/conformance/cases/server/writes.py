"""What creates and updates do to any kind: names, metadata, versions and options."""

from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.server import samples
from e2e.conformance.cases.server.samples import config_map
from e2e.conformance.session import APPLY_PATCH, JSON_PATCH, Session

_UID = "11111111-2222-3333-4444-555555555555"
_PAST = "2001-02-03T04:05:06Z"
_OWNER = {"apiVersion": "example.com/v1", "kind": "Absent", "name": "o", "uid": _UID}


@case.table(
    {
        "server-fields": {
            "uid": _UID,
            "creationTimestamp": _PAST,
            "deletionTimestamp": _PAST,
            "deletionGracePeriodSeconds": 5,
            "selfLink": "/x",
        },
        "generation": {"generation": 7},
        "negative-generation": {"generation": -1},
        "resource-version": {"resourceVersion": "5"},
        "zero-resource-version": {"resourceVersion": "0"},
        "odd-resource-version": {"resourceVersion": "abc"},
        "other-namespace": {"namespace": "default"},
        "empty-namespace": {"namespace": ""},
        "name-and-prefix": {"generateName": "b-"},
        "long-prefix": {"name": "", "generateName": "x" * 100},
        "bad-prefix": {"generateName": "Bad_"},
        "name-with-slash": {"name": "a/b"},
        "long-name": {"name": "a" * 254},
        "bad-label-key": {"labels": {"a b": "c"}},
        "bad-label-value": {"labels": {"a": "-"}},
        "long-label-value": {"labels": {"a": "x" * 64}},
        "empty-maps": {"labels": {}, "annotations": {}, "finalizers": [], "ownerReferences": []},
        "bad-annotation-key": {"annotations": {"a/b/c": ""}},
        "upper-case-annotation-prefix": {"annotations": {"Example.com/A": ""}},
        "large-annotations": {"annotations": {"a": "x" * (256 << 10)}},
        "bare-finalizer": {"finalizers": ["hold"]},
        "bad-finalizer": {"finalizers": ["example.com/a b"]},
        "both-policies": {"finalizers": ["orphan", "foregroundDeletion"]},
        "empty-owner": {"ownerReferences": [{}]},
        "event-as-owner": {"ownerReferences": [_OWNER | {"apiVersion": "v1", "kind": "Event"}]},
        "repeated-owner": {"ownerReferences": [_OWNER, _OWNER]},
        "two-controllers": {
            "ownerReferences": [_OWNER | {"controller": True, "name": name} for name in "op"]
        },
    }
)
def case_create_with(s: Session, metadata: dict[str, object]) -> None:
    s.post("configmaps", {"metadata": {"name": "a"} | metadata})


def case_create_twice(s: Session) -> None:
    s.quiet.post("configmaps", config_map("a", finalizers=[samples.HOLD]))
    s.post("configmaps", config_map("a"))
    s.post("configmaps?dryRun=All", config_map("a"))
    s.quiet.delete("configmaps/a")
    s.post("configmaps", config_map("a"))


def case_create_in_absent_namespace(s: Session) -> None:
    s.post("/api/v1/namespaces/absent/configmaps", config_map("a"))
    s.post("/api/v1/namespaces/absent/configmaps", config_map("Invalid"))
    s.post("/api/v1/namespaces/absent/pods", samples.pod("a"))
    s.put("/api/v1/namespaces/absent/configmaps/a", config_map("a"))
    s.get("/api/v1/namespaces/absent/configmaps")
    s.delete("/api/v1/namespaces/absent/configmaps/a")


def case_cluster_scoped_object_loses_its_namespace(s: Session) -> None:
    node = {"metadata": {"name": s.namespace, "namespace": "default"}}
    s.post("/api/v1/nodes", node, pick=samples.metadata)


@case.table(
    {
        "other-name": {"name": "b"},
        "no-name": {"name": None},
        "other-namespace": {"namespace": "default"},
        "no-version": {"resourceVersion": None, "labels": {"a": "b"}},
        "zero-version": {"resourceVersion": "0", "labels": {"a": "b"}},
        "stale-version": {"resourceVersion": "1"},
        "odd-version": {"resourceVersion": "abc"},
        "other-uid": {"uid": _UID},
        "no-uid": {"uid": None},
        "creation-time": {"creationTimestamp": _PAST},
        "deletion-time": {"deletionTimestamp": _PAST},
        "grace-period": {"deletionGracePeriodSeconds": 5},
        "generation": {"generation": 9},
        "prefix": {"generateName": "b-"},
        "bad-label": {"labels": {"a": "-"}},
        "bare-finalizer": {"finalizers": ["hold"]},
    }
)
def case_change(s: Session, metadata: dict[str, object]) -> None:
    created = s.post("configmaps", config_map("a"))
    s.put("configmaps/a", created | {"metadata": created["metadata"] | metadata})
    s.quiet.delete("configmaps/a")
    s.quiet.post("configmaps", config_map("a"))
    s.patch("configmaps/a", {"metadata": metadata})


def case_bad_label_on_other_kinds(s: Session) -> None:
    change = {"metadata": {"labels": {"a": "-"}}}
    widgets = samples.install_widgets(s)
    for path, obj in (
        ("pods", samples.pod("a")),
        ("batch/v1/jobs", samples.job("a")),
        ("services", {"metadata": {"name": "a"}, "spec": {"clusterIP": "None"}}),
        ("secrets", {"metadata": {"name": "a"}}),
        (widgets, samples.widget(s, "a")),
    ):
        s.quiet.post(path, obj)
        s.patch(f"{path}/a", change)
    s.patch("pods/a/status", change)


def case_update_absent(s: Session) -> None:
    s.put("configmaps/a", config_map("a"))
    s.put("configmaps/a", config_map("a", uid=_UID))
    s.patch("configmaps/a", {})
    s.put("pods/a/status", samples.pod("a"))


def case_update_creates_a_lease(s: Session) -> None:
    s.put("coordination.k8s.io/v1/leases/a", {"metadata": {"name": "a"}})
    s.put("coordination.k8s.io/v1/leases/a", {"metadata": {"name": "a", "labels": {"a": "b"}}})
    s.put("coordination.k8s.io/v1/leases/b", {"metadata": {"name": "b", "resourceVersion": "5"}})


def case_writes_that_change_nothing(s: Session) -> None:
    created = s.post("configmaps", config_map("a") | {"data": {"k": "v"}})
    s.put("configmaps/a", created)
    s.put("configmaps/a?fieldManager=other", config_map("a") | {"data": {"k": "v"}})
    s.patch("configmaps/a", {"data": {"k": "v"}})
    s.patch("configmaps/a", [], content_type=JSON_PATCH)


def case_stale_version_wins_over_invalid(s: Session) -> None:
    s.quiet.post("configmaps", config_map("a"))
    s.put("configmaps/a", config_map("a", resourceVersion="1", labels={"a": "-"}))


def case_generation_follows_the_spec(s: Session) -> None:
    def generation(pod: Any) -> object:
        return pod["metadata"].get("generation")

    s.post("pods", samples.pod("a"), pick=generation)
    s.patch("pods/a", {"metadata": {"labels": {"a": "b"}}}, pick=generation)
    s.patch("pods/a", {"spec": {"activeDeadlineSeconds": 500}}, pick=generation)
    s.patch("pods/a/status", {"status": {"message": "m"}}, pick=generation)


def case_dry_run(s: Session) -> None:
    s.post("configmaps?dryRun=All", config_map("a"))
    s.post("configmaps?dryRun=All", {"metadata": {"generateName": "a-"}})
    s.get("configmaps/a")
    s.post("configmaps", config_map("a"))
    s.put("configmaps/a?dryRun=All", config_map("a", labels={"a": "b"}))
    s.patch("configmaps/a?dryRun=All", {"data": {"k": "v"}})
    s.patch("configmaps/b?dryRun=All&fieldManager=m", config_map("b"), content_type=APPLY_PATCH)
    s.delete("configmaps/a?dryRun=All")
    s.delete("configmaps/a", {"dryRun": ["All"], "propagationPolicy": "Foreground"})
    s.get("configmaps/a")
    s.get("configmaps/b")


@case.table(
    {
        "dry-run": "dryRun=true",
        "empty-dry-run": "dryRun=",
        "field-validation": "fieldValidation=strict",
        "long-manager": f"fieldManager={'m' * 129}",
        "unprintable-manager": "fieldManager=a%01b",
        "force": "force=true",
    }
)
def case_option(s: Session, query: str) -> None:
    s.quiet.post("configmaps", config_map("a"))
    s.post(f"configmaps?{query}", config_map("b"))
    s.put(f"configmaps/a?{query}", config_map("a"))
    s.patch(f"configmaps/a?{query}", {})


@case.table(
    {
        "no-manager": ("", {}),
        "other-name": ("?fieldManager=m", {"name": "b"}),
        "no-name": ("?fieldManager=m", {"name": ""}),
        "other-namespace": ("?fieldManager=m", {"namespace": "default"}),
        "uid": ("?fieldManager=m", {"uid": _UID}),
        "version": ("?fieldManager=m", {"resourceVersion": "1"}),
    }
)
def case_apply(s: Session, row: tuple[str, dict[str, str]]) -> None:
    query, metadata = row
    for name in ("absent", "present"):
        if name == "present":
            s.quiet.post("configmaps", config_map(name))
        body = config_map(name) | {"metadata": {"name": name} | metadata}
        s.patch(f"configmaps/{name}{query}", body, content_type=APPLY_PATCH)


def case_apply_in_an_absent_namespace(s: Session) -> None:
    path = "/api/v1/namespaces/absent/configmaps/a?fieldManager=m"
    s.patch(path, config_map("a"), content_type=APPLY_PATCH)


def case_invalid_namespace_in_the_path(s: Session) -> None:
    s.post("/api/v1/namespaces/Bad_Name/configmaps", config_map("a"))
    s.get("/api/v1/namespaces/Bad_Name/configmaps/a")


def case_bad_managed_fields(s: Session) -> None:
    s.post("configmaps", config_map("a", managedFields=[{"operation": "Nope"}]))


def case_name_is_free_after_deletion(s: Session) -> None:
    first = s.post("configmaps", config_map("a"))
    s.quiet.delete("configmaps/a")
    s.post("configmaps", first)
    s.post("configmaps", config_map("a"))
    s.put("configmaps/a", first)
    s.put("configmaps/a?dryRun=All", first)

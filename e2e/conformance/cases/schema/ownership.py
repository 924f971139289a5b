"""Server-side apply, and the `managedFields` of every write."""

from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.schema import samples
from e2e.conformance.cases.schema.samples import Json, apply, config_map
from e2e.conformance.session import APPLY_PATCH, JSON_PATCH, Session

_A = "configmaps/a"
_FORCE = "&force=true"


def _pod(**container: object) -> Json:
    spec = {"containers": [{"name": "c", "image": "i"} | container]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}


@case.table(
    {
        "share": [("m", {"a": "1"}, ""), ("n", {"a": "1"}, ""), ("m", {}, ""), ("n", {}, "")],
        "conflict": [("m", {"a": "1"}, ""), ("n", {"a": "2"}, ""), ("n", {"a": "2"}, _FORCE)],
        "conflicts": [
            ("m", {"a": "1", "b": "1"}, ""),
            ("n", {"c": "2"}, ""),
            ("o", dict.fromkeys("abc", "2"), ""),
        ],
        "drop": [
            ("m", {"a": "1", "b": "2"}, ""),
            ("n", {"c": "3"}, ""),
            ("m", {"a": "1"}, ""),
            ("m", None, ""),
        ],
        "null-value": [("m", {"a": "1"}, ""), ("m", {"a": None}, "")],
        "dry-run": [("m", {"a": "1"}, "&dryRun=All"), ("n", {"a": "2"}, "")],
    }
)
def case_appliers(s: Session, steps: list[tuple[str, Any, str]]) -> None:
    for manager, data, query in steps:
        apply(s, _A, manager, config_map(data=data), query)


def case_entries_in_full(s: Session) -> None:
    s.compare_managed_fields()
    for _ in range(2):
        s.patch(f"{_A}?fieldManager=m", config_map(data={"a": "1"}), content_type=APPLY_PATCH)
    s.patch(_A, {"data": {"b": "2"}}, headers={"User-Agent": "tool/1.0 (linux)"})


def case_updater_takes_fields(s: Session) -> None:
    apply(s, _A, "m", config_map(data={"a": "1", "b": "2"}))
    s.patch(f"{_A}?fieldManager=u", {"data": {"a": "3", "b": None}}, pick=samples.owners)
    apply(s, _A, "m", config_map(data={"a": "1"}))
    apply(s, _A, "u", config_map(data={"a": "4"}))
    s.put(f"{_A}?fieldManager=v", config_map(), pick=samples.owners)


@case.table({"one-empty": [{}], "empty": [], "null": None, "malformed": [{"manager": "x"}]})
def case_entries_written_by_client(s: Session, entries: Any) -> None:
    apply(s, _A, "m", config_map(data={"a": "1"}))
    s.patch(_A, {"metadata": {"managedFields": entries}}, pick=samples.owners)
    s.patch(_A, {"data": {"b": "2"}}, pick=samples.owners)
    apply(s, _A, "n", config_map(data={"a": "2"}))


def case_entry_renamed_by_client(s: Session) -> None:
    apply(s, _A, "m", config_map(data={"a": "1"}))
    rename = [{"op": "replace", "path": "/metadata/managedFields/0/manager", "value": "n"}]
    s.patch(_A, rename, content_type=JSON_PATCH, pick=samples.owners)


def case_oldest_updaters_are_folded(s: Session) -> None:
    s.quiet.post("configmaps?fieldManager=a", config_map(data={"a": ""}))
    for name in "bcdefghijkl":
        s.quiet.patch(f"{_A}?fieldManager={name}", {"data": {name: ""}})
    s.get(_A, pick=samples.owners)


@case.table(
    {
        "syntax": [
            b"",
            b"a: [",
            b"[]",
            b"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {}\ndata: {}",
        ],
        "type": [
            {},
            {"apiVersion": "v1"},
            {"kind": "ConfigMap"},
            config_map(kind="Pod"),
            config_map(apiVersion="v2"),
        ],
        "schema": [
            config_map(x=1),
            config_map(data={"a": 1}),
            config_map(data=[1]),
            config_map(immutable="a"),
            config_map(binaryData={"a": "!"}),
        ],
        "metadata": [
            config_map(metadata=each)
            for each in (
                {},
                {"name": "b"},
                {"name": "a", "managedFields": [{}]},
                {"name": "a", "finalizers": ["a/a", "a/a"]},
                {"name": "a", "creationTimestamp": None},
                {"name": "a", "uid": "u"},
                {"name": "a", "resourceVersion": "1"},
            )
        ],
    }
)
def case_bad_intent(s: Session, bodies: list[Any]) -> None:
    for body in bodies:
        apply(s, _A, "m", body, "&dryRun=All")


def case_bad_pod(s: Session) -> None:
    mistakes: list[Json] = [
        {"env": [{"name": "A"}, {"name": "A"}]},
        {"env": [{"value": "a"}]},
        {"env": ["a"]},
        {"env": {}},
        {"ports": [{"containerPort": "80"}]},
        {"ports": [{"containerPort": 80.5}]},
        {"resources": {"limits": {"cpu": "x"}}},
        {"resources": {"limits": {"cpu": {}}}},
        {"imagee": "i"},
    ]
    for members in mistakes:
        apply(s, "pods/a", "m", _pod(**members))


def case_strict_duplicates(s: Session) -> None:
    body = b"apiVersion: v1\nkind: ConfigMap\nkind: ConfigMap\nmetadata: {name: a}"
    apply(s, _A, "m", body, "&fieldValidation=Strict")


def case_sets_and_atomic_items(s: Session) -> None:
    def intent(*finalizers: str) -> Json:
        return config_map(metadata={"name": "a", "finalizers": [f"x.io/{f}" for f in finalizers]})

    for manager, finalizers in (("m", "abc"), ("n", "dbe"), ("m", "fca"), ("n", ""), ("m", "")):
        apply(s, _A, manager, intent(*finalizers))


@case.table(
    {
        "pod": (
            "pods",
            _pod(
                ports=[{"containerPort": 80}],
                env=[{"name": "A"}, {"name": "A"}],
                resources={"limits": {"cpu": 1}},
            ),
        ),
        "job": (
            "batch/v1/jobs",
            {
                "metadata": {"name": "a"},
                "spec": {
                    "suspend": True,
                    "template": {"spec": _pod()["spec"] | {"restartPolicy": "Never"}},
                },
            },
        ),
        "service": (
            "services",
            {
                "metadata": {"name": "a"},
                "spec": {"clusterIP": "None", "selector": {"a": "b"}, "ports": [{"port": 80}]},
            },
        ),
        "secret": ("secrets", {"metadata": {"name": "a"}, "stringData": {"a": "b"}}),
        "bare": ("configmaps", config_map()),
    }
)
def case_create(s: Session, row: tuple[str, Json]) -> None:
    s.post(f"{row[0]}?fieldManager=m", row[1], pick=samples.owners)


def _service(**spec: object) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "a"},
        "spec": {"clusterIP": "None"} | spec,
    }


def case_keys_with_defaults(s: Session) -> None:
    apply(s, "services/a", "m", _service(ports=[{"name": "a", "port": 80}], selector={"a": "b"}))
    apply(s, "services/a", "n", _service(ports=[{"name": "b", "port": 80, "protocol": "UDP"}]))
    apply(s, "services/a", "n", _service(ports=[{"name": "c", "port": 80}], selector={"c": "d"}))
    apply(s, "services/a", "m", _service())


def case_status(s: Session) -> None:
    intent = _pod() | {"status": {"message": "a"}}
    for path, manager in (("pods/a", "m"), ("pods/a/status", "n")):
        s.patch(
            f"{path}?fieldManager={manager}", intent, content_type=APPLY_PATCH, pick=samples.owners
        )
    s.patch("pods/a/status?fieldManager=u", {"status": {"message": "b"}}, pick=samples.owners)
    apply(s, "pods/a/status", "n", intent)


def case_same_intent_changes_nothing(s: Session) -> None:
    intent = _pod(resources={"limits": {"cpu": 0.5}})
    for _ in range(2):
        s.patch(
            "pods/a?fieldManager=m",
            intent,
            content_type=APPLY_PATCH,
            pick=lambda pod: pod["metadata"],
        )


def case_secret_string_data(s: Session) -> None:
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}
    apply(s, "secrets/a", "m", secret | {"stringData": {"a": "b"}})
    apply(s, "secrets/a", "m", secret)


def case_kubectl_moves_to_server_side(s: Session) -> None:
    s.kubectl("apply", "-f", "-", stdin=config_map(data={"a": "1", "b": "2"}))
    s.kubectl("apply", "--server-side", "-f", "-", stdin=config_map(data={"a": "3"}))
    s.get(_A, pick=samples.content_and_owners)
    s.kubectl(
        "apply", "--server-side", "--field-manager=n", "-f", "-", stdin=config_map(data={"a": "4"})
    )
    s.kubectl("diff", "--server-side", "-f", "-", stdin=config_map(data={"a": "5"}))


def case_custom_kind(s: Session) -> None:
    item = samples.record(name=samples.STRING, size=samples.INTEGER) | {"required": ["name"]}
    spec = samples.record(
        keyed=samples.array(item, "map", "name"),
        plain=samples.array(samples.STRING),
        whole=samples.mapping(samples.STRING) | {"x-kubernetes-map-type": "atomic"},
        free=samples.ANYTHING,
        size=samples.INTEGER | {"default": 1},
    )
    path = f"{samples.install(s, spec, subresources={'status': {}})}/a"
    first = {
        "keyed": [{"name": "a", "size": 1}],
        "plain": ["a"],
        "whole": {"a": "b"},
        "free": {"a": {"b": [1]}},
    }
    apply(s, path, "m", samples.widget(s, first, status={"a": 1}))
    apply(s, path, "n", samples.widget(s, {"plain": ["b"], "whole": {"c": "d"}}))
    apply(s, path, "n", samples.widget(s, {"keyed": [{"name": "b"}], "free": {"a": {"c": 2}}}))
    apply(s, f"{path}/status", "o", samples.widget(s, {"size": 3}, status={"a": 1}))
    apply(s, path, "m", samples.widget(s, {}))
    apply(s, path, "p", samples.widget(s, {"keyed": []}))
    apply(s, path, "m", samples.widget(s, {"x": 1}))
    apply(s, path, "m", samples.widget(s, {"size": "a"}))
    s.patch(f"{path}?fieldManager=u", {"spec": {"free": {"a": 1}}}, pick=samples.owners)


def case_nulls_in_a_custom_kind(s: Session) -> None:
    spec = samples.record(
        plain=samples.STRING,
        defaulted=samples.INTEGER | {"default": 1},
        nullable=samples.STRING | {"nullable": True},
        parts=samples.mapping(samples.STRING),
    )
    path = f"{samples.install(s, spec)}/a"
    for each in ({"plain": None}, None, {"defaulted": None, "nullable": None}, {"plain": None}):
        apply(s, path, "m", samples.widget(s, each))
    # A map that its applier empties becomes null, if another manager keeps it from going.
    s.quiet.patch(path, {"spec": {"parts": {}}})
    apply(s, path, "m", samples.widget(s, {"parts": {"a": "1"}}))
    apply(s, path, "m", samples.widget(s, {"plain": "a"}))


def case_scale(s: Session) -> None:
    template = {"metadata": {"labels": {"a": "b"}}, "spec": _pod()["spec"]}
    spec = {"replicas": 0, "selector": {"matchLabels": {"a": "b"}}, "template": template}
    path, deployment = (
        "apps/v1/deployments/a",
        _pod() | {"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec},
    )
    apply(s.quiet, path, "m", deployment)
    intent = {
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "metadata": {"name": "a"},
        "spec": {"replicas": 2},
    }
    apply(s, f"{path}/scale", "n", intent)
    apply(s.quiet, f"{path}/scale", "n", intent, _FORCE)
    s.get(path, pick=lambda obj: samples.owners(obj)["n Apply scale"])
    s.quiet.patch(f"{path}/scale?fieldManager=u", {"spec": {"replicas": 3}})
    apply(s, path, "m", deployment)


def case_owner_references(s: Session) -> None:
    owner = s.quiet.post("configmaps", config_map(metadata={"name": "owner"}))["metadata"]
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["uid"]}
    for manager, extra in (("m", {}), ("n", {"controller": True})):
        metadata = {"name": "a", "ownerReferences": [reference | extra]}
        apply(s, _A, manager, config_map(metadata=metadata))


def case_stale_intent(s: Session) -> None:
    apply(s, _A, "m", config_map())
    for members in ({"resourceVersion": "1"}, {"uid": "u"}, {"namespace": "other"}):
        apply(s, _A, "m", config_map(metadata={"name": "a"} | members))


def case_replaced_service_forgets_its_families(s: Session) -> None:
    s.quiet.post("services", _service())
    s.put("services/a", _service(selector={"a": "b"}))
    s.put("services/a", _service(), pick=samples.content_and_owners)

"""Merge, JSON and strategic merge patches."""

from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.schema import samples
from e2e.conformance.cases.schema.samples import Json
from e2e.conformance.session import JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, Session

_FINALIZERS = ["x.io/a", "x.io/b", "x.io/c"]
_TYPES = {"merge": MERGE_PATCH, "strategic": STRATEGIC_PATCH}


def _try(s: Session, patches: list[Any], content_type: str, query: str = "") -> None:
    metadata = {"name": "a", "labels": {"x.io/l": "v"}, "finalizers": _FINALIZERS}
    s.quiet.post("configmaps", samples.config_map(metadata=metadata, data={"a": "1", "b": "2"}))
    for patch in patches:
        url = f"configmaps/a?dryRun=All{query}"
        s.patch(url, patch, content_type=content_type, pick=samples.content)


@case.table(_TYPES)
def case_maps(s: Session, content_type: str) -> None:
    changes = [{"a": None, "c": "3", "z": None}, None, {}]
    _try(
        s,
        [{"data": each} for each in changes] + [{"metadata": {"finalizers": ["x.io/d"]}}],
        content_type,
    )


@case.table(_TYPES)
def case_malformed(s: Session, content_type: str) -> None:
    _try(s, [b"", b"{", b"[]", b"null", b'"a"', b"data: {}"], content_type)


@case.table(_TYPES)
def case_wrong_types(s: Session, content_type: str) -> None:
    patches = [
        {"data": 1},
        {"data": {"a": 1}},
        {"immutable": "yes"},
        {"metadata": {"finalizers": "a"}},
    ]
    _try(
        s,
        [*patches, {"kind": "Pod"}, {"apiVersion": "v2"}, {"metadata": None}, {"metadata": []}],
        content_type,
    )


@case.table(
    {
        f"{name}-{level}": (media, level)
        for name, media in _TYPES.items()
        for level in ("Warn", "Strict")
    }
)
def case_unknown_fields(s: Session, row: tuple[str, str]) -> None:
    _try(s, [b'{"x":1}', b'{"data":{"a":"1","a":"2"}}'], row[0], f"&fieldValidation={row[1]}")


def case_media_types(s: Session) -> None:
    s.quiet.post("configmaps", samples.config_map())
    for media in (
        "application/json",
        "",
        f"{MERGE_PATCH}; charset=utf-8",
        "application/apply-patch+cbor",
    ):
        s.patch("configmaps/a", {}, content_type=media, pick=samples.content)


def _op(op: str, path: str, *value: object) -> Json:
    return {"op": op, "path": path} | dict(
        zip(("from" if op in ("move", "copy") else "value",), value, strict=False)
    )


@case.table(
    {
        "add": [
            [_op("add", "/data/c", "3")],
            [_op("add", "/metadata/annotations/a", "b")],
            [_op("add", "/data/c")],
            [_op("add", "", {})],
        ],
        "insert": [
            [_op("add", f"/metadata/finalizers/{index}", "x.io/d")]
            for index in ("-", 0, 3, 4, -1, -4, -5, "x")
        ],
        "remove": [
            [_op("remove", path)]
            for path in (
                "/data/a",
                "/data/z",
                "/metadata/labels/x.io~1l",
                "/metadata/finalizers/-1",
                "/metadata/finalizers/3",
                "data",
            )
        ],
        "replace": [
            [_op("replace", path, "x.io/z")]
            for path in (
                "/data/a",
                "/data/z",
                "/z/z",
                "/metadata/finalizers/1",
                "/metadata/finalizers/3",
                "/metadata/finalizers/-1",
            )
        ],
        "test": [
            [_op("test", "/data/a", "1"), _op("remove", "/data")],
            [_op("test", "/data/a", 1)],
            [_op("test", "/data/z", None)],
            [_op("test", "/z/z", None)],
        ],
        "move-and-copy": [
            [_op(op, "/data/c", source)]
            for op in ("move", "copy")
            for source in ("/data/a", "/data/z")
        ],
        "malformed": [
            b"",
            b"{}",
            b"[1]",
            b"[{}]",
            b"[]",
            b"null",
            [_op("jump", "/data")],
            [{"op": 1}],
        ],
        "findings": [b'[{"op":"add","path":"/y","value":1,"z":1,"value":2}]'],
        "too-many": [[_op("test", "/data/a", "1")] * 10_001],
    }
)
def case_json(s: Session, patches: list[Any]) -> None:
    _try(s, patches, JSON_PATCH)


@case.table(
    {
        "map": [{"data": {"$patch": each, "c": "3"}} for each in ("replace", "delete", "merge")]
        + [{"binaryData": {"$patch": "replace", "c": ""}}],
        "delete-values": [
            {"metadata": {"$deleteFromPrimitiveList/finalizers": each}}
            for each in (["x.io/b", "x.io/z"], "a", None)
        ],
        "order-values": [
            {"metadata": {"$setElementOrder/finalizers": each}}
            for each in (["x.io/c", "x.io/a"], [], "a")
        ],
        "retain": [
            {"data": each}
            for each in (
                {"$retainKeys": ["a", "c"], "c": "3"},
                {"$retainKeys": ["a"], "c": "3"},
                {"$retainKeys": "a"},
            )
        ],
        "mixed-list": [
            {"metadata": {"finalizers": each}}
            for each in ([1], [["a"]], [], [{"$patch": "replace"}])
        ],
    }
)
def case_directives(s: Session, patches: list[Any]) -> None:
    _try(s, patches, STRATEGIC_PATCH)


def _env(*names: str, **members: object) -> list[Json]:
    return [{"name": name} | members for name in names]


def _deployment() -> Json:
    container = {"name": "c", "image": "i", "args": ["a", "b"], "env": _env("A", "B", "C")}
    pod = {
        "containers": [container],
        "volumes": [{"name": "v", "emptyDir": {}}],
        "tolerations": [{"key": "a"}],
    }
    labels = {"labels": {"a": "b"}}
    spec = {
        "selector": {"matchLabels": labels["labels"]},
        "template": {"metadata": labels, "spec": pod},
    }
    return {"metadata": {"name": "a"}, "spec": spec}


def _try_pod_spec(s: Session, patches: list[Json]) -> None:
    def pick(deployment: Json) -> object:
        spec = deployment["spec"]["template"]["spec"]
        containers = [[c["name"], c.get("args"), c.get("env")] for c in spec["containers"]]
        return [containers, spec.get("volumes"), spec.get("tolerations")]

    s.quiet.post("apps/v1/deployments", _deployment())
    for patch in patches:
        body = {"spec": {"template": {"spec": patch}}}
        s.patch("apps/v1/deployments/a?dryRun=All", body, content_type=STRATEGIC_PATCH, pick=pick)


@case.table(
    {
        "merge": [{"env": _env(*names, value="1")} for names in ("B", "D", "CA", "BD", "DB", "DD")],
        "delete": [{"env": _env(*names, **{"$patch": "delete"})} for names in ("B", "Z", "ABC")],
        "replace": [
            {"env": [{"$patch": "replace"}, *_env("Z")]},
            {"env": None},
            {"env": []},
            {"args": ["c"]},
        ],
        "order": [{"$setElementOrder/env": _env(*names)} for names in ("CBA", "CA", "Z")],
        "order-and-merge": [
            {"$setElementOrder/env": _env(*order), "env": _env("D", "E")}
            for order in ("ADBEC", "DEC", "ED")
        ],
        "no-key": [
            {"env": [{"value": "1"}]},
            {"env": [{"$patch": "delete"}]},
            {"env": _env("A", **{"$patch": "x"})},
        ],
        "new-list": [
            {"ports": [{"containerPort": 1, "$patch": "delete"}]},
            {"env": [{"name": "D", "value": None}]},
        ],
        "wrong-types": [
            {"env": "a"},
            {"env": _env("A", value=1)},
            {"ports": [{"containerPort": "1"}]},
            {"resources": 1},
            {"resources": {"limits": {"cpu": "x"}}},
        ],
    }
)
def case_keyed_list(s: Session, changes: list[Json]) -> None:
    _try_pod_spec(s, [{"containers": [{"name": "c"} | each]} for each in changes])


def case_refusal_quotes_new_parts_without_nulls(s: Session) -> None:
    _try_pod_spec(s, [{"hostname": 1, "nodeSelector": {"a": None}, "dnsPolicy": None}])


def case_other_lists(s: Session) -> None:
    volume = {"name": "v", "hostPath": {"path": "/a"}, "$retainKeys": ["name", "hostPath"]}
    patches: list[Json] = [
        {"volumes": [volume]},
        {"tolerations": [{"key": "b"}]},
        {"containers": [{"name": "d", "image": "i"}]},
    ]
    _try_pod_spec(s, patches)


def case_kubectl_apply_removes_what_was_dropped(s: Session) -> None:
    manifest: Json = _deployment() | {"apiVersion": "apps/v1", "kind": "Deployment"}
    s.quiet.kubectl("apply", "-f", "-", stdin=manifest)
    pod = manifest["spec"]["template"]["spec"]
    pod["containers"][0]["env"] = _env("D", "C", "A")
    pod["volumes"] = [{"name": "v", "hostPath": {"path": "/a"}}]
    s.quiet.kubectl("apply", "-f", "-", stdin=manifest)
    s.get("apps/v1/deployments/a", pick=lambda each: each["spec"]["template"]["spec"])

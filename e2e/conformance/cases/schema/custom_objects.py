"""Objects of custom kinds: pruning, defaults, validation, versions and tables."""

from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.schema import samples
from e2e.conformance.cases.schema.samples import (
    ANYTHING,
    CRDS,
    INTEGER,
    STRING,
    Json,
    array,
    mapping,
    record,
    version,
    widget,
)
from e2e.conformance.session import JSON_PATCH, STRATEGIC_PATCH, Session

_NUMBER = {"type": "number"}
_OBJECT = {"type": "object"}
_EMBEDDED = _OBJECT | ANYTHING | {"x-kubernetes-embedded-resource": True}
_ITEM = record(a=STRING, b=INTEGER)
_TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
_FORMATS: dict[str, list[object]] = {
    "date-time": ["2020-01-02T03:04:05.1+01:00", "2020-01-02", 1],
    "date": ["2020-02-29", "2021-02-29"],
    "duration": ["1h30m", "3 days", "soon"],
    "byte": ["YQ==", "YQ", ""],
    "uuid": ["0" * 32, "1"],
    "ipv4": ["1.2.3.4", "1.2.3"],
    "cidr": ["1.2.3.4/8", "1.2.3.4"],
    "email": ["a@b", "a"],
    "uri": ["s3://a", "a"],
    "hostname": ["a.example.com", "a_b"],
    "k8s-short-name": ["a", "A"],
}


def _each(name: str, *values: object) -> list[Json]:
    return [{name: value} for value in values]


@case.table(
    {
        "pruning": (
            record(a=_ITEM, b=array(_ITEM), c=mapping(_ITEM), d=_OBJECT),
            [{"z": 1, "a": {"z": 1}, "b": [{"z": 1}], "c": {"k": {"z": 1}}, "d": {"z": 1}}],
        ),
        "preserving": (
            record(a=_ITEM) | ANYTHING,
            [{"z": {"y": None, "x": 1.0, "w": 1e30}, "a": {"z": 1}}],
        ),
        "nulls": (
            record(a=STRING, b=STRING | {"nullable": True}, c=array(STRING), d=mapping(STRING)),
            [{"a": None, "b": None, "d": {"k": None}}, {"c": [None]}, None],
        ),
        "defaults": (
            record(
                a=INTEGER | {"default": 1},
                b=record(c=STRING | {"default": "x"}) | {"default": {}},
                d=array(INTEGER | {"default": 2}),
                e=STRING | {"default": "x", "nullable": True},
            ),
            [{}, {"a": None, "d": [None], "e": None}, {"a": 0, "b": {"c": ""}}],
        ),
        "types": (
            record(s=STRING, i=INTEGER, n=_NUMBER, b={"type": "boolean"}, l=array(STRING), o=_ITEM),
            [
                *_each("s", 1, [], {}),
                *_each("i", "1", 1.5, 2.0, True),
                *_each("n", 1, "a"),
                {"b": "true"},
                *_each("l", "a", [1], {"a": 1}),
                *_each("o", "a", []),
            ],
        ),
        "sized-numbers": (
            record(i=INTEGER | {"format": "int32"}, l=INTEGER | {"format": "int64"}),
            [*_each("i", 2**31, 1.5, "1", True), {"l": 2**63}],
        ),
        "int-or-string": (
            record(
                a={"x-kubernetes-int-or-string": True},
                b={
                    "x-kubernetes-int-or-string": True,
                    "anyOf": [INTEGER, STRING],
                    "pattern": "^\\d+m$",
                },
            ),
            [*_each("a", 1, "a", 0.5, True), *_each("b", "x", 0.5, {})],
        ),
        "bounds": (
            record(
                a=INTEGER | {"minimum": 1, "maximum": 2000000, "multipleOf": 2},
                b=_NUMBER
                | {
                    "minimum": 0,
                    "exclusiveMinimum": True,
                    "maximum": 1.5,
                    "exclusiveMaximum": True,
                },
            ),
            [*_each("a", 0, 3, 2000002), *_each("b", 0, 1.5, -0.5, 1, 2)],
        ),
        "strings": (
            record(a=STRING | {"minLength": 2, "maxLength": 3, "pattern": "^[aé]+$"}),
            _each("a", "b", "bbbb", "bb", "ééé", "aa\n"),
        ),
        "enums": (
            record(
                a=STRING | {"enum": ["x", "y"]},
                b=INTEGER | {"enum": [1, 2]},
                c=STRING | {"enum": ["x"], "nullable": True},
            ),
            [*_each("a", "z", 1), {"b": 3}, {"c": None}],
        ),
        "sizes": (
            record(
                a=array(INTEGER) | {"minItems": 1, "maxItems": 2},
                b=mapping(INTEGER) | {"minProperties": 1, "maxProperties": 1},
            ),
            [*_each("a", [], [1, 2, "c"]), *_each("b", {}, {"a": 1, "b": "c"}, {"a.b": "c"})],
        ),
        "required": (_ITEM | {"required": ["a", "b"]}, [{}, {"a": None, "b": "x"}]),
        "one-of": (
            _ITEM | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
            [{}, {"a": "", "b": 1}, {"b": 1}],
        ),
        "any-all-not": (
            record(
                a=INTEGER | {"anyOf": [{"maximum": 1}, {"minimum": 5}]},
                b=INTEGER | {"allOf": [{"minimum": 1}, {"minimum": 5}]},
                c=STRING | {"not": {"enum": ["x"]}},
            ),
            [{"a": 3}, {"b": 3}, {"b": 0}, {"c": "x"}],
        ),
        "closed": (_OBJECT | {"additionalProperties": False}, [{"a": 1}]),
        "duplicates": (
            record(a=array(STRING, "set"), b=array(_ITEM | {"required": ["a"]}, "map", "a")),
            [{"a": ["x", "y", "x", "x"]}, {"b": [{"a": "x"}, {"a": "x", "b": 1}]}],
        ),
        "embedded": (
            _EMBEDDED,
            [
                {},
                {"apiVersion": "a/b/c", "kind": "A"},
                {"apiVersion": "v1", "kind": 1},
                *(
                    samples.config_map(metadata=each)
                    for each in ({"x": 1}, {"name": "a/b"}, {"labels": 1})
                ),
            ],
        ),
        "formats": (
            record(**{name: STRING | {"format": name} for name in _FORMATS}),
            [{name: text} for name, texts in _FORMATS.items() for text in texts],
        ),
    }
)
def case_spec(s: Session, row: tuple[Json, list[Any]]) -> None:
    path = samples.install(s, row[0])
    for spec in row[1]:
        s.post(f"{path}?dryRun=All", widget(s, spec), pick=lambda obj: obj.get("spec", "absent"))


def case_envelope(s: Session) -> None:
    url = f"{samples.install(s, _ITEM)}?dryRun=All"
    for key in ("kind", "apiVersion", "metadata"):
        s.post(url, {k: v for k, v in widget(s, {}).items() if k != key})
    for members in (
        {"kind": "Gadget"},
        {"apiVersion": "v1"},
        {"apiVersion": f"{s.group}/v2"},
        {"metadata": {"name": 1}},
        {"metadata": 1},
        {"metadata": {"name": "a", "labels": {}, "x": 1, "finalizers": ["a", "a.b"]}, "a": 1},
    ):
        s.post(url, widget(s, {}) | members, pick=samples.content)
    for body in (b"{", b"[]", b""):
        s.post(url, body)
    s.post(url, b"", content_type="text/plain")


def case_field_validation(s: Session) -> None:
    path = samples.install(s, _ITEM)
    members = '"metadata":{"name":"a","x":1},"spec":{"z":1,"a":"","a":""},"b":1'
    text = f'{{"apiVersion":"{s.group}/v1","kind":"Widget",{members}}}'
    for level in ("Strict", "Warn", "Ignore"):
        s.post(f"{path}?dryRun=All&fieldValidation={level}", text.encode(), pick=samples.content)
    s.post(path, text.encode(), content_type="application/yaml", pick=samples.content)


def case_patches(s: Session) -> None:
    path = samples.install(s, record(a=STRING, b=ANYTHING))
    s.quiet.post(path, widget(s, {"a": "x", "b": 1}))
    s.patch(f"{path}/a", {}, content_type=STRATEGIC_PATCH)
    s.patch(f"{path}/a?fieldValidation=Strict", {"spec": {"z": 1}})
    for patch in (
        {"spec": {"a": 1}},
        {"spec": {"z": 1}},
        {"spec": {"b": True}},
        {"spec": {"b": [{"a": None}]}},
        {"kind": "Gadget"},
        {"kind": None},
        {"apiVersion": "v1"},
        {"status": {"a": 1}},
    ):
        s.patch(f"{path}/a", patch, pick=samples.content)
    s.patch(
        f"{path}/a",
        [{"op": "add", "path": "/spec/a", "value": None}],
        content_type=JSON_PATCH,
        pick=samples.content,
    )


def case_status_and_scale(s: Session) -> None:
    scale = {
        "specReplicasPath": ".spec.b",
        "statusReplicasPath": ".status.b",
        "labelSelectorPath": ".status.a",
    }
    s.install_crd(
        samples.crd(
            s,
            version(record(spec=_ITEM, status=_ITEM), subresources={"status": {}, "scale": scale}),
        )
    )
    path = f"{s.group}/v1/widgets"
    for count in (-1, "a", 2**31, 1):
        s.post(path, widget(s, {"b": count}, status={"b": "x"}), pick=samples.content)
    for status in ({"b": "x"}, {"b": -1}, {"a": "a=b", "b": 2, "z": 1}):
        s.patch(f"{path}/a/status", {"spec": {"a": 1}, "status": status}, pick=samples.content)
    s.patch(f"{path}/a/scale", {"spec": {"replicas": 3}}, pick=samples.content)


def _change_schema(s: Session, spec: Json, has_effect: Any) -> None:
    s.quiet.patch(f"{CRDS}/widgets.{s.group}", {"spec": {"versions": [version(record(spec=spec))]}})
    s.wait(f"{s.group}/v1/widgets/a", has_effect)


def case_schema_change(s: Session) -> None:
    path = samples.install(s, record(a=STRING, b=INTEGER, c=array(INTEGER), gone=STRING, r=INTEGER))
    s.quiet.post(path, widget(s, {"a": "long", "c": [0], "gone": "x", "r": 0}))
    stricter = record(
        a=STRING | {"maxLength": 1},
        b=INTEGER,
        c=array(INTEGER | {"minimum": 1}),
        d=INTEGER | {"default": 4},
        r=samples.ruled(INTEGER, "self > 0"),
    )
    _change_schema(s, stricter, lambda obj: "d" in obj["spec"])
    s.get(f"{path}/a", pick=samples.content)
    for spec in ({"b": 1}, {"a": "longer"}, {"c": [0, 1]}, {"r": -1}):
        s.patch(f"{path}/a", {"spec": spec}, pick=samples.content)


def case_versions(s: Session) -> None:
    old = version(record(spec=record(a=STRING, c=STRING)), "v1beta1", deprecated=True)
    s.install_crd(
        samples.crd(
            s, old, version(record(spec=_ITEM)), version(record(spec=_ITEM), "v2", served=False)
        )
    )
    s.post(
        f"{s.group}/v1beta1/widgets",
        widget(s, {"a": "x", "b": 1, "c": "y"}, apiVersion=f"{s.group}/v1beta1"),
        pick=samples.content,
    )
    s.patch(f"{s.group}/v1/widgets/a", {"spec": {"b": 2}}, pick=samples.content_and_owners)
    s.get(f"{s.group}/v1beta1/widgets/a")
    s.get(f"{s.group}/v2/widgets/a")


def case_columns(s: Session) -> None:
    paths = {
        "string": (
            ".spec.s",
            ".spec.i",
            ".spec.l",
            ".spec.none",
            ".spec.l[-1:].type",
            ".spec.l[*].type",
            '.spec.l[?(@.type=="B")].status',
            ".spec.l[5].type",
            r".metadata.labels.a\.b/c",
            ".spec['s']",
        ),
        "integer": (".spec.i", ".spec.s", ".spec.n"),
        "number": (".spec.i", ".spec.n"),
        "boolean": (".spec.b", ".spec.i"),
        "date": (".metadata.creationTimestamp", ".spec.s"),
    }
    columns = [
        {"name": path, "type": kind, "jsonPath": path} for kind in paths for path in paths[kind]
    ]
    path = samples.install(s, ANYTHING, additionalPrinterColumns=columns)
    spec = {
        "s": "x",
        "i": 1,
        "n": 1.5,
        "b": True,
        "l": [{"type": "A"}, {"type": "B", "status": "True"}],
    }
    s.quiet.post(path, widget(s, spec, metadata={"name": "a", "labels": {"a.b/c": "d"}}))
    s.get(
        path,
        headers=_TABLE,
        pick=lambda table: [table["columnDefinitions"][1], {"cells": table["rows"][0]["cells"]}],
    )


def case_selectable_fields(s: Session) -> None:
    path = samples.install(
        s, _ITEM, selectableFields=[{"jsonPath": ".spec.a"}, {"jsonPath": ".spec.b"}]
    )
    s.quiet.post(path, widget(s, {"b": 1}))
    for selector in ("spec.b=1", "spec.b!=1", "spec.a=", "spec.c=1"):
        s.get(f"{path}?fieldSelector={selector}", pick=lambda found: len(found["items"]))


def case_kubectl(s: Session) -> None:
    samples.install(
        s, record(a=STRING | {"description": "The letter."}, b=array(INTEGER)) | {"required": ["a"]}
    )
    s.wait("/openapi/v3", lambda index: f"apis/{s.group}/v1" in index["paths"])
    s.kubectl("apply", "-f", "-", stdin=widget(s, {"a": "x", "typo": 1}))
    s.kubectl("apply", "-f", "-", stdin=widget(s, {"a": "x", "b": [1]}))
    s.kubectl(
        "apply",
        "-f",
        "-",
        stdin={"apiVersion": "v1", "kind": "List", "items": [widget(s, {"a": "y"})]},
    )
    s.kubectl("get", f"widgets.{s.group}")
    s.kubectl("explain", "widgets.spec", f"--api-version={s.group}/v1")


def case_explain_built_in_kind(s: Session) -> None:
    s.kubectl("explain", "pods.spec.containers.ports", "--recursive")


def case_several_faults(s: Session) -> None:
    path = samples.install(s, record(b=INTEGER | {"minimum": 1}) | {"required": ["a"]})
    s.post(path, widget(s, {"b": 0}, metadata={"name": "A", "labels": {"a": "b c"}}))


def case_defaults_after_changes(s: Session) -> None:
    path = samples.install(s, record(a=STRING | {"default": "x"}, b=INTEGER))
    s.post(path, widget(s, {"a": "y"}, status={"a": 1}), pick=samples.content_and_owners)
    s.patch(f"{path}/a", {"spec": {"a": None}}, pick=samples.content_and_owners)
    s.patch(f"{path}/a", {"spec": None}, pick=samples.content_and_owners)
    s.put(f"{path}/a", widget(s, {}))

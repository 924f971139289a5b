"""CustomResourceDefinitions themselves."""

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
    record,
    ruled,
    version,
)
from e2e.conformance.session import Session

_ROOT = record(spec=ANYTHING)
_NAMES = {"plural": "widgets", "kind": "Widget"}
_ITEM = record(a=STRING)


def _try(s: Session, crd: Json) -> None:
    s.post(f"{CRDS}?dryRun=All", crd, pick=lambda crd: crd["status"])


def _settled(s: Session, name: str, count: int = 2) -> None:
    def is_settled(crd: Json) -> bool:
        conditions = crd["status"]["conditions"] or ()
        return len(conditions) >= count and all(c["reason"] != "Installing" for c in conditions)

    s.note("status", s.wait(f"{CRDS}/{name}", is_settled)["status"])


def case_life(s: Session) -> None:
    crd = samples.crd(s, version(_ROOT), names=_NAMES | {"shortNames": ["w"], "categories": ["c"]})
    name = s.post(CRDS, crd)["metadata"]["name"]
    _settled(s, name)
    s.wait(f"/apis/{s.group}/v1")
    s.get(
        f"/apis/{s.group}/v1",
        pick=lambda found: [r | {"storageVersionHash": ""} for r in found["resources"]],
    )
    s.delete(f"{CRDS}/{name}", pick=lambda crd: [crd["metadata"]["finalizers"], crd["status"]])
    s.wait_until_gone(f"{CRDS}/{name}")


def case_name_conflict(s: Session) -> None:
    s.install_crd(samples.crd(s, version(_ROOT)))
    rival = samples.crd(s, version(_ROOT), names={"plural": "gadgets", "kind": "Widget"})
    s.quiet.post(CRDS, rival | {"metadata": {"name": f"gadgets.{s.group}"}})
    _settled(s, f"gadgets.{s.group}")
    s.get(f"{s.group}/v1/gadgets")


def case_updates(s: Session) -> None:
    s.install_crd(samples.crd(s, version(_ROOT)))
    moved = [version(_ROOT, storage=False), version(_ROOT, "v2", storage=True)]
    for spec in (
        {"scope": "Cluster"},
        {"names": {"kind": "Gadget"}},
        {"group": "a.b"},
        {"versions": moved[1:]},
        {"versions": moved},
    ):
        s.patch(
            f"{CRDS}/widgets.{s.group}?dryRun=All",
            {"spec": spec},
            pick=lambda crd: [crd["metadata"]["generation"], crd["status"]["storedVersions"]],
        )


@case.table(
    {
        "group": [{"group": each} for each in ("", "nodots", "A.b", "x.k8s.io")],
        "scope": [{"scope": each} for each in ("", "Global")],
        "names": [
            {"names": each}
            for each in (
                {},
                _NAMES | {"plural": "Widgets"},
                _NAMES | {"kind": "a_b"},
                _NAMES | {"listKind": "Widget"},
                _NAMES | {"shortNames": ["A"]},
            )
        ],
        "storage": [
            {"versions": each}
            for each in (None, [version(_ROOT, storage=False)], [version(_ROOT)] * 2)
        ],
        "version": [
            {"versions": [version(_ROOT, **each)]}
            for each in (
                {"name": "V1", "storage": True},
                {"schema": None},
                {"deprecationWarning": "a"},
            )
        ],
        "empty-warning": [{"versions": [version(_ROOT, deprecated=True, deprecationWarning="")]}],
        "per-version": [{"versions": [version(_ROOT), version({"type": "string"}, "v2")]}],
        "conversion": [
            {"conversion": each} for each in ({"strategy": "x"}, {"strategy": "Webhook"})
        ],
        "preserve": [{"preserveUnknownFields": True}],
        "scale": [
            {"versions": [version(_ROOT, subresources={"scale": each})]}
            for each in (
                {},
                {
                    "specReplicasPath": "a",
                    "statusReplicasPath": ".spec.a",
                    "labelSelectorPath": ".a",
                },
            )
        ],
        "columns": [
            {"versions": [version(_ROOT, additionalPrinterColumns=[each])]}
            for each in ({}, {"name": "a", "type": "x", "format": "y", "jsonPath": "a"})
        ],
        "selectable": [
            {
                "versions": [
                    version(
                        record(a=_ITEM),
                        selectableFields=[
                            {"jsonPath": p}
                            for p in (".a", ".b", "a", ".a.a", ".a.a", ".a['a']", "")
                        ],
                    )
                ]
            }
        ],
    }
)
def case_spec(s: Session, changes: list[Json]) -> None:
    for change in changes:
        _try(s, samples.crd(s, version(_ROOT), **change))


@case.table({"type": STRING, "keyword": ANYTHING | {"type": "object", "minProperties": 1}})
def case_root_beside_status(s: Session, root: Json) -> None:
    _try(s, samples.crd(s, version(root, subresources={"status": {}})))


def case_wrong_name(s: Session) -> None:
    _try(s, samples.crd(s, version(_ROOT)) | {"metadata": {"name": "widgets"}})


@case.table(
    {
        "type": [{}, STRING, samples.mapping(STRING), _ROOT | {"nullable": True}],
        "metadata": [
            record(metadata=each) for each in (record(name=STRING), record(labels=STRING), STRING)
        ],
        "alternatives": [_ROOT | {"anyOf": [{"properties": {"a": {"minimum": 1}}}]}],
    }
)
def case_root(s: Session, roots: list[Json]) -> None:
    for root in roots:
        _try(s, samples.crd(s, version(root)))


@case.table(
    {
        "types": [
            {},
            {"type": "text"},
            {"type": "null"},
            {"type": "array"},
            array({}),
            {"type": 1},
            {"type": "string", "typo": 1},
        ],
        "unsupported": [
            STRING | {"$ref": "a"},
            array(STRING) | {"uniqueItems": True},
            {"type": "array", "items": [STRING]},
            _ITEM | {"additionalProperties": False},
        ],
        "patterns": [
            STRING | {"pattern": each} for each in ("(", "[a", "a(?=b)", "*", r"(a)\1", r"^\p{L}+$")
        ],
        "formats": [
            STRING | {"format": "colour"},
            STRING | {"format": "k8s-short-name"},
            INTEGER | {"format": "int32"},
            INTEGER | {"format": "uint8"},
            {"type": "boolean", "format": "x"},
            STRING | {"format": "int-or-string"},
        ],
        "alternatives": [
            STRING | {"anyOf": [STRING | {"default": "a"}]},
            {"anyOf": [INTEGER, STRING]},
        ],
        "extensions": [
            _ITEM | {"x-kubernetes-preserve-unknown-fields": False},
            {"x-kubernetes-embedded-resource": True},
            STRING | {"x-kubernetes-map-type": "x"},
        ],
        "sets": [
            array(_ITEM, "set"),
            array(STRING, "bag"),
            STRING | {"x-kubernetes-list-type": "set"},
            array(STRING | {"nullable": True}, "set"),
        ],
        "keyed-lists": [
            array(_ITEM, "map"),
            array(_ITEM, "map", "a"),
            array(_ITEM, "map", "b"),
            array(STRING, "map", "a"),
            array(_ITEM, "", "a"),
        ],
        "defaults": [
            STRING | {"default": 1},
            INTEGER | {"default": 0, "minimum": 1},
            _ITEM | {"default": {"b": 1}},
            _ITEM | {"default": {"a": 1}},
            ruled(INTEGER | {"default": 0}, "self > 0"),
        ],
        "rule-syntax": [ruled(_ITEM, each) for each in ("", "self.a ==", "(true", "true true")],
        "rule-assignment": [ruled(_ITEM, "self.a = 'b'")],
        "rule-names": [
            ruled(_ITEM, each)
            for each in (
                "self.b == 'a'",
                "has(self.b)",
                "other == 1",
                "self.a.frobnicate()",
                "self.a.b == 1",
                "has(self)",
            )
        ],
        "rule-types": [
            ruled(_ITEM, each)
            for each in ("self.a", "self.a == 1", "self.a + 1 > 2", "size(self.a) > 1.5")
        ],
        "rule-operands": [
            ruled(record(n=INTEGER, a=STRING), each)
            for each in (
                "self.n && true",
                "!self.n",
                "size(self.n) > 1",
                "self.n.startsWith('a')",
                "self.n > 0 ? true : 'a'",
                "self.a.matches('(')",
            )
        ],
        "unbounded-messages": [
            ruled(record(n=INTEGER, l=array(STRING)), {"rule": "true", "messageExpression": each})
            for each in ("string(self.n)", "'a' + string(self.n)", "'a' + self.l.join(',')")
        ],
        "rule-members": [
            ruled(_ITEM, {"rule": "true"} | each)
            for each in (
                {"message": "a\nb"},
                {"reason": "x"},
                {"fieldPath": ".b"},
                {"messageExpression": "1"},
                {"messageExpression": "self.b"},
                {"optionalOldSelf": True},
            )
        ],
        "rule-on-unkeyed-list": [array(ruled(INTEGER, "self == oldSelf")) | {"maxItems": 3}],
        "rule-cost": [
            ruled(array(STRING), each)
            for each in (
                "self.all(a, self.all(b, a.contains(b)))",
                "self.all(a, a != '')",
                "self.all(a, a.startsWith('a'))",
                "self.exists(a, a in ['a', 'b'])",
            )
        ],
        "rule-cost-of-items": [
            array(ruled(STRING, each)) | {"maxItems": 100}
            for each in (
                "self.matches('^[a-z]+-[0-9]+$')",
                "self.split(',').size() < 3",
                "self.lowerAscii() == self",
            )
        ],
        "rule-cost-of-objects": [
            ruled(
                array(_ITEM | {"required": ["a"]}) | {"maxItems": count},
                "self.all(x, self.exists_one(y, has(y.a) && x.a == y.a))",
            )
            for count in (5, 10)
        ],
        "rule-cost-of-maps": [
            ruled(samples.mapping(INTEGER), "self.filter(k, self[k] > 0).map(k, 1).size() > 0")
        ],
    }
)
def case_schema(s: Session, schemas: list[Any]) -> None:
    for schema in schemas:
        _try(s, samples.crd(s, version(record(spec=schema))))


def case_applied_by_kubectl(s: Session) -> None:
    crd = samples.crd(s, version(record(spec=_ITEM)))
    s.quiet.post(CRDS, crd)
    _settled(s, crd["metadata"]["name"])
    s.kubectl("apply", "--server-side", "-f", "-", stdin=crd)
    changed = samples.crd(s, version(record(spec=_ITEM | {"required": ["a"]})))
    s.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=changed)
    s.kubectl("wait", "--for=condition=Established", "-f", "-", stdin=changed)
    s.get(f"{CRDS}/widgets.{s.group}", pick=lambda each: each["metadata"]["generation"])

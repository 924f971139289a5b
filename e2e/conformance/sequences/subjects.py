"""The kinds that random sequences write, with the values that their fields may take.

No controller acts on any of these objects, so that an answer depends only on the requests before
it. Values are few, so that writes collide, and some of them are invalid.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from e2e.conformance.cases.schema import samples
from e2e.conformance.cases.schema.samples import INTEGER, STRING, Json

Path = tuple[str | int, ...]

GROUP = "sequences.example.com"


@dataclasses.dataclass(frozen=True)
class Subject:
    collection: str
    api_version: str
    kind: str
    base: Json = dataclasses.field(repr=False)  # The least that is valid.
    choices: Mapping[Path, Sequence[Any]] = dataclasses.field(repr=False)


_METADATA: dict[Path, Sequence[Any]] = {
    ("metadata", "labels", "a"): ["1", "2", "", "not valid"],
    ("metadata", "labels", "b"): ["1", 1],
    ("metadata", "labels"): [{}],
    ("metadata", "annotations", "x.io/a"): ["1", "2"],
    ("metadata", "finalizers"): [[], ["x.io/a"], ["x.io/b"], ["x.io/b", "x.io/c", "x.io/a"]],
}
_CONTAINER = {"name": "c", "image": "i:1"}


def _named(names: str, **members: object) -> list[Json]:
    return [{"name": name} | members for name in names]


def _pod_choices(*spec: str) -> dict[Path, Sequence[Any]]:
    container: Path = (*spec, "containers", 0)
    return {
        (*container, "image"): ["i:2", "i", ""],
        (*container, "args"): [["a"], ["a", "b"], []],
        (*container, "env"): [_named("A"), _named("BA", value="1"), _named("AA"), _named("CB")],
        (*container, "ports"): [
            [{"containerPort": 80}],
            [{"containerPort": 80, "protocol": "UDP"}],
        ],
        (*container, "resources", "limits", "cpu"): [1, "1000m", "0.5", "x"],
        (*container, "resources", "requests", "cpu"): ["500m", 2],
        (*spec, "activeDeadlineSeconds"): [0, 500_000, 1_000_000],
        (*spec, "nodeSelector"): [{"a": "1"}, {"b": "1"}],
        (*spec, "volumes"): [_named("v"), _named("v", configMap={"name": "a"})],
        (*spec, "schedulingGates"): [_named("a"), _named("ab"), []],
    }


_POD_SPEC = {"containers": [_CONTAINER], "automountServiceAccountToken": False}
_CONDITIONS = [[{"type": name, "status": "True"} for name in names] for names in ("A", "B", "BA")]
_TEMPLATE = {"spec": _POD_SPEC | {"restartPolicy": "Never"}}
_JOB_SPEC = {"managedBy": "x.io/nobody", "template": _TEMPLATE}
_OWN_SELECTOR = {
    "manualSelector": True,
    "selector": {"matchLabels": {"a": "1"}},
    "template": _TEMPLATE | {"metadata": {"labels": {"a": "1"}}},
}
_JOB_CHOICES: dict[Path, Sequence[Any]] = (
    _METADATA
    | _pod_choices("spec", "template", "spec")
    | {
        ("spec", "parallelism"): [0, 2, -1],
        ("spec", "completions"): [1, 2],
        ("spec", "suspend"): [True, False],
        ("spec", "completionMode"): ["Indexed"],
        ("status", "active"): [0, 1],
    }
)

SUBJECTS = (
    Subject(
        "configmaps",
        "v1",
        "ConfigMap",
        {},
        _METADATA
        | {
            ("data", "a"): ["1", "2", 3],
            ("data", "b"): ["1", ""],
            ("data",): [{}, {"c": "1"}],
            ("binaryData", "a"): ["YQ==", "!"],
            ("immutable",): [False],  # If true, the real server tells an empty map from none.
            ("unknown",): [1],
        },
    ),
    Subject(
        "secrets",
        "v1",
        "Secret",
        {},
        _METADATA
        | {
            ("data", "a"): ["YQ==", "Yg==", ""],
            ("stringData", "a"): ["a", "c"],
            ("stringData", "b"): ["b"],
            ("type",): ["Opaque", "x.io/a"],
        },
    ),
    Subject(
        "pods",
        "v1",
        "Pod",
        {"spec": _POD_SPEC},
        _METADATA
        | _pod_choices("spec")
        | {
            ("spec", "tolerations"): [[{"key": "a", "operator": "Exists"}]],
            ("status", "message"): ["a", "b"],
            ("status", "conditions"): _CONDITIONS,
        },
    ),
    Subject(
        "services",
        "v1",
        "Service",
        {"spec": {"clusterIP": "None"}},
        _METADATA
        | {
            ("spec", "selector"): [{"a": "1"}, {"b": "1"}, {}],
            ("spec", "ports"): [
                [{"port": 80}],
                [{"name": "a", "port": 80, "targetPort": "http"}],
                [{"name": "b", "port": 81}, {"name": "a", "port": 80}],
                [{"name": "b", "port": 80, "protocol": "UDP"}],
            ],
            ("spec", "sessionAffinity"): ["None", "ClientIP"],
            ("spec", "publishNotReadyAddresses"): [True, False],
        },
    ),
    *(
        Subject("batch/v1/jobs", "batch/v1", "Job", {"spec": spec}, _JOB_CHOICES)
        for spec in (_JOB_SPEC, _JOB_SPEC | _OWN_SELECTOR)
    ),
    Subject(
        f"{GROUP}/v1/widgets",
        f"{GROUP}/v1",
        "Widget",
        {},
        _METADATA
        | {
            ("spec",): [{}],
            ("spec", "size"): [1, 2, 0, "a"],
            ("spec", "fixed"): ["a", "b"],
            ("spec", "items"): [_named("a"), _named("ba", size=1), _named("aa"), _named("cb"), []],
            ("spec", "tags"): [["a"], ["b", "a"], ["c"], []],
            ("spec", "plain"): [["a"], ["b"]],
            ("spec", "whole"): [{"a": "1"}, {"b": "1"}],
            ("spec", "free", "a"): [1, True, {}, {"b": 1}, {"c": {"d": 1}}, [1]],
            ("spec", "unknown"): [1],
            ("status", "size"): [1, 2, "a"],
        },
    ),
)

_ITEM = samples.record(name=STRING, size=INTEGER) | {"required": ["name"]}
_SPEC = samples.record(
    size=INTEGER | {"default": 1, "minimum": 1},
    fixed=samples.ruled(STRING, "self == oldSelf"),
    items=samples.array(_ITEM, "map", "name"),
    tags=samples.array(STRING, "set"),
    plain=samples.array(STRING),
    whole=samples.mapping(STRING) | {"x-kubernetes-map-type": "atomic"},
    free={"type": "object"} | samples.ANYTHING,
)
CRD = {
    "metadata": {"name": f"widgets.{GROUP}"},
    "spec": {
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [
            samples.version(
                samples.record(spec=_SPEC, status=samples.record(size=INTEGER)),
                subresources={"status": {}},
            )
        ],
    },
}

"""Request bodies of built-in kinds: syntax, types, canonical form and unknown fields."""

from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.schema import samples
from e2e.conformance.cases.schema.samples import Json
from e2e.conformance.session import Session

_TRY = "configmaps?dryRun=All"
_YAML = "application/yaml"


def _named(members: str) -> bytes:
    return f'{{"metadata":{{"name":"a"}},{members}}}'.encode()


@case.table(
    {
        "cut-short": [b"", b"{", b'{"a":"b', b'{"a":[1,', b'{"a":tru'],
        "punctuation": [
            b"{}x",
            b'{"a":1,}',
            b'{"a" 1}',
            b'{"a":1 "b":2}',
            b'{"a":[1 2]}',
            b"{'a':1}",
        ],
        "literals": [b'{"a":nope}', b'{"a":True}', b'{"a":NaN}', b'{"a":"\\x"}', b'{"a":"\n"}'],
        "not-an-object": [b"[]", b'"a"', b"1", b"null", b"metadata: {name: a}"],
        "type-fields": [b'{"kind":1}', b'{"apiVersion":[]}', b'{"apiVersion":"a/b/c"}'],
        "other-kind": [_named('"kind":"Pod"'), _named('"kind":"Job","apiVersion":"batch/v1"')],
        "unknown-kind": [
            _named('"kind":"Foo"'),
            _named('"apiVersion":"v2"'),
            _named('"kind":"configmap"'),
        ],
        "odd-text": [
            _named('"data":{"a":"\\ud800 \\ud83d\\ude00 \\u0000"}'),
            b'{"metadata":{"name":"a"},"data":{"a":"\xff"}}',
        ],
        "nulls": [_named('"data":{"a":null},"binaryData":null,"immutable":null')],
        "empties": [
            b'{"metadata":{"name":"a","labels":{},"finalizers":[]},"data":{},"immutable":false}'
        ],
        "map-values": [
            _named(f'"data":{each}') for each in ('{"a":1}', '{"a":true}', '{"a":{}}', "[]", '"a"')
        ],
        "base64": [
            _named(f'"binaryData":{{"a":{each}}}')
            for each in (
                '"!"',
                '"YQ"',
                '"YQ="',
                '"YQ==YQ=="',
                '"Y\\nQ=="',
                '"YR=="',
                '"hello world"',
                '"abcde"',
                "[1]",
                "1",
                "null",
            )
        ],
        "wrong-case": [_named('"Data":{"a":"b"}'), b'{"Metadata":{"name":"a"}}'],
        "metadata-types": [
            b'{"metadata":1}',
            b'{"metadata":{"name":1}}',
            b'{"metadata":{"labels":{"a":1}}}',
            b'{"metadata":{"generation":1.0}}',
            b'{"metadata":{"uid":1}}',
        ],
    }
)
def case_json(s: Session, bodies: list[bytes]) -> None:
    for body in bodies:
        s.post(_TRY, body, pick=samples.content)


@case.table({level or "default": level for level in ("", "Ignore", "Warn", "Strict")})
def case_field_validation(s: Session, level: str) -> None:
    url = f"{_TRY}&fieldValidation={level}"
    s.post(url, b'{"metadata":{"name":"a","x":1},"y":{"z":1}}', pick=samples.content)
    s.post(url, _named('"data":{"a":"1"},"x":1,"data":{"b":"2","b":"3"}'), pick=samples.content)
    text = b"metadata: {name: a}\nz: 1\ndata: {a: b}\ndata: {c: d}\n"
    s.post(url, text, content_type=_YAML, pick=samples.content)


@case.table(
    {
        "scalars": [
            f"metadata: {{name: a}}\ndata: {{a: {each}}}"
            for each in ("1", "yes", "1:30", "2024-01-01", "~", "'1'")
        ],
        "anchors": ["metadata: {name: a, labels: &l {a: b}}\ndata: {<<: *l, 1: d}"],
        "documents": ["---\nmetadata: {name: a}\n---\nmetadata: {name: b}", "", "- a"],
        "syntax": ["a: [", "a: b: c", "a: 1\n b: 2", "a:\n\t- b", 'a: "b', "a: *b"],
    }
)
def case_yaml(s: Session, texts: list[str]) -> None:
    for text in texts:
        s.post(_TRY, text.encode(), content_type=_YAML, pick=samples.content)


def case_media_types(s: Session) -> None:
    for media in ("text/plain", "application/cbor", "application/json; charset=utf-8", "", "*/*"):
        s.post(_TRY, samples.config_map(), content_type=media, pick=samples.content)


def case_bad_protobuf(s: Session) -> None:
    for body in (b"", b"{}", b"k8s\0", b"k8s\0\x0a", b"k8s\0\x12\x02\x0a\x05"):
        s.post(_TRY, body, content_type="application/vnd.kubernetes.protobuf")


def _try_container(s: Session, members: Json, key: str) -> None:
    pod = {
        "metadata": {"name": "a"},
        "spec": {"containers": [{"name": "c", "image": "i"} | members]},
    }
    s.post("pods?dryRun=All", pod, pick=lambda pod: pod["spec"]["containers"][0].get(key))


@case.table(
    {
        "command": ("command", ["ls", [1], [None], []]),
        "env": (
            "env",
            [
                {},
                [1],
                [{"name": "A", "value": 1}],
                [{"name": "A", "value": True}],
                [{"name": "A", "value": "", "x": 1}],
            ],
        ),
        "ports": (
            "ports",
            [[{"containerPort": each}] for each in ("80", 80.5, 80.0, 2**31, 10**30)],
        ),
        "int-or-string": (
            "livenessProbe",
            [{"tcpSocket": {"port": each}} for each in (80, "http", 1.5, True, {"a": 1}, None)],
        ),
        "named-string": ("imagePullPolicy", [1, []]),
        "pointers": (
            "securityContext",
            [{}, None, {"runAsUser": 0, "privileged": False}, {"privileged": "true"}, []],
        ),
        "resource-list": ("resources", [None, {"limits": []}, {"limits": {}}, "a"]),
    }
)
def case_container(s: Session, row: tuple[str, list[Any]]) -> None:
    for value in row[1]:
        _try_container(s, {row[0]: value}, row[0])


@case.table(
    {
        "numbers": [1, 0.5, 1.10, 1000, 1e3, 1e-7, None],
        "respelled": ["0.1", "1000m", "1024Mi", "1.5Gi", "+1", " 1 ", "1e3", "12E2", "0Gi", "001"],
        "malformed": ["", "abc", "1 Gi", "1gb", "1GB", "1K", "1.2.3", True, {}],
    }
)
def case_quantities(s: Session, amounts: list[Any]) -> None:
    for amount in amounts:
        _try_container(s, {"resources": {"requests": {"memory": amount}}}, "resources")


@case.table(
    {
        "accepted": [
            "2020-01-02T03:04:05+02:00",
            "2020-01-02T03:04:05.999Z",
            "0001-01-01T00:00:00Z",
            None,
        ],
        "refused": [
            "",
            "x",
            "2020-01-02",
            "2020-01-02 03:04:05Z",
            "2020-01-02T03:04:05",
            "2020-13-02T03:04:05Z",
            "2020-02-30T03:04:05Z",
            "2020-01-02T24:04:05Z",
            "2020-01-02T03:04:05Zx",
            1,
        ],
    }
)
def case_times(s: Session, moments: list[Any]) -> None:
    for moment in moments:
        event = {
            "metadata": {"name": "a"},
            "involvedObject": {"namespace": s.namespace},
            "firstTimestamp": moment,
        }
        s.post("events?dryRun=All", event, pick=lambda event: event["firstTimestamp"])


def case_micro_times(s: Session) -> None:
    for moment in ("2020-01-02T03:04:05.000001+01:00", "2020-01-02T03:04:05Z"):
        lease = {"metadata": {"name": "a"}, "spec": {"renewTime": moment}}
        s.post("coordination.k8s.io/v1/leases?dryRun=All", lease, pick=samples.content)


def case_other_groups(s: Session) -> None:
    s.post("batch/v1/jobs", {"apiVersion": "v1", "kind": "Job"})
    s.post("batch/v1/jobs", {"apiVersion": "batch/v1beta1", "kind": "Job"})
    s.post("batch/v1/jobs", {"apiVersion": "v1", "kind": "Pod"})
    s.post("batch/v1/jobs", {"spec": {"template": {"spec": {"volumes": [{"emptyDir": 1}]}}}})
    s.post("events", {"apiVersion": "events.k8s.io/v1", "kind": "Event"})


@case.table(
    {
        "configmap": ("configmap", "a", "--from-literal=k=v", "--from-literal=empty="),
        "secret": ("secret", "generic", "a", "--from-literal=k=v"),
        "job": ("job", "a", "--image=i", "--", "echo", "hi"),
        "service": ("service", "clusterip", "a", "--tcp=80:http", "--clusterip=None"),
        "quota": ("quota", "a", "--hard=cpu=0.5,pods=2"),
        "deployment": ("deployment", "a", "--image=i", "--replicas=0", "--port=80"),
        "role": ("role", "a", "--verb=get,list", "--resource=pods"),
    }
)
def case_protobuf_from_kubectl(s: Session, arguments: tuple[str, ...]) -> None:
    s.kubectl("create", "--dry-run=server", "-o=jsonpath={.data}{.spec}{.rules}", *arguments)

"""Which fault of a body is named when it has several, and in what order its fields are reported."""

import itertools

from e2e.conformance import case, session
from e2e.conformance.cases.schema import samples
from e2e.conformance.cases.schema.samples import Json
from e2e.conformance.session import Session

_CONTAINER = {"name": "c", "image": "i"}
_BAD_QUANTITY: Json = {"resources": {"limits": {"cpu": "x"}}}
_BAD_PORT: Json = {"livenessProbe": {"tcpSocket": {"port": 1.5}}}
# Pairs of faults in a container. The types that decode themselves are quantities and ports.
_PAIRS: dict[str, tuple[Json, Json]] = {
    "types": ({"command": "ls"}, {"args": 1}),
    "type-and-quantity": ({"args": 1}, _BAD_QUANTITY),
    "quantity-and-type": (_BAD_QUANTITY, {"tty": "yes"}),
    "type-and-port": ({"args": 1}, _BAD_PORT),
    "quantity-and-port": (_BAD_QUANTITY, _BAD_PORT),
    "unknown-fields": ({"z": 1, "resources": {"y": 1, "x": 1}}, {"a": 1}),
}


def _pod(**container: object) -> Json:
    spec = {"containers": [_CONTAINER | container], "automountServiceAccountToken": False}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}


def _name(obj: Json) -> object:
    return obj["metadata"]["name"]


@case.table(_PAIRS)
def case_in_a_container(s: Session, pair: tuple[Json, Json]) -> None:
    s.quiet.post("pods", _pod())
    for first, second in itertools.permutations(pair):
        pod, url = _pod(**first, **second), "pods/a?dryRun=All"
        s.post("pods?dryRun=All", pod | {"metadata": {"name": "b"}}, pick=_name)
        for media in (session.MERGE_PATCH, session.STRATEGIC_PATCH):
            s.patch(url, {"spec": pod["spec"]}, content_type=media, pick=_name)
        step = {"op": "replace", "path": "/spec/containers/0", "value": _CONTAINER | first | second}
        s.patch(url, [step], content_type=session.JSON_PATCH, pick=_name)


@case.table(
    {
        "malformed-time": {"creationTimestamp": "x"},
        "time-of-wrong-type": {"creationTimestamp": 1},
        "other-type": {"annotations": []},
    }
)
def case_in_metadata(s: Session, fault: Json) -> None:
    widgets = samples.install(s, samples.ANYTHING)
    for path, obj in (("configmaps", samples.config_map()), (widgets, samples.widget(s, {}))):
        s.quiet.post(path, obj)
        for members in ({"labels": 1} | fault, fault | {"labels": 1}, {"generateName": 1} | fault):
            s.post(path, obj | {"metadata": members})
            s.patch(f"{path}/a", {"metadata": members})


def case_bytes_are_plain_values(s: Session) -> None:
    for members in itertools.permutations([("immutable", 1), ("data", {"a": "!"})]):
        s.post("secrets", dict(members))
    s.post("secrets", {"data": {"a": "!"}, "metadata": {"creationTimestamp": "x"}})


def case_repeated_key(s: Session) -> None:
    s.post("resourcequotas", b'{"spec":{"scopes":1},"spec":{"hard":{"a":"x","a":"1"}}}')


def case_in_an_apply(s: Session) -> None:
    for first, second in itertools.permutations([_BAD_PORT, _BAD_QUANTITY]):
        samples.apply(s, "pods/a", "m", _pod(**first, **second))
    samples.apply(s, "pods/a", "m", _pod(**_BAD_PORT))
    ports = [{"containerPort": 1.5}]
    samples.apply(s, "pods/a", "m", _pod(**_BAD_QUANTITY, ports=ports))


def case_in_a_schema(s: Session) -> None:
    faults: list[Json] = [
        {"additionalProperties": 1},
        {"items": {"type": 1}},
        {"items": {"type": 1, "additionalProperties": 1}},
        {"dependencies": {"a": [1]}},
        {"maximum": "a"},
    ]
    for fault in faults:
        s.post(samples.CRDS, samples.crd(s, samples.version({"description": 1} | fault)))

"""Paths, methods, media types, and requests that are malformed or too large."""

import yaml

from e2e.conformance import case
from e2e.conformance.cases.server import samples
from e2e.conformance.session import Session


@case.table(
    {
        "outside-the-api": ["/nope", "/apis/nope", "/apis/nope/v1", "/apis/nope/v1/things"],
        "version": ["/api/v2", "/api/v2/pods", "/apis/batch/v2", "/apis/batch/v2/jobs"],
        "resource": ["/api/v1/nope", "nope", "nope/a", "batch/v1/nope", "Pods", "po"],
        "scope": ["/api/v1/pods/a", "nodes", "nodes/a", "/apis/batch/v1/jobs/a"],
        "subresource": ["pods/a/nope", "pods/a/status/b", "configmaps/a/status", "pods/a/scale"],
        "object": ["pods/a", "pods/a/status", "batch/v1/jobs/a", "/api/v1/nodes/absent"],
        "namespace": ["/api/v1/namespaces/absent", "/api/v1/namespaces/absent/pods/a"],
        "odd-name": ["configmaps/A_b", "configmaps/a%20b", "configmaps/a%25b", "configmaps/%C3%A9"],
    }
)
def case_unknown(s: Session, paths: list[str]) -> None:
    for path in paths:
        s.get(path)


@case.table(
    {
        "collection": [("PUT", "configmaps"), ("PATCH", "configmaps"), ("OPTIONS", "configmaps")],
        "object": [
            ("POST", "configmaps/a"),
            ("POST", "pods/a/status"),
            ("DELETE", "pods/a/status"),
        ],
        "all-namespaces": [("POST", "/api/v1/configmaps"), ("DELETE", "/api/v1/configmaps")],
        "namespaces": [("DELETE", "/api/v1/namespaces")],
        "discovery": [("POST", "/api"), ("POST", "/api/v1"), ("POST", "/version")],
        "create-only": [("GET", "pods/a/binding"), ("GET", "pods/a/eviction"), ("GET", "bindings")],
        "log": [("POST", "pods/a/log")],
    }
)
def case_wrong_method(s: Session, requests: list[tuple[str, str]]) -> None:
    for method, path in requests:
        s.request(method, path, None if method == "GET" else {})


def case_trailing_slash(s: Session) -> None:
    s.post("secrets/", {"metadata": {"name": "a"}})
    s.get("secrets/")
    s.get("secrets/a/")


def case_wrong_token(s: Session) -> None:
    s.get("pods", headers={"Authorization": "Bearer wrong"})
    s.get("/version", headers={"Authorization": "Bearer wrong"})


def case_health_and_version(s: Session) -> None:
    for path in ("/healthz", "/livez", "/readyz", "/livez/ping", "/readyz/nope"):
        s.get(path)
    s.get("/version", pick=lambda v: [sorted(v), v["major"], v["minor"], v["gitVersion"]])


def case_probes_need_no_token(s: Session) -> None:
    for path in ("/healthz", "/livez", "/readyz"):
        s.get(path, headers={"Authorization": ""})


@case.table(
    {
        "anything": "*/*",
        "any-application": "application/*",
        "html": "text/html",
        "second-choice": "text/html, application/json",
        "protobuf-less-wanted": "application/vnd.kubernetes.protobuf;q=0.5, application/json",
        "unknown-view": "application/json;as=Nope;g=meta.k8s.io;v=v1",
        "unknown-view-first": "application/json;as=Nope;g=meta.k8s.io;v=v1,application/json",
    }
)
def case_accept(s: Session, accept: str) -> None:
    s.quiet.post("secrets", {"metadata": {"name": "a"}})
    s.get("secrets/a", headers={"Accept": accept})
    s.get("secrets", headers={"Accept": accept})


def case_yaml_answers(s: Session) -> None:
    accept = {"Accept": "application/yaml"}
    body = samples.config_map("a", managedFields=[{}])
    s.post("configmaps?dryRun=All", body, headers=accept, pick=yaml.safe_load)
    s.get("configmaps/absent", headers=accept)


@case.table(
    {
        "empty": b"",
        "cut-short": b'{"metadata": {"name": "a"',
        "not-json": b"hello",
        "array": b"[]",
        "null": b"null",
        "empty-object": b"{}",
        "two-documents": b'{"metadata":{"name":"a"}}{"metadata":{"name":"b"}}',
    }
)
def case_malformed_body(s: Session, body: bytes) -> None:
    s.post("secrets", body)
    s.put("secrets/a", body)
    s.get("secrets")


def case_media_types(s: Session) -> None:
    body = b'{"metadata":{"name":"a"}}'
    s.post("secrets", body, content_type="text/plain")
    s.post("secrets", body, content_type="application/x-www-form-urlencoded")
    s.post("secrets", body, content_type="application/json; charset=utf-8")
    s.put("secrets/a", body, content_type="application/merge-patch+json")
    s.patch("secrets/a", body, content_type="application/json")
    s.patch("secrets/absent", body, content_type="text/plain")
    s.delete("secrets/a", b"{}", content_type="text/plain")


def case_body_over_three_megabytes(s: Session) -> None:
    large = samples.config_map("a") | {"data": {"k": "x" * (3 << 20)}}
    s.post("configmaps", large)
    s.put("configmaps/a", large)
    s.patch("configmaps/a", large)
    s.get("configmaps/a")


@case.table({"fits": 1_500_000, "over-etcd": 1_700_000, "over-grpc": 2_500_000})
def case_large_custom_object(s: Session, size: int) -> None:
    widgets = samples.install_widgets(s)
    path = f"{widgets}/a"
    created = s.quiet.post(widgets, samples.widget(s, "a"))
    s.put(path, created | {"spec": "x" * size}, pick=samples.metadata)
    s.get(path, pick=lambda found: len(found.get("spec", "")))


def case_timeout_parameter(s: Session) -> None:
    s.get("secrets?timeout=30s")
    s.get("secrets?timeout=soon")


def case_unknown_parameters_are_ignored(s: Session) -> None:
    s.get("secrets?nope=1&pretty=true&watch=false&watch=true")

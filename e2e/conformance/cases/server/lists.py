"""Selectors, pages, resourceVersions, and the forms of an answer."""

import urllib.parse

from e2e.conformance import case
from e2e.conformance.cases.server import samples
from e2e.conformance.session import Session

_LABELS = {
    "a": {"tier": "web", "rank": "1"},
    "b": {"tier": "db", "rank": "2"},
    "c": {"tier": ""},
    "d": {"example.com/in": "notin"},
    "e": {},
}
_FAR_FUTURE = 10**15


def _create_five(s: Session) -> None:
    for name, labels in _LABELS.items():
        s.quiet.post("secrets", {"metadata": {"name": name, "labels": labels}})


def _select(s: Session, path: str, parameter: str, selectors: list[str]) -> None:
    for selector in selectors:
        s.get(f"{path}?{parameter}={urllib.parse.quote(selector)}", pick=samples.names)


def _as(kind: str, version: str = "v1") -> dict[str, str]:
    return {"Accept": f"application/json;as={kind};g=meta.k8s.io;v={version}"}


@case.table(
    {
        "equality": ["tier=web", "tier==web", "tier!=web", "tier=", "tier!=", " tier = web "],
        "sets": ["tier in (web,db)", "tier notin (web)", "tier in ()", "tier in (web,)"],
        "set-gaps": ["tier in (,)", "tier in (,web)", "tier in (web,,db)", "tier in (web,,)"],
        "existence": ["tier", "!tier", "! tier", "tier,!rank", "", " "],
        "numbers": ["rank>1", "rank<2", "tier>0", "rank>x", "rank>", "rank>-1", "rank>=1"],
        "several": ["tier=web,rank=1", "tier=web,tier=db", "tier,tier!=db,rank in (1,2)"],
        "keywords": ["example.com/in=notin", "in in (in)", "notin", "tier=in"],
        "bad-commas": [",", "tier,", ",tier", "tier,,rank", "tier rank"],
        "bad-operators": ["=web", "tier===web", "tier=!web", "!tier=web", "!", "tier~web", "!!a"],
        "bad-sets": [
            "tier in web",
            "tier in (web",
            "tier in (web db)",
            "tier in (",
            "tier in",
            "()",
        ],
        "bad-names": ["-a=b", "a=-b", "a/b/c=d", "a=b c", f"a={'x' * 64}", "a in (-,b)", "é=a"],
    }
)
def case_labels(s: Session, selectors: list[str]) -> None:
    _create_five(s)
    _select(s, "secrets", "labelSelector", selectors)


@case.table(
    {
        "name": ["metadata.name=a", "metadata.name==a", "metadata.name!=a", "metadata.name="],
        "namespace": ["metadata.namespace=default", "metadata.namespace!=default"],
        "several": ["metadata.name!=a,metadata.name!=b", "metadata.name=a,metadata.name=b", ",,"],
        "own-field": ["type=Opaque", "type!=Opaque"],
        "unknown": ["spec.nope=a", "metadata.uid=a", "metadata.name =a", "=a", "="],
        "malformed": ["metadata.name", "metadata.name in (a)", "metadata.name=a=b", r"type=\a"],
        "escapes": [r"metadata.name=a\,b", r"metadata.name!=a\=b", "metadata.name=a/b"],
    }
)
def case_fields(s: Session, selectors: list[str]) -> None:
    _create_five(s)
    _select(s, "secrets", "fieldSelector", selectors)


def case_fields_of_other_kinds(s: Session) -> None:
    s.quiet.post("pods", samples.pod("a"))
    _select(s, "pods", "fieldSelector", ["status.phase=Pending", "spec.nodeName=", "spec.a=b"])
    for path in ("configmaps", "batch/v1/jobs", "services", "events", "apps/v1/deployments"):
        _select(s, path, "fieldSelector", ["spec.a=b"])
    for path in ("/api/v1/nodes", "/api/v1/namespaces", samples.CRDS):
        _select(s, path, "fieldSelector", ["spec.a=b", "metadata.namespace=a"])


def case_across_namespaces(s: Session) -> None:
    s.quiet.post("secrets", {"metadata": {"name": "a", "labels": {"of": s.namespace}}})
    s.get(f"/api/v1/secrets?labelSelector=of%3D{s.namespace}")
    s.get(f"/api/v1/secrets?fieldSelector=metadata.namespace%3D{s.namespace}")


def case_order_is_by_name(s: Session) -> None:
    for name in ("b", "a.b", "a-b", "a10", "a2", "a"):
        s.quiet.post("secrets", {"metadata": {"name": name}})
    s.get("secrets", pick=samples.names)


@case.table(
    {
        "of-two": "limit=2",
        "exactly-all": "limit=5",
        "zero": "limit=0",
        "negative": "limit=-1",
        "selected": "limit=1&labelSelector=rank",
        "selected-by-field": "limit=2&fieldSelector=metadata.name!%3Db",
        "one-by-name": "limit=1&fieldSelector=metadata.name%3Db",
    }
)
def case_pages(s: Session, query: str) -> None:
    _create_five(s)
    page = s.get(f"secrets?{query}", pick=samples.names)
    while token := page["metadata"].get("continue"):
        page = s.get(f"secrets?{query}&continue={token}", pick=samples.names)


def case_pages_come_from_one_snapshot(s: Session) -> None:
    _create_five(s)
    first = s.get("secrets?limit=2")["metadata"]
    s.quiet.delete("secrets/c")
    s.quiet.patch("secrets/d", {"metadata": {"labels": None}})
    s.quiet.post("secrets", {"metadata": {"name": "f"}})
    rest = s.get(f"secrets?continue={first['continue']}")["metadata"]
    s.note("same version", rest["resourceVersion"] == first["resourceVersion"])


def case_continue_with_a_version(s: Session) -> None:
    _create_five(s)
    token = s.quiet.get("secrets?limit=2")["metadata"]["continue"]
    s.get(f"secrets?continue={token}&resourceVersion=1")
    s.get(f"secrets?continue={token}&resourceVersion=1&resourceVersionMatch=Exact")


def case_bad_continue_token(s: Session) -> None:
    for token in ("!", "abc", "e30", "a"):
        s.get(f"secrets?continue={token}")


def case_any_version_ignores_the_limit(s: Session) -> None:
    _create_five(s)
    s.wait("secrets?resourceVersion=0", lambda listed: len(listed["items"]) == len(_LABELS))
    s.get("secrets?limit=2&resourceVersion=0", pick=samples.names)


def case_past_version(s: Session) -> None:
    past = s.quiet.post("secrets", {"metadata": {"name": "a"}})["metadata"]["resourceVersion"]
    s.quiet.post("secrets", {"metadata": {"name": "b"}})
    s.wait_for_cache("secrets/b")
    for more in (
        "",
        "&limit=9",
        "&resourceVersionMatch=Exact",
        "&resourceVersionMatch=NotOlderThan",
    ):
        s.get(f"secrets?resourceVersion={past}{more}", pick=samples.names)
    s.get(f"secrets/b?resourceVersion={past}")


@case.table(
    {
        "limit": ["limit=x", "limit=", "limit=1.5", f"limit={10**20}"],
        "timeout": ["timeoutSeconds=x"],
        "version": ["resourceVersion=abc", "resourceVersion=-1", "resourceVersion=abc&limit=1"],
        "future": [f"resourceVersion={_FAR_FUTURE}"],
        "match": [
            "resourceVersionMatch=Exact",
            "resourceVersion=0&resourceVersionMatch=Exact",
            "resourceVersion=1&resourceVersionMatch=Nope",
        ],
        "initial-events": ["sendInitialEvents=true"],
    }
)
def case_bad_option(s: Session, queries: list[str]) -> None:
    for query in queries:
        s.get(f"secrets?{query}")


def case_get_with_a_bad_version(s: Session) -> None:
    s.quiet.post("secrets", {"metadata": {"name": "a"}})
    s.get("secrets/a?resourceVersion=abc")
    s.get(f"secrets/a?resourceVersion={_FAR_FUTURE}")


@case.table({name: name for name in ("Metadata", "Object", "None", "Nope")})
def case_table_includes(s: Session, part: str) -> None:
    s.quiet.post("secrets", {"metadata": {"name": "a"}})
    for path in ("secrets", "secrets/a"):
        s.get(
            f"{path}?includeObject={part}", headers=samples.TABLE, pick=samples.without_descriptions
        )


def case_table_pages_and_old_version(s: Session) -> None:
    s.get("secrets", headers=samples.TABLE, pick=samples.without_descriptions)
    _create_five(s)
    s.get("secrets?limit=1", headers=_as("Table", "v1beta1"), pick=samples.without_descriptions)
    s.get("secrets/absent", headers=samples.TABLE)


def case_table_of_writes(s: Session) -> None:
    body = {"metadata": {"name": "a"}}
    s.post("secrets", body, headers=samples.TABLE, pick=samples.without_descriptions)
    s.delete("secrets/a", headers=samples.TABLE)


@case.table({"one": "PartialObjectMetadata", "list": "PartialObjectMetadataList"})
def case_metadata_only(s: Session, kind: str) -> None:
    s.get("secrets", headers=_as(kind))
    s.quiet.post("secrets", {"metadata": {"name": "a"}, "stringData": {"k": "v"}})
    s.get("secrets", headers=_as(kind))
    s.get("secrets/a", headers=_as(kind))


def case_pages_across_namespaces(s: Session) -> None:
    for name in "ab":
        s.quiet.post("secrets", {"metadata": {"name": name, "labels": {"of": s.namespace}}})
    path = f"/api/v1/secrets?labelSelector=of%3D{s.namespace}"
    token = s.get(f"{path}&limit=1", pick=samples.names)["metadata"]["continue"]
    s.get(f"{path}&continue={token}", pick=samples.names)


def case_labels_and_fields_together(s: Session) -> None:
    _create_five(s)
    s.get("secrets?labelSelector=rank&fieldSelector=metadata.name!%3Da", pick=samples.names)
    s.get("secrets?labelSelector=rank&labelSelector=absent", pick=samples.names)
    s.get("secrets?labelSelector=tier+in+(web)", pick=samples.names)
    s.get("secrets?labelSelector=a;b", pick=samples.names)
    s.get("secrets?labelSelector=%zz", pick=samples.names)
    s.get("secrets/a?labelSelector=absent")

"""Watches: where they start, what they follow, and how they end.

Each names a resourceVersion. Without one the real server first waits for its cache to catch up
with etcd, which the pinned etcd cannot report, so that a write elsewhere makes the watch fail.
"""

from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.server import samples
from e2e.conformance.session import Session

_INITIAL = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan"


def _create(s: Session, name: str, **metadata: object) -> str:
    """Returns the resourceVersion, once the real server's cache has the object too."""
    created = s.quiet.post("secrets", {"metadata": {"name": name, **metadata}})
    s.wait_for_cache(f"secrets/{name}")
    return str(created["metadata"]["resourceVersion"])


def _label(s: Session, name: str, value: str | None) -> None:
    s.quiet.patch(f"secrets/{name}", {"metadata": {"labels": {"tier": value}}})


def case_starts_with_what_exists(s: Session) -> None:
    _create(s, "a")
    with s.watch("secrets?resourceVersion=0") as watch:
        watch.take(1)
        _create(s, "b")
        watch.take(1)


def case_resumes_after_a_version(s: Session) -> None:
    version = _create(s, "a")
    _label(s, "a", "web")
    _create(s, "b")
    s.quiet.delete("secrets/a")
    with s.watch(f"secrets?resourceVersion={version}") as watch:
        watch.take(3)


def case_resumes_after_a_list(s: Session) -> None:
    _create(s, "a")
    version = s.quiet.get("secrets")["metadata"]["resourceVersion"]
    with s.watch(f"secrets?resourceVersion={version}") as watch:
        _create(s, "b")
        watch.take(1)


def case_follows_a_label_in_and_out(s: Session) -> None:
    version = _create(s, "a")
    with s.watch(f"secrets?labelSelector=tier%3Dweb&resourceVersion={version}") as watch:
        for value in ("db", "web", "db", "web"):
            _label(s, "a", value)
        s.quiet.delete("secrets/a")
        watch.take(4)


def case_follows_a_field_in_and_out(s: Session) -> None:
    with s.watch("pods?fieldSelector=status.phase%3DRunning&resourceVersion=0") as watch:
        s.quiet.post("pods", samples.pod("a"))
        for phase in ("Running", "Succeeded"):
            s.quiet.patch("pods/a/status", {"status": {"phase": phase}})
        watch.take(2, pick=lambda event: [event["type"], event["object"]["status"]["phase"]])


def case_is_silent_about_writes_that_change_nothing(s: Session) -> None:
    version = _create(s, "a")
    with s.watch(f"secrets?resourceVersion={version}") as watch:
        s.quiet.patch("secrets/a", {})
        s.quiet.delete("secrets/a?dryRun=All")
        _create(s, "b")
        watch.take(1)


def case_finalized_deletion(s: Session) -> None:
    version = _create(s, "a", finalizers=[samples.HOLD])
    with s.watch(f"secrets?resourceVersion={version}") as watch:
        s.quiet.delete("secrets/a")
        s.patch("secrets/a", {"metadata": {"finalizers": None, "labels": {"a": "b"}}})
        watch.take(2)


def case_deletion_of_an_unscheduled_pod(s: Session) -> None:
    with s.watch("pods?resourceVersion=0") as watch:
        s.quiet.post("pods", samples.pod("a"))
        s.delete("pods/a", pick=samples.metadata)
        watch.take(3, pick=samples.brief)


def case_times_out(s: Session) -> None:
    _create(s, "a")
    with s.watch("secrets?timeoutSeconds=1&resourceVersion=0") as watch:
        watch.take()


def case_bookmark_before_the_timeout(s: Session) -> None:
    version = s.quiet.post("pods", samples.pod("a"))["metadata"]["resourceVersion"]
    query = f"timeoutSeconds=5&allowWatchBookmarks=true&resourceVersion={version}"
    with s.watch(f"pods?labelSelector=absent&{query}") as watch:
        s.quiet.post("pods", samples.pod("b"))
        watch.take(1)


def case_no_bookmark_without_news(s: Session) -> None:
    widgets = samples.install_widgets(s)
    version = s.quiet.post(widgets, samples.widget(s, "a"))["metadata"]["resourceVersion"]
    query = f"timeoutSeconds=3&allowWatchBookmarks=true&resourceVersion={version}"
    with s.watch(f"{widgets}?{query}") as watch:
        watch.take()


def case_old_spelling(s: Session) -> None:
    _create(s, "a")
    _create(s, "b")
    for path, count in (("secrets", 2), ("secrets/b", 1)):
        with s.watch(f"/api/v1/watch/namespaces/{s.namespace}/{path}?resourceVersion=0") as watch:
            watch.take(count, pick=(lambda event: event["type"]) if count > 1 else None)


def case_parameter_on_one_object_is_a_get(s: Session) -> None:
    _create(s, "a")
    s.get("secrets/a?watch=true")


def case_across_namespaces(s: Session) -> None:
    with s.watch(f"/api/v1/secrets?labelSelector=of%3D{s.namespace}&resourceVersion=0") as watch:
        _create(s, "a", labels={"of": s.namespace})
        watch.take(1)


def case_tables(s: Session) -> None:
    def pick(event: Any) -> object:
        columns = event["object"]["columnDefinitions"]
        return event["object"] | {"columnDefinitions": columns and [c["name"] for c in columns]}

    with s.watch("secrets?resourceVersion=0", headers=samples.TABLE) as watch:
        _create(s, "a")
        _create(s, "b")
        watch.take(2, pick=pick)


def case_metadata_only(s: Session) -> None:
    accept = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
    with s.watch("secrets?resourceVersion=0", headers=accept) as watch:
        _create(s, "a")
        watch.take(1)


def case_initial_events(s: Session) -> None:
    _create(s, "a")
    with s.watch(f"secrets?{_INITIAL}&resourceVersion=0") as watch:
        watch.take(1)


def case_end_of_initial_events(s: Session) -> None:
    with s.watch(f"secrets?{_INITIAL}&resourceVersion=0&allowWatchBookmarks=true") as watch:
        watch.take(1, pick=lambda event: event["type"])


def case_from_before_the_history(s: Session) -> None:
    widgets = samples.install_widgets(s)
    with s.watch(f"{widgets}?resourceVersion=1") as watch:
        watch.take()


def case_from_the_future_is_silent(s: Session) -> None:
    with s.watch(f"secrets?resourceVersion={10**15}&timeoutSeconds=1") as watch:
        _create(s, "a")
        watch.take()


@case.table(
    {
        "version": "resourceVersion=abc",
        "label": "labelSelector=a%3D%3D%3D",
        "field": "fieldSelector=a%3Db",
        "match-alone": "resourceVersion=1&resourceVersionMatch=NotOlderThan",
        "exact": "sendInitialEvents=true&resourceVersionMatch=Exact",
        "initial-events-alone": "sendInitialEvents=true",
    }
)
def case_bad_option(s: Session, query: str) -> None:
    s.get(f"secrets?watch=true&timeoutSeconds=1&{query}")


@case.table(
    {"one": "watch=1", "capital": "watch=True", "bare": "watch", "limit": "watch=1&limit=1"}
)
def case_spelling(s: Session, query: str) -> None:
    _create(s, "a")
    s.get(f"secrets?{query}&resourceVersion=0&timeoutSeconds=1")


def case_negative_timeout(s: Session) -> None:
    s.get("secrets?watch=true&resourceVersion=0&timeoutSeconds=-1")


def case_absent_namespace(s: Session) -> None:
    s.get("/api/v1/namespaces/absent/secrets?watch=true&resourceVersion=0&timeoutSeconds=1")


def case_yaml(s: Session) -> None:
    path = "secrets?watch=true&resourceVersion=0&timeoutSeconds=1"
    s.get(path, headers={"Accept": "application/yaml"})

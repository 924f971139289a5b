"""Objects that read otherwise than they were stored, so that writing them back is a change."""

import time

from e2e.conformance import case, session
from e2e.conformance.cases.schema import samples
from e2e.conformance.cases.schema.samples import Json
from e2e.conformance.session import Session


def _shown(obj: Json) -> Json:
    version = {key: obj["metadata"].get(key) for key in ("uid", "resourceVersion")}
    return samples.content_and_owners(obj) | version


def _write_nothing_twice(s: Session, path: str) -> None:
    s.patch(f"{path}?dryRun=All", {}, pick=_shown)
    s.patch(path, {}, pick=_shown)
    s.patch(path, {}, pick=_shown)


@case.table(
    {
        "empty-map": {"labels": {}},
        "empty-list": {"finalizers": []},
        "null": {"annotations": None},
        "null-value": {"labels": {"a": None}},
        "null-time": {"creationTimestamp": None},
        "empty-text": {"generateName": ""},
    }
)
def case_applied_to_custom_metadata(s: Session, members: Json) -> None:
    path = f"{samples.install(s, samples.ANYTHING, subresources={'status': {}})}/a"
    body = samples.widget(s, {}, metadata={"name": "a"} | members)
    for part in ("", "", "/status"):
        url = f"{path}{part}?fieldManager=m"
        for _ in range(2):
            s.patch(url, body, content_type=session.APPLY_PATCH, pick=_shown)
            s.wait_for_cache(path)
        _write_nothing_twice(s, path)


@case.table({"secret": ("secrets", "data"), "config-map": ("configmaps", "binaryData")})
def case_null_bytes(s: Session, row: tuple[str, str]) -> None:
    path, body = f"{row[0]}/a", {"metadata": {"name": "a"}, row[1]: {"a": None}}
    s.post(f"{row[0]}?dryRun=All", body, pick=_shown)
    s.post(row[0], body, pick=_shown)
    s.wait_for_cache(path)
    s.put(path, body, pick=_shown)
    _write_nothing_twice(s, path)
    s.put(f"{path}?fieldManager=m", body, pick=_shown)
    _write_nothing_twice(s, path)


def case_deleted_again(s: Session) -> None:
    s.quiet.post("secrets", {"metadata": {"name": "a", "finalizers": ["x.io/a"]}})
    s.delete("secrets/a", pick=_shown)
    s.patch(
        "secrets/a",
        [{"op": "add", "path": "/data", "value": {"a": None}}],
        content_type=session.JSON_PATCH,
        pick=_shown,
    )
    for _ in range(2):
        s.delete("secrets/a", pick=_shown)


def case_last_write_is_answered_as_sent(s: Session) -> None:
    held = {"name": "a", "finalizers": ["x.io/a"]}
    s.quiet.post("secrets", {"metadata": held})
    s.quiet.delete("secrets/a")
    s.put("secrets/a", {"metadata": {"name": "a"}, "data": {"a": None}}, pick=_shown)
    path = f"{samples.install(s, samples.ANYTHING)}/a"
    samples.apply(s, path, "m", samples.widget(s, {}, metadata=held))
    s.quiet.delete(path)
    released = held | {"finalizers": [], "labels": {"a": None}, "annotations": {}}
    samples.apply(s, path, "m", samples.widget(s, {}, metadata=released))


@case.table({"unlabelled": (None, None), "own": ({"a": "1"}, None), "template": (None, {"a": "1"})})
def case_job_labels(s: Session, labels: tuple[Json | None, Json | None]) -> None:
    pod = {"containers": [{"name": "c", "image": "i"}], "restartPolicy": "Never"}
    template = {"metadata": {"labels": labels[1]}, "spec": pod}
    spec = {"managedBy": "x.io/nobody", "template": template}
    job = {"metadata": {"name": "a", "labels": labels[0]}, "spec": spec}
    s.post("batch/v1/jobs?dryRun=All", job, pick=lambda got: got["metadata"].get("labels"))
    s.post("batch/v1/jobs", job, pick=lambda got: got["metadata"])
    for _ in range(2):
        s.patch("batch/v1/jobs/a?fieldManager=m", {}, pick=lambda got: got["metadata"])


def case_reapplied_in_a_later_second(s: Session) -> None:
    """An empty list renews its applier's time, which is a change only if the managers swap."""
    body = samples.config_map(metadata={"name": "a", "finalizers": []}, data={"a": "1"})
    for manager, pause in (("m", 0), ("n", 0), ("n", 1), ("m", 1.1)):
        time.sleep(pause)
        url = f"configmaps/a?fieldManager={manager}"
        s.patch(url, body, content_type=session.APPLY_PATCH, pick=_shown)


def case_default_added_later(s: Session) -> None:
    widgets = samples.install(s, samples.record(size=samples.INTEGER))
    s.post(widgets, samples.widget(s, {}), pick=_shown)
    spec = samples.record(size=samples.INTEGER | {"default": 1})
    versions = [samples.version(samples.record(spec=spec))]
    s.quiet.patch(f"{samples.CRDS}/widgets.{s.group}", {"spec": {"versions": versions}})
    s.wait(f"{widgets}/a", lambda got: got["spec"])
    _write_nothing_twice(s, f"{widgets}/a")

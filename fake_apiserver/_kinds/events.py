"""The strategies of Events, which two API groups spell differently."""

from collections.abc import Mapping, Sequence

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Column

_CORE_KEYS = {
    "regarding": "involvedObject",
    "note": "message",
    "reportingController": "reportingComponent",
    "deprecatedSource": "source",
    "deprecatedFirstTimestamp": "firstTimestamp",
    "deprecatedLastTimestamp": "lastTimestamp",
    "deprecatedCount": "count",
}
_NEWER_KEYS = {core: newer for newer, core in _CORE_KEYS.items()}
_REPORTER_KEYS = ("reportingComponent", "reportingInstance")
_REFERENCE_KEYS = ("kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath")
_LENGTH_LIMITS = {"reportingInstance": 128, "action": 128, "reason": 128, "message": 1024}


class Events(base.BuiltIn):
    columns = (
        *map(Column, ("Last Seen", "Type", "Reason", "Object")),
        Column("Subobject", priority=1),
        Column("Source", priority=1),
        Column("Message"),
        Column("First Seen", priority=1),
        Column("Count", priority=1),
        Column("Name", format="name", priority=1),
    )

    def name_problems(self, name: str, *, prefix: bool) -> Sequence[str]:
        return names.path_segment(name, prefix=prefix)

    def check(self, obj: Object) -> checks.Errors:
        return _check(obj, reporter_path="reportingComponent")

    def selectable_fields(self, obj: Object) -> Mapping[str, str]:
        about, reporter = obj.get("involvedObject", {}), obj.get("reportingComponent", "")
        return {
            "involvedObject.kind": about.get("kind", ""),
            "involvedObject.namespace": about.get("namespace", ""),
            "involvedObject.name": about.get("name", ""),
            "involvedObject.uid": about.get("uid", ""),
            "involvedObject.apiVersion": about.get("apiVersion", ""),
            "involvedObject.resourceVersion": about.get("resourceVersion", ""),
            "involvedObject.fieldPath": about.get("fieldPath", ""),
            "reason": obj.get("reason", ""),
            "reportingComponent": reporter,
            "source": obj.get("source", {}).get("component") or reporter,
            "type": obj.get("type", ""),
        }

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        about, source, series = obj["involvedObject"], obj.get("source", {}), obj.get("series", {})
        first = obj.get("firstTimestamp") or obj.get("eventTime")
        last = series.get("lastObservedTime") or obj.get("lastTimestamp") or first
        reporter = source.get("component") or obj.get("reportingComponent", "")
        instance = source.get("host") or obj.get("reportingInstance")
        return (
            tables.since(last, now),
            obj.get("type", ""),
            obj.get("reason", ""),
            about.get("kind", "").lower() + (f"/{about['name']}" if "name" in about else ""),
            about.get("fieldPath", ""),
            f"{reporter}, {instance}" if instance else reporter,
            obj.get("message", "").strip(),
            tables.since(first, now),
            series.get("count", 0) if series else obj.get("count", 1),
            base.name_of(obj),
        )


class NewerEvents(Events):
    """Events in the group events.k8s.io, which is stricter."""

    def name_problems(self, name: str, *, prefix: bool) -> Sequence[str]:
        return names.dns_subdomain(name, prefix=prefix)

    def check(self, obj: Object) -> checks.Errors:
        event = self.to_stored(obj)
        yield from _check(event, reporter_path="reportingController")
        yield from _series(event)
        yield from checks.present(event, "", "eventTime")
        if event.get("type") not in ("Normal", "Warning"):
            yield fields.invalid("type", "", f"has invalid value: {event.get('type', '')}")
        for key in filter(event.get, ("firstTimestamp", "lastTimestamp", "count", "source")):
            yield fields.invalid(key, "", "needs to be unset")

    def check_update(self, obj: Object, old: Object) -> checks.Errors:
        event, before = self.to_stored(obj), self.to_stored(old)
        yield from _check(event, reporter_path="reportingController")
        if event.get("series") != before.get("series"):
            yield from _series(event)
        fixed = (
            *("involvedObject", "reason", "message", "source", "firstTimestamp", "lastTimestamp"),
            *("count", "reason", "type", "eventTime", "action", "related"),
        )
        yield from checks.unchanged(event, before, "", *fixed)
        yield from checks.unchanged(obj, old, "", "reportingController", "reportingInstance")

    def selectable_fields(self, obj: Object) -> Mapping[str, str]:
        about = obj.get("regarding", {})
        return {f"regarding.{key}": about.get(key, "") for key in _REFERENCE_KEYS} | {
            key: obj.get(key, "") for key in ("reason", "reportingController", "type")
        }

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return super().cells(self.to_stored(obj), now)

    def to_stored(self, obj: Object) -> Object:
        event = {_CORE_KEYS.get(key, key): value for key, value in obj.items()}
        return event | {key: event.get(key, "") for key in _REPORTER_KEYS}

    def from_stored(self, obj: Object) -> Object:
        return {_NEWER_KEYS.get(key, key): value for key, value in obj.items() if value != ""}


def _check(event: Object, *, reporter_path: str) -> checks.Errors:
    namespace, about = event["metadata"]["namespace"], event["involvedObject"].get("namespace", "")
    if event.get("eventTime"):
        is_at_home = about or namespace in ("default", "kube-system")
    else:
        is_at_home = namespace == (about or "default")
    if not is_at_home:
        yield fields.invalid("involvedObject.namespace", about, "does not match event.namespace")
    if not event.get("eventTime"):
        return
    if not (reporter := event.get("reportingComponent", "")):
        yield fields.required(reporter_path)
    yield from checks.named(reporter_path, reporter, names.qualified_name)
    for key, limit in _LENGTH_LIMITS.items():
        if key != "message":
            yield from checks.present(event, "", key)
        if len(event.get(key, "").encode()) > limit:
            yield fields.invalid(key, "", f"can have at most {limit} characters")


def _series(event: Object) -> checks.Errors:
    if "series" in event:
        if event["series"].get("count", 0) < 2:
            yield fields.invalid("series.count", "", "should be at least 2")
        yield from checks.present(event["series"], "series", "lastObservedTime")

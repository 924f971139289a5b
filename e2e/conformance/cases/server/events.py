"""Events are one collection, served in two API groups."""

from e2e.conformance.cases.server import samples
from e2e.conformance.session import Session

_NEW = "events.k8s.io/v1/events"


def _core_event(s: Session) -> samples.Object:
    return {
        "metadata": {"name": "a"},
        "involvedObject": {"kind": "Pod", "namespace": s.namespace, "name": "p"},
        "reason": "Pulled",
        "message": "It is here.",
        "type": "Normal",
        "count": 2,
        "source": {"component": "kubelet"},
        "firstTimestamp": "2001-02-03T04:05:06Z",
    }


def _new_event(s: Session) -> samples.Object:
    return {
        "metadata": {"name": "b"},
        "regarding": {"kind": "Pod", "namespace": s.namespace, "name": "q"},
        "eventTime": "2001-02-03T04:05:06.000007Z",
        "reportingController": "example.com/me",
        "reportingInstance": "one",
        "action": "Look",
        "reason": "Seen",
        "note": "It is there.",
        "type": "Warning",
    }


def case_written_in_one_group_and_read_in_the_other(s: Session) -> None:
    s.post("events", _core_event(s))
    s.post(_NEW, _new_event(s))
    s.get(f"{_NEW}/a")
    s.get("events/b")
    s.get("events")
    s.get(_NEW)
    s.post(_NEW, _new_event(s) | {"metadata": {"name": "a"}})


def case_watched_and_deleted_across_groups(s: Session) -> None:
    with s.watch(f"{_NEW}?resourceVersion=0") as watch:
        s.quiet.post("events", _core_event(s))
        s.patch(f"{_NEW}/a", {"metadata": {"labels": {"a": "b"}}})
        s.delete(f"{_NEW}/a", {"propagationPolicy": "Foreground"})
        watch.take(3)
    s.get(f"{_NEW}/a")


def case_selected_by_field(s: Session) -> None:
    s.quiet.post("events", _core_event(s))
    s.quiet.post(_NEW, _new_event(s))
    for selector in ("involvedObject.name%3Dp", "type%3DWarning", "regarding.name%3Dp"):
        for path in ("events", _NEW):
            s.get(f"{path}?fieldSelector={selector}", pick=samples.names)

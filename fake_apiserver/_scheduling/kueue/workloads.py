"""Reads a Workload, and builds its status after an admission, an eviction or a hold."""

import collections
import functools
from collections.abc import Mapping
from fractions import Fraction

from fake_apiserver._accounting import pod_resources
from fake_apiserver._machinery import conditions, objects, quantities
from fake_apiserver._machinery.objects import Object

# Amounts by flavor and resource.
Usage = dict[tuple[str, str], Fraction]


class Workload:
    """One revision of a Workload."""

    def __init__(self, obj: Object) -> None:
        self.obj = obj
        self.spec: Object = obj.get("spec", {})
        self.status: Object = obj.get("status", {})
        self.uid: str = obj["metadata"]["uid"]
        self.created_at = objects.parse_time(obj["metadata"]["creationTimestamp"])
        self.priority: int = self.spec.get("priority", 0)
        self.is_active: bool = self.spec.get("active", True)
        self.is_finished = conditions.holds(self.status, "Finished")
        self.is_evicted = conditions.holds(self.status, "Evicted")
        # The queue whose quota it holds.
        self.admitted_by: str | None = self.status.get("admission", {}).get("clusterQueue")

    @functools.cached_property
    def usage(self) -> Usage:
        usage: Usage = collections.defaultdict(Fraction)
        for entry in self.status.get("admission", {}).get("podSetAssignments", ()):
            for name, flavor in entry["flavors"].items():
                usage[flavor, name] += quantities.parse(entry["resourceUsage"][name])
        return dict(usage)

    def since(self, condition_type: str) -> float:
        stamp = conditions.find(self.status, condition_type).get("lastTransitionTime")
        return objects.parse_time(stamp) if stamp else self.created_at

    def reason_and_message(self, condition_type: str) -> tuple[str, str]:
        condition = conditions.find(self.status, condition_type)
        return condition.get("reason", ""), condition.get("message", "")

    def evictions(self, reason: str) -> int:
        stats = self.status.get("schedulingStats", {}).get("evictions", ())
        return sum(each["count"] for each in stats if each["reason"] == reason)


def requests_of(pod_set: Object) -> dict[str, Fraction]:
    """Returns what all the pods of a set ask for. A limit stands for a request that is missing."""
    spec = objects.clone(pod_set.get("template", {}).get("spec", {}))
    for container in (*spec.setdefault("containers", []), *spec.get("initContainers", ())):
        declared = container.setdefault("resources", {})
        amounts = declared.get("limits", {}) | declared.get("requests", {})
        declared["requests"] = {name: str(amount) for name, amount in amounts.items()}
    each = {name: quantities.parse(text) for name, text in pod_resources.requests(spec).items()}
    return {name: amount * pod_set.get("count", 1) for name, amount in each.items() if amount}


def with_conditions(status: Object, now: float, **changes: tuple[bool, str, str]) -> Object:
    """Returns `status` with these conditions, each given as its value, reason and message."""
    for name, (value, reason, message) in changes.items():
        status = conditions.put(status, conditions.build(status, name, value, now, reason, message))
    return status


def admitted(workload: Workload, admission: Mapping[str, object], now: float) -> Object:
    changes = {
        "QuotaReserved": (
            True,
            "QuotaReserved",
            f"Quota reserved in ClusterQueue {admission['clusterQueue']}",
        ),
        "Admitted": (True, "Admitted", "The workload is admitted"),
    }
    for name in ("Evicted", "Preempted"):
        if conditions.holds(workload.status, name):
            changes[name] = (
                False,
                "QuotaReserved",
                f"Previously: {workload.reason_and_message(name)[1]}",
            )
    return with_conditions(workload.status | {"admission": admission}, now, **changes)


def evicted(workload: Workload, reason: str, message: str, now: float) -> Object:
    """It keeps its quota until its job has stopped."""
    stats = workload.status.get("schedulingStats", {}).get("evictions", ())
    others = [each for each in stats if each["reason"] != reason]
    count = {"reason": reason, "underlyingCause": "", "count": workload.evictions(reason) + 1}
    status = workload.status | {"schedulingStats": {"evictions": [*others, count]}}
    return with_conditions(status, now, Evicted=(True, reason, message))


def held(status: Object, reason: str, message: str, now: float) -> Object:
    return with_conditions(
        {key: value for key, value in status.items() if key != "admission"},
        now,
        QuotaReserved=(False, reason, message),
        Admitted=(False, "NoReservation", "The workload has no reservation"),
    )


def released(workload: Workload, now: float) -> Object:
    reason, message = workload.reason_and_message("Evicted")
    status = held(workload.status, reason, message, now)
    return with_conditions(status, now, Requeued=(reason == "Preempted", reason, message))

"""Which flavors a Workload gets, and whom it preempts. Nothing here does I/O."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction

from fake_apiserver._machinery import objects, quantities
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import placement
from fake_apiserver._scheduling.kueue import workloads
from fake_apiserver._scheduling.kueue.workloads import Usage, Workload

_Slot = tuple[str, str]  # A flavor and a resource.
# Why a Workload is not admitted, from none at all to the most hopeless.
_GRAVITY = ("", "WaitingForQuota", "ExceedsMaxQuota", "NoMatchingFlavor")


class ClusterQueue:
    """With `is_lenient`, a resource that it does not cover is unlimited, and not unavailable."""

    def __init__(self, obj: Object, *, is_lenient: bool = False) -> None:
        self.name: str = obj["metadata"]["name"]
        self.spec: Object = obj.get("spec", {})
        self.is_lenient = is_lenient
        self.is_deleting = objects.is_deleting(obj)
        self.cohort: str | None = self.spec.get("cohortName") or self.spec.get("cohort")
        self.groups: Sequence[Object] = self.spec.get("resourceGroups", ())
        self._quotas = {
            (flavor["name"], quota["name"]): quota
            for group in self.groups
            for flavor in group["flavors"]
            for quota in flavor["resources"]
        }

    @property
    def flavors(self) -> list[str]:
        return [flavor["name"] for group in self.groups for flavor in group["flavors"]]

    def amount(self, slot: _Slot, field: str) -> Fraction | None:
        text = self._quotas.get(slot, {}).get(field)
        return None if text is None else quantities.parse(str(text))

    def nominal(self, slot: _Slot) -> Fraction:
        return self.amount(slot, "nominalQuota") or Fraction()

    def guaranteed(self, slot: _Slot) -> Fraction:
        """Returns the part of its quota that it never lends."""
        limit = self.amount(slot, "lendingLimit")
        return Fraction() if limit is None else max(self.nominal(slot) - limit, Fraction())

    def spell(self, slot: _Slot, amount: Fraction) -> str:
        like = self._quotas.get(slot, {}).get("nominalQuota", "")
        return quantities.spell(amount, like=str(like))


@dataclasses.dataclass
class Assignment:
    """The flavors of each pod set; or, with `reason`, why there are none."""

    pod_sets: list[Object] = dataclasses.field(default_factory=list)
    usage: Usage = dataclasses.field(default_factory=lambda: collections.defaultdict(Fraction))
    borrows: bool = False
    reason: str = ""
    message: str = ""


class Ledger:
    """The queues, and the Workloads that hold their quota."""

    def __init__(
        self,
        queues: Mapping[str, ClusterQueue],
        flavors: Mapping[str, Object],
        admitted: Iterable[Workload],
    ) -> None:
        self.queues = queues
        self.flavors = flavors
        self._admitted = [each for each in admitted if each.admitted_by in queues]
        self._used: dict[tuple[str | None, _Slot], Fraction] = collections.defaultdict(Fraction)
        for workload in self._admitted:
            self.charge(workload.admitted_by, workload.usage)

    def charge(self, queue: str | None, usage: Usage, sign: int = 1) -> None:
        for slot, amount in usage.items():
            self._used[queue, slot] += sign * amount

    def assign(self, workload: Workload, queue: ClusterQueue) -> Assignment:
        """Gives each pod set, for each group of resources, the first flavor that has room."""
        result, complaints = Assignment(), []
        for pod_set in workload.spec.get("podSets", ()):
            if faults := self._assign_pod_set(pod_set, queue, result):
                name = pod_set.get("name", "main")
                complaints.append(f"couldn't assign flavors to pod set {name}: {', '.join(faults)}")
                if result.reason != "WaitingForQuota":
                    break
        result.message = "; ".join(complaints)
        result.borrows = any(
            self._used[queue.name, slot] + amount > queue.nominal(slot)
            for slot, amount in result.usage.items()
        )
        return result

    def victims(self, workload: Workload, queue: ClusterQueue) -> list[Workload]:
        """Returns as few as will make room, or none if that cannot be done."""

        def fits() -> bool:
            assignment = self.assign(workload, queue)
            is_reclaiming = any(each.admitted_by != queue.name for each in chosen)
            return not assignment.reason and not (is_reclaiming and assignment.borrows)

        chosen: list[Workload] = []
        for candidate in self._candidates(workload, queue):
            if candidate.admitted_by == queue.name or self._is_borrowing(candidate):
                chosen.append(candidate)
                self.charge(candidate.admitted_by, candidate.usage, -1)
                if fits():
                    break
        is_enough = bool(chosen) and fits()
        for spared in chosen[-2::-1] if is_enough else ():
            self.charge(spared.admitted_by, spared.usage)
            if fits():
                chosen.remove(spared)
            else:
                self.charge(spared.admitted_by, spared.usage, -1)
        for victim in chosen:
            self.charge(victim.admitted_by, victim.usage)
        return chosen if is_enough else []

    def _assign_pod_set(
        self, pod_set: Object, queue: ClusterQueue, result: Assignment
    ) -> list[str]:
        """Adds to `result`, and returns what stands in the way."""
        requests, chosen, faults = workloads.requests_of(pod_set), {}, []
        covered = {name for group in queue.groups for name in group["coveredResources"]}
        if "pods" in covered:
            requests["pods"] = Fraction(pod_set.get("count", 1))
        if not queue.is_lenient and (missing := sorted(requests.keys() - covered)):
            result.reason = "NoMatchingFlavor"
            return [f"resource {missing[0]} unavailable in ClusterQueue"]
        for group in queue.groups:
            wanted = {
                name: requests[name] for name in group["coveredResources"] if name in requests
            }
            objections = {
                flavor["name"]: self._objections(pod_set, queue, flavor["name"], wanted, result)
                for flavor in (group["flavors"] if wanted else ())
            }
            if not objections:
                continue
            flavor = min(objections, key=lambda name: _GRAVITY.index(objections[name][0]))
            if reason := objections[flavor][0]:
                result.reason = max(reason, result.reason, key=_GRAVITY.index)
                faults += [text for _, texts in objections.values() for text in texts]
            for name, amount in wanted.items():
                chosen[name] = flavor
                result.usage[flavor, name] += amount
        used = {
            name: queue.spell((flavor, name), requests[name]) for name, flavor in chosen.items()
        }
        entry = {"name": pod_set.get("name", "main"), "count": pod_set.get("count", 1)}
        result.pod_sets.append(entry | {"flavors": chosen, "resourceUsage": used})
        return faults

    def _objections(
        self,
        pod_set: Object,
        queue: ClusterQueue,
        flavor: str,
        wanted: Mapping[str, Fraction],
        so_far: Assignment,
    ) -> tuple[str, list[str]]:
        """Returns the gravest reason against a flavor, and a message for each."""
        pod_spec = pod_set.get("template", {}).get("spec", {})
        if mismatch := _mismatch(pod_spec, flavor, self.flavors[flavor].get("spec", {})):
            return "NoMatchingFlavor", [mismatch]
        reason, texts = "", []
        for name, amount in wanted.items():
            slot = flavor, name
            before = so_far.usage.get(slot, Fraction())
            most = self._room(queue, slot, lambda _queue, _slot: Fraction())
            free = self._room(queue, slot, lambda other, slot: self._used[other.name, slot])
            if before + amount > most:
                reason = "ExceedsMaxQuota"
                a, b, c = (queue.spell(slot, each) for each in (before, amount, most))
                texts.append(
                    f"insufficient quota for {name} in flavor {flavor}, previously considered "
                    f"podsets requests ({a}) + current podset request ({b}) "
                    f"> maximum capacity ({c})"
                )
            elif before + amount > free:
                reason = reason or "WaitingForQuota"
                short = queue.spell(slot, before + amount - max(free, Fraction()))
                texts.append(
                    f"insufficient unused quota for {name} in flavor {flavor}, {short} more needed"
                )
        return reason, texts

    def _room(
        self, queue: ClusterQueue, slot: _Slot, used: Callable[[ClusterQueue, _Slot], Fraction]
    ) -> Fraction:
        """Returns what is left of a queue's own quota, with what its cohort can lend."""
        own = queue.nominal(slot) - used(queue, slot)
        if not queue.cohort:
            return own
        cohort = (each for each in self.queues.values() if each.cohort == queue.cohort)
        pool = sum(q.nominal(slot) - max(used(q, slot), q.guaranteed(slot)) for q in cohort)
        room = max(queue.guaranteed(slot) - used(queue, slot), Fraction()) + pool
        limit = queue.amount(slot, "borrowingLimit")
        return room if limit is None else min(room, own + limit)

    def _candidates(self, workload: Workload, queue: ClusterQueue) -> list[Workload]:
        """Those that are leaving come first, then other queues', the lowest and the newest."""
        policies = queue.spec.get("preemption", {})

        def may_preempt(other: Workload) -> bool:
            is_own = other.admitted_by == queue.name
            if not is_own and self.queues[other.admitted_by or ""].cohort != (queue.cohort or ""):
                return False
            policy = policies.get(
                "withinClusterQueue" if is_own else "reclaimWithinCohort", "Never"
            )
            if policy == "LowerOrNewerEqualPriority" and other.priority == workload.priority:
                return other.created_at > workload.created_at
            return policy == "Any" or (policy != "Never" and other.priority < workload.priority)

        return sorted(
            filter(may_preempt, self._admitted),
            key=lambda each: (
                not each.is_evicted,
                each.admitted_by == queue.name,
                each.priority,
                -each.since("QuotaReserved"),
            ),
        )

    def _is_borrowing(self, workload: Workload) -> bool:
        queue = self.queues[workload.admitted_by or ""]
        return any(self._used[queue.name, slot] > queue.nominal(slot) for slot in workload.usage)


def _mismatch(pod_spec: Object, name: str, flavor: Object) -> str | None:
    tolerations = [*pod_spec.get("tolerations", ()), *flavor.get("tolerations", ())]
    for taint in flavor.get("nodeTaints", ()):
        is_tolerated = any(placement.tolerates(each, taint) for each in tolerations)
        if taint["effect"] != "PreferNoSchedule" and not is_tolerated:
            return f"untolerated taint {taint['key']} in flavor {name}"
    if not _may_run_on(pod_spec, flavor.get("nodeLabels", {})):
        return f"flavor {name} doesn't match node affinity"
    return None


def _may_run_on(pod_spec: Object, labels: Mapping[str, str]) -> bool:
    """Only the labels that the flavor sets count, as its nodes may have any others."""
    selector = pod_spec.get("nodeSelector", {})
    if any(labels.get(key, value) != value for key, value in selector.items()):
        return False
    required = pod_spec.get("affinity", {}).get("nodeAffinity", {}).get(placement.REQUIRED, {})
    return any(
        all(
            placement.holds(each, labels[each["key"]])
            for each in term.get("matchExpressions") or ()
            if each["key"] in labels
        )
        for term in required.get("nodeSelectorTerms") or [{}]
    )

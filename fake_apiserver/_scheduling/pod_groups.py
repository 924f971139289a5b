"""How Volcano and scheduler-plugins each report on a gang."""

import dataclasses
from collections.abc import Mapping
from typing import Protocol

from fake_apiserver._machinery.objects import Object
from fake_apiserver._scheduling import refusals


@dataclasses.dataclass(frozen=True)
class GangState:
    """The outcome of one attempt to schedule a gang.

    Attributes:
        placed: How many of its pods have a node, and count towards the `needed`.
        counts: Its pods by phase, where one that is pending on a node is "Bound", and one that
            no longer counts because it is being deleted is "Releasing".
        is_admitted: The cluster as a whole has the group's `minResources`.
        shortage: The objections of the nodes to the first pod that did not fit.
        placeable: How many pending pods had found a node by then.
    """

    needed: int
    placed: int
    counts: Mapping[str, int]
    is_admitted: bool
    shortage: Mapping[str, int] | None = None
    placeable: int = 0

    @property
    def pending(self) -> int:
        return self.counts.get("Pending", 0)

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def members(self) -> int:
        """The pods that count towards the `needed`, or will once they have a node."""
        return self.placed + self.pending

    @property
    def is_placed(self) -> bool:
        return self.placed >= self.needed


class GangReporter(Protocol):
    """What one gang scheduler writes in a PodGroup's status and in its pods' Events.

    Attributes:
        preempts: It evicts pods of lower priority, as it is set up by default.
        placed_phases: Those in which a pod that has a node counts towards the gang's minimums.
        counts_terminating_pods: Such a pod still counts while it is being deleted.
    """

    preempts: bool
    placed_phases: frozenset[str]
    counts_terminating_pods: bool

    def phase(self, state: GangState) -> str: ...

    def condition(self, state: GangState) -> Object | None:
        """Returns the PodGroup's condition, less its time."""

    def refusal(self, pod: Object, state: GangState, nodes: int) -> str:
        """Returns the message for a pod that is held back."""


class Volcano:
    preempts = False
    placed_phases = frozenset({"Bound", "Running", "Succeeded"})
    counts_terminating_pods = False

    def phase(self, state: GangState) -> str:
        if state.is_placed and state.members:
            return "Completed" if state.counts.get("Succeeded") == state.members else "Running"
        return "Inqueue" if state.is_admitted else "Pending"

    def condition(self, state: GangState) -> Object | None:
        if state.is_placed:
            reason = "tasks in gang are ready to be scheduled"
            return {"type": "Scheduled", "status": "True", "reason": reason}
        return {
            "type": "Unschedulable",
            "status": "True",
            "reason": "NotEnoughResources",
            "message": _summary(state),
        }

    def refusal(self, pod: Object, state: GangState, nodes: int) -> str:
        if state.shortage is None:
            return _summary(state)
        return f"0/{nodes} nodes are unavailable: {refusals.histogram(state.shortage)}."


class Coscheduling:
    preempts = True
    # kube-scheduler watches no pod that has ended. The controller that sets the phase sees all.
    placed_phases = frozenset({"Bound", "Running", "Unknown"})
    counts_terminating_pods = True

    def phase(self, state: GangState) -> str:
        running, succeeded, failed = (
            state.counts.get(phase, 0) for phase in ("Running", "Succeeded", "Failed")
        )
        if state.total < state.needed:
            return "Pending"
        if succeeded >= state.needed:
            return "Finished"
        if failed and failed + running + succeeded >= state.needed:
            return "Failed"
        return "Running" if running + succeeded >= state.needed else "Scheduling"

    def condition(self, state: GangState) -> Object | None:
        return None

    def refusal(self, pod: Object, state: GangState, nodes: int) -> str:
        if state.shortage is not None:
            return refusals.message(nodes, refusals.histogram(state.shortage))
        if state.members < state.needed:
            return refusals.message(
                nodes,
                f"pre-filter pod {pod['metadata']['name']} cannot find enough sibling pods, "
                f"current pods number: {state.members}, minMember of group: {state.needed}",
            )
        return refusals.message(
            nodes, "resource gap: the free resources are less than minResources"
        )


REPORTERS: Mapping[str, GangReporter] = {"volcano": Volcano(), "scheduler-plugins": Coscheduling()}


def _summary(state: GangState) -> str:
    counts = refusals.histogram({**state.counts, "minAvailable": state.needed})
    missing = state.needed - state.placed - state.placeable
    summary = (
        f"{missing}/{state.total} tasks in gang unschedulable: pod group is not ready, {counts}"
    )
    fates = {
        "Schedulable": state.placeable,
        "Unschedulable": state.pending - state.placeable,
    }
    pending = refusals.histogram({fate: count for fate, count in fates.items() if count})
    return f"{summary}; Pending: {pending}" if pending else summary

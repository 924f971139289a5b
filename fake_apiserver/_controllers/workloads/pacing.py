"""Slows the replacement of pods that fail as soon as they are made.

A real controller is held back only by its rate of requests. In simulated time such a loop would
take no time at all, and the cluster would never come to rest.
"""

import dataclasses

from fake_apiserver._accounting import pod_phases
from fake_apiserver._machinery import component, conditions, objects
from fake_apiserver._machinery.objects import Object

_FREE_ROUNDS = 5
_LONGEST_PAUSE = 300


@dataclasses.dataclass
class _Streak:
    """How often an owner has replaced pods that were lost within a second of their creation."""

    rounds: int = 0
    lost_at: float = 0
    is_replaced: bool = True


class Pacing:
    def __init__(self, context: component.ControllerContext, resource: str, kind: str) -> None:
        self._clock = context.clock
        self._kind = kind
        self._streaks: dict[str, _Streak] = {}  # By the owner's UID.
        context.api.subscribe("pods", self._note_pod)
        context.api.subscribe(resource, self._note_owner)

    def pause_until(self, owner: Object) -> float | None:
        """Returns when the owner may make pods. None means now, and counts as one more round."""
        streak = self._streaks.get(owner["metadata"]["uid"])
        if streak is None or streak.is_replaced:
            return None
        if streak.rounds >= _FREE_ROUNDS:
            due = streak.lost_at + min(2 ** (streak.rounds - _FREE_ROUNDS), _LONGEST_PAUSE)
            if self._clock.now() < due:
                return float(due)
        streak.rounds, streak.is_replaced = streak.rounds + 1, True
        return None

    def _note_owner(self, change: component.Change) -> None:
        if change.type == "DELETED" or (change.old and change.old["spec"] != change.obj["spec"]):
            self._streaks.pop(change.obj["metadata"]["uid"], None)

    def _note_pod(self, change: component.Change) -> None:
        pod, owner, now = change.obj, objects.controller_of(change.obj), self._clock.now()
        if not owner or owner["kind"] != self._kind or objects.is_deleting(pod):
            return
        if pod_phases.is_terminal(pod) or conditions.holds(pod["status"], "DisruptionTarget"):
            is_new = now < objects.parse_time(pod["metadata"]["creationTimestamp"]) + 1
            if is_new:
                streak = self._streaks.setdefault(owner["uid"], _Streak())
                streak.lost_at, streak.is_replaced = now, False

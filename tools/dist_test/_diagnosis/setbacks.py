"""Finds the failures that by Kubernetes' own rules did not fail a job."""

import dataclasses
import math

from dist_test._api import objects
from dist_test._diagnosis import relapses
from dist_test._diagnosis.job_state import JobState
from dist_test._diagnosis.pod_history import FailureRecord
from dist_test._values import Object


@dataclasses.dataclass(frozen=True)
class Setbacks:
    """Those of native sidecars, and those that a `podFailurePolicy` ignores.

    Attributes:
        over_at: For each, when its container or pod ran again; inf if it has not.
        fatal: The failures for which a policy ends the job.
    """

    over_at: dict[FailureRecord, float]
    fatal: set[FailureRecord]

    def cannot_explain(self, failure: FailureRecord) -> bool:
        """Whether a failure is plainly not the result of those that came before it."""
        if failure.log is None or failure.lost_a_peer:
            return False
        signs = failure.is_its_own + (failure in self.fatal)
        return all(
            # A sidecar reaches other pods only by cutting their connections.
            (_is_a_sidecars(each) and each.history is not failure.history)
            or signs >= (1 if over_at <= failure.at else 2)
            for each, over_at in self.over_at.items()
            if each.at <= failure.at
        )


def find(state: JobState) -> Setbacks:
    failures = [each for member in state.replicas.members.values() for each in member.streak]
    over_at = {each: _restarted_at(each) for each in failures if _is_a_sidecars(each)}
    actions = {each: _action(state, each) for each in failures if each not in over_at}
    fatal = {each for each, action in actions.items() if action == "FailJob"}
    if passed := [each for each, action in actions.items() if action == "Ignore"]:
        over_at |= dict.fromkeys(passed, relapses.all_back_at(state.replicas, passed))
    return Setbacks(over_at, fatal)


def _is_a_sidecars(failure: FailureRecord) -> bool:
    """One that keeps its pod from starting is no mere setback: the peers wait in vain."""
    pod, attempt = failure.history, failure.attempt
    return bool(attempt and pod.runs and not failure.disruption and pod.is_native_sidecar(attempt))


def _restarted_at(failure: FailureRecord) -> float:
    attempt = failure.attempt
    again = attempt and failure.history.attempts.get((attempt.container, attempt.number + 1))
    return (again and objects.moment(again.state, "startedAt")) or math.inf


def _action(state: JobState, failure: FailureRecord) -> str:
    """Returns that of the first rule of its Job's policy that a failure meets."""
    uid = objects.text(objects.controller(failure.history.pod), "uid")
    job = state.roots.get(uid) or state.owned.get(uid) or state.supervisors.get(uid)
    rules = objects.items(job, "spec", "podFailurePolicy", "rules")
    return next((objects.text(rule, "action") for rule in rules if _meets(failure, rule)), "")


def _meets(failure: FailureRecord, rule: Object) -> bool:
    if codes := objects.mapping(rule, "onExitCodes"):
        container = failure.attempt.container if failure.attempt else ""
        is_listed = failure.exit_code in codes.get("values", ())
        return (
            bool(failure.exit_code)
            and codes.get("containerName") in (None, container)
            and is_listed == (codes.get("operator") == "In")
        )
    return any(
        each.get("type") in objects.conditions(failure.history.pod, each.get("status", "True"))
        for each in objects.items(rule, "onPodConditions")
    )

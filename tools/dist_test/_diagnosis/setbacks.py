"""Finds the failures that by Kubernetes' own rules did not fail a job, and that it got over."""

import dataclasses
import re
from collections.abc import Iterator

from dist_test._api import objects
from dist_test._diagnosis import relapses
from dist_test._diagnosis.job_state import JobState
from dist_test._diagnosis.pod_history import FailureRecord

_FAIL_JOB = re.compile(r"[Pp]od [^/\s]+/(\S+) .* matching FailJob rule")


@dataclasses.dataclass(frozen=True)
class Setbacks:
    """Failures to pass over.

    Attributes:
        over_at: For each, when its container or pod ran again.
        fatal: The failure at which a `podFailurePolicy` ended the job.
    """

    over_at: dict[FailureRecord, float]
    fatal: FailureRecord | None


def find(state: JobState) -> Setbacks:
    failures = [each for member in state.replicas.members.values() for each in member.streak]
    over_at = dict(_restarts_of_sidecars(failures))
    named = {found[1] for said in _messages(state) if (found := _FAIL_JOB.search(said))}
    fatal = max(
        (each for each in failures if each.history.name in named and each not in over_at),
        key=lambda each: each.at,
        default=None,
    )
    if fatal is not None:
        earlier = [e for e in failures if e.at < fatal.at and e.history is not fatal.history]
        earlier = [each for each in earlier if each not in over_at]
        if earlier and (back_at := relapses.all_back_at(state.replicas, earlier)) <= fatal.at:
            over_at |= dict.fromkeys(earlier, back_at)
    return Setbacks(over_at, fatal)


def _restarts_of_sidecars(failures: list[FailureRecord]) -> Iterator[tuple[FailureRecord, float]]:
    for failure in failures:
        pod, attempt = failure.history, failure.attempt
        if attempt and not failure.disruption and pod.is_native_sidecar(attempt):
            again = pod.attempts.get((attempt.container, attempt.number + 1))
            if began := again and objects.moment(again.state, "startedAt"):
                yield failure, began


def _messages(state: JobState) -> Iterator[str]:
    for job in (*state.roots.values(), *state.owned.values(), *state.supervisors.values()):
        yield objects.text(objects.conditions(job).get("Failed"), "message")

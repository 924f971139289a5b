"""What the embedded cluster has assumed of a real one, and the advice where it assumed nothing."""

import dataclasses
import re

from dist_test import _values
from dist_test._api import objects
from dist_test._diagnosis.job_state import JobState

ASSUMED, NOT_ASSUMED = "Assumed", "NotAssumed"
FLAG = "if your real cluster has it, pass --assume_existing"

_ABSENT = re.compile(
    r'(?i)(configmap|secret|claim|account|class|runtime\S*|queue\S*) "[^"]+" not found'
    r"|no PriorityClass with name|Queue \S+ doesn't exist|missing (ResourceFlavor|Topology)"
    r"|looked at by its scheduler"
)
_CREATE_IT = re.compile(r", or create it first: `.*")


def said(state: JobState, reason: str) -> tuple[str, ...]:
    """Returns the messages of the Events with that reason, about the job and its companions."""
    events = (event for each in state.family for event in each.events.values())
    found = (objects.text(event, "message") for event in events if event.get("reason") == reason)
    return tuple(sorted(set(found)))


def is_about_an_absence(message: str) -> bool:
    return bool(_ABSENT.search(message))


def is_missing_an_object(message: str) -> bool:
    """A pod that no scheduler has looked at yet may be seen in any run, and so does not count."""
    return is_about_an_absence(message) and "not found" in message


def for_the_embedded_cluster(state: JobState, diagnosis: _values.Diagnosis) -> _values.Diagnosis:
    """It is new for each run, so there is no point in creating on it what a job lacks."""
    if diagnosis.succeeded or not is_about_an_absence(diagnosis.summary):
        return diagnosis
    advice = [_CREATE_IT.sub(".", each) for each in diagnosis.advice]
    if not said(state, NOT_ASSUMED):
        advice.insert(0, f"The embedded cluster starts empty: {FLAG}.")
    return dataclasses.replace(diagnosis, advice=tuple(advice))

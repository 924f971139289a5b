"""What a wait is for, beyond the job's end."""

import dataclasses
from collections.abc import Sequence

from dist_test._diagnosis import endings
from dist_test._diagnosis.endings import Ruling
from dist_test._diagnosis.job_state import JobState
from dist_test._values import Verdict


@dataclasses.dataclass(frozen=True)
class WaitResult:
    is_met: bool
    ruling: Ruling


class Success:
    """Waits for the job to succeed. The other goals override that."""

    def result(self, state: JobState, ruling: Ruling | None) -> WaitResult | None:
        """Returns None to go on waiting. It may be called twice for one state."""
        return WaitResult(ruling.verdict is Verdict.SUCCEEDED, ruling) if ruling else None

    def close(self, state: JobState) -> None:
        """Is called once the wait has its result."""


@dataclasses.dataclass(frozen=True)
class Conditions(Success):
    names: Sequence[str]

    def result(self, state: JobState, ruling: Ruling | None) -> WaitResult | None:
        ending = endings.ending(state)
        if {name.lower() for name in self.names} & _conditions(state, ending):
            return WaitResult(True, ending or endings.UNFINISHED)
        wanted = " or ".join(self.names)
        if ruling is not None and ruling.verdict is Verdict.SUCCEEDED:
            headline = f"succeeded without ever being {wanted}"
            ruling = Ruling(Verdict.FAILED, headline, "unexpected", is_final=True)
        elif ruling is not None and ruling.cause == "timeout":
            headline = f"{ruling.headline}{' and' * ruling.by_default} without being {wanted}"
            ruling = dataclasses.replace(ruling, headline=headline)
        return WaitResult(False, ruling) if ruling else None

    def close(self, state: JobState) -> None:
        """The next wait for these conditions is for the next time that they hold."""
        state.forget_conditions(self.names)


class Unscheduled(Success):
    def result(self, state: JobState, ruling: Ruling | None) -> WaitResult | None:
        if state.replicas.was_scheduled or (state.outcome and state.outcome.succeeded):
            headline = "was scheduled, although it should have stayed in the queue"
            return WaitResult(False, Ruling(Verdict.FAILED, headline, "unexpected", is_final=True))
        if ruling is None or ruling.verdict is not Verdict.TIMED_OUT:
            return WaitResult(False, ruling) if ruling else None
        causes = {obstacle.cause for obstacle in state.obstacles.by_subject.values()}
        if state.replicas.pods or causes - {"no_operator"}:
            return WaitResult(
                True, dataclasses.replace(endings.UNFINISHED, headline="stayed unscheduled")
            )
        headline = "has no pods, and nothing shows that a scheduler or a queue holds it back"
        return WaitResult(False, Ruling(Verdict.FAILED, headline, "unexpected"))


def _conditions(state: JobState, ending: Ruling | None) -> set[str]:
    """Adds to the job's own conditions the usual ones that its kind spells otherwise or lacks."""
    names = {name.lower() for name in (*state.conditions_seen, *state.conditions)}
    verdict = ending and ending.verdict
    success = {"succeeded", "complete", "completed", *map(str.lower, state.kind.succeeded)}
    # The controller's word for it counts only once the verdict agrees.
    names = names | success | {"running"} if verdict is Verdict.SUCCEEDED else names - success
    if verdict is Verdict.FAILED:
        names.add("failed")
    if not state.kind.reports_running:
        names |= {"created", "running"} if state.phase == "running" else {"created"}
    return names

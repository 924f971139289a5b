"""Which replicas to kill, chosen among those of an undisturbed run, and what came of it."""

import dataclasses
import random
from collections.abc import Collection, Iterable, Mapping, Sequence

import dist_test
from _dist_test_formats import errors
from dist_test._chaos import losses
from dist_test._diagnosis import pod_history
from dist_test._report import figures
from dist_test._results import results

_SURVIVED = {"passed": "yes", "failure": "no"}


@dataclasses.dataclass(frozen=True)
class Loss:
    """A replica, by what stays the same from one run of a job to the next."""

    role: str
    index: int | None

    def matches(self, replica: dist_test.Replica) -> bool:
        return (replica.role, replica.index) == (self.role, self.index)

    def __str__(self) -> str:
        role = self.role or "pod"
        return role if self.index is None else f"{role}-{self.index}"


def possible(replicas: Iterable[dist_test.Replica], roles: Collection[str] = ()) -> list[Loss]:
    """Returns a loss for each replica, of these roles if any are given. Raises UsageError."""
    found = {Loss(replica.role, replica.index) for replica in replicas}
    if not found:
        raise dist_test.UsageError("the job ran no pod, so there is none to kill")
    known = sorted({loss.role for loss in found if loss.role})
    for role in roles:
        if role not in known:
            advice = errors.suggestion(role, known) if known else "its pods have no roles"
            raise dist_test.UsageError(f"the job has no role {role!r}; {advice}")
    wanted = (loss for loss in found if not roles or loss.role in roles)
    return sorted(wanted, key=lambda loss: (loss.role, loss.index or 0))


def one_of_each_role(losses: Sequence[Loss]) -> list[Loss]:
    """Takes the last of each role, since the first often has a part of its own, as a chief."""
    return list({loss.role: loss for loss in losses}.values())


def at_random(losses: Sequence[Loss], count: int, seed: int) -> list[Loss]:
    """Takes no replica twice, and so no more than there are."""
    return random.Random(seed).sample(losses, min(count, len(losses)))


def stragglers(run: dist_test.Diagnosis, undisturbed: dist_test.Diagnosis) -> list[str]:
    """Returns the replicas that a job's success has left running, though they finish with no loss.

    A simulated replacement starts its scripted time anew, so its being behind shows nothing.
    """
    finished = {each.name for each in undisturbed.replicas if each.state == "succeeded"}
    going = (each for each in run.replicas if each.state not in pod_history.ENDED)
    return [] if run.simulated else [each.name for each in going if each.name in finished]


def was_not_resumed(
    loss: Loss,
    before: dist_test.Diagnosis,
    after: dist_test.Diagnosis,
    undisturbed: dist_test.Diagnosis,
) -> bool:
    """Whether a replica that finishes with no loss has not run again since it was lost."""

    def starts(run: dist_test.Diagnosis) -> int:
        spans = (span for each in run.replicas if loss.matches(each) for span in each.timeline)
        return sum(span.state == "running" for span in spans)

    has_work = any(loss.matches(one) and one.state == "succeeded" for one in undisturbed.replicas)
    return has_work and starts(after) <= starts(before)


def table(
    baseline: results.Result, outcomes: Mapping[losses.Loss, results.Result]
) -> figures.Table:
    rows = [("nothing", *_cells(baseline))]
    rows += [(str(loss), *_cells(result)) for loss, result in outcomes.items()]
    header = ("LOST", "SURVIVED", "TOOK", "END")
    return figures.Table(title="Losses", header=header, rows=rows)


def _cells(result: results.Result) -> tuple[str, str, str]:
    found = result.diagnosis
    took = "-"
    if found and found.created_at is not None and found.ended_at is not None:
        took = f"{found.ended_at - found.created_at:.0f}s"
    end = result.problem.message.partition("\n")[0] if result.problem else "succeeded"
    return _SURVIVED.get(result.outcome, "unknown"), took, end

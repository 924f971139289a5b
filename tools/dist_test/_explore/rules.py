"""What every run of a launcher must keep to. The undisturbed run tells what it means to do."""

import dataclasses
import inspect
import traceback
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from _dist_test_formats import errors
from dist_test import _errors
from dist_test._explore import history, identities
from dist_test._explore.launches import Launch, LaunchedJob


@dataclasses.dataclass(frozen=True)
class Breach:
    """How a run broke a rule.

    Attributes:
        cause: The same for runs that one change to the launcher would mend.
        is_whole_cause: If not, runs also differ by the sort of fault that they met.
    """

    message: str
    cause: str = ""
    is_whole_cause: bool = False


Rule = Callable[[Launch], Breach | None]
UserRule = Callable[[Launch], object]

_LONGEST_DAYS = 30  # Fast-forward hurries no wait beyond that.
_STATES = {
    "failed": "failed",
    "deleted": "was deleted before it had finished",
    "suspended": "was suspended",
    "running": "had not finished",
}


def no_duplicate_job(launch: Launch) -> Breach | None:
    """No more jobs of one sort run, or have succeeded, than in the undisturbed run."""
    for group in identities.groups(launch):
        for number, job in enumerate(group.certain):
            if number < len(group.meant):
                continue
            earlier = group.certain[:number]
            standing = [each for each in earlier if _stands(launch, each, job.created_at)]
            if len(standing) >= len(group.meant):
                return Breach(_duplication(job, standing), job.kind)
    return None


def _duplication(job: LaunchedJob, standing: Sequence[LaunchedJob]) -> str:
    twin, *others = standing
    if others:
        return (
            f"It started {job} although {len(standing)} like it still ran or had succeeded, "
            "which is all that it makes with no fault."
        )
    is_done = twin.outcome == "succeeded" and (twin.ended_at or 0) <= job.created_at
    state = "had succeeded" if is_done else "still ran"
    state = "was deleted, but its pods still ran" if twin.orphans else state
    return f"It started {job} although {twin} {state}."


def _stands(launch: Launch, job: LaunchedJob, at: float) -> bool:
    """Whether a job's work is under way or done, so that there is no reason to start it again."""
    if job.ended_at is None or job.orphans:
        return True
    if job.outcome != "succeeded":
        return job.ended_at > at + history.AFTERMATH
    if job.ended_at > at:
        return True
    if _has_vanished(launch, job, at):
        return False
    # After a failure, a launcher may start all of its jobs anew.
    return not any(
        (other.outcome != "succeeded" or _has_vanished(launch, other, at))
        and other.ended_at is not None
        and job.created_at < other.ended_at <= at + history.AFTERMATH
        for other in launch.jobs
    )


def _has_vanished(launch: Launch, job: LaunchedJob, at: float) -> bool:
    """Whether someone else has deleted a job, so that the launcher may never have seen it end."""
    if job.deleted_at is None or job.deleted_at > at:
        return False
    return not any(
        each.verb.startswith("delete")
        and (each.resource, each.code) == (job.resource, 200)
        and each.name in ("", job.name)
        for each in launch.requests
    )


def no_false_success(launch: Launch) -> Breach | None:
    """It reports success only if the jobs that it waits for succeeded, and the others were made."""
    if launch.ending != "success":
        return None
    usual = launch.undisturbed or launch
    final_jobs, awaited_jobs = usual.final_jobs, usual.awaited
    for group in identities.groups(launch):
        made, meant = group.possible, [job for job in group.meant if job in final_jobs]
        awaited = sum(job in awaited_jobs for job in meant)
        # A TensorBoard may have the trainer's image, and its success must not stand in.
        needed = [job for job in made if not _is_beside(usual, job)]
        lacking = [job for job in needed if job.outcome != "succeeded"]
        if len(needed) - len(lacking) < awaited and lacking:
            job = lacking[-1]
            return Breach(f"It reported success, but {job} {_STATES[job.outcome]}.", job.outcome)
        if len(made) < len(meant):
            return Breach(f"It reported success, but {_shortfall(launch, made, meant)}.", "missing")
    return None


def _shortfall(launch: Launch, made: Sequence[LaunchedJob], meant: Sequence[LaunchedJob]) -> str:
    kind = meant[0].kind
    if made:
        return f"made {len(made)} of its {len(meant)} {kind}s"
    if any(job.kind == kind for job in launch.jobs):
        return f"made no {kind} like {meant[0].name}, which it makes with no fault"
    return f"made no {kind}"


def _is_beside(usual: Launch, job: LaunchedJob) -> bool:
    """Whether a job is one of those that the launcher does not wait for when undisturbed."""
    alike = [each for each in usual.final_jobs if each.work == job.work]
    unread = [each for each in alike if not (each.was_read or each.is_detached)]
    if job.is_detached or not unread:
        return job.is_detached
    return not job.was_read or unread == alike


def no_abandoned_job(launch: Launch) -> Breach | None:
    """When it gives up, no job runs on, but for those that it always leaves running."""
    if launch.ending != "error":
        return None
    usual = launch.undisturbed or launch
    # Every simulated job ends, so one that it leaves to run may have succeeded by its exit.
    left = {
        job.work for job in usual.final_jobs if job.deleted_at is None and _is_beside(usual, job)
    }
    for job in launch.jobs:
        if job.work in left and _is_beside(usual, job):
            continue
        if job.outcome == "running":
            return Breach(f"It gave up, and left {job} running.")
        if job.orphans:
            message = f"It gave up and deleted {job}, but left its pod {job.orphans[0]} running."
            advice = "Delete with the propagation policy Background or Foreground."
            return Breach(f"{message} {advice}", "orphans", is_whole_cause=True)
    return None


def no_endless_wait(launch: Launch) -> Breach | None:
    """It ends within the time limit."""
    if launch.ending != "waiting":
        return None
    places = [line.strip() for line in launch.detail.splitlines() if line.startswith("  ")]
    hours = launch.ended_at / 3600
    span = f"{hours / 24:.0f} days" if hours > 100 else f"{hours:.3g} h"
    message = f"It still waited after {span}"
    if launch.jobs:
        job = ([each for each in launch.jobs if each.outcome == "running"] or launch.jobs)[-1]
        message += f", and {job} {_STATES.get(job.outcome, 'had succeeded')}"
    where = "".join(f"\n  {place}" for place in places)
    if hours < _LONGEST_DAYS * 24 - 1:
        where += "\nIf it has a limit that is longer still, raise the --time_limit."
    # A loop may wait at several of its lines, so its function stands for it.
    functions = sorted({place.rpartition(", in ")[2] for place in places})
    return Breach(f"{message}.{where}", " ".join(functions), is_whole_cause=True)


def assertions(launch: Launch) -> Breach | None:
    """The test's own assertions hold."""
    place, _, message = launch.failed_assertion.partition("\n")
    return Breach(f"{message}\n  at {place}", place, is_whole_cause=True) if place else None


BUILT_IN: Mapping[str, Rule] = {
    rule.__name__: rule
    for rule in (no_duplicate_job, no_false_success, no_abandoned_job, no_endless_wait)
}


def chosen(
    built_in: Mapping[str, Rule], added: Iterable[UserRule], skipped: Collection[str]
) -> dict[str, Rule]:
    """Returns the rules by name, or raises UsageError."""
    rules = dict(built_in)
    for function in added:
        if not callable(function):
            raise _errors.UsageError(f"a rule is a function of a Launch, not {function!r}")
        name = getattr(function, "__name__", "rule").removeprefix("rule_")
        if inspect.iscoroutinefunction(function):
            raise _errors.UsageError(f"the rule {name} is async; make it a plain function")
        if name in rules:
            raise _errors.UsageError(f"two rules are named {name}")
        rules[name] = _of_user(name, function)
    for name in skipped:
        if name not in rules:
            raise _errors.UsageError(f"{name!r} is no rule; {errors.suggestion(name, rules)}")
    if not (kept := {name: rule for name, rule in rules.items() if name not in skipped}):
        raise _errors.UsageError("every rule is turned off, so nothing would be checked")
    return kept


def _of_user(name: str, function: UserRule) -> Rule:
    def rule(launch: Launch) -> Breach | None:
        try:
            returned = function(launch)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A `sys.exit(0)` must not pass for our own.
            _, *frames = traceback.extract_tb(error.__traceback__)
            if not frames:
                raise _errors.UsageError(f"the rule {name} must take one launch: {error}") from None
            frame = [each for each in frames if each.filename == frames[0].filename][-1]
            place = f"{frame.filename}:{frame.lineno}"
            if isinstance(error, AssertionError) or type(error).__name__ == "Failed":  # pytest's.
                return Breach(str(error) or f"{frame.line} failed.", place, is_whole_cause=True)
            raise _errors.UsageError(f"the rule {name} raised {error!r} at {place}") from None
        if returned is not None:  # To ignore a False would be a false pass.
            raise _errors.UsageError(f"the rule {name} returned {returned!r}; have it assert")
        return None

    return rule

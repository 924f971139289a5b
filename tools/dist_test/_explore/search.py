"""The course of an exploration: learn, try single faults, try pairs, and replay what was found."""

import collections
import dataclasses
import fnmatch
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from _dist_test_formats import durations, errors
from dist_test import _errors
from dist_test._explore import faults, findings, planning, rules
from dist_test._explore.faults import Fault
from dist_test._explore.launches import Launch
from dist_test._results import text
from dist_test._values import Object

DEFAULT_PAIRS = 20
DEFAULT_TIME_LIMIT = "25h"  # Just over a day, which is many a launcher's own limit.

# Seconds for which a job runs: long enough to be polled, or else short enough for the launcher.
_RUN_TIMES = (90, 10, 1)
# Seconds past the undisturbed run's end, after which a launcher's waits are drawn out.
_UNHURRIED = 600
# The same for a run that confirms a finding. By then, every fault that passes has passed.
_UNHURRIED_IN_REPLAY = 1500
# A few faults come too late, as does the deletion of a job that the launcher has just deleted.
_MOST_IDLE = 5
_HOW_TO_DETACH = (
    "It polls or watches this job, so it is taken to wait for its end. If it is not meant to,\n"
    "pass --detached with the job's name or '*', or give the marker `detached`."
)


@dataclasses.dataclass(frozen=True)
class Trial:
    """A run to make, in that scenario. `hurry_after` is for fast-forward's `Settings`."""

    scenario: Object
    hurry_after: float | None = None


# Makes runs, in parallel if it can, and yields them in order. The text says what they are for.
Runner = Callable[[Sequence[Trial], str], Iterable[Launch]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """What the user has chosen.

    Attributes:
        scenario: Their own, to which faults are added.
        detached: Patterns for the names of the jobs whose end the launcher does not wait for.
        faults: The names of the faults to try, or none for all.
    """

    rules: Mapping[str, rules.Rule]
    scenario: Object = dataclasses.field(default_factory=dict)
    detached: Collection[str] = ()
    faults: Collection[str] = ()
    skip_faults: Collection[str] = ()
    fault_times: int = 1
    pairs: int = DEFAULT_PAIRS
    seed: int = 0

    def __post_init__(self) -> None:
        for name in (*self.faults, *self.skip_faults):
            if name not in faults.NAMES:
                hint = errors.suggestion(name, faults.NAMES)
                raise _errors.UsageError(f"{name!r} is no fault; {hint}")

    def wants(self, fault: Fault) -> bool:
        return fault.name in (self.faults or faults.NAMES) and fault.name not in self.skip_faults


@dataclasses.dataclass(frozen=True)
class Exploration:
    """All runs with a fault, what they showed, and what the user should know about them."""

    runs: Sequence[findings.Run]
    findings: Sequence[findings.Finding]
    warnings: Sequence[str]

    @property
    def summary(self) -> str:
        pairs = sum(len(run.faults) > 1 for run in self.runs)
        idle = sum(not run.has_struck for run in self.runs)
        singles = text.counted(sum(len(run.faults) == 1 for run in self.runs), "single fault")
        return (
            f"{text.counted(len(self.findings), 'finding')} from {singles} and "
            f"{text.counted(pairs, 'pair')}."
        ) + (f" In {text.counted(idle, 'run')}, a fault never struck." if idle else "")


def explore(runner: Runner, settings: Settings) -> Exploration:
    """Raises UsageError if the launcher fails undisturbed, or does not repeat itself."""
    search = _Search(runner, settings)
    search.require_repeatable()
    search.note_early_success()
    planned = planning.singles(
        search.usual,
        search.run_time,
        times=settings.fault_times,
        has_rules=bool(settings.scenario.get("rules")),
    )
    singles = [[fault] for fault in planned if settings.wants(fault)]
    if not singles:
        raise _errors.UsageError(
            "none of the chosen faults applies to this launcher, so nothing would be checked"
        )
    search.attempt(singles, "Single faults")
    survived = [
        (run.faults[0], run.launch)
        for run in search.runs
        if not run.breaches and run.has_struck and run.launch.ending in ("success", "error")
    ]
    pairs = planning.pairs(search.usual, survived, times=settings.fault_times, seed=settings.seed)
    wanted = (pair for pair in pairs if settings.wants(pair[1]))
    search.attempt(list(itertools.islice(wanted, settings.pairs)), "Pairs of faults")
    return search.result()


def replay(runner: Runner, settings: Settings, scenario: Object, name: str) -> Exploration:
    """Makes the one run that a finding's scenario describes, and judges it."""
    timing = {key: value for key, value in scenario.items() if key == "run_time"}
    own = faults.merged(settings.scenario, timing)
    search = _Search(runner, dataclasses.replace(settings, scenario=own))
    if len({job.work for job in search.usual.jobs}) < len(search.usual.jobs):
        search.require_repeatable()  # It takes two runs to tell such jobs apart.
    search.replay(Fault("replay", f"those of {name}", "", scenario))
    (run,) = search.runs
    if not run.breaches and not run.has_struck:
        reasons = "; ".join(run.launch.unmatched)
        raise _errors.UsageError(f"the launcher did not meet the faults of {name}: {reasons}")
    return search.result()


class _Search:
    def __init__(self, runner: Runner, settings: Settings) -> None:
        self.runs: list[findings.Run] = []
        self._runner = runner
        self._settings = settings
        self._rules = dict(settings.rules)
        self.run_time, usual = self._learn()
        self.usual = self._marked(usual)
        self._faultless = self._judged([], self.usual, is_confirmed=True)
        for name, breach in self._faultless.breaches.items():
            if name != "no_false_success":
                reason = f"with no fault, it breaks the rule {name}: {breach.message}"
                raise _errors.UsageError(reason)

    def note_early_success(self) -> None:
        """Makes a finding of a false success with no fault, which any fault would only repeat."""
        for name, breach in self._faultless.breaches.items():
            told = dataclasses.replace(breach, message=f"{breach.message}\n{_HOW_TO_DETACH}")
            self.runs.append(dataclasses.replace(self._faultless, breaches={name: told}))
            del self._rules[name]

    def require_repeatable(self) -> None:
        again = self._undisturbed(self.run_time, "Undisturbed, again")
        if again.ending == "unknown":
            raise _errors.UsageError(findings.why_it_fails_undisturbed(again))
        first, second = _habits(self.usual), _habits(again)
        if differences := [
            f"  {habit}: {first[habit]} in one run, {second[habit]} in the next"
            for habit in {**first, **second}
            if first[habit] != second[habit]
        ]:
            raise _errors.UsageError(
                "the launcher does not repeat its requests, so a fault cannot be aimed at one.\n"
                + "\n".join(differences)
                + "\nNames and times may differ. Seed other random choices, and keep no state "
                "from run to run."
            )
        self.usual = dataclasses.replace(self.usual, repeated=again)

    def attempt(self, planned: Sequence[Sequence[Fault]], title: str) -> None:
        """Tries faults in a hurry, then replays runs until each finding has shown again."""
        self.runs += self._run(planned, title, _UNHURRIED)
        while unproven := [
            each.runs[0] for each in findings.of(self.runs) if not each.runs[0].is_confirmed
        ]:
            places = sorted({self.runs.index(run) for run in unproven})
            replays = self._confirm([self.runs[at].faults for at in places], "Replaying findings")
            for place, run in zip(places, replays, strict=True):
                first = self.runs[place]
                was_hurried = first.launch.ended_at > self.usual.ended_at + _UNHURRIED
                lost = {} if was_hurried else first.breaches
                lost = {name: each for name, each in lost.items() if name not in run.breaches}
                self.runs[place] = dataclasses.replace(run, unrepeated=lost)

    def replay(self, fault: Fault) -> None:
        self.runs += self._confirm([[fault]], "Replay")

    def _confirm(self, planned: Sequence[Sequence[Fault]], title: str) -> list[findings.Run]:
        """Only a loop that may be counting its polls has to make them all, up to the time limit."""
        runs = self._run(planned, title, _UNHURRIED_IN_REPLAY)
        counting = [run for run in runs if run.launch.may_be_counting]
        title = "It may be counting its polls, so all are made. A lower --time_limit is quicker"
        in_full = self._run([run.faults for run in counting], title, None)
        replaced = dict(zip(counting, in_full, strict=True))
        return [dataclasses.replace(replaced.get(run, run), is_confirmed=True) for run in runs]

    def _run(
        self, planned: Sequence[Sequence[Fault]], title: str, unhurried: float | None
    ) -> list[findings.Run]:
        own = self._settings.scenario
        hurry_after = None if unhurried is None else self.usual.ended_at + unhurried
        trials = [Trial(faults.merged(own, self._scenario(each)), hurry_after) for each in planned]
        made = self._runner(trials, title) if trials else ()
        return [
            self._judged(each, self._marked(launch), is_confirmed=False)
            for each, launch in zip(planned, made, strict=True)
        ]

    def result(self) -> Exploration:
        warnings = [f"in the scenario, {sentence}" for sentence in self.usual.unmatched]
        if unread := [job for job in self.usual.jobs if not (job.was_read or job.is_detached)]:
            warnings.append(
                f"the launcher never polls or watches {unread[0]}, so that job need only be "
                "created. If that is meant, say so with --detached"
            )
        warnings += [
            f"--detached {pattern} matches no job, such as {self.usual.jobs[0].name}"
            for pattern in self._settings.detached
            if not any(fnmatch.fnmatchcase(job.name, pattern) for job in self.usual.jobs)
        ]
        idle = [run for run in self.runs if len(run.faults) == 1 and not run.has_struck]
        if len(idle) > _MOST_IDLE:
            warnings.append(
                f"{len(idle)} faults never struck, such as: {faults.described(idle[0].faults)}. "
                "Does a rule that the test scripts outrank them?"
            )
        return Exploration(self.runs, findings.of(self.runs), warnings)

    def _scenario(self, chosen: Sequence[Fault]) -> Object:
        timing = {"run_time": self.run_time} if self.run_time != 1 else {}
        return faults.merged(timing, *(fault.scenario for fault in chosen))

    def _marked(self, launch: Launch) -> Launch:
        patterns = self._settings.detached
        jobs = tuple(
            dataclasses.replace(
                job, is_detached=any(fnmatch.fnmatchcase(job.name, each) for each in patterns)
            )
            for job in launch.jobs
        )
        return dataclasses.replace(launch, jobs=jobs)

    def _judged(
        self, chosen: Sequence[Fault], launch: Launch, *, is_confirmed: bool
    ) -> findings.Run:
        launch = dataclasses.replace(launch, undisturbed=self.usual)
        verdicts = {name: rule(launch) for name, rule in self._rules.items()}
        breaches = {name: breach for name, breach in verdicts.items() if breach}
        return findings.Run(chosen, self._scenario(chosen), launch, breaches, is_confirmed)

    def _undisturbed(self, run_time: float, title: str) -> Launch:
        scenario = faults.merged(self._settings.scenario, {"run_time": run_time})
        (launch,) = self._runner([Trial(scenario)], title)
        return launch

    def _learn(self) -> tuple[float, Launch]:
        """Finds a time for jobs to run that is within the launcher's own limit."""
        given = self._settings.scenario.get("run_time")
        longest, *shorter = _RUN_TIMES if given is None else [durations.parse(given)]
        first = self._undisturbed(longest, "Undisturbed")
        is_unfinished = any(job.outcome in ("running", "deleted") for job in first.jobs)
        for run_time in shorter if is_unfinished and first.ending != "success" else ():
            launch = self._undisturbed(run_time, f"Undisturbed, with jobs of {run_time}s")
            if launch.ending == "success":
                return run_time, launch
        if first.ending != "success":
            raise _errors.UsageError(findings.why_it_fails_undisturbed(first))
        if not first.jobs:
            raise _errors.UsageError(
                "the launcher created no job or pod on the embedded cluster, so there is nothing "
                "to explore. It must find its cluster through KUBECONFIG, ~/.kube/config or "
                "load_incluster_config()."
            )
        return longest, first


def _habits(launch: Launch) -> collections.Counter[str]:
    """Leaves out how often it reads, and in which order, as jitter and threads change those."""
    habits = collections.Counter([f"ending in {launch.ending}"])
    for request in launch.requests:
        habit = f"{request.verb} {request.resource}"
        is_counted = request.verb in ("create", "delete") and "events" not in request.resource
        if not is_counted:
            habits[f"any {habit}"] = 1
        else:
            habits[habit] += 1
    return habits

"""The course of an exploration: learn, try single faults, try pairs, and replay what was found."""

import collections
import dataclasses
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
# A few faults come too late, as does the deletion of a job that the launcher has just deleted.
_MOST_IDLE = 5


@dataclasses.dataclass(frozen=True)
class Trial:
    """A run to make, in that scenario. `hurry_after` is for fast-forward's `Settings`."""

    scenario: Object
    hurry_after: float | None = None


# Makes runs, in parallel if it can, and yields them in order. The text says what they are for.
Runner = Callable[[Sequence[Trial], str], Iterable[Launch]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """What the user has chosen. `scenario` is their own, to which faults are added."""

    rules: Mapping[str, rules.Rule]
    scenario: Object = dataclasses.field(default_factory=dict)
    skip_faults: Collection[str] = ()
    fault_times: int = 1
    pairs: int = DEFAULT_PAIRS
    seed: int = 0

    def __post_init__(self) -> None:
        for name in self.skip_faults:
            if name not in faults.NAMES:
                hint = errors.suggestion(name, faults.NAMES)
                raise _errors.UsageError(f"{name!r} is no fault; {hint}")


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
        singles = text.counted(len(self.runs) - pairs, "single fault")
        return (
            f"{text.counted(len(self.findings), 'finding')} from {singles} and "
            f"{text.counted(pairs, 'pair')}."
        ) + (f" In {text.counted(idle, 'run')}, a fault never struck." if idle else "")


def explore(runner: Runner, settings: Settings) -> Exploration:
    """Raises UsageError if the launcher fails undisturbed, or does not repeat itself."""
    search = _Search(runner, settings)
    search.require_repeatable()
    planned = planning.singles(
        search.usual,
        search.run_time,
        times=settings.fault_times,
        has_rules=bool(settings.scenario.get("rules")),
    )
    singles = [[fault] for fault in planned if fault.name not in settings.skip_faults]
    if not singles:
        raise _errors.UsageError("every fault is turned off, so nothing would be checked")
    search.attempt(singles, "Single faults")
    survived = [
        (run.faults[0], run.launch)
        for run in search.runs
        if not run.breaches and run.has_struck and run.launch.ending in ("success", "error")
    ]
    pairs = planning.pairs(search.usual, survived, times=settings.fault_times, seed=settings.seed)
    wanted = (pair for pair in pairs if pair[1].name not in settings.skip_faults)
    search.attempt(list(itertools.islice(wanted, settings.pairs)), "Pairs of faults")
    return search.result()


def replay(runner: Runner, settings: Settings, scenario: Object, name: str) -> Exploration:
    """Makes the one run that a finding's scenario describes, and judges it."""
    timing = {key: value for key, value in scenario.items() if key == "run_time"}
    own = faults.merged(settings.scenario, timing)
    search = _Search(runner, dataclasses.replace(settings, scenario=own))
    (run,) = search.run([[Fault("replay", f"those of {name}", "", scenario)]], "Replay")
    if not run.breaches and not run.has_struck:
        reasons = "; ".join(run.launch.unmatched)
        raise _errors.UsageError(f"the launcher did not meet the faults of {name}: {reasons}")
    search.runs.append(run)
    return search.result()


class _Search:
    def __init__(self, runner: Runner, settings: Settings) -> None:
        self.runs: list[findings.Run] = []
        self._runner = runner
        self._settings = settings
        self.run_time, self.usual = self._learn()
        if broken := self._judged([], self.usual, is_exact=True).breaches:
            name, breach = next(iter(broken.items()))
            raise _errors.UsageError(f"with no fault, it breaks the rule {name}: {breach.message}")

    def require_repeatable(self) -> None:
        again = self._undisturbed(self.run_time, "Undisturbed, again")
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

    def attempt(self, planned: Sequence[Sequence[Fault]], title: str) -> None:
        """Tries faults in a hurry, then replays at the true pace until each finding has shown."""
        self.runs += self.run(planned, title, hurry_after=self.usual.ended_at + _UNHURRIED)
        while unproven := [
            each.runs[0] for each in findings.of(self.runs) if not each.runs[0].is_exact
        ]:
            places = sorted({self.runs.index(run) for run in unproven})
            replays = self.run([self.runs[place].faults for place in places], "Replaying findings")
            for place, run in zip(places, replays, strict=True):
                first = self.runs[place]
                was_hurried = first.launch.ended_at > self.usual.ended_at + _UNHURRIED
                lost = {} if was_hurried else first.breaches
                lost = {name: each for name, each in lost.items() if name not in run.breaches}
                self.runs[place] = dataclasses.replace(run, unrepeated=lost)

    def run(
        self, planned: Sequence[Sequence[Fault]], title: str, hurry_after: float | None = None
    ) -> list[findings.Run]:
        own = self._settings.scenario
        trials = [Trial(faults.merged(own, self._scenario(each)), hurry_after) for each in planned]
        made = self._runner(trials, title) if trials else ()
        return [
            self._judged(each, launch, is_exact=hurry_after is None)
            for each, launch in zip(planned, made, strict=True)
        ]

    def result(self) -> Exploration:
        warnings = [f"in the scenario, {sentence}" for sentence in self.usual.unmatched]
        if left := [job for job in self.usual.jobs if job.outcome == "running"]:
            warnings.append(
                f"with no fault, the launcher ends while {left[0]} still runs. That is taken to "
                "be meant, so this job need only be created, and may be left running"
            )
        if cut := [job for job in self.usual.jobs if job.outcome == "deleted"]:
            warnings.append(
                f"with no fault, {cut[0]} is deleted before it has finished. That is taken to be "
                "meant, so this job need not succeed"
            )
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

    def _judged(self, chosen: Sequence[Fault], launch: Launch, *, is_exact: bool) -> findings.Run:
        launch = dataclasses.replace(launch, undisturbed=self.usual)
        verdicts = {name: rule(launch) for name, rule in self._settings.rules.items()}
        breaches = {name: breach for name, breach in verdicts.items() if breach}
        return findings.Run(chosen, self._scenario(chosen), launch, breaches, is_exact)

    def _undisturbed(self, run_time: float, title: str) -> Launch:
        scenario = faults.merged(self._settings.scenario, {"run_time": run_time})
        (launch,) = self._runner([Trial(scenario)], title)
        return launch

    def _learn(self) -> tuple[float, Launch]:
        """Finds a time for jobs to run that the launcher sits out, if it waits at all."""
        given = self._settings.scenario.get("run_time")
        longest, *shorter = _RUN_TIMES if given is None else [durations.parse(given)]
        first = self._undisturbed(longest, "Undisturbed")
        is_unfinished = any(job.outcome in ("running", "deleted") for job in first.jobs)
        is_at_once = first.ending == "success" and first.ended_at <= 1
        for run_time in shorter if is_unfinished and not is_at_once else ():
            launch = self._undisturbed(run_time, f"Undisturbed, with jobs of {run_time}s")
            # One that does not wait for its jobs takes as long, however long they run.
            is_sooner = launch.ended_at < first.ended_at - 1
            has_waited = is_sooner and len(launch.awaited) > len(first.awaited)
            if launch.ending == "success" and (first.ending != "success" or has_waited):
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

"""Gathers the runs that broke a rule for one cause, and tells what happened in the plainest."""

import bisect
import collections
import dataclasses
import hashlib
import itertools
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import yaml

from _dist_test_formats import durations
from dist_test import _errors
from dist_test._explore import faults, rules
from dist_test._explore.launches import READS, Launch, Request
from dist_test._results import files, text
from dist_test._values import Object

FOLDER = "dist-test-findings"

_MOST_STEPS = 12
_MOST_OTHERS = 4
_OUTPUT_LINES = 3
_LONGEST_LINE = 200
# The innermost frame that is not a library's, and the exception, of a traceback.
_OWN_FRAME = re.compile(r'(?m)^  (File "(?![^"]*(?:-packages/|/lib/python|<frozen)).*)')
_EXCEPTION = re.compile(r"(?m)^\S.*")


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """A run with faults, and how it was judged.

    Attributes:
        scenario: Those faults, without the user's own scenario.
        breaches: By the name of the rule.
        is_confirmed: It is a replay, so its breaches can be reported.
        unrepeated: The breaches of an earlier run with these faults, which this one lacks.
    """

    faults: Sequence[faults.Fault]
    scenario: Object
    launch: Launch
    breaches: Mapping[str, rules.Breach]
    is_confirmed: bool
    unrepeated: Mapping[str, rules.Breach] = dataclasses.field(default_factory=dict)

    @property
    def has_struck(self) -> bool:
        """Whether its faults did. They may well keep the user's own rules from striking."""
        usual = self.launch.undisturbed or self.launch
        return set(self.launch.unmatched) <= {*usual.scripted, *usual.unmatched}

    @property
    def doubt(self) -> str:
        """Says why the run is neither a pass nor a finding, if it is not."""
        met = faults.described(self.faults)
        for name, breach in self.unrepeated.items():
            return f"When {met}, it broke {name} in one run but not in the next: {breach.message}"
        if self.launch.ending == "unknown" and not self.launch.failed_assertion:
            return f"When {met}, it could not be judged: {self.launch.detail}"
        return ""


@dataclasses.dataclass(frozen=True)
class Finding:
    """The runs that broke one rule for one cause. The first is the one to show."""

    rule: str
    runs: Sequence[Run]

    @property
    def message(self) -> str:
        run = self.runs[0]
        head = run.breaches[self.rule].message.partition("\n")[0]
        return f"{head} Fault: {faults.described(run.faults)}."

    def report(self, replay: str) -> str:
        """Returns all that there is to tell. `replay` says how to see it again."""
        run = self.runs[0]
        lines = [run.breaches[self.rule].message, f"Fault: {faults.described(run.faults)}"]
        lines += ["What happened:", *(f"  {step}" for step in _steps(run.launch))]
        if output := _last_words(run.launch):
            lines += ["Its last output:", output]
        if others := [faults.described(each.faults) for each in self.runs[1:]]:
            lines += ["Also when:", *(f"  {each}" for each in others[:_MOST_OTHERS])]
            if rest := len(others[_MOST_OTHERS:]):
                lines.append(f"  and in {text.counted(rest, 'more run')}")
        return "\n".join([*lines, *([f"Replay: {replay}"] if replay else [])])

    def save(self, folder: Path) -> Path:
        """Writes the scenario under a name of its own, and replaces no file."""
        run = self.runs[0]
        body = yaml.safe_dump(run.scenario, sort_keys=False, default_flow_style=None, width=100)
        cause = faults.described(run.faults) if run.faults else "it takes no fault"
        content = f"# Breaks {self.rule}: {cause}.\n{body}".encode()
        stem = text.file_name("-".join([self.rule, *(fault.name for fault in run.faults)]))
        stem += f"-{hashlib.sha256(content).hexdigest()[:4]}"
        names = (f"{stem}-{n}.yaml" if n > 1 else f"{stem}.yaml" for n in itertools.count(1))
        try:
            path = next(folder / n for n in names if files.head(folder / n) in (b"", content))
            files.write(path, content)
        except OSError as error:
            raise _errors.UsageError(f"cannot write to {folder}: {error.strerror}") from None
        return path


def of(runs: Sequence[Run]) -> list[Finding]:
    by_cause: dict[tuple[str, str, str], list[Run]] = {}
    for run in runs:
        for name, breach in run.breaches.items():
            # Of a pair, the first fault did no harm alone.
            family = "" if breach.is_whole_cause or not run.faults else run.faults[-1].family
            by_cause.setdefault((name, breach.cause, family), []).append(run)
    return [
        Finding(name, sorted(alike, key=lambda run: (len(run.faults), not run.is_confirmed)))
        for (name, _, _), alike in by_cause.items()
    ]


def why_it_fails_undisturbed(launch: Launch) -> str:
    was_stopped = launch.ending == "unknown" and not launch.failed_assertion
    lines = [
        f"the run with no fault was stopped: {launch.detail}"
        if was_stopped
        else "the launcher fails with no fault at all, so there is nothing to explore."
    ]
    lines += [f"  {step}" for step in _steps(launch)]
    if launch.ending == "waiting" or launch.failed_assertion:
        lines.append(launch.failed_assertion or launch.detail)
    if output := _last_lines(launch.output, 15):
        lines += ["Its last output:", output]
    # A guard that has refused something says itself what to do.
    if not was_stopped and "dist-test explore: " not in output:
        lines.append(
            "If it needs a namespace, a Secret or a log line, describe them in a scenario."
        )
    return "\n".join(lines)


def _last_words(launch: Launch) -> str:
    """The end of an ApiException's text is its headers, which say less than where it came from."""
    _, has_traceback, trace = launch.output.rpartition("Traceback (most recent call last):")
    if has_traceback and launch.ending == "error" and (error := _EXCEPTION.search(trace)):
        return _last_lines("\n".join([*_OWN_FRAME.findall(trace)[-1:], error[0]]), 2)
    return _last_lines(launch.output, _OUTPUT_LINES)


def _last_lines(output: str, count: int) -> str:
    lines = [line[:_LONGEST_LINE] for line in output.splitlines() if len(line.strip(" ^~")) > 1]
    return textwrap.indent("\n".join(lines[-count:]), "  ")


def _steps(launch: Launch) -> list[str]:
    """Returns the requests and the jobs' ends in order, with each loop as one line."""
    ends = [
        (job.ended_at, f"({job} {'is ' * (job.outcome in ('deleted', 'suspended'))}{job.outcome})")
        for job in launch.jobs
        if job.ended_at is not None
    ]
    steps = sorted([*_requests(launch.requests, sorted(at for at, _ in ends)), *ends], key=_moment)
    verb = {"success": "reports success", "error": "gives up", "waiting": "still waits"}
    detail = f": {launch.detail}" if launch.detail and launch.ending != "waiting" else ""
    last = f"(the launcher {verb.get(launch.ending, 'is stopped')}{detail[:_LONGEST_LINE]})"
    steps = [step for step in steps if step[0] <= launch.ended_at]
    lines = [f"{_when(at)}  {words}" for at, words in steps]
    if len(lines) > _MOST_STEPS:
        hit = {n + d for n, line in enumerate(lines) if "<-" in line for d in (0, 1)}
        last_few = range(len(lines) - _MOST_STEPS // 2, len(lines))
        shown = {0, 1, *sorted(hit)[:4], *last_few}
        marked = [line if n in shown else f"{'':8}..." for n, line in enumerate(lines)]
        lines = [line for line, _ in itertools.groupby(marked)]
    return [*lines, f"{_when(launch.ended_at)}  {last}"]


def _when(seconds: float) -> str:
    """Hours into a run, its waits have been drawn out, and so the seconds say nothing."""
    if seconds > 100 * 3600:
        return f"{seconds / 86400:5.0f}d"
    precision = 1 if seconds < 3600 else 60 if seconds < 36000 else 3600
    return f"{durations.text(round(max(seconds, 0) / precision) * precision):>6}"


def _moment(step: tuple[float, str]) -> tuple[float, bool]:
    """The cluster acts before it answers, unless the request was what ended the job."""
    at, words = step
    return at, words.endswith(("deleted)", "suspended)")) or not words.endswith(")")


def _requests(requests: Sequence[Request], ends: Sequence[float]) -> Iterator[tuple[float, str]]:
    """Leaves out a read that repeats one since the last write, fault or end of a job."""

    def stretch(request: Request) -> tuple[bool, int]:
        return request.verb in READS and not request.fault, bisect.bisect(ends, request.time)

    for (is_read, _), alike in itertools.groupby(requests, stretch):
        if not is_read:
            yield from ((request.time, _words(request)) for request in alike)
            continue
        times = collections.defaultdict(list)
        for request in alike:
            times[_words(request)].append(request.time)
        for words, moments in times.items():
            yield moments[0], words + (", repeatedly" if moments[1:] else "")


def _words(request: Request) -> str:
    words = f"{request} {request.name}".strip()
    fault = f"  <- {request.fault}" if request.fault else ""
    return f"{words}: {request.code or 'no answer'}{fault}"

"""The values that the library hands out. Times are seconds since the epoch, by the cluster."""

import dataclasses
import enum
import itertools
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypeAlias

from _dist_test_formats import durations, terminal

Object: TypeAlias = dict[str, Any]
Duration: TypeAlias = str | float | timedelta
Phase: TypeAlias = Literal["queued", "starting", "running", "finished"]
State: TypeAlias = Literal[
    "queued", "starting", "running", "restarting", "succeeded", "failed", "stopped"
]
Part: TypeAlias = Literal["rank", "launcher", "thread", "child"]

_FORMAT_VERSION = 1
_FOLLOWERS_SHOWN = 4
_LINES_OF_A_FOLLOWER = 5
_STACKS_SHOWN = 8
_CALLERS_SHOWN = 5
_LIBRARY_FOLDER = re.compile(r".*/(?:(?:site|dist)-packages|lib(?:64)?/python3[.\d]*t?)/")
_WRAPPER = re.compile(r"wrap|^(?:inner|decorate_context|error_handler|_call_impl)$")
# A step's number is not among them, since it shows who is behind.
_FIGURES = re.compile(r"(?i)(?<!step )(?<!iter )(?<!epoch )(?<!batch )(?<![\d.])[\d.]+")


class Verdict(enum.StrEnum):
    """How a job, or the wait for it, ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STUCK = "stuck"
    DELETED = "deleted"
    INVALID = "invalid"
    TIMED_OUT = "timed_out"
    UNFINISHED = "unfinished"

    @property
    def exit_status(self) -> int:
        return {"succeeded": 0, "unfinished": 0, "invalid": 2, "timed_out": 3}.get(self.value, 1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Deadlines:
    """The limits of `Job.wait`, in seconds of the cluster's time."""

    timeout: float | Literal["auto"] | None = "auto"
    queue_timeout: float | None = None
    start_timeout: float | None = None
    run_timeout: float | None = None
    stall_timeout: float | None = None
    max_restarts: int | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Span:
    """A stretch of a replica's life, in one state. `end` is None while it lasts."""

    state: State
    start: float
    end: float | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Replica:
    """One member of a job, across its restarts and the pods that replaced one another.

    Attributes:
        name: Such as "worker-1"; the pod's name where the kind has no roles.
        role: The replica type or replicated job, in lower case; "" if there is none.
        pod: The name of its latest pod.
        detail: A few words on the state: "exit code 3", "ImagePullBackOff".
        last_line: The last that it wrote, where it runs and that has been read.
        silent_for: The seconds since then, or since it started.
    """

    name: str
    role: str
    index: int | None
    pod: str
    node: str | None
    state: State
    detail: str = ""
    restarts: int = 0
    timeline: tuple[Span, ...] = ()
    last_line: str = ""
    silent_for: float | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Failure:
    """One bad end of a container or of a whole pod, or a replica's hang that failed others.

    Attributes:
        attempt: How often the container had restarted in that pod before.
        reason: Kubernetes' word: "Error", "OOMKilled", "Evicted".
        description: What follows the replica's name in a sentence: "failed with exit code 3".
        log_tail: The traceback that ended that attempt, or else the last lines of its log.
        rank: That of the process at fault, if the log tells.
        error: The root cause, in the log's own words.
    """

    replica: str
    pod: str
    container: str
    attempt: int = 0
    exit_code: int | None = None
    reason: str = ""
    description: str = ""
    node: str | None = None
    at: float | None = None
    log_tail: str = ""
    rank: int | None = None
    error: str = ""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Event:
    """A Kubernetes Event. `about` is such as "Pod/mnist-worker-0"."""

    about: str
    type: str
    reason: str
    message: str
    count: int = 1
    at: float | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Frame:
    """One call in a Python stack. `is_own` is false for Python's code and installed packages."""

    file: str
    line: int
    function: str
    is_own: bool

    @property
    def _is_wrapper(self) -> bool:
        return bool(_WRAPPER.search(self.function))

    def __str__(self) -> str:
        return f"{_LIBRARY_FOLDER.sub('', self.file)}:{self.line} in {self.function}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Process:
    """A Python process of a replica, as it was when its stack was read.

    Attributes:
        pid: Its id in the container.
        part: Whose stack it is: the main thread's of a rank, or of a launcher that has no ranks;
            another thread's of a rank; or a child's of a rank, such as a DataLoader's worker.
        rank: From the variables with which the rank started, and likewise `world_size`.
        state: Of its main thread. It is "waiting" for a lock or a socket, and "sleeping" until a
            time, or for a pipe, a child or a disk.
        is_still: Its main thread did not wake for the second that it was watched.
    """

    replica: str
    pid: int
    part: Part
    rank: int | None
    world_size: int | None
    state: Literal["running", "waiting", "sleeping", "stopped"]
    is_still: bool

    @property
    def title(self) -> str:
        number = f"pid {self.pid}" if self.rank is None else f"rank {self.rank}"
        return f"{self.replica} ({number})"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stack:
    """The processes that were at one place. `frames` has the innermost first, if any were read."""

    processes: tuple[Process, ...]
    frames: tuple[Frame, ...]

    @property
    def _is_of_ranks(self) -> bool:
        return self.processes[0].part in ("rank", "launcher")

    @property
    def place(self) -> Frame:
        """The innermost frame of the user's own code, or else of any."""
        return next((each for each in self.frames if each.is_own), self.frames[0])

    @property
    def _library_calls(self) -> list[Frame]:
        """The calls that went on from `place`, in their order, without those of decorators."""
        inside = [*itertools.takewhile(lambda each: each is not self.place, self.frames)]
        return [each for each in reversed(inside) if not each._is_wrapper]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """What became of a job, and why. `str()` gives the whole report as plain text.

    That is safe for a terminal. The fields hold text from the cluster as it came.

    Attributes:
        cause: A stable word for programs, such as "oom_killed"; docs/verdicts.md lists them.
        summary: The verdict and its reason, in a line or two.
        culprit: The replica that began it; "" if the fault is the job's, or cannot be placed.
        suspects: Where the evidence does not decide, the replicas that may have.
        followers: The first failure of each replica that failed after `first_failure`.
        log_of: The replica that `log_tail` is from.
        stacks: Where the Python processes of a job under `--local` were when its time was up.
        events: The warning events that bear on the verdict.
        advice: What to try.
        warnings: What went wrong on the way without deciding the verdict.
        assumed: What the embedded cluster took for granted of a real one.
        conditions: The types of the job's conditions that are true.
        simulated: No container really ran.
        scheduled_at: When the last of the job's first pods got a node.
        started_at: When the last of them started to run.
        ended_at: When the job ended, or else when this diagnosis was made.
    """

    kind: str
    name: str
    namespace: str
    verdict: Verdict
    summary: str
    uid: str = ""
    cause: str = ""
    culprit: str = ""
    suspects: tuple[str, ...] = ()
    first_failure: Failure | None = None
    followers: tuple[Failure, ...] = ()
    log_of: str = ""
    log_tail: str = ""
    stacks: tuple[Stack, ...] = ()
    events: tuple[Event, ...] = ()
    advice: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    replicas: tuple[Replica, ...] = ()
    conditions: tuple[str, ...] = ()
    simulated: bool = False
    created_at: float | None = None
    scheduled_at: float | None = None
    started_at: float | None = None
    ended_at: float | None = None

    @property
    def succeeded(self) -> bool:
        return self.verdict is Verdict.SUCCEEDED

    @property
    def last_lines(self) -> list[str]:
        """What the running replicas last wrote, and when, with like ones folded together."""
        return list(_last_lines_of(self.replicas))

    @property
    def stack_lines(self) -> list[str]:
        """The stacks as text, each with the user's own frames first."""
        return list(_lines_of_stacks(self.stacks))

    def to_dict(self) -> dict[str, Any]:
        """Returns every field and a format `version`, ready for `json.dumps`."""
        return {
            "version": _FORMAT_VERSION,
            **dataclasses.asdict(self),
            "verdict": str(self.verdict),
        }

    def __str__(self) -> str:
        return terminal.printable("\n\n".join([self.summary, *self._sections()]))

    def _sections(self) -> Iterator[str]:
        sections = {
            f"Last lines from {self.log_of}": [self.log_tail] if self.log_tail else [],
            "Failed after it" if self.culprit else "Failed": list(_accounts_of(self.followers)),
            "Still running": self.last_lines,
            "Python stacks": self.stack_lines,
            "Events": [f"{event.about}: {event.reason}: {event.message}" for event in self.events],
            "Assumed": [f"- {assumption}" for assumption in self.assumed],
            "Warnings": [f"- {warning}" for warning in self.warnings],
            "What to try": [f"- {advice}" for advice in self.advice],
        }
        for heading, lines in sections.items():
            if lines:
                yield f"{heading}:\n" + textwrap.indent("\n".join(lines), "  ")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Progress:
    """How a job stands during a wait.

    Attributes:
        summary: Such as "starting: 2 running, 1 starting (ImagePullBackOff)".
        elapsed: Seconds since the wait began, by the cluster's clock.
        expected: How many replicas there should be at once, where that is known.
        counts: How many replicas are in each state.
        job: The job's object; None for pods picked by a selector. Do not change it.
    """

    phase: Phase
    summary: str
    elapsed: float
    expected: int | None
    counts: Mapping[State, int]
    replicas: tuple[Replica, ...]
    conditions: tuple[str, ...] = ()
    job: Object | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class LogFile:
    """The log of one attempt of one container, as raw bytes on disk.

    Attributes:
        attempt: Counts from 0, across restarts and the pods that replaced one another.
        main: It is from the replica's main container.
        gap: Why lines are missing from the file; "" if it is whole.
    """

    replica: str
    pod: str
    container: str
    attempt: int
    main: bool
    path: Path
    gap: str = ""


@dataclasses.dataclass(frozen=True, kw_only=True)
class LogLine:
    """One line of a followed log, without its line end. `str()` puts `[prefix]` before it."""

    prefix: str
    replica: str
    container: str
    text: str

    def __str__(self) -> str:
        return f"[{self.prefix}] {self.text}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cleanup:
    """What a deletion came to. Each entry starts with the object, as in "Pod/mnist-worker-0".

    Attributes:
        deleted: What was asked to go, and went.
        leaked: What should have gone and is still there, each with the reason.
        kept: What this run made and left on purpose, each with the reason.
    """

    deleted: tuple[str, ...] = ()
    leaked: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()


def listing(names: Sequence[str], most: int = 3) -> str:
    if len(names) > most + 1:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def gist_of(line: str) -> str:
    """Returns a log line without the ranks and figures by which like replicas differ."""
    return _FIGURES.sub("", line)


def _last_lines_of(replicas: Sequence[Replica]) -> Iterator[str]:
    """Folds those that wrote the same, but for its ranks and figures. The odd ones come first."""
    groups: dict[str, list[Replica]] = {}
    for each in replicas:
        if each.silent_for is not None:
            groups.setdefault(gist_of(each.last_line), []).append(each)
    alike = sorted(groups.values(), key=len)
    for group in alike[:_FOLLOWERS_SHOWN]:
        silence = durations.text(int(min(each.silent_for or 0 for each in group)))
        names = listing([each.name for each in group])
        yield f"{names}, silent for {silence}: {group[0].last_line or '(no output)'}"
    if hidden := sum(map(len, alike[_FOLLOWERS_SHOWN:])):
        yield f"and {hidden} more"


def _lines_of_stacks(stacks: Sequence[Stack]) -> Iterator[str]:
    for stack in stacks[:_STACKS_SHOWN]:
        first = stack.processes[0]
        whose = "" if first.part == "rank" else f"a {first.part} of "
        yield f"{whose}{listing([*dict.fromkeys(each.title for each in stack.processes)])}:"
        if not stack.frames:
            yield "  stopped by a signal" if first.state == "stopped" else "  no stack"
            continue
        outer = stack.frames[stack.frames.index(stack.place) + 1 :]
        callers = [each for each in outer if each.is_own]
        callers = callers or [
            each for each in outer if not (stack.place.is_own or each._is_wrapper)
        ]
        yield f"  at {stack.place}"
        yield from (f"  called from {each}" for each in callers[:_CALLERS_SHOWN])
        if calls := stack._library_calls:
            yield f"  inside {calls[0]}" + f", down to {calls[-1]}" * (len(calls) > 1)
    if (hidden := len(stacks) - _STACKS_SHOWN) > 0:
        yield f"and {hidden} more, which the JSON has"


def _accounts_of(followers: Sequence[Failure]) -> Iterator[str]:
    """Tells once of those that ended alike, but for numbers such as ranks and addresses."""
    groups: dict[tuple[str, str], list[Failure]] = {}
    for failure in followers:
        last_line = failure.error or failure.log_tail.rpartition("\n")[2]
        key = failure.description, re.sub(r"\d+", "", last_line)
        groups.setdefault(key, []).append(failure)
    alike = list(groups.values())
    for group in alike[:_FOLLOWERS_SHOWN]:
        first, *others = group
        likewise = listing([failure.replica for failure in others])
        tail = (first.error or first.log_tail).splitlines()[-_LINES_OF_A_FOLLOWER:]
        yield f"{first.replica} {first.description}" + f" (likewise {likewise})" * bool(others)
        yield from (f"  {line}" for line in tail)
    if hidden := sum(map(len, alike[_FOLLOWERS_SHOWN:])):
        yield f"and {hidden} more"

"""What one attempt to run a container can come to."""

import abc
import dataclasses
import datetime
import math
import signal as signals
from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

from _dist_test_formats import durations, errors

Duration: TypeAlias = str | float | datetime.timedelta
PullCause: TypeAlias = Literal["not_found", "unauthorized", "throttled", "unreachable"]
Scarcity: TypeAlias = Literal["memory", "ephemeral-storage"]
Probe: TypeAlias = Literal["startup", "liveness", "readiness"]

_EXIT_CODES = range(256)
_FATAL_SIGNALS = ("KILL", "TERM", "INT", "HUP", "QUIT", "ABRT", "SEGV", "BUS")


@dataclasses.dataclass(frozen=True)
class Print:
    """One piece of a scripted log: `Print("step done", every="1s", times=600)`.

    Attributes:
        text: Text gets a final newline if it has none; bytes are written as they are.
        at: How long after the container's start, but never before the piece above it ends.
        times: How often it is written. Repeats take no memory.
        every: The time between two repeats.
    """

    text: str | bytes
    _: dataclasses.KW_ONLY
    at: Duration = 0
    times: int = 1
    every: Duration = 0

    def __post_init__(self) -> None:
        if not isinstance(self.text, str | bytes):
            raise TypeError(f"a log holds text, bytes or Print(...), not {self.text!r}")
        _check_durations(self, "at", "every")
        _check_times(self.times)


Log: TypeAlias = str | bytes | Print | Sequence[str | bytes | Print]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Outcome:
    """What happens at one attempt.

    Attributes:
        times: For how many attempts in a row it holds. Without this, the last outcome of a rule
            holds for ever, and any other for one attempt.
    """

    times: int | None = None

    def __post_init__(self) -> None:
        if self.times is not None:
            _check_times(self.times)


@dataclasses.dataclass(frozen=True)
class Run(Outcome):
    """The container does what it would do with no rule: `[Exit(1), Run()]`."""


@dataclasses.dataclass(frozen=True)
class PullError(Outcome):
    """The image pull fails, and the kubelet backs off before its next attempt.

    Attributes:
        cause: Picks the registry's answer.
        message: The whole error, in place of the one that goes with `cause`.
    """

    cause: PullCause = "not_found"
    _: dataclasses.KW_ONLY
    message: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("cause", self.cause, get_args(PullCause))


@dataclasses.dataclass(frozen=True)
class SlowPull(Outcome):
    """The image pull takes this long. The next outcome, or else `Run`, follows."""

    takes: Duration

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_durations(self, "takes")


@dataclasses.dataclass(frozen=True)
class Reject(Outcome):
    """The kubelet fails the pod with UnexpectedAdmissionError, as it gets no device for it.

    Attributes:
        message: The device plugin's error, in place of "no healthy devices present".
    """

    message: str = ""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Logged(Outcome):
    """An outcome in which the container starts, and writes `log` if it is simulated."""

    log: Log = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        pieces_of(self.log)


@dataclasses.dataclass(frozen=True)
class Exit(Logged):
    """The container is simulated, and exits: `Exit(137, reason="OOMKilled", after="10m")`.

    Attributes:
        code: Its exit code.
        reason: By default "Completed" for code 0, else "Error".
        after: How long it runs.
        message: Its termination message.
        lose_log: Once it has restarted, the node can no longer find this attempt's log.
    """

    code: int = 0
    _: dataclasses.KW_ONLY
    reason: str | None = None
    after: Duration = 1
    message: str = ""
    lose_log: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if type(self.code) is not int or self.code not in _EXIT_CODES:
            raise ValueError(f"an exit code is a number from 0 to 255, not {self.code!r}")
        _check_durations(self, "after")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hang(Logged):
    """The container is simulated, and runs until it is stopped.

    Attributes:
        ignore_sigterm: It then sits out its grace period and is killed.
    """

    ignore_sigterm: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Unhealthy(Logged, abc.ABC):
    """The container fails probes for a time. If it outlives that, it goes on as with no rule.

    Attributes:
        message: What a failed probe says, in place of the error that goes with its handler.
        ignore_sigterm: When it is stopped, it sits out its grace period and is killed.
    """

    message: str = ""
    ignore_sigterm: bool = False

    @property
    @abc.abstractmethod
    def _probes(self) -> Sequence[Probe]:
        """Those that fail."""

    @property
    @abc.abstractmethod
    def _span(self) -> tuple[float, float]:
        """From and until how many seconds into the attempt they fail."""


@dataclasses.dataclass(frozen=True)
class SlowStart(Unhealthy):
    """The container needs this long to start up, and until then fails whatever probes it has."""

    takes: Duration

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_durations(self, "takes")

    @property
    def _probes(self) -> Sequence[Probe]:
        return get_args(Probe)

    @property
    def _span(self) -> tuple[float, float]:
        return 0, durations.parse(self.takes)


@dataclasses.dataclass(frozen=True)
class FailProbe(Unhealthy):
    """One of the container's probes fails: `FailProbe("liveness", after="1h", lasts="2m")`.

    Attributes:
        probe: The container must have it.
        after: How long it passes first.
        lasts: How long it fails; by default, for ever.
    """

    probe: Probe = "liveness"
    _: dataclasses.KW_ONLY
    after: Duration = 0
    lasts: Duration | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("probe", self.probe, get_args(Probe))
        _check_durations(self, "after", *(() if self.lasts is None else ("lasts",)))
        if self.probe == "startup" and durations.parse(self.after):
            raise ValueError("after: a startup probe that has passed once is not tried again")

    @property
    def _probes(self) -> Sequence[Probe]:
        return (self.probe,)

    @property
    def _span(self) -> tuple[float, float]:
        begins = durations.parse(self.after)
        return begins, math.inf if self.lasts is None else begins + durations.parse(self.lasts)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Disruption(Logged):
    """Something that befalls a running container, be it simulated or a real process.

    Attributes:
        after: How long the container runs first.
        on_log: For a real process, `after` counts from when its output first holds this text.
    """

    after: Duration = 1
    on_log: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_durations(self, "after")


@dataclasses.dataclass(frozen=True)
class Kill(Disruption):
    """The container's main process gets a signal, such as "KILL" or "TERM"."""

    signal: str = "KILL"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("signal", self._short_name, _FATAL_SIGNALS)

    @property
    def _number(self) -> int:
        return signals.Signals[f"SIG{self._short_name}"].value

    @property
    def _short_name(self) -> str:
        return str(self.signal).upper().removeprefix("SIG")


@dataclasses.dataclass(frozen=True)
class OOMKill(Disruption):
    """The kernel kills the container for its use of memory: code 137, reason OOMKilled."""


@dataclasses.dataclass(frozen=True)
class Evict(Disruption):
    """The kubelet evicts the pod, as its node is low on `resource`."""

    resource: Scarcity = "memory"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("resource", self.resource, get_args(Scarcity))


@dataclasses.dataclass(frozen=True)
class Preempt(Disruption):
    """The scheduler deletes the pod, to make room for one of higher priority."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoseNode(Disruption):
    """The pod's node goes silent, with all its pods.

    Attributes:
        replaced_after: When the node is removed and a new one takes its place.
    """

    replaced_after: Duration = "10m"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_durations(self, "replaced_after")


def ends_in_a_fault(outcome: Outcome) -> bool:
    """Tells whether the container starts, and is to meet a bad end some time later."""
    is_crash = isinstance(outcome, Exit) and outcome.code != 0
    return is_crash or isinstance(outcome, Disruption | FailProbe)


def pieces_of(log: Log) -> tuple[Print, ...]:
    pieces = log if isinstance(log, list | tuple) else [log]
    return tuple(piece if isinstance(piece, Print) else Print(piece) for piece in pieces)  # type: ignore[arg-type]


def _check_durations(holder: object, *keys: str) -> None:
    for key in keys:
        try:
            durations.parse(getattr(holder, key))
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None


def _check_times(times: int) -> None:
    if not isinstance(times, int) or times < 1:
        raise ValueError(f"times must be a whole number from 1 up, not {times!r}")


def _check_choice(key: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{key} cannot be {value!r}; {errors.suggestion(str(value), choices)}")

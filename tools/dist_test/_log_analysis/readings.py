"""What one log comes to."""

import dataclasses
import signal
from collections.abc import Mapping

from dist_test._log_analysis import signatures

# Linux's numbers, whatever this machine runs.
SIGNALS = {1: "HUP", 2: "INT", 3: "QUIT", 4: "ILL", 6: "ABRT", 7: "BUS", 8: "FPE", 9: "KILL"}
SIGNALS |= {11: "SEGV", 13: "PIPE", 15: "TERM"}

SHARED_MEMORY = "Give it more shared memory: mount an emptyDir with `medium: Memory` at /dev/shm."
ADVICE_BY_SIGNAL = {
    "ILL": "The node's CPU lacks an instruction that the program was built for.",
    "BUS": SHARED_MEMORY,
    "KILL": "A worker process was killed, most often for memory: raise the limit.",
    "SEGV": "Native code crashed: set PYTHONFAULTHANDLER=1, and check driver and library versions.",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Error:
    """Something that went wrong in one process.

    Attributes:
        text: In its own words, cut to part of a line.
        fields: What the signature's groups took, such as the host of a lost peer.
        host: Where it ran, if that is not where the log was written.
        traceback: The lines that led to it, if it was raised.
        at: When it was logged, if the line says.
        after: The exception that its process was handling, or the lost peer that it had logged.
        last_line: Where its message ends, if that has several lines.
    """

    text: str
    signature: signatures.Signature
    fields: Mapping[str, str] = dataclasses.field(default_factory=dict)
    rank: int | None = None
    host: str = ""
    traceback: str = ""
    is_uncaught: bool = False
    at: float | None = None
    after: "Error | None" = None
    last_line: str = ""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ChildExit:
    """A launcher's report on one of its processes. A negative `code` is a signal.

    Attributes:
        is_own_report: The process itself said that it aborts, which it may do after another has.
        advice: Its signature's, which is dropped if the `host` is known.
    """

    code: int | None
    rank: int | None = None
    host: str = ""
    is_own_report: bool = False
    advice: str = ""

    @property
    def signal(self) -> str:
        """Such as "KILL"; "" if it exited."""
        return SIGNALS.get(-self.code, str(-self.code)) if self.code and self.code < 0 else ""

    @property
    def is_kill(self) -> bool:
        """A library that loses its peers may abort, so that signal is no sign of a killer."""
        return bool(self.signal) and self.code != -signal.SIGABRT

    def __str__(self) -> str:
        if self.signal:
            return f"was killed by SIG{self.signal}"
        return f"exited with code {self.code}" if self.code else "failed"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """The errors of a log that no progress followed.

    Attributes:
        own: The first that is a process's own fault.
        doubtful: One that may have been survived, and so counts only if the container failed.
        suffered: Those that came of another process, in order.
        child_exit: A process's end that its launcher did not cause, and no such error explains.
        note: A warning that was still being given at the end.
        ranks: All that the log shows to be its own, and likewise `addresses`.
        crash: What the log came to when torchrun first told of a failed rank. It
            `has_given_up` if torchrun gave up before the next steps.
        has_resumed: Steps of training followed that.
        since_restart: What the log comes to after a restart that no steps followed.
        lists_failures: Its launcher has listed every rank that did not exit with 0.
        has_given_up: It has some of torchrun's closing report, if not that list.
        was_stopped: It was told to stop from outside.
        has_left: Its launcher says that all its ranks have exited with 0.
        has_steps: It shows steps of training.
        has_finished: Its last lines speak of being done.
        at: When `error` was logged, or else the last line, if the lines say.
        nan: The last line with a loss, if that is not a number.
        tail: Its last lines, without torchrun's closing report.
    """

    own: Error | None = None
    doubtful: Error | None = None
    suffered: tuple[Error, ...] = ()
    child_exit: ChildExit | None = None
    note: Error | None = None
    ranks: frozenset[int] = frozenset()
    addresses: frozenset[str] = frozenset()
    crash: "Reading | None" = None
    has_resumed: bool = False
    since_restart: "Reading | None" = None
    lists_failures: bool = False
    has_given_up: bool = False
    has_left: bool = False
    has_steps: bool = False
    has_finished: bool = False
    was_stopped: bool = False
    at: float | None = None
    nan: str = ""
    last_line: str = ""
    tail: str = ""

    @property
    def error(self) -> Error | None:
        """The one to quote for this log alone."""
        raised = (each for each in self.suffered if each.traceback)
        return self.own or next(raised, None) or next(iter(self.suffered), None)

    @property
    def ends_in_a_restart(self) -> bool:
        """torchrun restarts its ranks in silence, and lists the failures only if it gives up."""
        return self.crash is not None and not (self.has_resumed or self.has_given_up)

    @property
    def last_words(self) -> Error | None:
        """An exception that nothing at all has followed."""
        error = self.own or self.doubtful
        is_last = error and error.traceback and self.last_line in (error.last_line or error.text)
        return error if is_last else None

    @property
    def quiet_ranks(self) -> frozenset[int]:
        """Those that did not complain while others did. Unnumbered complaints may be anyone's."""
        complaining = {each.rank for each in self.suffered}
        return frozenset() if complaining == {None} else self.ranks - complaining

"""Collects what launchers, such as torchrun and mpirun, report on the processes that they start."""

import dataclasses
from collections.abc import Mapping, Sequence

from dist_test._log_analysis import lines, readings, signatures
from dist_test._log_analysis.readings import ChildExit, Error

ROLES = ("stop", "exit", "place", "heading")

_MOST_REMEMBERED = 256
_MOST_RANKS = 65_536
# MPI's other ranks write on until an abort reaches them, and no line marks a new launch.
_STEPS_DURING_AN_ABORT = 1000
_LINES_THAT_RAY_REPEATS = 10
_DEEPSPEED_LAUNCH = b"WORLD INFO DICT"
_SIGNAL_WORDS = {f"SIG{name}": number for number, name in readings.SIGNALS.items()}
_SIGNAL_WORDS |= {"Killed": 9, "Out Of Memory": 9, "Segmentation fault": 11, "Bus error": 7}
_SIGNAL_WORDS |= {"Illegal instruction": 4, "Aborted": 6}


@dataclasses.dataclass
class Reports:
    """Those of one log.

    Attributes:
        exits: By host, and by process id or rank.
        crashes: The exits after which torchrun restarts or gives up, in their order.
        has_crashed: Whether torchrun has told of any exit outside its closing table.
    """

    exits: dict[tuple[str, str], ChildExit] = dataclasses.field(default_factory=dict)
    crashes: list[ChildExit] = dataclasses.field(default_factory=list)
    has_crashed: bool = False
    _stopped: set[str] = dataclasses.field(default_factory=set)  # Process ids; "" stands for all.
    _hosts: dict[int, str] = dataclasses.field(default_factory=dict)
    _headings: dict[str, Mapping[str, str]] = dataclasses.field(default_factory=dict)
    _has_deepspeed_ended: bool = False
    _ended_host: str = ""

    @property
    def were_all_stopped(self) -> bool:
        return "" in self._stopped

    def take(
        self,
        source: lines.Source,
        signature: signatures.Signature,
        fields: Mapping[str, str],
        *,
        is_in_table: bool,
    ) -> int | None:
        """For a line that tells of an end, returns how many late steps may follow it."""
        role = signature.role
        if signature.follows:
            if signature.cause not in self._headings:
                return None
            fields = {**self._headings[signature.cause], **fields}
        elif role in ("heading", "exit"):
            self._headings[signature.cause] = fields
        if role == "place" and len(self._hosts) < _MOST_RANKS:
            if (rank := _rank(source, fields)) is not None:
                self._hosts[rank] = fields["host"]
        elif role == "stop" and len(self._stopped) < _MOST_REMEMBERED:
            self._stopped.add(fields.get("pid", ""))
        elif role == "exit" and self._is_news(signature, fields):
            self._note_exit(source, signature, fields, is_in_table=is_in_table)
            if signature.cause == "ray_exit":
                return _LINES_THAT_RAY_REPEATS
            if signature.cause == "mpi_error" or (signature.follows and fields.keys() == {"rank"}):
                return _STEPS_DURING_AN_ABORT  # The rank told of it before it was stopped.
        return 0 if role in ("stop", "exit") else None

    def placed(self, source: lines.Source) -> lines.Source:
        """Adds the host of its rank, if a line has told that."""
        if source.rank is None:
            return source
        return source._replace(host=self._hosts.get(source.rank, source.host))

    def forget(self) -> None:
        """The job has gone on."""
        self.exits.clear()
        self._stopped.clear()

    def without(self, past: Sequence[ChildExit]) -> "Reports":
        exits = {key: each for key, each in self.exits.items() if id(each) not in map(id, past)}
        return dataclasses.replace(self, exits=exits)

    def skip_late_lines(self, block: bytes, start: int, end: int) -> int:
        """Returns where a new launch begins. Until then, ranks that outlive a failure write on."""
        if self._has_deepspeed_ended:
            if (start := block.find(_DEEPSPEED_LAUNCH, start, end)) < 0:
                return end
            self._has_deepspeed_ended = False
        while self._ended_host and start < end:
            after = block.find(b"\n", start, end) + 1 or end
            line = block[start : min(after, start + lines.LONGEST)].decode(errors="replace")
            source, text, _ = lines.split(line)
            # Of another host's empty line, "n1:" is left.
            if source.host in ("", self._ended_host) and text and not text.endswith(":"):
                self._ended_host = ""
            else:
                start = after
        return start

    def unexplained_exit(self, suffered: list[Error]) -> ChildExit | None:
        exits = [each for (_, pid), each in self.exits.items() if pid not in self._stopped]
        unexplained = (
            each
            for each in exits
            if not (each.signal == "TERM" and (self.were_all_stopped or each.rank is None))
            and (
                not any(error.rank == each.rank is not None for error in suffered)
                if each.is_kill
                else not complains(_on_the_host_of(each, suffered), each.rank)
            )
        )
        return max(unexplained, key=_weight, default=None)

    def _note_exit(
        self,
        source: lines.Source,
        signature: signatures.Signature,
        fields: Mapping[str, str],
        *,
        is_in_table: bool,
    ) -> None:
        child = fields.get("host", source.host), fields.get("pid") or fields.get("rank", "?")
        self.exits[child] = _exit(source, signature, fields, self._hosts)
        if "pid" in fields and not is_in_table:  # Only torchrun's line has a pid.
            self.has_crashed = True
            if signature.cause != "listed_exit":
                self.crashes.append(self.exits[child])
        if signature.cause == "fatal_exit":
            self._stopped.add("")
        elif signature.cause == "deepspeed_exit":
            self._has_deepspeed_ended = True
        elif signature.cause == "host_exit":
            self._ended_host = fields["host"]

    def _is_news(self, report: signatures.Signature, fields: Mapping[str, str]) -> bool:
        """A launcher that has begun to stop its job after a failure does the killing itself."""
        if fields.get("signal") == "Killed" and self.exits and self.were_all_stopped:
            return False
        if report.cause == "mpi_abort" and self._headings.pop("clean_abort", None) is not None:
            return False
        if report.cause in ("task_exit", "host_exit", "command_exit"):
            return not (self.exits or self._stopped or self.has_crashed)
        return len(self.exits) < _MOST_REMEMBERED


def _weight(child: ChildExit) -> tuple[bool, ...]:
    return child.is_kill, child.rank is not None, not child.is_own_report, bool(child.host)


def complains(suffered: list[Error], rank: int | None) -> bool:
    """Whether one of these errors is that rank's, or may be."""
    return any(None in (rank, each.rank) or each.rank == rank for each in suffered)


def _on_the_host_of(child: ChildExit, errors: list[Error]) -> list[Error]:
    """Where a report names no rank, its host still rules out the errors of other hosts."""
    if child.rank is not None or not child.host:
        return errors
    return [each for each in errors if each.host in ("", child.host)]


def _rank(source: lines.Source, fields: Mapping[str, str]) -> int | None:
    return int(fields["rank"][:9]) if "rank" in fields else source.rank


def _exit(
    source: lines.Source,
    signature: signatures.Signature,
    fields: Mapping[str, str],
    hosts: Mapping[int, str],
) -> ChildExit:
    word, rank = fields.get("signal", ""), _rank(source, fields)
    # A torchrun that mpirun has started numbers its ranks anew. Its reports have no such group.
    placed = hosts.get(rank) if "rank" in fields and rank is not None else None
    signal = int(word) if word.isdecimal() else _SIGNAL_WORDS.get(word)
    host = fields.get("host") or placed or source.host
    return ChildExit(
        code=-signal if signal else int(fields["code"][:9]) if "code" in fields else None,
        rank=rank,
        host=host,
        advice="" if host else signature.advice,
        is_own_report=signature.cause == "mpi_error",
    )

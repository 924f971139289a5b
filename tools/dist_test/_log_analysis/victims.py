"""Finds the culprit where no replica has an error of its own, from what the victims say."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dist_test._log_analysis import job_faults
from dist_test._log_analysis.complaints import UNDECIDED_ADVICE, Complaints, number
from dist_test._log_analysis.readings import ChildExit, Error
from dist_test._log_analysis.witnesses import (
    TOO_CLOSE_TO_TELL,
    Finding,
    Witness,
    in_time,
    listing,
)

HANG_ADVICE = "See where it hangs with `py-spy dump`; often it waits for data, a lock or a disk."

_WAITS = ("peer_timeout", "incomplete", "unreachable")
_LEFT_ADVICE = "Give every rank the same number of steps, and end with a barrier."
_SERVER_ADVICE = "Keep a server running until the job has ended."
_DEAD_WORKER_ADVICE = (
    "Ray does not learn why a worker dies. If the driver's log shows no crash, such as SIGSEGV, "
    "it was most likely killed for memory: raise that pod's limit."
)
_STOPPED_ADVICE = "See its events for who sent the signal: a preemption, an eviction or a deletion."
# An error in words that no signature knows.
_ALARM = re.compile(r"\b(?:ERROR|FATAL|CRITICAL)\b|Error\b|Check failed: ")
_CLOSING_LINES = 6


class _Suspect(NamedTuple):
    replica: Witness
    rank: int | None = None
    has_left: bool = False


class Victims:
    """Takes a job's replicas in the order of their ranks."""

    def __init__(self, witnesses: Sequence[Witness]) -> None:
        self._said = Complaints(witnesses)
        self._partly_quiet = {
            each: each.log.quiet_ranks
            for each in self._said.victims
            if each.log and each.log.quiet_ranks
        }
        self._waited = dict.fromkeys(each.teller for each in self._said.of_cause(*_WAITS))
        self._by_rank = {
            rank: each for each in self._said.peers if each.log for rank in each.log.ranks
        }
        by_place = dict(enumerate(self._said.peers))
        if self._by_rank.items() <= by_place.items():  # There is one rank in each pod.
            self._by_rank = by_place

    def finding(self) -> Finding | None:
        """Returns None if no one complains."""
        if not self._said.all:
            return job_faults.find(self._said)
        teller, error = [*self._said.of_cause("peer_timeout", "incomplete"), *self._said.all][0]
        error = next((e for e in teller.suffered if e.traceback and e.rank == error.rank), error)
        base = Finding(cause=error.signature.cause, teller=teller, error=error)
        if absent := next((each for each in self._said.everyone if each.fate == "absent"), None):
            return dataclasses.replace(
                base, cause="absent", culprit=absent, account=self._suffering
            )
        if found := job_faults.find(self._said):
            return found
        suspect = (
            self._first_to_shut_down(teller)
            or self._named()
            or self._behind()
            or self._only_quiet()
            or self._unseen_rank()
        )
        return self._blaming(suspect, base) if suspect else self._undecided(base, error)

    @property
    def _suffering(self) -> str:
        others = [each for each in self._said.victims if each not in self._waited]
        groups = {"timed out": list(self._waited), "lost a peer": others}
        return " and ".join(f"{listing(group)} {verb}" for verb, group in groups.items() if group)

    def _first_to_shut_down(self, teller: Witness) -> _Suspect | None:
        """Finds the one task that waited at JAX's last barrier."""
        told = {key: value for error in teller.suffered for key, value in error.fields.items()}
        task = number(told.get("first", "-1"))
        is_alone = (told.get("barrier"), told.get("arrived")) == ("Shutdown", "1")
        is_known = 0 <= task < len(self._said.peers)
        return (
            _Suspect(self._said.peers[task], task, has_left=True) if is_alone and is_known else None
        )

    def _named(self) -> _Suspect | None:
        """Follows whom the victims name. Another victim has only passed the trouble on."""
        # One that times out closes its connections, and the store if it has that.
        credible = (
            self._said.of_cause("peer_timeout", "unreachable") if self._waited else self._said.all
        )
        named = {
            each.replica: each
            for _, error in credible
            for each in self._named_in(error)
            if not each.replica.suffered or each.rank in self._partly_quiet.get(each.replica, ())
            if each.replica.log or each.replica.fate != "failed"
        }
        return named.popitem()[1] if len(named) == 1 else None

    def _named_in(self, error: Error) -> Iterator[_Suspect]:
        fields = error.fields
        found = [self._said.addresses.find(fields.get("host", ""))]
        if error.signature.cause == "lost_store":
            found += self._said.peers[:1]
        if "task" in fields and fields.get("job", "jax_worker") == "jax_worker":
            task = number(fields["task"])
            found += self._said.peers[task : task + 1]
        else:  # TensorFlow numbers each role's tasks apart, so their order tells nothing.
            found.append(self._said.addresses.find_task(fields))
        yield from map(_Suspect, filter(None, found))
        for rank in map(number, fields.get("peers", "").replace(",", " ").split()):
            if rank in self._by_rank:
                yield _Suspect(self._by_rank[rank], rank)

    def _behind(self) -> _Suspect | None:
        """Finds the replica that has not enqueued the collective in which the others wait."""
        counted = [each for each in self._said.all if "enqueued" in each.error.fields]
        counts = [number(each.error.fields["enqueued"]) for each in counted]
        least = min(counts, default=0)
        last = {w: e.rank for (w, e), count in zip(counted, counts, strict=True) if count == least}
        # Each group has a sequence of its own, and one that times out has joined its collective.
        groups = {each.error.fields.get("group") for each in counted}
        has_joined = any(
            "sequence" in e.fields and last.get(w, -1) == e.rank for w, e in self._said.all
        )
        is_apart = len(last) == len(groups) == 1 and max(counts) > least
        return _Suspect(*last.popitem()) if is_apart and not has_joined else None

    def _only_quiet(self) -> _Suspect | None:
        quiet = self._said.quiet
        if len(gone := [each for each in quiet if each.log and each.log.has_left]) == 1:
            return _Suspect(gone[0])
        if left := sorted((each for each in quiet if each.fate == "succeeded"), key=in_time):
            is_first = len(left) == 1 or left[0].at + TOO_CLOSE_TO_TELL < left[1].at
            was_before = left[0].at <= self._said.victims[0].at + TOO_CLOSE_TO_TELL
            return _Suspect(left[0]) if is_first and was_before else None
        if quiet:
            # One that still runs has closed no connection.
            is_plausible = bool(self._waited) or quiet[0].fate == "unknown"
            # Nor has it kept them from reaching another.
            if len(self._said.of_cause("unreachable")) == len(self._said.all):
                is_plausible &= not self._said.sought().isdisjoint((None, quiet[0]))
            return _Suspect(quiet[0]) if len(quiet) == 1 and quiet[0].log and is_plausible else None
        # A launcher stops all its ranks when one of them gives up, the one that hangs among them.
        if len(self._partly_quiet) == 1 and self._waited:
            ((each, ranks),) = self._partly_quiet.items()
            return _Suspect(each, min(ranks) if len(ranks) == 1 else None)
        return None

    def _unseen_rank(self) -> _Suspect | None:
        """Finds the one rank that is missing from its pod's log, where other pods show more."""
        logs = {each: each.log for each in self._said.victims if each.log and each.log.ranks}
        size = max((len(log.ranks) for log in logs.values()), default=0)
        missing = []
        for each, log in logs.items():
            first = min(log.ranks) // size * size
            if max(log.ranks) >= first + size:
                return None
            absent = set(range(first, first + size)) - log.ranks
            missing += [_Suspect(each, rank, log.lists_failures) for rank in absent]
        if len(missing) != 1 or (self._waited and (self._said.quiet or self._partly_quiet)):
            return None
        return missing[0] if missing[0].has_left or self._waited else None

    def _blaming(self, suspect: _Suspect, base: Finding) -> Finding:
        replica, rank, log = suspect.replica, suspect.rank, suspect.replica.log
        if log and (last := log.last_words) and not suspect.has_left:
            cause, advice = last.signature.cause, last.signature.advice
            return Finding(cause=cause, culprit=replica, teller=replica, error=last, advice=advice)
        for teller, error in self._said.all:
            if "worker_exit" in error.fields and _Suspect(replica) in self._named_in(error):
                return Finding(
                    cause="vanished",
                    culprit=replica,
                    teller=teller,
                    child_exit=ChildExit(code=None),
                    advice=_DEAD_WORKER_ADVICE,
                )
        if rank is None and log and len(log.ranks) == 1:
            (rank,) = log.ranks
        then = f", and then {self._suffering}"
        if suspect.has_left:
            cause, advice = "left_early", _LEFT_ADVICE
            account = "went away with no error while the other ranks were at work"
        elif replica.fate == "succeeded" or (log and log.has_left):
            cause, account, advice = "left_early", f"had exited with code 0{then}", _LEFT_ADVICE
            advice = _SERVER_ADVICE if replica.serves else advice
        elif self._waited:
            cause, account, advice = "hang", f"fell behind and reported no error{then}", HANG_ADVICE
        elif log and log.was_stopped and replica.fate == "unknown":
            cause, account, advice = "vanished", f"was told to stop{then}", _STOPPED_ADVICE
        elif log and _ALARM.search("\n".join(log.tail.split("\n")[-_CLOSING_LINES:])):
            cause, account, advice = "vanished", f"went away{then}", "See its last lines."
        else:
            cause, account = "vanished", f"went away and reported no error{then}"
            advice = "It was killed, or left early. See how its process ended."
            advice += f" {_SERVER_ADVICE if replica.serves else _LEFT_ADVICE}"
        return dataclasses.replace(
            base,
            cause=cause,
            culprit=replica,
            rank=rank,
            account=account,
            advice=advice,
            is_open=replica.fate == "running",
        )

    def _lead(self) -> str:
        """A rank that logs its error and exits leaves no sign that this ended it."""
        doubts = {each.name: each.log.doubtful for each in self._said.peers if each.log}
        caught = [(name, error) for name, error in doubts.items() if error and error.traceback]
        if len(caught) != 1:
            return ""
        ((name, error),) = caught
        return f"See whether a rank of {name} ended on an error that it logged ({error.text}). "

    def _undecided(self, base: Finding, error: Error) -> Finding:
        advice = self._lead() + (error.signature.advice or UNDECIDED_ADVICE)
        base = dataclasses.replace(base, advice=advice)
        if len(self._said.everyone) == 1:
            fields = {
                key: value for _, e in self._said.all[::-1] for key, value in e.fields.items()
            }
            whom = f"rank {fields['peers']}" if "peers" in fields else fields.get("host", "")
            account = self._suffering + f"; it points to {whom}" * bool(whom)
            return dataclasses.replace(base, account=account)
        suspects = self._said.quiet or list(self._partly_quiet) or self._said.victims
        names = "all of them" if len(suspects) == len(self._said.everyone) else listing(suspects, 8)
        return dataclasses.replace(
            base,
            account=f"the logs cannot tell who began it, as {self._suffering}; suspect {names}",
            suspects=tuple(suspects),
            is_open=any(each.fate == "running" for each in self._said.peers),
        )

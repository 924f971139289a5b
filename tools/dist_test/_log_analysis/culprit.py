"""Weighs what every replica's end and log say, and names the one that began a failure, or none.

The order is: killed from outside or an error of its own; never started; named by victims; behind
in the sequence of collectives; the only one that did not complain. Time decides only among equals.
"""

import dataclasses
import enum
import math
import re
from collections.abc import Iterator, Mapping, Sequence

from dist_test import _values
from dist_test._log_analysis import lines, readings, severed
from dist_test._log_analysis.readings import Error, Reading
from dist_test._log_analysis.victims import Victims
from dist_test._log_analysis.witnesses import (
    TOO_CLOSE_TO_TELL,
    AddressBook,
    Finding,
    Witness,
    in_time,
)

_ENOUGH_ALIKE = 16
# An error, and what a script may echo after it.
_CLOSING_LINES = 3
_NEVER_RAN = re.compile(r"command not found|\d: \S+: not found$|^(?:Syntax|Indentation|Tab)Error: ")


class _Guilt(enum.IntEnum):
    KILLED = enum.auto()
    CHILD_KILLED = enum.auto()
    OWN_ERROR = enum.auto()
    BARE_EXIT = enum.auto()


def find(witnesses: Sequence[Witness]) -> Finding | None:
    """`witnesses` are in the order of their ranks. Returns None if nothing has gone wrong."""
    if any(each.log and each.log.has_resumed for each in witnesses):
        later = list(map(_since_restart, witnesses))
        if any(_guilt(each) not in (None, _Guilt.BARE_EXIT) for each in later):
            witnesses = later
    if cut_off := list(filter(severed.error_of, witnesses)):
        found = _weigh(list(map(severed.as_victim, witnesses)))
        if found and found.culprit and severed.explains(found.culprit, cut_off):
            return severed.undecided(found.culprit, cut_off) or found
    return _weigh(witnesses)


def _weigh(witnesses: Sequence[Witness]) -> Finding | None:
    victims = [each for each in witnesses if each.suffered and _guilt(each) is None]
    guilty = [each for each in witnesses if _guilt(each)]
    # Where many fail alike, one whose log was not read is no likelier than those that were.
    known = [each for each in guilty if each.log or each.fate == "killed"]
    if guilty := known or ([] if victims else guilty):
        return _among_the_guilty(witnesses, guilty, victims)
    return Victims(witnesses).finding()


def doubts(logs: Mapping[str, Reading]) -> Iterator[str]:
    """Yields what the replicas' logs hold against a job that has succeeded."""
    yield from restarts(logs, has_succeeded=True)
    ends = {name: log for name, log in logs.items() if not log.ends_in_a_restart}
    found = find([Witness(name=name, fate="succeeded", log=log) for name, log in ends.items()])
    if sign := next(_signs_of_failure(found, ends), None):
        name, what, words = sign
        yield (
            f"The log of {name} ends with {what}, so a pipe or a script may "
            f"have hidden its exit code: {words}"
        )
    for name, log in logs.items():
        if log.note and log.note.signature.cause == "failed_trials":
            yield f"Ray Tune exits with 0 when trials fail, and {name} says: {log.note.text}"
    yield from diverged(logs)


def restarts(logs: Mapping[str, Reading], *, has_succeeded: bool) -> Iterator[str]:
    """Tells of a crash that the cluster never saw, as its container ran on."""
    has_resumed = any(log.has_resumed for log in logs.values())
    crashes = [
        Witness(name=name, fate="unknown", log=log.crash)
        for name, log in logs.items()
        if log.has_resumed
        or (has_succeeded and log.ends_in_a_restart)
        or (has_resumed and log.since_restart and log.has_given_up)
    ]
    first = min(crashes, key=lambda each: _guilt(each) or math.inf, default=None)
    if first and (crash := first.log):
        child, error = crash.child_exit, crash.error
        then = "was restarted inside its container"
        if crash.has_given_up:
            then = "its script went on after torchrun failed"
        if child and (child.is_kill or not crash.own):
            who, what = "A rank", f"{child}, and {then}."
        else:
            who = f"Rank {error.rank}" if error and error.rank is not None else "A rank"
            said = f": {error.text}" if error else "."
            what = f"crashed, and {then}{said}"
        yield f"{who} of {first.name} {what}"


def _signs_of_failure(
    found: Finding | None, logs: Mapping[str, Reading]
) -> Iterator[tuple[str, str, str]]:
    """Yields a replica, what its log ends with, and the words. The most telling comes first."""
    if found and found.teller and (error := found.error):
        if error.traceback:
            yield found.teller.name, "a traceback", error.text
        elif found.cause == "mismatch":
            yield found.teller.name, "an error", error.text
    for name, log in logs.items():
        # A shell also reports the end of a helper that its script has killed. That has no rank.
        if (child := log.child_exit) and child.rank is not None:
            yield name, "a launcher's report of a failure", f"rank {child.rank} {child}."
    for name, log in logs.items():
        if error := _closing_error(log):
            yield name, "an error", error.text
    for name, log in logs.items():
        yield from ((name, "a traceback", each.text) for each in log.suffered if each.traceback)


def _closing_error(log: Reading) -> Error | None:
    """Without a traceback, only its place at the very end shows that an error was fatal."""
    never_ran = log.doubtful if log.doubtful and _NEVER_RAN.search(log.doubtful.text) else None
    ending = [lines.quote(lines.split(line)[1]) for line in log.tail.split("\n")[-_CLOSING_LINES:]]
    return next((each for each in (log.own, never_ran) if each and each.text in ending), None)


def diverged(logs: Mapping[str, Reading]) -> Iterator[str]:
    if names := [name for name, log in logs.items() if log.nan]:
        yield f"The loss of {_values.listing(names)} is not a number: {logs[names[0]].nan}"


def _guilt(witness: Witness) -> _Guilt | None:
    log = witness.log or Reading()
    if witness.fate == "killed":
        return _Guilt.KILLED
    if log.child_exit and log.child_exit.is_kill:
        return _Guilt.CHILD_KILLED
    if log.own:
        return _Guilt.OWN_ERROR
    if log.child_exit or (witness.fate == "failed" and not log.suffered):
        return _Guilt.BARE_EXIT
    return None


def _since_restart(witness: Witness) -> Witness:
    """A replica that logs no steps cannot itself show that it got over a crash."""
    if not (witness.log and (later := witness.log.since_restart)):
        return witness
    log = dataclasses.replace(
        witness.log,
        own=later.own,
        doubtful=later.doubtful,
        suffered=later.suffered,
        child_exit=later.child_exit,
    )
    return dataclasses.replace(witness, log=log)


def _error_of(witness: Witness) -> Error | None:
    log = witness.log or Reading()
    if _guilt(witness) in (_Guilt.KILLED, _Guilt.CHILD_KILLED):
        return log.own
    return log.own or log.doubtful


def _has_only_waited(witness: Witness) -> bool:
    return bool((error := _error_of(witness)) and "TimeoutError" in error.text)


def _among_the_guilty(
    witnesses: Sequence[Witness], guilty: list[Witness], victims: list[Witness]
) -> Finding:
    guilty.sort(key=in_time)
    close = [each for each in guilty if each.at <= guilty[0].at + TOO_CLOSE_TO_TELL]
    first = min(close, key=lambda each: (_guilt(each) or 0, _has_only_waited(each)))
    error, child = _error_of(first), first.log.child_exit if first.log else None
    shapes = {each: (its := _error_of(each)) and lines.shape(its.text) for each in guilty}
    alike = tuple(each for each in guilty if error and shapes[each] == shapes[first])
    peers = [each for each in witnesses if not each.serves and each.fate != "absent"]
    advice = readings.ADVICE_BY_SIGNAL.get(child.signal, child.advice) if child else ""
    found = Finding(
        cause=error.signature.cause if error else "signal" if child and child.signal else "error",
        teller=first,
        error=error,
        child_exit=child,
        advice=(error.signature.advice if error else "") or advice,
        alike=alike if len(alike) > 1 else (),
    )
    is_general = len(alike) == len(guilty) > 1 and not victims and first.fate != "killed"
    if error and error.signature.job:
        return dataclasses.replace(found, account="it was stopped from outside", alike=())
    if is_general and len(alike) >= min(len(peers), _ENOUGH_ALIKE):
        return found
    is_of_the_error = error is not None and not (child and child.is_kill)
    rank, host = (error.rank, error.host) if error and is_of_the_error else (None, "")
    if child and not (is_of_the_error and rank is not None):
        rank, host = child.rank, child.host or host
    addresses = AddressBook(witnesses)
    # The coordinator of parameter servers raises the errors of the tasks that work for it.
    elsewhere = addresses.find(host) or addresses.find_task(error.fields if error else {})
    may_spread = not victims and error is not None and first.fate != "killed"
    return dataclasses.replace(
        found,
        culprit=elsewhere or first,
        rank=rank,
        host="" if elsewhere else host,
        is_open=may_spread and any(each.fate == "running" and not _guilt(each) for each in peers),
    )

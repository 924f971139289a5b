"""Diagnoses a folder that has a log for each replica, and nothing else to go by."""

import dataclasses
import math
import re
from collections.abc import Container, Iterator, Mapping, Sequence, Set
from pathlib import Path

from _dist_test_formats import temporary
from dist_test import _values
from dist_test._log_analysis import bystanders, culprit, log_files, reader
from dist_test._log_analysis.readings import Reading
from dist_test._log_analysis.witnesses import Finding, Witness
from dist_test._values import Verdict

_MOST_DOUBTS = 3
# torchrun tells of a killed rank only once it has given the others 30 s to stop.
_REPORT_LAG_SECONDS = 35
# What `kubectl logs >FILE 2>&1` leaves in the place of a log.
_NO_LOG = re.compile(
    r"(?:Defaulted container .*\n)?"
    r"(?:error: )?(?:[Ee]rror from server|unable to retrieve container logs).*"
)


def diagnose(folder: Path, besides: Set[Path] = frozenset()) -> _values.Diagnosis:
    """Goes by each replica's last attempt, and warns of how the first ones ended.

    It reads nothing in the folders `besides`.
    """
    with temporary.Folder() as scratch:
        files = log_files.by_replica(folder, scratch, besides)
        logs, first = _read({name: own[max(own)] for name, own in files.items()}), {}
        if any(len(own) > 1 for own in files.values()):
            first = _read({name: own[min(own)] for name, own in files.items()})
    containers = {name for name, own in files.items() if own[max(own)][0].is_relative_to(scratch)}
    last = _witnesses(logs, containers)
    found = culprit.find(last)
    if found and _ran_to_its_end(last):
        found = None
    heard = {each.name for each in last} if found else set()
    heard |= {name for name, log in logs.items() if log.crash}  # The restart is told below.
    doubts = ((name, log.own or log.doubtful) for name, log in logs.items() if name not in heard)
    errors = [f"{name} may have survived this: {e.text}" for name, e in doubts if e and e.traceback]
    warnings = [*errors[:_MOST_DOUBTS], *(_rivals(found, last) if found else ())]
    warnings += culprit.restarts(logs, has_succeeded=found is None)
    missing = [name for name, log in logs.items() if _NO_LOG.fullmatch(log.tail)]
    if missing:
        said = logs[missing[0]].last_line
        warnings.append(f"kubectl could not get the log of {_values.listing(missing)}: {said}")
    later = folder / log_files.LATER_JOBS
    if later.is_dir() and not any(name.startswith(f"{later.name}/") for name in logs):
        warnings.append(f"The folders in {later} are other jobs'. To diagnose one, name it.")
    if earlier := culprit.find(_witnesses(first, containers)):
        warnings.append(f"In the first attempt, {' '.join(_story(earlier).splitlines())}")
    base = _values.Diagnosis(
        kind="Logs",
        name=str(folder),
        namespace="",
        verdict=Verdict.UNFINISHED,
        summary=f"The logs in {folder} end with no error, so they cannot tell of any culprit.",
        warnings=tuple(warnings),
    )
    if found is None:
        return dataclasses.replace(
            base,
            warnings=(*warnings, *culprit.diverged(logs)),
            replicas=tuple(_replica(name, log.last_line) for name, log in logs.items()),
        )
    blamed = found.culprit or (found.teller if found.alike else None)
    shown = found.culprit if found.account and found.culprit else found.teller
    return dataclasses.replace(
        base,
        verdict=Verdict.FAILED,
        cause=found.cause,
        summary=f"The job of {folder} failed: {_story(found)}",
        culprit=found.culprit.name if found.culprit else "",
        suspects=tuple(each.name for each in found.suspects),
        first_failure=_first_failure(blamed, found) if blamed else None,
        followers=tuple(_followers([e for e in last if not (blamed and e.name == blamed.name)])),
        log_of=shown.name if shown else "",
        log_tail=found.excerpt,
        advice=(found.advice,) if found.advice else (),
    )


def _ran_to_its_end(witnesses: Sequence[Witness]) -> bool:
    """With no exit codes to go by, an error that nothing bears out may have been survived."""
    logs = [each.log for each in witnesses if each.log]
    if any(log.has_resumed and log.has_finished for log in logs):  # Often only rank 0 logs steps.
        logs = [log for log in logs if not log.ends_in_a_restart]
    is_borne_out = any(
        log.suffered
        or log.child_exit
        or log.was_stopped
        or (log.own and (log.own.is_uncaught or log.last_words))
        for log in logs
    )
    return not is_borne_out and any(log.has_finished for log in logs)


def _story(found: Finding) -> str:
    if found.culprit is None:
        names = _values.listing([each.name for each in found.alike])
        what = found.account or f"{names} have the same error, so the fault is the job's"
    else:
        what = f"{found.culprit.name}{_rank_of(found)} {_deed(found)}"
    return "\n".join(filter(None, (f"{what}.", found.quotation)))


def _rank_of(found: Finding) -> str:
    return f" (rank {found.rank})" * (found.rank is not None) + f" on {found.host}" * bool(
        found.host
    )


def _deed(found: Finding) -> str:
    if found.child_exit and (found.error is None or found.is_of_a_killed_child):
        return f"had a process that {found.child_exit}"
    return found.account or "raised an error of its own"


def _first_failure(blamed: Witness, found: Finding) -> _values.Failure:
    return _values.Failure(
        replica=blamed.name,
        pod="",
        container="",
        description=_deed(found),
        rank=found.rank,
        error=found.error.text if found.error and not found.account else "",
        log_tail=found.excerpt,
    )


def _followers(others: Sequence[Witness]) -> Iterator[_values.Failure]:
    for each in others:
        if error := each.log and each.log.error:
            yield _values.Failure(
                replica=each.name,
                pod="",
                container="",
                description="says",
                rank=error.rank,
                error=error.text,
            )


def _replica(name: str, last_line: str) -> _values.Replica:
    return _values.Replica(
        name=name, role="", index=None, pod="", node=None, state="stopped", last_line=last_line
    )


def _read(files: Mapping[str, Sequence[Path]]) -> dict[str, Reading]:
    return {
        name: reader.read(block for file in own for block in log_files.blocks_of(file))
        for name, own in files.items()
    }


def _witnesses(logs: Mapping[str, Reading], containers: Container[str]) -> list[Witness]:
    """Leaves sidecars out if the main logs tell how the job ended. Else one may be a stderr."""
    sidecars = bystanders.sidecars(logs)
    main = {name: log for name, log in logs.items() if name not in sidecars}
    has_failed = any(log.own or log.child_exit for log in main.values())
    has_finished = any(log.has_finished for log in main.values())
    if has_failed or (has_finished and not any(log.suffered for log in main.values())):
        logs = main
    asides = sidecars | bystanders.strangers(logs, containers)
    told = (log for name, log in logs.items() if name not in asides and log.tail)
    has_times = all(log.at or _NO_LOG.fullmatch(log.tail) for log in told)
    return [
        Witness(
            name=name,
            fate="unknown",
            log=None if _NO_LOG.fullmatch(log.tail) else log,
            at=_time_of_failure(log) if has_times else math.inf,
            addresses=frozenset(() if name in asides else (name, name.partition("/")[0])),
            serves=name in asides,
        )
        for name, log in logs.items()
    ]


def _time_of_failure(log: Reading) -> float:
    is_killed = log.child_exit is not None and log.child_exit.is_kill
    return (log.at or math.inf) - _REPORT_LAG_SECONDS * is_killed


def _rivals(found: Finding, witnesses: Sequence[Witness]) -> Iterator[str]:
    """Warns where only the order of ranks has picked the culprit."""
    if found.culprit and found.teller and found.teller.at == math.inf and not found.account:
        told = {each.name for each in (found.teller, *found.alike)}
        if names := [e.name for e in witnesses if e.name not in told and e.log and e.log.own]:
            yield (
                f"{_values.listing(names)} may have failed first, with another error. The logs "
                "have no times to tell by: save them with `kubectl logs --timestamps`."
            )

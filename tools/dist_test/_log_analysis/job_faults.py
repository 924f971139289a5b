"""Finds in the victims' complaints a mistake in how the job is set up."""

import dataclasses
from collections.abc import Sequence

from dist_test._log_analysis.complaints import UNDECIDED_ADVICE, Complaint, Complaints, number
from dist_test._log_analysis.witnesses import Finding, Witness, listing


def find(said: Complaints) -> Finding | None:
    if not said.all:
        return _unresolved_name(said) or _unmet_demand(said)
    rules = (_mismatch, _unresolved_name, _shortfall, _disagreement, _wrong_address)
    return next(filter(None, (rule(said) for rule in rules)), None)


def _mismatch(said: Complaints) -> Finding | None:
    """Also finds ranks that timed out in different operations at one place in a sequence."""
    operations: dict[object, str | None] = {}
    for teller, error in said.all:
        group, sequence, operation = map(error.fields.get, ("group", "sequence", "operation"))
        differs = operations.setdefault((group, sequence), operation) != operation
        if differs or error.signature.cause == "mismatch":
            return Finding(
                cause="mismatch",
                teller=teller,
                error=error,
                account="its ranks make different calls; the logs cannot tell which is wrong",
                advice=error.signature.advice or UNDECIDED_ADVICE,
            )
    return None


def _unresolved_name(said: Complaints) -> Finding | None:
    """PyTorch only warns of one, which counts if no connection came of its retries."""
    found = said.of_cause("unresolved_name")
    if not said.all or said.of_cause("unreachable"):
        found += _notes(said.victims or said.everyone, "unresolved_name")
    if not found:
        return None
    teller, error = found[0]
    base = Finding(cause="unresolved_name", teller=teller, error=error)
    if (named := said.addresses.find(host := error.fields["host"])) and named.fate == "absent":
        account = f"{teller.name} could not resolve its name"
        return dataclasses.replace(base, cause="absent", culprit=named, account=account)
    account = f"the name {host} does not resolve"
    return dataclasses.replace(base, account=account, advice=error.signature.advice)


def _unmet_demand(said: Complaints) -> Finding | None:
    """Ray waits for ever for resources that none of its nodes has."""
    for teller, error in _notes(said.everyone, "no_resources"):
        account = f"no node of Ray's has {error.fields['demand']}"
        advice = error.signature.advice
        return Finding(
            cause="no_resources", teller=teller, error=error, account=account, advice=advice
        )
    return None


def _shortfall(said: Complaints) -> Finding | None:
    """Explains a start at which the store's host waited for more ranks than came."""
    if not (waits := said.of_cause("incomplete")):
        return None
    # XGBoost's workers all say that they waited, not only the one with the tracker.
    sought = said.sought()
    host, error = next((each for each in waits if each.teller in sought), waits[0])
    if cut_off := {w: e for w, e in said.of_cause("unreachable") if w is not host}:
        teller, error = next(iter(cut_off.items()))
        who = f"{listing(list(cut_off))} " * (len(cut_off) > 1)
        return Finding(
            cause="unreachable",
            culprit=None if who else teller,
            teller=teller,
            error=error,
            account=f"{who}could not reach {host.name}, which waited in vain",
            advice=error.signature.advice,
        )
    if "joined" not in error.fields:
        return None
    joined, expected = (number(error.fields[key]) for key in ("joined", "expected"))
    count = len(said.peers)
    if count <= 1 or joined % count or (said.quiet and not expected % count):
        return None
    account = f"all its replicas joined, but it waited for {expected} ranks and has {joined}"
    advice = error.signature.advice
    return Finding(cause="wrong_size", teller=host, error=error, account=account, advice=advice)


def _disagreement(said: Complaints) -> Finding | None:
    if not (found := said.of_cause("wrong_size")):
        return None
    teller, error = next((each for each in found if each.error.traceback), found[0])
    account = "its replicas disagree about its members; the logs cannot tell which is wrong"
    advice = error.signature.advice
    return Finding(cause="wrong_size", teller=teller, error=error, account=account, advice=advice)


def _wrong_address(said: Complaints) -> Finding | None:
    """Tells a task that was sought in the wrong place from one that has ended."""
    has_trained = any(each.log and each.log.has_steps for each in said.everyone)
    for teller, error in said.all:
        if not ((host := error.fields.get("sought")) or "unreached" in error.fields):
            continue
        base = Finding(cause="", teller=teller, error=error, advice=error.signature.advice)
        if host and not said.replica_at(host):
            account = f"the name {host} does not resolve"
            return dataclasses.replace(base, cause="unresolved_name", account=account)
        task = said.addresses.find_task(error.fields)
        if task is None or task.suffered:
            continue
        if task.fate == "running" or (task.fate == "unknown" and not has_trained):
            doubt = "had not exited" if task.fate == "running" else "may or may not have ended"
            return dataclasses.replace(
                base,
                cause="unreachable",
                account=f"{teller.name} could not reach {task.name}, which {doubt}",
                suspects=(teller, task),
                is_open=True,
            )
    return None


def _notes(witnesses: Sequence[Witness], cause: str) -> list[Complaint]:
    """Returns the warnings of one kind that replicas were still giving."""
    logs = {each: each.log for each in witnesses if each.log and each.fate != "succeeded"}
    notes = {each: log.note for each, log in logs.items() if log.note and not log.has_left}
    return [Complaint(each, note) for each, note in notes.items() if note.signature.cause == cause]

"""Errors of a plain connection that broke, which do not say if a peer was at its other end."""

import dataclasses
import re
from collections.abc import Sequence

from dist_test._log_analysis import signatures
from dist_test._log_analysis.readings import Error, Reading
from dist_test._log_analysis.witnesses import TOO_CLOSE_TO_TELL, Witness

_BROKEN = re.compile(
    r"(?:Connection(?:Reset|Aborted|Refused)|BrokenPipe|[\w.]*IncompleteRead)Error\b|EOFError$"
)
# These talk to a service, or to the process's own children.
_NO_PEER = re.compile(r'File "[^"]*/(?:http/client\.py|urllib3?/|ssl\.py|torch/utils/data/)')
_LOST_PEER = signatures.Signature(role="victim", cause="lost_peer")


def error_of(witness: Witness) -> Error | None:
    """Returns the error that ended a replica, if it is of this sort."""
    log = witness.log or Reading()
    if witness.fate == "killed" or (log.child_exit and log.child_exit.is_kill):
        return None
    error = log.own or (log.doubtful if witness.fate == "failed" and not log.suffered else None)
    is_broken = error and _BROKEN.match(error.text) and not _NO_PEER.search(error.traceback)
    return error if is_broken else None


def as_victim(witness: Witness) -> Witness:
    """Reads such an error as a complaint of a lost peer."""
    if not (witness.log and (error := error_of(witness))):
        return witness
    suffered = (dataclasses.replace(error, signature=_LOST_PEER), *witness.suffered)
    log = dataclasses.replace(
        witness.log, own=None, doubtful=None, child_exit=None, suffered=suffered
    )
    return dataclasses.replace(witness, log=log)


def explains(suspect: Witness, severed: Sequence[Witness]) -> bool:
    """Whether the suspect's end, and not some service's, is what broke their connections."""
    lag, are_several = suspect.at - min(each.at for each in severed), len(severed) > 1
    if suspect.fate == "succeeded":  # One rank often goes on alone, to upload the model.
        return are_several and abs(lag) <= TOO_CLOSE_TO_TELL
    has_an_error = bool(suspect.log and suspect.log.own)
    is_later = lag > TOO_CLOSE_TO_TELL
    if has_an_error:  # It may close its connections long before it has exited.
        return are_several or not is_later
    return suspect.fate in ("failed", "killed") and not is_later

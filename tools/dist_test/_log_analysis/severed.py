"""Errors of a plain connection that broke or timed out, and may have been to a peer."""

import dataclasses
import math
import re
from collections.abc import Sequence

from dist_test._log_analysis import signatures
from dist_test._log_analysis.readings import Error, Reading
from dist_test._log_analysis.witnesses import TOO_CLOSE_TO_TELL, Finding, Witness, in_time, listing

_BROKEN = re.compile(
    r"(?:Connection(?:Reset|Aborted|Refused)|BrokenPipe|[\w.]*IncompleteRead)Error\b|EOFError$"
    r"|RuntimeError: (?:Connection reset by peer|Broken pipe)$"  # The store of an older PyTorch.
)
# What a program says by itself when a read comes back empty.
_IN_OWN_WORDS = re.compile(
    r"(?i)\b(?:peer|connection|socket) (?:\w+ ){0,3}(?:closed|broken|lost|reset|disconnected)\b"
    r"|\b(?:closed|lost) (?:the |its )?(?:peer|connection|socket)\b|^ConnectionError\b"
)
_TIMED_OUT = re.compile(r"(?:TimeoutError|socket\.timeout): timed out$")
_IN_A_PACKAGE = re.compile(r'File "[^"]*/(?:site|dist)-packages/')
# These talk to a service, or to the process's own children.
_NO_PEER = re.compile(r'File "[^"]*/(?:http/client\.py|urllib3?/|ssl\.py|torch/utils/data/)')
_LOST_PEER = signatures.Signature(role="victim", cause="lost_peer")
_PEER_TIMEOUT = signatures.Signature(role="victim", cause="peer_timeout")
# Seconds from closing its connections to its end, for a process that does nothing in between.
_SLOW_EXIT = 2


def error_of(witness: Witness) -> Error | None:
    """Returns the error that ended a replica or led to its end, if it is of this sort."""
    log = witness.log or Reading()
    if witness.fate == "killed" or (log.child_exit and log.child_exit.is_kill):
        return None
    error = log.own or (log.doubtful if witness.fate == "failed" and not log.suffered else None)
    if error is None or _NO_PEER.search(error.traceback):
        return None
    if _BROKEN.match(error.text) or _is_the_programs(error):
        return error
    # Anything may go wrong in a process that goes on without its peers.
    if (first := error.after) and error.signature.cause == "error":
        return first if first.signature.cause == "lost_peer" or _is_the_programs(first) else None
    return None


def _is_the_programs(error: Error) -> bool:
    """Whether a connection of its own broke. A database's client uses the same words."""
    text, frames = error.text, error.traceback
    if not frames or _IN_A_PACKAGE.search(frames) or _NO_PEER.search(frames):
        return False
    return bool(_BROKEN.match(text) or _IN_OWN_WORDS.search(text) or _TIMED_OUT.match(text))


def as_victim(witness: Witness) -> Witness:
    """Reads such an error as a complaint of a lost peer."""
    if not (witness.log and (error := error_of(witness))):
        return witness
    signature = _PEER_TIMEOUT if _TIMED_OUT.match(error.text) else _LOST_PEER
    suffered = (dataclasses.replace(error, signature=signature), *witness.suffered)
    log = dataclasses.replace(
        witness.log, own=None, doubtful=None, child_exit=None, suffered=suffered
    )
    return dataclasses.replace(witness, log=log)


def explains(suspect: Witness, severed: Sequence[Witness]) -> bool:
    """Whether the suspect's end, and not some service's, may be what broke their connections."""
    if any(each.name == suspect.name for each in severed):
        return False  # It began the trouble, so its error is its own.
    lag = suspect.at - min(each.at for each in severed)
    errors = filter(None, map(error_of, severed))
    is_named_a_peer = any(each.signature.role == "victim" for each in errors)  # By a framework.
    was_a_peer = is_named_a_peer or len(severed) > 1
    if suspect.fate == "succeeded":  # One rank often goes on alone, to upload the model.
        return is_named_a_peer or (was_a_peer and abs(lag) <= TOO_CLOSE_TO_TELL)
    has_an_error = bool(suspect.log and suspect.log.own)
    is_later = lag > TOO_CLOSE_TO_TELL
    if has_an_error:  # It may close its connections long before it has exited.
        return was_a_peer or not is_later
    if suspect.fate == "running":  # It alone has not complained, and has long been silent.
        return was_a_peer and lag < -TOO_CLOSE_TO_TELL
    if suspect.fate == "unknown":
        return was_a_peer and not is_later and not (suspect.log and suspect.log.has_finished)
    return suspect.fate in ("failed", "killed") and not is_later


def undecided(suspect: Witness, severed: Sequence[Witness]) -> Finding | None:
    """One that fails well after them may have been cleaning up, or waiting for them in vain."""
    first, log = min(severed, key=in_time), suspect.log or Reading()
    error = as_victim(first).suffered[0]
    advice = (
        f"See what those connections led to. If it was {suspect.name}, mend its error; "
        "if not, look at that service and the network."
    )
    has_failed = log.own or (log.child_exit and log.child_exit.is_kill)
    if suspect.at > first.at + _SLOW_EXIT:
        doubt = f"only later did {suspect.name} raise another error"
    elif first.at == math.inf and len(severed) > 1 and not has_failed:
        doubt = f"no times show whether {suspect.name} had failed by then"
        advice += " `kubectl logs --timestamps` saves the times."
    else:
        return None
    return Finding(
        cause=error.signature.cause,
        teller=first,
        error=error,
        account=(
            f"the logs cannot tell who began it, as {listing(severed)} lost a connection, "
            f"and {doubt}"
        ),
        advice=advice,
        suspects=(*severed, suspect),
    )

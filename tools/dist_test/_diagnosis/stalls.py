"""Says what the ranks' stacks tell of a job that is silent, and blames a rank if that is sure."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from dist_test import _values
from dist_test._diagnosis import blame, stacks
from dist_test._diagnosis.job_state import JobState
from dist_test._log_analysis.witnesses import Finding, Witness
from dist_test._values import Stack

ADVICE = "See in the stacks what each process waits for."

_SAME_CALLS = "Have every rank make the same collective calls, in the same order."
_DATA_LOADER = re.compile(r"/torch/utils/data/")
_TORCH_DISTRIBUTED = re.compile(r"/torch/(distributed|cuda|nn/parallel)/")
# Where a rank sleeps until all the others have come. DDP's collectives have no frames of their own.
_COLLECTIVE = re.compile(
    r"/torch/distributed/distributed_c10d\.py _?(all_?gather|all_reduce|all_to_all|barrier"
    r"|broadcast|gather|monitored_barrier|reduce|scatter)"
    r"|/torch/autograd/(graph\.py _engine_run_backward|__init__\.py backward)$"
    r"|/torch/nn/parallel/distributed\.py "
)


def account(state: JobState, *, is_stalled: bool) -> blame.Blame | None:
    """Returns None if the stacks show nothing that a line could say."""
    groups = [each for each in state.stacks if each._is_of_ranks]
    if len(groups) not in (1, 2) or not all(each.frames or _is_stopped(each) for each in groups):
        return None
    are_all_seen = _are_all_seen(state, groups)
    if len(groups) == 1:
        if not are_all_seen and len(groups[0].processes) == 1:
            return None
        text = _whereabouts(groups[0], is_all=are_all_seen)
        return blame.Blame(Finding(cause="hang", account=text, advice=ADVICE))
    odd, rest = sorted(groups, key=lambda each: (_awaits_peers(each), len(each.processes)))
    differ = all(stacks.has(each.frames[:1], _COLLECTIVE) for each in groups)
    text = f"{_whereabouts(odd)}, while {_whereabouts(rest)}"
    found = Finding(cause="hang", account=text, advice=_SAME_CALLS if differ else ADVICE)
    is_awaited = _awaits_peers(rest) and not _awaits_peers(odd)
    is_outnumbered = len(odd.processes) == 1 < len(rest.processes)
    name, *more = {each.replica for each in odd.processes}
    if more or not (is_awaited or is_outnumbered):
        return blame.Blame(found)
    witness = Witness(name=name, fate="running")
    if not (is_stalled and is_awaited and are_all_seen and _waits_for_no_peer(odd, rest)):
        return blame.Blame(dataclasses.replace(found, suspects=(witness,)))
    found = Finding(
        cause="hang",
        culprit=witness,
        rank=odd.processes[0].rank if len(odd.processes) == 1 else None,
        account=f"{_whereabouts(odd)}, while {_whereabouts(rest, verb='wait')}",
        advice=f"The stacks show what holds {name} up.",
    )
    return blame.Blame(found, state.replicas.members[name])


def _is_stopped(stack: Stack) -> bool:
    return stack.processes[0].state == "stopped"


def _awaits_peers(stack: Stack) -> bool:
    is_asleep = all(each.is_still and each.state == "waiting" for each in stack.processes)
    return is_asleep and stacks.has(stack.frames[:1], _COLLECTIVE)


def _waits_for_no_peer(odd: Stack, rest: Stack) -> bool:
    """Ranks that make different calls wait for each other, and stacks cannot tell who is wrong.

    A call such as `work.wait()` has no frame, so a wait for a lock or a socket may be one. On a
    GPU, it spins.
    """
    if stacks.has(odd.frames[:1], _TORCH_DISTRIBUTED) or stacks.has(odd.frames[:1], _COLLECTIVE):
        return False
    states = {"stopped", "sleeping", *(["running"] if len(rest.processes) > 1 else [])}
    is_by_itself = all(each.state in states for each in odd.processes)
    return is_by_itself or stacks.has(odd.frames, _DATA_LOADER)


def _are_all_seen(state: JobState, groups: Sequence[Stack]) -> bool:
    """The ranks may instead be waiting for one that has left, or has not come."""
    ranks = [process for each in groups for process in each.processes]
    seen = {each.replica for each in ranks}
    size = max(state.expected or 0, *(each.world_size or 0 for each in ranks))
    is_launched = all(each.part == "rank" for each in ranks)
    return is_launched and len(ranks) >= size and seen >= state.replicas.members.keys()


def _whereabouts(stack: Stack, *, verb: str = "", is_all: bool = False) -> str:
    count = len(stack.processes)
    names = _values.listing([each.title for each in stack.processes])
    who = f"all {count} ranks" if is_all and count > 1 else f"{count} ranks" if count > 2 else names
    verb = (verb + "s" * (count == 1)) if verb else "is" if count == 1 else "are"
    if _is_stopped(stack):
        return f"{who} {verb} stopped by a signal"
    frame, calls = stack.place, stack._library_calls
    call = f"in {calls[0].function} " if calls else ""
    call = "in the data loader " if stacks.has(stack.frames, _DATA_LOADER) else call
    return f"{who} {verb} {call}at {PurePosixPath(frame.file).name}:{frame.line}"

"""Picks the ranks among the replicas' Python processes, and folds their stacks."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from dist_test._values import Frame, Object, Part, Process, Stack

_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3[.\d]*t?/|^<frozen |/bin/[^/.]+$")
# These are matched against "FILE FUNCTION".
_START_OF_A_CHILD = re.compile(r"/multiprocessing/process\.py _bootstrap$")
_LAUNCHER = re.compile(r"/torch/distributed/launcher/api\.py |/deepspeed/launcher/")
_AWAITS_CHILDREN = re.compile(r"/subprocess\.py |/multiprocessing/(process|spawn)\.py join$")
_BOOKKEEPER = re.compile(r"/multiprocessing/(resource_tracker|forkserver)\.py main$")
_POOL_WORKER = re.compile(
    r"/torch/utils/data/_utils/worker\.py |/multiprocessing/pool\.py worker$"
    r"|/concurrent/futures/process\.py _process_worker$|/torch/_inductor/compile_worker/"
)


def fold(processes: Mapping[str, Sequence[Object]]) -> tuple[Stack, ...]:
    """Takes the cluster's account of each replica. The ranks come first, the odd ones foremost."""
    seen = [
        each
        for replica, its in processes.items()
        for top in _children_of(None, its)
        for each in _walk(replica, top, its, rank=None)
    ]
    # Ranks that a script starts by itself all inherit the RANK of their pod.
    counts = collections.Counter(process.rank for process, _ in seen if process.part == "rank")
    is_numbered = all(count == 1 for rank, count in counts.items() if rank is not None)
    groups: dict[tuple[Part, bool, tuple[Frame, ...]], list[Process]] = {}
    for process, frames in seen:
        key = process.part, process.state == "stopped", frames
        group = groups.setdefault(key, [])
        process = process if is_numbered else dataclasses.replace(process, rank=None)
        if process not in group:
            group.append(process)
    stacks = (Stack(processes=tuple(group), frames=key[2]) for key, group in groups.items())
    return tuple(sorted(stacks, key=lambda each: (not each._is_of_ranks, len(each.processes))))


def from_dict(saved: Object) -> Stack:
    return Stack(
        processes=tuple(Process(**each) for each in saved["processes"]),
        frames=tuple(Frame(**each) for each in saved["frames"]),
    )


def has(frames: Sequence[Frame], pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(f"{each.file} {each.function}") for each in frames)


def _walk(
    replica: str, process: Object, everyone: Sequence[Object], *, rank: Object | None
) -> Iterator[tuple[Process, tuple[Frame, ...]]]:
    """`rank` is the nearest process above this one that is a rank."""
    main, *others = [*map(_frames, process["threads"])] or [()]
    children = _children_of(process["pid"], everyone)
    calls = tuple(itertools.takewhile(lambda frame: not frame.is_own, main))
    is_launcher = has(calls, _LAUNCHER)

    def seen_as(part: Part, owner: Object) -> Process:
        return Process(
            replica=replica,
            pid=process["pid"],
            part=part,
            rank=None if is_launcher else owner["rank"],
            world_size=owner["worldSize"],
            state=process["state"],
            is_still=process["isStill"],
        )

    # Lightning's first rank starts the others, and tells each its number.
    is_apart = rank is None or any(process[key] != rank[key] for key in ("rank", "localRank"))
    may_launch = is_launcher or not main or has(calls, _AWAITS_CHILDREN)
    if _is_a_helper(process) or not is_apart:
        if rank and _has_own_code(main) and not has(main, _BOOKKEEPER):
            yield seen_as("child", rank), main
    elif not may_launch or all(map(_is_a_helper, children)):
        rank = process
        yield seen_as("launcher" if is_launcher else "rank", rank), main
        yield from ((seen_as("thread", rank), each) for each in others if _has_own_code(each))
    for child in children:
        yield from _walk(replica, child, everyone, rank=rank)


def _children_of(pid: int | None, everyone: Sequence[Object]) -> list[Object]:
    return [each for each in everyone if each["parent"] == pid]


def _is_a_helper(process: Object) -> bool:
    main = _frames(next(iter(process["threads"]), ()))
    return has(main, _POOL_WORKER) or has(main, _BOOKKEEPER)


def _has_own_code(frames: Sequence[Frame]) -> bool:
    return any(each.is_own for each in frames)


def _frames(thread: Sequence[Object]) -> tuple[Frame, ...]:
    """Leaves out the frames that a forked child has from its parent."""
    frames = (Frame(**each, is_own=not _LIBRARY.search(each["file"])) for each in thread)
    return tuple(itertools.takewhile(lambda each: not has([each], _START_OF_A_CHILD), frames))

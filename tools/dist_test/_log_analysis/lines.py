"""Takes off a line what launchers and log collectors put before it, and fits it into a sentence."""

import datetime
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

LONGEST = 4000
COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]")

_LONGEST_QUOTE = 300
_LONGEST_KEPT_WHOLE = 64 * 1024
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:\d\d)(?= |$)")
# A progress bar leaves the line open, so this one can stand anywhere.
_TORCH_RANK = re.compile(r"\[rank(\d{1,7})\]: ?")
_FORWARDED = r"\([\w.:]{0,80} ?pid=\d{1,9}(?:, ip=(?P<ray>[\d.]{7,15}))?\)"
# Ray puts a worker's name before each line that it copies into the driver's log.
IS_FORWARDED = re.compile(_FORWARDED.encode())
_REPEATED = re.compile(r" \[repeated \d+x across cluster\].*")
_PREFIX = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:.+-]{8,30}Z?(?: std\w{3} [FP])?(?: |$)"  # kubectl --timestamps, and CRI.
    r"|\[pod/(?P<pod>[^/\s]{1,253})/\S{1,63}\](?: |$)"  # kubectl --prefix.
    r"|\[(?!rank)[a-z_]{1,30}\d{1,4}\]:"  # torchrun --tee.
    r"|\[\S{1,60},(?P<mpi>\d{1,7})\] ?<std\w{3}>:"
    r"|\[(?P<horovod>\d{1,7})\]<std\w{3}>:"
    r"| {0,4}(?P<slurm>\d{1,5}): "
    rf"|{_FORWARDED}(?: |$)"
    r"|(?!python|step|epoch|iter|rank)(?P<pdsh>[a-z\d][a-z\d.-]{0,99}(?:\d|-[a-z]+(?=: \[))): "
    r"|[EWIF]\d{4} [\d:.]{8,24} +\d{1,20} \S{1,200}:\d{1,6}\] "  # glog.
)
_CLUTTER = re.compile(
    r"\[[EWIF]\d{3,4} [^\]]{1,200}\] ?|\[(?:enforce fail at )?\S{1,200}\.(?:cc|cpp|h):\d+\] "
    r"|\[PG [^\]]{1,100}\] |^what\(\): |\.? This is typically caused by a remote .*"
)


class Source(NamedTuple):
    """Who wrote a line, as far as its prefixes tell."""

    rank: int | None = None
    host: str = ""


def whole(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yields blocks that end with a line, unless that is longer than a block."""
    rest = b""
    for block in blocks:
        data = rest + block
        end = data.rfind(b"\n") + 1 or (len(data) if len(data) > _LONGEST_KEPT_WHOLE else 0)
        rest = data[end:]
        yield data[:end]
    yield rest


def time_of(line: str) -> float | None:
    """Returns the time that kubectl or the container runtime put before the line."""
    try:
        found = _TIME.match(line)
        return datetime.datetime.fromisoformat(found[0]).timestamp() if found else None
    except ValueError:
        return None


def split(line: str) -> tuple[Source, str, bool]:
    """Returns the source, the text, and whether PyTorch put the rank before it."""
    text, rank, host = _REPEATED.sub("", COLOUR.sub("", line)).rstrip(), None, ""
    while found := _PREFIX.match(text):
        if number := found["mpi"] or found["horovod"] or found["slurm"]:
            rank = int(number)
        host = found["pod"] or found["ray"] or found["pdsh"] or host
        text = text[found.end() :]
    if found := _TORCH_RANK.search(text):
        return Source(int(found[1]), host), text[found.end() :], True
    return Source(rank, host), text, False


def quote(text: str, cause_at: int = 0) -> str:
    """Cuts text down to part of a line. Its two ends are kept, or else the part at `cause_at`."""
    head, rest = (" ".join(_CLUTTER.sub("", part).split()) for part in (text, text[cause_at:]))
    if len(head) <= _LONGEST_QUOTE:
        return head
    third = _LONGEST_QUOTE // 3
    if not cause_at:
        return f"{head[: 2 * third]} ... {head[-third:]}"
    if len(head) - len(rest) <= third:
        return f"{head[:_LONGEST_QUOTE]} ..."
    return f"{head[:third]} ... {rest[: 2 * third]}" + " ..." * (len(rest) > 2 * third)


def shape(text: str) -> str:
    """Returns what is alike in lines that differ only in ranks, addresses, sizes and times."""
    return re.sub(r"0x[0-9a-f]+|\d+", "#", text)

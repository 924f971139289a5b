"""Takes apart a file in which kubectl, stern or Docker Compose has put the logs of many pods."""

import codecs
import collections
import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import orjson

from dist_test._log_analysis import lines

_HEAD_BYTES = 64 * 1024
# The collector's own errors may be among the lines.
_LEAST_SHARE = 0.9
_MOST_CONTAINERS = 10_000
_COLOUR = re.compile(lines.COLOUR.pattern.encode())
_NOTICE = re.compile(
    "[+-] .* \u203a |Defaulted container |Attaching to ".encode()
    + rb"|\S+ exited with code \d+| +(?:Container|Network|Volume) \S+ +[A-Z][a-z]+ *$"
)
_POD = rb"(?P<pod>[a-z][a-z\d.-]{0,250}-(?:\d+|[a-z\d]{5}|launcher))"
# A program may itself write "worker-0 step 1". The time is that of `--timestamps=short`.
_STERN = _POD + rb" (?!step|epoch|iter|batch|loss|rank)(?P<container>[a-z][a-z\d-]{0,62})"
_STERN += rb"(?: \d\d-\d\d \d\d:\d\d:\d\d)?(?: |\r?$)"
_PREFIXES = (
    rb"\[pod/(?P<pod>[^/\s]{1,253})/(?P<container>\S{1,63})\] ?",
    rb"[a-z\d-]{1,63} " + _STERN,  # With the namespace.
    _STERN,
    rb"(?P<pod>[\w.-]{1,250}[-_]\d+)(?P<container>) {2,}\| ?",  # Compose always pads.
)


class Container(NamedTuple):
    pod: str
    name: str


def split(blocks: Iterator[bytes], folder: Path) -> dict[Container, Path]:
    """Writes each container's lines to a new file. There is none if no prefix names one."""
    whole = filter(None, lines.whole(blocks))
    first = next(whole, b"")
    if not (prefix := _prefix_of(_lines_in(first[:_HEAD_BYTES]))):
        return {}
    folder.mkdir()
    files: dict[Container, Path] = {}
    owner = None
    for block in itertools.chain([first], whole):
        texts = collections.defaultdict(list)
        for line in _lines_in(block):
            if found := prefix.match(line):
                owner = found.group("pod", "container")
            if owner:
                texts[owner].append(line[found.end() if found else 0 :] + b"\n")
        for names, text in texts.items():
            container = Container(*(each.decode(errors="replace") for each in names))
            with files.setdefault(container, folder / str(len(files))).open("ab") as file:
                file.writelines(text)
        if len(files) > _MOST_CONTAINERS:
            return {}
    return files


def _lines_in(block: bytes) -> list[bytes]:
    plain = _COLOUR.sub(b"", block).removeprefix(codecs.BOM_UTF8)
    return [_as_text(line) for line in plain.split(b"\n") if line and not _NOTICE.match(line)]


def _as_text(line: bytes) -> bytes:
    """Writes a line of `stern --output json` as kubectl would."""
    if line.startswith(b'{"message":'):
        with contextlib.suppress(ValueError, KeyError):
            entry = orjson.loads(line)
            return "[pod/{podName}/{containerName}] {message}".format_map(entry).encode()
    return line


def _prefix_of(head: list[bytes]) -> re.Pattern[bytes] | None:
    for prefix in map(re.compile, _PREFIXES):
        if sum(bool(prefix.match(line)) for line in head) > _LEAST_SHARE * len(head):
            return prefix
    return None

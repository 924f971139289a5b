"""Takes apart a file in which kubectl, stern, Compose or grep has put the logs of many pods."""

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
    + rb"|\S+ exited with code \d+| +(?:Container|Network|Volume) \S+ +[A-Z][a-z]+ *$|--$"
)
_POD = rb"(?P<pod>[a-z][a-z\d.-]{0,250}-(?:\d+|[a-z\d]{5}|launcher))"
# A program may itself write "worker-0 step 1". The time is that of `--timestamps=short`.
_STERN = _POD + rb" (?!step|epoch|iter|batch|loss|rank)(?P<container>[a-z][a-z\d-]{0,62})"
_STERN += rb"(?: \d\d-\d\d \d\d:\d\d:\d\d)?(?: |\r?$)"
_FILE = r"[\w./-]{1,250}?\.(?:log|out|err|txt)"
_PREFIXES = (
    rb"\[pod/(?P<pod>[^/\s]{1,253})/(?P<container>\S{1,63})\] ?",
    rb"[a-z\d-]{1,63} " + _STERN,  # With the namespace.
    _STERN,
    # Compose always pads. So does a logger, after the level.
    rb"(?!(?i:trace|debug|info|success|warn|warning|error|critical|fatal) )"
    rb"(?P<pod>[A-Za-z][\w.-]{0,250}|[\w.-]{1,250}[-_]\d+)(?P<container>) {2,}\| ?",
    # grep's, perhaps with a line's number, which the start of a date or a time is not.
    rb"(?P<pod>%b)(?P<container>)(?P<mark>[:-])(?:\d+(?P=mark)(?!\d\d[:-]\d\d[T .,]))?"
    % _FILE.encode(),
)


class Container(NamedTuple):
    pod: str
    name: str

    @property
    def is_a_file(self) -> bool:
        return not self.name and bool(re.fullmatch(_FILE, self.pod))

    @property
    def may_be_a_word(self) -> bool:
        """A program's own "train  | step 1" looks like a line of Compose's container "train"."""
        return not (self.name or self.is_a_file or re.search(r"[-_]\d+$", self.pod))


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
            elif owner and b"Traceback (" in line and _container(owner).may_be_a_word:
                return {}  # Compose prefixes every line.
            if owner:
                texts[owner].append(line[found.end() if found else 0 :] + b"\n")
        for names, text in texts.items():
            with files.setdefault(_container(names), folder / str(len(files))).open("ab") as file:
                file.writelines(text)
        if len(files) > _MOST_CONTAINERS:
            return {}
    return files


def _container(names: tuple[bytes, ...]) -> Container:
    return Container(*(each.decode(errors="replace") for each in names))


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

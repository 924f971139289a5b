"""Finds the logs in a folder, and tells from their names and prefixes whose each is."""

import codecs
import collections
import gzip
import re
import zlib
from collections.abc import Iterator, Set
from pathlib import Path
from typing import NamedTuple, TypeAlias

from dist_test import _errors
from dist_test._log_analysis import merged

MOST_FILES = 100_000
# The subfolder for the jobs that were given a folder after another.
LATER_JOBS = "others"
# The folder among the artifacts for logs that a rerun has set aside.
EARLIER_LOGS = "earlier-logs"

_BLOCK = 1024 * 1024
_ENDING = re.compile(r"(\.(log|out|err|txt))?(\.gz)?$")
_SURELY_A_LOG = re.compile(r"(\.(log|out|err)|\d\.txt|^[^.]*\d)(\.gz)?$")
_PERHAPS_A_LOG = re.compile(r"(\.txt|^[^.]*)(\.gz)?$")
_LEADERS = ("master", "chief", "launcher", "head", "leader")

Attempts: TypeAlias = dict[int, list[Path]]


class _Log(NamedTuple):
    replica: str
    attempt: int
    is_stderr: bool
    file: Path


def by_replica(
    folder: Path, scratch: Path, besides: Set[Path] = frozenset()
) -> dict[str, Attempts]:
    """Returns them in the order of their ranks, as far as their names tell.

    A replica's output comes before its errors, as it would have in one stream. What is cut out of
    a merged log is kept in `scratch`.
    """
    found: dict[str, Attempts] = collections.defaultdict(dict)
    files = _log_files(folder, besides)
    logs: list[_Log] = []
    for number, file in enumerate(files):
        whole = _log_at(file.relative_to(folder).parts or (file.name,), file)
        logs += _parts_of(whole, scratch / str(number), is_alone=len(files) == 1)
    for log in sorted(logs, key=lambda each: each.is_stderr):
        found[log.replica].setdefault(log.attempt, []).append(log.file)
    return {name: found[name] for name in sorted(found, key=_rank_order)}


def _log_at(path: tuple[str, ...], file: Path) -> _Log:
    name, attempt = _replica_of(path)
    return _Log(name, attempt, "err" in path[-1].removeprefix(name), file)


def _parts_of(whole: _Log, scratch: Path, *, is_alone: bool) -> list[_Log]:
    file = whole.file
    try:
        parts = merged.split(blocks_of(file), scratch)
    except OSError as error:
        raise _errors.UsageError(
            f"cannot take {file} apart in {scratch.parent}: {error.strerror}; set TMPDIR"
        ) from None
    if not is_alone and all(each.may_be_a_word for each in parts):
        return [whole]
    if not parts or (len(parts) == 1 and re.search(r"\d", whole.replica)):
        return [whole._replace(file=next(iter(parts.values()), file))]
    if all(each.is_a_file for each in parts):
        paths = {Path(each.pod).parts: part for each, part in parts.items()}
        while min(map(len, paths)) > 1 and len({path[0] for path in paths}) == 1:
            paths = {path[1:]: part for path, part in paths.items()}
        return [_log_at(path, part) for path, part in paths.items()]
    has_sidecars = len({each.pod for each in parts}) < len(parts)
    return [
        whole._replace(replica="/".join(each) if has_sidecars else each.pod, file=part)
        for each, part in parts.items()
    ]


def blocks_of(path: Path) -> Iterator[bytes]:
    """Yields a log as UTF-8, although it may be compressed, or PowerShell's UTF-16."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            is_wide = file.read(2) == codecs.BOM_UTF16_LE
            file.seek(0)
            blocks = iter(lambda: file.read(_BLOCK), b"")
            texts = codecs.iterdecode(blocks, "utf-16", errors="replace")
            yield from (text.encode() for text in texts) if is_wide else blocks
    except EOFError:
        pass  # It was copied while it was still being written.
    except (OSError, zlib.error) as error:
        raise _errors.UsageError(f"cannot read {path}: {error}") from None
    yield b"\n"


def _replica_of(path: tuple[str, ...]) -> tuple[str, int]:
    """Returns the replica and the attempt that a file's path tells of."""
    *above, name = path
    stem, attempt = _ENDING.sub("", name), 0
    numbered = re.fullmatch(r"(.+)\.(\d{1,6})", stem)
    # In train.1.log and 10.0.0.2.log, the number is the replica's.
    if numbered and re.fullmatch(r".*-\d+|launcher", above[-1] if above else numbered[1]):
        stem, attempt = "" if above else numbered[1], int(numbered[2])
    for part in list(above):
        if restart := re.fullmatch(r"attempt_(\d{1,6})", part):  # As in torchrun's --log-dir.
            attempt = int(restart[1])
            above.remove(part)
    is_a_stream = bool(above) and stem in ("", "stdout", "stderr")
    return "/".join(above if is_a_stream else (*above, stem)), attempt


def _log_files(folder: Path, besides: Set[Path]) -> list[Path]:
    if folder.is_file():
        return [folder]
    files = []
    for count, path in enumerate(folder.rglob("*")):
        if count > MOST_FILES:
            raise _errors.UsageError(f"{folder} has over {MOST_FILES:,} files; name one run's")
        is_apart = any(p[0] == "." or p == EARLIER_LOGS for p in path.relative_to(folder).parts)
        if path.is_file() and not is_apart and not (besides and besides & {*path.parents}):
            files.append(path)
    files = [path for path in files if not path.is_relative_to(folder / LATER_JOBS)] or files
    for pattern in (_SURELY_A_LOG, _PERHAPS_A_LOG):
        if logs := sorted(path for path in files if pattern.search(path.name)):
            return logs
    raise _errors.UsageError(
        f"{folder} is no folder with logs. Give it a file for each replica, such as worker-0.log"
    )


def _rank_order(name: str) -> tuple[bool, list[tuple[str, int]]]:
    pieces = re.findall(r"(\D*)(\d{0,18})", name)
    return not leads(name), [(text, int(digits or 0)) for text, digits in pieces]


def leads(name: str) -> bool:
    return any(word in name.lower() for word in _LEADERS)

"""Reads copies of logs back as text. Runs in the caller's thread."""

import codecs
import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from dist_test import _errors, _values
from dist_test._logs import capture, log_copy, saved_log

_BLOCK = 1024 * 1024
_LONGEST_LINE = 1024 * 1024


def pieces(entries: Sequence[capture.AttemptLog], last_lines: int | None) -> Iterator[str]:
    """Yields one log as it is, and several with prefixes. Raises if none could be read."""
    if entries and all(entry.copy.gap and not entry.copy.size for entry in entries):
        replica, gap = entries[0].identity.replica, entries[0].copy.gap
        raise _errors.ClusterError(f"The log of {replica} cannot be read: {gap}")
    for entry in entries:
        for text in _pieces_of(entry.copy, last_lines):
            if len(entries) == 1:
                yield text
            else:
                lines = text.removesuffix("\n").split("\n")
                yield "".join(f"[{entry.title}] {line}\n" for line in lines)


def _pieces_of(copy: log_copy.Copy, last_lines: int | None) -> Iterator[str]:
    """Each piece ends with a line, unless that is longer than `_LONGEST_LINE`."""
    size, mark = copy.size, copy.file.mark(copy.unmarked_gap)
    if size:
        with copy.file.path.open("rb") as file:

            def line() -> bytes:
                return file.readline(min(_LONGEST_LINE, size - file.tell()))

            blocks: Iterable[bytes] = (
                iter(lambda: file.read(min(_BLOCK, size - file.tell())) + line(), b"")
                if last_lines is None
                else [b"".join(collections.deque(_lines(file, size), last_lines))]
            )
            yield from codecs.iterdecode(blocks, "utf-8", errors="replace")
    if mark:
        yield mark.decode()


def _lines(file: BinaryIO, size: int) -> Iterator[bytes]:
    for line in file:
        if size <= 0:
            return
        yield line[:size]
        size -= len(line)


def save(entry: capture.AttemptLog, locate: Callable[[Path], Path] | None) -> _values.LogFile:
    """Describes a log's file, after copying it to where `locate` says if there is one."""
    gap, path = entry.copy.gap, entry.file_name
    try:
        if locate is None:
            path = entry.copy.file.path
        else:
            path = locate(entry.file_name)
            entry.copy.file.copy_to(path, entry.copy.unmarked_gap)
    except (OSError, saved_log.DiskError) as error:
        gap = gap or str(error)
    return _values.LogFile(
        replica=entry.identity.replica,
        pod=entry.pod,
        container=entry.container,
        attempt=entry.attempt,
        main=entry.is_main,
        path=path,
        gap=gap,
    )


class Merger:
    """Hands out the lines that copies have gained since it last looked."""

    def __init__(self) -> None:
        self._places: dict[capture.AttemptLog, _Place] = collections.defaultdict(_Place)

    def new_lines(
        self, entries: Sequence[capture.AttemptLog], *, is_last: bool
    ) -> Iterator[_values.LogLine]:
        """Gaps are reported last, since until then a rotation may turn out to be a restart."""
        for entry in entries:
            texts = self._places[entry].read(entry.copy, to_the_end=is_last or entry.copy.is_done)
            lines = (
                text.removesuffix("\r") for text in texts if not text.startswith(saved_log.MARK)
            )
            mark = entry.copy.file.mark(entry.copy.gap if is_last else "").decode().strip()
            for text in itertools.chain(lines, [mark] if mark else []):
                yield _values.LogLine(
                    prefix=entry.title,
                    replica=entry.identity.replica,
                    container=entry.container,
                    text=text,
                )


class _Place:
    def __init__(self) -> None:
        self._offset = 0
        self._cuts_seen = 0
        self._unfinished = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def read(self, copy: log_copy.Copy, *, to_the_end: bool) -> Iterator[str]:
        self._go_back_with(copy.file.cuts)
        size = copy.size
        while self._offset < size:
            with copy.file.path.open("rb") as file:
                file.seek(self._offset)
                block = file.read(min(_BLOCK, size - self._offset))
            self._offset = self._offset + len(block) if block else size
            *lines, self._unfinished = (self._unfinished + self._decoder.decode(block)).split("\n")
            yield from lines
            if len(self._unfinished) > _LONGEST_LINE:
                yield self._unfinished
                self._unfinished = ""
        if to_the_end and (rest := self._unfinished + self._decoder.decode(b"", final=True)):
            self._unfinished = ""
            yield rest

    def _go_back_with(self, cuts: Sequence[int]) -> None:
        for size in cuts[self._cuts_seen :]:
            self._cuts_seen += 1
            if size < self._offset:
                self._offset, self._unfinished = size, ""
                self._decoder.reset()

"""Reads copies of logs back as text. Runs in the caller's thread."""

import codecs
import collections
import contextlib
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dist_test import _errors, _values
from dist_test._logs import capture

_BLOCK = 1024 * 1024
_LONGEST_LINE = 1024 * 1024


def pieces(entries: Sequence[capture.Entry], last_lines: int | None) -> Iterator[str]:
    """Yields one log as it is, and several with prefixes. Raises if none could be read."""
    if entries and all(entry.copy.trouble and not entry.copy.size for entry in entries):
        replica, trouble = entries[0].identity.replica, entries[0].copy.trouble
        raise _errors.ClusterError(f"The log of {replica} cannot be read: {trouble}")
    for entry in entries:
        for text in _pieces_of(entry, last_lines):
            if len(entries) == 1:
                yield text
            else:
                lines = text.removesuffix("\n").split("\n")
                yield "".join(f"[{_prefix_of(entry)}] {line}\n" for line in lines)


def _pieces_of(entry: capture.Entry, last_lines: int | None) -> Iterator[str]:
    """Each piece ends with a line, unless that is longer than `_LONGEST_LINE`."""
    if not entry.copy.size:
        return
    with entry.copy.path.open("rb") as file:
        blocks: Iterable[bytes] = (
            iter(lambda: file.read(_BLOCK) + file.readline(_LONGEST_LINE), b"")
            if last_lines is None
            else [b"".join(collections.deque(file, last_lines))]
        )
        yield from codecs.iterdecode(blocks, "utf-8", errors="replace")


def _prefix_of(entry: capture.Entry) -> str:
    return entry.identity.replica + ("" if entry.is_main else f"/{entry.container}")


def save(entry: capture.Entry, folder: Path | None) -> _values.LogFile:
    """Makes sure of a file, even for an empty log, in `folder` or where the copy is."""
    path = entry.copy.path if folder is None else folder / entry.file_name
    path.parent.mkdir(parents=True, exist_ok=True)
    if not entry.copy.size:
        path.write_bytes(b"")
    else:
        with contextlib.suppress(shutil.SameFileError):
            shutil.copyfile(entry.copy.path, path)
    return _values.LogFile(
        replica=entry.identity.replica,
        pod=entry.pod,
        container=entry.container,
        attempt=entry.attempt,
        main=entry.is_main,
        path=path,
    )


class Merger:
    """Hands out the lines that copies have gained since it last looked."""

    def __init__(self) -> None:
        self._places: dict[capture.Entry, _Place] = {}

    def new_lines(
        self, entries: Sequence[capture.Entry], *, is_last: bool
    ) -> Iterator[_values.LogLine]:
        for entry in entries:
            place = self._places.setdefault(entry, _Place())
            for text in place.read(entry, to_the_end=is_last or entry.copy.is_done):
                yield _values.LogLine(
                    prefix=_prefix_of(entry),
                    replica=entry.identity.replica,
                    container=entry.container,
                    text=text.removesuffix("\r"),
                )


class _Place:
    def __init__(self) -> None:
        self._offset = 0
        self._cuts_seen = 0
        self._unfinished = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def read(self, entry: capture.Entry, *, to_the_end: bool) -> Iterator[str]:
        self._go_back_with(entry.copy.cuts)
        size = entry.copy.size
        while self._offset < size:
            with entry.copy.path.open("rb") as file:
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

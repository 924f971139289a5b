"""The file that a log is copied to, and the marks that say where it is not whole."""

import contextlib
import functools
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path

MARK = "[dist-test: this log is not whole: "
_BLOCK = 1024 * 1024


class DiskError(Exception):
    """Not an OSError, which would pass for a broken connection."""


class SavedLog:
    """A file that is open only while it is written, to spare the limit on open files.

    Attributes:
        size: How many of its bytes are the log. A closing mark may follow them.
        cuts: The sizes that it was cut back to.
    """

    def __init__(self, path: Callable[[], Path]) -> None:
        self.size = 0
        self.cuts: tuple[int, ...] = ()
        self._path = path
        self._is_within_line = False
        self._ends_with_the_log = False

    @functools.cached_property
    def path(self) -> Path:
        return self._path()

    @property
    def line_break(self) -> bytes:
        """What it takes for more to start on a line of its own."""
        return b"\n" * (self._is_within_line and self.size > 0)

    def mark(self, gap: str) -> bytes:
        """Returns the line that stands for a gap at the present end; none for no gap."""
        return self.line_break + f"{MARK}{gap}]\n".encode(errors="replace") if gap else b""

    def append(self, data: bytes) -> None:
        if data:
            self._write_at_end(data)
            self.size += len(data)
            self._is_within_line = not data.endswith(b"\n")
            self._ends_with_the_log = True

    def close_with(self, gap: str) -> None:
        """Makes sure of a file that ends with the mark of `gap`, until more is appended."""
        if gap or not self._ends_with_the_log:
            self._write_at_end(self.mark(gap))
            self._ends_with_the_log = not gap

    def give_up(self, error: DiskError) -> None:
        """Marks a file that cannot grow, in the place of its last bytes if need be."""
        try:
            self.close_with(str(error))
        except DiskError:
            self._is_within_line = True
            self.size = max(self.size - len(self.mark(str(error))), 0)
            with contextlib.suppress(DiskError):
                self.close_with(str(error))

    def copy_to(self, path: Path, gap: str) -> None:
        """Writes the log as it is now to another file, which ends with the mark of `gap`."""
        if path.exists() and self.path.exists() and path.samefile(self.path):
            return
        other, size = SavedLog(lambda: path), self.size
        try:
            with self.path.open("rb") if size else io.BytesIO() as file:
                while block := file.read(min(_BLOCK, size - other.size)):
                    other.append(block)
            other.close_with(gap)
        except DiskError as error:
            other.give_up(error)
            raise

    def cut(self, size: int) -> None:
        self.cuts += (size,)
        self.size, self._ends_with_the_log = size, False
        with contextlib.suppress(OSError):
            os.truncate(self.path, size)

    def blocks(self) -> Iterator[bytes]:
        """Yields the log as far as it is written now, or as much of that as can be read."""
        size = self.size
        with contextlib.suppress(OSError), self.path.open("rb") if size else io.BytesIO() as file:
            yield from iter(lambda: file.read(min(_BLOCK, size - file.tell())), b"")

    def _write_at_end(self, data: bytes) -> None:
        self._ends_with_the_log = False
        try:
            if not self.size:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.write_bytes(data)
                return
            with self.path.open("r+b") as file:
                file.seek(self.size)
                file.write(data)
                file.truncate()
        except OSError as error:
            raise DiskError(f"it cannot be written to disk: {error.strerror}") from error

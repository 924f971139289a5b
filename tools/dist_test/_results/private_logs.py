"""Keeps raw logs out of the artifacts, which get copies without credentials."""

import contextlib
import dataclasses
import shutil
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from _dist_test_formats import temporary
from dist_test import _values
from dist_test._results import credentials

_SECONDS_BETWEEN_COPIES = 1
_BLOCK = 4 << 20


class PrivateLogs:
    """A job writes its logs to `path`, which goes with this object, or with the process.

    The verdict is then reached on the raw logs, and a kill leaves only the copies in `target`.
    """

    def __init__(self, target: Path, redactor: credentials.Redactor) -> None:
        self._folder = temporary.Folder()
        self.path = self._folder.path / "logs"
        self._target = target
        self._redactor = redactor
        self._copied: dict[Path, int] = {}

    @contextlib.contextmanager
    def copied_as_they_grow(self) -> Iterator[None]:
        def keep_copying() -> None:
            while not has_ended.wait(_SECONDS_BETWEEN_COPIES):
                self.copy_new_lines()

        has_ended = threading.Event()
        (thread := threading.Thread(target=keep_copying, name="log copies", daemon=True)).start()
        try:
            yield
        finally:
            has_ended.set()
            thread.join()
            self.copy_new_lines()

    def copy_new_lines(self) -> None:
        """Holds back a line until it has ended, as it may stop in the middle of a credential."""
        for log in self.path.rglob("*.log"):
            with contextlib.suppress(OSError), log.open("rb") as raw:  # `publish` reports it.
                while lines := _whole_lines(raw, self._copied.get(log, 0)):
                    with self._place_of(log).open("ab") as copy:
                        copy.write(self._redactor.starred(lines))
                    self._copied[log] = self._copied.get(log, 0) + len(lines)

    def publish(self, logs: Sequence[_values.LogFile]) -> tuple[_values.LogFile, ...]:
        """Returns the copies, made anew: a credential may span lines, or be known only by now."""
        for log in self.path.rglob("*.log"):
            draft = shutil.copyfile(log, self._folder.path / "draft")  # The log may still grow.
            self._redactor.hide_in_file(draft)
            shutil.move(draft, self._place_of(log))
        return tuple(dataclasses.replace(log, path=self._place_of(log.path)) for log in logs)

    def remove(self) -> None:
        self._folder.remove()

    def _place_of(self, log: Path) -> Path:
        copy = self._target / log.relative_to(self.path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        return copy


def _whole_lines(log: BinaryIO, start: int) -> bytes:
    log.seek(start)
    block = log.read(_BLOCK)
    return block[: max(block.rfind(b"\n"), block.rfind(b"\r")) + 1]

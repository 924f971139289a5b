"""The report's file among a command's artifacts."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from dist_test import _errors
from dist_test._report import figures
from dist_test._results import files, results

_GENERATOR = b'<meta name="generator" content="dist-test'
_NAME = re.compile(r"(report|dist-test-report(-\d+)?)\.html")


class Report:
    """Removes earlier runs' reports at once, lest a command that is killed leave them standing.

    `number` tells apart the commands that write to the folder at the same time.
    """

    def __init__(self, folder: Path, title: str, number: int = 1) -> None:
        remove_earlier(folder)
        self._folder = folder
        self._title = title
        self._number = number
        self.path = self._free_path()  # So that a file in the way shows before any job starts.

    def write(
        self, found: Sequence[results.Result], extras: Sequence[figures.Table | figures.Plot]
    ) -> None:
        from dist_test._report import page  # Jinja takes long to import.

        self.path = self._free_path()  # Another tool may have taken the name meanwhile.
        try:
            files.write(self.path, page.render(self._title, found, extras, self._folder))
        except OSError as error:
            raise _errors.UsageError(f"cannot write {self.path}: {error.strerror}") from None

    def _free_path(self) -> Path:
        path = self._folder / "report.html"
        if self._number > 1:
            path = self._folder / f"dist-test-report-{self._number}.html"
        elif path.is_file():  # Other tools like that name too.
            path = self._folder / "dist-test-report.html"
        files.check_replaceable(path, _is_ours, "name another --artifacts_path")
        return path


def remove_earlier(folder: Path) -> None:
    for file in folder.glob("*.html"):
        with contextlib.suppress(OSError):
            if _NAME.fullmatch(file.name) and _is_ours(files.head(file)):
                file.unlink()


def _is_ours(head: bytes) -> bool:
    return _GENERATOR in head[:1024]

"""The report's file among a command's artifacts."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from dist_test import _errors
from dist_test._report import figures
from dist_test._results import files, results

_GENERATOR = b'<meta name="generator" content="dist-test'


class Report:
    """Removes an earlier run's report at once, lest a command that is killed leave it standing."""

    def __init__(self, folder: Path, title: str) -> None:
        self.path = folder / "report.html"
        self._title = title
        with contextlib.suppress(OSError), self.path.open("rb") as earlier:
            if _GENERATOR in earlier.read(1024):
                self.path.unlink()
            else:  # Other tools like that name too.
                self.path = folder / "dist-test-report.html"

    def write(
        self, found: Sequence[results.Result], extras: Sequence[figures.Table | figures.Plot]
    ) -> None:
        from dist_test._report import page  # Jinja takes long to import.

        try:
            files.write(self.path, page.render(self._title, found, extras, self.path.parent))
        except OSError as error:
            raise _errors.UsageError(f"cannot write {self.path}: {error.strerror}") from None

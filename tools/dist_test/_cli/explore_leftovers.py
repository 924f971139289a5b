"""Clears away what the runs of a launcher have left outside their own folders.

It comes from simulated jobs, and a real launch must not take a `done` marker for its own.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from _dist_test_formats import temporary
from dist_test._cli import explore_writes
from dist_test._process import interrupts
from dist_test._results import text

_MOST_NAMED = 3


@contextlib.contextmanager
def journal(warn: Callable[[str], object], *, may_stay: bool) -> Iterator[Path]:
    """Yields the file in which runs note their writes, and acts on it however the block ends."""
    with temporary.Folder() as folder:
        (file := folder / "journal").touch()
        try:
            yield file
        finally:
            with interrupts.postponed():
                _clear(file.read_bytes().split(b"\0")[:-1], warn, may_stay=may_stay)


def _is_real(folder: Path) -> bool:
    return os.path.realpath(folder) == str(folder)


def _clear(entries: list[bytes], warn: Callable[[str], object], *, may_stay: bool) -> None:
    marks: dict[Path, bytes] = {}
    for entry in entries:
        marks.setdefault(Path(os.fsdecode(entry[1:])), entry[:1])
    # A folder of a run's may have given way to a link to one of the user's.
    left = sorted(each for each in marks if os.path.lexists(each) and _is_real(each.parent))
    for path in reversed(left):  # A folder comes after what is in it.
        if marks[path] == explore_writes.ABSENT and not may_stay:
            with contextlib.suppress(OSError):
                path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
    if gone := [str(path) for path in left if not os.path.lexists(path)]:
        rest = len(gone[_MOST_NAMED:])
        more = f" and {text.counted(rest, 'more file')}" if rest else ""
        warn(
            f"the runs wrote to {', '.join(gone[:_MOST_NAMED])}{more}, outside their own folders, "
            "where each saw what the others had left. That is now removed"
        )
    if kept := [f"\n  {path}" for path in left if os.path.lexists(path)]:
        warn(
            f"what the runs wrote to these of your files comes from simulated jobs:{''.join(kept)}"
        )

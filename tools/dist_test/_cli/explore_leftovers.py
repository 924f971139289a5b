"""Sets aside what the runs of a launcher have left outside their own folders.

It comes from simulated jobs, and a real launch must not take a `done` marker for its own. Nothing
is deleted, as a shell may have moved the user's files there, or another program written there too.
"""

import contextlib
import os
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path

from _dist_test_formats import temporary
from dist_test._cli import explore_writes
from dist_test._process import interrupts


@contextlib.contextmanager
def journal(warn: Callable[[str], object], *, may_stay: bool) -> Iterator[Path]:
    """Yields the file in which runs note their writes, and acts on it however the block ends.

    Its folder's time is when the exploration began.
    """
    with temporary.Folder() as folder:
        (file := folder / "journal").touch()
        try:
            yield file
        finally:
            with interrupts.postponed():
                _clear(file, warn, may_stay=may_stay)


def _clear(file: Path, warn: Callable[[str], object], *, may_stay: bool) -> None:
    marks: dict[Path, bytes] = {}
    for entry in file.read_bytes().split(b"\0")[:-1]:
        marks.setdefault(Path(os.fsdecode(entry[1:])), entry[:1])
    began, ending = file.parent.stat().st_mtime, f"simulated-{secrets.token_hex(3)}"
    moved, kept = [], []
    for path in sorted(marks):  # A folder comes before what is in it.
        # A folder of a run's may have given way to a link to one of the user's.
        if not os.path.lexists(path) or os.path.realpath(path.parent) != str(path.parent):
            continue
        with contextlib.suppress(OSError):
            if marks[path] == explore_writes.ABSENT and not may_stay and _is_new(path, began):
                moved.append(f"\n  {path.rename(path.with_name(f'.{path.name}.{ending}'))}")
                continue
        kept.append(f"\n  {path}")
    if moved:
        warn(
            "the runs made files outside their own folders, where each saw what the others had "
            f"left. So that no real launch finds them, they are now:{''.join(moved)}"
        )
    if kept:
        warn(
            f"what the runs wrote to these of your files comes from simulated jobs:{''.join(kept)}"
        )


def _is_new(path: Path, since: float) -> bool:
    inner = () if path.is_symlink() else path.rglob("*")
    return all(each.lstat().st_mtime >= since for each in (path, *inner))

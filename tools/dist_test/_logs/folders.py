"""Gives each job a place of its own in a folder that others may be given too."""

import contextlib
import fcntl
import itertools
import os
import re
import secrets
import weakref
from collections.abc import Iterator
from pathlib import Path

from dist_test._log_analysis.log_files import LATER_JOBS

COMPANIONS = "companions"

_LOG_NAME = re.compile(r".+\.\d+\.log")
_LONGEST_NAME = 200

# The first job of this process to name each folder, for as long as it has written nothing there.
_first_comers: "weakref.WeakValueDictionary[Path, JobFolder]" = weakref.WeakValueDictionary()


class JobFolder:
    """Where one job's logs go: `root` itself for the first job, and `root/others/NAME` after it.

    The choice is made as the first log is written, so a job without logs leaves no trace.

    Attributes:
        located: Every path that `locate` has returned.
    """

    def __init__(self, root: Path, job_name: str) -> None:
        self.root = Path(os.path.realpath(root))
        self.located: set[Path] = set()
        self._job_name = as_file_name(job_name)[:_LONGEST_NAME]
        self._place: Path | None = None
        _first_comers.setdefault(self.root, self)

    def locate(self, name: Path) -> Path:
        """Returns the path for one of the job's logs, relative to the root."""
        if self._place is None:
            is_first = _first_comers.get(self.root, self) is self
            try:
                self._place = Path() if is_first and self._take_root(name) else self._new_folder()
            except OSError:
                # No other job has this name. A write most likely fails too, and that is reported.
                self._place = Path(LATER_JOBS, f"{self._job_name}_{secrets.token_hex(4)}")
            self.give_way()
        self.located.add(path := self._place / name)
        return path

    def give_way(self) -> None:
        """Lets the next job be the first, unless this one has left logs."""
        if _first_comers.get(self.root) is self:
            _first_comers.pop(self.root, None)

    def _take_root(self, name: Path) -> bool:
        """Creates the first log, which shows every other process that the folder is taken."""
        self.root.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.root, os.O_RDONLY)
        try:
            if _is_being_taken(descriptor) or any(logs_in(self.root)):
                return False
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).touch()
            return True
        finally:
            os.close(descriptor)

    def _new_folder(self) -> Path:
        (self.root / LATER_JOBS).mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            place = Path(LATER_JOBS, numbered(self._job_name, number))
            with contextlib.suppress(FileExistsError):
                (self.root / place).mkdir()
                break
        return place


def logs_in(folder: Path) -> Iterator[Path]:
    """Yields the logs of the one job whose place this is, with those of its companions."""
    found = itertools.chain(folder.glob("*/*"), folder.glob(f"{COMPANIONS}/*/*/*"))
    return (log for log in found if _LOG_NAME.fullmatch(log.name) and log.is_file())


def numbered(name: str, number: int) -> str:
    """Returns NAME, NAME_2 and so on. No name of a workload has an underscore."""
    return name if number == 1 else f"{name}_{number}"


def as_file_name(name: str) -> str:
    """A role comes from a label or an annotation, which can hold anything."""
    return re.sub(r"[^\w.-]|^\.", "_", name)


def _is_being_taken(descriptor: int) -> bool:
    """Locks a folder until it is closed, if no other process has. Not every file system can."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False

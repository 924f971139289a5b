"""Lets commands share a folder of artifacts, with no one replacing the files of another.

A label names a case's files there: `junit_LABEL.xml` and `LABEL/`. A command claims its labels
before it writes. Where one is not free, it gets `LABEL-2`, `LABEL-3` and so on.

Two things tell whose a label is. A running command lists its labels in a file that it keeps
locked, so a killed command's claims end with it. After that, the JUnit file names its origin.
"""

import contextlib
import dataclasses
import itertools
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from dist_test import _errors
from dist_test._results import artifacts, files, junit, results

_FOLDER_LOCK = ".dist-test.lock"  # Held while labels are claimed or results are removed.
_COMMAND_LOCK = ".dist-test.{}.lock"


@dataclasses.dataclass(frozen=True)
class _Earlier:
    """A JUnit file as it was when this command began. It has no origin if it is another tool's."""

    origin: junit.Origin | None
    version: tuple[int, int] | None


class Claims:
    """The labels that one command holds in a folder. `held` makes one.

    Attributes:
        number: Counts from 1, and tells the running commands apart.
    """

    def __init__(self, folder: Path, number: int, command: junit.Origin) -> None:
        self.folder = folder
        self.number = number
        self._command = command
        self._lock = folder / _COMMAND_LOCK.format(number)
        self._lock.write_bytes(b"")  # A command that was killed may have left its list.
        self._claimed: dict[str, junit.Origin] = {}  # By the label that was asked for.
        self._earlier = self._read_earlier()

    def junit_file(self, label: str) -> Path:
        return self.folder / f"junit_{label}.xml"

    def origin(self, label: str) -> junit.Origin:
        """Takes a label that was asked for. The origin has the one that was given."""
        return self._claimed[label]

    def placed(self, case: results.Case) -> results.Case:
        """Returns the case with the folder that it has been given."""
        return dataclasses.replace(case, folder=_folder_of(case, self.origin(case.label).label))

    def take(self, cases: Iterable[results.Case]) -> None:
        """Claims the labels that are new, and voids the earlier verdicts of their cases."""
        wanted: dict[str, list[results.Case]] = {}
        for case in (case for case in cases if case.label not in self._claimed):
            wanted.setdefault(case.label, []).append(case)
        if not wanted:
            return
        with _folder_locked(self.folder), self._lock.open("a", encoding="utf-8") as listing:
            in_use = self._in_use()
            for label, group in wanted.items():
                origin = self._claimed[label] = self._choose(group, in_use)
                in_use.add(origin.label.lower())
                listing.write(f"{origin.label.lower()}\n")
                for case in group:
                    artifacts.void(self.folder, self.placed(case))
            # Earlier runs of the same cases under other labels would pass for fresh ones.
            subjects = {self.origin(label).subject for label in wanted}
            for folder in self._unlink(lambda earlier: earlier.subject in subjects, in_use):
                artifacts.remove(self.folder / folder)

    def discard(self, is_stale: Callable[[junit.Origin], bool]) -> None:
        """Removes the JUnit files and verdicts of the earlier runs that `is_stale` picks."""
        with _folder_locked(self.folder):
            for folder in self._unlink(is_stale, self._in_use()):
                artifacts.void(self.folder, results.Case(folder, folder))

    def _choose(self, cases: Sequence[results.Case], in_use: set[str]) -> junit.Origin:
        asked, spec = cases[0].label, cases[0].spec
        # The label of a spec depends on the specs named before it, so it does not identify one.
        origin = dataclasses.replace(
            self._command, spec=spec or self._command.spec, part="" if spec else asked
        )
        numbered = (f"{asked}-{number}" for number in itertools.count(2))
        label = next(
            label
            for label in itertools.chain([asked], numbered)
            if self._is_idle(label, in_use)
            and self._may_replace(label, origin, was_asked_for=label == asked)
        )
        folders = dict.fromkeys(_folder_of(case, label) for case in cases if case.folder)
        return dataclasses.replace(origin, label=label, folders=tuple(folders))

    def _may_replace(self, label: str, origin: junit.Origin, *, was_asked_for: bool) -> bool:
        if label not in self._earlier:
            return True
        if (earlier := self._earlier[label].origin) is None:
            return was_asked_for  # The recorder refuses the command, and says why.
        if earlier.label != label:  # The user has copied it here.
            return False
        # A spec that is gone, as a temporary one is, gives way to the next of its name.
        is_gone = not os.path.exists(earlier.spec)  # noqa: PTH110 (It raises nothing.)
        return earlier.subject == origin.subject or (was_asked_for and is_gone)

    def _unlink(self, is_stale: Callable[[junit.Origin], bool], in_use: set[str]) -> list[str]:
        """Removes earlier JUnit files, but no copy of the user's, and returns their folders."""
        folders: list[str] = []
        for label, earlier in self._earlier.items():
            if not (origin := earlier.origin) or origin.label != label:
                continue
            if self._is_idle(label, in_use) and is_stale(origin):
                self.junit_file(label).unlink(missing_ok=True)
                folders += origin.folders or [label]
        return folders

    def _is_idle(self, label: str, in_use: set[str]) -> bool:
        """Tells that no command has the label, or has written under it since this one began."""
        before = self._earlier[label].version if label in self._earlier else None
        return label.lower() not in in_use and _version(self.junit_file(label)) in (None, before)

    def _in_use(self) -> set[str]:
        """Returns labels in lower case, as some file systems ignore the difference."""
        found = {origin.label.lower() for origin in self._claimed.values()}
        for lock in set(self.folder.glob(_COMMAND_LOCK.format("*"))) - {self._lock}:
            with files.locked(lock) as has_ended, contextlib.suppress(FileNotFoundError):
                found.update(() if has_ended else lock.read_text("utf-8").split())
        return found

    def _read_earlier(self) -> dict[str, _Earlier]:
        """Only what had ended before this command began is its to replace."""
        found, in_use = {}, self._in_use()
        for file in self.folder.glob("junit_*.xml"):
            if (label := file.stem.removeprefix("junit_")).lower() not in in_use:
                with contextlib.suppress(OSError):
                    origin = junit.origin_of(files.head(file))
                    if origin and not origin.label:  # It is from an earlier release.
                        origin = dataclasses.replace(origin, label=label)
                    found[label] = _Earlier(origin, _version(file))
        return found


@contextlib.contextmanager
def held(folder: Path, command: junit.Origin) -> Iterator[Claims]:
    """Joins the commands that write to a folder, or raises UsageError."""
    with contextlib.ExitStack() as stack:
        with _folder_locked(folder):
            for number in itertools.count(1):
                if stack.enter_context(files.locked(folder / _COMMAND_LOCK.format(number))):
                    break
            claims = Claims(folder, number, command)
        yield claims


@contextlib.contextmanager
def _folder_locked(folder: Path) -> Iterator[None]:
    try:
        with files.locked(folder / _FOLDER_LOCK, wait=True):
            yield
    except OSError as error:
        raise _errors.UsageError(
            f"cannot write {folder}: {error.strerror or error}; name another --artifacts_path"
        ) from None


def _folder_of(case: results.Case, label: str) -> str:
    return label + case.folder.removeprefix(case.label)


def _version(file: Path) -> tuple[int, int] | None:
    """Changes whenever a file is replaced. A pipe, which has no content to lose, has none."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG((found := file.stat()).st_mode):
            return found.st_ino, found.st_mtime_ns
    return None

"""Lets commands share a folder of artifacts, with no one replacing the files of another."""

import collections
import contextlib
import dataclasses
import itertools
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from dist_test import _errors
from dist_test._results import artifacts, files, junit, results

# Held while labels are chosen. Each running command also holds a numbered file that lists its own.
_CHOOSING = ".dist-test.lock"
_RUNNING = ".dist-test.{}.lock"


class Claims:
    """The labels that one command holds in a folder. `held` makes one.

    A case keeps its label unless a command that runs at the same time has it, or the files under
    it are those of another spec. It then gets `LABEL-2`, `LABEL-3` and so on.

    Attributes:
        number: Counts from 1, and tells the running commands apart.
    """

    def __init__(self, folder: Path, number: int, spec: str) -> None:
        self.folder = folder
        self.number = number
        self._spec = spec
        self._lock = folder / _RUNNING.format(number)
        self._lock.write_bytes(b"")  # A command that was killed may have left its list.
        self._owners: dict[str, junit.Owner] = {}  # By the label that was asked for.
        # Only what had ended before this command began is its to replace.
        self._earlier: dict[str, tuple[junit.Origin | None, object]] = {}
        in_use = self._in_use()
        for file in folder.glob("junit_*.xml"):
            if (label := file.stem.removeprefix("junit_")).lower() not in in_use:
                with contextlib.suppress(OSError):
                    self._earlier[label] = junit.origin_of(files.head(file)), _version(file)

    def junit_file(self, label: str) -> Path:
        return self.folder / f"junit_{label}.xml"

    def owner(self, label: str) -> junit.Owner:
        """Returns what became of a label that has been through `take`."""
        return self._owners[label]

    def placed(self, case: results.Case) -> results.Case:
        """Returns the case with the folder that it has been given."""
        return _under(self._owners[case.label].label, case)

    def take(self, cases: Iterable[results.Case]) -> None:
        """Claims the labels that are new, and voids the earlier verdicts under them."""
        wanted = collections.defaultdict(list)
        for case in (case for case in cases if case.label not in self._owners):
            wanted[case.label].append(case)
        if not wanted:
            return
        with _choosing(self.folder), self._lock.open("a", encoding="utf-8") as listing:
            in_use = self._in_use()
            for label, group in wanted.items():
                owner = self._owners[label] = self._choose(group[0], in_use)
                in_use.add(owner.label.lower())
                listing.write(f"{owner.label.lower()}\n")
            for label, group in wanted.items():
                for case in group:
                    artifacts.void(self.folder, self.placed(case))
                self._remove_repeats(self._owners[label], group, in_use)

    def discard(self, is_stale: Callable[[junit.Origin], bool]) -> None:
        """Removes the JUnit files and verdicts of the earlier runs that `is_stale` picks."""
        with _choosing(self.folder):
            in_use = self._in_use()
            for label, (origin, _) in self._earlier.items():
                is_a_copy = origin and origin.owner and origin.owner.label != label  # The user's.
                if origin and is_stale(origin) and not is_a_copy and self._is_idle(label, in_use):
                    self.junit_file(label).unlink(missing_ok=True)
                    artifacts.void(self.folder, results.Case(label, label))

    def _choose(self, case: results.Case, in_use: set[str]) -> junit.Owner:
        # The label of a spec depends on the specs named before it, so it does not identify one.
        spec, part = (case.spec, "") if case.spec else (self._spec, case.label)
        labels = itertools.chain([case.label], (f"{case.label}-{n}" for n in itertools.count(2)))
        for label in labels:
            owner = junit.Owner(spec, part, label)
            earlier = self._earlier_owner(label)
            if label == case.label:
                is_replaceable = not (earlier and _is_another_file(earlier.spec, spec))
            else:
                is_replaceable = earlier == owner or label not in self._earlier
            if is_replaceable and self._is_idle(label, in_use):
                break
        return owner

    def _remove_repeats(
        self, owner: junit.Owner, cases: list[results.Case], in_use: set[str]
    ) -> None:
        """Earlier runs of the same cases under other labels would pass for fresh ones."""
        for label in self._earlier:
            is_same = self._earlier_owner(label) == junit.Owner(owner.spec, owner.part, label)
            if is_same and self._is_idle(label, in_use):
                self.junit_file(label).unlink(missing_ok=True)
                for name in {_under(label, case).folder for case in cases}:
                    artifacts.remove(self.folder / name)

    def _earlier_owner(self, label: str) -> junit.Owner | None:
        origin, _ = self._earlier.get(label, (None, None))
        return origin.owner if origin else None

    def _is_idle(self, label: str, in_use: set[str]) -> bool:
        """Tells that no command has the label, or has written under it since this one began."""
        _, version = self._earlier.get(label, (None, None))
        return label.lower() not in in_use and _version(self.junit_file(label)) in (None, version)

    def _in_use(self) -> set[str]:
        """Returns labels in lower case, as some file systems ignore the difference."""
        found = {owner.label.lower() for owner in self._owners.values()}
        for lock in set(self.folder.glob(_RUNNING.format("*"))) - {self._lock}:
            with files.locked(lock) as has_ended, contextlib.suppress(FileNotFoundError):
                found.update(() if has_ended else lock.read_text("utf-8").split())
        return found


@contextlib.contextmanager
def held(folder: Path, spec: str = "") -> Iterator[Claims]:
    """Joins the commands that write to a folder, or raises UsageError.

    Args:
        spec: The file that all cases come from, as an absolute path.
    """
    with contextlib.ExitStack() as stack:
        with _choosing(folder):
            for number in itertools.count(1):
                if stack.enter_context(files.locked(folder / _RUNNING.format(number))):
                    break
            claims = Claims(folder, number, spec)
        yield claims


@contextlib.contextmanager
def _choosing(folder: Path) -> Iterator[None]:
    try:
        with files.locked(folder / _CHOOSING, wait=True):
            yield
    except OSError as error:
        raise _errors.UsageError(
            f"cannot write {folder}: {error.strerror or error}; name another --artifacts_path"
        ) from None


def _under(label: str, case: results.Case) -> results.Case:
    return dataclasses.replace(case, folder=label + case.folder.removeprefix(case.label))


def _version(file: Path) -> tuple[int, int] | None:
    """Changes whenever a file is replaced. A pipe, which has no content to lose, has none."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG((found := file.stat()).st_mode):
            return found.st_ino, found.st_mtime_ns
    return None


def _is_another_file(earlier: str, spec: str) -> bool:
    """A spec that is gone, as a temporary one is, gives way to the next of its name."""
    if not (spec and os.path.exists(earlier)):  # noqa: PTH110 (It raises nothing.)
        return False
    return os.path.realpath(earlier) != os.path.realpath(spec)

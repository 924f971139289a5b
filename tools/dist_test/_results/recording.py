"""Keeps a command's JUnit files true at every moment."""

import contextlib
import dataclasses
import time
import types
from collections.abc import Iterable, Sequence
from pathlib import Path

from dist_test import _errors
from dist_test._results import claims, cloud_storage, files, junit, results, text

_FEW_CASES = 50
_SHARE_OF_TIME = 0.05
_UNFINISHED = results.Problem(
    outcome="error", cause="unfinished", message="dist-test ended before this case had a result"
)


def cases_of(names: Sequence[str], trials: int = 1) -> list[results.Case]:
    """Returns a case for each name and trial. No two names share a label, be they the same."""
    cases: list[results.Case] = []
    taken: set[str] = set()
    for name in names:
        stem = text.file_name(_stem(name))
        labels = (stem if n == 1 else f"{stem}-{n}" for n in range(1, len(names) + 1))
        label = next(label for label in labels if label.lower() not in taken)
        taken.add(label.lower())
        numbers: Iterable[int | None] = range(1, trials + 1) if trials > 1 else [None]
        cases.extend(results.Case(name, label, number) for number in numbers)
    return cases


def _store_of(path: str) -> types.ModuleType:
    return cloud_storage if path.startswith("gs://") else files


def void(path: str, title: str, problem: results.Problem = _UNFINISHED) -> None:
    """Puts an error in the place of an earlier run's JUnit file, if `path` holds one.

    It raises nothing: a JUnitRecorder reports a path that cannot be written.
    """
    store = _store_of(path)
    with contextlib.suppress(OSError):
        if junit.origin_of(store.head(path)):
            result = results.Result(case=results.Case(title, title), problem=problem)
            store.write(path, junit.render(junit.Origin(title), [result]))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Destination:
    """Where results go.

    Attributes:
        junit_path: Gets every case. It may be a `gs://` path.
        artifacts: Its folder gets `junit_LABEL.xml` for each label.
        class_name: Replaces the JUnit class that follows from the title.
    """

    junit_path: str | None = None
    artifacts: claims.Claims | None = None
    class_name: str | None = None


class JUnitRecorder:
    """Saves results as they come.

    A case that is planned stands as an error until it has a result. So a process that is killed
    outright leaves neither a pass nor an earlier run's file, and a path that cannot be written
    shows before any job starts. A file that dist-test did not write is never replaced.
    Whatever cannot be saved raises UsageError.
    """

    def __init__(
        self, origin: junit.Origin, destination: Destination, planned: Iterable[results.Case] = ()
    ) -> None:
        self._origin = origin
        self._destination = destination
        self._results: dict[results.Case, results.Result] = {}
        self._unsaved: set[str] = set()  # Labels.
        self._next_save = 0.0
        self.plan(planned)

    @property
    def size(self) -> int:
        return len(self._results)

    @property
    def finished(self) -> list[results.Result]:
        return [found for found in self._results.values() if found.problem is not _UNFINISHED]

    @property
    def pending(self) -> list[results.Case]:
        return [case for case, found in self._results.items() if found.problem is _UNFINISHED]

    def plan(self, cases: Iterable[results.Case]) -> None:
        """Says which cases are still to come, in the place of those planned before."""
        dropped = self.pending
        for case in dropped:
            del self._results[case]
        self._results |= {case: results.Result(case=case, problem=_UNFINISHED) for case in cases}
        self._unsaved.update(case.label for case in (*dropped, *self.pending))
        self._flush()

    def add(self, *found: results.Result) -> None:
        """Takes results, each in the place of any earlier one for its case. End with `close`."""
        self._results.update((result.case, result) for result in found)
        self._unsaved.update(result.case.label for result in found)
        if time.monotonic() >= self._next_save:
            self._flush()

    def close(self) -> None:
        """Saves what is left. A pipe, which cannot be rewritten, gets its one document now."""
        self._flush()
        if (path := self._destination.junit_path) and files.is_stream(path):
            self._write(path, self._origin, list(self._results.values()), "--junit_path")

    def _flush(self) -> None:
        began = time.monotonic()
        if self._unsaved:
            self._save(self._unsaved)
            self._unsaved.clear()
        # Each save rewrites every case, which would soon take longer than simulated runs do.
        took = time.monotonic() - began
        self._next_save = began + took / _SHARE_OF_TIME if self.size > _FEW_CASES else 0

    def _save(self, labels: Iterable[str]) -> None:
        everything = list(self._results.values())
        if held := self._destination.artifacts:
            held.take(self._results)
            for label in labels:
                origin = held.origin(label)
                file = held.junit_file(origin.label)
                if of_label := [result for result in everything if result.case.label == label]:
                    self._write(str(file), origin, of_label, "--artifacts_path")
                elif junit.origin_of(files.head(file)):
                    file.unlink()
        if (path := self._destination.junit_path) and not files.is_stream(path):
            self._write(path, self._origin, everything, "--junit_path")

    def _write(
        self, path: str, origin: junit.Origin, found: Sequence[results.Result], flag: str
    ) -> None:
        document = junit.render(origin, found, self._destination.class_name)
        advice = f"name another {flag}"
        try:
            store = _store_of(path)
            files.check_replaceable(path, junit.origin_of, advice, store.head)
            store.write(path, document)
        except OSError as error:
            raise _errors.UsageError(f"cannot write {path}: {error.strerror or error}") from None


def _stem(name: str) -> str:
    """Returns `mnist` for `jobs/mnist.yaml.j2`."""
    path = Path(name)
    while path.suffix.lower() in (".yaml", ".yml", ".json", ".j2", ".jinja", ".template"):
        path = path.with_suffix("")
    return "stdin" if name == "-" else path.name or "job"

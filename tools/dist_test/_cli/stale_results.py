"""Voids an earlier run's results when a command ends too soon to replace them."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import dist_test
from dist_test._cli import commands
from dist_test._cli import console as consoles
from dist_test._report import report as html_report
from dist_test._results import claims, files, junit, recording, results


@contextlib.contextmanager
def start_up(
    program: str,
    name: str,
    words: Sequence[str],
    console: consoles.Console,
    load: Callable[[str], commands.Command],
) -> Iterator[list[str]]:
    """Encloses a command's start-up, and voids the results of an earlier run if that fails.

    It gives the words with their flag files expanded, as a pipe can be read only once.
    """
    title = f"{program} {name}".strip()
    try:
        console.redactor.read(words := commands.expand(words))
        path = _peek_path(words, "junit_path")
        if path and not path.startswith("gs://"):  # At once, in case of SIGKILL.
            recording.void(path, title)
        yield words
    except (Exception, KeyboardInterrupt) as error:
        if path := _peek_path(words, "junit_path"):
            recording.void(path, title, console.redactor.hide(results.Problem.of(error)))
        if os.path.isdir(folder := _peek_path(words, "artifacts_path")):  # noqa: PTH112
            with contextlib.suppress(dist_test.UsageError):
                _discard(Path(folder), program, name, console.redactor.hide(words))
                if not name or "artifacts_path" in (one.name for one in load(name).all_options):
                    html_report.remove_earlier(Path(folder))
        raise


def discard_unplanned(held: claims.Claims, command: junit.Origin) -> None:
    """Is for a command that failed before it learnt of its cases, as `bench` does from a config."""

    def is_stale(earlier: junit.Origin) -> bool:
        if earlier.title != command.title:
            return False
        if earlier.spec:
            return earlier.is_of(command.spec)
        if command.spec:  # An earlier release's files do not say whose they are.
            return not earlier.operands
        return bool(command.operands) and earlier.operands == command.operands

    held.discard(is_stale)


def located(spec: str) -> str:
    """Returns the path by which a later command knows a spec again, or nothing for a pipe."""
    if spec in ("", "-") or files.is_stream(spec):
        return ""
    return os.path.abspath(spec)  # noqa: PTH100 (It must not follow a link, which may be moved.)


def _peek_path(words: Sequence[str], name: str) -> str:
    return os.path.expanduser(commands.peek(words, name) or "")  # noqa: PTH111 (It may be a URL.)


def _discard(folder: Path, program: str, name: str, words: Sequence[str]) -> None:
    """Other commands may share the folder, so this goes by the command and what its words name."""
    junit_path = os.path.realpath(_peek_path(words, "junit_path"))
    values = (word.partition("=")[2] if word.startswith("--") else word for word in words)
    named = [os.path.normpath(value) for value in values if value]
    labels = {case.label for case in recording.cases_of(named)}

    def is_stale(earlier: junit.Origin) -> bool:
        is_same_script = earlier.title in (program, name.rpartition(".")[2])
        if not (is_same_script or earlier.title.startswith(f"{program} {name}")):
            return False
        if os.path.realpath(held.junit_file(earlier.label)) == junit_path:  # It tells of the error.
            return False
        if earlier.spec:
            return any(earlier.is_of(located(value)) for value in named)
        if (earlier.part or earlier.label) in labels:
            return True
        if earlier.operands:
            return set(named).issuperset(map(os.path.normpath, earlier.operands))
        return earlier.title != "dist-test run"  # An earlier release's, which its label rules out.

    with claims.held(folder, junit.Origin(program)) as held:
        held.discard(is_stale)

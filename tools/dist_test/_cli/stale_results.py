"""Voids an earlier run's results when a command ends too soon to replace them."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import dist_test
from _dist_test_formats import terminal
from dist_test._cli import commands
from dist_test._cli import console as consoles
from dist_test._report import report as html_report
from dist_test._results import claims, files, junit, recording, results


@contextlib.contextmanager
def start_up(
    program: str, name: str, words: Sequence[str], console: consoles.Console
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
        if folder := _peek_path(words, "artifacts_path"):
            _discard_artifacts(Path(folder), program, name, words, console)
        raise


def _peek_path(words: Sequence[str], name: str) -> str:
    return os.path.expanduser(commands.peek(words, name) or "")  # noqa: PTH111 (It may be a URL.)


def _discard_artifacts(
    folder: Path, program: str, name: str, words: Sequence[str], console: consoles.Console
) -> None:
    """Other commands may share the folder, so this goes by the command and its operands."""

    def is_stale(origin: junit.Origin) -> bool:
        is_same_program = origin.title in (program, name.rpartition(".")[2])
        is_same_command = is_same_program or origin.title.startswith(f"{program} {name}")
        return is_same_command and (not origin.operands or is_of(origin, words, console))

    if os.path.isdir(folder):  # noqa: PTH112 (It raises nothing.)
        with contextlib.suppress(dist_test.UsageError), claims.held(folder) as held:
            held.discard(is_stale)
            html_report.remove_earlier(folder)


def is_of(origin: junit.Origin, words: Sequence[str], console: consoles.Console) -> bool:
    """Tells whether one of the words names what the results are of."""
    if origin.owner and origin.owner.spec:
        return origin.owner.spec in (located(word, console) for word in words)
    return not set(map(os.path.normpath, words)).isdisjoint(map(os.path.normpath, origin.operands))


def located(spec: str, console: consoles.Console) -> str:
    """Returns the path by which a later command knows a spec again, or nothing for a pipe."""
    if spec in ("", "-") or files.is_stream(spec):
        return ""
    return terminal.printable(os.path.abspath(console.redactor.hide(spec)))  # noqa: PTH100

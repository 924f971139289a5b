"""Runs a program made of subcommands: picks one, and turns every way out into an exit status."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

import dist_test
from _dist_test_formats import errors
from dist_test import _version
from dist_test._cli import commands, stale_results
from dist_test._cli import console as consoles
from dist_test._process import interrupts
from dist_test._results import results

_HELP_FLAGS = {"-h", "-help", "--help", "--helpfull", "--helpshort"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Program:
    """A program. `load` returns the subcommand with one of the `names`; `details` ends the help."""

    name: str
    summary: str
    names: Sequence[str]
    load: Callable[[str], commands.Command]
    details: str = ""

    def run(self, words: Sequence[str] | None = None) -> NoReturn:
        """Runs a command line, by default this process's, and exits."""
        interrupts.hold()
        # `bazel run` starts a program in its runfiles, but paths are meant from where it was typed.
        if typed_in := os.environ.pop("BUILD_WORKING_DIRECTORY", None):
            os.chdir(typed_in)
        sys.exit(self.main(sys.argv[1:] if words is None else words))

    def main(self, words: Sequence[str]) -> int:
        """Runs one command line, and returns its exit status."""
        console = consoles.Console()
        try:
            with interrupts.raised(), console.taking_log_records():
                return self._dispatch(list(words), console)
        except (Exception, KeyboardInterrupt) as error:
            problem = results.Problem.of(error)
            console.problem(problem, problem.details or problem.message)
            return problem.exit_status

    def _dispatch(self, words: list[str], console: consoles.Console) -> int:
        if words[:1] == ["help"]:
            words = [*words[1:], "--help"]
        own = words[: words.index("--")] if "--" in words else words
        # As in kubectl, flags may come before the subcommand.
        candidates = own if own and own[0].startswith("-") else own[:1]
        name = next((word for word in candidates if word in self.names), "")
        # Until the command has taken over, no way out may leave an earlier run's pass standing.
        with contextlib.ExitStack() as start_up:
            start_up.enter_context(interrupts.postponed())
            if _HELP_FLAGS.intersection(own) and (name or own[0].startswith("-")):
                console.result(
                    commands.help_text(self.name, self.load(name)) if name else self._help()
                )
                return 0
            try:
                words = start_up.enter_context(
                    stale_results.start_up(self.name, name, words, console, self.load)
                )
                if name:
                    words.remove(name)
                    return _execute(self.load(name), words, console, start_up.close)
            except commands.CommandLineError as error:
                raise dist_test.UsageError(f"{error}\nSee `{self.name} {name} --help`.") from None
            return self._without_command(own, console)

    def _without_command(self, words: Sequence[str], console: consoles.Console) -> int:
        if words[:1] in (["--version"], ["version"]):
            console.result(f"{self.name} {_version.VERSION}")
            return 0
        if words and not words[0].startswith("-"):
            meant = errors.suggestion(words[0], self.names)
            raise commands.CommandLineError(f"unknown command {words[0]!r}; {meant}")
        console.progress(self._help())
        return commands.CommandLineError().exit_status

    def _help(self) -> str:
        listed = [f"  {name:<10}{self.load(name).summary}" for name in self.names]
        sections = [
            f"Usage: {self.name} COMMAND [FLAGS]",
            self.summary,
            "\n".join(["Commands:", *listed]),
            self.details,
            f"`{self.name} COMMAND --help` lists a command's flags. They take _ or - alike.",
        ]
        return "\n\n".join(filter(None, sections))


def _execute(
    command: commands.Command,
    words: Sequence[str],
    console: consoles.Console,
    end_start_up: Callable[[], None],
) -> int:
    invocation = commands.parse(command, words, console)
    if "junit_path" not in invocation.flags:
        end_start_up()
    return command.execute(dataclasses.replace(invocation, end_start_up=end_start_up))

"""How a subcommand describes itself, and how its command line is read with absl."""

import dataclasses
import re
import shutil
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from absl import flags

import dist_test
from _dist_test_formats import errors, piped_files
from dist_test._cli import console as consoles

_HELP_COLUMN = 30


class CommandLineError(dist_test.UsageError):
    """The command line is wrong, so the message points to the help."""


@dataclasses.dataclass(frozen=True)
class Option:
    """One flag.

    Attributes:
        name: With underscores; dashes are accepted too.
        value: What to call its value in the help. A flag with none is a switch.
        parse: Turns the typed value into the flag's, or raises ValueError.
        default: As it would be typed.
        repeated: The flag's value is then a list, of one item for each time that it is given.
    """

    name: str
    value: str
    help: str
    _: dataclasses.KW_ONLY
    parse: Callable[[str], Any] = str
    default: str | None = None
    repeated: bool = False
    short: str | None = None


@dataclasses.dataclass(frozen=True)
class Invocation:
    """One use of a subcommand.

    Attributes:
        arguments: The words that are not flags, up to any `--`.
        after_dashes: The words after `--`.
        end_start_up: Lets signals take effect. `reporting.reported` calls it when it is ready.
        pipes: For a file that the command reads more than once.
    """

    flags: flags.FlagValues
    arguments: Sequence[str]
    after_dashes: Sequence[str]
    console: consoles.Console
    end_start_up: Callable[[], None] = lambda: None
    pipes: piped_files.Pipes = dataclasses.field(default_factory=piped_files.Pipes)

    @property
    def operands(self) -> list[str]:
        """All words that are not flags, for a command to which `--` means nothing more."""
        return [*self.arguments, *self.after_dashes]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Command:
    """A subcommand. Its module must be quick to import, as `--help` imports it.

    Attributes:
        usage: What follows the name in the usage line.
        details: Paragraphs for the help, shown as they are.
        options: By the heading that they stand under in the help.
        execute: Returns the exit status. `main` reports what it raises.
    """

    name: str
    summary: str
    usage: str
    details: str
    options: Mapping[str, Sequence[Option]]
    execute: Callable[[Invocation], int]

    @property
    def all_options(self) -> list[Option]:
        return [option for group in self.options.values() for option in group]


def expand(words: Sequence[str]) -> list[str]:
    """Puts the words of each `--flagfile` in its place, or raises CommandLineError."""
    split = words.index("--") if "--" in words else len(words)
    values = flags.FlagValues()  # type: ignore[no-untyped-call]
    expanded = []
    try:
        for word in values.read_flags_from_files(list(words[:split])):
            # absl takes a byte order mark for a part of the first line, be that a comment.
            if (line := word.removeprefix("\ufeff")) == word:
                expanded.append(word)
            elif line and not line.startswith(("#", "//")):
                expanded += values.read_flags_from_files([line.strip()])
    except UnicodeError as error:
        raise CommandLineError(f"{error}; save the --flagfile as UTF-8") from None
    except flags.Error as error:
        raise CommandLineError(str(error).removeprefix("ERROR:: ")) from None
    return [*expanded, *words[split:]]


def peek(words: Sequence[str], name: str) -> str | None:
    """Returns the last value of a flag, on a command line that may be wrong in other ways."""
    found = None
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word == "--":
            break
        typed, equals, value = word.partition("=")
        if typed.replace("-", "_") in (f"_{name}", f"__{name}"):
            found = value if equals else following
    return found


def parse(command: Command, words: Sequence[str], console: consoles.Console) -> Invocation:
    """Reads the expanded words after a subcommand's name, or raises CommandLineError."""
    split = words.index("--") if "--" in words else len(words)
    values = flags.FlagValues()  # type: ignore[no-untyped-call]
    for option in command.all_options:
        flags.DEFINE_flag(_flag(option), values, module_name=command.name)
    try:
        arguments = values([command.name, *_respelt(words[:split], values)])[1:]
    except flags.UnrecognizedFlagError as error:
        meant = errors.nearest(error.flagname, (known for known in values if len(known) > 1))
        hint = f"; did you mean --{meant}?" if meant else ""
        raise CommandLineError(f"unknown flag {error.flagvalue.partition('=')[0]}{hint}") from None
    except flags.Error as error:
        problem = re.sub(
            r"=.*'Non-boolean .*", " takes no value, but for true or false", str(error)
        )
        raise CommandLineError(problem.removeprefix("flag ")) from None
    return Invocation(values, arguments, words[split + 1 :], console)


def help_text(program: str, command: Command) -> str:
    """Returns what `--help` prints."""
    width = max(60, min(100, shutil.get_terminal_size((100, 24)).columns))
    sections = [f"Usage: {program} {command.name} {command.usage}", command.summary]
    sections.append(textwrap.dedent(command.details).strip())
    for heading, options in command.options.items():
        sections.append("\n".join([f"{heading}:", *(_help_of(one, width) for one in options)]))
    return "\n\n".join(sections)


class _Parser(flags.ArgumentParser[Any]):
    def __init__(self, *, convert: Callable[[str], Any]) -> None:
        self._convert = convert

    def parse(self, argument: str) -> Any:
        return self._convert(argument)


def _flag(option: Option) -> flags.Flag[Any]:
    if not option.value:
        return flags.BooleanFlag(option.name, False, option.help, option.short)
    parser, serializer = _Parser(convert=option.parse), flags.ArgumentSerializer[Any]()
    if option.repeated:
        repeatable: Callable[..., flags.Flag[Any]] = flags.MultiFlag
        return repeatable(parser, serializer, option.name, [], option.help, option.short)
    return flags.Flag(parser, serializer, option.name, option.default, option.help, option.short)


def _respelt(words: Sequence[str], values: flags.FlagValues) -> Iterator[str]:
    """Yields the words with each flag as absl knows it, be it `--keep-name` or `-nlab`."""
    remaining = iter(words)
    for word in remaining:
        typed, equals, value = word.partition("=")
        name = re.sub("^no_", "no", typed.lstrip("-").replace("-", "_"))
        if not word.startswith("-") or not name:
            yield word
        elif name not in values and word[1] in values and name.removeprefix("no") not in values:
            yield f"-{word[1]}={word[2:]}"
        elif name not in values or equals or values[name].boolean:
            yield f"--{name}{equals}{value}"
        # absl would take the next flag for the value, so that `--context --fake` was not fake.
        elif (value := next(remaining, "--")).startswith("--"):
            raise CommandLineError(f"{typed} needs a value")
        else:
            yield f"--{name}={value}"


def _help_of(option: Option, width: int) -> str:
    short = f"-{option.short}, " if option.short else ""
    head = f"  {short}--{option.name} {option.value}".rstrip()
    text = option.help + (" May be repeated." if option.repeated else "")
    text += f" Default: {option.default}." if option.default else ""
    indent = " " * _HELP_COLUMN
    body = textwrap.fill(
        text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
    return head + (body[len(head) :] if len(head) < _HELP_COLUMN - 1 else f"\n{body}")

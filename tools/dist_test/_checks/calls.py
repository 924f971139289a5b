"""The programs that a container runs, as far as its manifest tells."""

import dataclasses
import itertools
import posixpath
import re
from collections.abc import Sequence
from typing import TypeAlias

from tree_sitter import Node

from dist_test._checks.expansion import Variables
from dist_test._checks.findings import UNKNOWN, Word

SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh")
_PYTHON = re.compile(r"python[\d.]*")
_PROJECT_TOOLS = ("uv", "poetry", "pixi", "pipenv", "conda", "mamba", "micromamba")
# Each runs the rest of its command line, after options of its own.
_WRAPPERS = (
    *("env", "exec", "time", "nice", "nohup", "setsid", "stdbuf", "timeout", "unbuffer", "sudo"),
    *("tini", "dumb-init", "numactl", "taskset", "nsys", "neuron_parallel_compile"),
    *_PROJECT_TOOLS,
)
_WRAPPED = re.compile(
    rf"{_PYTHON.pattern}|{'|'.join(SHELLS)}|torchrun|accelerate(-launch)?|deepspeed|mpirun"
    r"|mpiexec|horovodrun|sleep|tail|tensorboard|.*\.sh"
)
# What may stand between a wrapper and its program, beside an option's value.
_OF_A_WRAPPER = re.compile(rf"[-\d].*|{UNKNOWN}[^/]*|\w+=.*|run|profile", re.DOTALL)
_DETACHING = (("setsid", "-f"), ("setsid", "--fork"), ("sudo", "-b"), ("sudo", "--background"))
_MOVING = re.compile(r"-[a-zA-Z]*[CD].*|--(chdir|cwd|directory|login)(=.*)?")
_TAKES_A_NAME = (
    *("--with", "--extra", "--group", "--python", "--name", "-n", "-e", "--env-file"),
    *("-C", "-D", "--chdir", "--cwd", "--directory", "--project", "--prefix"),
)

# A command of a script, after the commands that have led into that script or function.
Site: TypeAlias = tuple[Node, ...]


@dataclasses.dataclass
class Call:
    """One run of a program.

    Attributes:
        words: The program and its arguments, without wrappers such as `env` or `uv run`.
        is_certain: It does not hang on a condition whose outcome is unknown.
        is_bounded: It runs in the background, under `timeout` or into a reader that may stop, so it
            holds nothing up.
    """

    words: Sequence[Word]
    env: Variables
    is_certain: bool = True
    is_in_shell: bool = False
    is_bounded: bool = False
    site: Site = ()

    @property
    def program(self) -> str:
        return program_of(self.words[0])

    @property
    def is_python(self) -> bool:
        return bool(_PYTHON.fullmatch(self.program))

    @property
    def texts(self) -> list[str]:
        return [word.text for word in self.words]


@dataclasses.dataclass
class Trace:
    """All calls of one container, in order.

    Attributes:
        followed: The calls of scripts and of the shell's own commands, which are not in `calls`.
        awaited: The calls in the background that a `wait` surely waits for, with no limit.
        endless_loop: The start of a loop that it surely enters and never leaves.
        unparsed: A script for sh or bash that it surely runs, and that could not be parsed.
        bodies: The script or function that a command runs.
        shell_options: For a command that starts a shell, the options that it starts with.
    """

    calls: list[Call] = dataclasses.field(default_factory=list)
    followed: list[Call] = dataclasses.field(default_factory=list)
    awaited: list[Call] = dataclasses.field(default_factory=list)
    endless_loop: Word | None = None
    unparsed: Word | None = None
    bodies: dict[Site, Node] = dataclasses.field(default_factory=dict)
    shell_options: dict[Site, frozenset[str]] = dataclasses.field(default_factory=dict)


def program_of(word: Word) -> str:
    return posixpath.basename(word.text)


def unwrapped(call: Call) -> Call:
    """Returns the call that a wrapper makes, if it is of a program that the checks know."""
    words = call.words
    if call.program not in _WRAPPERS or (
        call.program in _PROJECT_TOOLS and "run" not in call.texts
    ):
        return call
    if (start := _start_of_wrapped(words)) is None:
        return call
    env = call.env.copy()
    for word in words[1:start]:
        name, equals, value = word.text.partition("=")
        if equals and name.isidentifier():
            env.values[name] = word._replace(text=value)
        elif re.match(r"-[iu]|--unset|--ignore-env", word.text) and call.program == "env":
            env.forget_all()
        env.is_open |= word.text.startswith(UNKNOWN)
    is_bounded = call.is_bounded or "timeout" in map(program_of, words[:start])
    is_bounded |= (call.program, words[1].text) in _DETACHING
    env.exported = set(env.values)
    is_certain = call.is_certain and not (
        words[start].text.endswith(".sh") and _may_name_a_program(words[:start])
    )
    return dataclasses.replace(
        call, words=words[start:], env=env, is_certain=is_certain, is_bounded=is_bounded
    )


def _may_name_a_program(wrapper: Sequence[Word]) -> bool:
    """A script after it may then be only an argument, as in `sudo -E cp a.sh /tmp`."""
    return any(
        before.text not in _TAKES_A_NAME
        and program_of(word) not in _WRAPPERS
        and (word.text.startswith(UNKNOWN) or not _OF_A_WRAPPER.fullmatch(word.text))
        for before, word in itertools.pairwise(wrapper)
    )


def may_change_folder(wrapper: Sequence[Word]) -> bool:
    """Tells whether these words may start their program elsewhere, as `env -C` and `sudo -i` do."""
    is_sudo = "sudo" in map(program_of, wrapper)
    return any(
        _MOVING.fullmatch(word.text) or (is_sudo and re.match(r"-[a-zA-Z]*i", word.text))
        for word in wrapper
    )


def _start_of_wrapped(words: Sequence[Word]) -> int | None:
    for at, (before, word) in enumerate(itertools.pairwise(words), 1):
        is_a_prefix = before.text == "-p" and program_of(words[0]) in _PROJECT_TOOLS
        if before.text in _TAKES_A_NAME or is_a_prefix or _OF_A_WRAPPER.fullmatch(word.text):
            continue
        if _WRAPPED.fullmatch(program_of(word)):
            return at
        is_a_value = re.fullmatch(r"-[\w-]*\w", before.text)
        if program_of(word) not in _WRAPPERS and not is_a_value:
            break  # As in `sudo chmod +x train.sh`.
    return None

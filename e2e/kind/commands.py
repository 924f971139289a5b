"""Runs the programs that make a cluster, and says what went wrong when one fails."""

import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

Word: TypeAlias = str | Path

ROOT = Path(__file__).parents[2]
# Where Debian's packages put programs. /usr/local may hold another Docker.
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

_LINES_SHOWN = 30


class SetupError(Exception):
    """The cluster cannot be had. The message is all that the user needs to see."""


def say(message: str) -> None:
    print(f"[kind] {message}", file=sys.stderr, flush=True)


def run(*command: Word, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    """Returns the output of a command that must succeed."""
    try:
        result = subprocess.run(
            command, input=stdin, env=env, capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise SetupError(f"Could not run {command[0]}: {error.strerror}") from None
    if result.returncode:
        words = shlex.join(map(str, command)).rpartition(" -- ")[2]  # Without what confines it.
        raise SetupError(f"Failed: {words}\n{last_lines(result.stdout + result.stderr)}")
    return result.stdout


def succeeds(*command: Word) -> bool:
    try:
        run(*command)
    except SetupError:
        return False
    return True


def last_lines(text: str) -> str:
    return "\n".join(text.splitlines()[-_LINES_SHOWN:])


def wait_for(what: str, condition: Callable[[], object], *, log: Path | None = None) -> None:
    """Polls for as long as a machine under heavy load could need."""
    deadline = time.monotonic() + 180
    while not condition():
        if time.monotonic() > deadline:
            details = f"\n{last_lines(log.read_text(errors='replace'))}" if log else ""
            raise SetupError(f"Gave up waiting for {what}.{details}")
        time.sleep(0.2)

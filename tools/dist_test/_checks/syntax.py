"""Checks that a script's lines are joined and parted as they were meant to be, and parse."""

import functools
import re
import shutil
import subprocess
from collections.abc import Iterator

from dist_test._checks import calls, launchers, pods
from dist_test._checks.findings import UNKNOWN, Mistake, shown

_BLOCK_REMEDY = "Write the script under `|`. Under `>` or in plain text, YAML joins its lines."
_PARSING_SECONDS = 10


def check(container: pods.Container) -> Iterator[Mistake]:
    trace = container.trace
    for call in trace.calls:
        if call.is_certain and call.is_in_shell:
            yield from _parted(call)
    if not any(map(launchers.computes, trace.calls)):
        for call in (*trace.followed, *trace.calls):
            yield from _joined(call)
    yield from _bash_only(container)
    yield from _unparsed(container)


def _unparsed(container: pods.Container) -> Iterator[Mistake]:
    """The parser trips over some valid scripts, so bash itself has the last word."""
    script = container.trace.unparsed
    is_as_written = script in (*container.words, *container.files.values())
    if script and is_as_written and (found := _objection(script.text)):
        spot = script.spot._replace(line=min(int(found[1]), len(script.text.splitlines())) - 1)
        # Any other complaint may be an old bash's about new syntax.
        is_unclosed = bool(re.search("end of file|EOF", found[2])) and UNKNOWN not in script.text
        reason = f"bash cannot parse the script: {shown(found[2])}."
        remedy = "Close each quote, bracket, `if` and loop."
        yield Mistake("shell-syntax", reason, remedy, spot, is_unclosed)


def _parted(call: calls.Call) -> Iterator[Mistake]:
    first = call.words[0]
    if re.match(r"--?[A-Za-z]", first.text):
        reason = f"`{shown(first.text)}` starts a new command, so the one above lacks it."
        remedy = "End the line above with a backslash that no space or comment follows."
        yield Mistake("broken-line", reason, remedy, first.spot)
    elif launchers.computes(call):
        for word in [word for word in call.words if word.text.startswith(" --")][:1]:
            reason = f"a backslash within the line makes a space a part of `{shown(word.text)}`."
            yield Mistake("broken-line", reason, _BLOCK_REMEDY, word.spot)


def _joined(call: calls.Call) -> Iterator[Mistake]:
    """Finds the training among the arguments of the command that was meant to come before it."""
    is_preparation = call.program in ("cd", "export", "set", "source", "mkdir", "pip", "pip3")
    if not (call.is_certain and call.is_in_shell and is_preparation) or "--" in call.texts:
        return
    for at, word in enumerate(call.words[1:-1], 1):
        rest = calls.Call(call.words[at:], call.env)
        if launchers.computes(rest) and any(text.endswith(".py") for text in rest.texts):
            reason = f"{rest.program} never runs, as it is an argument of `{call.program}`."
            yield Mistake("broken-line", reason, _BLOCK_REMEDY, word.spot)
            return


def _bash_only(container: pods.Container) -> Iterator[Mistake]:
    """Most images for GPUs are Ubuntu's, whose sh is dash."""
    followed = container.trace.followed
    if container.gpus and {call.program for call in followed} & set(calls.SHELLS) == {"sh"}:
        for call in followed:
            if call.is_certain and call.program == "source":
                reason = "the script runs in sh, which on Debian and Ubuntu has no `source`."
                remedy = "Run it with bash, or write `.` instead."
                yield Mistake("shell-syntax", reason, remedy, call.words[0].spot)


@functools.lru_cache(maxsize=8)
def _objection(script: str) -> re.Match[str] | None:
    """Returns the line and the text of bash's complaint. With -n, it runs nothing."""
    if not (bash := shutil.which("bash")):
        return None
    try:
        parsed = subprocess.run(
            [bash, "--norc", "-O", "extglob", "-n"],
            input=script.encode(errors="replace"),
            env={"LC_ALL": "C"},
            capture_output=True,
            timeout=_PARSING_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    complaint = parsed.stderr.decode(errors="replace") if parsed.returncode else ""
    return re.search(r"line (\d+): (?:syntax error:? )?(unexpected.*|near unexpected.*)", complaint)

"""Checks that a container's `command` is split into items as it was meant to be."""

import itertools
import re
from collections.abc import Iterator, Sequence

from dist_test._checks import calls, launchers, pods, shell_options
from dist_test._checks.findings import Mistake, Word, shown

_OPERATORS = ("&&", "||", "|", ">", ">>", "2>&1", "&>")
_PATH_WITH_A_SPACE = re.compile(r"/[\w./-]* [\w ]+/[\w./ -]+|[A-Za-z]:[\\/].*")
_SPLIT = "Make each word an item of the list."
_USE_A_SHELL = 'Run it with `command: ["bash", "-c", "..."]`.'


def check(container: pods.Container) -> Iterator[Mistake]:
    if container.spec.get("command") and (mistake := _splitting(container)):
        yield mistake


def _splitting(container: pods.Container) -> Mistake | None:
    first, *rest = container.words
    if re.search(r"\s", first.text.strip()):
        may_be_a_path = _PATH_WITH_A_SPACE.fullmatch(first.text)
        reason = f"Kubernetes looks for a program named `{shown(first.text)}`, all in one word."
        return _missplit(first, reason, f"{_SPLIT} Or use a shell.", is_certain=not may_be_a_path)
    call = calls.Call(container.words, container.env)
    if call.program in calls.SHELLS:
        return _shell_arguments(call.program, rest)
    if launchers.computes(call):
        has_code = "-c" in call.texts or (call.is_python and rest and rest[0].text[:2] == "-c")
        return None if has_code else _arguments(call)
    if first.text in ("source", "export", "set"):
        reason = f"there is no shell, and `{first.text}` is no program."
        return _missplit(first, reason, _USE_A_SHELL, is_certain=True)
    # An entrypoint of one's own may hand its arguments to a shell.
    is_plain = call.program in ("cd", "pip", "pip3", "mkdir", "apt-get", "git", "echo", "sleep")
    return _operator(call) if is_plain else None


def _shell_arguments(program: str, words: Sequence[Word]) -> Mistake | None:
    options, operands = shell_options.split(words)
    if not operands:
        return None
    script = operands[0]
    if "c" not in options and re.search(r"\S\s+\S", script.text):
        reason = f"without -c, {program} looks for a file named `{shown(script.text)}`."
        is_certain = not _PATH_WITH_A_SPACE.fullmatch(script.text)
        return _missplit(script, reason, "Put `-c` before the script.", is_certain=is_certain)
    after = [word.text for word in operands[1:]]
    is_only_a_name = after in ([], [script.text], ["--"], ["_"], [program])
    if "c" in options and not is_only_a_name and re.fullmatch(r"[\w./-]+", script.text):
        reason = f"`{program} -c` runs only `{script.text}`, without the items after it."
        remedy = "Join the whole command into one string after -c."
        return _missplit(script, reason, remedy, is_certain=not script.text.endswith(".sh"))
    return None


def _arguments(call: calls.Call) -> Mistake | None:
    read_by_itself = [*call.words[1:2], *launchers.own_words(call)]
    for before, word in itertools.pairwise(call.words):
        is_passed_on = re.fullmatch(r"--[\w-]*(args|flags|opts|options)", before.text)
        if re.match(r"(--?[A-Za-z][\w-]*|\S+\.py) +\S", word.text) and not is_passed_on:
            reason = f"`{shown(word.text)}` reaches {call.program} as one argument."
            is_certain = word in read_by_itself and not re.match(r"-\w ", word.text)
            return _missplit(word, reason, _SPLIT, is_certain=is_certain)
    return _operator(call)


def _operator(call: calls.Call) -> Mistake | None:
    for before, word in itertools.pairwise(call.words):
        is_a_value = len(word.text) == 1 and re.search(r"^--.*(sep|delim)", before.text)
        if word.text in _OPERATORS and not is_a_value:
            reason = f"there is no shell, so `{word.text}` is an argument of {call.program}."
            return _missplit(word, reason, _USE_A_SHELL, is_certain=False)
    return None


def _missplit(word: Word, reason: str, remedy: str, *, is_certain: bool) -> Mistake:
    return Mistake("one-string-command", reason, remedy, word.spot, is_certain)

"""Checks that each variable in a container is both defined and expanded by something."""

import re
from collections.abc import Iterator

from dist_test._api import objects
from dist_test._checks import calls, launchers, pods
from dist_test._checks.findings import Mistake, Spot, Word

_SHELL_VARIABLE = re.compile(r"(?<![$\\])\$\{?([A-Z_][A-Z0-9_]+)(?:(?:[:#%-][^}]*)?\})?")
# The command line of these may hold text for a shell further on.
_PASSES_ON = re.compile(r"\s-c\s|\b(ssh|(ba)?sh)\b")


def check(container: pods.Container) -> Iterator[Mistake]:
    traced = container.trace.calls
    direct = traced[0] if traced and not traced[0].is_in_shell else None
    yield from _references(container, direct)
    if direct and container.spec.get("command") and launchers.computes(direct):
        yield from _without_a_shell(direct)
    yield from _values(container)
    for call in traced:
        if call.is_certain and launchers.computes(call):
            yield from _unset(call, container)


def _references(container: pods.Container, direct: calls.Call | None) -> Iterator[Mistake]:
    """Finds a `$(NAME)` that the kubelet leaves as it is."""
    for text, word in zip(container.written, container.words, strict=True):
        for number, line in enumerate(text.split("\n")):
            for name in pods.left_unexpanded(line.partition("#")[0], container.env):
                if name == "NF" and "awk" in text:  # The last field of a line.
                    continue
                fate = "it stays as it is" if direct else "a shell takes it for a command"
                reason = f"$({name}) is not among the container's variables, so {fate}."
                remedy = f"Define {name} under `env`. Kubernetes does not see the image's."
                is_certain = direct is not None and _is_parsed(word, direct)
                spot = Spot(None, text, number)
                yield Mistake("undefined-variable", reason, remedy, spot, is_certain)


def _without_a_shell(call: calls.Call) -> Iterator[Mistake]:
    for word in () if _PASSES_ON.search(" ".join(call.texts)) else call.words:
        if found := _SHELL_VARIABLE.search(word.text):
            reason = f"there is no shell, so {call.program} gets the text `{found[0]}`."
            remedy = f"Write $({found[1]}), which Kubernetes fills in from `env`, or use a shell."
            yield Mistake("unexpanded-variable", reason, remedy, word.spot, _is_parsed(word, call))


def _is_parsed(word: Word, call: calls.Call) -> bool:
    """Whether a launcher needs the word for a number or an address. A script may expand its own."""
    return word.spot in {setting.spot for setting in launchers.shape_of(call)}


def _values(container: pods.Container) -> Iterator[Mistake]:
    """Finds the variables in the values of `env` that nothing fills in."""
    entries = objects.items(container.spec, "env")
    scripts = " ".join([*container.written, *(file.text for file in container.files.values())])
    may_evaluate = not container.trace.calls or re.search(r"\b(eval|envsubst)\b", scripts)
    last = {objects.text(entry, "name"): entry for entry in entries}
    above = container.env_from()
    for entry in entries:
        name, text = objects.text(entry, "name"), objects.text(entry, "value")
        unknown = pods.left_unexpanded(text, above)
        above.values[name] = Word(text)
        if entry is not last[name] or re.search(r"\s", text):  # Overridden, or perhaps a script.
            continue
        for other in unknown:
            why = f"{other} is {'defined only below' if other in last else 'not defined above'} it"
            remedy = f"Define {other} above {name}, or use it in the command instead."
            if other == name:
                why = f"Kubernetes does not see the image's {name}"
                remedy = "Write out the whole value, or `export` it in a shell."
            reason = f"{name} keeps the text `$({other})`, as {why}."
            yield Mistake("undefined-variable", reason, remedy, Spot("value", text))
        if (found := _SHELL_VARIABLE.search(text)) and (name == found[1] or not may_evaluate):
            reason = f"{name} gets the text `{found[0]}`, as Kubernetes expands only $(NAME)."
            remedy = "Write $(NAME) for a variable above it, or `export` it in a shell."
            yield Mistake("unexpanded-variable", reason, remedy, Spot("value", text))


def _unset(call: calls.Call, container: pods.Container) -> Iterator[Mistake]:
    for word in (*call.words, *call.env.values.values()):
        for name in word.unset:
            reason = f"${name} is empty: neither the job's controller nor the manifest sets it."
            remedy = f"Define {name} under `env`."
            if name == "JOB_COMPLETION_INDEX":
                remedy = "Only an Indexed Job sets it: `completionMode: Indexed`."
            elif "JOB_COMPLETION_INDEX" in container.env.values and "RANK" in name:
                remedy = "Use $JOB_COMPLETION_INDEX."
            yield Mistake("undefined-variable", reason, remedy, word.spot)

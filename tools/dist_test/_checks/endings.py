"""Checks that the containers which a job waits for come to an end, and that a failure shows."""

import re
from collections.abc import Iterator

from dist_test._api import objects
from dist_test._checks import calls, exit_codes, launchers, pods
from dist_test._checks.expansion import source_of
from dist_test._checks.findings import Mistake, Spot, Word, shown

_ENDLESS = re.compile(
    r"sleep (inf|infinity|\d{8,}|\d{3,}d)$|tail (-n ?\+?\d+ )?-[fF] (?!.*--pid)"
    r"|tensorboard (?!dev)|jupyter[- ](lab|notebook|server)( [-/.]|$)"
    r"|sshd .*-De?\b|redis-server( --|$)|mlflow (server|ui)"
    r"|python[\d.]* -m (http\.server|tensorboard\.main)"
    r"|(fluent-bit|dcgm-exporter|node_exporter|envoy|cloud[-_]sql[-_]proxy|etcd)( |$)"
)
# With one of these, a server's program does something else and exits.
_ENDS_AFTER_ALL = re.compile(
    r"--(version|help|inspect|generate-config|daemonize|dry-run|mode[ =]validate)|exit_on_eof"
)
_SERVER_IMAGES = re.compile(
    r"(.*/)?(nginx|redis|envoy|fluent-bit|fluentd|filebeat|promtail|dcgm-exporter|node-exporter"
    r"|cloud-sql-proxy|gce-proxy|opentelemetry-collector[\w-]*)([:@].*)?"
)
_SIDECAR_REMEDY = "Move it to `initContainers` with `restartPolicy: Always`, to make it a sidecar."
_RELEASING = ("kill", "pkill", "killall", "fuser", "disown")
_STOPS_A_SERVER = re.compile(r"quitquitquit|redis-cli .*shutdown", re.IGNORECASE)
# After training, these do no work by which the job could be judged instead.
_AFTERTHOUGHTS = re.compile(
    r"echo|printf|date|sleep|ls|cat|touch|sync|cp|mv|rm|tar|aws|gsutil|wait"
    r"|mkdir|chmod|chown|nvidia-smi"
)
# The arguments with which Python or a launcher trains nothing.
_CHORES = re.compile(r"(-c|-V|--version|--help|-m (pip|venv))( |$)")
_HIDING = {
    "pipe": (
        "a pipe hides the exit code of {}, so the job succeeds when it fails.",
        "Start the script with `set -eo pipefail`.",
    ),
    "sequence": (
        "the script goes on after {}, so the job succeeds when that fails.",
        "Start the script with `set -e`, or save `rc=$?` at once and end with `exit $rc`.",
    ),
    "condition": (
        "the script tests {} and goes on, so the job succeeds when that fails.",
        "Add `exit 1` for a failure, or after the last retry. "
        "`set -e` ignores a command in an `if` or before `&&`.",
    ),
    "trap": (
        "a trap hides the exit code of {}, so the job succeeds when it fails.",
        "Start the trap with `rc=$?`, and end it with `exit $rc`.",
    ),
    "fallback": (
        "what follows `||` hides the exit code of {}, so the job succeeds when it fails.",
        "Leave that out, or end it with `exit 1`.",
    ),
    "background": (
        "{} runs in the background, so the job succeeds whatever becomes of it.",
        "Leave out the `&`, or end with `wait` for its `$!`: a bare `wait` always succeeds.",
    ),
}


def check(container: pods.Container) -> Iterator[Mistake]:
    if cause := _endless(container):
        yield from () if _may_be_stopped(container) else _never_ends(container, cause)
    elif container.pod.workload.kind:
        yield from _hidden_exit_code(container)


def _may_be_stopped(container: pods.Container) -> bool:
    pod = container.pod
    return bool(
        container.spec.get("restartPolicy") == "Always"
        or "livenessProbe" in container.spec
        or pod.spec.get("shareProcessNamespace")
        or any(
            calls.program_of(word) in _RELEASING
            for call in container.trace.calls
            for word in call.words  # As in `jobs -p | xargs kill`.
        )
        or any(_STOPS_A_SERVER.search(" ".join(each.written)) for each in pod.containers)
    )


def _never_ends(container: pods.Container, cause: Word) -> Iterator[Mistake]:
    pod, workload = container.pod, container.pod.workload
    trace = container.trace
    is_certain = bool(trace.calls or trace.endless_loop) and not _may_stop_the_awaited(trace)
    runs = f"container {container.name} runs `{shown(cause.text)}`, which never ends"
    if container.is_init:
        remedy = "Give it `restartPolicy: Always` to make it a sidecar."
        yield Mistake(
            "never-ends", f"init {runs}, so the others never start.", remedy, cause.spot, is_certain
        )
    elif workload.kind and workload.kind.awaits(workload.obj, pod.pod_set.role.lower()):
        others = [each for each in pod.containers if not each.is_init and not _endless(each)]
        reason = f"{runs}, so the job never succeeds."
        if others:
            yield Mistake("never-ends", reason, _SIDECAR_REMEDY, cause.spot, is_certain)
        else:  # People keep such a pod to work in.
            yield Mistake("never-ends", reason, "Let it exit when its work is done.", cause.spot)


def _may_stop_the_awaited(trace: calls.Trace) -> bool:
    """A program that runs beside a server in the background may kill it."""
    return any(map(_endless_line, trace.awaited)) and not all(
        _endless_line(call) or call.program == "trap" or _AFTERTHOUGHTS.fullmatch(call.program)
        for call in trace.calls
    )


def _endless_line(call: calls.Call) -> str:
    line = " ".join([call.program, *call.texts[1:]])
    return line if _ENDLESS.match(line) and not _ENDS_AFTER_ALL.search(line) else ""


def _endless(container: pods.Container) -> Word | None:
    trace = container.trace
    for call in (*(each for each in trace.calls if not each.is_bounded), *trace.awaited):
        if call.is_certain and (line := _endless_line(call)):
            return Word(line, call.words[0].spot)
    image = objects.text(container.spec, "image")
    if (
        not container.spec.get("command")
        and not container.written
        and _SERVER_IMAGES.fullmatch(image)
    ):
        return Word(image, Spot("image", image))
    return trace.endless_loop


def _hidden_exit_code(container: pods.Container) -> Iterator[Mistake]:
    """Takes the last launcher for the training, or else the last Python program."""
    traced = container.trace.calls
    steps = [at for at, call in enumerate(traced) if _may_train(call)]
    if not steps:
        return
    last = max(steps, key=lambda at: (bool(launchers.name_of(traced[at])[0]), at))
    call, after = traced[last], [each.program for each in traced[last + 1 :]]
    is_launcher = bool(launchers.name_of(call)[0])
    if not (call.is_certain or is_launcher):
        return
    if not (hidden_by := exit_codes.hidden_by(container.trace, call)):
        return
    # Such as an upload after the training.
    is_an_extra = not is_launcher and len(steps) > 1
    if is_an_extra and _follows_a_saved_exit_code(call):
        return
    if hidden_by == "background":
        is_meant = is_an_extra or "sleep" in after
    else:
        is_meant = call.is_bounded or (is_an_extra and hidden_by in ("fallback", "condition"))
    if not is_meant and (hidden_by == "pipe" or all(map(_AFTERTHOUGHTS.fullmatch, after))):
        reason, remedy = _HIDING[hidden_by]
        yield Mistake("hidden-exit-code", reason.format(call.program), remedy, call.words[0].spot)


def _may_train(call: calls.Call) -> bool:
    return launchers.computes(call) and not _CHORES.match(" ".join(call.texts[1:]))


def _follows_a_saved_exit_code(call: calls.Call) -> bool:
    before = call.site[-1] if call.site else None
    while before and "=$?" not in source_of(before.prev_sibling):
        before = before.prev_sibling or before.parent
    return before is not None

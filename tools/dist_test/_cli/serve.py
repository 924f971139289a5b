"""`dist-test cluster`: the embedded cluster, for any client."""

import contextlib
import os
import shlex
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import dist_test
from _dist_test_formats import durations, temporary
from dist_test._cli import accounts, clusters, commands, values
from dist_test._cli.commands import Option
from dist_test._process import children, environment, in_cluster, interrupts
from dist_test._results import text

if TYPE_CHECKING:
    import fake_apiserver
    from dist_test._fast_forward import command as fast_forward

# Real seconds in which a command's Python has usually started.
_START_UP = 5
_TIMED_OUT = 124  # As `timeout` exits.
_NOT_FAST_FORWARDED = (
    "no Python program has taken the clock so far, so the cluster keeps wall time. "
    "--fast_forward needs CPython 3.9 or later, run without -E, -I or -S."
)


def _execute(invocation: commands.Invocation) -> int:
    flags, command = invocation.flags, invocation.after_dashes
    if invocation.arguments:
        raise commands.CommandLineError(
            f"put -- before the command: -- {shlex.join(invocation.arguments)}"
        )
    if not command and not flags.write_kubeconfig:
        raise commands.CommandLineError("give --write_kubeconfig FILE, or -- COMMAND")
    if flags.fake and flags.local:
        raise commands.CommandLineError("give --fake or --local, not both")
    if flags.fast_forward and not command:
        raise commands.CommandLineError("--fast_forward needs a program: add -- python FILE")
    if flags.fast_forward and flags.local:
        raise commands.CommandLineError("give --fast_forward or --local: processes cannot jump")
    if flags.time_limit is not None and not flags.fast_forward:
        raise commands.CommandLineError("--time_limit is for --fast_forward")
    if flags.without_nodes and flags.local:
        raise commands.CommandLineError("give --without_nodes or --local: containers run on nodes")
    parts = {"operator": not flags.without_operator, "run_pods": not flags.without_nodes}
    with (
        clusters.embedded(invocation, simulated_time=False, **parts) as fake,
        accounts.acting(invocation, fake) as own,
        _published(fake, own, flags.write_kubeconfig) as kubeconfig,
    ):
        try:
            return (
                _run(invocation, command, kubeconfig) if command else _serve(invocation, kubeconfig)
            )
        finally:
            unused = fake.why_rules_are_unmatched, fake.unmatched_faults, fake.unmatched_replies
            for sentence in (*text.unmatched(*unused), *fake.not_modelled):
                invocation.console.warning(sentence)
            for assumption in fake.assumed:
                invocation.console.progress(f"Assumed: {assumption}")


@contextlib.contextmanager
def _published(fake: "fake_apiserver.FakeCluster", own: Path, path: str | None) -> Iterator[Path]:
    """Writes the kubeconfig for as long as it is good, since scripts wait for it to appear."""
    if path is None:
        yield own
        return
    file = Path(path).absolute()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        fake.write_kubeconfig(file, own)
    except OSError as error:
        raise dist_test.UsageError(f"cannot write {path}: {error.strerror or error}") from None
    try:
        yield file
    finally:
        with contextlib.suppress(OSError):
            if file.read_bytes() == own.read_bytes():  # Else another cluster has it.
                file.unlink()


def _serve(invocation: commands.Invocation, kubeconfig: Path) -> int:
    containers = "run as local processes" if invocation.flags.local else "are simulated"
    if invocation.flags.without_nodes:
        containers = "are not run"
    try:
        invocation.console.progress(f"The cluster is ready; containers {containers}. To use it:")
        invocation.console.result(f"export KUBECONFIG={shlex.quote(str(kubeconfig))}")
        invocation.console.progress("Press Ctrl-C to stop.")
        while True:
            time.sleep(interrupts.WAKE_SECONDS)
    except interrupts.Interrupted as interrupt:
        return interrupt.exit_status


def _run(invocation: commands.Invocation, command: Sequence[str], kubeconfig: Path) -> int:
    with temporary.Folder() as scratch, contextlib.ExitStack() as stack:
        variables = {**os.environ, **environment.pointing_at(kubeconfig, scratch)}
        forwarded = _prepare_fast_forward(invocation, kubeconfig, scratch)
        variables |= forwarded.variables if forwarded else {}
        variables |= in_cluster.prepare(kubeconfig, scratch / "account", variables)
        kept = {name: value for name, value in variables.items() if value is not None}
        try:
            child = stack.enter_context(children.taking_our_signals(command, kept))
        except OSError as error:
            invocation.console.error(f"cannot run {command[0]}: {error.strerror}")
            return 127 if isinstance(error, FileNotFoundError) else 126  # As a shell does.
        status = _wait_fast_forwarded(invocation, child, forwarded) if forwarded else _wait(child)
    return 128 - status if status < 0 else status


def _prepare_fast_forward(
    invocation: commands.Invocation, kubeconfig: Path, scratch: Path
) -> "fast_forward.Command | None":
    if not invocation.flags.fast_forward:
        return None
    from dist_test._fast_forward import command as fast_forward

    return fast_forward.Command(scratch / "fast-forward", kubeconfig, invocation.flags.time_limit)


def _wait(child: subprocess.Popen[bytes]) -> int:
    ends_within = children.waiter(child)
    while not ends_within(interrupts.WAKE_SECONDS):
        pass
    return child.returncode


def _wait_fast_forwarded(
    invocation: commands.Invocation,
    child: subprocess.Popen[bytes],
    forwarded: "fast_forward.Command",
) -> int:
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(_START_UP)
    if not forwarded.has_started:
        invocation.console.warning(_NOT_FAST_FORWARDED)
    status = _wait(child)
    if reason := forwarded.why_it_was_ended:
        invocation.console.error(reason)
        return _TIMED_OUT  # Also if a script around the program has carried on.
    return status


COMMAND = commands.Command(
    name="cluster",
    summary="Serve the embedded cluster to kubectl, an SDK or any other client.",
    usage="[FLAGS] (--write_kubeconfig FILE | -- COMMAND...)",
    details="""
        With a COMMAND, runs it with KUBECONFIG set and exits with its status. Otherwise serves
        until a signal comes. The cluster listens on loopback alone, and forgets everything when
        it stops. It keeps wall time, unless --fast_forward is given.

        Examples:
          dist-test cluster -- kubectl get nodes
          dist-test cluster --scenario oom.yaml -- python launcher.py
          dist-test cluster --fast_forward -- python launcher.py
          dist-test cluster --write_kubeconfig fake.kubeconfig &
    """,
    options={
        "Flags": (
            Option(
                "write_kubeconfig",
                "FILE",
                "Written once the API answers, and removed at the end. A file that dist-test "
                "did not write is never replaced.",
                parse=values.file,
            ),
            Option("fake", "", "Simulate containers, which is the default."),
            *clusters.EMBEDDED_OPTIONS,
            Option(
                "fast_forward",
                "",
                "Let time jump whenever COMMAND, a Python program, only waits.",
            ),
            Option(
                "time_limit",
                "TIME",
                "With --fast_forward, end a program that still waits after this much of the "
                "cluster's time, and exit with 124. By default 48h.",
                parse=durations.parse,
            ),
            Option("without_operator", "", "Leave out the operator and its CRDs, to run your own."),
            Option(
                "without_nodes", "", "Leave out nodes, scheduler and kubelet, so that no pod runs."
            ),
        ),
        "Rights": accounts.OPTIONS,
    },
    execute=_execute,
)

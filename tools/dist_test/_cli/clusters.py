"""The flags that pick a cluster, and the connection that they lead to."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import dist_test
from dist_test._cli import commands, values
from dist_test._cli.commands import Option
from dist_test._kinds import files, kind
from dist_test._process import interrupts
from dist_test._results import text

if TYPE_CHECKING:
    import fake_apiserver
    from dist_test import Cluster  # For `dist_test.Cluster`, a dataclass would import aiohttp.

_LEAST_PATIENCE = 20
_MOST_PATIENCE = 120

EMBEDDED_OPTIONS = (
    Option("local", "", "Use the embedded cluster, and run containers' commands on this machine."),
    Option(
        "scenario",
        "FILE",
        "Says how the embedded cluster's containers, nodes and API behave.",
        parse=values.file,
    ),
    Option(
        "gang_scheduler",
        "NAME",
        "Give the embedded cluster a gang scheduler: volcano or scheduler-plugins.",
        parse=values.one_of("volcano", "scheduler-plugins"),
    ),
    Option(
        "assume_existing",
        "",
        "Have the embedded cluster stand in for the Secrets, claims, classes, queues and the "
        "like that a manifest names and does not define, and list them.",
    ),
)
NAMESPACE = Option(
    "namespace",
    "NAME",
    "By default the one that the manifest names, else the context's.",
    parse=values.not_empty,
    short="n",
)
KINDS = Option("kinds", "FILE", "Describes further kinds of job.", parse=values.file)
CONNECTION_OPTIONS = (
    Option(
        "kubeconfig", "FILE", "By default $KUBECONFIG, else ~/.kube/config.", parse=values.not_empty
    ),
    Option("context", "NAME", "A context of the kubeconfig.", parse=values.not_empty),
)
OPTIONS = (
    Option("fake", "", "Use the embedded cluster, with simulated containers and time."),
    *EMBEDDED_OPTIONS,
    *CONNECTION_OPTIONS,
    NAMESPACE,
    KINDS,
)
DELETE_ALL = Option(
    "delete_all", "", "Also remove the claims and cluster-scoped objects that the run made."
)


@dataclasses.dataclass(frozen=True)
class Target:
    """The cluster that a command works on. `fake` is set if this process runs it."""

    cluster: "Cluster"
    fake: "fake_apiserver.FakeCluster | None" = None


@contextlib.contextmanager
def connected(invocation: commands.Invocation) -> Iterator[Target]:
    """Connects to the cluster that `OPTIONS` pick, and starts it first if it is embedded."""
    from dist_test import _cluster  # As slow to import as `dist_test.connect`.

    flags = invocation.flags
    _check(flags)
    further = kinds(invocation)
    if not (flags.fake or flags.local):
        with dist_test.connect(
            flags.kubeconfig,
            context=flags.context,
            namespace=flags.namespace,
            kinds=further,
            patience=_patience(flags),
        ) as cluster:
            _cluster.advise_with_flags(cluster)
            yield Target(cluster)
        return
    with (
        embedded(invocation, simulated_time=flags.fake) as fake,
        dist_test.connect(fake.kubeconfig, namespace=flags.namespace, kinds=further) as cluster,
    ):
        _cluster.advise_with_flags(cluster)
        yield Target(cluster, fake)


@contextlib.contextmanager
def embedded(
    invocation: commands.Invocation, *, simulated_time: bool, **options: bool
) -> Iterator["fake_apiserver.FakeCluster"]:
    """Runs the embedded cluster that `EMBEDDED_OPTIONS` describe."""
    flags = invocation.flags
    stack = contextlib.ExitStack()
    try:
        import fake_apiserver

        with interrupts.postponed():
            fake = fake_apiserver.FakeCluster(
                flags.scenario,
                local=flags.local,
                gang_scheduler=flags.gang_scheduler,
                simulated_time=simulated_time,
                assume_existing=flags.assume_existing,
                **options,
            )
            stack.enter_context(fake)
        yield fake
    finally:
        with interrupts.postponed():
            stack.close()


def kinds(invocation: commands.Invocation) -> tuple[kind.JobKind, ...]:
    path = invocation.flags.kinds
    return files.read(invocation.pipes.rereadable(path)) if path else ()


def unmatched_rules(fake: "fake_apiserver.FakeCluster | None") -> list[str]:
    """Returns a sentence for each rule and fault of the scenario that has come to nothing."""
    return text.unmatched(fake.why_rules_are_unmatched, fake.unmatched_faults) if fake else []


def _patience(flags: Any) -> float:
    """One who gives a job little time does not want to sit out a long outage before or after it."""
    if not isinstance(timeout := getattr(flags, "timeout", None), int | float):
        return _MOST_PATIENCE
    return min(max(timeout, _LEAST_PATIENCE), _MOST_PATIENCE)


def _check(flags: Any) -> None:
    if flags.fake and flags.local:
        raise commands.CommandLineError("give --fake or --local, not both")
    mode = "--fake" if flags.fake else "--local" if flags.local else None
    for name in ("kubeconfig", "context"):
        if mode and flags[name].value:
            raise commands.CommandLineError(f"{mode} starts a cluster of its own, so drop --{name}")
    for name in ("scenario", "gang_scheduler", "assume_existing"):
        if not mode and flags[name].value:
            raise commands.CommandLineError(
                f"--{name} is for the embedded cluster: add --fake or --local"
            )

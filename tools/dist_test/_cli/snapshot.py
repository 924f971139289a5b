"""`dist-test snapshot`: a real cluster, as a scenario for the embedded one."""

import dist_test
from dist_test._cli import clusters, commands, values
from dist_test._cli.commands import Option

# Seconds. A resource that keeps failing is done without, so it is not worth a long wait.
_PATIENCE = 30


def _execute(invocation: commands.Invocation) -> int:
    from dist_test._snapshot import reading, scenario

    flags, console = invocation.flags, invocation.console
    if invocation.operands:
        raise commands.CommandLineError(
            f"it writes to standard output: dist-test snapshot > {invocation.operands[0]}"
        )
    with dist_test.connect(
        flags.kubeconfig, context=flags.context, namespace=flags.namespace, patience=_PATIENCE
    ) as cluster:
        api, only_there = cluster._session.api, bool(flags.namespace)
        inventory = cluster._run(reading.read(api, cluster.namespace, only_there=only_there))
    console.result(scenario.render(inventory, busy=flags.busy))
    if console.stdout_is_closed:
        raise dist_test.UsageError("The snapshot could not be written in full. Do not use it.")
    for gap in scenario.gaps(inventory):
        console.warning(gap)
    console.progress(scenario.summary(inventory, busy=flags.busy))
    return 0


COMMAND = commands.Command(
    name="snapshot",
    summary="Read a real cluster into a scenario, to try jobs against it offline.",
    usage="[FLAGS] > FILE",
    details="""
        Writes the cluster's nodes, quotas, limit ranges, classes, claims, queues and runtimes,
        what its pods hold of them, and the names of its Secrets, ConfigMaps and accounts. It
        changes nothing, and does without what it may not read.

        Examples:
          dist-test snapshot > cluster.yaml
          dist-test run job.yaml --fake --scenario cluster.yaml
    """,
    options={
        "Flags": (
            *clusters.CONNECTION_OPTIONS,
            Option(
                "namespace",
                "NAME",
                "Read this namespace alone, and have runs default to it.",
                parse=values.not_empty,
                short="n",
            ),
            Option("busy", "", "Count the room that running jobs have on nodes and in quotas."),
        )
    },
    execute=_execute,
)

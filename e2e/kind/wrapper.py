"""Brings up a kind cluster with the training operator, runs a command, and removes the cluster.

The command gets KUBECONFIG, and a PATH with kubectl, kind and the cluster's docker. Its exit
status becomes ours.
"""

import argparse
import contextlib
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from e2e.kind import clusters, commands, environment, interruption, providers, training_operator
from third_party.conda import install

_NO_CLUSTER = 4


def main(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    try:
        with interruption.exiting():
            if options.delete:
                clusters.delete(if_abandoned=options.if_abandoned)
                return 0
            return _run(options)
    except (commands.SetupError, install.InstallError, OSError) as error:
        commands.say(f"{error}\nSee CONTRIBUTING.md.")
        return _NO_CLUSTER


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m e2e.kind.wrapper", description=__doc__)
    add = parser.add_argument
    add("command", nargs="*", help="what to run, after --")
    add("--keep", action="store_true", help="keep the cluster, which later runs then use")
    add("--delete", action="store_true", help="remove the cluster that was kept, and run nothing")
    add("--if_abandoned", action="store_true", help=argparse.SUPPRESS)  # The watchdog's.
    add("--context", help="use this context of your kubeconfig, and make no cluster")
    add("--image", help="for the tests' pods, with sh and python3")
    add(
        "--provider",
        choices=[provider.name for provider in providers.ALL],
        help="where the node image comes from; by default the first that works here",
    )
    add(
        "--load",
        type=Path,
        action="append",
        default=[],
        metavar="ARCHIVE",
        help="put this image, from `docker save`, on every node",
    )
    add("--no_operator", action="store_true", help="do not start this checkout's operator")
    options = parser.parse_args(arguments)
    if options.delete == bool(options.command):
        parser.error("give either a command, after --, or --delete")
    if options.command and not shutil.which(options.command[0]) and options.command[0] != "kubectl":
        parser.error(f"no such command: {options.command[0]}")
    if options.context is not None:
        if options.keep or options.delete or options.provider or options.load:
            parser.error("--keep, --delete, --provider and --load are not for a --context")
        if not options.context:  # kubectl would take the current one.
            parser.error("--context is empty")
    for archive in options.load:
        if not archive.is_file():
            parser.error(f"no such archive: {archive}")
    return options


def _run(options: argparse.Namespace) -> int:
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(
            clusters.existing(options.context)
            if options.context
            else clusters.own(options.provider, options.load, keep=options.keep)
        )
        if not options.no_operator:
            stack.enter_context(training_operator.running(cluster))
        folders = (cluster.programs, os.environ["PATH"], install.ensure("kubectl") / "bin")
        path = os.pathsep.join(str(folder) for folder in folders if folder)
        variables = {
            "KUBECONFIG": str(cluster.kubeconfig),
            "PATH": path,
            environment.PATH_VARIABLE: path if cluster.programs else "",
            environment.KUBECONFIG_VARIABLE: str(cluster.kubeconfig),
            environment.IMAGE_VARIABLE: options.image or cluster.workload_image,
        }
        return interruption.run_to_the_end(options.command, {**os.environ, **variables})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

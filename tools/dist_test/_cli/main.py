"""The `dist-test` command. A new subcommand joins `_load` and `names`."""

from dist_test._cli import commands, programs


def _load(name: str) -> commands.Command:  # noqa: C901 - It is a table.
    """Imports one subcommand alone, as start-up is most of a simulated run's time."""
    match name:
        case "run":
            from dist_test._cli.run import COMMAND
        case "check":
            from dist_test._cli.check import COMMAND
        case "wait":
            from dist_test._cli.wait import COMMAND
        case "logs":
            from dist_test._cli.logs import COMMAND
        case "diagnose":
            from dist_test._cli.diagnose import COMMAND
        case "snapshot":
            from dist_test._cli.snapshot import COMMAND
        case "delete":
            from dist_test._cli.delete import COMMAND
        case "cluster":
            from dist_test._cli.serve import COMMAND
        case "explore":
            from dist_test._cli.explore import COMMAND
        case "suite":
            from dist_test._cli.suite import COMMAND
        case "chaos":
            from dist_test._cli.chaos import COMMAND
        case "bench":
            from dist_test._cli.bench import COMMAND
    return COMMAND


PROGRAM = programs.Program(
    name="dist-test",
    summary="Run a distributed job on Kubernetes, or on an embedded fake, and learn how it went.",
    names=(
        *("check", "run", "wait", "logs", "diagnose", "delete"),
        *("snapshot", "cluster", "explore", "suite", "chaos", "bench"),
    ),
    load=_load,
    details="""\
To try a job with no cluster:
  dist-test check job.yaml           look for mistakes
  dist-test run job.yaml --fake      simulate its containers
  dist-test run job.yaml --local     run their commands as processes of this machine

Exit status:
  0 succeeded   1 failed, stuck or deleted   2 bad usage or manifest   3 timed out
  4 cluster unreachable or access denied     128+N signal N, after cleaning up""",
)

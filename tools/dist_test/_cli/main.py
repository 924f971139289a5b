"""The `dist-test` command. A new subcommand joins the table here."""

from typing import NoReturn

from dist_test._cli import chaos, cluster, delete, diagnose, logs, programs, suite, wait
from dist_test._cli import run as run_command

PROGRAM = programs.Program(
    name="dist-test",
    summary="Run a distributed job on Kubernetes, or on an embedded fake, and learn how it went.",
    subcommands=(
        run_command.COMMAND,
        wait.COMMAND,
        logs.COMMAND,
        diagnose.COMMAND,
        delete.COMMAND,
        cluster.COMMAND,
        suite.COMMAND,
        chaos.COMMAND,
    ),
    details="""\
To try a job with no cluster:
  dist-test run job.yaml --fake

Exit status:
  0 succeeded   1 failed, stuck or deleted   2 bad usage or manifest   3 timed out
  4 cluster unreachable or access denied     128+N signal N, after cleaning up""",
)


def run() -> NoReturn:
    PROGRAM.run()

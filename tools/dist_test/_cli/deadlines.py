"""The flags that limit a wait."""

import dataclasses

from _dist_test_formats import durations
from dist_test._cli import commands, values
from dist_test._cli.commands import Option
from dist_test._running import runs

OPTIONS = (
    Option(
        "timeout",
        "TIME",
        "The most to wait for one job, such as 90s or 2h; `none` for no limit.",
        parse=lambda text: None if text.lower() == "none" else durations.parse(text),
        default="30m",
    ),
    Option("queue_timeout", "TIME", "The most to wait for nodes.", parse=durations.parse),
    Option(
        "start_timeout",
        "TIME",
        "The most to wait, from then, for every container to start.",
        parse=durations.parse,
    ),
    Option("run_timeout", "TIME", "The most that the job may then run.", parse=durations.parse),
    Option(
        "max_restarts",
        "N",
        "Fail once a replica has restarted more often, though its controller would go on.",
        parse=values.at_least(0),
    ),
)


def of(invocation: commands.Invocation) -> runs.Deadlines:
    names = (field.name for field in dataclasses.fields(runs.Deadlines))
    return runs.Deadlines(**{name: invocation.flags[name].value for name in names})

"""`dist-test bench`: its flags, and what they ask to have measured."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from _dist_test_formats import documents
from dist_test._cli import clusters, commands, deadlines, reporting, specs, values
from dist_test._cli.commands import Option
from dist_test._manifest import templates

if TYPE_CHECKING:
    from dist_test._bench import points, sweeps


def _execute(invocation: commands.Invocation) -> int:
    from dist_test._cli import measuring

    if len(invocation.operands) != 1:
        raise commands.CommandLineError("name one benchmark config, or one manifest")
    (spec,) = invocation.operands
    return measuring.measure(invocation, "dist-test bench", spec, lambda: _points(invocation))


def _points(invocation: commands.Invocation) -> list["points.Point"]:
    from dist_test._bench import config, sweeps, tensorflow_entries

    flags = invocation.flags
    path = invocation.pipes.rereadable(invocation.operands[0], dash_is_stdin=True)
    given = config.Given(
        method=method_of(invocation),
        params={key: sweeps.unquoted(text) for key, text in flags.param},
        scaling=sweeps.Scaling(by=flags.scaling_by, metric=flags.scaling_metric),
        changes=specs.changes(invocation),
        kinds=clusters.kinds(invocation),
        site=tensorflow_entries.Site(docker_context_dir=flags.docker_context_dir),
    )
    if not _is_manifest(path, is_swept=bool(flags.sweep)):
        if flags.sweep:
            raise commands.CommandLineError(
                f"--sweep is for a manifest; {path} has `sweep` for that"
            )
        return config.load(path, given)
    if len(dict(flags.sweep)) < len(flags.sweep):
        raise commands.CommandLineError("give each key one --sweep, with all its values: KEY=A,B")
    return config.of_manifest(path, dict(flags.sweep), given)


def method_of(invocation: commands.Invocation) -> dict[str, Any]:
    """Returns what `MEASURING` sets, as the `method` of a `config.Given`."""
    from dist_test._bench import metrics

    flags = invocation.flags
    method: dict[str, Any] = {"warmups": flags.warmups, "trials": flags.num_trials, "metrics": {}}
    options = method["metric_options"] = dict[str, dict[str, str]]()
    for name, key, value in flags.metric_option:
        options.setdefault(name, {})[key] = value
    if flags["timeout"].present:
        method["timeout"] = None  # The flag's value then holds, and not the file's.
    for key, given in (("pattern", flags.metric), ("json", flags.json_metric)):
        for name, better, source in given:
            if flags.baseline and not better and "better" not in options.get(name, ()):
                raise commands.CommandLineError(
                    f"--baseline needs to know which way the metric {name} is better; "
                    f"write {name}:higher=... or {name}:lower=..."
                )
            if name in method["metrics"]:
                raise commands.CommandLineError(f"two metrics are named {name}; rename one")
            try:
                metrics.check_name(name)
                method["metrics"][name] = metrics.Metric(better=better or "higher", **{key: source})
            except ValueError as error:
                raise commands.CommandLineError(f"the metric {name}: {error}") from None
    return {key: value for key, value in method.items() if value is not None or key == "timeout"}


def _is_manifest(path: str, *, is_swept: bool) -> bool:
    if templates.is_template(path) or Path(path).is_dir():
        return True
    try:
        found = [node.value for node in documents.read(path)]
    except ValueError:
        return is_swept  # A template need not be YAML yet.
    return any(isinstance(value, dict) and "kind" in value for value in found)


def _metric(text: str) -> tuple[str, str | None, str]:
    if not (match := re.fullmatch(r"([^:=]+)(?::(higher|lower))?=(.+)", text, re.DOTALL)):
        raise ValueError("expected NAME=..., or NAME:lower=... if lower is better")
    return match[1], match[2], match[3]


def _metric_option(text: str) -> tuple[str, str, str]:
    target, value = values.pair(text)
    name, _, key = target.rpartition(".")
    if not name:
        raise ValueError("expected NAME.KEY=VALUE, such as speed.across=sum")
    return name, key, values.not_empty(value)


def _sweep(text: str) -> tuple[str, list["sweeps.Value"]]:
    from dist_test._bench import sweeps

    key, listed = values.pair(text)
    items = re.findall(r"""\s*(?:(["'])(.*?)\1\s*|([^,]*)),""", f"{listed},", re.DOTALL)
    return key, [
        quoted if quote else sweeps.unquoted(values.not_empty(bare).strip())
        for quote, quoted, bare in items
    ]


def _percentage(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)? ?%", text):
        raise ValueError("expected a percentage, such as 5%")
    return float(text.removesuffix("%")) / 100


def _json_path(text: str) -> Path:
    if not text.lower().endswith(".json"):
        raise ValueError("expected a name that ends in .json")
    return Path(text).expanduser()


MEASURING = (
    Option("num_trials", "N", "Measured runs of each point.", parse=values.run_count(1)),
    Option("warmups", "N", "Runs of each point before those.", parse=values.run_count(0)),
    Option(
        "metric",
        "NAME=REGEX",
        "Read the number that the pattern's group finds in the logs. Higher is better, unless "
        "it is spelled NAME:lower=REGEX. With --baseline, write NAME:higher or NAME:lower.",
        parse=_metric,
        repeated=True,
    ),
    Option(
        "json_metric",
        "NAME=KEY",
        "Likewise, from log lines that hold a JSON object or a Python dict.",
        parse=_metric,
        repeated=True,
    ),
    Option(
        "metric_option",
        "NAME.KEY=VALUE",
        "Set a key of a metric, as a config does: better, role, within, across, required or "
        "decimal. For example, speed.across=sum.",
        parse=_metric_option,
        repeated=True,
    ),
    Option(
        "max_concurrent",
        "N",
        "The most jobs to run at once.",
        parse=values.at_least(1),
        default="1",
    ),
    *deadlines.OPTIONS,
    clusters.DELETE_ALL,
)
RESULTS = (
    Option(
        "results_path",
        "FILE",
        "The JSON file of results, with a CSV file beside it. By default bench-results.json, in "
        "--artifacts_path or here.",
        parse=_json_path,
    ),
    Option("restart", "", "Start afresh, though the file holds an interrupted sweep."),
    Option(
        "baseline",
        "FILE",
        "Fail if a median is worse than in these earlier results.",
        parse=values.file,
    ),
    Option("threshold", "PERCENT", "How much worse it may be.", parse=_percentage, default="5%"),
    *reporting.OPTIONS,
)
DOCKER = (
    Option("docker_context_dir", "DIR", "The context of builds; by default the file's folder."),
    Option(
        "docker_registry",
        "REGISTRY",
        "Push built images here, and do not load them into kind.",
        parse=values.not_empty,
    ),
)
COMMAND = commands.Command(
    name="bench",
    summary="Run a job over a sweep of parameters, and report times, metrics and scaling.",
    usage="(CONFIG | SPEC) [FLAGS]",
    details="""
        CONFIG lists benchmarks, in dist-test's format or in TensorFlow's; flags win over it.
        Each result is saved as it ends, and the same command resumes an interrupted sweep.

        Examples:
          dist-test bench benchmarks.yaml --artifacts_path out
          dist-test bench benchmarks.yaml --baseline last-week.json --threshold 3%
          dist-test bench job.yaml --sweep replicas.worker=1,2,4 --metric 'speed=(\\S+) samples/s'
    """,
    options={
        "Measuring": (
            Option(
                "sweep",
                "KEY=A,B,...",
                "Try these values of a template's parameter, or of replicas.ROLE. One in quotes "
                "is text, and may hold commas.",
                parse=_sweep,
                repeated=True,
            ),
            Option("scaling_by", "KEY", "The swept key that sets the job's size."),
            Option("scaling_metric", "NAME", "The metric that should follow the size."),
            *MEASURING,
        ),
        "Manifest": specs.OPTIONS,
        "Images": DOCKER,
        "Results": RESULTS,
        "Cluster": (*clusters.OPTIONS, reporting.ALLOW_UNMATCHED_RULES),
    },
    execute=_execute,
)

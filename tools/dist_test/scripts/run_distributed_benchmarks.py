"""Runs a list of benchmarks, with the command line of TensorFlow's script of this name.

python -m dist_test.scripts.run_distributed_benchmarks --benchmark_configs_file configs.yml \
    --config_output_file_dir manifests --benchmark_results_dir /results
"""

import collections
import dataclasses
import functools
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from dist_test._bench import config, points, replica_sets, tensorflow_entries
from dist_test._cli import bench, clusters, commands, measuring, programs, reporting, values
from dist_test._cli.commands import Option
from dist_test._manifest import loading
from dist_test._results import credentials, files

__all__ = ["main"]

_NAME = "run_distributed_benchmarks"
_MANIFEST_START = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: {}-worker0\n"
_SWITCHES = ("--build_docker_image", "--store_docker_image_in_gcloud")
_YES, _NO = ("true", "t", "y", "yes", "1"), ("false", "f", "n", "no", "0")


def _execute(invocation: commands.Invocation) -> int:
    flags = invocation.flags
    if invocation.operands:
        raise commands.CommandLineError(f"unexpected {invocation.operands[0]!r}")
    for name in ("benchmark_configs_file", "config_output_file_dir", "benchmark_results_dir"):
        if not flags[name].value:
            raise commands.CommandLineError(f"--{name} must be provided")
    if flags.store_docker_image_in_gcloud and not flags.docker_registry:
        raise commands.CommandLineError(
            "say where to store images: --docker_registry=REGISTRY/PROJECT"
        )
    folder = Path(flags.config_output_file_dir)
    if not (flags.results_path or flags.artifacts_path):
        flags["results_path"].value = folder / measuring.RESULTS_FILE
    load = functools.partial(_points, invocation)
    write = functools.partial(_write_manifests, folder)
    return measuring.measure(invocation, _NAME, flags.benchmark_configs_file, load, write)


def _points(invocation: commands.Invocation) -> list[points.Point]:
    flags = invocation.flags
    site = tensorflow_entries.Site(
        results_dir=flags.benchmark_results_dir,
        docker_context_dir=flags.docker_context_dir,
        cuda_lib_dir=flags.cuda_lib_dir,
        nvidia_lib_dir=flags.nvidia_lib_dir,
    )
    given = config.Given(method=bench.method_of(invocation), site=site)
    planned = config.load(flags.benchmark_configs_file, given)
    if flags.build_docker_image:
        return planned
    for build in (point.build for point in planned):
        if build and not build.has_stand_in and not (flags.fake or flags.local):
            raise commands.CommandLineError(f"{build.place}: with no build, add `docker_image`")
    return [dataclasses.replace(point, build=None) for point in planned]


def _write_manifests(folder: Path, planned: Sequence[points.Point]) -> None:
    counts = collections.Counter[str]()
    for replicas in (point.workload for point in planned):
        if isinstance(replicas, replica_sets.ReplicaSet):
            counts[replicas.prefix] += 1
            number = counts[replicas.prefix]
            path = folder / f"{replicas.prefix}{f'.{number}' if number > 1 else ''}.yaml"
            is_ours = re.compile(_MANIFEST_START.format(re.escape(replicas.prefix)).encode()).match
            files.check_replaceable(path, is_ours, "name another --config_output_file_dir")
            try:
                files.write(path, loading.as_yaml(credentials.Redactor().read(replicas.objects())))
            except OSError as error:
                raise commands.CommandLineError(f"cannot write {path}: {error.strerror}") from None


def _truth(text: str) -> bool:
    return values.one_of(*_YES, *_NO)(text.lower()) in _YES


def _with_values(words: Sequence[str]) -> list[str]:
    """Lets the old switches stand alone, as well as before a value."""
    return [
        f"{word}=true" if word in _SWITCHES and following.startswith("-") else word
        for word, following in zip(words, [*words[1:], "-"], strict=False)
    ]


_COMMAND = commands.Command(
    name=f"dist_test.scripts.{_NAME}",
    summary="Build the images of a list of benchmarks, and run each on workers and servers.",
    usage="--benchmark_configs_file FILE --config_output_file_dir DIR --benchmark_results_dir DIR",
    details="This is `dist-test bench` under older flags, and exits as that does.",
    options={
        "Benchmarks": (
            Option("benchmark_configs_file", "FILE", "The list of benchmarks."),
            Option("config_output_file_dir", "DIR", "Gets each manifest, and the results."),
            Option("benchmark_results_dir", "DIR", "Where, in its pod, each is told to write."),
            Option("cuda_lib_dir", "DIR", "The nodes' folder of CUDA libraries, to mount."),
            Option("nvidia_lib_dir", "DIR", "The nodes' folder of NVIDIA libraries, to mount."),
        ),
        "Images": (
            Option(
                "build_docker_image",
                "BOOL",
                "Otherwise each entry's `docker_image` is used.",
                parse=_truth,
                default="true",
            ),
            Option(
                "store_docker_image_in_gcloud", "BOOL", "Needs --docker_registry.", parse=_truth
            ),
            *bench.DOCKER,
        ),
        "Measuring": bench.MEASURING,
        "Results": bench.RESULTS,
        "Cluster": (*clusters.OPTIONS, reporting.ALLOW_UNMATCHED_RULES),
    },
    execute=_execute,
)
_PROGRAM = programs.Program(
    name="python -m", summary=_COMMAND.summary, names=[_COMMAND.name], load=lambda _: _COMMAND
)


def main() -> NoReturn:
    """Runs this process's command line, and exits."""
    _PROGRAM.run([_COMMAND.name, *_with_values(sys.argv[1:])])


if __name__ == "__main__":
    main()

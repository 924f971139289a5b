"""How every benchmark launches dist-test, takes times and memory, and prints them. Needs Linux."""

import contextlib
import dataclasses
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from test_support import command_line


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def median_seconds(runs: int, *actions: Callable[[], object]) -> list[float]:
    """The actions take turns, so that a change of load hits them all. One more turn warms up."""
    turns = [[seconds(action) for action in actions] for _ in range(runs + 1)][1:]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def megabytes(process_id: int, *, peak: bool) -> float:
    """Returns a running process's resident memory."""
    status = Path(f"/proc/{process_id}/status").read_text()
    return int(re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s+(\d+)", status)[0]) / 1024


def print_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in itertools.chain([head, ["---"] * len(head)], rows):
        print(f"| {' | '.join(cells)} |", flush=True)


def duration(elapsed: float) -> str:
    if elapsed >= 1:
        return f"{elapsed:.2f} s"
    return f"{elapsed * 1000:.3g} ms"


@dataclasses.dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float
    peak_megabytes: float
    output: str


class Launcher:
    """Starts Python processes with their bytecode cached, as an installed package has it.

    A checkout or Bazel's runfiles may lack it, so the first launch pays for compiling.
    With a `tree`, they import dist-test from that copy of the repository.
    """

    def __init__(self, folder: Path, tree: Path | None = None) -> None:
        self.folder = folder
        bytecode = sys.pycache_prefix or str(folder / "bytecode")
        self._variables = {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        if tree:
            paths = (tree, tree / "tools", command_line.environment()["PYTHONPATH"])
            self._variables["PYTHONPATH"] = os.pathsep.join(map(str, paths))
            self._variables["PYTHONSAFEPATH"] = "1"  # The working folder may be another copy.

    def write(self, name: str, document: object) -> Path:
        path = self.folder / name
        path.write_text(json.dumps(document))
        return path

    def python(self, *arguments: object, status: int = 0) -> Cost:
        """Runs a process to its end, which must have that exit status."""
        command = [sys.executable, *map(str, arguments)]
        environment = command_line.environment(**self._variables)
        started = time.perf_counter()
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            assert process.stdout is not None
            output = process.stdout.read()
            _, ending, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(ending) != status:
            raise SystemExit(f"{' '.join(command)} failed:\n{output}")
        elapsed = time.perf_counter() - started
        return Cost(elapsed, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)

    def dist_test(self, *arguments: object, status: int = 0) -> Cost:
        return self.python("-m", "dist_test", *arguments, status=status)

    @contextlib.contextmanager
    def cluster(self, *flags: str) -> Iterator[tuple[Path, int]]:
        """Runs `dist-test cluster`, and gives its kubeconfig and its process ID."""
        kubeconfig = self.folder / "kubeconfig"
        flags = (f"--write_kubeconfig={kubeconfig}", *flags)
        with command_line.started("cluster", *flags, env=self._variables) as process:
            assert process.stdout is not None
            command_line.read_until(process.stdout, "KUBECONFIG")
            yield kubeconfig, process.pid
            process.terminate()
            process.wait()


@contextlib.contextmanager
def launcher() -> Iterator[Launcher]:
    with tempfile.TemporaryDirectory() as folder:
        yield Launcher(Path(folder))

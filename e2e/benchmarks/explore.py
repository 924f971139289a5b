"""Times `dist-test explore` on all single faults of the example launcher, which polls.

The baseline is what as many undisturbed runs take one after another, under `dist-test cluster
--fast_forward`. It exits with 1 if there is a finding.
"""

import json
import os
import resource
import sys
from pathlib import Path

from e2e.benchmarks import measuring

_EXAMPLE = Path(__file__).absolute().parents[2] / "examples/launcher/launcher.py"
_BASELINE_RUNS = 3


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    program = ("--", sys.executable, _EXAMPLE)
    with measuring.launcher() as launcher:
        (folder := launcher.folder / "work").mkdir()
        os.chdir(folder)
        (one_run,) = measuring.median_seconds(
            _BASELINE_RUNS, lambda: launcher.dist_test("cluster", "--fast_forward", *program)
        )
        before = _processor_seconds()
        cost = launcher.dist_test("explore", "--pairs=0", "--parallel=2", "-o", "json", *program)
        processor = _processor_seconds() - before
    runs = len(json.loads(cost.output[cost.output.index("{\n") :])["runs"])
    times = map(measuring.duration, (cost.seconds, processor, runs * one_run))
    measuring.print_table(
        ["Faults", "Time", "Processor time", "Baseline", "Ratio"],
        [[str(runs), *times, f"{runs * one_run / cost.seconds:.1f}x"]],
    )


if __name__ == "__main__":
    main()

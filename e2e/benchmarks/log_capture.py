"""Measures the peak memory and the time in which a long log is captured, beside `kubectl logs`.

The cluster runs in another process, so the memory is the client's alone.
"""

import argparse
import os
import subprocess
import time

import dist_test
from e2e.benchmarks import measuring
from test_support import kubectl, programs, workloads

_LINE = "x" * 99


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    size = parser.parse_args().megabytes * 10**6
    log = [{"text": _LINE, "times": size // (len(_LINE) + 1)}]
    scenario = {"version": 1, "rules": [{"outcome": {"exit": 0, "log": log}}]}
    with (
        measuring.launcher() as launcher,
        launcher.cluster(f"--scenario={launcher.write('log.json', scenario)}") as (kubeconfig, _),
        dist_test.connect(kubeconfig) as cluster,
    ):
        began = time.perf_counter()
        job = cluster.submit(workloads.pod(), log_dir=launcher.folder)
        job.wait()
        (saved,) = job.save_logs()
        ours = time.perf_counter() - began
        if saved.path.stat().st_size != size:
            raise SystemExit(f"{saved.path.stat().st_size} bytes were captured, not {size}.")

        began = time.perf_counter()
        with saved.path.open("wb") as file:
            command = [programs.path("kubectl"), "logs", job.name]
            subprocess.run(command, stdout=file, env=kubectl.environment(kubeconfig), check=True)
        theirs = time.perf_counter() - began
    peak = measuring.megabytes(os.getpid(), peak=True)
    times = (measuring.duration(ours), measuring.duration(theirs), f"{ours / theirs:.1f}x")
    measuring.print_table(
        ("Log", "Peak memory", "dist-test", "`kubectl logs`", "Ratio of times"),
        [(f"{size // 10**6:,} MB", f"{peak:.0f} MB", *times)],
    )


if __name__ == "__main__":
    main()

"""Measures the peak memory and the time in which a long log is captured, beside `kubectl logs`.

The cluster runs in another process, so the memory is the client's alone. This needs Linux.
"""

import argparse
import contextlib
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

import dist_test
from test_support import command_line, kubectl, programs, workloads

_LINE = "x" * 99


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    size = parser.parse_args().megabytes * 10**6
    log = [{"text": _LINE, "times": size // (len(_LINE) + 1)}]
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        kubeconfig, scenario = folder / "kubeconfig", folder / "scenario.json"
        scenario.write_text(
            json.dumps({"version": 1, "rules": [{"outcome": {"exit": 0, "log": log}}]})
        )
        flags = (f"--write_kubeconfig={kubeconfig}", f"--scenario={scenario}")
        server = stack.enter_context(command_line.started("cluster", *flags))
        assert server.stdout is not None
        command_line.read_until(server.stdout, "KUBECONFIG")
        cluster = stack.enter_context(dist_test.connect(kubeconfig))

        began = time.perf_counter()
        job = cluster.submit(workloads.pod(), log_dir=folder)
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
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(
        f"A log of {size // 10**6} MB was captured with a peak of {int(kilobytes) / 1000:.0f} MB,"
    )
    print(f"in {ours:.1f} s: {ours / theirs:.1f} times the {theirs:.1f} s of `kubectl logs`.")


if __name__ == "__main__":
    main()

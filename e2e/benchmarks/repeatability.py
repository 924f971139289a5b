"""Runs one mixed-fault scenario many times, with every core busy, and counts the diagnoses."""

import argparse
import collections
import concurrent.futures
import os

from e2e.benchmarks import mixed_faults

# Runs spend part of their time waiting to retry, so one for each core would not keep it busy.
_PROCESSES_PER_CORE = 4


def _report(_: int) -> str:
    diagnosis = mixed_faults.run_on_new_cluster()
    replicas = (
        f"{each.name}: {each.state}, {each.restarts} restarts" for each in diagnosis.replicas
    )
    return "\n".join([str(diagnosis), "", *replicas])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    processes = _PROCESSES_PER_CORE * (os.cpu_count() or 1)
    with concurrent.futures.ProcessPoolExecutor(processes) as pool:
        reports = collections.Counter(pool.map(_report, range(runs)))
    for report, count in reports.most_common():
        print(f"{count} of {runs} runs, {processes} at a time, gave:\n\n{report}\n")
    if len(reports) > 1:
        raise SystemExit(f"There are {len(reports)} diagnoses.")


if __name__ == "__main__":
    main()

"""Measures the time from a job's end to the waiter's return, beside kubectl and Kubeflow's SDK.

All wait for the same TFJobs on the real control plane. The jobs run side by side, and their ends
are spread evenly over the SDK's polling interval.
The SDK is measured if it can be imported; it needs `kubernetes<36`.
"""

import argparse
import concurrent.futures
import contextlib
import functools
import importlib
import importlib.util
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import dist_test
from e2e.benchmarks import measuring
from test_support import control_plane, hand_played, kubectl, workloads

_SDK_POLLING_INTERVAL = 15
_TIME_TO_SETTLE = 3
_ENDINGS = ("Succeeded", "Failed")

# Takes a job and the condition in which it will end.
_Waiter = Callable[[dist_test.Job, str], object]


def _waiters(kubeconfig: Path) -> dict[str, _Waiter]:
    def library(job: dist_test.Job, _: str) -> None:
        with contextlib.suppress(dist_test.JobFailed):
            job.wait()

    def kubectl_wait(job: dist_test.Job, condition: str) -> None:
        # It takes one condition, so it is told the outcome. Otherwise it sits out its timeout.
        wanted = f"--for=condition={condition}"
        kubectl.run(kubeconfig, "wait", f"tfjob/{job.name}", wanted, "--timeout=2m")

    waiters: dict[str, _Waiter] = {"dist-test": library, "kubectl wait": kubectl_wait}
    if importlib.util.find_spec("kubeflow") is not None:
        training = importlib.import_module("kubeflow.training")
        sdk = training.TrainingClient(
            config_file=str(kubeconfig), namespace="default", job_kind="TFJob"
        )

        def kubeflow_sdk(job: dist_test.Job, condition: str) -> None:
            sdk.wait_for_job_conditions(job.name, expected_conditions={condition})

        waiters["Kubeflow SDK"] = kubeflow_sdk
    return waiters


def _trial(
    stage: hand_played.Stage,
    cluster: dist_test.Cluster,
    waiters: dict[str, _Waiter],
    condition: str,
    lifetime: float,
) -> dict[str, float]:
    """Returns each waiter's delay, from just before the write that ends the job."""
    job = cluster.submit(workloads.tf_job(1, runPolicy={}))
    labels = {"training.kubeflow.org/job-name": job.name}
    stage.create_pod(workloads.pod(job.name, labels), job)
    stage.set_conditions(job, "Created", "Running")

    def returned_at(waiter: _Waiter) -> float:
        waiter(job, condition)
        return time.perf_counter()

    with concurrent.futures.ThreadPoolExecutor() as threads:
        ends = {name: threads.submit(returned_at, waiter) for name, waiter in waiters.items()}
        time.sleep(_TIME_TO_SETTLE + lifetime)
        stage.finish(job.name, int(condition == "Failed"))
        ended_at = time.perf_counter()
        stage.set_conditions(job, "Created", "!Running", condition)
        return {name: end.result() - ended_at for name, end in ends.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=7)
    trials = parser.parse_args().trials
    with (
        control_plane.RealControlPlane() as real,
        dist_test.connect(real.kubeconfig) as cluster,
        dist_test.connect(real.kubeconfig) as operator,
    ):
        hand_played.install(real.kubeconfig, "kubeflow.org/v1", "TFJob")
        waiters = _waiters(real.kubeconfig)
        trial = functools.partial(_trial, hand_played.Stage(operator), cluster, waiters)
        conditions = _ENDINGS * trials
        gap = _SDK_POLLING_INTERVAL / len(conditions)
        lifetimes = [gap * (number + 0.5) for number in range(len(conditions))]
        with concurrent.futures.ThreadPoolExecutor(len(conditions)) as threads:
            results = list(threads.map(trial, conditions, lifetimes))
    rows = []
    for first, condition in enumerate(_ENDINGS):
        alike = results[first :: len(_ENDINGS)]
        medians = {name: statistics.median(each[name] for each in alike) for name in waiters}
        rows += [
            (condition, name, measuring.duration(delay), f"{delay / medians['dist-test']:.1f}x")
            for name, delay in medians.items()
        ]
    measuring.print_table(("Job", "Waiter", f"Median of {trials}", "Against dist-test"), rows)
    if "Kubeflow SDK" not in waiters:
        print("\nThe Kubeflow SDK was not measured: `kubeflow-training` is not installed.")


if __name__ == "__main__":
    main()

"""Every way out of a run, at the moments that the command line cannot choose."""

import signal
import time

import pytest

from dist_test._process import interrupts
from dist_test._results import results
from dist_test._running import runs
from fake_apiserver import ApiFault, Exit
from test_support import training_jobs, workloads

pytest_plugins = ["dist_test.pytest_plugin"]

JOB = training_jobs.job("TFJob", {"Worker": 1})


def run(cluster, settings=None, **options):
    with interrupts.raised():
        case = results.Case("job", "job")
        return runs.run(cluster, case, JOB, settings or runs.Settings(), **options)


class SignalsOn(runs.RunListener):
    """Sends this process SIGTERM when a step is noted."""

    def __init__(self, step):
        self.step = step
        self.notes = []

    def note(self, message):
        self.notes.append(message)
        if message.startswith(self.step):
            signal.raise_signal(signal.SIGTERM)


def test_a_fault_in_the_check_is_an_error_and_still_cleans_up(cluster, tmp_path):
    result = run(cluster, runs.Settings(artifacts_path=tmp_path), check=lambda live: 1 / 0)
    assert (result.outcome, result.exit_status) == ("error", 70)
    assert "ZeroDivisionError" in result.problem.message
    assert (tmp_path / "job" / "diagnosis.json").exists()
    assert cluster.jobs() == []


def test_a_signal_just_after_the_submission_cleans_up(cluster):
    assert run(cluster, listener=SignalsOn("Created")).exit_status == 143
    assert cluster.jobs() == []


def test_a_signal_during_the_clean_up_waits_for_it(cluster):
    observer = SignalsOn("Deleted")
    result = run(cluster, listener=observer)
    assert (result.exit_status, result.warnings) == (143, ())
    assert observer.notes[-1].startswith("Cleaning up first")


def test_a_signal_and_its_echo_count_once(monkeypatch):
    now = 0
    monkeypatch.setattr(interrupts.time, "monotonic", lambda: now)
    with interrupts.raised():
        with pytest.raises(interrupts.Interrupted, match="SIGINT"):
            signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
    steps = []

    def clean_up():
        nonlocal now
        with interrupts.postponed():
            for now in (10, 10.1, 15):
                signal.raise_signal(signal.SIGTERM)
                steps.append(now)

    with pytest.raises(interrupts.Interrupted):
        clean_up()
    assert steps == [10, 10.1]


def test_a_refused_deletion_is_reported_and_leaves_the_verdict_alone(fake_cluster, cluster):
    fake_cluster.inject(ApiFault("error", verb="delete", resource="tfjobs", code=403, times=None))
    result = run(cluster)
    assert result.outcome == "passed"
    assert result.warnings[0].startswith("left on the cluster: TFJob/demo")


def test_artifacts_that_cannot_be_saved_hide_neither_the_verdict_nor_the_clean_up(
    fake_cluster, cluster, tmp_path
):
    def spoil_the_folder_and_wait(live):
        (tmp_path / "job" / "diagnosis.json").mkdir()
        return live.wait()

    fake_cluster.script(role="worker", outcome=Exit(3))
    result = run(cluster, runs.Settings(artifacts_path=tmp_path), check=spoil_the_folder_and_wait)
    assert (result.outcome, result.diagnosis.first_failure.exit_code) == ("failure", 3)
    (warning,) = result.warnings
    assert "Is a directory" in warning
    assert "itself failed" not in warning
    assert cluster.jobs() == []


def test_a_new_run_clears_the_logs_of_every_job_in_its_folder(cluster, tmp_path):
    logs, settings = tmp_path / "job" / "logs", runs.Settings(artifacts_path=tmp_path)
    with cluster.submit(training_jobs.job("TFJob", {"Worker": 1}, name="other")) as other:
        other.wait()

        def share_the_folder(live):
            other.save_logs(logs)
            return live.wait()

        run(cluster, settings, check=share_the_folder)
    assert (logs / "others").exists()
    (log,) = run(cluster, settings).logs
    assert list(logs.rglob("*.log")) == [log.path] == [logs / "worker-0" / "tensorflow.0.log"]


@pytest.mark.parametrize(
    ("variable", "saved"), [("HF_TOKEN", "*" * 14), ("MODEL", "hunter2hunter2")]
)
def test_a_kill_would_leave_the_logs_without_credentials(
    fake_cluster, cluster, tmp_path, variable, saved
):
    env = [{"name": variable, "value": "hunter2hunter2"}]
    pod = workloads.pod(containers=[{"name": "main", "image": "i", "env": env}])
    fake_cluster.script(outcome=Exit(0, log="hunter2hunter2"))

    def look_midway(live):
        live.wait()
        live.job.save_logs()
        while not (early := "".join(log.read_text() for log in tmp_path.rglob("*.log"))):
            time.sleep(0.05)
        assert early == f"{saved}\n"

    settings = runs.Settings(artifacts_path=tmp_path)
    result = runs.run(cluster, results.Case("job", "job"), pod, settings, check=look_midway)
    assert result.problem is None
    (log,) = result.logs
    assert log.path.is_relative_to(tmp_path / "job" / "logs")
    assert log.path.read_text() == f"{saved}\n"

"""A log that is not whole says so: in its file, its `LogFile` and the verdict."""

import json
import os
import subprocess
import sys

import pytest

import dist_test
from fake_apiserver import ApiFault, Exit, Hang
from test_support import workloads
from test_support.workloads import unhappy

pytest_plugins = ["dist_test.pytest_plugin"]

GONE = "its pod was deleted before the log had been read"


def mark(gap):
    return f"[dist-test: this log is not whole: {gap}]\n"


def test_what_is_missed_past_the_bound_is_marked(fake_cluster, cluster, tmp_path):
    fake_cluster.script(outcome=Exit(0, log="done"))
    spec = {"completionMode": "Indexed", "completions": 517, "parallelism": 517}
    job = cluster.submit(workloads.batch_job(ttlSecondsAfterFinished=0, **spec))
    (warning,) = job.wait().warnings
    assert f"cannot be read: {GONE}" in warning
    assert warning.endswith("and 1 more")
    found = sorted((log.gap, log.path.read_text()) for log in job.save_logs(tmp_path))
    assert found == [("", "done\n")] * 512 + [(GONE, mark(GONE))] * 5


@pytest.mark.fake_cluster(simulated_time=False)
def test_a_lagging_watch_hides_no_gap(fake_cluster, cluster):
    fake_cluster.inject(ApiFault("silent_watch", resource="pods", after_events=1))
    fake_cluster.script(outcome=Exit(0, after="0.1s", log="done"))
    diagnosis = cluster.submit(workloads.batch_job(ttlSecondsAfterFinished=0)).wait()
    assert [replica.state for replica in diagnosis.replicas] == ["succeeded"]
    (warning,) = diagnosis.warnings
    assert f"cannot be read: {GONE}" in warning


def test_logs_that_cannot_be_read_change_no_verdict(fake_cluster, cluster):
    fake_cluster.inject(ApiFault("error", resource="pods/log", times=None))
    job = cluster.submit(workloads.pod())
    diagnosis = job.wait()
    (log,) = job.save_logs()
    assert diagnosis.succeeded
    assert diagnosis.warnings == (f"The log of demo cannot be read: {log.gap}",)
    assert log.path.read_text() == mark(log.gap)
    with pytest.raises(dist_test.ClusterError, match="The log of demo cannot be read"):
        job.logs()


def test_logs_that_cannot_be_written_change_no_verdict(fake_cluster, cluster, tmp_path):
    (not_a_folder := tmp_path / "file").touch()
    fake_cluster.script(outcome=Exit(3, log="the error"))
    job = cluster.submit(workloads.pod(), log_dir=not_a_folder)
    diagnosis = unhappy(job)
    assert (diagnosis.first_failure.exit_code, diagnosis.log_tail) == (3, "the error")
    assert [log.gap for log in job.save_logs()] == ["it cannot be written to disk: Not a directory"]


def test_a_folder_that_cannot_be_saved_to_is_a_gap(cluster, tmp_path):
    (not_a_folder := tmp_path / "file").touch()
    job = cluster.submit(workloads.pod())
    job.wait()
    assert "cannot be written to disk" in job.save_logs(not_a_folder)[0].gap
    assert job.save_logs()[0].gap == ""


def test_a_cut_that_cannot_be_resumed_is_marked_wherever_the_log_is_shown(fake_cluster, cluster):
    fake_cluster.inject(ApiFault("cut_log", after_bytes=37, times=None))
    fake_cluster.script(outcome=Exit(0, log="first line\nsecond line"))
    job = cluster.submit(workloads.batch_job(ttlSecondsAfterFinished=0))
    (warning,) = job.wait().warnings
    (log,) = job.save_logs()
    assert warning == f"The log of {log.replica} is not whole: {GONE}"
    assert log.path.read_text() == job.logs() == job.logs(tail=5) == f"first \n{mark(GONE)}"
    assert [line.text for line in job.follow_logs()] == ["first ", mark(GONE).strip()]


@pytest.mark.parametrize(
    ("fault", "ttl"),
    [
        (ApiFault("error", resource="pods/log", times=2), 0),
        (ApiFault("cut_log", after_bytes=37), None),  # It comes at the exit, so the pod must stay.
    ],
)
def test_a_passing_fault_leaves_no_gap(fake_cluster, cluster, fault, ttl):
    fake_cluster.inject(fault)
    fake_cluster.script(outcome=Exit(0, log="first line\nsecond line"))
    job = cluster.submit(workloads.batch_job(ttlSecondsAfterFinished=ttl))
    assert job.wait().warnings == ()
    assert job.logs() == "first line\nsecond line\n"


def test_attempts_that_were_over_before_anyone_looked_are_counted(fake_cluster, cluster):
    fake_cluster.script(outcome=[Exit(1)] * 4 + [Hang()])
    cluster.request("POST", "/api/v1/namespaces/default/pods", workloads.pod(restart="OnFailure"))
    fake_cluster.advance("1h")
    warning = unhappy(cluster.job("pod/demo"), "1m").warnings[-1]
    assert "earlier attempts of demo were gone before they could be read (3 in all)" in warning


LIMITED = """
import json, resource, sys
import dist_test
from fake_apiserver import Exit, FakeCluster, Print
name, soft, hard, manifest, times = json.loads(sys.argv[1])
resource.setrlimit(getattr(resource, name), (soft, hard))
with FakeCluster(simulated_time=True) as fake, dist_test.connect(fake.kubeconfig) as cluster:
    fake.script(outcome=Exit(0, log=[Print("speed 1", times=times)]))
    job = cluster.submit(manifest)
    warnings = job.wait().warnings
    print(json.dumps([warnings, [[log.gap, log.path.read_text()] for log in job.save_logs()]]))
"""


def run_limited(limit, soft, hard, *, pods, lines=1):
    """Returns the warnings, and each log's gap and text, of a process with a resource limit."""
    spec = {"completionMode": "Indexed", "completions": pods, "parallelism": pods}
    manifest = workloads.batch_job(ttlSecondsAfterFinished=0, **spec)
    command = [
        sys.executable,
        "-B",
        "-c",
        LIMITED,
        json.dumps([limit, soft, hard, manifest, lines]),
    ]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)


def test_a_full_disk_is_marked_in_the_room_that_is_left():
    warnings, ((gap, text),) = run_limited("RLIMIT_FSIZE", 65536, 65536, pods=1, lines=200_000)
    assert gap == "it cannot be written to disk: File too large"
    assert text.startswith("speed 1\n")
    assert text.endswith(mark(gap))
    assert gap in warnings[0]


def test_a_low_limit_on_open_files_is_raised():
    assert run_limited("RLIMIT_NOFILE", 256, 1024, pods=200) == [[], [["", "speed 1\n"]] * 200]


def test_a_limit_that_cannot_be_raised_costs_logs_and_not_the_verdict():
    (warning,), logs = run_limited("RLIMIT_NOFILE", 256, 256, pods=200)
    assert GONE in warning
    assert {tuple(log) for log in logs} == {("", "speed 1\n"), (GONE, mark(GONE))}

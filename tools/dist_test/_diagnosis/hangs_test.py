"""Jobs that go on although something is wrong: silence, crash loops, and passes in doubt."""

import pytest

import dist_test
from dist_test import Verdict
from fake_apiserver import Exit, Hang, Print, Run
from test_support import training_jobs, workloads
from test_support.workloads import unhappy

pytest_plugins = ["dist_test.pytest_plugin"]

TRACEBACK = 'Traceback (most recent call last):\n  File "t.py", line 1, in <module>\n%s\n'


def test_a_stall_counts_from_the_last_line_of_any_replica(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang(log=[Print("step 9 loss 0.31", every="1m", times=20)]))
    fake_cluster.script(role="worker", index=1, outcome=Hang(log="step 8 loss 0.5"))
    began = cluster.now()
    diagnosis = unhappy(cluster.submit(workloads.pytorch_job(3)), stall_timeout="5m")
    assert (diagnosis.cause, round((cluster.now() - began) / 60)) == ("stall_timeout", 24)
    assert diagnosis.last_lines == [
        "worker-1, silent for 24m: step 8 loss 0.5",
        "master-0, worker-0 and worker-2, silent for 5m: step 9 loss 0.31",
    ]
    assert diagnosis.last_lines[0] in str(diagnosis)


def test_diagnose_finds_an_error_that_a_running_replica_ended_on(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang())
    fake_cluster.script(role="worker", index=0, outcome=Hang(log=TRACEBACK % "KeyError: 'a'"))
    job = cluster.submit(workloads.pytorch_job())
    cluster.sleep("1m")
    diagnosis = job.diagnose()
    assert (diagnosis.verdict, diagnosis.culprit) == (Verdict.UNFINISHED, "worker-0")
    assert diagnosis.first_failure.error == "KeyError: 'a'"


def test_victims_that_have_not_exited_are_named(fake_cluster, cluster):
    lost = TRACEBACK % "RuntimeError: [pair.cc:553] Connection closed by peer [10.0.0.3]:2996"
    own = Exit(1, after="10s", log=TRACEBACK % "KeyError: 'a'")
    fake_cluster.script(outcome=Hang(log="step 9"))
    fake_cluster.script(role="master", outcome=Hang(log=lost))
    fake_cluster.script(role="worker", index=1, outcome=own)
    diagnosis = unhappy(cluster.submit(workloads.pytorch_job(restart="Never")))
    assert diagnosis.culprit == "worker-1"
    assert "exit code 1; master-0 lost a peer, but had not exited.\n" in diagnosis.summary


def test_a_replica_with_the_culprits_error_is_not_called_its_follower(fake_cluster, cluster):
    error = TRACEBACK % "FileNotFoundError: /ckpt/final.pt"
    fake_cluster.script(outcome=Hang(log="step 9"))
    fake_cluster.script(role="worker", index=0, outcome=Hang(log=error))
    fake_cluster.script(role="worker", index=1, outcome=Exit(1, after="10s", log=error))
    summary = unhappy(cluster.submit(workloads.pytorch_job(restart="Never"))).summary
    assert "worker-0 raised an error, but had not exited; worker-1 failed with the same" in summary


def crashing(fake_cluster, cluster, error):
    outcome = [Exit(1, log=TRACEBACK % error, times=8), Run()]
    fake_cluster.script(role="worker", index=1, outcome=outcome)
    return cluster.submit(workloads.pytorch_job(restart="OnFailure"))


def test_a_replica_that_keeps_crashing_by_itself_ends_the_wait(fake_cluster, cluster):
    diagnosis = unhappy(crashing(fake_cluster, cluster, "KeyError: 'a'"))
    assert (diagnosis.verdict.exit_status, diagnosis.cause) == (1, "crash_loop")
    assert "5 times in a row" in diagnosis.summary
    assert diagnosis.culprit == "worker-1"


@pytest.mark.parametrize(
    ("error", "limits"),
    [
        ("ConnectionRefusedError: [Errno 111] Connection refused", {}),
        ("torch.distributed.DistStoreError: wait timeout after 60000ms", {}),
        ("KeyError: 'a'", {"max_restarts": 20}),
    ],
)
def test_one_that_awaits_a_peer_or_has_leave_does_not(fake_cluster, cluster, error, limits):
    assert crashing(fake_cluster, cluster, error).wait("2h", **limits).succeeded


@pytest.mark.parametrize(
    ("log", "warning"),
    [
        (TRACEBACK % "KeyError: 'a'", "ends with a traceback"),
        ("{'loss': 0.3}\n{'loss': nan, 'epoch': 1}\ndone", "not a number: {'loss': nan"),
        (TRACEBACK % "KeyError: 'a'" + "step 2 loss nan\n" + "step 3 loss 0.1\n" * 3, None),
    ],
)
def test_a_pass_warns_of_how_a_log_ends(fake_cluster, cluster, log, warning):
    fake_cluster.script(outcome=Exit(0, log=log))
    warnings = cluster.submit(workloads.pod()).wait().warnings
    assert [warning in each for each in warnings] == [True] * bool(warning)


def test_an_init_container_that_waits_is_named(fake_cluster, cluster):
    fake_cluster.script(init=True, outcome=Hang(log="waiting for the data set"))
    pod = workloads.pod(initContainers=[{"name": "fetch", "image": "tools"}])
    diagnosis = unhappy(cluster.submit(pod), "10m")
    assert "(in init container fetch)" in diagnosis.summary
    assert diagnosis.log_tail == "waiting for the data set"


def test_a_scheduler_that_nobody_serves_is_named(cluster):
    diagnosis = unhappy(cluster.submit(workloads.pod(schedulerName="yunikorn")), "10m")
    assert (diagnosis.cause, "yunikorn" in diagnosis.summary) == ("no_scheduler", True)


def test_the_deadline_of_a_job_sets_job_is_named(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang())
    manifest = workloads.job_set()
    manifest["spec"]["replicatedJobs"][0]["template"]["spec"]["activeDeadlineSeconds"] = 60
    with pytest.raises(dist_test.JobFailed, match="at Job/demo-worker-0's deadline of 1m"):
        cluster.submit(manifest).wait()


def test_an_mpi_launchers_report_leads_to_the_worker(fake_cluster, cluster):
    report = (
        "mpirun noticed that process rank 3 with PID 0 on node demo-worker-1 exited on signal 9"
    )
    fake_cluster.script(role="launcher", outcome=Exit(137, log=report))
    manifest = training_jobs.job("MPIJob", {"Launcher": 1, "Worker": 2}, restart="Never")
    diagnosis = unhappy(cluster.submit(manifest))
    assert "failed: worker-1 (rank 3) had a process that was killed by SIGKILL" in diagnosis.summary


MPI_EXIT = "  Process name: [[8161,1],3]\n  Exit code:    1\n"
MPI_MAP = "".join(
    f" Data for node: demo-worker-{rank // 2}\tNum slots: 2\tMax slots: 0\tNum procs: 2\n"
    f" \tProcess OMPI jobid: [8161,1] App: 0 Process rank: {rank} Bound: N/A\n"
    for rank in (0, 3, 1)
)
MPI_ABORT = "MPI_ABORT was invoked on rank 3 in communicator {}\nwith errorcode -1.\n"
RAISED = 'Traceback (most recent call last):\n  File "t.py", line 1, in <module>\nKeyError: 1\n'


def hydra(process, worker, end):
    head = "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES"
    return f"{head}\n=   {process} RUNNING AT demo-worker-{worker}\n=   {end}\n=====\n"


CLEANED_UP = hydra("RANK 0 PID 7", 0, "KILLED BY SIGNAL: 9 (Killed)")


def mpi_failure(fake_cluster, cluster, log, restart="Never", **deadlines):
    fake_cluster.script(role="launcher", outcome=Exit(1, log=log))
    manifest = training_jobs.job("MPIJob", {"Launcher": 1, "Worker": 2}, restart=restart)
    return unhappy(cluster.submit(manifest), **deadlines)


@pytest.mark.parametrize(
    ("log", "rank"),
    [
        ("process rank 3 with PID 0 on node demo-worker-1.demo.default.svc exited on signal 6", 3),
        ("due to process rank 3 with PID 10 on\nnode demo-worker-1 exiting improperly.", 3),
        ("[demo-worker-1:00010] *** reported by process [534839297,3]", 3),
        ("[demo-worker-1][[8161,1],3][btl_tcp.c:559] recv(17) failed\n" + MPI_EXIT, 3),
        ("[1,3]<stdout>:demo-worker-1:7:9 [1] NCCL INFO Using network IB\n" + MPI_EXIT, 3),
        ("[demo-worker-1:00010] MCW rank 3 bound to socket 0\n" + MPI_EXIT, 3),
        (MPI_MAP + RAISED + MPI_EXIT, 3),
        (MPI_MAP + MPI_ABORT.format("MPI_COMM_WORLD"), 3),
        (CLEANED_UP + hydra("RANK 3 PID 7", 1, "KILLED BY SIGNAL: 11 (Segmentation fault)"), 3),
        (hydra("RANK 3 PID 7", 1, "EXIT STATUS: 1") + CLEANED_UP, 3),
        (hydra("PID 7", 1, "EXIT CODE: 139") + hydra("PID 7", 0, "EXIT CODE: 9"), None),
    ],
)
def test_an_mpi_ranks_pod_and_node_are_named(fake_cluster, cluster, log, rank):
    diagnosis = mpi_failure(fake_cluster, cluster, log)
    first = diagnosis.first_failure
    assert (diagnosis.culprit, first.pod, first.rank) == ("worker-1", "demo-worker-1", rank)
    assert f"in pod demo-worker-1 on node {first.node}; launcher failed" in diagnosis.summary


@pytest.mark.parametrize(
    "log",
    [
        "[demo-worker-0][[8161,1],1][btl_tcp.c:559] recv(17) failed\n" + MPI_EXIT,
        "[demo-worker-0][[8161,0],3][oob_tcp.c:59] a daemon's line\n" + MPI_EXIT,
        "[demo-worker-0:00010] *** reported by process [534839297,1]\n" + MPI_EXIT,
        MPI_MAP + MPI_ABORT.format("MPI COMMUNICATOR 3 SPLIT FROM 0"),
        RAISED + CLEANED_UP,
    ],
)
def test_an_mpi_ranks_pod_is_not_guessed(fake_cluster, cluster, log):
    assert mpi_failure(fake_cluster, cluster, log).culprit == "launcher"


def test_an_mpi_rank_that_keeps_failing_is_a_crash_loop(fake_cluster, cluster):
    diagnosis = mpi_failure(fake_cluster, cluster, MPI_MAP + MPI_EXIT, "OnFailure", max_restarts=2)
    assert (diagnosis.culprit, diagnosis.cause) == ("worker-1", "crash_loop")


@pytest.mark.parametrize(("pod", "is_shown"), [("demo-worker-1", True), ("demo-master-0", False)])
def test_an_ignored_sigterm_is_shown_only_for_a_pod_that_failed(
    fake_cluster, cluster, pod, is_shown
):
    fake_cluster.script(outcome=Hang())
    fake_cluster.script(role="worker", index=1, outcome=Exit(137, after="1m"))
    job = cluster.submit(workloads.pytorch_job(restart="Never"))
    cluster.sleep("10s")
    uid = cluster.request("GET", f"/api/v1/namespaces/default/pods/{pod}")["metadata"]["uid"]
    event = {
        "metadata": {"name": "ignored"},
        "involvedObject": {"kind": "Pod", "name": pod, "namespace": "default", "uid": uid},
        "type": "Warning",
        "reason": "SigtermIgnored",
    }
    cluster.request("POST", "/api/v1/namespaces/default/events", event)
    assert ("SigtermIgnored" in [each.reason for each in unhappy(job).events]) == is_shown


def test_a_failure_that_a_restart_got_over_is_quoted(fake_cluster, cluster):
    fake_cluster.script(outcome=[Exit(1, log=TRACEBACK % "OSError: bad disk"), Exit(0)])
    (warning,) = cluster.submit(workloads.batch_job(backoffLimit=1)).wait().warnings
    assert warning.endswith("ended with exit code 1: OSError: bad disk.")


def test_a_pass_after_a_restart_is_doubted_by_its_last_log(fake_cluster, cluster):
    fake_cluster.script(role="master", outcome=[Exit(1), Exit(0, log="step 9 loss nan")])
    warnings = cluster.submit(workloads.pytorch_job(restart="OnFailure")).wait().warnings
    assert "The loss of master-0 is not a number: step 9 loss nan" in warnings


def test_a_failure_tells_of_the_crash_before_torchruns_restart(fake_cluster, cluster):
    restart = "\nfailed (exitcode: 1) local_rank: 0 (pid: 7)\n" + "step 1 loss 0.5\n" * 3
    log = TRACEBACK % "OSError: bad disk" + restart + TRACEBACK % "EOFError: no checkpoint"
    fake_cluster.script(outcome=Exit(1, log=log))
    (warning,) = unhappy(cluster.submit(workloads.batch_job(backoffLimit=0))).warnings
    assert warning.endswith("was restarted inside its container: OSError: bad disk")


@pytest.mark.parametrize("error", ["", TRACEBACK % "KeyError: 'a'"])
def test_an_abort_is_the_reason_only_if_no_exception_came_before(fake_cluster, cluster, error):
    raised = "".join(f"[rank1]: {line}\n" for line in error.splitlines())
    fake_cluster.script(
        outcome=Exit(1, log=f"{raised}failed (exitcode: -6) local_rank: 1 (pid: 7)")
    )
    summary = unhappy(cluster.submit(workloads.batch_job(backoffLimit=0))).summary
    assert ("SIGABRT" in summary) == (not error)

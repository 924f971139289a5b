"""The excerpts are from real runs of TensorFlow 2.15 and 2.22, and of XGBoost 3.2."""

import pytest

from dist_test._log_analysis import culprit, folders, reader, witnesses

FRAMES = 'Traceback (most recent call last):\n  File "train.py", line 15, in <module>\n'
STEP = "step 4 loss 0.1993\n"
ERRORS = "tensorflow.python.framework.errors_impl"
ABORT = "E0000 00:00:1799177094.888203      16 base_collective_executor.cc:252] "
ABORT += "BaseCollectiveExecutor::StartAbort"
REFUSED = (
    "failed to connect to all addresses; last error: UNKNOWN: ipv4:10.244.0.3:2222: "
    "Failed to connect to remote host: Connection refused"
)
IN_A_PY_FUNCTION = """ValueError: corrupt image 17.jpg
Traceback (most recent call last):

  File "data.py", line 29, in load
    raise ValueError("corrupt image 17.jpg")

ValueError: corrupt image 17.jpg
"""


def target(job, task, call="WorkerService/RecvBuf"):
    return (
        f"Additional GRPC error information from remote target /job:{job}/replica:0/task:{task} "
        f"while calling /tensorflow.{call}:"
    )


def graph_error(name, *reason):
    return (
        f"{FRAMES}{ERRORS}.{name}: Graph execution error:\n\n"
        "Detected at node CollectiveReduceV2 defined at (most recent call last):\n"
        '  File "train.py", line 12, in step\n\n'
        + "".join(f"{line}\n" for line in reason)
        + "\t [[{{node CollectiveReduceV2}}]] [Op:__inference_step_242]\n"
    )


def aborted(reason, job="worker", task=0):
    lines = f"Collective ops is aborted by: {reason}", target(job, task), f":UNAVAILABLE:{reason}"
    return graph_error("UnavailableError", *lines)


def xgboost_error(*links):
    return (
        f"{FRAMES}xgboost.core.XGBoostError: [19:12:51] src/collective/result.cc:83: "
        "[histogram.h:197|19:12:51]:\n\n"
        + "".join(f"- [comm.cc:220|19:12:51]: {link}\n" for link in links)
        + "Stack trace:\n  [bt] (0) libxgboost.so(+0x11031e) [0x7f787c91031e]\n\n\n"
    )


RING = "Ring Allreduce failed.", "Ring scatter reduce failed, current iteration:1"
CLOSED = xgboost_error(*RING, "Encountered EOF. The other end is likely closed.")
POLLED = xgboost_error(*RING, "Poll timeout:10 seconds. Connection timed out")
BOOTSTRAP = "Failed to bootstrap the communication group."
AWAITED = xgboost_error(BOOTSTRAP, "Failed to recv string length.")
CUT_OFF = xgboost_error(
    BOOTSTRAP, "Failed to connect to the tracker.", "Failed to connect to t-master-0:9999"
)
TIMED_OUT = graph_error("DeadlineExceededError", "Collective has timed out during execution.")


@pytest.fixture(params=["", "2027-01-05T19:12:51.000000000Z "], ids=["plain", "timestamps"])
def diagnose(request, tmp_path):
    def diagnose(logs):
        for name, log in logs.items():
            lines = (f"{request.param}{line}\n" for line in log.splitlines())
            (tmp_path / f"{name}.log").write_text("".join(lines))
        return folders.diagnose(tmp_path)

    return diagnose


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (
            graph_error("InvalidArgumentError", "StringToNumberOp could not convert string: n/a"),
            "InvalidArgumentError: StringToNumberOp could not convert string: n/a",
        ),
        (
            graph_error("InvalidArgumentError", IN_A_PY_FUNCTION),
            "InvalidArgumentError: ValueError: corrupt image 17.jpg",
        ),
        (
            f"{FRAMES}xgboost.core.XGBoostError: [19:14:32] src/data/data.cc:568: Label contains "
            "NaN\nStack trace:\n  [bt] (0) libxgboost.so(+0x11031e) [0x7f787c91031e]\n\n",
            "XGBoostError: Label contains NaN",
        ),
    ],
)
def test_the_reason_is_quoted_although_another_replica_has_finished(diagnose, log, words):
    found = diagnose({"worker-0": "training finished", "worker-1": log})
    assert found.culprit == "worker-1"
    assert found.summary.endswith(words)


def test_the_traceback_has_the_frames_of_a_py_function():
    log = graph_error("InvalidArgumentError", IN_A_PY_FUNCTION)
    assert '"data.py", line 29, in load' in reader.read_text(log).own.traceback


def test_steps_after_a_message_that_is_cut_short_still_count():
    log = graph_error("InvalidArgumentError", "bad record").rpartition("\t")[0]
    assert reader.read_text(log + STEP * 3).own is None


def test_a_victims_message_leaves_no_error_of_its_own():
    reading = reader.read_text(xgboost_error("Broadcast failed.", "Encountered EOF."))
    assert (reading.own, reading.doubtful, reading.error.after) == (None, None, None)


@pytest.mark.parametrize("job", ["", "train-"])
def test_a_lost_task_is_found_by_its_role_and_index(diagnose, job):
    lost = aborted("Stream removed (Socket closed)")
    logs = {f"{job}chief-0": STEP, f"{job}worker-0": STEP, f"{job}worker-1": lost}
    assert diagnose(logs).culprit == f"{job}worker-0"


@pytest.mark.parametrize(
    ("name", "reason", "call", "replica"),
    [
        ("UnavailableError", f"UNAVAILABLE:  {REFUSED}", ("ps", 0), "ps-0"),
        ("InvalidArgumentError", "INVALID_ARGUMENT:   bad record", ("worker", 1), "worker-1"),
    ],
)
def test_the_coordinators_error_is_the_innermost_tasks(diagnose, name, reason, call, replica):
    chief = graph_error(
        name,
        "2 root error(s) found.",
        f"  (0) {reason}",
        target(*call, "WorkerService/RecvTensor"),
        target("worker", 0, "eager.EagerService/Enqueue"),
    )
    logs = {"chief-0": STEP + chief, "ps-0": "", "worker-0": "", "worker-1": ""}
    assert diagnose(logs).culprit == replica


@pytest.mark.parametrize(
    "log",
    [
        "Example stragglers:\n/job:worker/replica:0/task:1",
        "Creating sync eager service context on host t-ps-0 /job:ps/replica:0/task:0",
        f"{ABORT} DEADLINE_EXCEEDED: Deadline Exceeded",
        "/job:worker/replica:0/task:1 has been set to ERROR in coordination service: UNAVAILABLE: "
        "Task /job:worker/replica:0/task:1 heartbeat timeout.\n"
        "Coordination agent is set to ERROR: UNAVAILABLE: Error reported from /job:worker/task:1",
        f"{ABORT} UNAVAILABLE: Failed to send RPC to coordination service.\n"
        f"{target('worker', 0, 'CoordinationService/Heartbeat')}\n:UNAVAILABLE:{REFUSED}",
        f"{ABORT} UNAVAILABLE: Error reported from /job:worker/task:1: The following tasks are "
        "unhealthy (stopped sending heartbeats):\n/job:worker/replica:0/task:1",
        "ERROR:tensorflow:Worker /job:worker/replica:0/task:1 failed with UnavailableError():"
        f"{REFUSED}",
        "UserWarning: [19:15:14] WARNING: socket.cc:143: Failed to connect to:t-master-0:9999 "
        "Error:\n- [socket.h:79|19:15:14]: Poll error condition:Operation now in progress",
    ],
)
def test_what_a_sound_job_logs_is_no_failure(diagnose, log):
    found = diagnose({"worker-0": STEP + log, "worker-1": STEP})
    assert (found.cause, found.warnings) == ("", ())


@pytest.mark.parametrize(
    "reason",
    [
        "Collective ops is aborted by: Device /job:worker/replica:0/task:2/device:CPU:0 is "
        "joining a group with size3, but that group has size 2 (group_key=1)",
        "Barrier failed because: task is set to ERROR: ABORTED: /job:worker/replica:0/task:0 "
        "unexpectedly tried to connect with a different incarnation. It has likely restarted.",
    ],
)
def test_configurations_that_disagree_name_no_one(diagnose, reason):
    log = f"{FRAMES}{ERRORS}.InternalError: {reason}\n"
    found = diagnose({"worker-0": log, "worker-1": log, "worker-2": ""})
    assert (found.cause, found.culprit) == ("wrong_size", "")
    assert "TF_CONFIG" in found.advice[0]


@pytest.mark.parametrize(
    ("host", "expected"),
    [("t-worker-0", ("vanished", "worker-0")), ("t-wroker-0", ("unresolved_name", ""))],
)
def test_a_misspelt_name_is_not_a_task_that_has_ended(diagnose, host, expected):
    lost = aborted(f"errors resolving {host}.default.svc:2222: [field:hostname lookup error]")
    found = diagnose({"worker-0": STEP, "worker-1": lost})
    assert (found.cause, found.culprit) == expected


@pytest.mark.parametrize("reason", [REFUSED, "DNS resolution failed"])
def test_a_task_that_was_never_reached_may_have_a_wrong_address(diagnose, reason):
    found = diagnose({"worker-0": "", "worker-1": aborted(reason)})
    assert (found.cause, found.culprit) == ("unreachable", "")


def test_a_task_that_runs_and_cannot_be_reached_has_not_gone_away():
    found = culprit.find(
        [
            witnesses.Witness(name="worker-0", fate="running", log=reader.read_text("")),
            witnesses.Witness(
                name="worker-1", fate="failed", log=reader.read_text(aborted(REFUSED))
            ),
        ]
    )
    assert (found.cause, found.culprit, found.is_open) == ("unreachable", None, True)


@pytest.mark.parametrize(
    ("others", "last", "expected"),
    [
        (TIMED_OUT, STEP, ("hang", "worker-1")),
        (aborted("Shape mismatch in the collective instance 116."), STEP, ("mismatch", "")),
        (CLOSED, "", ("vanished", "worker-1")),
        (CLOSED, f"{FRAMES}KeyError: 'labels'", ("error", "worker-1")),
        (POLLED, "", ("hang", "worker-1")),
        (AWAITED, "", ("hang", "worker-1")),
        (AWAITED, AWAITED, ("incomplete", "")),
    ],
)
def test_replicas_that_fail_in_a_collective_are_victims(diagnose, others, last, expected):
    found = diagnose({"master-0": others, "worker-0": others, "worker-1": last})
    assert (found.cause, found.culprit) == expected


def test_a_worker_that_cannot_reach_the_tracker_is_named(diagnose):
    found = diagnose({"master-0": AWAITED, "worker-0": AWAITED, "worker-1": CUT_OFF})
    assert "worker-1 could not reach master-0" in found.summary


def test_a_quiet_worker_is_not_why_the_tracker_cannot_be_reached(diagnose):
    found = diagnose({"master-0": CUT_OFF, "worker-0": "", "worker-1": CUT_OFF})
    assert (found.cause, found.culprit) == ("unreachable", "")


def test_rounds_of_boosting_are_steps():
    assert reader.read_text("[19:10:58] [3]\ttrain-rmse:0.15129").has_steps

import pytest

from dist_test._log_analysis import culprit, reader, witnesses

TIMEOUT = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType={})"
DUMP = "Received a dump signal. Last enqueued NCCL work: {}, last completed NCCL work: 6."


def closed_by(index):
    return f"RuntimeError: Connection closed by peer [10.0.0.{index}]:4411"


def find(*logs):
    return culprit.find(
        [
            witnesses.Witness(
                name=f"worker-{index}",
                fate="unknown",
                log=reader.read_text(log),
                addresses=frozenset({f"10.0.0.{index}", f"train-worker-{index}"}),
            )
            for index, log in enumerate(logs)
        ]
    )


@pytest.mark.parametrize(
    ("logs", "index"),
    [
        ([closed_by(1), closed_by(3), "", ""], 3),
        ([DUMP.format(7), DUMP.format(6), DUMP.format(7)], 1),
        (["[Rank 0]: Ranks 2 failed to pass monitoredBarrier in 9 ms", "", ""], 2),
        (["(stopped sending heartbeats):\n/job:jax_worker/replica:0/task:1", "", ""], 1),
        (
            [
                "noticed that process rank 5 with PID 0 on node train-worker-2 exited on signal 9",
                "",
                "",
            ],
            2,
        ),
        ([TIMEOUT.format("ALLREDUCE"), "", TIMEOUT.format("ALLREDUCE")], 1),
    ],
)
def test_what_victims_say_leads_to_the_culprit(logs, index):
    assert find(*logs).culprit.name == f"worker-{index}"


@pytest.mark.parametrize(
    ("logs", "suspects"),
    [
        ([TIMEOUT.format("ALLREDUCE"), "", ""], [1, 2]),
        ([TIMEOUT.format("ALLREDUCE"), closed_by(0)], [0, 1]),
        ([closed_by(1), closed_by(0)], [0, 1]),
    ],
)
def test_evidence_that_does_not_decide_names_no_one(logs, suspects):
    found = find(*logs)
    assert found.culprit is None
    assert sorted(each.name for each in found.suspects) == [f"worker-{n}" for n in suspects]


def test_ranks_in_different_collectives_are_the_jobs_fault():
    found = find(TIMEOUT.format("ALLREDUCE"), TIMEOUT.format("BROADCAST"), "")
    assert (found.cause, found.culprit) == ("mismatch", None)


def test_the_sequences_of_different_groups_are_not_compared():
    logs = (f"[PG {group} Rank 0] {DUMP.format(count)}" for group, count in [(1, 7), (3, 900)])
    assert find(*logs).culprit is None


def test_an_address_is_learnt_from_its_owners_log():
    owner = "NCCL INFO Bootstrap : Using eth0:10.0.0.77<0>"
    assert find(closed_by(77), "", owner).culprit.name == "worker-2"


LOST = f'Traceback (most recent call last):\n  File "t.py", line 1, in <module>\n{closed_by(1)}\n'
FAILED = "failed (exitcode: {}) local_rank: 1 (pid: 71) of binary: python\n"
REPORT = "  rank      : 3 (local_rank: 1)\n  exitcode  : {} (pid: 71)\n=====\n"
STEPS = "step 1 loss 0.5\n" * 3


@pytest.mark.parametrize(
    ("logs", "words"),
    [
        ([LOST, REPORT.format(-9)], "worker-1 ends with a launcher's report"),
        ([FAILED.format(3) + REPORT.format(3)], "rank 3 exited with code 3"),
        ([LOST, "run.sh: line 3:    12 Killed    python t.py"], "Connection closed by peer"),
        ([LOST, "what():  op.preamble.length <= op.nbytes. 8 vs 4\ndone"], "8 vs 4"),
        (["python: can't open file '/app/t.py': [Errno 2] No such file\ndone"], "/app/t.py"),
        (["bash: line 1: torchrnu: command not found"], "torchrnu"),
        (["sh: 1: torchrnu: not found"], "torchrnu"),
        (['  File "t.py", line 1\n    def\n       ^\nSyntaxError: invalid syntax'], "SyntaxError"),
    ],
)
def test_a_failure_that_a_script_hid_needs_no_traceback_of_its_own(logs, words):
    readings = {f"worker-{index}": reader.read_text(log) for index, log in enumerate(logs)}
    (doubt,) = culprit.doubts(readings)
    assert words in doubt


@pytest.mark.parametrize(
    "log",
    [
        REPORT.format(-9) + STEPS,
        STEPS + "run.sh: line 3:    12 Killed    tensorboard",
        "run.sh: line 3:    12 Killed    tensorboard\n" + STEPS,
        "Sending process 71 closing signal SIGTERM\n" + STEPS,
        "bash: line 1: nvidia-smi: command not found\nloading\nfitting\nsaving",
        "tensorboard: Address already in use\nloading\nfitting\nsaving",
        STEPS + "[c10d] recvValue failed: Failed to recv, got 0 bytes.",
        STEPS + "ERROR: could not upload the metrics",
    ],
)
def test_a_sound_run_is_not_doubted(log):
    assert not list(culprit.doubts({"worker-0": reader.read_text(log)}))


OWN = "".join(f"[rank3]: {line}\n" for line in LOST.replace(closed_by(1), "KeyError").splitlines())
RESTARTED = "and was restarted inside its container"


@pytest.mark.parametrize(
    ("log", "warning"),
    [
        (OWN + FAILED.format(1) + STEPS, f"Rank 3 of worker-1 crashed, {RESTARTED}: KeyError"),
        (OWN + FAILED.format(-6), f"Rank 3 of worker-1 crashed, {RESTARTED}: KeyError"),
        (LOST + FAILED.format(-9), f"A rank of worker-1 was killed by SIGKILL, {RESTARTED}."),
        (FAILED.format(3) + STEPS, f"A rank of worker-1 exited with code 3, {RESTARTED}."),
        (
            FAILED.format(3) + REPORT.format(3) + STEPS,
            "A rank of worker-1 exited with code 3, and its script went on after torchrun failed.",
        ),
    ],
)
def test_a_crash_that_torchrun_got_over_is_told(log, warning):
    logs = {"worker-0": LOST + FAILED.format(1) + STEPS, "worker-1": log}
    assert list(culprit.doubts({name: reader.read_text(logs[name]) for name in logs})) == [warning]


def test_a_failure_tells_of_the_silent_rank_that_caused_the_restart():
    silent = (OWN + FAILED.format(1)) * 2 + REPORT.format(1)
    logs = {"worker-0": LOST + FAILED.format(1) + STEPS, "worker-1": silent}
    readings = {name: reader.read_text(log) for name, log in logs.items()}
    (warning,) = culprit.restarts(readings, has_succeeded=False)
    assert warning == f"Rank 3 of worker-1 crashed, {RESTARTED}: KeyError"


@pytest.mark.parametrize(
    ("silent", "steps", "index"),
    [
        (OWN + FAILED.format(1), STEPS, 2),
        (OWN + FAILED.format(1) + LOST + FAILED.format(1) + REPORT.format(1), STEPS, 2),
        (FAILED.format(-9), STEPS, 2),
        (OWN + FAILED.format(1), "", 1),
        (OWN + FAILED.format(1) + REPORT.format(1), STEPS, 1),
        (OWN + FAILED.format(1) + FAILED.format(-9), STEPS, 1),
        ((OWN + FAILED.format(1)) * 2, STEPS, 1),
    ],
)
def test_a_crash_that_the_job_trained_past_yields_to_a_later_error(silent, steps, index):
    restarted = LOST + FAILED.format(1)
    later = OWN.replace("KeyError", "OSError").replace("rank3", "rank5")
    found = find(restarted + steps + LOST, silent, restarted + later)
    assert found.culprit.name == f"worker-{index}"


@pytest.mark.parametrize("restarts", [1, 2])
def test_a_peer_that_was_lost_before_a_restart_excuses_no_later_error(restarts):
    lost = OWN.replace("KeyError", closed_by(0)) + FAILED.format(1)
    silent = lost * restarts + OWN + FAILED.format(1) + REPORT.format(1)
    found = find(LOST + FAILED.format(1) + STEPS + LOST, silent)
    assert (found.culprit.name, found.error.text) == ("worker-1", "KeyError")


def test_a_failed_check_in_native_code_is_not_taken_for_silence():
    found = find(LOST, "F0105 10:20:00.000000 71 a.cc:12] Check failed: x == y (1 vs. 2)\n@ 0x7f")
    assert found.culprit.log.doubtful.text == "Check failed: x == y (1 vs. 2)"
    assert "no error" not in found.account


def test_a_rank_past_the_world_size_is_a_wrong_size():
    error = LOST.replace(closed_by(1), "RuntimeError: [enforce fail at a.cc:2] rank < size. 2 vs 2")
    assert find("", "", error).cause == "wrong_size"


def test_a_checkpoint_that_does_not_fit_is_a_full_disk():
    first, then = (
        LOST.replace(closed_by(1), f"RuntimeError: {words}")
        for words in (
            "basic_ios::clear: iostream error",
            "[enforce fail at inline_container.cc:672] . unexpected pos 704 vs 598",
        )
    )
    link = "During handling of the above exception, another exception occurred:\n"
    assert find(first + link + then, closed_by(0)).cause == "disk_full"


@pytest.mark.parametrize(("between", "is_shown"), [("", True), (STEPS, False)])
def test_a_caught_error_just_before_a_lost_peer_is_pointed_out(between, is_shown):
    caught = LOST.replace("<module>", "main").replace(closed_by(1), "KeyError: 'a'")
    found = find(LOST, caught + between + closed_by(0))
    assert found.culprit is None
    assert ("worker-1 ended on an error that it logged (KeyError: 'a')" in found.advice) == is_shown


def test_open_mpis_warning_of_a_lost_connection_is_not_the_failed_ranks_error():
    found = find("  Error:      Operation now in progress (115)\n  Process name: [[8161,1],3]")
    assert (found.rank, found.error) == (3, None)

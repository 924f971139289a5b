"""Lines that real launchers printed, with their paths and host names replaced.

They are from Accelerate 1.6 and 1.16, DeepSpeed 0.20, pdsh 2.34, Open MPI 4.1 and 5.0, and MPICH 5.
"""

import pytest

from dist_test._log_analysis import folders

NO_ERROR = "end with no error"
STEPS = "".join(f"step {n} loss 0.5\n" for n in range(5))
RAISED = """\
Traceback (most recent call last):
  File "train.py", line 4, in <module>
KeyError: 'labels'
"""


@pytest.fixture
def diagnose(tmp_path):
    def of(log):
        (tmp_path / "job.log").write_text(log)
        return folders.diagnose(tmp_path)

    return of


COMMAND = "subprocess.CalledProcessError: Command '['/bin/python3', 'train.py']' "
EXITED = f"{COMMAND}returned non-zero exit status 3.\n"
ACCELERATE = """\
Traceback (most recent call last):
  File "/bin/accelerate", line 8, in <module>
  File "/lib/accelerate/commands/launch.py", line 1058, in simple_launcher
"""
CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"


@pytest.mark.parametrize(
    ("before", "words"),
    [
        ("", "had a process that exited with code 3."),
        (RAISED, "KeyError: 'labels'"),
        # Accelerate 1.16 raises from a RuntimeError that repeats the child's stderr.
        (f"RuntimeError\n{CAUSED}", "had a process that exited with code 3."),
        (f"a warning\nRuntimeError: a warning\n{CAUSED}", "had a process that exited with code 3."),
        (f"{RAISED}RuntimeError: {RAISED}{CAUSED}", "KeyError: 'labels'"),
    ],
)
def test_accelerates_report_on_its_child_is_a_failure(diagnose, before, words):
    assert diagnose(STEPS + before + ACCELERATE + EXITED).summary.endswith(words)


def caught_in(function):
    return f'Traceback (most recent call last):\n  File "train.py", line 9, in {function}\n'


@pytest.mark.parametrize("function", ["<module>", "upload"])
def test_a_command_whose_failure_the_program_logs_is_no_failure(diagnose, function):
    assert NO_ERROR in diagnose(STEPS + caught_in(function) + EXITED).summary


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("prterun has exited due to process rank 1 with PID 1997 on node n2 exiting\n", " on n2"),
        ("prterun has exited due to process rank 1 with PID 0 on node n2 calling\n", " on n2"),
        (
            "MPI_ABORT was invoked on rank 1 in communicator MPI_COMM_WORLD\n"
            "  Proc: [[30730,1],1]\n  Errorcode: 5\n",
            "",
        ),
        (
            "Abort(5) on node 1 (rank 1 in comm 0): "
            "application called MPI_Abort(MPI_COMM_WORLD, 5) - process 1\n",
            "",
        ),
        (
            "Abort(470468614) on node 1 (rank 1 in comm 0): "
            "Fatal error in internal_Send: Invalid rank, error stack:\n",
            "",
        ),
    ],
)
def test_an_mpi_rank_that_aborts_or_leaves_early_is_named(diagnose, log, words):
    assert f"job (rank 1){words} had a process that failed" in diagnose(STEPS + log).summary


@pytest.mark.parametrize(
    ("end", "words"),
    [
        ("env exited with exit code 3", "exited with code 3"),
        ("env killed by signal 9", "was killed by SIGKILL"),
    ],
)
def test_pdsh_reports_on_any_command(diagnose, end, words):
    found = diagnose(f"{STEPS}pdsh@n1: n2: {end}\n")
    assert f"on n2 had a process that {words}" in found.summary


LAUNCH = "[2027-01-05 17:46:39,506] [INFO] [launch.py:152:main] WORLD INFO DICT: {'n2': [0]}\n"
DEEPSPEED = (
    "[2027-01-05 17:47:00,665] [INFO] [launch.py:253:sigkill_handler] Killing subprocess 9759\n"
    "[2027-01-05 17:47:00,666] [ERROR] [launch.py:259:sigkill_handler] "
    "['/bin/python', '-u', 'train.py', '--local_rank=0'] exits with return code = 3\n"
)
PDSH = "pdsh@n1: n2: env exited with exit code 3\n"


def on(host, log):
    return "".join(f"{host}: {line}" for line in log.splitlines(keepends=True))


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (LAUNCH + DEEPSPEED + STEPS, "job had a process that exited with code 3"),
        (on("n2", DEEPSPEED) + on("n1", STEPS), "on n2 had a process that exited with code 3"),
        (on("n2", RAISED + DEEPSPEED) + on("n1", STEPS), "on n2 raised an error"),
        (PDSH + on("n1", STEPS), "on n2 had a process that exited with code 3"),
        (on("n2", RAISED) + PDSH + on("n1", STEPS), "on n2 raised an error"),
        (DEEPSPEED + STEPS + LAUNCH + STEPS, NO_ERROR),
        (PDSH + on("n2", "starting\n") + on("n1", STEPS), NO_ERROR),
        (PDSH + STEPS, NO_ERROR),
    ],
)
def test_only_the_steps_of_a_new_launch_undo_a_launchers_report(diagnose, log, words):
    assert words in diagnose(log).summary


def test_accelerate_does_not_hide_the_report_of_a_launcher_that_it_started(diagnose):
    found = diagnose(DEEPSPEED.replace("= 3", "= -9") + ACCELERATE + EXITED)
    assert "was killed by SIGKILL" in found.summary


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (
            "prterun noticed that process rank 1 with PID 1703 on node n2 exited on\n"
            "signal 9 (Killed).\n",
            "(rank 1) on n2 had a process that was killed by SIGKILL",
        ),
        (
            "   Process name: [prterun-n1-1621@1,1]\n   Exit code:    3\n",
            "(rank 1) had a process that exited with code 3",
        ),
        (
            "  Process name: [[27280,1],1]\n  Exit code:    3\n",
            "(rank 1) had a process that exited with code 3",
        ),
        (
            "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n"
            "=   PID 1865 RUNNING AT n2\n=   EXIT CODE: 11\n",
            "on n2 had a process that was killed by SIGSEGV",
        ),
    ],
)
def test_an_mpi_report_tells_how_the_rank_ended(diagnose, log, words):
    assert words in diagnose(STEPS + log).summary


KILLED = f"{COMMAND}died with <Signals.SIGKILL: 9>.\n"


@pytest.mark.parametrize(
    ("log", "words"),
    [
        (ACCELERATE + KILLED, "was killed by SIGKILL"),
        (KILLED, "was killed by SIGKILL"),
        (caught_in("upload") + KILLED, NO_ERROR),
        (KILLED.replace("subprocess.CalledProcessError", "no upload"), NO_ERROR),
    ],
)
def test_a_killed_command_is_no_failure_if_the_program_caught_that(diagnose, log, words):
    assert words in diagnose(STEPS + log).summary


def test_the_cut_copy_of_a_traceback_does_not_replace_it(diagnose):
    copy = "RuntimeError: ^^^^^^^^^^^^^\n" + RAISED.partition("\n")[2]
    found = diagnose(RAISED + copy + CAUSED + ACCELERATE + EXITED)
    assert found.log_tail == RAISED.strip()


def test_an_abort_with_code_0_is_no_failure(diagnose):
    found = diagnose(
        "MPI_ABORT was invoked on rank 1 in communicator MPI_COMM_WORLD\n"
        "  Proc: [[21064,1],1]\n  Errorcode: 0\n"
        "prterun has exited due to process rank 1 with PID 0 on node n2 calling\n"
    )
    assert NO_ERROR in found.summary


LOST = RAISED.replace("KeyError: 'labels'", "RuntimeError: Read error [10.0.0.7]:11663")


@pytest.mark.parametrize(
    ("host", "words"),
    [("n1", "on n2 had a process that exited with code 3"), ("n2", "lost a peer")],
)
def test_a_lost_peer_explains_an_exit_only_on_its_own_host(diagnose, host, words):
    assert words in diagnose(on(f"{host}: [rank0]", LOST) + on("n2", DEEPSPEED)).summary


@pytest.mark.parametrize("is_placed", [False, True])
def test_the_way_to_a_ranks_host_is_told_if_open_mpi_names_none(diagnose, is_placed):
    places = (
        "Data for node: n2\tNum slots: 2\tMax slots: 0\tNum procs: 3\n"
        "        Process jobid: prterun-n1-2158@1 App: 0 Process rank: 1 Bound: N/A\n"
    )
    found = diagnose(places * is_placed + "   Process name: [prterun-n1-2158@1,1]\n")
    assert ("(rank 1) on n2" in found.summary) == is_placed
    assert any("--display-map" in each for each in found.advice) != is_placed


@pytest.mark.parametrize(
    "abort",
    [
        "MPI_ABORT was invoked on rank 1 in communicator MPI_COMM_WORLD\nwith errorcode 5.\n",
        "Abort(5) on node 1 (rank 1 in comm 0): application called MPI_Abort(MPI_COMM_WORLD, 5)\n",
    ],
)
def test_the_steps_that_other_ranks_log_during_an_abort_do_not_undo_it(diagnose, abort):
    assert "(rank 1) had a process that failed" in diagnose(abort + STEPS * 20).summary
    assert NO_ERROR in diagnose(abort + STEPS * 300).summary

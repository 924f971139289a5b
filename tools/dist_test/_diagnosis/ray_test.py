"""The verdict on a RayJob, from lines that Ray 2.61 wrote, shortened and with other addresses."""

import re

import pytest

from dist_test._log_analysis import folders
from fake_apiserver import Exit, Hang
from test_support import workloads

pytest_plugins = ["dist_test.pytest_plugin"]

CONTROLLER = "\x1b[36m(TrainController pid=553)\x1b[0m "
REPEATED = "\x1b[32m [repeated 2x across cluster]\x1b[0m"
FRAMES = ["Traceback (most recent call last):", '  File "t.py", line 17, in loop']
RAISED = [*FRAMES, "KeyError: 'label'"]
AT_THE_TOP = [FRAMES[0], '  File "t.py", line 20, in <module>']
GROUP_ERROR = [*AT_THE_TOP, "ray.train.WorkerGroupError: Training failed due to worker errors:"]
PLACES = [f"{CONTROLLER}- (ip=IP{n}, pid=7) world_rank={1 - n}, local_rank=0" for n in (0, 1)]
ECHO = [CONTROLLER + line + REPEATED for line in RAISED]
LATE_STEPS = [f"\x1b[36m(W pid=113, ip=IP0)\x1b[0m step {n} loss 0.5" for n in range(4)]
DEATH = (
    "(raylet) A worker died. Worker IP address: IP1 Worker PID: 9 Worker exit type: SYSTEM_ERROR"
)
CREATION = "An error was raised in its creation task, ray::Model.__init__() (pid=9, ip=IP1)"
CAUSED = "\nThe above exception was the direct cause of the following exception:\n"
LOST = "(W pid=9, ip=IP0) RuntimeError: Connection closed by peer [IP1]:4243"
ACTOR_DIED = "The actor died unexpectedly before finishing this task."
NO_GPU = (
    "(autoscaler +3s) Error: No available node types can fulfill resource request {'GPU': 1.0}. "
    "Add suitable node types to this cluster to resolve this issue."
)
FAILED = "INFO cli.py:89 -- Status message: Job entrypoint command failed with exit code {}, last"
SUCCEEDED = "SUCC cli.py:67 -- \x1b[32mJob 'demo-4becc' succeeded\x1b[39m"


def of_a_task(number):
    return f"ray.exceptions.RayTaskError(KeyError): \x1b[36mray::f()\x1b[39m (pid=9, ip=IP{number})"


def snippet(ranks):
    return f"[Rank {ranks} Error Snippet]:"


@pytest.fixture
def submit(fake_cluster, cluster):
    """Returns a function that starts a job. In its driver's lines, IP0 is the address of gpu-0."""

    def with_driver(outcome, lines, *arguments):
        job = cluster.submit(workloads.ray_job())
        fake_cluster.settle()
        log = "\n".join(lines)
        for pod in cluster.request("GET", "/api/v1/namespaces/default/pods")["items"]:
            if number := pod["metadata"]["labels"].get("ray.io/worker-group-replica-index"):
                log = log.replace(f"IP{number}", pod["status"]["podIP"])
        fake_cluster.script(role="submitter", outcome=outcome(*arguments, log=log))
        return job

    return with_driver


@pytest.mark.parametrize(
    ("lines", "culprit", "rank"),
    [
        ([*AT_THE_TOP, of_a_task(1), *RAISED[1:], *LATE_STEPS], "gpu-1", None),
        ([*AT_THE_TOP, of_a_task(0), FRAMES[1], of_a_task(1), *RAISED[1:]], "gpu-1", None),
        ([*AT_THE_TOP, f"ray.exceptions.ActorDiedError: {CREATION}", *RAISED[1:]], "gpu-1", None),
        ([of_a_task(1), *RAISED[1:], CAUSED, *GROUP_ERROR], "gpu-1", None),
        ([*(f"(W pid=9, ip=IP1) {each}" for each in RAISED), LOST, *GROUP_ERROR], "gpu-1", None),
        ([*PLACES, *GROUP_ERROR, snippet(0), *RAISED, *LATE_STEPS, *ECHO], "gpu-1", 0),
        ([*PLACES, *GROUP_ERROR, snippet("0,1"), *RAISED, *ECHO], "submitter", None),
        (
            [*PLACES, snippet(0), "A health check failed.", *AT_THE_TOP, RAISED[-1]],
            "submitter",
            None,
        ),
        (
            [*FRAMES, of_a_task(1), FRAMES[1], "OSError: x", *AT_THE_TOP, RAISED[-1]],
            "submitter",
            None,
        ),
        ([DEATH, *AT_THE_TOP, RAISED[-1]], "submitter", None),
    ],
)
def test_an_exception_is_traced_to_the_worker_that_raised_it(submit, lines, culprit, rank):
    diagnosis = workloads.unhappy(submit(Exit, [*lines, FAILED.format(1), *lines[-4:]], 1))
    assert (diagnosis.culprit, diagnosis.first_failure.rank) == (culprit, rank)
    assert diagnosis.summary.endswith("says: KeyError: 'label'")


def test_a_dead_worker_is_named_although_the_others_steps_come_late(submit):
    lines = [DEATH, *AT_THE_TOP, f"ray.exceptions.ActorDiedError: {ACTOR_DIED}", *LATE_STEPS]
    diagnosis = workloads.unhappy(submit(Exit, lines, 1))
    assert (diagnosis.culprit, diagnosis.cause) == ("gpu-1", "vanished")
    assert "killed for memory" in diagnosis.advice[0]


def test_a_death_that_ray_got_over_is_not_the_cause(submit):
    lines = [DEATH, "(raylet) Task f failed, so the task will be retried. Error:", "too inexact"]
    diagnosis = workloads.unhappy(submit(Exit, [*lines, FAILED.format(1)], 1))
    assert (diagnosis.culprit, diagnosis.first_failure.error) == ("submitter", "")


def test_a_killed_driver_points_to_the_head(submit):
    diagnosis = workloads.unhappy(submit(Exit, ["Killed", FAILED.format(137)], 137))
    assert "head's pod" in diagnosis.advice[0]


def test_a_wait_for_resources_is_explained(submit):
    diagnosis = workloads.unhappy(submit(Hang, [NO_GPU]), "10m")
    assert "timed out after 10m: no node of Ray's has {'GPU': 1.0}." in diagnosis.summary


def test_failed_trials_are_a_warning(submit):
    lines = ["ERROR tune.py:1035 -- Trials did not complete: [t_00001]", SUCCEEDED]
    assert "Trials did not complete: [t_00001]" in submit(Exit, lines, 0).wait().warnings[-1]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([NO_GPU, DEATH, SUCCEEDED], "end with no error"),
        ([*RAISED, *LATE_STEPS], "end with no error"),
        ([*AT_THE_TOP, of_a_task(1), *RAISED[1:], "skipped it", SUCCEEDED], "end with no error"),
        (
            [*AT_THE_TOP, "RuntimeError: x", "", of_a_task(1), FRAMES[1], "MemoryError"],
            "on 10.0.0.1 raised an error of its own.\nIts log says: MemoryError",
        ),
        ([FAILED.format(3), *(f"step {n}" for n in range(10))], "exited with code 3"),
        ([*GROUP_ERROR, snippet("0,1"), *RAISED, *ECHO], "KeyError: 'label'"),
        (["The actor 36 is unavailable: UNKNOWN: ipv4:IP1:14999: Failed"], "points to 10.0.0.1"),
        (
            [
                "[state-dump] - plasma error: 0",
                "ERR scripts.py:127 -- END raylet.out tail (exit code(s)=-9",
            ],
            "was killed by SIGKILL",
        ),
    ],
)
def test_one_log_tells_whether_the_job_failed(tmp_path, lines, words):
    (tmp_path / "job.log").write_text(re.sub(r"IP(?=\d)", "10.0.0.", "\n".join(lines)))
    assert words in folders.diagnose(tmp_path).summary

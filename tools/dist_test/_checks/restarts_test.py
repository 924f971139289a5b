import pytest

from test_support import checked, training_jobs

WARNING = "warning backoff-limit"
TORCHRUN = f"torchrun --nnodes=8 {checked.MASTER} {checked.RANK} t.py"


def training(limit, command="python t.py", policy="OnFailure", kind="PyTorchJob", **spec):
    leader = "Master" if kind == "PyTorchJob" else "Chief"
    job = checked.with_pods(training_jobs.job(kind, {leader: 1, "Worker": 2}), command)
    for role in next(v for key, v in job["spec"].items() if key.endswith("Specs")).values():
        role["restartPolicy"] = policy
        del role["template"]["spec"]["restartPolicy"]
    job["spec"] |= {"runPolicy": {} if limit is None else {"backoffLimit": limit}, **spec}
    return [job]


def batch(limit, policy, command=TORCHRUN, **spec):
    objects = checked.indexed(command, 8, job={"backoffLimit": limit, **spec}, restartPolicy=policy)
    if limit is None:
        del objects[0]["spec"]["backoffLimit"]
    return objects


@pytest.mark.parametrize(
    ("expected", "objects"),
    [
        (WARNING, training(3)),
        (WARNING, training(2, "torchrun --max_restarts=0 t.py")),
        ("", training(4)),
        ("", training(0)),
        ("", training(None)),
        ("", training(2, policy="ExitCode")),
        ("", training(2, policy="Never")),
        ("", training(2, elasticPolicy={"minReplicas": 1, "maxReplicas": 3})),
        ("", training(2, "torchrun --max-restarts=3 t.py")),
        ("", training(2, "until python t.py; do sleep 5; done")),
        ("", training(2, "source /env.sh; torchrun --standalone t.py")),
        ("error master-address", training(2, "torchrun --standalone t.py")),
        (WARNING, training(1, kind="TFJob")),
        ("", training(2, kind="TFJob")),
        (WARNING, batch(8, "OnFailure")),
        (WARNING, batch(None, "OnFailure")),
        (WARNING, batch(7, "Never")),
        ("", batch(9, "OnFailure")),
        ("", batch(8, "Never")),
        ("", batch(None, "Never")),
        ("", batch(2, "Never", "python shard.py")),
        ("", batch(2, "Never", backoffLimitPerIndex=1)),
    ],
)
def test_one_crash_must_not_use_up_the_limit(expected, objects):
    assert checked.verdict(*objects) == expected


def test_the_remedy_names_a_limit_that_suffices():
    (finding,) = checked.found_in(*training(2))
    assert finding.remedy == "Make that at least 4, and 3 more for each further crash."

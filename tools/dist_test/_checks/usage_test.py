import pytest

from test_support import checked, workloads
from test_support.checked import indexed, pytorch, verdict


@pytest.mark.parametrize(
    ("expected", "command"),
    [
        ("", "torchrun --nproc 2 --max-restarts 3 --newer-option 1 --local-ranks-filter 0 t.py"),
        ("", "torchrun --no-python python t.py"),
        ("", "torchrun -m package.train"),
        ("", ["torchrun", "--help"]),
        ("error launcher-usage", "torchrun --nproc_per_nodes=2 t.py"),
        ("error launcher-usage", "torchrun --rdvz_backend c10d t.py"),
        ("error launcher-usage", "torchrun python3 t.py"),
        ("error launcher-usage", "torchrun --node_rank=$HOSTNAME t.py"),
        ("error launcher-usage", "accelerate launch --machine_rank $HOSTNAME t.py"),
        ("error launcher-usage", "uv run accelerate-launch --machine_rank $HOSTNAME t.py"),
        (
            "error launcher-usage",
            "python -m accelerate.commands.accelerate_cli launch --machine_rank a t.py",
        ),
        ("warning launcher-usage", ["torchrun", "--nproc_per_node=2"]),
        ("warning launcher-usage", "torchrun t.py --nnodes=2"),
    ],
)
def test_a_launchers_command_line(expected, command):
    assert verdict(*indexed(command, 1)) == expected


@pytest.mark.parametrize(
    ("expected", "program"), [("", "torchrun"), ("warning launcher-usage", "python")]
)
def test_several_ranks_in_a_pod_need_a_launcher(expected, program):
    (job,) = pytorch([program, "t.py"])
    job["spec"]["nprocPerNode"] = "2"
    assert verdict(job) == expected


@pytest.mark.parametrize(
    ("expected", "script"), [("", "sshd; sleep infinity"), ("warning no-sshd", "sleep infinity")]
)
def test_an_mpi_worker_must_run_sshd(expected, script):
    job = checked.with_pods(workloads.mpi_job(2), ["train"])
    checked.with_pods(job["spec"]["mpiReplicaSpecs"]["Worker"], script)
    assert verdict(job) == expected

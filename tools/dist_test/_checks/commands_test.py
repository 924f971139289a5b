"""How commands are split, what fills in their variables, and whether their failure shows."""

import pytest

from test_support import checked, workloads
from test_support.checked import indexed, pytorch, verdict

SECRETS = {"envFrom": [{"secretRef": {"name": "elsewhere"}}]}

SOUND = [
    pytorch(["torchrun", "--node_rank=$(RANK)", "t.py"]),
    pytorch(["python", "t.py", "--prompt", "two words", "--price=$$(NOT_ONE)"]),
    pytorch(["python", "t.py", "$(BUCKET)"], container=SECRETS),
    pytorch(["python", "-c", "print('a b')"]),
    pytorch(["bash", "-c", "--", "python t.py"]),
    pytorch(["bash", "-c", 'python "$@"', "bash", "t.py"]),
    pytorch([], container={"args": ["python t.py --rank $RANK"]}),
    pytorch("echo $(date) $CUDA_HOME\n# $(OLD)\npython t.py \\\n  --lr 1"),
    pytorch("python t.py", env={"A": "1", "B": "$(A)/b"}),
    pytorch("awk '{print $(NF)}' /hosts && python t.py"),
    indexed("python t.py", container={"env": [{"name": "A", "value": v} for v in ("a", "$(A)b")]}),
    [
        *pytorch(
            "python t.py",
            env={"A": "$(A):b"},
            container={"envFrom": [{"configMapRef": {"name": "settings"}}]},
        ),
        workloads.config_map(A="a"),
    ],
    pytorch("set -euo pipefail; python t.py | tee log; echo done"),
    pytorch(["bash", "-eo", "pipefail", "-c", "python t.py | tee log"]),
    pytorch("python t.py | tee log; exit ${PIPESTATUS[0]}"),
    pytorch("python t.py; code=$?; sync; exit $code"),
    pytorch("python t.py && echo done"),
    pytorch("python prepare.py; ./train"),
    pytorch("python t.py > >(tee log)"),
    pytorch("torchrun t.py &\nwait $!"),
    pytorch("torchrun t.py || echo failed\n[ -f /out/model ]"),
    pytorch("set -e; torchrun t.py; python upload.py || true"),
    pytorch("set -e; torchrun t.py; python report.py | head"),
    pytorch("python t.py; rc=$?; python upload.py; exit $rc"),
    pytorch("python --version | cat; python -m pip list | grep torch; llamafactory-cli train"),
    pytorch("mpirun --version | cat; ./train"),
    pytorch("trap 'exit 1' ERR; torchrun t.py; echo done"),
    pytorch(["python", "t.py", "--separator", "|"]),
    pytorch(["horovodrun", "--mpi-args", "--mca btl tcp", "python", "t.py"]),
    pytorch(["python", "sweep.py", "--train_flags", "--lr 1 --bf16"]),
    pytorch(["bash", "-c", "train", "--"]),
    pytorch(["bash", "-c", "train", "_"]),
    pytorch(["python", "-cimport t; t.main()"]),
    indexed("python t.py --rank ${RANK:-0}"),
]
MISTAKES = [
    ("error one-string-command", pytorch(["python t.py"])),
    ("error one-string-command", pytorch(["/usr/bin/python /app/t.py"])),
    ("error one-string-command", pytorch(["python", "t.py --lr 1"])),
    ("error one-string-command", pytorch(["torchrun", "--nnodes 4", "t.py"])),
    ("error one-string-command", pytorch(["sh", "python t.py"])),
    ("error one-string-command", pytorch(["sh", "-c"], container={"args": ["python", "t.py"]})),
    ("warning one-string-command", pytorch(["python", "t.py", "--lr 1"])),
    ("warning one-string-command", pytorch(["bash", "/my files/run.sh"])),
    ("warning one-string-command", pytorch([r"C:\Program Files\train.exe"])),
    ("warning one-string-command", pytorch(["python", "a.py", "&&", "python", "b.py"])),
    ("error unexpanded-variable", pytorch(["torchrun", "--node_rank", "${RANK}", "t.py"])),
    ("warning unexpanded-variable", pytorch(["python", "t.py", "--out=$HOME/a"])),
    ("warning unexpanded-variable", pytorch("python t.py", env={"PATH": "$PATH:/opt/bin"})),
    ("error undefined-variable", pytorch(["torchrun", "--nnodes=$(NODES)", "t.py"])),
    ("warning undefined-variable", pytorch(["python", "t.py", "$(OUT)"])),
    ("warning undefined-variable", pytorch("python t.py", env={"OUT": "/a/$(RANK)"})),
    ("warning undefined-variable", indexed("R=$NODE_RANK; python t.py --rank $R")),
    ("warning undefined-variable", pytorch("torchrun --node_rank=$JOB_COMPLETION_INDEX t.py")),
    ("error one-string-command", pytorch(["source", "/env.sh", "&&", "train"])),
    ("warning one-string-command", pytorch(["pip", "install", "a", "&&", "train"])),
    ("warning hidden-exit-code", pytorch("set -e; torchrun t.py || true")),
    ("warning hidden-exit-code", pytorch("set -e; torchrun t.py &\nwait")),
    ("warning hidden-exit-code", pytorch("torchrun t.py | grep -v Warning")),
    ("warning hidden-exit-code", pytorch("trap sync EXIT; torchrun t.py; echo done")),
    ("warning hidden-exit-code", pytorch("set -e; cd /a && torchrun t.py 2>&1 | tee log")),
    ("warning hidden-exit-code", pytorch("python t.py\necho done")),
    ("warning hidden-exit-code", pytorch("set -e; python prepare.py; python t.py | tee log")),
    ("warning hidden-exit-code", pytorch("set -e; torchrun t.py | tee log; python upload.py")),
    ("warning hidden-exit-code", pytorch("torchrun t.py; mkdir /a; chmod a+r /a; nvidia-smi")),
    ("warning hidden-exit-code", pytorch("set -e; set +e; python t.py; exit 0")),
]


@pytest.mark.parametrize("objects", SOUND)
def test_a_sound_command_is_passed_in_silence(objects):
    assert checked.found_in(*objects) == []


@pytest.mark.parametrize(("expected", "objects"), MISTAKES)
def test_a_mistake_is_found_and_nothing_else(expected, objects):
    assert verdict(*objects) == expected


def test_a_variable_of_the_image_cannot_be_extended_under_env():
    found = checked.found_in(*pytorch("python t.py", 0, env={"PATH": "$(PATH):/opt/bin"}))
    assert [each.reason for each in found] == [
        "PATH keeps the text `$(PATH)`, as Kubernetes does not see the image's PATH."
    ]

import pytest

from test_support import checked, workloads
from test_support.checked import pytorch, verdict


@pytest.mark.parametrize(
    ("expected", "script"),
    [
        ("", "python t.py \\\n  --lr=1"),
        ("", "set -- python t.py; train"),
        ("", "pip install deepspeed && train"),
        ("", "C='for i in 1; do\n train\ndone'; eval \"$C\""),
        ("", "exec train\nfi '"),
        ("warning broken-line", "set -e\npython t.py \\ \n  --lr 1"),
        ("warning broken-line", "set -e\npython t.py \\\n # --bf16\n --lr 1"),
        ("warning broken-line", "set -e\npython t.py\n  --lr=1"),
        ("warning broken-line", "python t.py \\ --lr 1"),
        ("warning broken-line", "set -e\nmpirun -np 1\n  -x PATH train"),
        ("", "exec -a trainer python t.py"),
        ("warning broken-line", "cd /app python t.py"),
        ("warning broken-line", "export A=1 torchrun --nnodes=4 t.py"),
        ("error shell-syntax", "if [ $RANK = 0 ]; then\n  echo first\ntrain\n"),
        ("error shell-syntax", 'echo "start\ntrain\n'),
        ("warning shell-syntax", "TOKEN=<your token>\ntrain\n"),
    ],
)
def test_the_lines_of_a_script(expected, script):
    assert verdict(*pytorch(script)) == expected


def test_a_script_that_bash_is_asked_about_is_not_run(tmp_path):
    assert checked.found_in(*pytorch(f"touch {tmp_path}/ran\necho 'a\n"))
    assert list(tmp_path.iterdir()) == []


def test_without_bash_a_script_that_cannot_be_parsed_is_passed(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert verdict(*pytorch("echo 'with no bash")) == ""


@pytest.mark.parametrize(("expected", "shell"), [("", "bash"), ("warning shell-syntax", "sh")])
def test_source_needs_bash(expected, shell):
    assert verdict(*pytorch([shell, "-c", "source /venv/bin/activate; train"], gpus=1)) == expected


def test_kuberay_trims_an_entrypoint():
    job = workloads.ray_job()
    job["spec"]["entrypoint"] = "python t.py\n"
    assert verdict(job) == ""

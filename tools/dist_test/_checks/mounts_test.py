import pytest

from test_support import workloads
from test_support.checked import indexed, mounted, verdict

SCRIPT = "#!/bin/bash\ntrain\n"
RENAMED = {"items": [{"key": "a.sh", "path": "b.sh"}]}


@pytest.mark.parametrize(
    ("expected", "command", "source"),
    [
        ("", ["/app/a.sh"], None),
        ("", ["bash", "/app/a.sh"], {}),
        ("", ["bash", "/app/b.sh"], RENAMED),
        ("", ["bash", "/app/b.sh"], {"name": "elsewhere"}),
        ("", "cp /app/a.sh /tmp; sudo chmod +x /tmp/a.sh; /tmp/a.sh", {}),
        ("", "if [ -f /app/b.sh ]; then bash /app/b.sh; fi", {}),
        ("", "bash /app/*.sh", {}),
        ("", "bash /app/{a,b}.sh", {}),
        ("", "python /app/.", {}),
        ("", "curl $URL | bash -s /app/out", {}),
        ("warning script-file", "mpirun -np 2 /app/train", {}),
        ("", "sudo -E cp ./a.sh /tmp", {}),
        ("", "timeout 1h $BASH ./a.sh", {}),
        ("", "uv run --env-file ./a.sh train", {}),
        ("", 'env -S "bash -e" ./a.sh', {}),
        ("error script-file", "timeout 1h env A=$B stdbuf -o0 tini -- ./a.sh", {}),
        ("", "/app/a.sh || bash /app/a.sh", {}),
        ("", "./a.sh; if [ $? = 126 ]; then bash a.sh; fi", {}),
        ("", "(./a.sh) || bash a.sh", {}),
        ("", "if ! ./a.sh; then . ./a.sh; fi", {}),
        ("", "./a.sh || { cp a.sh /tmp; chmod +x /tmp/a.sh; /tmp/a.sh; }", {}),
        ("warning script-file", "train && { ./a.sh || true; }", {}),
        ("warning script-file", "train || exit 1; bash /app/b.sh || true", {}),
        ("warning script-file", "source /env.sh; /app/a.sh || true", {}),
        ("warning script-file", "source /env.sh; bash /app/b.sh || true", {}),
        ("warning script-file", "./a.sh || [ -f /done ]", {}),
        ("warning script-file", "bash /app/b.sh; case $A in a) x;& b) y;; esac", {}),
        ("error script-file", "true | ./a.sh", {}),
        ("error script-file", "chmod +x a.sh; ./a.sh || exit 1", {}),
        ("error script-file", "bash a.sh prepare; ./a.sh", {}),
        ("error script-file", ["./a.sh"], {}),
        ("error script-file", "(cd /tmp); . venv/bin/activate; env -i ./a.sh", {}),
        ("error script-file", "cd $OUT; cd /app/x; cd .. && ./a.sh", {}),
        ("error script-file", "chmod +x /app/a.sh; /app/a.sh", {}),
        ("error script-file", ["bash", "/app/a.sh"], RENAMED),
        ("error script-file", ["python", "-u", "/app/t.py"], {}),
        ("error script-file", ["torchrun", "--standalone", "/app/t.py"], {}),
        ("warning script-file", "bash /app/b.sh; train", {}),
        ("warning missing-key", ["train"], {"items": [{"key": "b", "path": "b"}]}),
        ("", ["train"], {"items": [{"key": "b", "path": "b"}], "optional": True}),
    ],
)
def test_a_mounted_script_must_be_there_and_runnable(expected, command, source):
    assert verdict(*mounted(command, source, a_sh=SCRIPT)) == expected


@pytest.mark.parametrize(
    "command",
    [
        "env -C /tmp ./a.sh",
        "env --chdir=/tmp bash -c ./a.sh",
        "sudo -iu me bash -c ./a.sh",
        "uv run --directory /tmp bash -c ./a.sh",
        "command cd /tmp; ./a.sh",
        "builtin cd /tmp; ./a.sh",
        "source /opt/enter.sh; ./a.sh",
        'eval "$(enter)"; ./a.sh',
        "$ENTER; ./a.sh",
        "cd -P /tmp/x; ../a.sh",
        "cd $BELOW_TMP; cd ..; ./a.sh",
        "cd ~; ../a.sh",
        "$BELOW_TMP/../a.sh",
        "if [ -d /x ]; then cd /tmp; else cd /app; fi; ./a.sh",
        "cd /tmp && ls 2>&1 | tee log; ./a.sh",
        "f() { cd /tmp; [ -w . ] && return; cd /app; }; f; ./a.sh",
        "cd /tmp; is-old && cd /app; ./a.sh",
    ],
)
def test_a_copy_in_another_folder_is_not_taken_for_the_mounted_script(command):
    assert verdict(*mounted(f"install a.sh /tmp; {command}", {}, a_sh=SCRIPT)) == ""


def test_a_script_that_always_succeeds_may_still_need_its_fallback():
    assert verdict(*mounted("./a.sh || bash a.sh", {}, a_sh=f"{SCRIPT}exit 0\n")) == ""


def test_windows_line_ends_spoil_the_first_line():
    assert (
        verdict(*mounted(["/app/a.sh"], a_sh=SCRIPT.replace("\n", "\r\n"))) == "error script-file"
    )


def test_env_splits_a_windows_line_end_off():
    assert verdict(*mounted(["/app/a.py"], a_py="#!/usr/bin/env -S python -u\r\nrun()\r\n")) == ""


@pytest.mark.parametrize(
    ("expected", "data"), [("", {"lr": "1"}), ("", {}), ("warning missing-key", {"LR": "1"})]
)
def test_a_variable_needs_its_key(expected, data):
    env = [{"name": "LR", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "lr"}}}]
    job = indexed(["train"], container={"env": env})
    assert verdict(*job, workloads.config_map(**data)) == expected

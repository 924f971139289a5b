"""Reading the stacks of real processes, which must not notice."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from test_support import linux_namespaces, pod_rig
from test_support.pod_rig import python, shell

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

# The C library's `pause` returns as soon as its thread handles any signal.
BLOCKED = """import ctypes, os, signal
def héng():
    ctypes.{library}(None).pause()
    os._exit(7)
for number in signal.valid_signals() - {{signal.SIGKILL, signal.SIGSTOP, {spared}}}:
    signal.signal(number, lambda *_: os._exit(8))
print("ready", flush=True)
héng()
"""
SLEEP = "import time; print('ready', flush=True); time.sleep(600)"


@pytest.fixture(params=[True, False], ids=["namespaces", "rewriting"])
def rig(request):
    if request.param:
        linux_namespaces.require()
    with pod_rig.start(local=True, isolate_pods=request.param) as started:
        yield started


def stacks(rig, pod="p"):
    path = f"/dist-test/v1/namespaces/default/pods/{pod}/stacks/main"
    return rig.client.call("GET", path)["processes"]


def at_rest(rig, pod="p"):
    assert rig.first_line(pod) == b"ready\n"
    found = stacks(rig, pod)
    while not all(each["isStill"] for each in found):
        found = stacks(rig, pod)
    assert rig.state(pod=pod) == "running"
    return found


def places(frames):
    return [(each["function"], each["line"]) for each in frames]


def test_a_process_in_c_is_read_and_not_woken_with_or_without_the_gil(rig):
    cases = {"free": ("CDLL", 0), "held": ("PyDLL", "signal.SIGURG")}
    for pod, (library, spared) in cases.items():
        rig.add_pod(pod, main=python(BLOCKED.format(library=library, spared=spared)))
    for pod in cases:
        (process,) = at_rest(rig, pod)
        assert list(map(places, process["threads"])) == [[("héng", 3), ("<module>", 8)]]
        assert (stacks(rig, pod), rig.log(pod)) == ([process], "ready\n")


def test_children_of_a_shell_forks_and_threads_are_found_and_no_variable_is_shown(rig):
    script = """import os, threading, time
if os.fork():
    os.wait()
threading.Thread(target=lambda: (print("ready", flush=True), time.sleep(600))).start()
time.sleep(600)
"""
    env = [{"name": "SCRIPT", "value": script}, {"name": "TOKEN", "value": "123456"}]
    rig.add_pod(main=shell(f'RANK=3 {sys.executable} -c "$SCRIPT"; exit', env=env))
    parent, child = found = at_rest(rig)
    assert (parent["parent"], child["parent"], child["rank"]) == (None, parent["pid"], 3)
    assert [places(each)[0] for each in parent["threads"]] == [("<module>", 3)]
    assert [places(each)[0] for each in child["threads"]] == [("<module>", 5), ("<lambda>", 4)]
    assert "TOKEN" not in json.dumps(found)


def test_one_that_is_stopped_or_has_no_hook_is_listed_without_frames(rig):
    stop = "import os; print('ready', flush=True); os.system(f'kill -STOP {os.getpid()}')"
    rig.add_pod("stopped", main=shell(f'{sys.executable} -c "{stop}"; exit'))
    rig.add_pod("bare", main={"command": [sys.executable, "-I", "-c", SLEEP]})
    assert [each["threads"] for each in at_rest(rig, "bare")] == [[]]
    rig.first_line("stopped")
    while (process := stacks(rig, "stopped")[0])["state"] != "stopped" or process["threads"]:
        pass
    assert rig.state(pod="stopped") == "running"


def test_a_program_finds_its_python_as_it_would_be(rig, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 'mine'")
    script = """import os, signal, sys, threading
if not os.fork():
    os._exit(0)
print(sys.modules["sitecustomize"].MARK, sys.path[1], threading.active_count())
print(signal.pthread_sigmask(signal.SIG_BLOCK, []), signal.getsignal(signal.SIGURG).name)
"""
    env = [{"name": "PYTHONPATH", "value": str(tmp_path)}]
    assert rig.output(python(script, env=env)) == f"mine {tmp_path} 1\nset() SIG_DFL\n"


def test_a_script_may_give_pythonpath_a_default(rig, tmp_path):
    (tmp_path / "run.sh").write_text(script := 'echo "${PYTHONPATH:-/app}"')
    assert rig.output(shell(script)) == "/app\n"
    assert rig.output({"command": ["sh", f"{tmp_path}/run.sh"]}, pod="file") == "/app\n"


def test_in_namespaces_a_script_may_replace_pythonpath_and_no_trace_is_left():
    linux_namespaces.require()
    library = Path(os.__file__).parent
    before = sorted([*library.glob("sitecustomize*"), *library.glob("lib-dynload/*")])
    with pod_rig.start(local=True) as rig:
        rig.add_pod(main=shell(f'export PYTHONPATH=/app; exec {sys.executable} -c "{SLEEP}"'))
        (process,) = at_rest(rig)
        assert list(map(places, process["threads"])) == [[("<module>", 1)]]
        assert sorted([*library.glob("sitecustomize*"), *library.glob("lib-dynload/*")]) == before


def test_a_sitecustomize_in_a_venv_still_runs(rig, tmp_path):
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    (packages / "sitecustomize.py").write_text("MARK = 'mine'")
    script = "import sys; print(vars(sys.modules['sitecustomize']).get('MARK'))"
    command = [f"{tmp_path}/bin/python", "-c", script]
    by_hand = subprocess.check_output(command, env={}, text=True)  # Debian's own comes first.
    assert rig.output({"command": command}) == by_hand


def test_a_simulated_container_has_no_processes():
    with pod_rig.start() as rig:
        rig.add_pod()
        assert stacks(rig) == []
        assert rig.client.request("GET", "/dist-test/v1/namespaces/a/pods/b/stacks/c").code == 404

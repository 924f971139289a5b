"""Containers as real processes: what they are given, and how they end."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from fake_apiserver import Exit, Image, Kill, OOMKill, Preempt, Rule
from test_support import command_line, linux_namespaces, pod_rig
from test_support.pod_rig import CORE, container, python, shell

SHOW = "import json, os, sys; print(json.dumps([dict(os.environ), sys.argv[1:], os.getcwd()]))"
SLEEP = "import time; print('ready', flush=True); time.sleep(600)"
# Leaves its session, its parent and its environment behind, and holds a connection till it dies.
DAEMON = """
import os, sys, time
if not os.fork():
    os.setsid()
    if not os.fork():
        hold = f"s = socket.create_connection(('{sys.argv[1]}', {sys.argv[2]})); time.sleep(600)"
        os.execve(sys.executable, [sys.executable, "-c", "import socket, time; " + hold], {})
    os._exit(0)
time.sleep(600)
"""

linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux has subreapers and /proc"
)


@pytest.fixture(params=[True, False], ids=["namespaces", "rewriting"])
def isolated(request):
    if request.param:
        linux_namespaces.require()
    return request.param


@pytest.fixture
def rig(isolated):
    with pod_rig.start(local=True, isolate_pods=isolated) as started:
        yield started


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """Where the cluster keeps its files. Ask for it before `rig`."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("script", "state"),
    [
        ("exit 0", "Completed 0"),
        ("exit 3", "Error 3"),
        (f"exec {sys.executable} -c 'import ctypes; ctypes.string_at(0)'", "Error 139"),
        ("trap 'exit 143' TERM; kill 0", "Error 143"),
    ],
)
def test_exit_codes_and_both_streams(rig, script, state):
    rig.add_pod(main=shell(f"echo out; echo err >&2; {script}"))
    assert rig.wait_for_end() == f"terminated {state}"
    assert rig.log() == "out\nerr\n"


def test_without_local_no_command_runs(tmp_path):
    with pod_rig.start() as rig:
        rig.add_pod(main=shell(f"touch {tmp_path}/ran"))
        rig.fake.advance("1m")
        assert rig.status()["phase"] == "Succeeded"
    assert not list(tmp_path.iterdir())


def test_the_environment_is_the_clusters_and_not_this_machines(rig, isolated, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "private")
    rig.create("configmaps", "cfg", data={"LR": "0.1", "STEPS": "5"})
    rig.create("secrets", "keys", stringData={"token": "sesame"})
    env = [
        {"name": "STEPS", "value": "$(LR)/$(LATER)"},
        {"name": "LATER", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "token"}}},
        {"name": "TEAM", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['team']"}}},
        {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {
            "name": "MIB",
            "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}},
        },
        {"name": "PET_NPROC_PER_NODE", "value": "auto"},
        {"name": "OMP_NUM_THREADS", "value": "4"},
    ]
    main = python(SHOW, "--lr=$(LR)", "", env=env, envFrom=[{"configMapRef": {"name": "cfg"}}])
    main["resources"] = {"limits": {"memory": "1Gi"}}
    seen, args, cwd = json.loads(rig.output(main, metadata={"labels": {"team": "vision"}}))
    address = "10.244.0.2" if isolated else "127.0.0.1"
    expected = {"STEPS": "0.1/$(LATER)", "LATER": "sesame", "TEAM": "vision", "IP": address}
    expected |= {"MIB": "1024", "HOSTNAME": "p", "PET_NPROC_PER_NODE": "1", "OMP_NUM_THREADS": "4"}
    assert {name: seen[name] for name in expected} == expected
    assert (seen["PATH"], args, cwd) == (os.environ["PATH"], ["--lr=0.1", ""], str(Path.cwd()))
    assert "AWS_SECRET_ACCESS_KEY" not in seen
    assert seen["KUBECONFIG"] == os.devnull
    (changes,) = [event for event in rig.events() if event.startswith("RunningLocally")]
    assert "PET_NPROC_PER_NODE=1" in changes
    assert "sesame" not in changes
    assert ("no namespaces" in changes) != isolated


def test_an_image_is_stood_in_for(tmp_path, isolated):
    (tmp_path / "show.py").write_text(SHOW)
    image = Image(
        "trainer",
        command=[sys.executable, "/app/show.py"],
        args=["--default"],
        workdir=tmp_path,
        paths={"/app": tmp_path},
        env={"A": "/app/a"},
    )
    with pod_rig.start(local=True, images=[image], isolate_pods=isolated) as rig:
        env, args, cwd = json.loads(rig.output({"workingDir": "/workspace"}))
        path = "/app/a" if isolated else f"{tmp_path}/a"
        assert (env["A"], args, cwd) == (path, ["--default"], str(tmp_path.resolve()))
        assert json.loads(rig.output({"args": ["--own"]}, "q"))[1] == ["--own"]


def test_volumes_become_folders_that_go_with_their_pod(temporary, rig):
    rig.create("configmaps", "cfg", data={"a": "from map;", "run.sh": "#!/bin/sh\nprintf 'ran;'"})
    rig.create("secrets", "keys", stringData={"token": "from secret;"})
    volumes = [
        {"name": "cfg", "configMap": {"name": "cfg", "defaultMode": 0o755}},
        {"name": "keys", "secret": {"secretName": "keys"}},
        {"name": "work", "emptyDir": {}},
    ]
    mounts = [
        {"name": "cfg", "mountPath": "/cfg/"},
        {"name": "keys", "mountPath": "/etc/token", "subPath": "token"},
        {"name": "work", "mountPath": "/scratch"},
    ]
    init = container("init", **shell("printf 'from init;' > /scratch/b", volumeMounts=mounts))
    main = shell("/cfg/run.sh; cat /cfg/a /etc/token /scratch/b", volumeMounts=mounts)
    *texts, _ = rig.output(main, volumes=volumes, initContainers=[init]).split(";")
    assert texts == ["ran", "from map", "from secret", "from init"]
    (file,) = temporary.rglob("work/b")
    rig.delete_pod()
    assert not file.parent.exists()


def test_a_claim_is_shared_by_pods_and_goes_with_the_cluster(temporary, rig):
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    rig.create("persistentvolumeclaims", "data", spec=claim)
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    mounts = [{"name": "v", "mountPath": "/data"}]
    rig.output(shell("printf kept > /data/note", volumeMounts=mounts), volumes=volumes)
    rig.delete_pod()
    assert rig.output(shell("cat /data/note", volumeMounts=mounts), volumes=volumes) == "kept"
    (file,) = temporary.rglob("note")
    rig.fake.close()
    assert not file.parent.exists()


def test_a_new_claim_with_the_name_of_a_deleted_one_starts_empty(temporary, rig):
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    mounts = [{"name": "v", "mountPath": "/data"}]
    main = shell("ls /data; touch /data/checkpoint", volumeMounts=mounts)
    for _ in range(2):
        rig.create("persistentvolumeclaims", "data", spec=claim)
        assert rig.output(main, volumes=volumes) == ""
        (file,) = temporary.rglob("checkpoint")
        rig.delete_pod()
        rig.client.call("DELETE", f"{CORE}/persistentvolumeclaims/data")
        rig.fake.settle()
        assert not file.parent.exists()


def test_a_folder_that_stands_in_for_a_second_claim_is_noted(tmp_path):
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    main = shell("true", volumeMounts=[{"name": "v", "mountPath": "/data"}])
    with pod_rig.start(local=True, images=[Image("*", paths={"/data": tmp_path})]) as rig:
        for name in ("a", "b"):
            rig.create("persistentvolumeclaims", name, spec=claim)
        for pod, name in {"first": "a", "peer": "a", "later": "b"}.items():
            volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]
            rig.output(main, pod, volumes=volumes)
            assert ("what earlier runs left" in " ".join(rig.events(pod))) == (pod == "later")


def test_servers_on_one_port_are_each_reached_through_their_own_service(rig):
    serve = """
import os, socket, sys
with socket.create_server(("", int(sys.argv[2]))) as server:
    print("ready", flush=True)
    server.accept()[0].sendall(os.environ["HOSTNAME"].encode())
"""
    ask = """
import socket, sys
for address in sys.argv[1].partition("=")[2].split(","):
    print(socket.create_connection(address.split(":")).recv(99).decode())
"""
    for name in ("w0", "w1"):
        rig.create("services", name, spec={"selector": {"is": name}, "ports": [{"port": 5000}]})
        rig.add_pod(f"{name}-pod", python(serve, "--port", "5000"), {"labels": {"is": name}})
        assert rig.first_line(f"{name}-pod") == b"ready\n"
    assert rig.output(python(ask, "--worker_hosts=w1:5000,w0:5000")) == "w1-pod\nw0-pod\n"


def test_the_script_that_the_kubeflow_sdk_saves_does_not_overwrite_its_source(tmp_path):
    (tmp_path / "train.py").write_text("mine")
    with pod_rig.start(local=True, images=[Image("*", workdir=tmp_path)]) as rig:
        script = 'SCRIPT=generated; printf "%s" "$SCRIPT" > "train.py"; cat train.py'
        assert rig.output(shell(script)) == "generated"
    assert (tmp_path / "train.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("main", "remedy"),
    [
        ({}, "give the container a `command`, or map the image"),
        ({"args": ["--epochs=1"]}, "give the container a `command`, or map the image"),
        (shell("true", workingDir="/no/such/folder"), "name one under `images: workdir:`"),
        (shell("true", volumeMounts=[{"name": "v", "mountPath": "/nfs"}]), "map /nfs to a folder"),
    ],
)
def test_what_cannot_run_says_what_to_do(rig, main, remedy):
    rig.add_pod(main=main, volumes=[{"name": "v", "nfs": {"server": "files", "path": "/"}}])
    assert rig.state() == "waiting CreateContainerError"
    assert remedy in rig.container_status()["state"]["waiting"]["message"]


def test_a_missing_program_is_a_start_error(rig):
    rig.add_pod(main={"command": ["no-such-program"]})
    assert rig.wait_for_end() == "terminated StartError 128"
    assert 'exec: "no-such-program": No such file or directory' in rig.log()


def test_containers_beyond_the_cap_wait_their_turn():
    with pod_rig.start(local=True, max_processes=1) as rig:
        rig.add_pod("first", main=python(SLEEP))
        rig.add_pod(main=shell("true"))
        assert "raise `max_processes`" in rig.container_status()["state"]["waiting"]["message"]
        rig.delete_pod("first")
        assert rig.wait_for_end() == "terminated Completed 0"


def test_a_real_restart_keeps_the_previous_log(rig):
    script = "if [ -e /w/tried ]; then echo second; else touch /w/tried; echo first; exit 1; fi"
    main = shell(script, volumeMounts=[{"name": "w", "mountPath": "/w"}])
    volumes = [{"name": "w", "emptyDir": {}}]
    assert rig.output(main, volumes=volumes, restartPolicy="OnFailure") == "second\n"
    assert rig.log(previous="true") == "first\n"


@pytest.mark.parametrize(
    ("handler", "grace", "state"),
    [("lambda *_: exit(5)", 600, "Error 5"), ("signal.SIG_IGN", 1, "Error 137")],
)
def test_deletion_sends_sigterm_and_then_sigkill(rig, handler, grace, state):
    code = f"import signal; signal.signal(15, {handler}); {SLEEP}"
    rig.add_pod(main=python(code), metadata={"finalizers": ["example.com/hold"]})
    assert rig.first_line() == b"ready\n"
    rig.delete_pod(query=f"gracePeriodSeconds={grace}")
    assert rig.wait_for_end() == f"terminated {state}"


@linux_only
def test_a_clean_up_does_not_wait_for_a_shell_that_keeps_sigterm_from_its_child(rig):
    script = "(trap 'echo saved; exit' TERM; echo ready; sleep 600 & wait); echo done"
    rig.add_pod(main=shell(script), metadata={"finalizers": ["example.com/hold"]})
    assert rig.first_line() == b"ready\n"
    rig.delete_pod(query="gracePeriodSeconds=3600")
    assert (rig.wait_for_end(), rig.log()) == ("terminated Error 137", "ready\n")
    assert any(e.startswith("SigtermIgnored") and "kills it" in e for e in rig.events())


@linux_only
def test_a_preempted_process_without_a_handler_has_its_whole_grace_period(rig):
    rig.fake.script(outcome=Preempt(on_log="ready", after=0))
    hold = {"finalizers": ["example.com/hold"]}
    rig.add_pod(main=python(SLEEP), metadata=hold, terminationGracePeriodSeconds=2)
    assert rig.wait_for_end() == "terminated Error 137"
    assert any(e.startswith("SigtermIgnored") and "kills it" not in e for e in rig.events())


@linux_only
def test_an_init_that_waits_for_signals_is_not_taken_to_ignore_them(rig):
    code = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [15])
print("ready", flush=True)
exit(signal.sigwait([15]))
"""
    rig.add_pod(main=python(code), metadata={"finalizers": ["example.com/hold"]})
    assert rig.first_line() == b"ready\n"
    rig.delete_pod()
    assert rig.wait_for_end() == "terminated Error 15"
    assert not any(event.startswith("SigtermIgnored") for event in rig.events())


def test_a_scripted_crash_ends_a_process_that_only_reports_it(rig):
    rig.fake.script(outcome=Kill("SEGV", on_log="ready", after=0))
    rig.add_pod(main=python(f"import faulthandler; faulthandler.enable(); {SLEEP}"))
    assert rig.wait_for_end() == "terminated Error 139"
    assert "Segmentation fault" in rig.log()


@pytest.mark.parametrize(
    ("outcome", "state", "log"),
    [
        (Kill("TERM", on_log="ready", after=0), "Error 143", "ready\n"),
        (OOMKill(on_log="ready", after=0), "OOMKilled 137", "ready\n"),
        (Exit(4, after=0, log="scripted"), "Error 4", "scripted\n"),
    ],
)
def test_a_rule_disrupts_a_real_container_or_replaces_it(outcome, state, log):
    with pod_rig.start(Rule(outcome=outcome), local=True) as rig:
        rig.add_pod(main=python(SLEEP))
        assert (rig.wait_for_end(), rig.log()) == (f"terminated {state}", log)


def test_the_clock_does_not_jump_past_a_running_process(rig):
    rig.add_pod(main=python(SLEEP))
    with pytest.raises(RuntimeError, match="cannot jump"):
        rig.fake.advance("1h")
    rig.fake.end_container("default", "p", 9)
    assert rig.wait_for_end() == "terminated Error 9"
    rig.fake.advance("1h")


def test_a_long_log_is_kept_whole(rig):
    log = rig.output(python("for n in range(30_000): print('%0999d' % n)"))
    assert [int(line) for line in log.splitlines()] == list(range(30_000))


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def daemon_that_calls(listener, isolated):
    host = "host.dist-test.internal" if isolated else "127.0.0.1"
    return python(DAEMON, host, str(listener.getsockname()[1]))


def assert_dies(connection):
    with connection:
        connection.settimeout(60)
        assert connection.recv(1) == b""


@linux_only
@pytest.mark.parametrize("end", ["exit", "deletion", "close"])
def test_no_daemon_outlives_its_container(listener, isolated, end):
    with pod_rig.start(local=True, isolate_pods=isolated) as rig:
        rig.add_pod(main=daemon_that_calls(listener, isolated))
        daemon = listener.accept()[0]
        if end == "exit":
            rig.fake.script(outcome=Kill("INT", after=0))
        elif end == "deletion":
            rig.delete_pod()
        else:
            rig.fake.close()
        assert_dies(daemon)


@linux_only
def test_no_daemon_outlives_a_cluster_that_gets_sigkill(listener, tmp_path):
    main = daemon_that_calls(listener, isolated=False)
    code = f"""
from test_support import pod_rig
with pod_rig.start(local=True, isolate_pods=False) as rig:
    rig.add_pod(main={main!r})
    input()
"""
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], env=env, stdin=subprocess.PIPE) as cluster:
        daemon = listener.accept()[0]
        cluster.send_signal(signal.SIGKILL)
    assert_dies(daemon)


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_no_file_outlives_a_cluster_that_gets_sigkill(tmp_path, kill):
    (temporary := tmp_path / "tmp").mkdir()
    (temporary / "mine").write_text("kept")
    mounts = [{"name": "v", "mountPath": "/keys"}]
    main = shell(f"ln -s {temporary} /keys/link; echo ready; sleep 600", volumeMounts=mounts)
    code = f"""
from test_support import pod_rig
with pod_rig.start(local=True) as rig:
    rig.create("secrets", "keys", stringData={{"token": "sesame"}})
    rig.add_pod(main={main!r}, volumes=[{{"name": "v", "secret": {{"secretName": "keys"}}}}])
    with rig.client.open("GET", "{CORE}/pods/p/log?follow=true") as log:
        log.readline()
    print("ready", flush=True)
    input()
"""
    with subprocess.Popen(
        [sys.executable, "-c", code],
        env=command_line.environment(TMPDIR=str(temporary)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as cluster:
        cluster.stdout.readline()
        assert [file.read_text() for file in temporary.glob("*/pods/*/volumes/v/token")] == [
            "sesame"
        ]
        kill(cluster.pid, signal.SIGKILL)
    deadline = time.monotonic() + 60  # What removes them is not our child, so we cannot join it.
    while len(left := list(temporary.iterdir())) > 1 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert left == [temporary / "mine"]


def test_a_mount_shows_inside_the_one_around_it_and_the_working_folder_is_made(rig):
    rig.create("configmaps", "cfg", data={"lr": "0.1"})
    volumes = [{"name": "cfg", "configMap": {"name": "cfg"}}, {"name": "work", "emptyDir": {}}]
    mounts = [{"name": "cfg", "mountPath": "/job/cfg"}, {"name": "work", "mountPath": "/job"}]
    main = shell("cat ../cfg/lr", workingDir="/job/run", volumeMounts=mounts)
    assert rig.output(main, volumes=volumes) == "0.1"


def test_the_termination_message_is_read(rig):
    main = shell("printf 'no data' > /report/end; exit 1", terminationMessagePath="/report/end")
    rig.add_pod(main=main)
    rig.wait_for_end()
    assert rig.container_status()["state"]["terminated"]["message"] == "no data"


def test_a_kill_that_waits_for_text_that_never_comes_is_reported(rig):
    rig.fake.script(outcome=Kill(on_log="stpe 1"))
    rig.output(shell("echo step 1"))
    assert len(rig.fake.unmatched_rules) == 1


def test_a_container_over_its_memory_limit_is_killed_and_shared_pages_count_once(rig):
    code = """
import os, sys, time
data = b"x" * (int(sys.argv[1]) << 20)
for _ in range(3):
    if not os.fork():
        time.sleep(float(sys.argv[2]))
        os._exit(0)
for _ in range(3):
    os.wait()
"""
    limit = {"limits": {"memory": "64Mi"}}
    rig.add_pod("big", main=python(code, "80", "600", resources=limit))
    rig.output(python(code, "30", "0.3", resources=limit))
    assert rig.wait_for_end("big") == "terminated OOMKilled 137"


def test_without_namespaces_a_mount_path_in_a_mounted_file_is_refused(tmp_path):
    volumes = [{"name": "cfg", "configMap": {"name": "cfg"}}, {"name": "out", "emptyDir": {}}]
    mounts = [{"name": "cfg", "mountPath": "/cfg"}, {"name": "out", "mountPath": str(tmp_path)}]
    with pod_rig.start(local=True, isolate_pods=False) as rig:
        rig.create("configmaps", "cfg", data={"run.sh": f"touch {tmp_path}/checkpoint"})
        rig.add_pod(main=shell("sh /cfg/run.sh", volumeMounts=mounts), volumes=volumes)
        message = rig.container_status()["state"]["waiting"]["message"]
    assert f"/cfg/run.sh names the mount path {tmp_path}" in message
    assert not list(tmp_path.iterdir())


def test_a_failure_that_one_machine_may_have_caused_says_so(rig, isolated):
    for pod, line in (
        ("gpu", "Torch not compiled with CUDA enabled"),
        ("port", "Address already in use"),
    ):
        rig.add_pod(pod, main=shell(f"echo {line}; exit 1"))
        rig.wait_for_end(pod)
    assert any("`nccl_on_gloo: true`" in event for event in rig.events("gpu"))
    assert any("without namespaces" in event for event in rig.events("port")) != isolated


def test_a_file_that_only_the_image_has_is_pointed_out(rig):
    scratch = {"volumes": [{"name": "v", "emptyDir": {}}]}
    mounted = {"volumeMounts": [{"name": "v", "mountPath": "/no-such-volume"}]}
    cases = {
        "python": ({"command": [sys.executable, "/no-such-app/t.py"]}, "`images: paths:`"),
        "shell": (shell("cd /no-such-app && true"), "`images: paths:`"),
        "relative": ({"command": ["sh", "no-such-script.sh"]}, "`images: workdir:`"),
        "module": ({"command": [sys.executable, "-m", "no_such_app"]}, "Python has no no_such_app"),
        "program": (shell("no-such-tool --help"), "your PATH has no no-such-tool"),
        "volume": ({"command": [sys.executable, "/no-such-volume/t.py"], **mounted}, None),
        "output": (python("open('model' + '.no-such-file')"), None),
    }
    for pod, (main, _) in cases.items():
        rig.add_pod(pod, main=main, **scratch)
    for pod, (_, remedy) in cases.items():
        assert rig.wait_for_end(pod).startswith("terminated Error")
        hints = [each for each in rig.events(pod) if "pulls no image" in each]
        assert [remedy in each for each in hints] == ([True] if remedy else []), pod

"""Exec, attach and port-forward on containers that really run, with namespaces and without."""

import json
import os
import socket
import sys
from pathlib import Path
from urllib.parse import quote

import kubernetes
import pytest
from kubernetes.client import ApiException

import fake_apiserver
from fake_apiserver._node.sessions import shells
from test_support import linux_namespaces, pod_sessions
from test_support.pod_sessions import V4

IDLE = {"command": ["sleep", "600"]}


def cluster(*, isolate):
    if isolate:
        linux_namespaces.require()
    scenario = fake_apiserver.Scenario(isolate_pods=isolate)
    return fake_apiserver.FakeCluster(scenario, local=True, operator=False)


@pytest.fixture(params=[True, False], ids=["namespaces", "plain"])
def pods(request):
    with cluster(isolate=request.param) as fake:
        yield pod_sessions.Pods(fake)


@pytest.fixture
def isolated():
    with cluster(isolate=True) as fake:
        yield pod_sessions.Pods(fake)


@pytest.fixture
def plain():
    with cluster(isolate=False) as fake:
        yield pod_sessions.Pods(fake)


def read_until(session, text):
    seen = b""
    while text not in seen:
        assert session.is_open(), seen
        seen += session.read_stdout(timeout=1)
    return seen


def test_a_command_has_the_containers_variables_and_volumes(pods):
    container = {"env": [{"name": "A", "value": "b"}], **IDLE}
    container["volumeMounts"] = [{"name": "out", "mountPath": "/dist-test-out"}]
    pods.start(container, volumes=[{"name": "out", "emptyDir": {}}])
    script = "cat > /dist-test-out/a; echo $A; echo no >&2; exit 7"
    data = os.urandom(3_000_000)
    result = pods.exec("sh", "-c", script, stdin=data)
    assert (result.stdout, result.stderr, result.code) == (b"b\n", b"no\n", 7)
    assert pods.exec("cat", "/dist-test-out/a").stdout == data


def test_a_program_that_does_not_exist_has_no_exit_code(plain):
    plain.start(IDLE)
    status = plain.exec("no-such-program").status
    assert status["reason"] == "InternalError"
    assert 'exec: "no-such-program": No such file' in status["message"]


def test_input_that_is_never_read_does_not_keep_the_session(plain):
    plain.start(IDLE)
    assert plain.exec("true", stdin=bytes(100_000)).code == 0


def test_a_client_that_just_leaves_has_ended_its_input(plain, tmp_path):
    """That is how a file is sent with v4, which cannot close one stream."""
    os.mkfifo(done := tmp_path / "done")
    plain.start(IDLE)
    script = f"wc -c > {tmp_path}/size; cat {tmp_path}/size > {done}"
    with plain.connect(
        f"demo/exec?command=sh&command=-c&command={quote(script)}&stdin=1", V4
    ) as ws:
        for _ in range(50):
            ws.send_binary(bytes(1 + 20_000))
    assert int(done.read_text()) == 1_000_000


def test_a_command_ends_with_its_container(pods):
    pods.start(IDLE)
    session = pods.open(["sh", "-c", "echo up; sleep 600"])
    read_until(session, b"up")
    pods.fake.end_container("default", "demo")
    assert pod_sessions.finish(session).code == 137
    assert "container not found" in pods.exec("true").status["message"]


def test_a_terminal_has_a_size_and_takes_ctrl_c(pods):
    pods.start(IDLE)
    script = "read line; stty size; exec cat"
    session = pods.open(["sh", "-c", script], stdin=True, tty=True)
    session.write_channel(4, json.dumps({"Width": 123, "Height": 45}))
    session.write_stdin("\n")
    read_until(session, b"45 123\r\n")
    session.write_stdin("\x03")
    assert pod_sessions.finish(session).code == 130


def test_sessions_leave_no_descriptor_open(plain):
    def pipes():
        kinds = map(os.path.realpath, Path("/dev/fd").iterdir())
        return sum("pipe:" in each or "/dev/pt" in each for each in kinds)

    plain.start(IDLE)
    before = pipes()
    plain.exec("true")
    plain.exec("true", tty=True)
    plain.exec("no-such-program")
    assert pipes() == before


def attach(pods):
    return kubernetes.stream.stream(
        pods.api.connect_get_namespaced_pod_attach,
        *("demo", "default"),
        **dict.fromkeys(("stdin", "stdout", "stderr", "binary"), True),
        _preload_content=False,
    )


def test_attach_with_stdin_once(pods):
    script = "echo early; tr a-z A-Z; echo done >&2; exit 3"
    pods.start({"command": ["sh", "-c", script], "stdin": True, "stdinOnce": True})
    pods.wait_for_log(b"early")
    session = attach(pods)
    session.write_stdin("abc\n")
    session.close_channel(0)
    assert pod_sessions.finish(session)[:2] == (b"early\nABC\n", b"done\n")
    assert pods.wait("demo", "Succeeded", "Failed") == "Failed"
    pods.wait_for_log(b"ABC")


def test_without_stdin_once_clients_come_and_go(plain):
    plain.start({"command": ["sh", "-c", "echo early; cat"], "stdin": True})
    plain.wait_for_log(b"early")
    for word in (b"one\n", b"two\n"):
        session = attach(plain)
        session.write_stdin(word)
        assert read_until(session, b"\n") == word
        session.close_channel(0)
        assert pod_sessions.finish(session).code == 0


def test_port_forward_reaches_the_pods_loopback(pods):
    with socket.socket() as deaf, socket.socket() as free:
        deaf.bind(("127.0.0.1", 0))
        free.bind(("127.0.0.1", 0))
        closed, port = deaf.getsockname()[1], free.getsockname()[1]
        free.close()
        pods.start({"command": [sys.executable, "-c", pod_sessions.SHOUTING_SERVER, str(port)]})
        pods.wait_for_log(b"listening")
        forward = kubernetes.stream.portforward(
            pods.api.connect_get_namespaced_pod_portforward,
            *("demo", "default"),
            ports=f"{closed},{port}",
        )
        forward.socket(port).sendall(b"abc\n")
        assert forward.socket(port).makefile("rb").read() == b"ABC\n"
        assert "connect: connection refused" in forward.error(closed)
        forward.close()


def test_a_command_sees_only_the_containers_processes(isolated):
    isolated.start(IDLE)
    names = isolated.exec("sh", "-c", "exec cat /proc/[0-9]*/comm").stdout.split()
    assert names == [b"sleep", b"cat"]


def test_without_namespaces_a_blind_kill_is_refused(plain):
    plain.start(IDLE)
    with pytest.raises(ApiException, match="did not run `kill -0 1`"):
        plain.exec("kill", "-0", "1")
    result = plain.exec("sh", stdin=b"echo before\nkill -0 1\necho after\n")
    assert result.stdout == b"before\n"
    assert "did not run `kill -0 1`" in result.status["message"]


def test_without_namespaces_airflows_kill_reaches_its_sidecar_alone(plain):
    script = 'trap "exit 0" INT; echo up; while true; do sleep 0.1; done'
    plain.start({"name": "airflow-xcom-sidecar", "command": ["sh", "-c", script]})
    plain.wait_for_log(b"up")
    session = plain.open(["/bin/sh"], stdin=True)
    session.write_stdin("kill -2 $NOTHING\n")  # Harmless, should it get through.
    assert pod_sessions.finish(session).stderr == b""
    assert plain.wait("demo", "Succeeded", "Failed") == "Succeeded"


@pytest.mark.parametrize(
    ("command", "is_blind"),
    [
        ("sh -c kill -s TERM 1; sleep 1", True),
        ("kill -9 -1", True),
        ("kill 1 2>/dev/null\n", True),
        ("pkill python", True),
        ("ps ax | cut -c-5 | xargs kill", True),
        ("kill $(cat /run/pid)", False),
        ("kill -1 4711", False),
        ("ps ax", False),
    ],
)
def test_which_kills_are_blind(command, is_blind):
    assert shells.kills_blindly(command) == is_blind

"""Exec, attach and port-forward on simulated containers, through the `kubernetes` package."""

import json
import os
import socket

import pytest
import websocket
from kubernetes.client import ApiException

import fake_apiserver
from fake_apiserver import Exit, Hang, LoseNode, Print, PullError, Reply, Rule, Scenario
from test_support import pod_sessions, raw_client, workloads
from test_support.pod_sessions import V4, V5

SIDECAR = "airflow-xcom-sidecar"


@pytest.fixture
def fake():
    with fake_apiserver.FakeCluster(simulated_time=True, operator=False) as started:
        yield started


@pytest.fixture
def pods(fake):
    return pod_sessions.Pods(fake)


def test_a_reply_has_both_streams_and_an_exit_code(fake, pods):
    everything = bytes(range(256)) * 1000
    fake.reply("cat /out/*", stdout=everything, stderr="é\n", exit=3)
    pods.start()
    result = pods.exec("cat", "/out/model")
    assert (result.stdout, result.stderr, result.code) == (everything, "é\n".encode(), 3)
    assert pods.exec("cat", "/out/model", stdout=False).stdout == b""
    assert fake.requests[-1].code == 101


def test_an_unscripted_command_is_refused_by_name_and_does_not_run(fake, pods, tmp_path):
    fake.reply("touch")
    pods.start()
    with pytest.raises(ApiException, match=f"no reply to the command `touch {tmp_path}/a`"):
        pods.exec("touch", f"{tmp_path}/a")
    assert not list(tmp_path.iterdir())


def test_a_pattern_fits_the_script_of_a_shell_and_brackets_are_plain(fake, pods):
    fake.reply("[ -f /done ]", exit=1)
    pods.start()
    assert pods.exec("/bin/bash", "-ec", "[ -f /done ]").code == 1


def test_a_reply_is_unmatched_until_it_is_given(fake, pods):
    fake.reply("*")
    fake.reply("nvidia-smy", exit=15)
    pods.start()
    assert len(fake.unmatched_replies) == 2
    assert pods.exec("nvidia-smi").code == 0
    assert fake.unmatched_replies == [Reply("nvidia-smy", exit=15)]


def test_precedence(fake, pods):
    fake.reply("ls", stdout="side", container="side")
    fake.reply("ls", stdout="first", times=2)
    fake.reply("ls", stdout="second", times=1)
    fake.reply("ls", stdout="replaced")
    fake.reply("ls", stdout="always")
    fake.reply("ls", stdout="elsewhere", name="other")
    pods.start({}, {"name": "side"})
    asked = ["side", *["main"] * 5]
    answers = [pods.exec("ls", container=name).stdout.decode() for name in asked]
    assert answers == ["side", "first", "first", "second", "always", "always"]


def test_a_reply_can_end_the_container(fake, pods):
    fake.reply("pkill python", ends_container=143)
    pods.start()
    assert pods.exec("pkill", "python").code == 0
    assert pods.wait("demo", "Succeeded", "Failed") == "Failed"


def test_a_shell_takes_each_line_for_a_command(fake, pods):
    fake.reply("pwd", stdout="/\n")
    fake.reply("false", exit=1)
    pods.start()
    result = pods.exec("sh", stdin=b"pwd\n\npwd\nfalse")
    assert (result.stdout, result.code) == (b"/\n/\n", 1)
    assert pods.exec("sh", stdin=b"exit 4\npwd\n").code == 4
    refused = pods.exec("sh", stdin=b"pwd\nwhoami\npwd\n")
    assert refused.stdout == b"/\n"
    assert b"`whoami`" in refused.stderr
    assert "`whoami`" in refused.status["message"]


@pytest.mark.parametrize("line", ["kill -2 $(pgrep -u $(id -u) -f 'sh')", "kill -s SIGINT 1"])
def test_airflows_kill_ends_its_sidecar_alone(fake, pods, line):
    pods.start({}, {"name": SIDECAR})
    assert "no reply" in pods.exec("sh", stdin=line.encode(), container="main").status["message"]
    fake.advance("1h")
    session = pods.open(["/bin/sh"], stdin=True, container=SIDECAR)
    session.write_stdin(f"{line}\n")  # Airflow leaves the input open.
    assert pod_sessions.finish(session).stderr == b""
    assert pods.wait("demo", "Succeeded", "Failed") == "Succeeded"


def test_replies_in_a_file(tmp_path):
    path = tmp_path / "scenario.yaml"
    path.write_text("version: 1\nreplies: [{command: nvidia-smi*, stderr: no GPU, exit: 9}]")
    with fake_apiserver.FakeCluster(path, simulated_time=True, operator=False) as fake:
        pods = pod_sessions.Pods(fake)
        pods.start()
        result = pods.exec("nvidia-smi", "-L")
    assert (result.stderr, result.code) == (b"no GPU", 9)


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        ("{stdout: a}", "'command' is missing"),
        ("{command: ls, exit: }", "exit.*no value"),
        ("{command: ls, exit: 256}", "from 0 to 255"),
        ("{command: ls, times: 0}", "from 1 up"),
        ("{command: ls, stdot: a}", "stdout"),
        ("{command: ''}", "empty"),
    ],
)
def test_mistakes_in_a_file(tmp_path, reply, complaint):
    path = tmp_path / "scenario.yaml"
    path.write_text(f"version: 1\nreplies: [{reply}]")
    with pytest.raises(ValueError, match=f"scenario.yaml:2.*{complaint}"):
        fake_apiserver.FakeCluster(path)


def test_a_command_is_not_a_list():
    with pytest.raises(TypeError, match="command must be text"):
        Reply(["ls"])


def test_attach_gives_what_is_written_from_then_on_and_owns_up_to_unread_input(fake, pods):
    fake.script(outcome=Exit(3, after="2m", log=[Print("early"), Print("late", at="1m")]))
    pods.start({"stdin": True})
    with pods.connect("demo/attach?stdout=1&stdin=1") as session:
        assert session.recv() == b"\1"
        session.send_binary(b"\0hello")
        session.ping()
        session.recv_data(control_frame=True)
        fake.advance("2m")
        assert session.recv() == b"\1late\n"
        assert json.loads(session.recv()[1:])["status"] == "Success"
    events = pods.api.list_namespaced_event("default", field_selector="reason=NotModelled").items
    assert ["read no input" in event.message for event in events] == [True]


def refusal(pods, path, protocol):
    with (
        pytest.raises(websocket.WebSocketBadStatusException) as caught,
        pods.connect(path, protocol),
    ):
        pass
    return caught.value.status_code, caught.value.resp_body.decode()


@pytest.mark.parametrize("outcome", [Exit(0), PullError()])
@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("exec?command=ls&stdout=1", 'container not found ("main")'),
        ("attach?stdout=1", "container main not found in pod demo_default"),
    ],
)
def test_a_container_that_does_not_run(fake, pods, outcome, path, text):
    fake.script(outcome=outcome)
    pods.api.create_namespaced_pod("default", workloads.pod())
    fake.advance("1m")
    assert refusal(pods, f"demo/{path}", V4) == (500, text)
    with pods.connect(f"demo/{path}", V5) as session:
        assert session.recv() == b"\1"
        cause = f"unable to upgrade connection: {text}"
        assert json.loads(session.recv()[1:]) == {
            "metadata": {},
            "status": "Failure",
            "message": f"Internal error occurred: {cause}",
            "reason": "InternalError",
            "details": {"causes": [{"message": cause}]},
            "code": 500,
        }


def test_a_lost_node():
    scenario = Scenario(rules=[Rule(outcome=LoseNode())], replies=[Reply("ls")])
    with fake_apiserver.FakeCluster(scenario, simulated_time=True, operator=False) as fake:
        pods = pod_sessions.Pods(fake)
        pods.start()
        fake.advance("5s")
        code, body = refusal(pods, "demo/exec?command=ls&stdout=1", V4)
        assert (code, "error dialing backend: dial tcp" in body) == (500, True)
        assert "no route to host" in pods.exec("ls").status["message"]


def test_the_refusal_of_spdy_says_why_a_new_kubectl_uses_it(fake, pods):
    fake.script(outcome=Hang())
    fake.reply("ls")
    pods.start()
    path = "/api/v1/namespaces/default/pods/demo/exec?command=ls&stdout=1"
    upgrade = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}
    answer = raw_client.RawClient(fake.kubeconfig).request("POST", path, headers=upgrade)
    assert (answer.code, "a Role without `get`" in answer.json["message"]) == (400, True)


@pytest.mark.parametrize(
    ("path", "protocol", "complaint"),
    [
        ("portforward?ports=80", V4, "port-forward needs --local"),
        ("exec?command=ls", V4, "at least 1 of stdin, stdout, stderr"),
        ("exec?stdout=1", V4, "at least one command"),
        ("exec?command=ls&stdout=1", "base64.channel.k8s.io", "does not model WebSocket protocols"),
    ],
)
def test_requests_that_cannot_be_served(fake, pods, path, protocol, complaint):
    fake.script(outcome=Hang())
    fake.reply("ls")
    pods.start()
    code, body = refusal(pods, f"demo/{path}", protocol)
    assert (code, complaint in body) == (400, True)


def test_the_cluster_closes_under_an_open_session(fake, pods, caplog):
    pods.start()
    with pods.connect("demo/exec?command=sh&stdin=1") as session:
        session.recv()
        fake.close()
    assert not caplog.records


def test_a_closed_cluster_hangs_up_on_a_client_that_has_not_ended_tls(fake, pods):
    fake.reply("true")
    pods.start()
    with pods.connect("demo/exec?command=true&stdout=1") as session:
        while session.recv():
            pass
        fake.settle()
        fake.close()
        with socket.socket(fileno=os.dup(session.sock.fileno())) as beneath_tls:
            beneath_tls.settimeout(20)
            while beneath_tls.recv(4096):
                pass
            assert beneath_tls.recv(1) == b""

"""The command as a process: imports, signals, pipes, terminals and `dist-test cluster`."""

import json
import os
import pty
import re
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

import fake_apiserver
from dist_test._cli import main
from test_support import command_line, kubectl, raw_client, training_jobs, workloads


@pytest.fixture
def spec(tmp_path):
    path = tmp_path / "job.json"
    path.write_text(json.dumps(training_jobs.job("TFJob", {"Worker": 2})))
    return path


@pytest.fixture
def hanging():
    with fake_apiserver.FakeCluster() as fake:
        fake.script(outcome=fake_apiserver.Hang())
        yield fake


def pods_of(fake):
    return raw_client.RawClient(fake.kubeconfig).call("GET", training_jobs.path("pods"))["items"]


def test_help_loads_nothing_heavy():
    with command_line.started("run", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"}) as process:
        out, imports = process.communicate()
    assert out.startswith("Usage: dist-test run SPEC...")
    loaded = set(re.findall(r"\| +(\w+)", imports))
    assert "absl" in loaded
    assert not loaded & {"kopf", "kubernetes", "aiohttp", "fake_apiserver", "jinja2", "rich"}


@pytest.mark.parametrize(
    "command", list(map(main.PROGRAM.load, main.PROGRAM.names)), ids=lambda command: command.name
)
def test_help_names_every_flag_that_its_examples_use(command, capsys):
    assert main.PROGRAM.main(["help", command.name]) == 0
    listed = set(re.findall(r"^  (?:-\w, )?--(\w+)", capsys.readouterr().out, re.MULTILINE))
    assert listed >= set(re.findall(rf"dist-test {command.name} .*?--(\w+)", command.details))
    can_embed = command.name not in ("check", "snapshot")
    assert (listed >= {"scenario", "gang_scheduler", "assume_existing"}) == can_embed
    assert ("local" in listed) == (can_embed and command.name != "explore")  # Its time must jump.


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        ([], 2, "Commands:"),
        (["--help"], 0, "Commands:"),
        (["--version"], 0, "dist-test 0."),
        (["rnu"], 2, "did you mean 'run'?"),
        (["cluster"], 2, "give --write_kubeconfig FILE, or -- COMMAND"),
        (["cluster", "kubectl", "get"], 2, "put -- before the command"),
        (["cluster", "--", "no-such-program"], 127, "cannot run no-such-program"),
        (["cluster", "--", "sh", "-c", "exit 7", "--help"], 7, ""),
        (["cluster", "--", "sh", "-c", "kill -9 $$"], 137, ""),
    ],
)
def test_statuses(capsys, words, status, text):
    assert main.PROGRAM.main(words) == status
    assert text in "".join(capsys.readouterr())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cleans_up_and_is_no_pass(spec, hanging, number):
    junit = spec.with_name("junit.xml")
    flags = ["--kubeconfig", hanging.kubeconfig, "--junit_path", junit, "--num_trials=2"]
    with command_line.started("run", spec, *flags) as process:
        command_line.read_until(process.stderr, "running")
        # This is what a process that is killed outright would leave.
        assert len(ElementTree.parse(junit).findall(".//error")) == 2
        process.send_signal(number)
        _, err = process.communicate()
    assert process.returncode == 128 + number
    assert "Traceback" not in err
    assert pods_of(hanging) == []
    first, second = ElementTree.parse(junit).iter("testcase")
    assert first.find("error").get("message") == f"interrupted by {number.name}"
    assert second.find("skipped") is not None


def test_a_kill_during_a_hold_leaves_the_companions_log_without_its_credential(tmp_path, hanging):
    container = {"name": "db", "image": "db", "env": [{"name": "PASSWORD", "value": "hunter2"}]}
    gates = [{"conditionType": "example.com/warm"}]
    template = workloads.template(
        {"a": "b"}, "Always", containers=[container], readinessGates=gates
    )
    server = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "db"}}
    server["spec"] = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    (spec := tmp_path / "job.json").write_text(json.dumps([server, workloads.batch_job()]))
    hanging.script(image="db", outcome=fake_apiserver.Hang(log="using hunter2"))
    flags = ["--kubeconfig", hanging.kubeconfig, "--artifacts_path", tmp_path / "out"]

    def saved():
        return "".join(log.read_text() for log in tmp_path.rglob("*.log"))

    with command_line.started("run", spec, *flags) as process:
        deadline = time.monotonic() + 60
        while not saved() and time.monotonic() < deadline:
            time.sleep(0.05)
        process.kill()

    assert saved() == "using *******\n"


def test_a_cold_run_under_bazel_with_no_reader_saves_its_results(spec):
    reader, writer = os.pipe()
    os.close(reader)
    words = ["run", spec.name, "--fake", "--junit_path=junit.xml"]
    env = {"BUILD_WORKING_DIRECTORY": str(spec.parent), "PYTHONPROFILEIMPORTTIME": "1"}
    with command_line.started(*words, env=env, stdout=writer) as process:
        os.close(writer)
        _, err = process.communicate()
    assert process.returncode == 0, err
    assert "Broken" not in err
    # Start-up is most of a simulated run, and this client library would be much of that.
    assert "kopf._core" in err
    assert "kubernetes.config" not in err
    assert ElementTree.parse(spec.with_name("junit.xml")).find(".//testsuite").get("errors") == "0"


def test_a_terminal_gets_a_live_table_and_its_cursor_back(spec, hanging):
    screen, terminal = pty.openpty()
    env = {"TERM": "xterm", "CI": "", "COLUMNS": "100", "LINES": "30"}
    words = ["run", spec, "--kubeconfig", hanging.kubeconfig]
    with command_line.started(*words, env=env, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while not re.search(rb"REPLICA.*worker-1[^\n]*running", shown, re.DOTALL):
            shown += os.read(screen, 4096)
        process.terminate()
        while b"error:" not in shown:
            shown += os.read(screen, 4096)
        assert process.wait() == 128 + signal.SIGTERM
    os.close(screen)
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")


def test_cluster_runs_a_command_against_itself(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PATH", kubectl.environment(tmp_path / "none")["PATH"])
    assert main.PROGRAM.main(["cluster", "--", "kubectl", "get", "nodes", "-o", "name"]) == 0
    assert "node/" in capfd.readouterr().out


@pytest.mark.parametrize("thread", [0, 1], ids=["main thread", "another thread"])
def test_cluster_passes_a_signal_on_to_its_command(thread):
    if thread and sys.platform != "linux":
        pytest.skip("only Linux lets a signal be aimed at a thread")
    child = (
        "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM}); "
        "print('ready', flush=True); signal.alarm(200); signal.sigwait({signal.SIGTERM}); exit(9)"
    )
    with command_line.started("cluster", "--", sys.executable, "-c", child) as process:
        command_line.read_until(process.stdout, "ready")
        target = [*Path(f"/proc/{process.pid}/task").iterdir()][1].name if thread else process.pid
        os.kill(int(target), signal.SIGTERM)
        assert process.wait() == 9


TELLS_SIGNALS = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
signal.alarm(200)
print("ready", flush=True)
while True:
    got = signal.sigwaitinfo({signal.SIGINT, signal.SIGTERM})
    print(signal.Signals(got.si_signo).name, "from", got.si_pid, flush=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs sigwaitinfo")
def test_without_a_terminal_a_grandchild_gets_a_groups_signal_from_us_and_dies_with_us():
    script = ["sh", "-c", 'trap : INT TERM; "$@"; exit', "sh", sys.executable, "-c", TELLS_SIGNALS]
    with command_line.started("cluster", "--", *script, start_new_session=True) as process:
        command_line.read_until(process.stdout, "ready")
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == f"SIGINT from {process.pid}\n"
        process.terminate()
        assert process.stdout.readline() == f"SIGTERM from {process.pid}\n"
        process.kill()
        assert process.communicate(timeout=100)[0] == ""  # Whoever lives holds the pipe open.


def test_what_a_command_leaves_running_on_purpose_stays():
    script = "exec 3<&0; { read -r line <&3; echo $line; } &"
    options = {"stdin": subprocess.PIPE, "start_new_session": True}
    with command_line.started("cluster", "--", "sh", "-c", script, **options) as process:
        assert process.wait() == 0
        assert process.communicate("alive\n")[0] == "alive\n"


def test_cluster_serves_until_a_signal_and_takes_its_kubeconfig_along(tmp_path):
    path = tmp_path / "new" / "kubeconfig"
    with command_line.started("cluster", "--write-kubeconfig", path) as process:
        assert process.stdout.readline() == f"export KUBECONFIG={path}\n"
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert "default" in kubectl.run(path, "get", "namespaces").stdout
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not path.exists()


def test_cluster_spares_a_kubeconfig_that_it_did_not_write(tmp_path, capsys):
    path = tmp_path / "config"
    path.write_text("current-context: production\n")
    assert main.PROGRAM.main(["cluster", f"--write_kubeconfig={path}", "--", "true"]) == 2
    assert str(path) in capsys.readouterr().err
    assert path.read_text() == "current-context: production\n"

"""`dist-test explore` as a process. `_explore/search_test.py` tests what it finds."""

import json
import os
import re
import select
import shlex
import shutil
import signal
import sys
from xml.etree import ElementTree

import pytest

import fake_apiserver
from dist_test._cli import main
from test_support import command_line, launchers

KUBECONFIG = "clusters:\n- cluster: {server: 'https://127.0.0.1:1'}\ncontexts: []\n"
LAUNCH = """
import os, pathlib, launchers
launchers.Launcher(pathlib.Path(os.environ["KUBECONFIG"]), "poll").run()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    shutil.copyfile(launchers.__file__, work / "launchers.py")
    monkeypatch.chdir(work)
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)  # Bazel sets it, and it hides the folder.
    return work


@pytest.fixture(scope="module", autouse=True)
def loaded():
    """The workers are forked from this process, so none has to import the cluster anew."""
    with fake_apiserver.FakeCluster() as fake:
        launchers.Launcher(fake.kubeconfig, "poll").submit("train")


@pytest.fixture
def dist_test(capsys):
    def run(*words):
        return main.PROGRAM.main(list(words)), *capsys.readouterr()

    return run


def only(name):
    return ["--pairs=0", "--parallel=1", "--faults", name]


def test_a_finding_is_reported_saved_and_replayed(folder, dist_test):
    command = ["--", sys.executable, "launchers.py", "poll"]

    status, out, err = dist_test(
        "explore", *only("lost_reply"), "--parallel=2", "--artifacts_path=out", *command, "renames"
    )

    assert status == 1, err
    assert "FAILED (simulated) no_duplicate_job: It started Job train-" in out
    assert "create jobs: 201  <- lost_reply" in out
    assert "1 finding from 3 single faults" in err
    cases = ElementTree.parse(folder / "out/junit_explore.xml").iter("testcase")
    assert [case.find("failure") is not None for case in cases] == [True, False, False, False]
    assert "create jobs: 201  &lt;- lost_reply" in (folder / "out/report.html").read_text()
    replay = shlex.split(out.partition("Replay: dist-test ")[2].splitlines()[0])
    assert dist_test(*replay)[0] == 1
    assert dist_test(*replay[:-1])[0] == 0  # Without the bug.


def test_rules_are_added_and_turned_off(folder, dist_test):
    (folder / "limits.py").write_text("LONGEST = 600")
    (folder / "rules.py").write_text(
        "from limits import LONGEST\n"
        "def rule_is_quick(launch):\n    assert launch.ended_at < LONGEST, 'Too slow.'\n"
    )
    flags = ["--rules=rules.py", "--skip_rules=no_abandoned_job", "-o", "json", *only("hang")]
    flags.append("--junit_path=junit.xml")

    status, out, err = dist_test(
        "explore", *flags, "--", sys.executable, "launchers.py", "poll", "keeps_job"
    )

    (finding,) = json.loads(out)["findings"]
    assert (status, finding["rule"]) == (1, "is_quick"), err
    assert "--rules rules.py --skip_rules no_abandoned_job" in finding["replay"]
    assert "hang" in (folder / finding["scenario"]).read_text()
    # It names the line at which the launcher gave up.
    report = (folder / "junit.xml").read_text()
    assert re.search(r'File "launchers.py", line \d+, in run\n +GaveUp: train-', report)


def test_a_wait_that_an_alarm_would_end_is_no_finding(dist_test):
    program = "import signal; signal.alarm(7200)" + LAUNCH.replace(
        '"poll"', '"poll", "has_no_deadline"'
    )

    status, out, err = dist_test(
        "explore", *only("hang"), "--time_limit=5m", "--", sys.executable, "-c", program
    )

    assert status == 1
    assert "PASSED (simulated) no_endless_wait" in out
    assert "It has set an alarm" in err


def test_runs_reach_neither_the_users_files_nor_their_clusters(
    folder, tmp_path, dist_test, monkeypatch
):
    (home := tmp_path / "home/.kube").mkdir(parents=True)
    for path in (home / "config", folder / "prod.yaml"):
        path.write_text(KUBECONFIG)
    for path in (folder / "result.txt", tmp_path / "elsewhere.txt"):
        path.write_text("mine")
    program = f"""
import os, pathlib, subprocess, sys
own = open(os.environ["KUBECONFIG"]).read()
assert open("prod.yaml").read() == open(os.path.expanduser("~/.kube/config")).read() == own
assert open("result.txt").read() == "mine"
open(sys.argv[1].removeprefix("--out="), "w").write("a run's")
open({str(tmp_path / "new.txt")!r}, "w").close()
open(os.devnull, "w").close()
open("state", "x").close()
for harm in (
    lambda: open({str(home / "config")!r}),
    lambda: subprocess.run(["true", "--kubeconfig={home / "config"}"]),
    lambda: open("../elsewhere.txt", "w"),
    lambda: open("../elsewhere.txt", "a"),
    lambda: os.remove({str(tmp_path / "elsewhere.txt")!r}),
    lambda: os.replace("state", {str(folder / "result.txt")!r}),
    lambda: sys.audit("socket.connect", None, ("another.invalid", 443)),
):
    try:
        harm()
    except PermissionError:
        continue
    sys.exit("not refused")
{LAUNCH}"""
    monkeypatch.setenv("HOME", str(home.parent))
    monkeypatch.setenv("KUBECONFIG", str(home / "config"))
    command = [sys.executable, "-c", program, f"--out={folder}/result.txt"]

    status, _, err = dist_test("explore", *only("hang"), "--", *command)

    assert status == 0, err
    assert f"they are now:\n  {tmp_path}/.new.txt.simulated-" in err
    assert {path.name for path in folder.iterdir()} == {"launchers.py", "prod.yaml", "result.txt"}
    assert (folder / "result.txt").read_text() == (tmp_path / "elsewhere.txt").read_text() == "mine"


def test_a_launcher_that_is_refused_leaves_no_marker(tmp_path, dist_test):
    done = tmp_path / "done"

    status, _, err = dist_test("explore", "--", sys.executable, "-c", f"open({str(done)!r}, 'w')")

    assert (status, done.exists()) == (2, False)
    assert f"they are now:\n  {tmp_path}/.done.simulated-" in err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlasts_the_command(number, tmp_path):
    os.mkfifo(fifo := tmp_path / "alive")
    script = f"exec 3>{fifo}; sleep 1000 & echo started >&3; wait"

    with command_line.started("explore", "--", "sh", "-c", script) as process, fifo.open() as alive:
        assert alive.readline() == "started\n"
        process.send_signal(number)
        process.communicate()  # The workers hold its output too.
        assert select.select([alive], [], [], 200)[0]
        assert alive.read() == ""
    assert process.returncode == (130 if number == signal.SIGINT else -number)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ([sys.executable, "-c", "exit('no bucket')"], "Its last output:\n  no bucket"),
        ([sys.executable, "-c", "pass"], "created no job or pod"),
        (["true"], "started no Python"),
        (["no-such-launcher"], "cannot run no-such-launcher"),
    ],
)
def test_a_command_that_launches_nothing_is_an_error(command, message, dist_test):
    status, _, err = dist_test("explore", "--", *command)

    assert status == 2
    assert message in err


def test_a_command_with_no_python_does_not_have_to_sit_out_its_job(folder, dist_test):
    (folder / "long.yaml").write_text("version: 1\nrun_time: 4m")
    command = [sys.executable, "-E", "launchers.py", "watch"]

    status, _, err = dist_test(
        "explore", "--scenario=long.yaml", "--run_timeout=60s", "--", *command
    )

    assert status == 2
    assert "started no Python that could be fast-forwarded" in err


def test_a_run_in_which_python_starts_late_is_judged_with_no_time_skipped(dist_test, tmp_path):
    python, seen = shlex.quote(sys.executable), tmp_path / "seen"
    script = f"[ -e {seen} ] || {python} -E launchers.py watch; touch {seen}; {python} -c pass"

    status, _, err = dist_test("explore", "--run_timeout=60s", "--", "sh", "-c", script)

    assert status == 2
    assert "created no job or pod" in err  # Only the run that was thrown away made one.


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("python x.py", "put -- before the command"),
        ("", "give the launcher"),
        ("--skip_rules no_endles_wait -- x", "did you mean 'no_endless_wait'"),
        ("--skip_faults hangs -- x", "did you mean 'hang'"),
        ("--rules launchers.py -- x", "no function whose name starts with rule_"),
        ("--faults hangs -- x", "did you mean 'hang'"),
        ("--rules exits.py -- x", "exits.py: SystemExit: 0 (line 2)"),
        ("--rules async.py -- x", "is async"),
        ("--rules absent.py -- x", "cannot load the rules"),
        ("--replay absent.yaml -- x", "absent.yaml"),
        ("--role edit -- x", "needs --service_account"),
    ],
)
def test_bad_usage(words, message, capsys, folder):
    (folder / "exits.py").write_text("import sys\nsys.exit(0)")
    (folder / "async.py").write_text("async def rule_a(launch): pass")

    assert main.PROGRAM.main(["explore", *words.split()]) == 2
    assert message in capsys.readouterr().err

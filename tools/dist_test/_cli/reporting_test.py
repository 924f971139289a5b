"""Results replace only an earlier run's, leave none of its passes, and hold no credentials."""

import contextlib
import json
import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from dist_test._cli import commands, console, main, reporting
from dist_test._results import results
from test_support import command_line, training_jobs, workloads

JOB = training_jobs.job("TFJob", {"Worker": 1}, restart="Never")
RESULTS = ["--junit_path", "junit.xml", "--artifacts_path=out"]
FIRST_FORMAT = """<?xml version='1.0' encoding='utf-8'?>
<testsuites tests="1" failures="0" errors="0" skipped="0" time="1"><testsuite name="dist-test run" \
tests="1" errors="0" failures="0" skipped="0" time="1"><properties><property name="simulated" \
value="false" /></properties><testcase name="old" classname="a" time="1" /></testsuite></testsuites>
"""
# Python runs this at start-up. The signal comes as the named module is about to be imported.
SIGNAL_AT_IMPORT = """
import os, sys
def hook(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        os.kill(os.getpid(), {number})
sys.addaudithook(hook)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("job.yaml", json.dumps(JOB))


def save(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


def run(*words):
    return main.PROGRAM.main(["run", "job.yaml", "--fake", *words])


def passes():
    """Returns the JUnit files that hold a pass."""
    return sorted(
        str(file)
        for file in Path().rglob("*.xml")
        for case in ElementTree.parse(file).iter("testcase")
        if not {"error", "failure", "skipped"} & {child.tag for child in case}
    )


@pytest.mark.parametrize(
    "text",
    [
        'print("train")\n',
        '<testsuites><testsuite name="pytest" tests="1"><testcase /></testsuite></testsuites>',
        FIRST_FORMAT.replace('<testsuites tests="1"', '<testsuites tests="9"'),
    ],
    ids=["a script", "another tool's", "merged with others"],
)
@pytest.mark.parametrize("name", ["junit.xml", "out/junit_job.xml"])
def test_junit_replaces_no_file_of_the_users(capsys, name, text):
    mine = save(name, text)
    assert run(*RESULTS) == 2
    error = capsys.readouterr().err
    assert f"{name} exists, and dist-test did not write it" in error
    assert "Created" not in error
    assert run(*RESULTS, "--wrong") == 2
    assert mine.read_text() == text


def test_the_files_of_the_first_release_are_replaced():
    earlier = [save(name, FIRST_FORMAT) for name in ("junit.xml", "out/junit_job.xml")]
    earlier.append(save("out/job/manifest.yaml", 'name="old"'))
    save("out/job/.dist-test", "")
    assert run(*RESULTS) == 0
    assert not [file for file in earlier if 'name="old"' in file.read_text()]


def test_what_the_user_put_among_the_artifacts_stays(capsys):
    assert run(*RESULTS, "--num_trials=2") == 0
    names = ["trial-1/logs/notes.txt", "trial-2/objects.yaml", "trial-best/manifest.yaml"]
    mine = [save(f"out/job/{name}", "mine") for name in names]
    assert run(*RESULTS) == 0
    assert not list(Path("out").rglob("trial-*/logs*/*/*"))
    mine.append(save("out/job/manifest.yaml", "mine"))
    assert run(*RESULTS) == 2
    assert "did not write out/job/manifest.yaml" in capsys.readouterr().err
    assert [file.read_text() for file in mine] == ["mine"] * 4


def contents(folder):
    return {file.relative_to(folder): file.read_text() for file in Path(folder).rglob("*.log")}


def test_copied_edited_and_unlisted_logs_are_set_aside(capsys):
    logs = Path("out/job/logs")
    log = logs / "worker-0/tensorflow.0.log"
    changes = [
        lambda: shutil.copytree(log.parent, logs / "worker-1"),
        lambda: shutil.copy2(log, log.with_name("before.0.log")),
        lambda: log.write_text("with my remarks"),
        lambda: save("out/job/.dist-test", ""),  # As the first release left it.
    ]
    assert run(*RESULTS) == 0
    for number, change in enumerate(changes, 1):
        change()
        expected = contents(logs)
        if len(expected) > 1:
            del expected[log.relative_to(logs)]
        assert run(*RESULTS) == 0
        assert contents(aside := f"out/earlier-logs/job/logs-{number}") == expected
        assert f"Moved to {aside}" in capsys.readouterr().err
        assert list(logs.rglob("*.log")) == [log]


def test_no_log_is_removed_through_a_link():
    assert run(*RESULTS) == 0
    (replica := Path("out/job/logs/worker-0")).rename("kept")
    replica.symlink_to(Path("kept").absolute())
    assert run(*RESULTS) == 0
    assert contents("kept")
    assert not replica.is_symlink()


@pytest.mark.parametrize(
    "wrong", ["--tmieout=1", "--timeout=soon", "--flagfile=absent", "-", "--timeout"]
)
def test_a_wrong_command_line_leaves_no_earlier_pass(wrong):
    save("other.yaml", json.dumps(JOB))
    assert run("other.yaml", "--artifacts_path=out") == 0
    assert main.PROGRAM.main(["run", "other.yaml", "--fake", "--artifacts_path=out"]) == 0
    assert run(*RESULTS) == 0
    assert run(*RESULTS, wrong, *["-"] * (wrong == "-")) == 2
    assert passes() == ["out/junit_other.xml"]
    assert not Path("out/report.html").exists()


def test_paths_in_a_flag_file_are_voided_too():
    save("flags", "--junit-path=junit.xml\n")
    assert run("--flagfile=flags") == 0
    assert main.PROGRAM.main(["rnu", "job.yaml", "--flagfile=flags"]) == 2
    assert "unknown command" in ElementTree.parse("junit.xml").find(".//error").get("message")


@pytest.mark.parametrize("first", ["", "# For CI\r\n", "\r\n"])
def test_a_flag_file_may_have_a_byte_order_mark(first):
    Path("flags").write_text(f"{first}--junit_path=junit.xml\r\n", "utf-8-sig")
    assert run("--flagfile=flags") == 0
    assert passes() == ["junit.xml"]


def test_a_flag_file_in_another_encoding_is_named_as_the_fault(capsys):
    Path("flags").write_text("--keep", "utf-16")
    assert run("--flagfile=flags") == 2
    assert "--flagfile as UTF-8" in capsys.readouterr().err


def test_a_sweep_that_cannot_be_planned_leaves_no_earlier_pass():
    words = ["bench", "job.yaml", "--fake", "--num_trials=1", "--artifacts_path=out"]
    assert main.PROGRAM.main(words) == 0
    assert passes()
    save("job.yaml", "kind: TFJob")
    assert main.PROGRAM.main(words) == 2
    assert passes() == []


def names(pattern="*"):
    return sorted(path.name for path in Path("out").glob(pattern))


@contextlib.contextmanager
def another_command(label):
    """Stands for a command that writes to `out` all through the block, and then fails."""
    words = ["job.yaml", "--artifacts_path=out"]
    invocation = commands.parse(main.PROGRAM.load("run"), words, console.Console())
    with reporting.reported(invocation, "dist-test run", [results.Case("other", label)]):
        yield
        raise AssertionError("the other's failure")


@pytest.mark.parametrize(
    ("words", "label", "ending"),
    [
        (["run", "job.yaml"], "job", ""),
        (["bench", "job.yaml"], "job", ""),
        (["chaos", "job.yaml"], "no-loss", ""),
        (["suite", "pod_names"], "pod_names", ".tfjob"),
    ],
)
def test_commands_that_run_at_once_keep_their_own_files(capsys, words, label, ending):
    words = [*words, "--fake", "--artifacts_path=out"]
    with another_command(label):
        main.PROGRAM.main(words)
    assert f"this one's is out/junit_{label}-2.xml" in capsys.readouterr().err
    assert f"out/junit_{label}-2.xml" in passes()
    assert Path(f"out/{label}-2{ending}/diagnosis.json").exists()
    assert "s failure" not in Path("out/dist-test-report-2.html").read_text()
    for name in (f"junit_{label}.xml", "report.html"):
        assert "s failure" in Path("out", name).read_text()

    main.PROGRAM.main(words)
    assert Path(f"out/{label}{ending}/diagnosis.json").exists()
    assert names("*-2*") == names(".*") == []


def test_a_command_that_runs_meanwhile_takes_only_its_own_names():
    with another_command("other"):
        assert run("--artifacts_path=out") == 0
        assert main.PROGRAM.main(["run", "job.yaml", "--wrong", "--artifacts_path=out"]) == 2
        assert names("*.xml") == ["junit_other.xml"]
        assert run("--artifacts_path=out") == 0
    assert passes() == ["out/junit_job.xml"]


def test_the_names_of_a_killed_command_are_free():
    for number in (1, 2):
        save(f"out/.dist-test.{number}.lock", "job\n")
    assert run("--artifacts_path=out") == 0
    assert names() == ["job", "junit_job.xml", "report.html"]


def test_a_link_in_the_place_of_a_lock_is_not_written_through():
    mine = save("out/notes", "mine")
    Path("out/.dist-test.1.lock").symlink_to("notes")
    assert run("--artifacts_path=out") == 2
    assert mine.read_text() == "mine"


def test_specs_of_one_name_in_two_folders_keep_their_own_files(monkeypatch):
    assert run("--artifacts_path=out", "--expect=failed") == 1
    save("b/job.yaml", json.dumps(JOB))
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir("b")
        assert run("--artifacts_path=../out") == 0
        assert run("--artifacts_path=../out", "--wrong") == 2
        assert run("--artifacts_path=../out") == 0
    assert names("*.xml") == ["junit_job-2.xml", "junit_job.xml"]
    assert passes() == ["out/junit_job-2.xml"]

    save("out/junit_kept.xml", Path("out/junit_job-2.xml").read_text())
    Path("job.yaml").unlink()
    assert main.PROGRAM.main(["run", "b/job.yaml", "--fake", "--artifacts_path=out"]) == 0
    assert names() == ["job", "junit_job.xml", "junit_kept.xml", "report.html"]


def test_another_command_replaces_no_results_of_a_spec():
    assert run("--artifacts_path=out", "--expect=failed") == 1
    failure = Path("out/junit_job.xml").read_text()
    for words in (["bench", "job.yaml", "--num_trials=1"], ["wait", "tfjob/job"]):
        main.PROGRAM.main([*words, "--fake", "--artifacts_path=out"])
        assert Path("out/junit_job.xml").read_text() == failure


def test_a_spec_is_known_again_in_a_folder_with_any_name():
    spec = str(save("100%41 \udcff\x1b/job.yaml", json.dumps(JOB)))
    for _ in range(2):
        assert main.PROGRAM.main(["run", spec, "--fake", "--artifacts_path=out"]) == 0
    assert run("--artifacts_path=out") == 0
    assert names("*.xml") == ["junit_job-2.xml", "junit_job.xml"]


@pytest.mark.parametrize(
    "words", [["run", "link/job.yaml", "--wrong"], ["chaos", "link/job.yaml", "--scenario=absent"]]
)
def test_a_spec_is_known_again_through_a_link(words):
    Path("link").symlink_to(".")
    main.PROGRAM.main([words[0], "job.yaml", "--fake", "--artifacts_path=out"])
    assert passes()
    assert main.PROGRAM.main([*words, "--fake", "--artifacts_path=out"]) == 2
    assert passes() == []
    assert not list(Path("out").rglob("diagnosis.json"))


def test_a_failure_in_the_only_trial_removes_no_other_results():
    words = ["bench", "job.yaml", "--fake", "--num_trials=1", "--artifacts_path=out"]
    for sweep in ("replicas.worker=1", "replicas.worker=2"):
        assert main.PROGRAM.main([*words, "--sweep", sweep, "--metric=absent=(x)"]) == 1
    assert len(names("*.xml")) == len(names("*/diagnosis.json")) == 2


def test_a_wrong_command_line_leaves_no_verdict_of_a_suite():
    words = ["suite", "pod_names", "--fake", "--artifacts_path=out"]
    assert main.PROGRAM.main(words) == 0
    assert main.PROGRAM.main([*words, "--wrong"]) == 2
    assert names("*.xml") == names("*/diagnosis.json") == []


def test_a_wrong_command_line_is_told_in_a_junit_file_among_the_artifacts():
    words = ["--junit_path=out/junit_all.xml", "--artifacts_path=out"]
    assert run(*words) == 0
    assert run(*words, "--wrong") == 2
    assert "unknown flag" in Path("out/junit_all.xml").read_text()


def test_a_wrong_command_line_removes_only_its_own_files_of_the_first_release():
    for label in ("job", "other"):
        save(f"out/junit_{label}.xml", FIRST_FORMAT)
    assert run("--artifacts_path=out", "--wrong") == 2
    assert names() == ["junit_other.xml"]


def test_chaos_that_cannot_begin_leaves_no_pass_of_the_first_release():
    save("out/junit_loss-of-worker-0.xml", FIRST_FORMAT.replace("dist-test run", "dist-test chaos"))
    save("out/junit_other.xml", FIRST_FORMAT)
    assert main.PROGRAM.main(["chaos", "absent.yaml", "--fake", "--artifacts_path=out"]) == 2
    assert passes() == ["out/junit_other.xml"]


def test_a_command_that_saves_no_results_removes_none():
    assert run("--artifacts_path=out") == 0
    assert main.PROGRAM.main(["diagnose", "--artifacts_path=out"]) == 2
    assert names() == ["job", "junit_job.xml", "report.html"]


def test_a_report_that_another_tool_writes_meanwhile_stays():
    with another_command("other"):
        mine = save("out/report.html", "mine")
    assert mine.read_text() == "mine"
    assert names("*.html") == ["dist-test-report.html", "report.html"]


@pytest.mark.parametrize("wrong", ["--scenario=absent", "--wrong"])
def test_a_run_that_starts_no_job_leaves_no_earlier_verdict(wrong):
    assert run(*RESULTS, "--num_trials=2") == 0
    assert run(*RESULTS, wrong) == 2
    assert not list(Path("out").rglob("diagnosis.json"))
    assert list(Path("out").rglob("*.log"))


def test_the_report_under_its_other_name_is_neither_stale_nor_over_a_users_file():
    save("out/report.html", "mine")
    assert run(*RESULTS) == 0
    assert run(*RESULTS, "--wrong") == 2
    assert names("*.html") == ["report.html"]
    mine = save("out/dist-test-report.html", "mine")
    assert run(*RESULTS) == 2
    assert mine.read_text() == "mine"


def signalled_at_import(module, number, *words, **options):
    hook = save("hook/sitecustomize.py", SIGNAL_AT_IMPORT.format(module=module, number=int(number)))
    env = {"PYTHONPATH": f"{hook.parent.absolute()}:{command_line.environment()['PYTHONPATH']}"}
    with command_line.started(*words, env=env, **options) as process:
        out, err = process.communicate()
    assert "Traceback" not in err
    return process.returncode, out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["absl", "dist_test._cli.run"])
def test_a_signal_amid_the_imports_leaves_no_earlier_pass(module, number):
    assert run(*RESULTS) == 0
    words = ["run", "job.yaml", "--fake", "-ojson", *RESULTS]
    status, out = signalled_at_import(module, number, *words)
    assert status == json.loads(out)["exit_status"] == 128 + number
    assert passes() == []


def test_a_kill_as_the_command_loads_leaves_no_earlier_pass():
    assert run("--junit_path=junit.xml") == 0
    words = ["run", "job.yaml", "--fake", "--junit_path=junit.xml"]
    assert signalled_at_import("dist_test._cli.run", signal.SIGKILL, *words)[0] == -signal.SIGKILL
    assert passes() == []


@pytest.mark.parametrize(
    "words",
    [["--param", "hf_token=SWORDFISH", "--replicas=SWORDFISH"], ["https://a:SWORDFISH@b/c"]],
)
def test_errors_repeat_no_credential_of_the_command_line(capsys, words):
    assert run(*words) == 2
    error = capsys.readouterr().err
    assert "REDACTED" in error
    assert "SWORDFISH" not in error


def test_a_credential_in_the_name_of_a_spec_reaches_no_result(capsys):
    assert run("https://a:SWORDFISH@b/c?token=SWORDFISH2", "--output=json", *RESULTS) == 2
    saved = [f"{file}{file.read_text()}" for file in Path().rglob("*.*ml")]
    assert "SWORDFISH" not in "".join([*saved, *capsys.readouterr()])


def test_a_credential_of_the_command_line_is_not_saved_under_another_name(capsys):
    container = {"name": "main", "image": "i", "command": ["fetch", "{{ hf_token }}"]}
    save("job.yaml", json.dumps(workloads.pod(containers=[container])))
    rule = {"outcome": {"exit": 0, "log": "using hunter2hunter2"}}
    save("s.yaml", json.dumps({"version": 1, "rules": [rule]}))
    for _ in range(2):
        assert run("--scenario=s.yaml", "--param=hf_token=hunter2hunter2", *RESULTS) == 0
    saved = [file.read_text() for file in Path("out").rglob("*") if file.is_file()]
    assert "hunter2" not in "".join([*saved, *capsys.readouterr()])
    assert main.PROGRAM.main(["diagnose", "--logs=out"]) == 0


def test_a_companions_log_is_saved_without_credentials_and_replaced():
    env = [{"name": "HF_TOKEN", "value": "hunter2hunter2"}]
    companion = workloads.pod("prep", containers=[{"name": "main", "image": "i", "env": env}])
    save("job.yaml", json.dumps([companion, workloads.batch_job()]))
    rule = {"name": "prep", "outcome": {"exit": 0, "log": "using hunter2hunter2"}}
    save("s.yaml", json.dumps({"version": 1, "rules": [rule]}))
    assert run("--scenario=s.yaml", "--artifacts_path=out") == 0
    (log,) = Path("out/job/logs/companions").rglob("*.log")
    assert log.read_text() == "using **************\n"
    save("job.yaml", json.dumps(JOB))
    assert run("--artifacts_path=out") == 0
    assert not list(Path("out").rglob("companions"))


def test_a_credential_in_an_exception_reaches_no_result(capsys):
    env = [{"name": "HF_TOKEN", "value": "hunter2hunter2"}]
    job = workloads.pod(containers=[{"name": "main", "image": "i", "env": env}])
    save("job.yaml", json.dumps(job))
    rule = {"outcome": {"exit": 1, "log": "ValueError: hunter2hunter2 is refused"}}
    save("s.yaml", json.dumps({"version": 1, "rules": [rule]}))
    for command in ("run", "bench"):
        flags = ["--fake", "--scenario=s.yaml", f"--artifacts_path=out/{command}", "--output=json"]
        assert main.PROGRAM.main([command, "job.yaml", *flags]) == 1
    saved = [file.read_text() for file in Path("out").rglob("*") if file.is_file()]
    assert "hunter2" not in "".join([*saved, *capsys.readouterr()])
    assert "REDACTED is refused" in "".join(saved)

"""`dist-test run` in this process. What needs a process of its own is in main_test.py."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import fake_apiserver
from dist_test._cli import main
from test_support import raw_client, training_jobs

JOB = training_jobs.job("PyTorchJob", {"Master": 1, "Worker": 2}, restart="Never")
JUNIT = ["--junit_path", "junit.xml"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
    save("job.yaml", JOB)


def save(name, *objects):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(yaml.safe_dump_all(objects, sort_keys=False))
    return name


def scenario(outcome, role="worker"):
    rule = {"role": role, "index": 1, "outcome": outcome}
    return ["--fake", "--scenario", save("scenario.yaml", {"version": 1, "rules": [rule]})]


def run(*words):
    return main.PROGRAM.main(["run", *map(str, words)])


def cases(path="junit.xml"):
    return list(ElementTree.parse(path).iter("testcase"))


def outcomes(path="junit.xml"):
    tags = ([child.tag for child in case if "system" not in child.tag] for case in cases(path))
    return [found[0] if found else "passed" for found in tags]


def test_a_simulated_pass_says_so_everywhere(capsys):
    assert run("job.yaml", "--fake", "--junit-path=junit.xml") == 0
    output = capsys.readouterr()
    assert output.out.startswith("PASSED (simulated) job.yaml: ")
    assert "Created PyTorchJob default/demo" in output.err
    assert "\x1b" not in output.out + output.err
    (case,) = cases()
    assert (case.get("name"), case.get("classname")) == ("job.yaml", "dist-test.run.simulated")
    assert outcomes() == ["passed"]


def test_a_failure_names_the_replica_and_shows_its_log_harmlessly(capsys):
    log = "\x1b[31mloss is NaN\x1b[0m \x00 ]]> <b>\x1b]0;title\x07"
    assert run("job.yaml", *scenario({"exit": 3, "log": log}), *JUNIT) == 1
    failure = cases()[0].find("failure")
    for text in (capsys.readouterr().out, failure.text):
        assert "loss is NaN \ufffd ]]> <b>\n" in text
    assert "worker-1" in failure.get("message")
    assert "exit code 3" in failure.get("message")


@pytest.mark.parametrize("mode", ["--fake", "--local"])
def test_logs_can_be_followed(capsys, mode):
    rule = {"outcome": {"exit": 0, "after": 0, "log": "step 1"}}
    flags = ["--scenario", save("scenario.yaml", {"version": 1, "rules": [rule]})]
    assert run("job.yaml", mode, "--follow", *flags) == 0
    assert "[master-0] step 1\n" in capsys.readouterr().err


def test_a_timeout_is_a_failure_with_a_status_of_its_own():
    assert run("job.yaml", *scenario("hang"), "--timeout", "2h", *JUNIT) == 3
    assert outcomes() == ["failure"]


def test_each_spec_and_trial_is_a_case_and_a_failure_stops_no_other(capsys):
    other = save("other/job.yaml", training_jobs.job("TFJob", {"Worker": 1}))
    flags = ["--num_trials=2", "--artifacts_path=out", "-o", "json", *JUNIT]
    assert run("job.yaml", other, *scenario({"exit": 1}), *flags) == 1
    assert outcomes() == ["failure", "failure", "passed", "passed"]
    assert cases()[3].get("name") == "other/job.yaml (trial 2)"
    assert outcomes("out/junit_job-2.xml") == ["passed", "passed"]
    document = json.loads(capsys.readouterr().out)
    assert (document["exit_status"], document["simulated"]) == (1, True)
    assert [result["trial"] for result in document["results"]] == [1, 2, 1, 2]
    assert document["results"][1]["artifacts"] == "out/job/trial-2"


def test_artifacts_hold_all_but_the_values_of_secrets():
    metadata = {"name": "key", "annotations": {"copy": "hunter2"}}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
    save("job.yaml", secret | {"stringData": {"a": "hunter2"}, "data": {"b": "aHVudGVyMg=="}}, JOB)
    flags = scenario({"exit": 3, "log": "\x1b[1mraw"})
    assert run("job.yaml", *flags, "--artifacts_path", "out") == 1
    files = {path: path.read_text() for path in Path("out").rglob("*") if path.is_file()}
    assert not [path for path, text in files.items() if "hunter2" in text or "aHVudGVy" in text]
    assert "\x1b[1mraw\n" in files.values()
    saved = Path("out/job")
    assert [obj["kind"] for obj in yaml.safe_load_all(files[saved / "manifest.yaml"])] == [
        "Secret",
        "PyTorchJob",
    ]
    assert "demo-worker-1" in files[saved / "objects.yaml"]
    assert json.loads(files[saved / "events.json"])["events"]
    assert json.loads(files[saved / "diagnosis.json"])["first_failure"]["exit_code"] == 3
    assert outcomes("out/junit_job.xml") == ["failure"]


def test_artifacts_replace_an_earlier_runs_but_not_the_users_files(capsys):
    assert run("job.yaml", "--fake", "--artifacts_path=out", "--num_trials=2") == 0
    assert run("job.yaml", "--fake", "--artifacts_path=out") == 0
    assert not list(Path("out/job").glob("trial-*"))
    mine = Path(save("job/manifest.yaml", {"mine": True}))
    assert run("job.yaml", "--fake", "--artifacts_path=.") == 2
    assert "did not write" in capsys.readouterr().err
    assert mine.read_text() == "mine: true\n"


def test_a_bad_spec_stops_everything_before_it_starts(capsys):
    Path("bad.yaml").write_text("kind: TFJob\nspec: [\n")
    assert run("job.yaml", "bad.yaml", "absent.yaml", "--fake", *JUNIT) == 2
    output = capsys.readouterr()
    assert "error: bad.yaml:2: invalid YAML" in output.err
    assert "error: absent.yaml: cannot read it" in output.err
    assert "Created" not in output.err
    assert outcomes() == ["skipped", "error", "error"]


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([JOB | {"spec": JOB["spec"] | {"runPolcy": {}}}], "runPolcy"),
        ([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}], "no job"),
        ([training_jobs.job("PyTorchJob", {"Master": 2})], "must be 1"),
        ([training_jobs.job("TFJob", {"Worker": 10**6})], "limit"),
    ],
)
def test_what_the_cluster_cannot_take_is_a_bad_manifest(capsys, objects, message):
    assert run(save("job.yaml", *objects), "--fake", *JUNIT) == 2
    assert message in capsys.readouterr().err
    assert outcomes() == ["error"]


def test_a_bad_scenario_names_its_line(capsys):
    assert run("job.yaml", *scenario({"exti": 1}), *JUNIT) == 2
    assert "scenario.yaml:6: rules[0].outcome.exti: unknown key" in capsys.readouterr().err
    assert outcomes() == ["error"]


def test_a_rule_that_matches_nothing_is_no_pass(capsys):
    flags = scenario({"exit": 1}, role="wroker")
    assert run("job.yaml", *flags, *JUNIT) == 2
    assert outcomes() == ["passed", "error"]
    assert "error: the rule for role='wroker'" in capsys.readouterr().err
    assert run("job.yaml", *flags, "--allow-unmatched-rules") == 0
    assert "warning: the rule for role='wroker'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("outcome", "summary", "status"),
    [("oom_kill", "worker-1.*OOM", 0), ("oom_kill", "worker-0", 1), ("run", "", 1)],
)
def test_a_failure_can_be_expected(outcome, summary, status):
    flags = ["--expect=failed", f"--expect_summary={summary}"]
    assert run("job.yaml", *scenario(outcome), *flags) == status


def test_flags_fill_in_and_change_the_manifest():
    text = Path("job.yaml").read_text().replace("name: demo", "name: {{ name }}")
    Path("job.yaml").write_text(text)
    flags = ["--param", "name=mine", "-nlab", "--image=trainer=new:v2", "--replicas", "worker=4"]
    assert run("job.yaml", "--fake", "--artifacts_path=out", *flags) == 0
    job = yaml.safe_load(Path("out/job/manifest.yaml").read_text())
    assert (job["metadata"]["name"], job["metadata"]["namespace"]) == ("mine", "lab")
    worker = training_jobs.role_of(job, "Worker")
    assert worker["replicas"] == 4
    assert worker["template"]["spec"]["containers"][0]["image"] == "new:v2"


def test_with_no_cluster_it_suggests_the_fake_and_does_not_fall_back(capsys):
    assert run("job.yaml", "job.yaml", *JUNIT) == 4
    assert "--fake" in capsys.readouterr().err
    assert outcomes() == ["error", "skipped"]


def test_the_fake_reads_no_kubeconfig(monkeypatch):
    Path("broken").write_text("{")
    monkeypatch.setenv("KUBECONFIG", "broken")
    assert run("job.yaml", "--fake") == 0


def test_a_path_that_cannot_be_written_shows_before_the_job_starts(capsys):
    assert run("job.yaml", "--fake", "--junit_path", "job.yaml/junit.xml") == 2
    error = capsys.readouterr().err
    assert "cannot write job.yaml/junit.xml" in error
    assert "Created" not in error


def test_a_pipe_gets_one_junit_document():
    reader, writer = os.pipe()
    assert run("job.yaml", "--fake", "--num_trials=2", f"--junit_path=/dev/fd/{writer}") == 0
    os.close(writer)
    with os.fdopen(reader) as pipe:
        assert outcomes(pipe) == ["passed", "passed"]


def test_a_job_is_deleted_unless_it_is_kept(capsys):
    with fake_apiserver.FakeCluster(simulated_time=True) as fake:
        client = raw_client.RawClient(fake.kubeconfig)
        assert run("job.yaml", "--kubeconfig", fake.kubeconfig) == 0
        assert client.call("GET", training_jobs.path("pods"))["items"] == []
        assert run("job.yaml", "--kubeconfig", fake.kubeconfig, "--keep") == 0
        assert "dist-test delete pytorchjob/demo -n default" in capsys.readouterr().err
        assert run("job.yaml", "--kubeconfig", fake.kubeconfig) == 2
        assert len(client.call("GET", training_jobs.path("pods"))["items"]) == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name a manifest"),
        (["job.yaml", "--fake", "--local"], "not both"),
        (["job.yaml", "--fake", "--context=prod"], "drop --context"),
        (["job.yaml", "--scenario=s.yaml"], "add --fake or --local"),
        (["job.yaml", "--junit=j.xml"], "unknown flag --junit; did you mean --junit_path?"),
        (["job.yaml", "--timeout", "soon"], "'soon' is not a duration"),
        (["job.yaml", "--timeout", "--fake"], "--timeout needs a value"),
        (["job.yaml", "--num_trials=0"], "from 1 up"),
        (["job.yaml", "--param", "tag"], "expected KEY=VALUE"),
        (["--junit_path", "job.yaml", "other.yaml"], "would be overwritten"),
        (["job.yaml", "--keep=yes"], "--keep takes no value"),
        (["job.yaml", "--context="], "the value is empty"),
        (["job.yaml", "--output=jsno"], "did you mean 'json'?"),
        (["job.yaml", "--flagfile=absent"], "Unable to open flagfile"),
    ],
)
def test_bad_usage_is_explained(capsys, words, message):
    assert run(*words) == 2
    output = capsys.readouterr()
    assert message in output.err
    assert output.out == ""

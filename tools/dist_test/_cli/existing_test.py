"""`wait`, `logs`, `diagnose` and `delete`, on jobs that kubectl created."""

import json
from xml.etree import ElementTree

import pytest

from dist_test._cli import main
from fake_apiserver import Exit, Hang, OOMKill
from test_support import kubectl, training_jobs

pytest_plugins = ["dist_test.pytest_plugin"]


@pytest.fixture
def command(fake_cluster, capsys):
    def invoke(*words):
        status = main.PROGRAM.main(["--kubeconfig", str(fake_cluster.kubeconfig), *map(str, words)])
        output = capsys.readouterr()
        return status, output.out, output.err

    return invoke


@pytest.fixture
def create(fake_cluster):
    def through_kubectl(*objects):
        kubectl.run(
            fake_cluster.kubeconfig, "create", "-f-", stdin="".join(map(json.dumps, objects))
        )
        fake_cluster.settle()

    return through_kubectl


def tfjob(name="demo", restart="Never"):
    job = training_jobs.job("TFJob", {"Worker": 2}, restart=restart)
    return job | {"metadata": {"name": name, "labels": {"team": "ml"}}}


def pod(name):
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "trainer"}]}
    metadata = {"name": name, "labels": {"app": "bench"}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


@pytest.mark.parametrize("wrong", ["--wrong", "--context=absent"])
def test_a_wait_that_finds_nothing_voids_its_own_selectors_results(
    command, cluster, tmp_path, wrong
):
    cluster.submit(tfjob(), keep_name=True)
    flags = [f"--artifacts_path={tmp_path}"]
    assert command("wait", "-l", "team=ml", *flags)[0] == 0
    assert command("wait", "-l", "team=other", *flags, wrong)[0]
    assert (tmp_path / "junit_demo.xml").exists()
    assert command("wait", "-l", "team=ml", *flags, wrong)[0]
    assert not (tmp_path / "junit_demo.xml").exists()


def test_a_failed_job_from_wait_to_delete(fake_cluster, create, command, tmp_path):
    fake_cluster.script(role="worker", index=1, outcome=OOMKill(after="5m", log="allocating"))
    create(tfjob())
    status, out, _ = command("diagnose", "tfjob/demo")
    assert (status, out.split()[0]) == (0, "UNFINISHED")

    status, out, _ = command("wait", "tfjob", "demo", "--artifacts_path", tmp_path)
    assert status == 1
    assert "OOMKilled" in out
    assert ElementTree.parse(tmp_path / "junit_demo.xml").find(".//failure") is not None

    status, out, _ = command("diagnose", "tfjob/demo", "-o", "json")
    assert (status, json.loads(out)["first_failure"]["replica"]) == (1, "worker-1")
    assert "[worker-1] allocating\n" in command("logs", "tfjob/demo")[1]

    status, out, _ = command("delete", "tfjob/demo")
    assert status == 0
    assert "Deleted TFJob/demo" in out
    assert (
        kubectl.run(
            fake_cluster.kubeconfig,
            "get",
            "pods,services",
            "-oname",
            "-l",
            "training.kubeflow.org/job-name",
        ).stdout
        == ""
    )
    assert command("delete", "tfjob/demo")[0] == 2
    assert command("delete", "tfjob/demo", "--ignore-not-found")[0] == 0


def test_a_selector_picks_every_job_with_the_labels(fake_cluster, create, command, tmp_path):
    fake_cluster.script(job="bad", outcome=Exit(3))
    create(tfjob("bad"), tfjob("good"))
    status, out, _ = command("wait", "-l", "team=ml", "--junit_path", tmp_path / "junit.xml")
    assert status == 1
    assert out.endswith("1 passed, 1 failed (simulated)\n")
    cases = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    assert [case.get("name") for case in cases] == ["tfjob/bad", "tfjob/good"]
    assert "one job at a time" in command("logs", "-l", "team=ml")[2]


def test_too_few_pods_are_never_a_success(create, command):
    create(pod("a"), pod("b"))
    assert command("wait", "-l", "app=bench", "--count=3", "--timeout=5m")[0] == 3
    assert command("wait", "-l", "app=bench", "--count=2")[0] == 0
    assert command("wait", "-l", "app=absent", "--timeout=5m")[0] == 3
    assert command("delete", "-l", "app=bench")[1] == "Deleted Pod/a\nDeleted Pod/b\n"


def test_waits_for_a_condition_or_for_nothing_to_be_scheduled(fake_cluster, create, command):
    fake_cluster.script(job="demo", outcome=Hang())
    gated = pod("gated")
    gated["spec"]["nodeSelector"] = {"pool": "absent"}
    gated["spec"]["schedulingGates"] = [{"name": "example.com/quota"}]
    create(tfjob(), gated)
    assert command("wait", "tfjob/demo", "--for=condition=Running")[0] == 0
    assert "does not apply" in command("wait", "tfjob/demo", "--for=Running", "--run_timeout=1")[2]
    assert command("wait", "tfjob/demo", "--unscheduled_for=1m")[0] == 1
    assert command("wait", "pod/gated", "--unscheduled_for=1m")[0] == 0


def test_logs_of_one_replica_and_attempt(fake_cluster, create, command):
    attempts = [Exit(1, log="first"), Hang(log=["a", "\x1b[2Jb"])]
    fake_cluster.script(role="worker", index=1, outcome=attempts)
    create(tfjob(restart="OnFailure"))
    fake_cluster.advance("1m")
    replica = ["logs", "tfjob/demo", "--role=worker", "--index=1"]
    assert command(*replica)[1] == "a\nb\n"
    assert command(*replica, "--tail=1")[1] == "b\n"
    assert command(*replica, "-p")[1] == "first\n"


def test_followed_logs_end_with_the_job(fake_cluster, create, command):
    fake_cluster.script(role="worker", outcome=Exit(0, after="1m", log="done"))
    create(tfjob())
    status, out, _ = command("logs", "-f", "tfjob/demo")
    assert (status, sorted(out.splitlines())) == (0, ["[worker-0] done", "[worker-1] done"])


@pytest.mark.parametrize("name", ["wait", "logs", "diagnose", "delete"])
def test_a_job_must_be_named_and_exist(command, name):
    status, _, err = command(name)
    assert (status, "give KIND/NAME" in err) == (2, True)
    status, _, err = command(name, "tfjob/absent")
    assert (status, "absent" in err) == (2, True)

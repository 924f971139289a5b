"""`dist-test chaos`, from its command line."""

import json
import re
from xml.etree import ElementTree

import pytest

import dist_test
import fake_apiserver
from dist_test._cli import main
from dist_test._suites import manifests

_OUTCOMES = "simulate.dist-test.dev/outcomes"


def ten_minutes(container):
    return {_OUTCOMES: json.dumps({container: {"exit": 0, "after": "10m"}})}


@pytest.fixture
def chaos(tmp_path):
    def run(manifest, *words):
        (spec := tmp_path / "job.json").write_text(json.dumps(manifest))
        return main.PROGRAM.main(["chaos", str(spec), *map(str, words)])

    return run


def training_job(kind, replicas, **restart_policies):
    plan = manifests.JobShape(replicas, kind=kind, restart_policies=restart_policies)
    manifest = plan.manifest("train", "default", "trainer:1")
    for spec in manifest["spec"][kind.specs_field].values():
        spec["template"]["metadata"]["annotations"] = ten_minutes(kind.container)
    return manifest


def tfjob(workers=2, **restart_policies):
    return training_job(manifests.TFJOB, {"PS": 1, "Worker": workers}, **restart_policies)


def pytorchjob(**restart_policies):
    return training_job(manifests.PYTORCHJOB, {"Master": 1, "Worker": 2}, **restart_policies)


def table(capsys):
    rows = capsys.readouterr().out.partition("LOST")[2].splitlines()[1:]
    return {row[0]: row[1:] for row in (re.split(" {2,}", line) for line in rows) if len(row) > 1}


def survival(capsys):
    return {lost: cells[0] for lost, cells in table(capsys).items()}


def test_every_run_may_queue_for_as_long_as_the_flag_says(chaos, capsys, tmp_path):
    (scenario := tmp_path / "full.yaml").write_text(
        "{version: 1, queues: [{name: q, full_for: 2h}]}"
    )
    job = pytorchjob(Master="OnFailure", Worker="OnFailure")
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "q"}
    assert chaos(job, "--fake", "--scenario", scenario, "--queue_timeout", "3h") == 0
    assert survival(capsys) == {"nothing": "yes", "master-0": "yes", "worker-1": "yes"}


def test_reports_which_losses_the_job_survives(chaos, capsys, tmp_path):
    junit = tmp_path / "chaos.xml"
    assert chaos(pytorchjob(Master="OnFailure"), "--fake", "--junit_path", junit) == 1
    assert survival(capsys) == {"nothing": "yes", "master-0": "yes", "worker-1": "no"}
    cases = {case.get("name"): case for case in ElementTree.parse(junit).iter("testcase")}
    assert list(cases) == ["no loss", "loss of master-0", "loss of worker-1"]
    assert [name for name, case in cases.items() if case.find("failure") is not None] == [
        "loss of worker-1"
    ]
    failure = cases["loss of worker-1"].find("failure")
    assert "worker-1" in failure.get("message")
    assert "chaos deleted the pod train-worker-1" in failure.text


def test_a_tfjob_survives_no_deletion_whatever_its_restart_policy(chaos, capsys):
    assert chaos(tfjob(PS="OnFailure"), "--fake", "--role=ps") == 1
    assert survival(capsys) == {"nothing": "yes", "ps-0": "no"}


def test_a_late_loss_shows_in_the_time_taken(chaos, capsys):
    assert chaos(pytorchjob(Master="OnFailure"), "--fake", "--role=Master", "--after=5m") == 0
    minutes = {lost: int(cells[1].rstrip("s")) // 60 for lost, cells in table(capsys).items()}
    assert minutes == {"nothing": 10, "master-0": 15}


def test_a_seed_chooses_the_same_replicas_again(chaos, capsys):
    def lost(*words):
        chaos(tfjob(workers=3), "--fake", "--random=2", "--output=json", *words)
        out, err = capsys.readouterr()
        names = [result["name"] for result in json.loads(out)["results"]]
        return names, re.search(r"--seed (\d+)", err)[1]

    first, seed = lost()
    assert len(set(first)) == 3
    assert lost(f"--seed={seed}") == (first, seed)
    assert lost("--seed=1")[0] != lost("--seed=2")[0]


def test_a_kill_that_comes_too_late_is_no_survival(chaos, capsys):
    assert chaos(tfjob(), "--fake", "--after=1h") == 1
    assert survival(capsys) == {"nothing": "yes", "ps-0": "unknown", "worker-1": "unknown"}


def test_a_job_that_fails_by_itself_loses_nothing(chaos, capsys):
    assert chaos(tfjob(), "--fake", "--timeout=1m") == 3
    out, err = capsys.readouterr()
    assert "nothing was killed" in err
    assert "loss of" not in out


@pytest.mark.parametrize(("retries", "survived"), [(0, "no"), (1, "yes")])
def test_a_batch_job_survives_by_its_backoff_limit(chaos, capsys, retries, survived):
    pod = {"restartPolicy": "Never", "containers": [{"name": "tensorflow", "image": "trainer:1"}]}
    template = {"metadata": {"annotations": ten_minutes("tensorflow")}, "spec": pod}
    spec = {"parallelism": 2, "completions": 2, "backoffLimit": retries, "template": template}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "plain"}, "spec": spec}
    chaos(job, "--fake")
    assert list(survival(capsys).values()) == ["yes", survived]


def test_pods_that_only_look_like_the_jobs_are_left_alone(chaos):
    labels = {"job-name": "train", "replica-type": "worker", "replica-index": "9"}
    stranger = {
        "metadata": {
            "name": "train-worker-9",
            "labels": {f"training.kubeflow.org/{key}": value for key, value in labels.items()},
            "annotations": {_OUTCOMES: '{"main": "hang"}'},
        },
        "spec": {"containers": [{"name": "main", "image": "other:1"}]},
    }
    pods = "/api/v1/namespaces/default/pods"
    with (
        fake_apiserver.FakeCluster(simulated_time=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        uid = cluster.request("POST", pods, stranger)["metadata"]["uid"]
        assert chaos(tfjob(), "--kubeconfig", fake.kubeconfig, "--random=9") == 1
        (left,) = cluster.request("GET", pods)["items"]
    assert (left["metadata"]["uid"], left["status"]["phase"]) == (uid, "Running")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [(["--seed=1"], "--random"), (["--role=wroker"], "worker"), (["second.yaml"], "one manifest")],
)
def test_bad_usage(chaos, capsys, words, complaint):
    assert chaos(tfjob(), "--fake", *words) == 2
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    ("on_log", "expect_log", "survived", "end"),
    [
        ("saved", "resumed", "yes", "succeeded"),
        ("saved", "saved", "no", "no replica logged 'saved' after the loss"),
        ("svaed", "resumed", "unknown", "no replica was seen to log 'svaed'"),
    ],
)
def test_a_loss_waits_for_one_line_and_requires_another(
    chaos, capsys, tmp_path, on_log, expect_log, survived, end
):
    # The undisturbed run ends at once. The next waits to be killed, unless nothing will kill it.
    script = f"""
        cd {tmp_path}
        if [ -e checkpoint ]; then echo resumed; exit; fi
        if [ -e baseline ]; then touch checkpoint; echo saved; fi
        if [ -e baseline ] && [ {on_log} = saved ]; then sleep 600; fi
        touch baseline
    """
    container = {"name": "main", "image": "trainer:1", "command": ["sh", "-c", script]}
    spec = {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "plain"}, "spec": spec}
    chaos(job, "--local", "--on_log", on_log, "--expect_log", expect_log)
    cells = table(capsys)["pod"]
    assert cells[0] == survived
    assert end in cells[-1]


def scripted(tmp_path, *log):
    """Returns the flags for a cluster on which every replica runs for ten minutes."""
    rule = {"outcome": {"exit": 0, "after": "10m", "log": list(log)}}
    (scenario := tmp_path / "logs.yaml").write_text(json.dumps({"version": 1, "rules": [rule]}))
    return "--fake", "--role=master", f"--scenario={scenario}"


def unscripted_job():
    job = pytorchjob(Master="OnFailure")
    for spec in job["spec"]["pytorchReplicaSpecs"].values():
        del spec["template"]["metadata"]["annotations"]
    return job


SETTINGS = {"text": "epoch=3 batch=32", "times": 8}
STEPS = [{"text": f"step {n} loss 0.5", "at": f"{420 + 20 * n}s"} for n in range(8)]


@pytest.mark.parametrize(
    ("log", "words", "moment", "minutes"),
    [
        ([SETTINGS, *STEPS], [], "once master-0 has logged 4 of its 9 steps", 17),
        ([SETTINGS], [], "5m after all replicas run", 15),
        (STEPS, ["--on_log=step 7"], "once a replica logs 'step 7'", 19),
        (STEPS, ["--after=0s"], "once all replicas run", 10),
    ],
)
def test_by_default_it_strikes_halfway(chaos, capsys, tmp_path, log, words, moment, minutes):
    assert chaos(unscripted_job(), *scripted(tmp_path, *log), *words, "--output=json") == 0
    out, err = capsys.readouterr()
    assert f"Will kill master-0 {moment}\n" in err
    found = json.loads(out)["results"][1]["diagnosis"]
    assert (found["ended_at"] - found["created_at"]) // 60 == minutes


def test_steps_that_come_all_at_once_prove_nothing(chaos, capsys, tmp_path):
    buffered = [each | {"at": "9m"} for each in STEPS]
    assert chaos(unscripted_job(), *scripted(tmp_path, *buffered)) == 1
    survived, _, end = table(capsys)["master-0"]
    assert (survived, "had logged all its steps" in end) == ("unknown", True)


@pytest.mark.parametrize("flag", ["--on_log=", "--expect_log="])
def test_an_unset_variable_does_not_turn_a_check_off(chaos, capsys, flag):
    assert chaos(tfjob(), "--fake", flag) == 2
    assert "the value is empty" in capsys.readouterr().err


EARLY_STEPS = [{"text": f"step {n}", "at": f"{n if n < 3 else 500 + n}s"} for n in range(1, 5)]


@pytest.mark.parametrize(("log", "survived"), [(EARLY_STEPS, "no"), ([SETTINGS], "unknown")])
def test_a_clean_exit_on_sigterm_is_no_survival(
    chaos, capsys, tmp_path, monkeypatch, log, survived
):
    request = dist_test.Cluster.request

    def exit_cleanly(cluster, method, path, *body):
        """A simulated container cannot handle SIGTERM, so this ends it before the deletion."""
        answer = request(cluster, "GET", path)
        request(cluster, "POST", path.replace("/api/", "/dist-test/") + "/exit", {"code": 0})
        request(cluster, method, path, *body)
        return answer

    monkeypatch.setattr(dist_test.Cluster, "request", exit_cleanly)
    assert chaos(unscripted_job(), *scripted(tmp_path, *log)) == 1
    cells = table(capsys)["master-0"]
    assert (cells[0], "exited 0 when deleted" in cells[-1]) == (survived, True)

"""The flags, files and exit statuses of `dist-test suite`. _suites/ tests the cases."""

import json
import signal
import threading
from xml.etree import ElementTree

import pytest

import dist_test
import fake_apiserver
from dist_test._cli import main
from dist_test._suites import catalog
from test_support import broken_operator


def suite(*words):
    return main.PROGRAM.main(["suite", *map(str, words)])


def outcomes(path):
    cases = ElementTree.parse(path).iter("testcase")
    marks = ("failure", "error", "skipped")
    return {
        case.get("name"): next((mark for mark in marks if case.find(mark) is not None), "passed")
        for case in cases
    }


@pytest.fixture
def fake():
    with fake_apiserver.FakeCluster(simulated_time=True) as started:
        yield started


def test_lists_twelve_suites(capsys):
    assert suite("--list") == 0
    listed = capsys.readouterr().out.split()
    assert listed == [case.id for case in catalog.CASES]
    assert len({name.partition(".")[0] for name in listed}) == 12


def test_writes_one_junit_file_for_each_suite(tmp_path):
    flags = ["--num_trials=2", "--skip_tests=suspend.at_creation", f"--artifacts_path={tmp_path}"]
    assert suite("ttl", "suspend", "--fake", *flags) == 0
    assert sorted(file.name for file in tmp_path.glob("*.xml")) == [
        "junit_suspend.xml",
        "junit_ttl.xml",
    ]
    assert outcomes(tmp_path / "junit_suspend.xml") == {
        "suspend.at_creation (trial 1)": "skipped",
        "suspend.at_creation (trial 2)": "skipped",
        "suspend.while_running (trial 1)": "passed",
        "suspend.while_running (trial 2)": "passed",
    }
    assert "simulated" in (tmp_path / "junit_ttl.xml").read_text()


def test_a_failure_is_reported_and_the_rest_still_run(monkeypatch, tmp_path, capsys):
    broken_operator.install(
        monkeypatch, reads=lambda job: job["spec"]["runPolicy"].update(cleanPodPolicy="None")
    )
    assert suite("clean_pod_policy", "--fake", "--timeout=10s", "--artifacts_path", tmp_path) == 1
    assert outcomes(tmp_path / "junit_clean_pod_policy.xml") == {
        "clean_pod_policy.all": "failure",
        "clean_pod_policy.running": "failure",
        "clean_pod_policy.none": "passed",
    }
    assert "what cleanPodPolicy All leaves" in capsys.readouterr().out
    assert "ps-0" in (tmp_path / "clean_pod_policy.all" / "objects.yaml").read_text()


def test_params_name_the_jobs_and_a_namespace_that_is_removed_again(fake, tmp_path):
    params = "--params=name=pod-names-validation-tests-v1,namespace=checks,image=mine:1"
    assert (
        suite("pod_names", "--kubeconfig", fake.kubeconfig, params, "--artifacts_path", tmp_path)
        == 0
    )
    manifest = (tmp_path / "pod_names.tfjob" / "manifest.yaml").read_text()
    for text in ("name: pod-names-validation-tests-v1-", "namespace: checks", "image: mine:1"):
        assert text in manifest
    with (
        dist_test.connect(fake.kubeconfig) as cluster,
        pytest.raises(dist_test.ApiError, match="not found"),
    ):
        cluster.request("GET", "/api/v1/namespaces/checks")


def test_a_namespace_whose_reply_was_lost_is_used_and_removed(fake):
    fake.inject(fake_apiserver.ApiFault("lost_reply", verb="create", resource="namespaces"))
    assert suite("pod_names.tfjob", "--kubeconfig", fake.kubeconfig, "-n", "checks") == 0
    assert ("delete", "checks") in [(each.verb, each.name) for each in fake.requests]


def test_ksonnet_flags_say_that_they_mean_nothing(capsys):
    assert suite("invalid_job", "--fake", "--app_dir=workflows", "--tfjob_version=v1") == 0
    errors = capsys.readouterr().err
    assert "--app_dir has no meaning" in errors
    assert "--tfjob_version has no meaning" in errors


def test_a_run_that_checks_nothing_does_not_pass(capsys):
    assert suite("gang_scheduling", "distributed_training", "--fake") == 2
    shown = "".join(capsys.readouterr())
    for text in ("add --gang_scheduler", "use --local", "nothing was checked"):
        assert text in shown


def test_a_cluster_without_the_operator_is_named_once(capsys):
    with fake_apiserver.FakeCluster(operator=False) as bare:
        assert suite("--kubeconfig", bare.kubeconfig) == 2
    assert capsys.readouterr().err.count("serves no TFJobs") == 1


def test_an_image_that_cannot_be_had_fails_early(fake, capsys):
    began = fake.now()
    words = ("ttl", "--kubeconfig", fake.kubeconfig, "--params=image=No/Such:1:2", "-o=json")
    assert suite(*words, "--timeout=1h") == 1
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert result["diagnosis"]["verdict"] == "stuck"
    assert (fake.now() - began).total_seconds() < 600


def test_an_interrupt_removes_the_jobs_of_all_cases(monkeypatch, tmp_path):
    signalled = threading.Event()

    def interrupt_once(job):
        job["spec"]["runPolicy"]["suspend"] = True  # So that no case can end by itself.
        if not signalled.is_set():
            signalled.set()
            signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)

    broken_operator.install(monkeypatch, reads=interrupt_once)
    junit = tmp_path / "junit.xml"
    with fake_apiserver.FakeCluster() as fake, dist_test.connect(fake.kubeconfig) as cluster:
        assert suite("--kubeconfig", fake.kubeconfig, "--junit_path", junit) == 128 + signal.SIGTERM
        assert not cluster.jobs()
    assert set(outcomes(junit).values()) == {"error", "skipped"}


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["tll"], "ttl"),
        (["suspend.at_creaton"], "suspend.at_creation"),
        (["--skip_tests=simple"], "is no suite"),
        (["ttl", "--skip_tests=ttl"], "no case to run"),
        (["--params=imgae=x"], "image"),
        (["--params=name=Upper"], "a name is"),
        (["--params=namespace=feature/x"], "a namespace is"),
        (["--params=name"], "KEY=VALUE"),
        (["--params=namespace=a", "-n", "b"], "different namespaces"),
    ],
)
def test_bad_usage(capsys, words, complaint):
    assert suite("--fake", *words) == 2
    assert complaint in capsys.readouterr().err

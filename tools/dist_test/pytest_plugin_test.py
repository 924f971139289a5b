"""Runs users' test files through pytest. A second embedded cluster stands in for a real one."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import kubernetes
import pytest

import fake_apiserver
from dist_test._fixtures import failure_report
from test_support import command_line, kubectl, raw_client, training_jobs, workloads

pytest_plugins = ["dist_test.pytest_plugin", "pytester"]

HEADER = f"""
import pytest, dist_test
from fake_apiserver import Exit
JOB = {training_jobs.job("TFJob", {"Worker": 2})!r}
"""


@pytest.fixture
def run(pytester):
    def run_file(source, *options):
        slow_import = "import kubernetes\n" if "kubernetes." in source else ""
        pytester.makepyfile(user_test=slow_import + HEADER + textwrap.dedent(source))
        command = [*command_line.PYTEST, "-p", "dist_test.pytest_plugin", "-rs", *options]
        env = command_line.environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", COLUMNS="200")
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        return done.stdout + done.stderr

    return run_file


def test_the_plugin_costs_other_suites_no_heavy_import():
    heavy = "{'aiohttp', 'kubernetes', 'kopf', 'fake_apiserver', 'yaml', 'absl', 'jinja2'}"
    script = f"import sys, dist_test.pytest_plugin; print({heavy} & set(sys.modules))"
    loaded = subprocess.check_output([sys.executable, "-c", script], env=command_line.environment())
    assert loaded == b"set()\n"


def test_the_collector_is_tuned_only_for_tests_that_have_a_cluster(run):
    source = """
        import gc
        OWN = gc.get_threshold()
        def test_with(cluster): assert gc.get_threshold()[0] > OWN[0]
        def test_without(): assert gc.get_threshold() == OWN
    """
    assert "2 passed" in run(source)


@pytest.mark.parametrize("again", [False, True])
def test_each_test_has_a_new_cluster_in_simulated_time(cluster, fake_cluster, again):
    fake_cluster.script(role="worker", outcome=fake_apiserver.Exit(0, after="1h", log="done"))
    began = cluster.now()
    job = cluster.submit(training_jobs.job("TFJob", {"Worker": 1}))
    job.wait(timeout="2h")
    assert job.logs("worker", 0) == "done\n"
    assert cluster.now() - began >= 3600


def test_kubeconfig_redirects_every_way_of_finding_a_cluster(kubeconfig, cluster):
    assert kubernetes.client.Configuration.get_default_copy().host == cluster.server
    assert kubernetes.config.new_client_from_config().configuration.host == cluster.server
    assert os.environ["KUBECONFIG"] == str(kubeconfig)
    kubernetes.config.load_incluster_config(in_a_pod := kubernetes.client.Configuration())
    assert in_a_pod.host == cluster.server
    # Nothing here makes time jump, so the pod can only finish in wall time.
    kubectl.run(kubeconfig, "run", "once", "--image=trainer", "--restart=Never")
    kubectl.run(
        kubeconfig, "wait", "pod/once", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=100s"
    )


def test_reports_of_failed_tests_under_xdist(run, pytester):
    pytester.makefile(
        ".yaml", crash="version: 1\nrules: [{index: 1, outcome: {exit: 3, log: boom}}]"
    )
    pytester.makefile(".yaml", typo="version: 1\nrulez: []")
    source = """
        @pytest.mark.fake_cluster("crash.yaml")
        def test_own_client(cluster, fake_cluster):
            cluster.request("POST", "/apis/kubeflow.org/v1/namespaces/default/tfjobs", JOB)
            fake_cluster.advance("1m")
            assert 1 == 2

        def test_unmatched(cluster, fake_cluster):
            fake_cluster.script(role="wroker", outcome=Exit(1))
            cluster.submit(JOB).wait()

        def test_unused_reply(fake_cluster):
            fake_cluster.reply("nvidia-smi", exit=15)

        @pytest.mark.fake_cluster(allow_unmatched_rules=True)
        def test_allowed(fake_cluster):
            fake_cluster.script(role="wroker", outcome=Exit(1))

        @pytest.mark.fake_cluster("typo.yaml")
        def test_bad_scenario(cluster):
            pass

        def test_redirected(kubeconfig):
            pass

        def test_restored():
            assert "dist-test" not in kubernetes.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION
            assert "127.0.0.1" not in kubernetes.client.Configuration.get_default_copy().host
    """
    output = run(source, "-p", "xdist", "-n1", "--junitxml=junit.xml", "--dist-test-artifacts=out")
    assert "3 failed, 3 passed, 1 error" in output
    assert "dist-test: 5 tests ran on simulated containers" in output
    cases = {case.get("name"): case for case in ElementTree.parse("junit.xml").iter("testcase")}
    for text in ("dist-test diagnosis", "worker-1", "exit code 3", "boom"):
        assert text in cases["test_own_client"].findtext("failure")
    assert "role='wroker' matched no container" in cases["test_unmatched"].findtext("failure")
    assert "`nvidia-smi` answered no command" in cases["test_unused_reply"].findtext("failure")
    assert "typo.yaml:2: rulez: unknown key" in cases["test_bad_scenario"].findtext("error")
    assert cases["test_allowed"].find(".//property").get("value") == "simulated"
    assert list(pytester.path.glob("out/*test_own_client/tfjob-demo/diagnosis.json"))


def test_further_kinds_are_known_to_the_cluster_and_to_the_report(run):
    source = """
        @pytest.fixture
        def dist_test_kinds(dist_test_kinds):
            return [*dist_test_kinds, dist_test.JobKind("example.com/v1", "Sweep", failed="Broken")]

        def test_sweep(cluster):
            schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
            version = {"name": "v1", "served": True, "storage": True}
            spec = {
                "group": "example.com",
                "scope": "Namespaced",
                "names": {"kind": "Sweep", "plural": "sweeps"},
                "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
            }
            crd = {"metadata": {"name": "sweeps.example.com"}, "spec": spec}
            cluster.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
            broken = {"type": "Broken", "status": "True", "message": "out of trials"}
            sweep = {"apiVersion": "example.com/v1", "kind": "Sweep", "metadata": {"name": "lr"}}
            sweep["status"] = {"conditions": [broken]}
            cluster.request("POST", "/apis/example.com/v1/namespaces/default/sweeps", sweep)
            assert cluster.job("sweep/lr").kind == "another"
    """
    output = run(source)
    assert "assert 'Sweep' == 'another'" in output
    assert "out of trials" in output.partition("dist-test diagnosis")[2]


def test_a_real_cluster_lends_each_test_a_namespace(run, pytester):
    source = """
        def test_isolated(cluster, kubeconfig):
            assert cluster.namespace.startswith("dist-test-isolated-")
            job = cluster.submit({**JOB, "metadata": {"name": "demo", "namespace": "kubeflow"}})
            assert job.namespace == cluster.namespace
            contexts, current = kubernetes.config.list_kube_config_contexts()
            assert [one["context"]["namespace"] for one in contexts] == [cluster.namespace]
            assert kubernetes.client.Configuration.get_default_copy().host == cluster.server

        def test_kept(cluster):
            assert 1 == 2

        def test_scripted(fake_cluster):
            pass

        @pytest.mark.fake_cluster(gang_scheduler="volcano")
        def test_marked(cluster):
            pass
    """
    with fake_apiserver.FakeCluster() as real:
        config = json.loads(real.kubeconfig.read_text())
        context, config["current-context"] = config["current-context"], "production"
        config["contexts"].append({"name": "production", "context": {"cluster": "absent"}})
        pytester.makefile(".json", config=json.dumps(config))
        options = ["--dist-test-kubeconfig=config.json", f"--dist-test-context={context}"]
        output = run(source, *options, "--dist-test-keep")
        real.settle()
        listed = raw_client.RawClient(real.kubeconfig).call("GET", "/api/v1/namespaces")["items"]
    assert "1 failed, 1 passed, 2 skipped" in output
    (kept,) = [
        one["metadata"]["name"]
        for one in listed
        if one["metadata"]["name"].startswith("dist-test") and one["status"]["phase"] == "Active"
    ]
    assert f"The namespace {kept} is kept." in output
    assert kept.startswith("dist-test-kept-")


def test_sigterm_removes_the_tests_jobs_and_namespace_from_a_real_cluster(run):
    source = """
        import signal
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

        def test_cancelled(cluster):
            cluster.submit(JOB, name="plain")
            with cluster.submit(JOB):
                signal.raise_signal(signal.SIGTERM)

        def test_next(cluster):
            pass
    """
    with fake_apiserver.FakeCluster() as real:
        run(source, f"--dist-test-kubeconfig={real.kubeconfig}")
        deleted = [each.name for each in real.requests if each.verb == "delete"]
    assert [name[:19] for name in deleted] == ["demo", "plain", "dist-test-cancelled"]


def test_no_namespace_outlasts_a_lost_reply_a_closed_connection_or_an_early_signal(run):
    source = """
        import signal
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

        def test_closes(cluster):
            with cluster:
                cluster.submit(JOB)

        @pytest.fixture
        def signalled(monkeypatch):
            send = dist_test.Cluster.request
            def send_and_signal(cluster, method, *rest):
                answer = send(cluster, method, *rest)
                if method == "POST":
                    signal.raise_signal(signal.SIGTERM)
                return answer
            monkeypatch.setattr(dist_test.Cluster, "request", send_and_signal)

        def test_early(signalled, cluster):
            pass
    """
    with fake_apiserver.FakeCluster() as real:
        real.inject(fake_apiserver.ApiFault("lost_reply", verb="create", resource="namespaces"))
        run(source, f"--dist-test-kubeconfig={real.kubeconfig}")
        deleted = [each.name for each in real.requests if each.verb == "delete"]
    assert [name.split("-")[2] for name in deleted] == ["closes", "early"]


def test_every_test_gets_a_kubeconfig_that_came_through_a_pipe(run, tmp_path):
    source = """
        def test_one(kubeconfig): pass
        def test_two(cluster): pass
    """
    os.mkfifo(pipe := tmp_path / "pipe")
    with (
        fake_apiserver.FakeCluster() as real,
        subprocess.Popen(["cp", real.kubeconfig, pipe]) as writer,
    ):
        output = run(source, f"--dist-test-kubeconfig={pipe}")
        writer.kill()
    assert "2 passed" in output


def test_fast_forward_ends_endless_waits_and_leaves_pytest_in_real_time(run):
    output = run(
        """
        import asyncio, threading, time
        BEGAN = time.time()

        @pytest.fixture
        def slow(kubeconfig):
            time.sleep(3600)
            yield
            time.sleep(3600)

        @pytest.mark.timeout(200, method="thread", func_only=True)
        def test_passes(slow, fast_forward):
            time.sleep(86400)

        def test_asked_for_late(kubeconfig, request):
            request.getfixturevalue("fast_forward")
            time.sleep(86400)

        @pytest.mark.fake_cluster(time_limit="2h")
        def test_swallows(fast_forward):
            try:
                asyncio.run(asyncio.sleep(86400))
            except BaseException:
                pass

        @pytest.mark.timeout(0.2, func_only=True)
        def test_times_out(fast_forward):
            threading.Event().wait()

        @pytest.mark.fake_cluster(local=True)
        def test_real_processes_keep_real_time(fast_forward):
            assert time.sleep.__self__ is time
            assert time.time() - BEGAN < 3600
        """,
        *("-p", "pytest_timeout", "-rf", "--durations=0"),
    )
    assert "2 failed, 3 passed" in output
    assert "test_swallows - Failed: The code under test still waits after 2 h" in output
    assert "test_times_out - Failed: Timeout" in output
    assert "86400.00s" not in output


def test_fast_forward_ends_a_loop_that_catches_everything(run):
    source = """
        import sys, threading, time
        pytestmark = pytest.mark.fake_cluster(time_limit="2h")
        LOCK, TRACER = threading.Lock(), sys.gettrace()

        def poll():
            while True:
                try:
                    with LOCK:
                        time.sleep(600)
                except:
                    pass

        def test_loop(fast_forward):
            poll()

        def test_nested(fast_forward):
            for _ in range(2):
                try:
                    poll()
                except:
                    pass

        def test_nothing_is_left():
            assert (LOCK.locked(), sys.gettrace()) == (False, TRACER)
    """
    output = run(source, "-rf")
    assert "2 failed, 1 passed" in output
    assert "test_loop - Failed: The code under test still waits after" in output
    assert output.count("dist-test: The code under test still waits after 2 h") == 1


@pytest.mark.fake_cluster(service_account="ml/app", role="view")
def test_the_code_under_test_has_the_accounts_rights_and_the_test_all(kubeconfig, cluster):
    secrets = "/api/v1/namespaces/ml/secrets"
    cluster.request("POST", secrets, {"metadata": {"name": "a"}})
    for load in (kubernetes.config.load_kube_config, kubernetes.config.load_incluster_config):
        load()
        api = kubernetes.client.CoreV1Api()
        assert api.list_namespaced_pod("ml").items == []
        with pytest.raises(kubernetes.client.ApiException, match="serviceaccount:ml:app"):
            api.list_namespaced_secret("ml")
    assert Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace").read_text() == "ml"


def test_reports_about_accounts_under_xdist(run):
    source = """
        import subprocess, sys

        def test_one(kubeconfig, cluster):
            cluster.request("GET", "/api/v1/nodes")
            kubernetes.client.CoreV1Api().list_namespaced_pod("default")

        def test_in_a_child(kubeconfig):
            subprocess.check_call([sys.executable, "-c", "import kubernetes as k; "
                "k.config.load_incluster_config(); "
                "k.client.CoreV1Api().list_namespaced_secret('default')"])

        def test_outside_the_fixture():
            with pytest.raises(kubernetes.config.ConfigException):
                kubernetes.config.load_incluster_config()

        @pytest.fixture
        def tidy(kubeconfig):
            yield
            with pytest.raises(kubernetes.client.ApiException):
                kubernetes.client.CoreV1Api().delete_namespaced_service("a", "default")

        @pytest.mark.fake_cluster(service_account="app")
        def test_refused(tidy):
            kubernetes.client.CoreV1Api().list_namespaced_event("default")

        @pytest.mark.fake_cluster(service_account="app")
        def test_only_as_admin(cluster):
            pass

        @pytest.mark.fake_cluster(role="edit")
        def test_no_account(kubeconfig):
            pass
    """
    output = run(source, "-p", "xdist", "-n1", "--dist-test-least-role")
    assert "2 failed, 3 passed, 1 error" in output
    assert "default:app were forbidden:\n  list events in default" in output
    assert "Nothing ran as the test's service_account" in output
    assert "fake_cluster(role=...) needs a service_account" in output
    assert "resources: [pods, secrets]" in output
    assert "resources: [events]" in output
    assert "resources: [services]\n  verbs: [delete]" in output
    assert "nodes" not in output.partition("least roles")[2]


@pytest.mark.fake_cluster(service_account="app", role="edit")
def test_an_account_is_fast_forwarded_too(fake_cluster, fast_forward):
    fake_cluster.script(outcome=fake_apiserver.Exit(0, after="2h"))
    kubernetes.config.load_incluster_config()
    api = kubernetes.client.CoreV1Api()
    api.create_namespaced_pod("default", workloads.pod())
    events = kubernetes.watch.Watch().stream(
        api.list_namespaced_pod, "default", timeout_seconds=9000
    )
    assert [event["object"].status.phase for event in events][-1] == "Succeeded"
    assert {each.user for each in fake_cluster.requests} == {"system:serviceaccount:default:app"}


def test_an_account_that_makes_no_request_fails_the_test(run):
    source = """
        @pytest.mark.fake_cluster(service_account="app")
        def test_as_admin(fake_cluster, fast_forward):
            admin = kubernetes.config.new_client_from_config(str(fake_cluster.kubeconfig))
            kubernetes.client.CoreV1Api(admin).list_namespaced_pod("default")

        @pytest.mark.fake_cluster(service_account="app")
        def test_needs_no_right(kubeconfig):
            kubernetes.client.VersionApi().get_code()

        def test_names_no_account(kubeconfig):
            pass
    """
    output = run(source, "-rf", "--dist-test-least-role")
    assert "1 failed, 2 passed" in output
    assert "test_as_admin - Failed: Nothing ran as the test's service_account" in output


def test_mistakes_in_the_marker_are_named(run):
    source = """
        pytestmark = pytest.mark.fake_cluster(time_limit="9h")

        @pytest.mark.fake_cluster(service_acount="app")
        def test_misspelt(fake_cluster):
            pass

        @pytest.mark.fake_cluster(time_limit="1h")
        def test_idle_limit(fake_cluster):
            pass

        def test_the_modules_limit_is_for_others(fake_cluster):
            pass
    """
    output = run(source, "-rf")
    assert "1 failed, 1 passed, 1 error" in output
    assert "no argument 'service_acount'; did you mean 'service_account'?" in output
    assert "test_idle_limit - Failed: fake_cluster(time_limit=...) needs the fixture" in output


def test_no_scenario_of_the_marker_is_dropped(run):
    source = """
        from fake_apiserver import Scenario
        pytestmark = pytest.mark.fake_cluster(Scenario())

        @pytest.mark.fake_cluster(Scenario(), Scenario(seed=1))
        def test_two(cluster): pass

        @pytest.mark.fake_cluster({"version": 1})
        def test_dict(cluster): pass

        @pytest.mark.fake_cluster(gang_scheduler="volcan")
        def test_misspelt(cluster): pass

        @pytest.mark.fake_cluster(Scenario())
        def test_forgot(): pass

        @pytest.mark.fake_cluster(Scenario())
        def test_asks_late(request): request.getfixturevalue("cluster")

        def test_the_modules_scenario_is_for_others(): pass
    """
    output = run(source, "-rfE")
    assert "1 failed, 2 passed, 3 errors" in output
    assert "test_two - Failed: The marker fake_cluster takes one scenario" in output
    assert "test_dict - Failed: scenario must be a Scenario or the path of a file" in output
    assert "test_misspelt - Failed: gang_scheduler must be" in output
    assert "test_forgot - Failed: The test has a scenario, but used no embedded cluster" in output


def test_names_that_differ_only_in_signs_get_folders_of_their_own():
    tests = ["a.py::test[<2]", "a.py::test[>2]", "a.py::test[3]"]
    names = [failure_report.folder_name(test, tests) for test in tests]
    assert len(set(names)) == 3
    assert names[2] == "a.py_test_3"

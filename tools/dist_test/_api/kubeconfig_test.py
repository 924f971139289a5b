import base64
import gc
import json
import os
import socket
import subprocess
import sys

import pytest
import yaml

import dist_test
from fake_apiserver import ApiFault
from test_support import workloads

pytest_plugins = ["dist_test.pytest_plugin"]

NAMESPACE = "/api/v1/namespaces/default"


@pytest.fixture(autouse=True)
def _no_cluster_of_the_users(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture
def config(fake_cluster):
    return yaml.safe_load(fake_cluster.kubeconfig.read_text())


def saved(config, path):
    path.write_text(json.dumps(config))
    return path


def test_a_plain_kubeconfig_needs_no_kubernetes_package(fake_cluster):
    script = (
        "import sys, dist_test; assert 'aiohttp' not in sys.modules; "
        "print(dist_test.connect(sys.argv[1]).mode, 'kubernetes' in sys.modules)"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-W", "error", "-c", script, fake_cluster.kubeconfig]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (finished.stdout, finished.stderr) == ("simulated False\n", "")


def test_only_the_embedded_clusters_own_kubeconfig_leads_to_its_socket(fake_cluster, tmp_path):
    def address_used(kubeconfig):
        with dist_test.connect(kubeconfig) as cluster:
            return cluster.request("GET", "/api")["serverAddressByClientCIDRs"][0]["serverAddress"]

    assert address_used(fake_cluster.kubeconfig) == "localhost"
    fake_cluster.write_kubeconfig(copy := tmp_path / "config")
    assert address_used(copy).startswith("127.0.0.1:")
    (real,) = fake_cluster.kubeconfig.parent.glob("*.sock")
    (tmp_path / real.name).symlink_to(real)
    assert address_used(copy).startswith("127.0.0.1:")


def test_the_socket_demands_the_token_too(fake_cluster, config):
    config["users"][0]["user"]["token"] = "guessed"
    with (
        dist_test.connect(saved(config, fake_cluster.kubeconfig)) as cluster,
        pytest.raises(dist_test.ClusterError, match="401"),
    ):
        cluster.request("GET", NAMESPACE)


def test_files_are_merged_as_kubectl_does(config, tmp_path, monkeypatch):
    context = {**config["contexts"][0]["context"], "namespace": "lab"}
    first = {"current-context": "mine", "contexts": [{"name": "mine", "context": context}]}
    files = [saved(first, tmp_path / "a"), tmp_path / "absent", saved(config, tmp_path / "b")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    with dist_test.connect() as cluster:
        assert (cluster.namespace, cluster.mode) == ("lab", "simulated")
    with pytest.raises(dist_test.ClusterError, match="did you mean 'mine'"):
        dist_test.connect(context="mien")


def test_a_named_file_is_the_only_source(fake_cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(fake_cluster.kubeconfig))
    with pytest.raises(dist_test.ClusterError, match="Cannot read the kubeconfig"):
        dist_test.connect(tmp_path / "absent")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "No cluster is configured.*--fake"),
        ("", "no current context.*--fake"),
        ("[1]", "no current context"),
        ("users: [{token: hush", r"config:\d: the kubeconfig is not valid YAML$"),
        ("current-context: a\ncontexts: [{name: a}]", "leads to no server"),
    ],
)
def test_an_unusable_configuration_says_why(tmp_path, text, words):
    if text is not None:
        (tmp_path / ".kube").mkdir()
        (tmp_path / ".kube/config").write_text(text)
    with pytest.raises(dist_test.ClusterError, match=words):
        dist_test.connect()


def test_a_token_that_was_rewritten_is_read_again(config, tmp_path):
    user = config["users"][0]["user"]
    good, user["token"] = user["token"], "stale"
    with dist_test.connect(saved(config, tmp_path / "config")) as cluster:
        user["token"] = good
        saved(config, tmp_path / "config")
        assert cluster.request("GET", NAMESPACE)["kind"] == "Namespace"


def test_an_exec_plugin_is_run_again_after_a_401(fake_cluster, config, tmp_path):
    version = "client.authentication.k8s.io/v1"
    answer = {"apiVersion": version, "kind": "ExecCredential", "status": config["users"][0]["user"]}
    script = f"echo run >> {tmp_path}/runs; echo '{json.dumps(answer)}'"
    plugin = {"apiVersion": version, "command": "/bin/sh", "args": ["-c", script]}
    config["users"][0]["user"] = {"exec": plugin}
    server = config["clusters"][0]["cluster"]
    (tmp_path / "ca.crt").write_bytes(base64.b64decode(server.pop("certificate-authority-data")))
    server["certificate-authority"] = "ca.crt"
    with dist_test.connect(saved(config, tmp_path / "config")) as cluster:
        cluster.request("GET", NAMESPACE)
        fake_cluster.inject(ApiFault("expired_token"))
        cluster.request("GET", NAMESPACE)
    assert (tmp_path / "runs").read_text() == "run\n" * 2


def test_a_server_that_is_not_trusted_is_refused(fake_cluster, config, tmp_path):
    del config["clusters"][0]["cluster"]["certificate-authority-data"]
    with (
        dist_test.connect(saved(config, tmp_path / "config")) as cluster,
        pytest.raises(dist_test.ClusterError, match="certificate verify failed"),
    ):
        cluster.request("GET", NAMESPACE)
    assert fake_cluster.requests == []


def test_a_server_that_is_down_is_reported_soon(config, tmp_path):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{bound.getsockname()[1]}"
        with (
            dist_test.connect(saved(config, tmp_path / "config")) as cluster,
            pytest.raises(dist_test.ClusterError, match=r"Cannot reach .*: connection refused"),
        ):
            cluster.job("tfjob/demo")


def test_closing_leaves_no_tls_connection_open(fake_cluster, tmp_path, recwarn):
    fake_cluster.write_kubeconfig(copy := tmp_path / "config")  # It leads to no Unix socket.
    gc.collect()
    recwarn.clear()
    with dist_test.connect(copy) as cluster:
        cluster.submit(workloads.batch_job()).wait()
    del cluster
    gc.collect()
    assert [str(each.message) for each in recwarn] == []


def test_a_kubernetes_api_client_can_lend_its_configuration(fake_cluster):
    from kubernetes import config

    api_client = config.new_client_from_config(str(fake_cluster.kubeconfig))
    with dist_test.connect(api_client=api_client) as cluster:
        assert cluster.request("GET", NAMESPACE)["kind"] == "Namespace"
    with pytest.raises(dist_test.UsageError, match="closed"):
        cluster.request("GET", NAMESPACE)


def test_empty_files_and_fields_are_passed_over_and_paths_start_at_their_file(
    config, tmp_path, monkeypatch
):
    (tmp_path / "users").mkdir()
    (tmp_path / "empty").touch()
    server = config["clusters"][0]["cluster"]
    server["server"] = server["server"].removeprefix("https://")
    user = config.pop("users")[0]
    (tmp_path / "users/token").write_text(user["user"]["token"] + "\n")
    user["user"] = {"tokenFile": "token", "exec": None, "token": ""}
    users = saved({"users": [user]}, tmp_path / "users/config")
    files = [tmp_path / "empty", saved(config, tmp_path / "config"), users]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    with dist_test.connect() as cluster:
        assert cluster.request("GET", NAMESPACE)["kind"] == "Namespace"


def test_an_exec_plugin_that_fails_is_named(config, tmp_path):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./absent"}
    config["users"][0]["user"] = {"exec": {**plugin, "installHint": "Ask your admin."}}
    with pytest.raises(dist_test.ClusterError, match=r"absent gave none\. Ask your admin"):
        dist_test.connect(saved(config, tmp_path / "config"))


def test_a_server_that_never_answers_is_given_up(config, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        config["clusters"][0]["cluster"]["server"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with (
            dist_test.connect(saved(config, tmp_path / "config"), patience=0) as cluster,
            pytest.raises(dist_test.ClusterError, match=r"Cannot reach .*: no answer"),
        ):
            cluster.job("tfjob/demo")

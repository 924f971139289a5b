"""Real kubectl against the embedded cluster, in simulated time."""

import copy
import json
import subprocess

import pytest

from dist_test.scripts import kubectl_util
from fake_apiserver import Exit, Hang, Quota, Scenario
from test_support import kubectl

pytest_plugins = ["dist_test.pytest_plugin"]


@pytest.fixture(autouse=True)
def pointed_at_the_fake(fake_cluster, monkeypatch):
    for name, value in kubectl.environment(fake_cluster.kubeconfig).items():
        monkeypatch.setenv(name, value)


def workload(kind, job, *, replicas=2, prefix="bench", containers=("main",), **metadata):
    labels = {"name-prefix": prefix, "job": job}
    spec = {"containers": [{"name": name, "image": "trainer"} for name in containers]}
    head = {"apiVersion": "v1", "kind": kind, "metadata": {"name": f"{prefix}-{job}", **metadata}}
    if kind == "Pod":
        head["metadata"]["labels"] = labels
        return head | {"spec": spec | {"restartPolicy": "Never"}}
    template = {"metadata": {"labels": labels}, "spec": spec}
    return head | {"spec": {"replicas": replicas, "template": template}}


WORKERS = workload("ReplicationController", "worker")
SERVER = workload("ReplicationController", "ps", replicas=1)


@pytest.fixture
def save(tmp_path):
    def write(*objects):
        (path := tmp_path / "bench.yaml").write_text("".join(map(json.dumps, objects)))
        return str(path)

    return write


def pod_names(cluster, namespace="default"):
    pods = cluster.request("GET", f"/api/v1/namespaces/{namespace}/pods")["items"]
    return [pod["metadata"]["name"] for pod in pods]


def test_a_benchmark_from_start_to_stop(fake_cluster, cluster, save, capsys):
    fake_cluster.script(role="worker", outcome=Exit(0, after="1h", log="42 img/s"))
    early = [Exit(0, after="59m", log="42 img/s"), Exit(1)]  # Only its first exit counts.
    fake_cluster.script(role="worker", name="a-*", outcome=early)
    fake_cluster.script(role="ps", outcome=Hang(log="serving"))
    workers = [workload("ReplicationController", "worker", replicas=1, name=name) for name in "ab"]
    file = save(*workers, SERVER)
    kubectl_util.DeletePods("bench", file)  # The old flow starts with this.
    kubectl_util.CreatePods("bench", file)
    names = pod_names(cluster)
    assert len(names) == 3
    assert kubectl_util.WaitForCompletion("bench") is True
    printed = capsys.readouterr().out
    assert all(f"pod/{name} logs:\n" in printed for name in names)
    assert (printed.count("42 img/s"), printed.count("serving")) == (2, 1)
    kubectl_util.DeletePods("bench", file)
    assert pod_names(cluster) == []


def test_a_later_success_does_not_hide_the_first_exit(fake_cluster, save, capsys):
    fake_cluster.script(role="worker", outcome=[Exit(3, log="diverged"), Exit(0)])
    kubectl_util.CreatePods("bench", save(WORKERS))
    assert kubectl_util.WaitForCompletion("bench") is False
    assert "diverged" in capsys.readouterr().out


def test_a_crashed_parameter_server_fails_the_wait(fake_cluster, save):
    fake_cluster.script(role="worker", outcome=Hang())
    fake_cluster.script(role="ps", outcome=Exit(1, after="5m"))
    kubectl_util.CreatePods("bench", save(WORKERS, SERVER))
    assert kubectl_util.WaitForCompletion("bench") is False


def test_a_job_must_reach_all_its_completions(fake_cluster, cluster, save):
    fake_cluster.script(role="worker", outcome=Exit(0, after="1m"))
    template = copy.deepcopy(WORKERS["spec"]["template"])
    template["spec"]["restartPolicy"] = "Never"
    spec = {"completions": 3, "template": template}
    job = WORKERS | {"apiVersion": "batch/v1", "kind": "Job", "spec": spec}
    kubectl_util.CreatePods("bench", save(job))
    assert len(pod_names(cluster)) == 1
    assert kubectl_util.WaitForCompletion("bench") is True
    assert len(pod_names(cluster)) == 3


def test_a_pod_of_two_containers_in_its_own_namespace(fake_cluster, cluster, save):
    kubectl.run(fake_cluster.kubeconfig, "create", "namespace", "lab")
    file = save(workload("Pod", "worker", containers=("a", "b"), namespace="lab"))
    kubectl_util.CreatePods("bench", file)
    with pytest.raises(ValueError, match="did not match any data"):
        kubectl_util.WaitForCompletion("bench")
    assert kubectl_util.WaitForCompletion("bench", namespace="lab") is True
    kubectl_util.DeletePods("bench", file)
    assert pod_names(cluster, "lab") == []


def test_the_pods_of_a_folder_are_found_in_their_namespace(cluster, save, tmp_path):
    cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": "lab"}})
    metadata = {"name": "settings", "namespace": "default"}
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    save(settings, workload("Pod", "worker", namespace="lab"))
    kubectl_util.CreatePods("bench", tmp_path)
    assert pod_names(cluster, "lab") == ["bench-worker"]


@pytest.mark.parametrize("timeout", [600, 0, -1])
def test_a_timeout_is_no_success_and_prints_logs(fake_cluster, save, capsys, timeout):
    fake_cluster.script(role="worker", outcome=Hang(log="step 1"))
    kubectl_util.CreatePods("bench", save(WORKERS))
    fake_cluster.settle()
    with pytest.raises(kubectl_util.TimeoutError, match="bench worker jobs to finish"):
        kubectl_util.WaitForCompletion("bench", timeout=timeout)
    assert capsys.readouterr().out.count("step 1") == 2


@pytest.mark.fake_cluster(Scenario(quotas=[Quota({"pods": 1})]))
def test_one_pod_of_two_is_neither_created_nor_complete(save):
    with pytest.raises(kubectl_util.TimeoutError, match="bench pod to come up"):
        kubectl_util.CreatePods("bench", save(WORKERS))
    with pytest.raises(kubectl_util.TimeoutError):
        kubectl_util.WaitForCompletion("bench", timeout=120)


def test_pods_that_outlive_the_file_are_named_and_spared(cluster, save):
    kubectl_util.CreatePods("bench", save(workload("Pod", "stray")))
    with pytest.raises(kubectl_util.TimeoutError, match="to terminate: bench-stray"):
        kubectl_util.DeletePods("bench", save(WORKERS))
    assert pod_names(cluster) == ["bench-stray"]


@pytest.mark.parametrize("function", [kubectl_util.CreatePods, kubectl_util.DeletePods])
def test_errors_of_kubectl_are_raised(function):
    with pytest.raises(subprocess.CalledProcessError):
        function("bench", "absent.yaml")

"""The library and the commands, on jobs whose pods really run."""

import inspect
import json
import re

import pytest

import dist_test
from dist_test._cli import main
from dist_test._suites import manifests, stand_in
from dist_test.scripts import kubectl_util
from e2e.kind import environment
from test_support import kubectl

pytest_plugins = ["e2e.on_kind.fixtures"]

_SUM_OF_SQUARES_BELOW_1000 = 332_833_500
_MEET = 'import socket; socket.create_server(("", 23456)).accept()'
_CALL = 'import os, socket; socket.create_connection((os.environ["MASTER_ADDR"], 23456))'


def results_in(log):
    return [json.loads(found) for found in re.findall(r"result (\{.*\})", log)]


@pytest.mark.parametrize(
    ("kind", "replicas"),
    [
        (manifests.TFJOB, {"Chief": 1, "PS": 1, "Worker": 1}),
        (manifests.PYTORCHJOB, {"Master": 1, "Worker": 2}),
    ],
    ids=["tfjob", "pytorchjob"],
)
def test_replicas_compute_a_sum_together(real, kind, replicas):
    plan = manifests.JobShape(replicas, kind=kind, program="train")
    with real.submit(plan.manifest("sum", real.namespace, environment.image())) as job:
        assert not job.wait(timeout="4m").simulated
        assert results_in(job.logs()) == [{"total": _SUM_OF_SQUARES_BELOW_1000, "size": 3}] * 3
    assert not real.request("GET", f"/api/v1/namespaces/{real.namespace}/pods")["items"]


def test_the_nodes_of_a_trainjob_compute_a_sum_together(real):
    trainer = {
        "image": environment.image(),
        "command": manifests.stand_in_command("train"),
        "numNodes": 2,
    }
    manifest = {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "TrainJob",
        "metadata": {"name": "sum"},
        "spec": {"runtimeRef": {"name": "torch-distributed"}, "trainer": trainer},
    }
    with real.submit(manifest) as job:
        job.wait(timeout="4m")
        assert results_in(job.logs()) == [{"total": _SUM_OF_SQUARES_BELOW_1000, "size": 2}] * 2


def shell_job(namespace, kind, scripts, **restart_policies):
    replicas = dict.fromkeys(scripts, 1)
    plan = manifests.JobShape(
        replicas, kind=kind, program="train", restart_policies=restart_policies
    )
    manifest = plan.manifest("shell", namespace, environment.image())
    for role, script in scripts.items():
        pod = manifest["spec"][kind.specs_field][role]["template"]["spec"]
        pod["containers"][0]["command"] = ["sh", "-c", f"trap 'exit 143' TERM; {script}"]
    return manifest


def test_the_replica_that_ran_out_of_memory_is_named(real):
    scripts = {
        "Chief": "sleep 600 & wait",
        "Worker": "echo loading; sleep 2; exec python3 -c 'b\"x\" * (1 << 29)'",
    }
    with (
        real.submit(shell_job(real.namespace, manifests.TFJOB, scripts)) as job,
        pytest.raises(dist_test.JobFailed, match=r"worker-0.*OOMKilled") as failure,
    ):
        job.wait(timeout="4m")
    assert "loading" in failure.value.diagnosis.log_tail


def test_chaos_finds_the_loss_that_is_fatal(real, artifacts, tmp_path, capsys):
    # The master counts its time from when the worker is there, however slowly that starts.
    scripts = {
        "Master": f"python3 -c '{_MEET}' & wait; sleep 15 & wait",
        "Worker": f"until python3 -c '{_CALL}'; do sleep 1; done; sleep 600 & wait",
    }
    manifest = shell_job(real.namespace, manifests.PYTORCHJOB, scripts, Worker="OnFailure")
    (spec := tmp_path / "job.json").write_text(json.dumps(manifest))
    flags = [f"--kubeconfig={environment.kubeconfig()}", f"--artifacts_path={artifacts}"]
    flags.append("--after=0s")
    status = main.PROGRAM.main(["chaos", str(spec), *flags, "--timeout=3m", "--output=json"])
    results = json.loads(capsys.readouterr().out)["results"]
    assert {result["name"]: result["outcome"] for result in results} == {
        "no loss": "passed",
        "loss of master-0": "failure",
        "loss of worker-0": "passed",
    }, results
    assert status == 1


def benchmark_objects(namespace):
    """A ReplicationController and a Service for each task, as TensorFlow's tools made them."""
    tasks = {"ps": ["bench-ps0"], "worker": ["bench-worker0", "bench-worker1"]}
    cluster = {role: [f"{name}:5000" for name in names] for role, names in tasks.items()}
    for role, names in tasks.items():
        for index, name in enumerate(names):
            config = json.dumps({"cluster": cluster, "task": {"type": role, "index": index}})
            container = {
                "name": f"tf-{role}{index}",
                "image": environment.image(),
                "command": manifests.stand_in_command("train"),
                "env": [{"name": "TF_CONFIG", "value": config}],
            }
            labels = {"name-prefix": "bench", "job": role, f"tf-{role}": str(index)}
            template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
            head = {"apiVersion": "v1", "metadata": {"name": name, "namespace": namespace}}
            yield {
                **head,
                "kind": "Service",
                "spec": {"selector": labels, "ports": [{"port": 5000}]},
            }
            yield {
                **head,
                "kind": "ReplicationController",
                "spec": {"replicas": 1, "template": template},
            }


def test_kubectl_util_runs_a_worker_and_ps_set(real, tmp_path, monkeypatch, capsys):
    for variable, value in kubectl.environment(environment.kubeconfig()).items():
        monkeypatch.setenv(variable, value)
    spec = tmp_path / "bench.yaml"
    spec.write_text("\n---\n".join(map(json.dumps, benchmark_objects(real.namespace))))
    kubectl_util.CreatePods("bench", spec)
    assert kubectl_util.WaitForCompletion("bench", timeout=240, namespace=real.namespace)
    kubectl_util.DeletePods("bench", spec)
    printed = results_in(capsys.readouterr().out)
    assert len(printed) >= 2
    assert all(result == {"total": _SUM_OF_SQUARES_BELOW_1000, "size": 3} for result in printed)
    assert not real.request("GET", f"/api/v1/namespaces/{real.namespace}/pods")["items"]


_BENCHMARK = """\
import json, os, sys
flags = dict(word[2:].split("=", 1) for word in sys.argv[1:])
cluster = {role: flags[f"{role}_hosts"].split(",") for role in ("ps", "worker")}
task = {"type": flags["job_name"], "index": int(flags["task_index"])}
os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task})
os.execvp("python3", ["python3", "/stand_in.py", "train"])
"""


def test_bench_builds_and_runs_an_old_style_config(real, artifacts, tmp_path, monkeypatch):
    if not (path := environment.path_with_kind()):
        pytest.skip("an image can be loaded only into the wrapper's own kind cluster")
    monkeypatch.setenv("PATH", path)
    monkeypatch.chdir(tmp_path)
    entry = {"benchmark_name": "sum", "worker_count": 2, "ps_count": 1, "docker_file": "Dockerfile"}
    files = {
        "config.yml": json.dumps([entry]),
        "Dockerfile": f'FROM {environment.image()}\nCOPY *.py /\nENTRYPOINT ["python3", "main.py"]',
        "main.py": _BENCHMARK,
        "stand_in.py": inspect.getsource(stand_in),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    flags = [f"--kubeconfig={environment.kubeconfig()}", f"--namespace={real.namespace}"]
    folder = artifacts / "bench"
    assert main.PROGRAM.main(["bench", "config.yml", *flags, f"--artifacts_path={folder}"]) == 0
    logs = "".join(file.read_text() for file in folder.rglob("*.log"))
    assert {"total": _SUM_OF_SQUARES_BELOW_1000, "size": 3} in results_in(logs)

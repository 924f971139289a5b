"""RayJobs under `--local`, with a stand-in for `ray`. e2e/frameworks runs the real one."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

import dist_test
import fake_apiserver
from test_support import linux_namespaces, workloads

# The head's dashboard gives $JOB for any job. Each command logs what it was given.
RAY = """
import http.server, json, os, signal, socket, sys
class Dashboard(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        answer = os.environ["JOB"] if self.path.startswith("/api/jobs/") else "success"
        self.send_response(200 if answer else 404)
        self.end_headers()
        self.wfile.write(answer.encode())
print("ray", json.dumps(sys.argv[1:]), flush=True)
if "--head" in sys.argv:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    socket.socket().bind(("169.254.169.254", 0))  # So the address leads nowhere else.
    print(open("/etc/hosts").read(), os.environ["RAY_USAGE_STATS_ENABLED"], flush=True)
    http.server.ThreadingHTTPServer(("", 8265), Dashboard).serve_forever()
sys.exit(sys.argv[1:3] == ["job", "status"])
"""


@pytest.fixture
def programs(tmp_path, monkeypatch):
    linux_namespaces.require()
    (tmp_path / "python").symlink_to(Path(sys.executable).resolve())
    (tmp_path / "ray").write_text(f"#!{tmp_path}/python -S\n{RAY}")
    (tmp_path / "ray").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.defpath}")
    return tmp_path


@pytest.fixture
def cluster(programs):
    with (
        fake_apiserver.FakeCluster(local=True) as fake,
        dist_test.connect(fake.kubeconfig) as connected,
    ):
        yield connected


def job_that_is(status, *, ready_after=0, **spec):
    job = workloads.ray_job(workers=0, **spec)
    answer = json.dumps({"status": status, "message": "So says Ray.\n" + "é\n" * 9000})
    probe = {"tcpSocket": {"port": 8265}, "periodSeconds": 1, "initialDelaySeconds": ready_after}
    head = {"name": "head", "image": "ray", "readinessProbe": probe}
    head["env"] = [{"name": "JOB", "value": status and answer}]
    job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"] = [head]
    return job


def arguments(log, *words):
    calls = (json.loads(line[4:]) for line in log.splitlines() if line.startswith("ray ["))
    return next(each for each in calls if each[: len(words)] == list(words))


def test_ray_is_told_what_the_manifest_says_and_can_report_nothing(cluster):
    job = job_that_is("SUCCEEDED", runtimeEnvYAML="env_vars: {A: b c}", entrypointNumCpus=0.5)
    group = job["spec"]["rayClusterSpec"]["headGroupSpec"]
    group["rayStartParams"] = {"include-dashboard": "true", "verbose": "false", "num-gpus": "0"}
    limits = {"cpu": "1500m", "memory": "1Gi", "nvidia.com/gpu": 1, "google.com/tpu": 4}
    group["template"]["spec"]["containers"][0]["resources"] = {"limits": limits}
    submitted = cluster.submit(job)
    submitted.wait()
    head = submitted.logs("head", 0)
    assert set(arguments(head, "start")) >= {
        *("--block", "--num-cpus=2", "--memory=1073741824", "--num-gpus=0"),
        *("--include-dashboard=true", '--resources={"TPU": 4.0}'),
    }
    assert "verbose" not in head
    assert "169.254.169.254\tmetadata.google.internal\n 0\n" in head
    submit = shlex.join(arguments(submitted.logs("submitter", 0), "job", "submit"))
    assert """--runtime-env-json '{"env_vars": {"A": "b c"}}' --entrypoint-num-cpus 0.5""" in submit
    assert submit.endswith("-- python train.py")


@pytest.mark.parametrize(
    ("status", "state", "said"),
    [
        ("FAILED", "Failed", "So says Ray"),
        ("STOPPED", "Complete", "So says Ray"),
        ("", "Failed", "has no job"),
    ],
)
def test_the_dashboard_decides_although_each_command_succeeds(cluster, status, state, said):
    assert workloads.unhappy(cluster.submit(job_that_is(status))).verdict == "failed"
    found = cluster.request("GET", "/apis/ray.io/v1/namespaces/default/rayjobs/demo")["status"]
    assert (found["jobStatus"], found["jobDeploymentStatus"]) == (status, state)
    assert said in found["message"]


def test_a_sidecar_that_is_done_before_the_cluster_is_ready_ends_the_job(cluster):
    job = job_that_is("FAILED", ready_after=3600, submissionMode="SidecarMode")
    with pytest.raises(dist_test.JobFailed, match="So says Ray"):
        cluster.submit(job).wait()


@pytest.mark.parametrize("mode", ["HTTPMode", "InteractiveMode"])
@pytest.mark.parametrize("has_own_cluster", [True, False])
def test_a_mode_without_a_submitter_is_refused(cluster, mode, has_own_cluster):
    job = job_that_is("SUCCEEDED", submissionMode=mode, jobId="a")
    if not has_own_cluster:
        shared = {"kind": "RayCluster", "metadata": {"name": "shared"}}
        shared = job | shared | {"spec": job["spec"].pop("rayClusterSpec")}
        cluster.request("POST", "/apis/ray.io/v1/namespaces/default/rayclusters", shared)
        job["spec"]["clusterSelector"] = {"ray.io/cluster": "shared"}
    with pytest.raises(dist_test.JobError, match="use K8sJobMode or SidecarMode"):
        cluster.submit(job).wait()


def test_without_ray_it_says_what_to_install(programs, cluster, monkeypatch):
    (programs / "ray").unlink()
    monkeypatch.setenv("PATH", str(programs))
    with pytest.raises(dist_test.JobError, match=r"no `ray` on your PATH.*ray\[default\]"):
        cluster.submit(job_that_is("SUCCEEDED")).wait()

"""The pods that are told in advance, against those that the operator then makes."""

import pytest

import dist_test
import fake_apiserver
from test_support import training_jobs, workloads

PLUGINS = {"pytorch": [], "env": []}


def outline(pod):
    """Leaves out what admission adds, and what holds a UID or a generated name."""
    spec = pod["spec"]
    containers = [
        (each["name"], sorted(entry["name"] for entry in each.get("env", ())))
        for each in spec["containers"]
    ]
    volumes = [each["name"] for each in spec.get("volumes", ()) if "kube-api" not in each["name"]]
    return str((spec.get("hostname"), spec.get("subdomain"), containers, volumes))


@pytest.mark.parametrize(
    "job",
    [
        workloads.pytorch_job(),
        workloads.tf_job(ps=1),
        training_jobs.job("MPIJob", {"Launcher": 1, "Worker": 2}),
        workloads.mpi_job(),
        workloads.job_set(jobs=2),
        workloads.train_job(),
        workloads.ray_job(),
        workloads.volcano_job(plugins=PLUGINS),
        workloads.batch_job(completionMode="Indexed", completions=2, parallelism=2),
    ],
    ids=lambda job: job["kind"],
)
def test_every_pod_is_foreseen(job):
    (told,) = fake_apiserver.preview([job])
    pods = [each.pod(number) for each in told.pod_sets for number in range(each.count)]
    scenario = fake_apiserver.Scenario(rules=[fake_apiserver.Rule(outcome=fake_apiserver.Hang())])
    with (
        fake_apiserver.FakeCluster(scenario, simulated_time=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
        cluster.submit(job) as running,
    ):
        fake.advance("1m")
        running.diagnose()
        made = [obj for obj in running.objects() if obj["kind"] == "Pod"]
    assert sorted(map(outline, pods)) == sorted(map(outline, made)) != []


def test_a_ray_cluster_is_foreseen_without_a_job():
    job = workloads.ray_job()
    cluster = job | {"kind": "RayCluster", "spec": job["spec"]["rayClusterSpec"]}
    (told,) = fake_apiserver.preview([cluster])
    assert {each.role: each.count for each in told.pod_sets} == {"head": 1, "gpu": 2}
    assert [each["metadata"]["name"] for each in told.objects] == ["demo-head-svc"]
    cluster["spec"]["headGroupSpec"]["template"] = {}
    assert "at least one container" in fake_apiserver.preview([cluster])[0].refusal["message"]


def test_a_missing_runtime_has_the_parts_that_the_job_counts_on():
    job = workloads.train_job()
    job["spec"] |= {
        "runtimeRef": {"name": "tuned"},
        "initializer": {"model": {"storageUri": "hf://a"}},
    }
    (told,) = fake_apiserver.preview([job])
    assert {each.role: each.count for each in told.pod_sets} == {"node": 2, "model-initializer": 1}
    assert told.is_partial


def test_a_refusal_leaves_the_other_objects_alone():
    wrong = workloads.batch_job(parallelism=-1)
    refused, sound = fake_apiserver.preview([wrong, workloads.pod()])
    assert "spec.parallelism" in refused.refusal["message"]
    assert (sound.refusal, len(sound.pod_sets)) == (None, 1)

"""TrainJobs, from their runtime down to their pods."""

import pytest

import fake_apiserver
from fake_apiserver import Exit, Hang
from test_support import training_jobs
from test_support.training_jobs import env_of

_API = "trainer.kubeflow.org/v1alpha1"
_JOB = "trainjobs/demo"
_OWN = {"kind": "TrainingRuntime", "name": "own"}


@pytest.fixture
def bench():
    with fake_apiserver.FakeCluster(simulated_time=True) as fake:
        yield training_jobs.Bench(fake)


def _job(runtime="torch-distributed", **spec):
    spec["runtimeRef"] = {"name": runtime} if isinstance(runtime, str) else runtime
    return {"apiVersion": _API, "kind": "TrainJob", "metadata": {"name": "demo"}, "spec": spec}


def _step(name, step, **fields):
    mount = {"name": "initializer", "mountPath": "/workspace"}
    pod = {"containers": [{"name": name, "image": name, "volumeMounts": [mount]}]}
    pod["volumes"] = [{"name": "initializer", "emptyDir": {}}]
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": step}
    template = {"metadata": {"labels": labels}, "spec": {"template": {"spec": pod}}}
    return {"name": name, "template": template, **fields}


def _runtime(**spec):
    after = [{"name": "dataset-initializer", "status": "Complete"}]
    members = [_step(*["dataset-initializer"] * 2), _step("node", "trainer", dependsOn=after)]
    spec["template"] = {"spec": {"replicatedJobs": members}}
    return {
        "apiVersion": _API,
        "kind": "TrainingRuntime",
        "metadata": {"name": "own"},
        "spec": spec,
    }


def _patch(**pod):
    member = {"name": "node", "template": {"spec": {"template": {"spec": pod}}}}
    template = {"metadata": {"labels": {"team": "a"}}, "spec": {"replicatedJobs": [member]}}
    return [{"manager": "test.dev/a", "trainingRuntimeSpec": {"template": template}}]


@pytest.mark.parametrize(
    ("framework", "rank", "expected"),
    [
        (
            *("torch", "PET_NODE_RANK"),
            {"PET_NNODES": "2", "PET_NPROC_PER_NODE": "3", "PET_MASTER_ADDR": "demo-node-0-0.demo"},
        ),
        ("jax", "JAX_PROCESS_ID", {"JAX_COORDINATOR_ADDRESS": "demo-node-0-0.demo:29500"}),
        ("xgboost", "DMLC_TASK_ID", {"DMLC_NUM_WORKER": "2", "DMLC_TRACKER_PORT": "29500"}),
    ],
)
def test_built_in_runtimes(bench, framework, rank, expected):
    trainer = {"numNodes": 2, "image": "mine", "resourcesPerNode": {"limits": {"cpu": "2500m"}}}
    bench.create(_job(f"{framework}-distributed", trainer=trainer))
    _, pod = bench.get("pods")["items"]
    assert pod["spec"]["containers"][0]["image"] == "mine"
    assert expected.items() <= env_of(pod).items()
    assert "job-completion-index" in env_of(pod)[rank]["fieldRef"]["fieldPath"]
    assert bench.conditions(_JOB) == []
    bench.fake.advance("1m")
    assert bench.conditions(_JOB) == ["Complete"]
    assert bench.get(_JOB)["status"]["jobsStatus"][0]["succeeded"] == 1


def test_failure_names_the_job_that_failed(bench):
    bench.fake.script(outcome=Exit(1))
    bench.create(_job())
    bench.fake.advance("1h")
    reason, message = bench.last_condition(_JOB)
    assert (reason, message.endswith("(first failed job: demo-node-0)")) == ("FailedJobs", True)


def test_the_initializer_runs_first_and_outside_the_gang():
    with fake_apiserver.FakeCluster(simulated_time=True, gang_scheduler="volcano") as fake:
        bench = training_jobs.Bench(fake)
        bench.create(_runtime(mlPolicy={"numNodes": 3}, podGroupPolicy={"volcano": {}}))
        bench.create(_job(_OWN, initializer={"dataset": {"storageUri": "hf://a/b"}}))
        (pod,) = bench.get("pods")["items"]
        assert env_of(pod)["STORAGE_URI"] == "hf://a/b"
        assert bench.get("volcano/demo")["spec"]["minMember"] == 3
        fake.advance("1m")
        assert (bench.conditions(_JOB), len(bench.names("pods"))) == (["Complete"], 4)


def test_patches_made_while_suspended_reach_the_pods(bench):
    bench.create(_job(suspend=True, runtimePatches=_patch()))
    assert (bench.conditions(_JOB), bench.names("pods")) == (["Suspended"], [])
    assert bench.get("jobsets/demo")["metadata"]["labels"] == {"team": "a"}
    change = {"suspend": False, "runtimePatches": _patch(nodeSelector={"pool": "b"})}
    bench.write("PATCH", _JOB, {"spec": change})
    (pod,) = bench.get("pods")["items"]
    assert (bench.conditions(_JOB), pod["spec"]["nodeSelector"]) == (["!Suspended"], {"pool": "b"})


def test_the_deadline_removes_the_jobset(bench):
    bench.fake.script(outcome=Hang())
    bench.create(_job(activeDeadlineSeconds=60))
    bench.fake.advance(59)
    assert bench.conditions(_JOB) == []
    bench.fake.advance(1)
    assert bench.last_condition(_JOB)[0] == "DeadlineExceeded"
    assert bench.names("jobsets") == bench.names("pods") == []


def test_a_runtime_without_a_spec_runs_no_job(bench):
    runtime = _runtime()
    del runtime["spec"]
    bench.create(runtime)
    assert "a JobSet without Jobs would never end" in bench.refusal(_job(_OWN))


def test_refusals(bench):
    bench.create(_runtime(mlPolicy={"flux": {}}, podGroupPolicy={"coscheduling": {}}))
    for complaint, spec in {
        'ClusterTrainingRuntime.trainer.kubeflow.org "nope" not found': _job("nope"),
        "does not model the ML policy flux": _job(_OWN),
        "--gang_scheduler scheduler-plugins": _job(_OWN),
        "must have model-initializer job": _job(initializer={"model": {}}),
        "reserved envs": _job(trainer={"env": [{"name": "PET_NNODES", "value": "1"}]}),
        "must not have container": _job(runtimePatches=_patch(containers=[{"name": "other"}])),
        "JobSet name is too long": _job() | {"metadata": {"name": "x" * 60}},
    }.items():
        assert complaint in bench.refusal(spec)

"""Each case passes against the operator, and each suite fails against one broken on its point."""

import json

import pytest

import dist_test
import fake_apiserver
from dist_test._suites import catalog, runner
from test_support import broken_operator


def run(name, *, gang_scheduler="volcano"):
    (case,) = catalog.named([name])
    local = case.shape.program is not None
    found = []
    with (
        fake_apiserver.FakeCluster(
            local=local,
            simulated_time=not local,
            gang_scheduler=gang_scheduler if case.suite == "gang_scheduling" else None,
        ) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        runner.run(
            cluster, [case], runner.SuiteSettings(patience=180 if local else 12), found.append
        )
        cluster.sleep(0.1)
        for plural in ("pods", "services"):
            left = cluster.request("GET", f"/api/v1/{plural}")["items"]
            assert not [each for each in left if each["metadata"]["name"].startswith("suite-")]
    (result,) = found
    return result


@pytest.mark.parametrize("name", [case.id for case in catalog.CASES])
def test_case_passes(name):
    result = run(name)
    assert result.outcome == "passed", result.report
    assert not result.warnings


def test_gang_scheduling_passes_with_scheduler_plugins():
    result = run("gang_scheduling", gang_scheduler="scheduler-plugins")
    assert result.outcome == "passed", result.report


def run_policy(**fields):
    return {"reads": lambda job: job["spec"]["runPolicy"].update(fields)}


def replica_specs(job):
    return job["spec"].get("tfReplicaSpecs") or job["spec"]["pytorchReplicaSpecs"]


def restart_policy(policy):
    return {"reads": lambda job: replica_specs(job)["PS"].update(restartPolicy=policy)}


def created(kind, edit):
    return {"creates": lambda obj: obj["kind"] == kind and edit(obj)}


def variable(name, change):
    def edit(pod):
        for entry in pod["spec"]["containers"][0]["env"]:
            if entry["name"] == name:
                entry["value"] = change(entry["value"])

    return created("Pod", edit)


def always_task_0(config):
    parsed = json.loads(config)
    return json.dumps(parsed | {"task": parsed["task"] | {"index": 0}})


def only_itself(config):
    parsed = json.loads(config)
    role, index = parsed["task"]["type"], parsed["task"]["index"]
    alone = {
        "cluster": {role: [parsed["cluster"][role][index]]},
        "task": {"type": role, "index": 0},
    }
    return json.dumps(alone)


def label(key, value):
    return lambda obj: obj["metadata"]["labels"].update({f"training.kubeflow.org/{key}": value})


FAULTS = {
    "one worker too few": (
        "simple_job.tfjob",
        {"reads": lambda job: replica_specs(job)["Worker"].update(replicas=1)},
        "the pods: expected",
    ),
    "a success is started again": (
        "simple_job.pytorchjob",
        {"reads": lambda job: replica_specs(job)["Master"].update(restartPolicy="Always")},
        "expected ['Created', 'Succeeded']",
    ),
    "another name for a type": (
        "pod_names",
        {"reads": lambda job: (specs := replica_specs(job)).update(Eval=specs.pop("Evaluator"))},
        "the names of the pods",
    ),
    "one index for all": (
        "pod_names",
        created("Pod", label("replica-index", "0")),
        "index labels of worker-1",
    ),
    "cleans nothing": ("clean_pod_policy.all", run_policy(cleanPodPolicy="None"), "All leaves"),
    "cleans finished pods": (
        "clean_pod_policy.running",
        run_policy(cleanPodPolicy="All"),
        "Running leaves",
    ),
    "cleans unasked": (
        "clean_pod_policy.none",
        run_policy(cleanPodPolicy="Running"),
        "None leaves",
    ),
    "waits for all workers": (
        "shutdown_policy.worker_0",
        {"reads": lambda job: job["spec"].update(successPolicy="AllWorkers")},
        "expected ['Created', 'Succeeded']",
    ),
    "the chief never ends": (
        "shutdown_policy.chief",
        {"reads": lambda job: replica_specs(job)["Chief"].update(restartPolicy="Always")},
        "expected ['Created', 'Succeeded']",
    ),
    **{
        f"takes {case} for {policy}": (
            f"replica_restart_policy.{case}",
            restart_policy(policy),
            "ps-0 after exit code",
        )
        for case, policy in {
            "always_0": "OnFailure",
            "always_1": "Never",
            "onfailure_0": "Always",
            "onfailure_1": "Never",
            "never_0": "Always",
            "never_1": "OnFailure",
            "exitcode_1": "OnFailure",
            "exitcode_130": "OnFailure",
        }.items()
    },
    "every task is the first": (
        "cluster_config.tfjob",
        variable("TF_CONFIG", always_task_0),
        "the task of worker-1",
    ),
    "every rank is 0": (
        "cluster_config.pytorchjob",
        variable("RANK", lambda _: "0"),
        "the RANK of worker-0",
    ),
    "each task trains alone": (
        "distributed_training.tfjob",
        variable("TF_CONFIG", only_itself),
        "the size of the group",
    ),
    "two workers share a rank": (
        "distributed_training.pytorchjob",
        variable("RANK", lambda rank: min(rank, "1")),
        "the total",
    ),
    "Services have no owner": (
        "garbage_collection.background",
        created("Service", lambda service: service["metadata"].pop("ownerReferences")),
        "the Services: expected []",
    ),
    "ignores the TTL": ("ttl", run_policy(ttlSecondsAfterFinished=10**6), "past its TTL"),
    "deletes at once": ("ttl", run_policy(ttlSecondsAfterFinished=0), "before its TTL"),
    "never suspends": ("suspend.while_running", run_policy(suspend=False), "'Suspended'"),
    "never resumes": ("suspend.at_creation", run_policy(suspend=True), "the pods: expected"),
    "ignores minAvailable": ("gang_scheduling", run_policy(schedulingPolicy={}), "minMember"),
    "leaves pods to the default scheduler": (
        "gang_scheduling",
        created("Pod", lambda pod: pod["spec"].pop("schedulerName")),
        "the scheduled pods of a short gang",
    ),
}


@pytest.mark.parametrize(("name", "fault", "complaint"), FAULTS.values(), ids=list(FAULTS))
def test_case_fails_against_a_broken_operator(monkeypatch, name, fault, complaint):
    broken_operator.install(monkeypatch, **fault)
    result = run(name)
    assert result.outcome == "failure"
    assert complaint in result.problem.message


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("invalid_job.no_replica_specs", "was accepted"),
        ("invalid_job.no_main_container", "TFJobFailedValidation"),
    ],
)
def test_invalid_job_fails_where_nothing_validates(name, complaint):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    crd = {
        "metadata": {"name": "tfjobs.kubeflow.org"},
        "spec": {
            "group": "kubeflow.org",
            "scope": "Namespaced",
            "names": {"kind": "TFJob", "plural": "tfjobs"},
            "versions": [version],
        },
    }
    found = []
    with (
        fake_apiserver.FakeCluster(operator=False, simulated_time=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        cluster.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
        fake.settle()
        runner.run(cluster, catalog.named([name]), runner.SuiteSettings(patience=12), found.append)
        assert not cluster.request("GET", "/apis/kubeflow.org/v1/tfjobs")["items"]
    assert found[0].outcome == "failure"
    assert complaint in found[0].problem.message

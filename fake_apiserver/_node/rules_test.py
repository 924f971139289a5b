"""Which containers a rule picks in each kind of job, and what their unscripted peers do."""

import json

import pytest

from fake_apiserver import Exit, Hang, Nodes, OOMKill, Print, PullError, Quota, Rule, Run, SlowPull
from fake_apiserver._node import rules
from test_support import pod_rig, training_jobs
from test_support.pod_rig import container
from test_support.training_jobs import job

TEMPLATE = {"spec": {"restartPolicy": "Never", "containers": [container("main")]}}
INDEXED = {"completionMode": "Indexed", "parallelism": 2, "completions": 2, "template": TEMPLATE}
PYTORCH = job("PyTorchJob", {"Master": 1, "Worker": 2}, restart="Never")


@pytest.fixture
def rig():
    with pod_rig.start() as started:
        yield started


def manifest(api_version, kind, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "demo"}, "spec": spec}


def jobset(replicas=1, **spec):
    shape = {"replicas": replicas, "template": {"spec": INDEXED}}
    jobs = [{"name": name, **shape} for name in ("leader", "workers")]
    return manifest("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=jobs, **spec)


def submit(rig, obj):
    training_jobs.Bench(rig.fake).create(obj)


def verdict(rig, obj):
    return training_jobs.Bench(rig.fake).conditions(f"{obj['kind'].lower()}s/demo")[-1]


def marked_pods(rig):
    return [
        name
        for name, pod in rig.pods().items()
        if rig.log(name, container=pod["spec"]["containers"][0]["name"]) == "marked\n"
    ]


@pytest.mark.parametrize(
    ("obj", "selectors", "pod"),
    [
        (PYTORCH, {"role": "Worker", "index": 1}, "demo-worker-1"),
        (job("TFJob", {"PS": 1, "Worker": 2}), {"role": "ps"}, "demo-ps-0"),
        (
            job("MPIJob", {"Launcher": 1, "Worker": 1}),
            {"role": "launcher", "index": 0},
            "demo-launcher",
        ),
        (manifest("batch/v1", "Job", **INDEXED), {"index": 1}, "demo-1-"),
        (jobset(), {"role": "workers", "index": 1}, "demo-workers-0-1-"),
        (jobset(replicas=2), {"role": "workers", "index": 2}, "demo-workers-1-0-"),
        (jobset(replicas=2), {"job": "demo-workers-1", "index": 0}, "demo-workers-1-0-"),
        (
            manifest(
                "trainer.kubeflow.org/v1alpha1",
                "TrainJob",
                runtimeRef={"name": "torch-distributed"},
                trainer={"numNodes": 2},
            ),
            {"role": "node", "index": 1},
            "demo-node-0-1-",
        ),
        (
            manifest(
                "v1",
                "ReplicationController",
                template={
                    "metadata": {"labels": {"job": "worker", "tf-worker": "3"}},
                    "spec": {"containers": [container("main")]},
                },
            ),
            {"role": "worker", "index": 3},
            "demo-",
        ),
    ],
    ids=lambda value: value.get("kind", "") if isinstance(value, dict) else "",
)
def test_rules_pick_by_job_role_and_index_in_every_kind(rig, obj, selectors, pod):
    rig.fake.script(outcome=Hang(log="marked"), **{"job": "demo", **selectors})
    submit(rig, obj)
    (marked,) = marked_pods(rig)
    assert marked.startswith(pod)
    assert not rig.fake.unmatched_rules


@pytest.mark.parametrize(
    ("selectors", "picked"),
    [
        ({}, ["main"]),
        ({"name": "p*", "namespace": "default", "labels": {"team": "v?sion"}}, ["main"]),
        ({"container": "*"}, ["setup", "main", "proxy"]),
        ({"init": True}, ["setup"]),
        ({"image": "registry:5000/envoy"}, ["proxy"]),
        ({"image": "trainer:1"}, ["setup", "main"]),
        ({"image": "trainer:2"}, []),
        ({"labels": {"team": "speech"}}, []),
        ({"role": "worker"}, []),
        ({"index": 0}, []),
    ],
)
def test_selectors(rig, selectors, picked):
    rig.fake.script(outcome=Exit(log="marked"), **selectors)
    containers = [container("main"), container("proxy", image="registry:5000/envoy:1.2")]
    labels = {"labels": {"team": "vision"}}
    rig.add_pod(metadata=labels, initContainers=[container("setup")], containers=containers)
    rig.fake.advance(5)
    names = ("setup", "main", "proxy")
    assert [name for name in names if rig.log(container=name) == "marked\n"] == picked
    assert bool(rig.fake.unmatched_rules) is not bool(picked)


def test_the_narrowest_rule_wins_and_then_the_latest(rig):
    shadowed = Rule(name="p", outcome=Exit(1))
    rig.fake.script(name="p", outcome=Exit(1))
    rig.fake.script(name="p", outcome=Exit(2))
    rig.fake.script(outcome=Exit(3))
    rig.add_pod("p")
    rig.add_pod("q")
    rig.fake.advance(1)
    assert (rig.state(pod="p"), rig.state(pod="q")) == ("terminated Error 2", "terminated Error 3")
    assert rig.fake.unmatched_rules == [shadowed]


def test_a_rule_for_a_pod_that_never_gets_a_node_has_still_matched():
    with pod_rig.start(Rule(name="p", outcome=Hang()), nodes=[Nodes(count=0)]) as rig:
        rig.add_pod()
        assert rig.events() == ["FailedScheduling: no nodes available to schedule pods"]
        assert not rig.fake.unmatched_rules


def test_a_late_rule_takes_over_a_running_container(rig):
    rig.fake.script(outcome=Exit(after=60, log=Print("old", every=10, times=5)))
    rig.add_pod()
    rig.fake.advance(15)
    rig.fake.script(outcome=OOMKill(after="1m", log="new"))
    rig.fake.advance(59)
    assert (rig.state(), rig.log()) == ("running", "old\nold\nnew\n")
    rig.fake.advance(1)
    assert rig.state() == "terminated OOMKilled 137"


def test_an_annotation_scripts_a_pod(rig):
    script = json.dumps({"main": [{"exit": 3}, "hang"]})
    rig.add_pod(metadata={"annotations": {rules.ANNOTATION: script}}, restartPolicy="Always")
    rig.fake.advance("1h")
    assert rig.state() == "running"
    assert rig.container_status()["lastState"]["terminated"]["exitCode"] == 3


@pytest.mark.parametrize(
    ("script", "hint"), [('{"mian": "hang"}', "main"), ('{"main": "hnag"}', "hang")]
)
def test_a_bad_annotation_keeps_the_pod_from_passing(rig, script, hint):
    rig.add_pod(metadata={"annotations": {rules.ANNOTATION: script}})
    assert rig.state() == "waiting CreateContainerConfigError"
    assert f"did you mean '{hint}'" in rig.container_status()["state"]["waiting"]["message"]


@pytest.mark.parametrize(
    ("obj", "success"),
    [
        (job("PyTorchJob", {"Master": 1, "Worker": 1}, restart="OnFailure"), "Succeeded"),
        (job("TFJob", {"Worker": 2}, restart="ExitCode"), "Succeeded"),
        (manifest("batch/v1", "Job", **INDEXED), "Complete"),
    ],
    ids=["in place", "same name", "new name"],
)
def test_attempts_count_across_restarts_and_begin_anew_with_a_new_job(rig, obj, success):
    rig.fake.script(index=0, outcome=[Exit(137, after="1h", times=2), Run()])
    for _ in range(2):
        submit(rig, obj)
        rig.fake.advance("2h")
        assert (
            not training_jobs.Bench(rig.fake)
            .conditions(f"{obj['kind'].lower()}s/demo")
            .count(success)
        )
        rig.fake.advance("5m")
        assert verdict(rig, obj) == success
        path = training_jobs.path(f"{obj['kind'].lower()}s/demo")
        rig.client.call("DELETE", f"{path}?propagationPolicy=Background")
        rig.fake.settle()


def test_each_pod_of_a_job_with_no_indexes_carries_on_for_one_that_has_ended(rig):
    rig.fake.script(outcome=[Exit(1), Exit(2), Run()])
    submit(rig, manifest("batch/v1", "Job", parallelism=2, completions=2, template=TEMPLATE))
    rig.fake.advance("10m")
    codes = sorted(rig.state(pod=name).split()[-1] for name in rig.pods())
    assert codes == ["0", "0", "1", "1", "2", "2"]


def test_attempts_count_across_restarts_of_a_jobset(rig):
    rig.fake.script(role="leader", index=0, outcome=[Exit(1, times=2), Run()])
    obj = jobset(failurePolicy={"maxRestarts": 5})
    obj["spec"]["replicatedJobs"][0]["template"] = {"spec": {**INDEXED, "backoffLimit": 0}}
    submit(rig, obj)
    rig.fake.advance("10m")
    status = training_jobs.Bench(rig.fake).get("jobsets/demo")["status"]
    assert (verdict(rig, obj), status["restarts"]) == ("Completed", 2)


@pytest.mark.parametrize(
    ("obj", "left_running"),
    [
        (job("TFJob", {"Chief": 1, "PS": 1, "Worker": 2, "Evaluator": 1}), ["demo-ps-0"]),
        (job("MPIJob", {"Launcher": 1, "Worker": 1}), ["demo-worker-0"]),
        (job("MXJob", {"Scheduler": 1, "Server": 1, "Worker": 1}), []),
        (job("JAXJob", {"Worker": 2}), []),
        (PYTORCH, []),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else "",
)
def test_an_unscripted_job_succeeds_while_those_that_serve_run_on(rig, obj, left_running):
    submit(rig, obj)
    assert verdict(rig, obj) == "Running"
    rig.fake.advance(1)
    assert verdict(rig, obj) == "Succeeded"
    rig.fake.advance("1h")
    assert [name for name, phase in rig.phases().items() if phase != "Succeeded"] == left_running


@pytest.mark.parametrize(
    ("outcome", "end"),
    [
        (OOMKill(after="10m"), "Failed"),
        (Exit(0, after="10m"), "Succeeded"),
        (SlowPull("10m"), "Succeeded"),
        (Hang(), "Running"),
        (PullError(), "Running"),
    ],
)
def test_the_master_does_not_finish_without_a_worker(rig, outcome, end):
    rig.fake.script(role="worker", index=1, outcome=outcome)
    submit(rig, PYTORCH)
    rig.fake.advance("9m")
    assert verdict(rig, PYTORCH) == "Running"
    rig.fake.advance("2m")
    assert verdict(rig, PYTORCH) == end


@pytest.mark.parametrize("parts", [{"nodes": [Nodes(pods=2)]}, {"quotas": [Quota({"pods": 2})]}])
def test_nor_without_one_that_has_no_room(parts):
    with pod_rig.start(**parts) as rig:
        submit(rig, PYTORCH)
        rig.fake.advance("5m")
        assert list(rig.phases().values()).count("Running") == 2


def test_an_elastic_job_needs_only_its_fewest_workers():
    obj = job("PyTorchJob", {"Worker": 3}, elasticPolicy={"minReplicas": 2, "maxReplicas": 3})
    with pod_rig.start(nodes=[Nodes(pods=2)]) as rig:
        submit(rig, obj)
        rig.fake.advance(5)
        assert verdict(rig, obj) == "Succeeded"


def test_a_scripted_master_leaves_hanging_workers_behind(rig):
    rig.fake.script(role="master", outcome=Exit(0))
    rig.fake.script(role="worker", outcome=Hang())
    submit(rig, PYTORCH)
    rig.fake.advance(5)
    assert (verdict(rig, PYTORCH), rig.phases()["demo-worker-0"]) == ("Succeeded", "Running")


def test_the_operator_sees_a_deleted_worker_end(rig):
    rig.fake.script(role="worker", outcome=Hang())
    submit(rig, PYTORCH)
    rig.delete_pod("demo-worker-1")
    assert (verdict(rig, PYTORCH), rig.phases()["demo-worker-1"]) == ("Failed", "Running")
    rig.fake.advance(1)
    assert rig.state("pytorch", "demo-worker-1") == "terminated Error 143"
    rig.fake.advance(1)
    assert "demo-worker-1" not in rig.pods()


@pytest.mark.parametrize("outcome", [Exit(1, after="10m"), OOMKill(after="10m")])
def test_a_job_waits_for_the_fault_of_a_sidecar(rig, outcome):
    obj = job("PyTorchJob", {"Master": 1, "Worker": 1}, restart="Never")
    training_jobs.role_of(obj, "Worker")["template"]["spec"]["containers"].append(container("log"))
    rig.fake.script(container="log", outcome=outcome)
    submit(rig, obj)
    rig.fake.advance("9m")
    assert verdict(rig, obj) == "Running"
    rig.fake.advance("2m")
    assert (verdict(rig, obj), rig.fake.unmatched_rules) == ("Failed", [])


@pytest.mark.parametrize("times", [1, 3])
def test_times_limits_the_last_outcome_too(rig, times):
    rig.fake.script(outcome=Exit(1, times=times))
    rig.add_pod(restartPolicy="OnFailure")
    rig.fake.advance("10m")
    assert (rig.status()["phase"], rig.container_status()["restartCount"]) == ("Succeeded", times)


LEADER_DECIDES = {"operator": "All", "targetReplicatedJobs": ["leader"]}
FIRST_INDEX_DECIDES = {"rules": [{"succeededIndexes": "0"}]}


def staged_jobset():
    """Its workers wait for a download, and run in two waves."""
    obj = jobset(successPolicy=LEADER_DECIDES)
    leader, workers = obj["spec"]["replicatedJobs"]
    workers["dependsOn"] = [{"name": "download", "status": "Complete"}]
    workers["template"] = {"spec": INDEXED | {"parallelism": 1}}
    obj["spec"]["replicatedJobs"].insert(0, leader | {"name": "download"})
    return obj


@pytest.mark.parametrize(
    ("obj", "selectors", "success"),
    [
        (jobset(2, successPolicy=LEADER_DECIDES), {"role": "workers"}, "Completed"),
        (jobset(successPolicy={"operator": "Any"}), {"role": "workers"}, "Completed"),
        (staged_jobset(), {"role": "workers"}, "Completed"),
        (manifest("batch/v1", "Job", **INDEXED, successPolicy=FIRST_INDEX_DECIDES), {}, "Complete"),
    ],
    ids=["targets", "any", "staged", "job"],
)
@pytest.mark.parametrize("fails", [False, True])
def test_a_success_policy_hides_no_scripted_failure(rig, obj, selectors, success, fails):
    if fails:
        rig.fake.script(**selectors, index=1, outcome=Exit(3, after="10m"))
    submit(rig, obj)
    rig.fake.advance("3h" if fails else "10s")
    assert verdict(rig, obj) == ("Failed" if fails else success)
    assert not rig.fake.unmatched_rules


@pytest.mark.parametrize("is_meant", [False, True])
def test_a_fault_that_a_success_outruns_is_reported_unless_that_was_scripted(rig, is_meant):
    obj = jobset(successPolicy=LEADER_DECIDES)
    rig.fake.script(role="workers", outcome=OOMKill(after="10m"))
    if is_meant:
        rig.fake.script(role="leader", outcome=Exit(0))
    submit(rig, obj)
    for name in [] if is_meant else [name for name in rig.pods() if "leader" in name]:
        rig.fake.end_container("default", name)
    rig.fake.advance("11m")
    assert verdict(rig, obj) == "Completed"
    assert [rule.role for rule in rig.fake.unmatched_rules] == ([] if is_meant else ["workers"])


def test_a_fault_that_another_one_outruns_is_not_reported(rig):
    rig.fake.script(role="master", outcome=Exit(1))
    rig.fake.script(role="worker", outcome=OOMKill(after="10m"))
    submit(rig, PYTORCH)
    rig.fake.advance("1m")
    assert (verdict(rig, PYTORCH), rig.fake.unmatched_rules) == ("Failed", [])


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_fault_that_is_still_ahead_is_reported(rig, is_deleted):
    rig.fake.script(outcome=OOMKill(after="2h"))
    submit(rig, PYTORCH)
    rig.fake.advance("10m")
    if is_deleted:
        rig.client.call("DELETE", "/apis/kubeflow.org/v1/namespaces/default/pytorchjobs/demo")
    assert len(rig.fake.unmatched_rules) == 1
    rig.fake.advance("2h")
    assert len(rig.fake.unmatched_rules) == is_deleted

"""The operator stays right, and the cluster knows when it has settled, whatever goes wrong."""

import asyncio
import contextlib
import http.client
import logging
import subprocess
import sys
import tempfile

import pytest

import fake_apiserver
from fake_apiserver import ApiFault, Exit, Hang
from fake_apiserver._operator import engine
from test_support import training_jobs
from test_support.training_jobs import job

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_SUCCEEDED = ["Created", "!Running", "Succeeded"]
_THREE = job("PyTorchJob", {"Master": 1, "Worker": 2}, restart="Never")
_PODS = ["demo-master-0", "demo-worker-0", "demo-worker-1"]
_JOB = "pytorchjobs/demo"


@pytest.fixture
def bench(caplog):
    caplog.set_level(logging.INFO)
    with fake_apiserver.FakeCluster(simulated_time=True) as fake:
        yield training_jobs.Bench(fake)
    records = caplog.get_records("call")
    assert not [r for r in records if r.name.startswith("kopf") or r.levelno > logging.INFO]


def _owners(bench):
    return {pod["metadata"]["ownerReferences"][0]["uid"] for pod in bench.get("pods")["items"]}


def test_a_cluster_without_jobs_never_loads_kopf():
    program = (
        "import sys, fake_apiserver as f; f.FakeCluster().close(); print('kopf' in sys.modules)"
    )
    environment = {"PYTHONPATH": ":".join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment) == b"False\n"


def test_a_job_does_not_load_the_kubernetes_package_but_the_hosts_kopf_can_still_use_it():
    program = f"""if True:
        import sys, fake_apiserver
        from test_support import training_jobs
        with fake_apiserver.FakeCluster(simulated_time=True) as fake:
            training_jobs.Bench(fake).create({_THREE!r})
        print("kopf" in sys.modules, "kubernetes" in sys.modules)
        import kopf, kubernetes
        owner = dict(apiVersion="v1", kind="Pod", metadata=dict(name="a", namespace="b", uid="c"))
        kopf.adopt(pod := kubernetes.client.V1Pod(), owner)
        print(type(pod.metadata).__name__, type(pod.metadata.owner_references[0]).__name__)
    """
    environment = {"PYTHONPATH": ":".join(sys.path)}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment)
    assert output == b"True False\nV1ObjectMeta V1OwnerReference\n"


@pytest.mark.parametrize("failing", ["master", "worker"])
def test_what_happens_in_one_instant_is_judged_together(bench, failing):
    bench.fake.script(outcome=Exit(0, after="1h"))
    bench.fake.script(role=failing, outcome=Exit(1, after="1h"))
    bench.create(_THREE)
    bench.fake.advance("1h")
    assert bench.conditions(_JOB) == ["Created", "!Running", "Failed"]


@pytest.mark.parametrize(
    "fault",
    [
        {"effect": "error", "verb": "create", "resource": "pods", "skip": 1, "times": 3},
        {"effect": "error", "verb": "update", "code": 409, "times": 3},
        {"effect": "error", "verb": "list", "times": 12},
        {"effect": "error", "verb": "watch", "code": 404},
        {"effect": "error", "verb": "create", "resource": "events", "times": None},
        {"effect": "throttle", "verb": "create", "times": 4},
        {"effect": "lost_reply", "verb": "create", "resource": "pods", "times": 3},
        {"effect": "lost_reply", "verb": "update", "times": 3},
        {"effect": "expired_token", "verb": "list", "times": 2},
        {"effect": "drop_watch", "after_events": 1, "times": 6},
        {"effect": "expire_watch", "after_events": 1, "times": 6},
        {"effect": "silent_watch", "after_events": 1},
    ],
    ids=lambda fault: "-".join(map(str, fault.values())),
)
def test_a_job_outlives_faults_that_hit_the_operator(bench, fault):
    bench.fake.inject(ApiFault(**{"resource": _resource_for(fault), **fault}, clients="all"))
    bench.create(_THREE)
    bench.fake.advance("1m")
    assert not bench.fake.unmatched_faults
    assert bench.conditions(_JOB) == _SUCCEEDED
    assert bench.names("pods") == _PODS
    # A pod that was made twice would show here.
    assert all(e["count"] == 1 for e in _pod_events(bench, "Scheduled"))
    assert len(_pod_events(bench, "Scheduled")) == 3


def _resource_for(fault):
    """Keeps a fault away from the test's own requests. Only jobs are listed and watched."""
    by_verb = {"update": "pytorchjobs/status", "create": "services"}
    return by_verb.get(fault.get("verb"), "pytorchjobs")


def _pod_events(bench, reason):
    return [e for e in bench.get("events")["items"] if e["reason"] == reason]


@pytest.mark.parametrize("by_request", [False, True])
def test_a_refused_pod_is_reported_and_tried_again(bench, by_request):
    if by_request:  # A fault that lies in wait keeps the operator from its shortcuts.
        bench.fake.inject(ApiFault(effect="error", resource="secrets", clients="all"))
    quota = {"kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": "2"}}}
    bench.create(quota)
    bench.create(_THREE)
    bench.fake.advance("10m")
    (event,) = _pod_events(bench, "FailedCreatePod")
    assert event["message"].startswith(
        'Error creating: pods "demo-worker-1" is forbidden: exceeded'
    )
    assert event["count"] > 1
    bench.write("DELETE", "resourcequotas/q")
    bench.fake.advance("2m")
    assert bench.conditions(_JOB) == _SUCCEEDED


def test_a_job_made_anew_waits_for_the_pods_of_its_namesake(bench):
    bench.fake.script(outcome=Hang())
    bench.create(_THREE)
    bench.write("PATCH", "pods/demo-worker-0", {"metadata": {"finalizers": ["test.dev/slow"]}})
    bench.client.call("DELETE", training_jobs.path(_JOB))
    uid = bench.create(_THREE)["metadata"]["uid"]
    assert len(_owners(bench)) == 2
    bench.write("PATCH", "pods/demo-worker-0", {"metadata": {"finalizers": None}})
    assert (bench.names("pods"), _owners(bench)) == (_PODS, {uid})
    assert bench.conditions(_JOB) == ["Created", "Running"]
    assert bench.events("FailedCreatePod") == []


def test_orphans_are_adopted(bench):
    bench.fake.script(outcome=Hang())
    bench.create(_THREE)
    before = bench.get("pods/demo-worker-0")["metadata"]["uid"]
    bench.write("DELETE", _JOB, {"propagationPolicy": "Orphan"})
    uid = bench.create(_THREE)["metadata"]["uid"]
    assert _owners(bench) == {uid}
    assert bench.get("pods/demo-worker-0")["metadata"]["uid"] == before


def test_pods_that_fail_at_once_do_not_stop_time(bench):
    bench.fake.script(outcome=Exit(137, after=0))
    bench.create(
        job("TFJob", {"Worker": 1}, restart="ExitCode", runPolicy={"activeDeadlineSeconds": 3})
    )
    bench.fake.advance(5)
    assert bench.last_condition("tfjobs/demo")[1].endswith("longer than specified deadline")


def test_a_deleted_service_is_made_again(bench):
    bench.create(_THREE)
    bench.write("DELETE", "services/demo-worker-0")
    assert bench.names("services") == _PODS


def test_a_crd_can_be_replaced_mid_job(bench):
    bench.create(_THREE)
    path = f"{_CRDS}/pytorchjobs.kubeflow.org"
    crd = bench.client.call("GET", path)
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = anything
    crd["metadata"] = {"name": crd["metadata"]["name"]}
    apply = {"Content-Type": "application/apply-patch+yaml"}
    assert bench.client.request("PATCH", f"{path}?fieldManager=kubectl", crd, apply).code == 200
    bench.fake.advance("1m")
    assert bench.conditions(_JOB) == _SUCCEEDED

    bench.client.call("DELETE", path)
    bench.fake.settle()
    assert bench.names("pods") == []
    bench.client.call("POST", _CRDS, crd)
    bench.fake.settle()
    bench.create(_THREE)
    bench.fake.advance("1m")
    assert bench.conditions(_JOB) == _SUCCEEDED


def test_a_built_in_crd_gives_way_to_one_create(bench):
    built_in = bench.client.call("GET", f"{_CRDS}/pytorchjobs.kubeflow.org")
    spec = built_in["spec"] | {"names": built_in["spec"]["names"] | {"shortNames": ["pt"]}}
    crd = {"metadata": {"name": built_in["metadata"]["name"]}, "spec": spec}
    assert bench.client.call("POST", _CRDS, crd)["spec"] == spec
    assert bench.client.request("POST", _CRDS, crd).code == 409
    bench.create(_THREE)
    bench.fake.advance("1m")
    assert bench.conditions(_JOB) == _SUCCEEDED


def test_only_jobs_come_over_the_api(bench):
    faults = [
        ApiFault("error", verb=verb, resource=resource, clients="all")
        for verb in ("list", "watch")
        for resource in ("pods", "services")
    ]
    for fault in faults:
        bench.fake.inject(fault)
    bench.create(_THREE)
    bench.fake.advance("1m")
    assert (bench.conditions(_JOB), bench.fake.unmatched_faults) == (_SUCCEEDED, faults)


def test_a_flood_of_changes_is_caught_up_with(bench):
    bench.fake.script(role="worker", index=299, outcome=Exit(1, after="1h"))
    bench.create(job("PyTorchJob", {"Master": 1, "Worker": 300}, restart="Never"))
    assert bench.get(_JOB)["status"]["replicaStatuses"]["Worker"]["active"] == 300
    assert len(bench.events("SuccessfulCreatePod")) == 25
    bench.fake.advance("1h")
    assert bench.conditions(_JOB)[-1] == "Failed"
    assert len(bench.events("PyTorchJobFailed")) == 1


def test_a_second_kind_is_followed_with_all_that_it_owns(bench):
    bench.create(job("PyTorchJob", {"Master": 1, "Worker": 1}, name="first"))
    bench.write("DELETE", "pytorchjobs/first")
    bench.fake.script(outcome=Hang())
    bench.create(job("MPIJob", {"Launcher": 1, "Worker": 1}))
    assert bench.conditions("mpijobs/demo") == ["Created", "Running"]
    for what in ("pods/demo-worker-0", "roles/demo-launcher"):
        uid = bench.get(what)["metadata"]["uid"]
        bench.write("DELETE", what, {"gracePeriodSeconds": 0})
        assert bench.get(what)["metadata"]["uid"] != uid


def test_a_built_in_runtime_is_as_the_server_would_store_it_and_gives_way(bench):
    path = "/apis/trainer.kubeflow.org/v1alpha1/clustertrainingruntimes"
    built_in = bench.client.call("GET", path)["items"]
    assert len(built_in) == 3
    for runtime in built_in:
        runtime["metadata"] = {"name": runtime["metadata"]["name"]}
        created = bench.client.call("POST", f"{path}?fieldValidation=Strict", runtime)
        assert created["spec"] == runtime["spec"]
        assert bench.client.request("POST", path, runtime).code == 409


def test_a_job_runs_where_the_temporary_folder_is_too_deep_for_a_socket(tmp_path, monkeypatch):
    (deep := tmp_path / ("d" * 120)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    with fake_apiserver.FakeCluster(simulated_time=True) as fake:
        assert list(fake.kubeconfig.parent.iterdir()) == [fake.kubeconfig]
        bench = training_jobs.Bench(fake)
        bench.create(_THREE)
        fake.advance("1m")
        assert bench.conditions(_JOB) == _SUCCEEDED


def test_a_cluster_can_be_closed_although_kopf_swallows_the_cancellation(monkeypatch):
    import kopf

    spawn, stubborn = kopf.spawn_tasks, []

    async def ignore_one_cancellation():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    async def spawn_one_more(**options):
        stubborn.append(asyncio.create_task(ignore_one_cancellation()))
        return [*await spawn(**options), stubborn[-1]]

    monkeypatch.setattr(kopf, "spawn_tasks", spawn_one_more)
    with fake_apiserver.FakeCluster(simulated_time=True) as fake:
        training_jobs.Bench(fake).create(_THREE)
    assert {task.cancelled() for task in stubborn} == {True}


def test_a_cluster_can_be_closed_at_any_stage_of_the_operators_start(caplog):
    for requests in range(8):
        with fake_apiserver.FakeCluster() as fake:
            bench = training_jobs.Bench(fake)
            bench.client.call("POST", training_jobs.path("pytorchjobs"), _THREE)
            for _ in range(requests):
                bench.get("pods")
    assert not caplog.records


def test_a_crash_of_the_operator_shows_at_once_in_wall_time(monkeypatch, caplog):
    async def crash(*_):
        raise ZeroDivisionError

    monkeypatch.setattr(engine.Engine, "_round", crash)
    fake = fake_apiserver.FakeCluster()
    try:
        client = training_jobs.Bench(fake).client
        with (
            client.open("GET", "/api/v1/pods?watch=true") as watch,
            contextlib.suppress(OSError, http.client.HTTPException),
        ):
            client.call("POST", training_jobs.path("pytorchjobs"), _THREE)
            watch.read()  # Until the cluster hangs up.
        answer = client.request("GET", "/api/v1/pods")
        assert answer.code == 424
        assert "operator has crashed" in answer.json["message"]
        assert "ZeroDivisionError" in answer.json["message"]
        assert "ZeroDivisionError" in caplog.text
    finally:
        with pytest.raises(ExceptionGroup):
            fake.close()

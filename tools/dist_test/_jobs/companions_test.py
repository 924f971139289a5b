"""Companions between connections, each of which stands for a process of its own.

What only a real cluster spares is tested in e2e/waiter.
"""

import concurrent.futures
import contextlib
import json
import shlex

import pytest

import dist_test
from dist_test._cli import main
from fake_apiserver import ApiFault, Hang
from test_support import hand_played, workloads

pytest_plugins = ["dist_test.pytest_plugin"]

CORE = "/api/v1/namespaces/default"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
MANIFEST = [workloads.config_map(rate="1"), workloads.batch_job()]


@pytest.fixture
def connect(fake_cluster):
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(dist_test.connect(fake_cluster.kubeconfig))


@pytest.fixture
def settings_exist(cluster):
    return lambda: "settings" in hand_played.Stage(cluster).names("configmaps")


def run_printed(command):
    return main.PROGRAM.main(shlex.split(command)[1:])


@pytest.mark.parametrize("may_patch", [True, False])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_the_last_user_removes_a_companion(fake_cluster, connect, settings_exist, order, may_patch):
    if not may_patch:
        refusal = ApiFault("error", code=403, verb="patch", resource="configmaps", times=100)
        fake_cluster.inject(refusal)
    jobs = [connect().submit(MANIFEST, keep_name=False) for _ in order]
    for index in order:
        assert settings_exist()
        cleanup = jobs[index].delete()
        assert len(cleanup.kept) == (index != order[-1])
    assert not settings_exist()


def test_runs_that_start_and_end_at_once_never_lack_their_companion(connect, settings_exist):
    def run_again_and_again(cluster):
        for _ in range(8):
            job = cluster.submit(MANIFEST, keep_name=False)
            assert settings_exist()
            assert job.delete().leaked == ()

    with concurrent.futures.ThreadPoolExecutor() as threads:
        list(threads.map(run_again_and_again, [connect() for _ in range(3)]))
    assert not settings_exist()


def test_a_run_that_joins_during_a_deletion_stops_it(fake_cluster, connect, settings_exist):
    first, other = connect().submit(MANIFEST), connect()
    fake_cluster.inject(ApiFault("latency", verb="delete", resource="configmaps", delay=2))
    with concurrent.futures.ThreadPoolExecutor() as threads:
        deletion = threads.submit(first.delete)
        while not any(request.fault for request in fake_cluster.requests):
            fake_cluster.settle()
        second = other.submit(MANIFEST)
        deletion.result()
    assert settings_exist()
    second.delete()
    assert not settings_exist()


def test_a_run_that_is_refused_leaves_its_namesakes_companion(connect, settings_exist):
    first = connect().submit(MANIFEST)
    with pytest.raises(dist_test.ManifestError, match="Job/demo already exists"):
        connect().submit(MANIFEST)
    assert settings_exist()
    assert "ConfigMap/settings" in first.delete().deleted


def test_a_user_whose_job_is_gone_holds_nothing(cluster, connect):
    first, second = (connect().submit(MANIFEST, name=name) for name in "ab")
    cluster.request("DELETE", f"{JOBS}/{second.name}", {"propagationPolicy": "Background"})
    assert "ConfigMap/settings" in first.delete().deleted


def test_what_an_ended_run_has_left_is_not_the_next_ones_to_remove(cluster, settings_exist):
    first = cluster.submit(MANIFEST)
    cluster.request("DELETE", f"{JOBS}/demo", {"propagationPolicy": "Background"})
    assert cluster.submit(MANIFEST).delete().deleted == ("Job/demo",)
    assert run_printed(first.delete_command) == 0
    assert not settings_exist()
    assert run_printed(first.delete_command) == 2


def test_a_job_that_kubectl_made_holds_what_it_mounts(fake_cluster, cluster, settings_exist):
    fake_cluster.script(outcome=Hang())
    job = cluster.submit([*MANIFEST, workloads.secret("settings")])
    template = workloads.template(volumes=[{"name": "v", "configMap": {"name": "settings"}}])
    cluster.request("POST", JOBS, workloads.batch_job("theirs", template=template))
    cleanup = job.delete()
    assert cleanup.deleted == ("Job/demo", "Secret/settings")
    assert cleanup.kept == ("ConfigMap/settings: Job default/theirs uses it",)
    assert settings_exist()


@pytest.mark.parametrize("jobs", [[workloads.tf_job()], [workloads.pod("a"), workloads.pod("b")]])
def test_the_printed_command_removes_what_the_run_made_and_no_more(cluster, capsys, jobs):
    cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": "lab"}})
    cluster.request("POST", "/api/v1/namespaces/lab/configmaps", workloads.config_map("theirs"))
    job = cluster.submit(
        [workloads.config_map("theirs"), workloads.secret(), *jobs], namespace="lab"
    )
    assert run_printed(f"{job.delete_command} --output json") == 0
    result = json.loads(capsys.readouterr().out)
    assert result["deleted"][len(jobs) :] == ["Secret/token"]
    assert result["kept"] == []


def test_the_printed_command_removes_a_namespace(cluster, capsys):
    assert run_printed(cluster.submit(MANIFEST, namespace="lab").delete_command) == 0
    assert "Deleted Namespace/lab" in capsys.readouterr().out


def test_copies_carry_no_claim_to_a_companion(cluster, settings_exist):
    job = cluster.submit(MANIFEST)
    marks = {"annotations": job.get()["metadata"]["annotations"]}
    cluster.request("POST", JOBS, workloads.batch_job() | {"metadata": {"name": "copy", **marks}})
    assert cluster.job("job/copy").delete().deleted == ("Job/copy",)

    original = cluster.request("GET", f"{CORE}/configmaps/settings")["metadata"]
    marks = {key: original[key] for key in ("labels", "annotations")}
    cluster.request("POST", f"{CORE}/configmaps", {"metadata": {"name": "backup", **marks}})
    cluster.request("DELETE", f"{JOBS}/demo", {"propagationPolicy": "Background"})
    assert run_printed(job.delete_command) == 0
    assert not settings_exist()
    assert "backup" in hand_played.Stage(cluster).names("configmaps")


def test_a_stale_companion_is_refused_before_anything_starts(fake_cluster, cluster):
    cluster.request("POST", f"{CORE}/secrets", workloads.secret(user="ada", password="old-word"))
    secret = workloads.secret(user="ada", password="new-word", token="")
    with pytest.raises(dist_test.ManifestError) as caught:
        cluster.submit([workloads.pod("helper"), secret, workloads.tf_job()])
    assert "differs from the manifest in data.password and data.token." in str(caught.value)
    assert not any(value in str(caught.value) for value in ("-word", "b2xk", "bmV3"))
    assert not [r for r in fake_cluster.requests if r.verb == "create" and r.resource == "pods"]


def test_fresh_claims_leave_the_old_one_alone(cluster):
    old = cluster.request("POST", f"{CORE}/persistentvolumeclaims", workloads.claim())
    manifest = [workloads.claim(), workloads.pod(**workloads.mounting())]
    with cluster.submit(manifest, fresh_claims=True) as job:
        claim, pod = job.submitted
        assert claim["metadata"]["name"].startswith("checkpoints-")
        assert pod["spec"]["volumes"] == workloads.mounting(claim["metadata"]["name"])["volumes"]
        assert job.wait().succeeded
    (left,) = cluster.request("GET", f"{CORE}/persistentvolumeclaims")["items"]
    assert left["metadata"]["uid"] == old["metadata"]["uid"]


@pytest.mark.parametrize(
    "manifest",
    [
        [workloads.claim(), workloads.pod()],
        [workloads.claim(volumeName="disk"), workloads.pod(**workloads.mounting())],
    ],
)
def test_an_old_claim_that_cannot_be_replaced_is_refused(cluster, manifest):
    cluster.request("POST", f"{CORE}/persistentvolumeclaims", manifest[0])
    with pytest.raises(dist_test.ManifestError, match="Each run needs it empty"):
        cluster.submit(manifest, fresh_claims=True)


@pytest.mark.parametrize("words", [["run", "--num_trials", "2"], ["chaos"]])
def test_each_trial_and_loss_has_a_claim_of_its_own(fake_cluster, tmp_path, words):
    job = workloads.batch_job(template=workloads.template(**workloads.mounting()))
    (path := tmp_path / "job.json").write_text(json.dumps([workloads.claim(), job]))
    assert main.PROGRAM.main([*words, str(path), "--kubeconfig", str(fake_cluster.kubeconfig)]) == 0
    requests = [r for r in fake_cluster.requests if r.resource == "persistentvolumeclaims"]
    assert len({r.name for r in requests if r.verb == "delete"}) == 2


def test_a_deployment_holds_what_it_mounts(cluster):
    job = cluster.submit(MANIFEST)
    volumes = [{"name": "v", "configMap": {"name": "settings"}}]
    spec = {"selector": {"matchLabels": {"app": "web"}}}
    spec["template"] = workloads.template({"app": "web"}, "Always", volumes=volumes)
    path = "/apis/apps/v1/namespaces/default/deployments"
    cluster.request("POST", path, {"metadata": {"name": "web"}, "spec": spec})
    assert job.delete().kept == ("ConfigMap/settings: Deployment default/web uses it",)


def test_a_changed_companion_that_may_not_be_read_names_the_missing_right(fake_cluster, cluster):
    job = cluster.submit(MANIFEST)
    cluster.request("PATCH", f"{CORE}/configmaps/settings", {"data": {"rate": "2"}})
    fake_cluster.inject(ApiFault("error", code=403, verb="get", resource="configmaps", times=None))
    (leak,) = job.delete().leaked
    assert leak.endswith("may not be read again: a fault injected by dist-test")


@pytest.mark.parametrize("refusing", ["default", "kube-public"])
def test_a_leak_is_reported_although_its_namesake_elsewhere_goes(fake_cluster, cluster, refusing):
    twin = workloads.config_map(rate="1")
    twin["metadata"]["namespace"] = "kube-public"
    job = cluster.submit([twin, *MANIFEST])
    request = {"verb": "delete", "resource": "configmaps", "namespace": refusing}
    fake_cluster.inject(ApiFault("error", code=403, **request))
    (leak,) = job.delete().leaked
    assert leak.startswith("ConfigMap/settings: ")
    assert job.delete().leaked == ()
    everywhere = cluster.request("GET", "/api/v1/configmaps")["items"]
    assert "settings" not in [each["metadata"]["name"] for each in everywhere]

import re
import signal
import threading

import pytest
import yaml

import dist_test
import fake_apiserver
from fake_apiserver import ApiFault
from test_support import checked, hand_played, workloads

pytest_plugins = ["dist_test.pytest_plugin"]

NAMESPACES = "/api/v1/namespaces"
CONFIG_MAPS = f"{NAMESPACES}/default/configmaps"


def in_namespace(obj, namespace):
    return {**obj, "metadata": {**obj["metadata"], "namespace": namespace}}


def exists(cluster, path):
    try:
        return bool(cluster.request("GET", path))
    except dist_test.ApiError as error:
        if error.code != 404:
            raise
        return False


def test_all_that_a_run_made_is_removed_and_nothing_else(cluster):
    theirs = cluster.request("POST", CONFIG_MAPS, workloads.config_map("theirs", rate="1"))
    manifest = [
        workloads.tf_job(),
        workloads.config_map("theirs", rate="1"),
        workloads.config_map(),
    ]
    job = cluster.submit(manifest)
    assert job.wait().warnings == ("ConfigMap/theirs already exists, and is used as it is.",)
    assert job.delete() == dist_test.Cleanup(deleted=("TFJob/demo", "ConfigMap/settings"))
    assert cluster.request("GET", f"{CONFIG_MAPS}/theirs") == theirs
    stage = hand_played.Stage(cluster)
    assert (stage.names("pods"), stage.names("services")) == ([], ["kubernetes"])
    assert job.diagnose().succeeded


def test_a_job_that_was_there_before_is_left_alone(cluster):
    theirs = cluster.submit(workloads.tf_job())
    with pytest.raises(dist_test.ManifestError, match="TFJob/demo already exists"):
        cluster.submit([workloads.config_map(), workloads.tf_job()])
    assert theirs.wait().succeeded
    assert not exists(cluster, f"{CONFIG_MAPS}/settings")


def test_the_last_run_to_use_a_namespace_or_a_companion_removes_it(cluster):
    first, second = (
        cluster.submit([workloads.config_map(), workloads.pod(name)], namespace="lab")
        for name in "ab"
    )
    assert first.delete().deleted == ("Pod/a",)
    assert second.wait().warnings == ()
    assert second.delete().deleted == ("Pod/b", "ConfigMap/settings", "Namespace/lab")
    assert not exists(cluster, f"{NAMESPACES}/lab")


def test_a_namespace_that_others_have_come_to_use_is_kept(cluster):
    job = cluster.submit(in_namespace(workloads.tf_job(), "lab"))
    cluster.request("POST", f"{NAMESPACES}/lab/configmaps", workloads.config_map("theirs"))
    assert job.delete().kept == ("Namespace/lab: it now holds ConfigMap/theirs",)
    assert exists(cluster, f"{NAMESPACES}/lab/configmaps/theirs")


def test_a_connections_namespace_overrides_the_manifests(fake_cluster):
    with dist_test.connect(fake_cluster.kubeconfig, namespace="mine") as cluster:
        assert cluster.submit(in_namespace(workloads.pod(), "theirs")).namespace == "mine"


def test_a_namespace_that_may_not_be_made_is_denied_access(fake_cluster, cluster):
    fake_cluster.inject(ApiFault("error", code=403, resource="namespaces", times=2))
    with pytest.raises(dist_test.ClusterError, match="'lab' does not exist, and cannot be created"):
        cluster.submit(workloads.pod(), namespace="lab")


def test_what_does_not_go_is_reported_and_tried_again(cluster):
    job = cluster.submit(workloads.tf_job(1))
    job.wait()
    service = f"{NAMESPACES}/default/services/demo-worker-0"
    cluster.request("PATCH", service, {"metadata": {"finalizers": ["example.com/hold"]}})
    leak = "Service/demo-worker-0: it is still held by the finalizer example.com/hold"
    began = cluster.now()
    assert job.delete().leaked == (leak,)
    assert cluster.now() - began < 60, "By default, what is overdue is not waited for."
    assert job.delete("10m").leaked == (leak,)
    assert cluster.now() - began > 600
    cluster.request("PATCH", service, {"metadata": {"finalizers": None}})
    assert job.delete().leaked == ()


def test_a_refused_deletion_is_a_leak_and_the_rest_goes_on(fake_cluster, cluster):
    job = cluster.submit([workloads.config_map(), workloads.pod()])
    fake_cluster.inject(ApiFault("error", code=403, verb="delete", resource="pods", times=2))
    cleanup = job.delete()
    assert (cleanup.deleted, cleanup.leaked[0][:9]) == (("ConfigMap/settings",), "Pod/demo:")
    with pytest.raises(dist_test.ClusterError):
        cluster.job("po/demo").delete()


def test_an_interrupt_rolls_back_even_a_creation_in_flight(fake_cluster, cluster):
    fake_cluster.inject(ApiFault("latency", verb="create", resource="tfjobs", delay=1))
    main = threading.current_thread()

    def interrupt():
        while not any(request.fault for request in fake_cluster.requests):
            fake_cluster.settle()
        signal.pthread_kill(main.ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            cluster.submit([workloads.config_map(), workloads.tf_job()], namespace="lab")
    finally:
        signal.signal(signal.SIGINT, previous)
    deleted = [request.name for request in fake_cluster.requests if request.verb == "delete"]
    assert deleted == ["demo", "settings", "lab"]


def told(job, *args, **env):
    """Returns a job whose first container has these arguments and variables."""
    spec = job["spec"]
    spec = spec["replicatedJobs"][0]["template"]["spec"] if job["kind"] == "JobSet" else spec
    spec = spec["tfReplicaSpecs"]["Worker"] if job["kind"] == "TFJob" else spec
    variables = [{"name": name, "value": value} for name, value in env.items()]
    spec["template"]["spec"]["containers"][0].update(args=list(args), env=variables)
    return job


def indexed():
    template = workloads.template(subdomain="peers")
    return workloads.batch_job(completionMode="Indexed", completions=2, template=template)


@pytest.mark.parametrize(
    "manifest",
    [
        [told(workloads.tf_job(), "--peer=demo-worker-1:2222")],
        [told(workloads.tf_job(), "for i in 0 1; do ping demo-worker-$i; done")],
        [told(workloads.tf_job(), "--peer=$(JOB)-worker-0", JOB="demo")],
        [told(workloads.tf_job(), "ping ${PEER:-demo-worker-0}")],
        [told(workloads.tf_job(), "kubectl get tfjob/demo")],
        [told(workloads.job_set(), MASTER_ADDR="demo-worker-0-0.demo")],
        [told(workloads.job_set(), "ping $(OWN_NAME)-worker-0-0.demo")],
        [told(indexed(), "ping demo-0.peers")],
        [told(indexed(), "JOB=demo; ping ${JOB}-0.peers")],
        [told(indexed(), "kubectl get pods -l job-name=demo")],
        [indexed(), workloads.service(clusterIP="None", selector={"job-name": "demo"})],
        [workloads.tf_job(), workloads.config_map(hosts="first\ndemo-worker-0 slots=8")],
    ],
)
def test_a_job_that_its_manifest_refers_to_keeps_its_name(cluster, manifest):
    assert cluster.submit(manifest, keep_name=False).name == "demo"
    with pytest.raises(dist_test.ManifestError, match="can run only once at a time"):
        cluster.submit(manifest, keep_name=False)


@pytest.mark.parametrize(
    "job",
    [
        told(workloads.tf_job(), "demo.py", "--run=demo", "my-demo-worker-0", MODEL="demo"),
        told(workloads.batch_job(), "--model=demo-50"),
        workloads.pod(labels={"app": "demo"}),
    ],
)
def test_other_uses_of_the_word_do_not_cost_a_job_its_suffix(cluster, job):
    submitted = cluster.submit(job, keep_name=False)
    assert re.fullmatch("demo-[a-z0-9]{5}", submitted.name)
    assert submitted.wait().warnings == ()


def test_a_blob_in_a_command_is_searched_for_the_name_only_once(cluster):
    """A search from each of its letters would take an hour."""
    job = cluster.submit(told(workloads.batch_job(), "0123456789abcdef" * 60_000))
    assert job.wait().verdict == "succeeded"


def test_renaming_a_job_that_its_manifest_refers_to_comes_with_a_warning(cluster):
    job = cluster.submit(told(workloads.tf_job(), "demo-worker-0"), name="other")
    assert "refers to its job as 'demo'" in job.wait().warnings[0]


@pytest.mark.parametrize("keep_name", [None, False])
@pytest.mark.parametrize(
    ("manifest", "longest"),
    [
        (workloads.tf_job(), 54),
        (workloads.job_set(), 46),
        (workloads.train_job(), 48),
        (workloads.batch_job(), 63),
        (workloads.pod(), 253),
    ],
)
def test_a_name_is_too_long_only_if_it_is_so_without_a_suffix(
    cluster, manifest, longest, keep_name
):
    assert cluster.submit(manifest, name="x" * longest, keep_name=keep_name).wait().succeeded
    with pytest.raises(dist_test.ManifestError, match=r"characters|bytes"):
        cluster.submit(manifest, name="y" * (max(longest, 63) + 1), keep_name=keep_name)


def test_a_suffix_does_not_make_a_full_host_name_too_long(cluster):
    job = checked.with_pods(workloads.job_set(), ["train"], setHostnameAsFQDN=True)
    for keep_name in (True, False):
        assert cluster.submit(job, name="x" * 12, keep_name=keep_name).wait().succeeded


def test_a_name_that_leaves_no_room_for_a_replicas_is_refused(cluster):
    with pytest.raises(dist_test.ManifestError, match="it has 55 characters and may have 54"):
        cluster.submit(workloads.pytorch_job(), name="x" * 55, keep_name=False)


@pytest.mark.parametrize("manifest", [workloads.tf_job(), workloads.batch_job(), workloads.pod()])
def test_a_job_saved_from_a_cluster_runs_again(cluster, manifest):
    with cluster.submit(manifest) as job:
        job.wait()
        saved = job.get()
    again = cluster.submit(saved, keep_name=False)
    assert again.diagnose().verdict is dist_test.Verdict.UNFINISHED
    assert again.wait().succeeded


def test_several_pods_are_not_named_as_one(cluster):
    job = cluster.submit([workloads.pod("a"), workloads.pod("b")])
    assert job.wait().summary == "Pods a and 1 more succeeded."
    assert job.patch({})["metadata"]["name"] == "a"


def test_a_success_with_no_replicas_says_so(cluster):
    assert "nothing ran" in cluster.submit(workloads.batch_job(completions=0)).wait().warnings[0]


def test_a_helper_beside_a_training_job_is_a_companion(cluster):
    job = cluster.submit(
        [workloads.pod("board"), workloads.batch_job("prepare"), workloads.tf_job()]
    )
    assert job.kind == "TFJob"
    assert job.wait().warnings == ()
    assert job.delete().deleted == ("TFJob/demo", "Job/prepare", "Pod/board")


@pytest.mark.parametrize(
    ("manifest", "line", "words"),
    [
        ([workloads.tf_job(replcas=2)], "replcas", 'unknown field "spec.replcas"'),
        ([workloads.batch_job(parallelism=-1)], "parallelism", "spec.parallelism: Invalid value"),
        ([workloads.with_workers(workloads.tf_job(), {"name": "x"})], "", "admission webhook"),
        ([workloads.config_map()], "ConfigMap", "there is no job to run, only ConfigMap"),
        ([workloads.pod(), in_namespace(workloads.pod(), "lab")], "", "must share a namespace"),
        ([workloads.tf_job(10**9)], "", "the embedded cluster's limit is 10000"),
        ([workloads.batch_job(completions=10**6)], "", "it asks for 1000000 replicas"),
        ([workloads.tf_job() | {"apiVersion": "kubeflow.org/v9"}], "TFJob", "does not serve"),
        ([workloads.tf_job() | {"spec": {"tfReplicaSpecs": [1]}}], "", "tfReplicaSpecs"),
        ([workloads.pod() | {"spec": "none"}], "", "refuses Pod/demo"),
        ([workloads.pod(labels={"version": 2})], "version: 2", "put it in quotes"),
        ([workloads.pod("a/b")], "a/b", "is no name for a Pod"),
        ([in_namespace(workloads.pod(), "Not_Valid")], "Not_Valid", "cannot be created"),
    ],
)
def test_a_bad_manifest_is_located_and_leaves_nothing(cluster, tmp_path, manifest, line, words):
    text = yaml.safe_dump_all([*manifest, workloads.config_map("companion")])
    (path := tmp_path / "job.yaml").write_text(text)
    with pytest.raises(dist_test.ManifestError, match=re.escape(words)) as caught:
        cluster.submit(path)
    number = int(re.match(rf"{re.escape(str(path))}:(\d+): ", str(caught.value))[1])
    assert line in text.splitlines()[number - 1]
    assert caught.value.exit_status == 2
    assert not exists(cluster, f"{CONFIG_MAPS}/companion")


def test_a_missing_crd_says_what_to_install():
    with (
        fake_apiserver.FakeCluster(operator=False) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        with pytest.raises(dist_test.ManifestError, match="install the Kubeflow training operator"):
            cluster.submit(workloads.tf_job())
        with pytest.raises(dist_test.JobNotFound, match="does not serve TFJob"):
            cluster.job("tfjob/demo")


def test_the_objects_of_a_job_are_the_callers_to_change(cluster):
    job = cluster.submit(workloads.pytorch_job())
    job.wait()
    *_, other, changed = job.objects()
    before = job.objects()
    changed["spec"]["tolerations"].clear()
    assert other["spec"]["tolerations"]
    assert job.objects() == before
